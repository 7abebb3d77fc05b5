//! What the pre-inliner is told of the recorded binary.

use foldhash::{HashMap, HashSet};

use crate::guid::Guid;
use crate::profile::{Location, NameId};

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

/// When the compiler of a caller has the body of a callee in view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Always,
    /// Only at link time, after the callee's own unit was optimized once.
    AtLink,
    Never,
    /// One of the two has no copy of its own in the binary.
    Unknown,
}

/// Of a caller and a callee.
pub type Views = Box<dyn Fn(NameId, NameId) -> View + Send + Sync>;

/// Names are those of the trie. The default knows nothing.
#[derive(Default)]
pub struct Facts {
    pub instances: Vec<Instance>,
    /// The bytes of each function, in ascending order.
    pub function_sizes: Vec<u32>,
    pub views: Option<Views>,
    /// The sampled calls through a pointer, by the function that makes them.
    pub indirect_calls: HashSet<(NameId, Location)>,
    /// The functions so small that the compiler would have inlined them somewhere, if it could.
    pub never_inlined: HashSet<NameId>,
    /// The functions that ran, but not up to any way out.
    pub never_returning: HashSet<NameId>,
    /// The part of a function's bytes that each of its lines or blocks has.
    pub byte_shares: HashMap<(NameId, Location), f32>,
}

impl Facts {
    pub fn view(&self, caller: NameId, callee: NameId) -> View {
        self.views.as_ref().map_or(View::Unknown, |views| views(caller, callee))
    }
}
