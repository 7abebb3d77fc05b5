//! What a job reads, and how it works on it.

use std::path::{Path, PathBuf};

use super::{AddressBase, ContextOptions, DebugOptions, Source};
use crate::preinline;
use crate::profile::{DENSITY_CUTOFF, FinishOptions, ThresholdOptions, WriteOptions};

/// Inputs and options. The defaults are those of the command line, except for [`merge`](Self::merge).
#[derive(Clone, Debug)]
pub struct Job {
    /// The recorded executables, libraries, kernels or modules.
    pub binaries: Vec<PathBuf>,
    /// The recordings to read. Their counts are added to those of `partial_counts`.
    pub recordings: Vec<Source>,
    /// Files written by [`save_counts`](super::save_counts).
    pub partial_counts: Vec<PathBuf>,
    /// An unsymbolized profile, in place of recordings.
    pub unsymbolized_profile: Option<PathBuf>,
    /// A sample profile to pre-inline and trim, in place of recordings.
    pub sample_profile: Option<PathBuf>,
    /// The text of `perf report -D`, from which the loads of each vtable are counted.
    pub data_access_trace: Option<PathBuf>,
    /// The event to read, instead of the most suitable one.
    pub event: Option<String>,
    /// The only process to read.
    pub pid: Option<u32>,
    /// If script text has build ids before its addresses, the id to read. An empty one selects addresses without an id.
    pub script_build_id: Option<String>,
    /// The binary is a Linux kernel, whatever its addresses suggest.
    pub is_kernel: bool,
    /// Whether the call stacks of timer samples make a context-sensitive profile. With `None`, the samples decide.
    pub timer_contexts: Option<bool>,
    /// Where to look for debug info.
    pub debug: DebugOptions,
    /// What the addresses of unsymbolized profiles count from.
    pub address_base: AddressBase,
    /// How counts become a profile, and which family of compilers it is for.
    pub context: ContextOptions,
    /// What is hot and what is cold.
    pub thresholds: ThresholdOptions,
    /// The pre-inliner's policy and options. `None` turns the pre-inliner off.
    pub preinliner: Option<preinline::Options>,
    /// How the profile is trimmed and nested after pre-inlining.
    pub finish: FinishOptions,
    /// The share of counts, in millionths, that the reported density covers.
    pub density_cutoff: u32,
    /// What to add to the symbol list.
    pub symbol_list: SymbolList,
    /// Record the pre-inliner's decisions, for [`page::html`](crate::report::page::html).
    pub explain: bool,
    /// Make one profile for all binaries, instead of one for each.
    pub merge: bool,
    /// Fill [`BinaryReport::stages`](super::BinaryReport::stages) with sizes in this encoding.
    pub measure_stages: Option<WriteOptions>,
}

/// The functions that the compiler is to take for cold, unless they have a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SymbolList {
    /// No function is listed. This suits a format that has no symbol list.
    Nothing,
    /// In a profile for rustc, the destructors that never ran are listed. Without them rustc can take very long.
    #[default]
    RustDestructors,
    /// All functions of the binary are listed.
    AllFunctions,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            binaries: Vec::new(),
            recordings: Vec::new(),
            partial_counts: Vec::new(),
            unsymbolized_profile: None,
            sample_profile: None,
            data_access_trace: None,
            event: None,
            pid: None,
            script_build_id: None,
            is_kernel: false,
            timer_contexts: None,
            debug: DebugOptions::default(),
            address_base: AddressBase::default(),
            context: ContextOptions::default(),
            thresholds: ThresholdOptions::default(),
            preinliner: Some(preinline::Options::default()),
            finish: FinishOptions::default(),
            density_cutoff: DENSITY_CUTOFF,
            symbol_list: SymbolList::default(),
            explain: false,
            merge: false,
            measure_stages: None,
        }
    }
}

impl Job {
    /// Every file that the job names.
    pub fn input_paths(&self) -> impl Iterator<Item = &Path> {
        let single = [
            &self.unsymbolized_profile,
            &self.sample_profile,
            &self.data_access_trace,
            &self.debug.debug_binary,
            &self.debug.dwp,
        ];
        let others = self.binaries.iter().chain(&self.partial_counts).chain(single.into_iter().flatten());
        self.recordings.iter().map(Source::path).chain(others.map(PathBuf::as_path))
    }
}
