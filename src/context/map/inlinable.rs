//! Which calls the compiler will be able to inline, if it builds as it built the recorded binary.
//!
//! Counts that are nested under a caller reach the callee only if the compiler has both in view. Otherwise they are
//! lost, and the hottest functions can end up with no profile at all.

use bstr::ByteSlice;
use foldhash::HashSet;

use crate::binary::{Code, CompileUnit, Function};
use crate::compiler::Compiler;
use crate::compiler::loader::View;
use crate::context::Views;
use crate::profile::{NameId, Names};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Home {
    unit: CompileUnit,
    /// Callers in other units may have a copy of their own, as of a C++ template.
    is_shared: bool,
}

/// The default allows everything.
#[derive(Clone, Default)]
pub(in crate::context) struct Inlinable {
    /// By name; `None` if unknown.
    homes: Vec<Option<Home>>,
    /// The compilers that optimized across units.
    with_lto: Vec<Compiler>,
    /// Callers, and the callees that were inlined into them from other units.
    crossings: HashSet<(NameId, NameId)>,
}

impl Inlinable {
    pub(super) fn of(code: &Code<'_>, functions: &[Function<'_>], names: &Names) -> Self {
        let mut inlinable = Self { homes: vec![None; names.count()], ..Self::default() };
        for function in functions {
            let Some(name) = names.find(function.name()) else { continue };
            let Some(unit) = function.unit else { continue };
            let home = inlinable.homes[name.index()].get_or_insert(Home { unit, is_shared: false });
            home.is_shared |= home.unit != unit || may_have_copies(code, function, unit);
            let calls =
                function.scopes.iter().filter_map(|scope| Some((&function.scopes[scope.parent? as usize], scope)));
            let mut crossing = calls.filter(|(caller, callee)| caller.foreign_unit != callee.foreign_unit).peekable();
            let inlines_across_units = crossing.peek().is_some();
            inlinable
                .crossings
                .extend(crossing.filter_map(|(caller, callee)| names.find(caller.name).zip(names.find(callee.name))));
            // ThinLTO renames the local functions that it shows to other units.
            let is_promoted =
                || code.symbols.names_at(function.ranges[0].start).any(|name| name.contains_str(".llvm."));
            if !unit.is_precompiled
                && !inlinable.with_lto.contains(&unit.compiler)
                && (inlines_across_units || is_promoted())
            {
                inlinable.with_lto.push(unit.compiler);
            }
        }
        inlinable
    }

    pub(super) fn into_views(self) -> Views {
        Box::new(
            move |caller, callee| {
                if self.crossings.contains(&(caller, callee)) { View::AtLink } else { self.view(caller, callee) }
            },
        )
    }

    #[inline]
    pub fn allows(&self, caller: NameId, callee: NameId) -> bool {
        self.view(caller, callee) != View::Never
    }

    #[inline]
    fn view(&self, caller: NameId, callee: NameId) -> View {
        let home = |name: NameId| self.homes.get(name.index()).copied().flatten();
        let (Some(caller), Some(callee)) = (home(caller), home(callee)) else { return View::Unknown };
        let has_lto = |home: Home| !home.unit.is_precompiled && self.with_lto.contains(&home.unit.compiler);
        if caller.unit == callee.unit || callee.is_shared {
            View::Always
        } else if has_lto(caller) && has_lto(callee) {
            View::AtLink
        } else {
            View::Never
        }
    }
}

/// Inline functions and templates are weak, but the linker makes hidden ones local.
fn may_have_copies(code: &Code<'_>, function: &Function<'_>, unit: CompileUnit) -> bool {
    let is_external_cpp = function.name().starts_with(b"_Z") && !function.name().starts_with(b"_ZL");
    !unit.compiler.is_rustc()
        && is_external_cpp
        && code.symbols.at(function.ranges[0].start).iter().any(|symbol| !symbol.is_global)
}
