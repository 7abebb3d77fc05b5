//! What LLVM's sample loader does with counts that are nested under a call.
//!
//! They reach the code if the loader inlines the call. If it declines, it hands them to the callee, but only if the
//! call is direct, the callee is defined in the same unit, and has not been processed yet. A binary shows none of this
//! for certain, so no count may depend on it:
//!
//! - A call that the pre-inliner chooses is a guess. Its counts are nested as a *copy*, and the callee's own profile
//!   has them too. A wrong guess then costs the callee its context, and nothing else.
//! - An [`Obstacle`] only spares the profile a copy that is known to be useless, or the caller a wrong weight.
//! - A call that the recorded binary has inlined is no guess. [`Placement`] says where its counts go.

use bstr::ByteSlice;

use crate::demangle::is_rust;

/// At `-O2`, LLVM inlines about 45 instructions anywhere, unless it may not.
const SURELY_INLINED_BYTES: u32 = 100;

/// When the compiler of a caller has the body of a callee in view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    Always,
    /// Only at link time, after the callee's own unit was optimized once.
    AtLink,
    Never,
    /// One of the two has no copy of its own in the binary.
    #[default]
    Unknown,
}

/// What is known of one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    pub view: View,
    /// The callee is among the functions that the call lies in.
    pub is_recursive: bool,
    /// The source calls through a pointer, even if an earlier profile has made this call a direct one.
    pub is_indirect: bool,
    /// The source may call the callee by another name; see [`is_alias`].
    pub is_to_alias: bool,
    /// The recorded binary has the callee inlined somewhere, so it is not `noinline`.
    pub is_inlinable: bool,
    /// The profile is by line, where a call that is declined has no weight.
    pub by_line: bool,
    /// No other line tells how often the call's block ran.
    pub is_alone_in_block: bool,
    /// The bytes of the callee's own code, if it has any.
    pub size: Option<u32>,
}

/// Why the counts of a callee should not be nested under a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Recursive,
    OtherUnit,
    /// The loader drops a nested target that is rare, `noinline` or of another type, and all before a ThinLTO link.
    Indirect,
    /// The loader does not look through aliases.
    Alias,
    /// By line, the loader weighs a call as 0 if it has nested counts and stays out of line, as all calls into other
    /// units do before the link. Its block would look cold.
    MayLookCold,
}

/// Where the counts go of a call that the recorded binary has inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Nested,
    /// Nested, and in the callee's own profile too.
    Copied,
    /// In the callee's own profile alone.
    TopLevel,
}

impl Call {
    pub fn obstacle(self) -> Option<Obstacle> {
        let is_sure = self.is_inlinable && self.view == View::Always;
        let is_noinline = !self.is_inlinable && self.size.is_some_and(|size| size < SURELY_INLINED_BYTES);
        let obstacles = [
            (self.is_recursive, Obstacle::Recursive),
            (self.view == View::Never, Obstacle::OtherUnit),
            (self.is_indirect, Obstacle::Indirect),
            (self.is_to_alias, Obstacle::Alias),
            (self.by_line && (is_noinline || (self.is_alone_in_block && !is_sure)), Obstacle::MayLookCold),
        ];
        obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    /// clang's loader runs before anything is inlined, and what is inlined later has the weights of the callee's own
    /// profile. rustc inlines much before, so the `callee` may have no body left to take them.
    pub fn placement(self, callee: &[u8]) -> Placement {
        if self.is_to_alias && !is_rust(callee) {
            Placement::TopLevel
        } else if self.is_indirect || (self.view == View::AtLink && !is_rust(callee)) {
            Placement::Copied
        } else {
            Placement::Nested
        }
    }
}

/// Whether `other`, a symbol at the address of `function`, was made by the compiler as an alias of it. A linker that
/// folds equal functions leaves such symbols too, but mostly of inline functions and templates, which are not global.
pub fn is_alias(function: &[u8], other: &[u8], is_global: bool) -> bool {
    // The variants of a constructor or destructor differ in one digit.
    let differences = || function.iter().zip(other).filter(|(a, b)| a != b).count();
    function != other
        && (is_global || (may_have_alias(function) && function.len() == other.len() && differences() == 1))
}

/// Whether `function` is the variant of a constructor or destructor that clang emits the body for. Unless it is defined
/// inline, the variant that most code calls is an alias of it.
pub fn may_have_alias(function: &[u8]) -> bool {
    function.starts_with(b"_ZN") && ["C2E", "D2E", "C2B", "D2B"].iter().any(|variant| function.contains_str(variant))
}
