//! The sample profile: its model, the steps that reshape it, and its file formats.
//!
//! A [`Profile`] is one immutable tree. Each step builds a new one through [`regroup`], the only place where counts
//! of different nodes are added up.

mod budget;
mod finish;
mod format;
mod merge;
mod merge_files;
mod model;
mod names;
mod nest;
pub(crate) mod regroup;
mod summary;
#[cfg(test)]
pub(crate) mod tests;

pub use budget::{Budget, Fit, fit};
pub use finish::{FinishOptions, finish};
pub use format::{
    Footprint, Format, GccDiscriminator, GcovVersion, Part, ProfileFile, Section, WriteOptions, decode, encode,
    is_gcc_part, measure, read,
};
pub use merge::{Conflict, Version, merge};
pub use merge_files::{Caveat, MergeOptions, MergeReport, Merged, WeightedInput, merge_files};
pub use model::{Attributes, Body, Entry, Frame, Header, Item, Layout, Location, Profile, Traits, settle};
pub use names::{Hashed, NameId, Names};
pub use nest::nested;
pub use regroup::Losses;
pub use summary::{ThresholdOptions, Thresholds, densities, density};
