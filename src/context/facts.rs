//! What the pre-inliner is told of the recorded binary.

use foldhash::{HashMap, HashSet};

use super::map::CallSite;
use crate::compiler::loader::{Call, View};
use crate::guid::Guid;
use crate::profile::{Frame, Location, NameId};

/// One copy of a function in the binary, out of line or inlined. Several may have the same path: their bytes add.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// The position of the instance that this one is inlined into.
    pub parent: Option<u32>,
    /// The call in `parent`.
    pub site: Location,
    pub function: Guid,
    /// Without its inlinees. `None` if it has no instruction of its own; 0 if it is known to be optimized away.
    pub bytes: Option<u32>,
}

/// Of a caller and a callee.
pub type Views = Box<dyn Fn(NameId, NameId) -> View + Send + Sync>;

/// Names are those of the trie. The default knows nothing.
#[derive(Default)]
pub struct BinaryFacts {
    pub instances: Vec<Instance>,
    /// The bytes of each function, in ascending order.
    pub function_sizes: Vec<u32>,
    pub views: Option<Views>,
    /// The calls through a pointer.
    pub indirect_calls: HashSet<CallSite>,
    /// The profile is by line.
    pub by_line: bool,
    /// By line, the calls whose block has no other line.
    pub calls_alone_in_block: HashSet<CallSite>,
    /// By name, whether the binary has the function inlined somewhere.
    pub is_inlinable: Vec<bool>,
    /// By name, the bytes of the function's own code.
    pub own_bytes: Vec<Option<u32>>,
    /// The functions that the source may call by another name.
    pub aliased: HashSet<NameId>,
    /// The functions that ran, but not up to any way out.
    pub never_returning: HashSet<NameId>,
    /// The part of a function's bytes that each of its lines or blocks has.
    pub byte_shares: HashMap<(NameId, Location), f32>,
}

impl BinaryFacts {
    /// Whether anything is known that could take an inlinee's counts out of its caller.
    pub fn may_place_inlinees(&self) -> bool {
        self.views.is_some() || !self.aliased.is_empty()
    }

    /// The call that `caller` makes somewhere within `host`.
    pub fn call(&self, host: NameId, caller: NameId, callee: Frame) -> Call {
        let view = |caller| self.views.as_ref().map_or(View::Unknown, |views| views(caller, callee.name));
        Call {
            view: match (view(host), view(caller)) {
                (View::Never, _) => View::Never,
                (of_host, View::Unknown | View::Never) => of_host,
                (_, of_caller) => of_caller,
            },
            is_recursive: callee.name == host,
            is_indirect: self.indirect_calls.contains(&(caller, callee.site)),
            is_to_alias: self.aliased.contains(&callee.name),
            is_inlinable: self.is_inlinable.get(callee.name.index()) == Some(&true),
            by_line: self.by_line,
            size: self.own_bytes.get(callee.name.index()).copied().flatten(),
            is_alone_in_block: self.calls_alone_in_block.contains(&(caller, callee.site)),
        }
    }
}
