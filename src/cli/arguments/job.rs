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
    /// The executable, shared library, kernel or module that was recorded. Can be repeated
    #[arg(long, value_name = "FILE", required = true)]
    binary: Vec<PathBuf>,
    /// Read this recording from `perf record`, or standard input for -. Can be repeated
    #[arg(long, visible_aliases = ["perfdata", "pd"], value_name = "FILE")]
    perf: Vec<PathBuf>,
    /// Read the text that `perf script --show-mmap-events --show-task-events -F pid,ip,brstack` prints. Can be repeated
    #[arg(long, visible_alias = "ps", value_name = "FILE")]
    perfscript: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArguments,
    /// Use the samples of this event [default: the most suitable one that was recorded]
    #[arg(long, value_name = "NAME", alias = "perf-event")]
    event: Option<String>,
}

#[derive(Args)]
pub struct Stages {
    /// Add the counts that --save-counts wrote to this file. Can be repeated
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
    /// Run the pre-inliner and trimming on an existing profile, instead of reading recordings
    #[arg(long, value_name = "FILE")]
    llvm_sample_profile: Option<PathBuf>,
    /// Count which vtables each virtual call used, from the text of `perf report -D`. The profile must be flat and by
    /// line
    #[arg(long, value_name = "FILE")]
    data_access_perftrace: Option<PathBuf>,
    /// Use only the samples of this process
    #[arg(long, value_parser = unsigned)]
    pid: Option<u32>,
    /// If script text has addresses such as BUILDID:0x1234, read those with this build id. An empty id selects those
    /// without one
    #[arg(long, value_name = "ID", value_parser = build_id)]
    filter_build_id: Option<String>,
    /// Treat the binary as a Linux kernel, even if its addresses do not suggest that
    #[arg(long)]
    kernel: bool,
    /// Ignore call stacks, and make a flat profile, which has no calling contexts
    #[arg(long)]
    ignore_stack_samples: bool,
    /// Make a context-sensitive profile from the call stacks of timer samples [default: 1 if most samples have a stack
    /// and the code is not Rust]
    #[arg(long)]
    timer_contexts: Option<bool>,
    /// Attribute counts to source lines even if the binary has pseudo probes
    #[arg(long)]
    use_dwarf_correlation: bool,
    /// In a binary with pseudo probes, use the symbol table to find the functions that have no debug info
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
    /// Has no effect, because profgen reads perf.data itself
    #[arg(long, value_name = "FILE")]
    perf_binary: Option<PathBuf>,
    /// Has no effect, because the target is read from the ELF header
    #[arg(long, value_name = "TRIPLE")]
    target_triple: Option<String>,
    /// Has no effect, because the page size follows from the recorded mappings
    #[arg(long, value_name = "BYTES", value_parser = count)]
    page_size: Option<u64>,
    /// Has no effect, because Arm SPE samples are recognized automatically
    #[arg(long)]
    spe_branch_profile: bool,
    /// Has no effect, because samples without branch records are recognized automatically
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
    /// In a recursive context, fold repeated sequences of up to this many frames into one; -1 for no limit
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    compress_recursion: usize,
    /// Keep at most this many callers in a context; -1 for all
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    csprof_max_context_depth: usize,
    /// With pseudo probes, keep at most this many callers from the call stack, not counting inlined ones; -1 for all
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    csprof_max_unsymbolized_context_depth: usize,
    /// Restore the frames that tail calls removed from call stacks [default: 1, but 0 for a profile by line without the
    /// pre-inliner]
    #[arg(long)]
    infer_missing_frames: Option<bool>,
    /// Restore chains of at most this many tail calls; -1 for no limit
    #[arg(long, value_name = "N", default_value = "-1", value_parser = limit)]
    max_search_depth: usize,
    /// Write each context as an inlinee nested in its caller. With =0, write each separately, such as [a:1 @ b]
    #[arg(long, default_value = "1")]
    gen_cs_nested_profile: bool,
    /// Also add the counts of each nested context to its function's top-level profile
    #[arg(long)]
    generate_merged_base_profiles: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Trimming")]
struct TrimmingOptions {
    /// Leave cold functions and contexts out of the profile
    #[arg(long)]
    trim_cold_profile: bool,
    /// Merge the contexts that are not hot into shorter ones [default: 1 only if the pre-inliner is off]
    #[arg(long)]
    csprof_merge_cold_context: Option<bool>,
    /// When cold contexts are merged, keep this many of their innermost frames
    #[arg(long, value_name = "N", default_value = "1", value_parser = positive)]
    csprof_max_cold_context_depth: NonZeroUsize,
    /// Treat as hot the highest counts that together make up this share of all counts, in millionths
    #[arg(long, value_name = "N", default_value_t = ThresholdOptions::default().hot_cutoff, value_parser = unsigned)]
    profile_summary_cutoff_hot: u32,
    /// Treat as cold what lies beyond the highest counts that make up this share of all counts, in millionths
    #[arg(long, value_name = "N", default_value_t = ThresholdOptions::default().cold_cutoff, value_parser = unsigned)]
    profile_summary_cutoff_cold: u32,
    /// Treat a count as hot from this value up, instead of going by a share
    #[arg(long, value_name = "N", value_parser = count)]
    profile_summary_hot_count: Option<u64>,
    /// Treat a count as cold up to this value, instead of going by a share
    #[arg(long, value_name = "N", value_parser = count)]
    profile_summary_cold_count: Option<u64>,
}
