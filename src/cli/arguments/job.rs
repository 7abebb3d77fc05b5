//! The arguments that say what to read and how to work on it, whatever becomes of the result.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use profgen::job::{ContextOptions, Job, Source};
use profgen::profile::{FinishOptions, ThresholdOptions};

use super::DebugArguments;
use super::policies::Preinliner;
use crate::cli::numbers::{count, limit, positive, unsigned};

#[derive(Args)]
pub struct Sources {
    /// The recorded executable, shared library, kernel or module; can be repeated
    #[arg(long, value_name = "FILE", required = true)]
    binary: Vec<PathBuf>,
    /// A recording from `perf record`, or - for standard input; can be repeated
    #[arg(long, visible_aliases = ["perfdata", "pd"], value_name = "FILE")]
    perf: Vec<PathBuf>,
    /// Text from `perf script --show-mmap-events --show-task-events -F pid,ip,brstack`; can be repeated
    #[arg(long, visible_alias = "ps", value_name = "FILE")]
    perfscript: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArguments,
    /// Use this event instead of the most suitable one
    #[arg(long, value_name = "NAME", alias = "perf-event")]
    event: Option<String>,
}

#[derive(Args)]
pub struct Stages {
    /// Add partial counts from --save-counts; can be repeated
    #[arg(long, value_name = "FILE", help_heading = "Fleets")]
    counts: Vec<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    _needless: NeedlessOptions,
    #[command(flatten)]
    contexts: Contexts,
    #[command(flatten)]
    pub preinliner: Preinliner,
    #[command(flatten)]
    trimming: TrimmingOptions,
}

