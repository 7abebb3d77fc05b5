//! Sample profiles, and their files.
//!
//! [`ProfileFile::read`] and [`merge_files()`] read LLVM's formats and GCC's. [`encode`] writes a [`Profile`], and [`fit`]
//! does so within a size. [`Profile::functions`] shows what a profile holds, and [`Profile::figures`] sums it up.

mod budget;
mod caveat;
mod format;
mod merge_files;
mod model;
#[cfg(test)]
pub(crate) mod tests;
mod transform;

pub use budget::{Budget, Fit, fit};
pub use caveat::Caveat;
pub use format::{Format, GcovVersion, ProfileFile, Section, WriteOptions, decode, encode};
pub use merge_files::{MergeOptions, MergeReport, Merged, WeightedInput, merge_files};
pub use model::figures::Figures;
pub use model::summary::{DENSITY_CUTOFF, MIN_DENSITY, ThresholdOptions, Thresholds};
pub use model::view::{CallTarget, Function, Record};
pub use model::{Location, Profile};
pub use transform::finish::FinishOptions;
pub use transform::merge::{Conflict, Version};
pub use transform::regroup::Losses;

// For the other stages.
pub(crate) use format::{Footprint, measure};
pub(crate) use model::counts::NodeCounts;
pub(crate) use model::figures::{Census, CensusNode};
pub(crate) use model::names::{Hashed, NameId, Names};
use model::summary;
pub(crate) use model::summary::{densities, density};
pub(crate) use model::{Attributes, Body, Entry, Frame, Header, Item, Traits, TreeKind, settle};
pub(crate) use transform::finish::{finish, unmark_preinlined};
pub(crate) use transform::merge::merge;
pub(crate) use transform::nest::nested;
pub(crate) use transform::regroup;
pub(crate) use transform::unnest::unnest;
