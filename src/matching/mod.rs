//! Lays an existing profile over a build, which need not be the one that was recorded.
//!
//! A [`Build`] says which functions some binaries contain, with their checksums. A [`Comparison`] says what became of
//! each function of a profile in such a build, and gives the one answer to "is this profile of this binary?". A
//! [`Lookup`] finds the profile's records for the lines, probes and call sites of the code.

mod build;
mod comparison;
mod lookup;
mod renames;

pub use build::Build;
pub use comparison::{Comparison, Mismatch, Resemblance, resemblance};
pub use lookup::{Context, Lookup};
pub use renames::{Renaming, renamed_pairs};