impl Sources {
    pub fn job(&self, Stages { counts, input, contexts, preinliner, trimming, .. }: &Stages) -> Job {
        let recordings = self.perf.iter().cloned().map(Source::PerfData);
        Job {
            binaries: self.binary.clone(),
            recordings: recordings.chain(self.perfscript.iter().cloned().map(Source::PerfScript)).collect(),
            partial_counts: counts.clone(),
            unsymbolized_profile: input.unsymbolized_profile.clone(),
            sample_profile: input.llvm_sample_profile.clone(),
            data_access_trace: input.data_access_perftrace.clone(),
            event: self.event.clone(),
            pid: input.pid,
            script_build_id: input.filter_build_id.clone(),
            is_kernel: input.kernel,
            timer_contexts: input.timer_contexts,
            debug: self.debug.options(),
            context: ContextOptions {
                ignore_stacks: input.ignore_stack_samples,
                ignore_probes: input.use_dwarf_correlation,
                functions_from_symbols: input.load_function_from_symbol,
                max_recursion_length: contexts.compress_recursion,
                max_context_depth: contexts.csprof_max_context_depth,
                max_stack_depth: contexts.csprof_max_unsymbolized_context_depth,
                restore_tail_calls: contexts.infer_missing_frames,
                max_tail_calls: contexts.max_search_depth,
                ..ContextOptions::default()
            },
            thresholds: ThresholdOptions {
                hot_cutoff: trimming.profile_summary_cutoff_hot,
                cold_cutoff: trimming.profile_summary_cutoff_cold,
                hot_count: trimming.profile_summary_hot_count,
                cold_count: trimming.profile_summary_cold_count,
            },
            preinliner: preinliner.options.clone(),
            finish: FinishOptions {
                trim_cold: trimming.trim_cold_profile,
                merge_cold_contexts: trimming.csprof_merge_cold_context,
                max_cold_context_depth: trimming.csprof_max_cold_context_depth.get(),
                nest: contexts.gen_cs_nested_profile,
                merged_base_profiles: contexts.generate_merged_base_profiles,
                ..FinishOptions::default()
            },
            ..Job::default()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
struct InputOptions {
    /// Read what --skip-symbolization wrote, instead of recordings
    #[arg(long, visible_alias = "up", value_name = "FILE")]
    unsymbolized_profile: Option<PathBuf>,
    /// Pre-inline and trim an existing profile, instead of reading recordings
    #[arg(long, value_name = "FILE")]
    llvm_sample_profile: Option<PathBuf>,
    /// Add vtable counts from the text of `perf report -D`; flat line profiles only
    #[arg(long, value_name = "FILE")]
    data_access_perftrace: Option<PathBuf>,
    /// Use only this process
    #[arg(long, value_parser = unsigned)]
    pid: Option<u32>,
    /// In script text with addresses such as BUILDID:0x1234, read those with this id; if empty, those without one
    #[arg(long, value_name = "ID", value_parser = build_id)]
    filter_build_id: Option<String>,
    /// The binary is a Linux kernel, even if its addresses do not say so
    #[arg(long)]
    kernel: bool,
    /// Make a flat profile even from call stacks
    #[arg(long)]
    ignore_stack_samples: bool,
    /// Make a context-sensitive profile from the call stacks of timer samples [default: if most samples have one, and not for Rust]
    #[arg(long)]
    timer_contexts: Option<bool>,
    /// Use lines even if the binary has pseudo probes
    #[arg(long)]
    use_dwarf_correlation: bool,
    /// With probes, take functions without debug info from the symbol table
    #[arg(long, default_value = "1")]
    load_function_from_symbol: bool,
}

fn build_id(text: &str) -> Result<String, &'static str> {
    let is_hexadecimal = text.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_hexadecimal.then(|| text.to_owned()).ok_or("expected hexadecimal digits, as `readelf -n` prints them")
}

// llvm-profgen must be told what profgen finds in its inputs. The options for raw traces are refused by name.
// A doc comment here would replace the description of `explain`.
#[derive(Args)]
#[command(next_help_heading = "Accepted for llvm-profgen's sake")]
struct NeedlessOptions {
    /// No effect: profgen reads perf.data itself
    #[arg(long, value_name = "FILE")]
    perf_binary: Option<PathBuf>,
    /// No effect: the ELF header tells the target
    #[arg(long, value_name = "TRIPLE")]
    target_triple: Option<String>,
    /// No effect: the mappings tell the page size
    #[arg(long, value_name = "BYTES", value_parser = count)]
    page_size: Option<u64>,
    /// No effect: Arm SPE samples are recognized
    #[arg(long)]
    spe_branch_profile: bool,
    /// No effect: samples without branches are recognized
    #[arg(long)]
    basic_events: bool,
    #[arg(long, alias = "etm-trace-id", hide = true, value_parser = refuse_raw_trace)]
    etm: Option<String>,
}

fn refuse_raw_trace(_: &str) -> Result<String, &'static str> {
    Err("raw ETM traces are not decoded; record with `perf record -e cs_etm//`, turn that into samples with \
         `perf inject --itrace=i1000il --strip`, and give those with --perf")
}

#[derive(Args)]
#[command(next_help_heading = "Contexts")]
struct Contexts {
    /// The longest repeated sequence of frames to fold; -1 for any
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    compress_recursion: usize,
    /// How many callers to keep in a context; -1 for all
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    csprof_max_context_depth: usize,
    /// With probes, how many callers to keep from the call stack, before inlined ones are added; -1 for all
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    csprof_max_unsymbolized_context_depth: usize,
    /// Restore the frames that tail calls removed [default: 1, but 0 for line contexts that are not pre-inlined]
    #[arg(long)]
    infer_missing_frames: Option<bool>,
    /// The longest chain of tail calls to restore; -1 for any
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    max_search_depth: usize,
    /// Write contexts as nested inlinees; with =0, as [a:1 @ b]
    #[arg(long, default_value = "1")]
    gen_cs_nested_profile: bool,
    /// Also add each nested context to its function's top-level profile
    #[arg(long)]
    generate_merged_base_profiles: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Trimming")]
struct TrimmingOptions {
    /// Drop cold functions and contexts
    #[arg(long)]
    trim_cold_profile: bool,
    /// Merge contexts that are not hot [default: only without the pre-inliner]
    #[arg(long)]
    csprof_merge_cold_context: Option<bool>,
    /// The frames that a merged cold context keeps
    #[arg(long, value_name = "N", default_value = "1", value_parser = positive)]
    csprof_max_cold_context_depth: NonZeroUsize,
    /// Hot records make up this share of all counts, in millionths
    #[arg(long, value_name = "N", default_value_t = ThresholdOptions::default().hot_cutoff, value_parser = unsigned)]
    profile_summary_cutoff_hot: u32,
    /// Records that are not cold make up this share of all counts, in millionths
    #[arg(long, value_name = "N", default_value_t = ThresholdOptions::default().cold_cutoff, value_parser = unsigned)]
    profile_summary_cutoff_cold: u32,
    /// The count from which a record is hot, instead of a share
    #[arg(long, value_name = "N", value_parser = count)]
    profile_summary_hot_count: Option<u64>,
    /// The count up to which a record is cold, instead of a share
    #[arg(long, value_name = "N", value_parser = count)]
    profile_summary_cold_count: Option<u64>,
}
