//! Sample profiles, and their files.
//!
//! [`ProfileFile::read`] and [`merge_files()`] read any of LLVM's formats. [`encode`] writes a [`Profile`], and [`fit`]
//! does so within a size.

mod budget;
mod caveat;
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
mod unnest;

pub use budget::{Budget, Fit, fit};
pub use caveat::Caveat;
pub use finish::FinishOptions;
pub use format::{Format, GcovVersion, ProfileFile, Section, WriteOptions, decode, encode};
pub use merge::{Conflict, Version};
pub use merge_files::{MergeOptions, MergeReport, Merged, WeightedInput, merge_files};
pub use model::Profile;
pub use regroup::Losses;
pub use summary::{DENSITY_CUTOFF, MIN_DENSITY, ThresholdOptions, Thresholds};

// For the other stages.
pub(crate) use finish::{finish, unmark_preinlined};
pub(crate) use format::{Footprint, GccDiscriminator, measure};
pub(crate) use merge::merge;
pub(crate) use model::{Attributes, Body, Entry, Frame, Header, Item, Location, Traits, TreeKind, settle};
pub(crate) use names::{Hashed, NameId, Names};
pub(crate) use nest::nested;
pub(crate) use summary::{densities, density};
pub(crate) use unnest::unnest;
