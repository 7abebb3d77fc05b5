//! Whether a profile is well-formed, dense enough, and of the build that it will be used for.

mod staleness;

use std::path::PathBuf;

use serde::Serialize;

pub use self::staleness::{Cause, StaleFunction, Staleness};
use super::Listing;
use crate::binary::DebugOptions;
use crate::collections::NodeId;
use crate::demangle::demangle;
use crate::error::{self, ReportError};
use crate::matching::Build;
use crate::profile::{self, DENSITY_CUTOFF, Figures, MIN_DENSITY, NodeCounts, ProfileFile};
use crate::report::common::kind::kind;
use crate::storage::Storage;

/// The entry of [`Check::faults`] for a text profile that starts with a byte order mark.
pub const BYTE_ORDER_MARK: &str = "it starts with a byte order mark, which clang takes for part of the first line";

/// Far below [`MIN_DENSITY`], since profiles that thin were measured to give their speed-ups.
const LEAST_USEFUL_DENSITY: f64 = 5.0;

/// What a profile must have to pass.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The least mean count of a record in a hot function.
    pub min_density: f64,
    /// The largest share of counts, from 0 to 1, that may be stale.
    pub max_stale: f64,
    /// How many of the worst functions to name.
    pub top: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { min_density: LEAST_USEFUL_DENSITY, max_stale: 0.05, top: 10 }
    }
}

/// The verdicts, and their grounds.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub path: String,
    pub kind: String,
    pub figures: Figures,
    /// It is all of the next three.
    pub passed: bool,
    pub well_formed: bool,
    pub dense: bool,
    /// `None` without a binary.
    pub fresh: Option<bool>,
    /// Why it is not well-formed.
    pub faults: Vec<String>,
    /// That of the sparsest hot function.
    pub density: f64,
    pub min_density: f64,
    /// Below this, more samples would help.
    pub ample_density: f64,
    /// If counts were cut, the share of those in the file's summary that it still holds. `density` is of these alone.
    /// It errs high, since the call that replaces a lost inlinee has a count too.
    pub counts_held: Option<f64>,
    /// The hot functions below `min_density`, by descending counts.
    pub sparse: Listing<SparseFunction>,
    pub staleness: Option<Staleness>,
    pub max_stale: f64,
}

/// A hot function with too few counts for its records.
#[derive(Clone, Debug, Serialize)]
pub struct SparseFunction {
    pub name: String,
    pub density: f64,
    /// Of all counts, with its inlinees.
    pub share: f64,
}

/// Checks `file`, and if there are `binaries` its functions against theirs.
pub fn check(
    file: &ProfileFile,
    binaries: &[PathBuf],
    debug: &DebugOptions,
    options: &Options,
) -> error::Result<Check> {
    let storage = Storage::default();
    let (profile, counts) = (&file.profile, NodeCounts::of(&file.profile));
    let build = Build::read(&storage, binaries, debug, profile)?;
    let name_of = |node| demangle(build.symbol(&profile.names, profile.shape.label(node).name)).into_owned();
    let faults = faults(file, name_of);
    let densities = profile::densities(profile, DENSITY_CUTOFF);
    let density = densities.last().map_or(0.0, |&(_, density)| density);
    let sparse = densities.iter().enumerate().filter(|(_, (_, density))| *density < options.min_density);
    let sparse = sparse.map(|(at, (node, _))| (counts.inclusive[node.index()] as f64 / counts.all as f64, at));
    let sparse = Listing::of(sparse.collect(), options.top, |share, at| {
        let (node, density) = densities[at];
        SparseFunction { name: name_of(node), density, share }
    });
    let staleness = (!binaries.is_empty()).then(|| Staleness::of(profile, &counts, &build, options.top));
    storage.require_unchanged()?;

    let (well_formed, dense) = (faults.is_empty(), density >= options.min_density);
    let fresh = staleness.as_ref().map(|staleness| staleness.share <= options.max_stale && !staleness.lacks_probes);
    if let Some([binary, dwo]) = build.missing.first().filter(|_| fresh == Some(false) && !profile.traits.probes) {
        // The functions that seem gone may be in it.
        return Err(ReportError::StalenessUnknown {
            profile: file.path.clone(),
            binary: binary.into(),
            split_file: dwo.into(),
        }
        .into());
    }
    Ok(Check {
        path: file.path.to_string_lossy().into_owned(),
        kind: kind(profile.tree_kind, profile.traits),
        figures: profile.figures(),
        passed: well_formed && dense && fresh != Some(false),
        well_formed,
        dense,
        fresh,
        faults,
        density,
        min_density: options.min_density,
        ample_density: MIN_DENSITY.max(options.min_density),
        counts_held: (file.uncut_summary().and(file.stated_counts))
            .map(|stated| (counts.all as f64 / stated.max(1) as f64).min(1.0)),
        sparse,
        staleness,
        max_stale: options.max_stale,
    })
}

/// What the reader lets pass, and the compiler would refuse or misread.
fn faults(file: &ProfileFile, name_of: impl Fn(NodeId) -> String) -> Vec<String> {
    let (ProfileFile { profile, losses, .. }, mut faults) = (file, Vec::new());
    faults.extend(file.has_byte_order_mark.then(|| BYTE_ORDER_MARK.to_owned()));
    faults.extend((!profile.has_counts()).then(|| "it has no counts".to_owned()));
    faults.extend(
        (losses.checksum_conflicts > 0).then(|| "it lists a function twice, with different checksums".to_owned()),
    );
    let mut look_for = |fault: &str, has_fault: &dyn Fn(NodeId) -> bool| {
        let mut nodes = profile.shape.nodes().filter(|&node| profile.has_body(node) && has_fault(node));
        let Some(first) = nodes.next() else { return };
        let more = Some(nodes.count()).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
        faults.push(format!("{fault}, in {}{}", name_of(first), more.unwrap_or_default()));
    };
    let entries = |node: NodeId| profile.bodies.items(node.index());
    look_for("an offset is above 65535", &|node| profile.has_illegal_offset(node));
    look_for("a count has overflowed", &|node| entries(node).iter().any(|entry| entry.count == u64::MAX));
    look_for("probes have no checksum", &|node| profile.lacks_checksum(node));
    faults
}
