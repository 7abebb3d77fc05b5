//! What a job found and did.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Phase, Stage};
use crate::binary::Binary;
use crate::compiler::{Compiler, Compilers, Rebuild};
use crate::context::Coverage;
use crate::counts::SampleStats;
use crate::hex::Hex;
use crate::preinline::{Decisions, Statistics};
use crate::profile::{Figures, GcovVersion, Losses, Profile, TreeKind};
use crate::recording::Overview;

/// What a job found and did.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The recordings, in the job's order.
    pub recordings: Vec<RecordingReport>,
    /// The binaries, in the job's order.
    pub binaries: Vec<BinaryReport>,
    /// The timed phases, in the order in which they began.
    pub phases: Vec<Phase>,
}

impl Report {
    /// The recorded ids of other builds of `binary` that are not among the job's binaries.
    pub fn missing_builds<'a>(&self, binary: &'a BinaryReport) -> Vec<&'a str> {
        let is_given = |id: &str| {
            // A recorded id may be cut or padded.
            let has_id = |ours: &str| ours.starts_with(id) || id.starts_with(ours);
            self.binaries.iter().filter_map(|other| other.build_id.as_deref()).any(has_id)
                || self.sampled_builds(binary).any(|other| other.build_id.is_none())
        };
        binary.samples.other_builds.iter().map(String::as_str).filter(|id| !is_given(id)).collect()
    }

    /// Whether the job has samples for another build of `binary`, which it was given too.
    pub fn has_other_build(&self, binary: &BinaryReport) -> bool {
        self.sampled_builds(binary).next().is_some()
    }

    /// The other binaries with samples that share a file name with `binary`, as given or as recorded.
    fn sampled_builds(&self, binary: &BinaryReport) -> impl Iterator<Item = &BinaryReport> {
        let others = self.binaries.iter().filter(|other| other.path != binary.path && !other.is_skipped);
        others.filter(|other| !other.file_names().is_disjoint(&binary.file_names()))
    }
}

/// What one of the job's recordings held.
#[derive(Clone, Debug)]
pub struct RecordingReport {
    /// The path that the job gave.
    pub path: PathBuf,
    /// Its events and samples, in whichever binary.
    pub overview: Overview,
}

/// How the profile of one of the job's binaries came about.
#[derive(Clone, Debug, Default)]
pub struct BinaryReport {
    /// The path that the job gave.
    pub path: PathBuf,
    /// The build id, in hexadecimal.
    pub build_id: Option<String>,
    /// The compilers that built its sampled code, and so will read the profile.
    pub compilers: Compilers,
    /// `None` if no profile was made.
    pub mode: Option<Mode>,
    /// The version of GCC's format, if the profile is for GCC.
    pub gcov_version: Option<GcovVersion>,
    /// It has no samples, while another of the job's binaries has.
    pub is_skipped: bool,
    /// Where the samples went.
    pub samples: SampleStats,
    /// The sampled code that has no debug info or probes.
    pub coverage: Coverage,
    /// Its blocks have probes and its calls have none, so there are no contexts and no call targets.
    pub lacks_call_probes: bool,
    /// Some Rust function in the profile has a name of the older mangling, which starts with `_ZN`.
    pub has_legacy_rust_names: bool,
    /// What its profile holds, before any size budget.
    pub figures: Figures,
    /// The same as [`Figures::top_level_profiles`].
    pub functions: usize,
    /// The number of contexts as sampled. It is `None` for a flat profile.
    pub contexts_before: Option<usize>,
    /// The number of contexts as written, before any size budget.
    pub contexts_after: Option<usize>,
    /// The recursive calls that end contexts, because there were too many to keep.
    pub cut_calls: usize,
    /// The pre-inliner's statistics, if it ran.
    pub preinliner: Option<Statistics>,
    /// The pre-inliner's decisions, if it ran and the job asked to explain.
    pub(crate) decisions: Option<Decisions>,
    /// What trimming and conflicting checksums cost.
    pub losses: Losses,
    /// The mean count of a record, in the sparsest of the hot functions.
    pub density: f64,
    /// How many times as many timer samples a good profile needs, if there are too few.
    pub shortfall: Option<f64>,
    /// The size of the profile after each stage, if the job asked to measure that.
    pub stages: Vec<Stage>,
}

impl BinaryReport {
    pub(super) fn new(binary: &Binary<'_>) -> Self {
        let build_id = binary.build_id.map(|id| Hex(id).to_string());
        Self { path: binary.path().to_owned(), build_id, compilers: binary.signed_compilers(), ..Self::default() }
    }

    /// What a rebuild must know of the profile, whose path for a shell is `profile`.
    pub fn rebuild<'a>(&self, profile: &'a str) -> Rebuild<'a> {
        Rebuild {
            profile,
            by_probe: matches!(self.mode, Some(Mode::FlatProbe | Mode::ContextProbe)),
            is_preinlined: self.preinliner.is_some() && !self.compilers.include_rustc(),
            has_legacy_rust_names: self.has_legacy_rust_names,
        }
    }

    /// The optional flags that help the compiler that reads most of the profile.
    pub fn tuning_flags(&self) -> Vec<&'static str> {
        let reads = |compiler: &Compiler| compiler.gcc_release().is_some() == self.gcov_version.is_some();
        let compiler = self.compilers.notable().find(reads).filter(|_| self.mode.is_some());
        compiler.map(|compiler| compiler.tuning_flags(self.rebuild(""))).unwrap_or_default()
    }

    fn file_names(&self) -> BTreeSet<&OsStr> {
        let recorded = self.samples.loads.iter().map(|(path, _)| Path::new(path));
        recorded.chain([&*self.path]).filter_map(Path::file_name).collect()
    }
}

/// The kind of profile that the inputs gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// No calling contexts; locations are lines.
    FlatLine,
    /// No calling contexts; locations are pseudo probes.
    FlatProbe,
    /// Calling contexts; locations are lines.
    ContextLine,
    /// Calling contexts; locations are pseudo probes.
    ContextProbe,
}

impl Mode {
    pub(super) fn of(raw: &Profile) -> Self {
        match (raw.tree_kind == TreeKind::Contexts || raw.traits.preinlined, raw.traits.probes) {
            (false, false) => Self::FlatLine,
            (false, true) => Self::FlatProbe,
            (true, false) => Self::ContextLine,
            (true, true) => Self::ContextProbe,
        }
    }
}
