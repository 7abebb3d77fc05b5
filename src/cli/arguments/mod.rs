//! The arguments of the main job, some of which subcommands share.
//!
//! Options that llvm-profgen has too go by its names.

mod debug;
mod job;
mod options;
mod policies;

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, ValueEnum, value_parser};
use profgen::job::Job;
use profgen::profile::{GcovVersion, MIN_DENSITY};

pub use self::debug::DebugArguments;
pub use self::job::{Sources, Stages};
use super::numbers::{size, threads, unsigned};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Write the profile to this file, or to standard output for -. With a directory, each binary gets its own profile
    /// [default: NAME.prof, after the first binary]
    #[arg(short, long, alias = "o", value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// Write this format [default: gcc if GCC built most of the sampled code, otherwise extbinary]
    #[arg(long, value_enum)]
    format: Option<FormatName>,
    /// Write the most useful profile that fits in this size, such as 200K or 2M
    #[arg(long, value_name = "BYTES", value_parser = size, conflicts_with_all = ["save_counts", "skip_symbolization"])]
    pub max_size: Option<u64>,
    /// Write this version of GCC's format: 1 up to GCC 11, 2 for 12 to 15, 3 from 16 [default: that of the GCC that
    /// built the binary]
    #[arg(long, alias = "gcov_version", value_name = "N", value_parser = gcov_version)]
    pub gcov_version: Option<GcovVersion>,
    /// Write statistics as JSON: how many samples were used or skipped, and how long each phase took
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Write a report on what takes up the profile's bytes: a web page for FILE.html, JSON for FILE.json, otherwise
    /// text. Can be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["save_counts", "skip_symbolization"])]
    pub report: Vec<PathBuf>,
    /// Use this many threads [default: all cores]
    #[arg(short, long, value_name = "N", global = true, value_parser = threads)]
    pub jobs: Option<usize>,
    /// Print this help
    #[arg(short, long, action = ArgAction::HelpShort, global = true)]
    help: (),
    /// Print all options, including those shared with llvm-profgen
    #[arg(long, aliases = ["help-hidden", "help-list", "help-list-hidden"], action = ArgAction::HelpLong)]
    help_all: (),

    /// Save the counts instead of making a profile, so that --counts can add up those of many machines later
    #[arg(long, value_name = "FILE", help_heading = "Fleets")]
    #[arg(conflicts_with_all = ["output", "skip_symbolization", "unsymbolized_profile", "llvm_sample_profile"])]
    #[arg(conflicts_with = "data_access_perftrace")]
    pub save_counts: Option<PathBuf>,

    #[command(flatten)]
    stages: Stages,
    #[command(flatten)]
    pub output_options: OutputOptions,
    #[command(flatten)]
    pub messages: MessageOptions,
    #[command(flatten)]
    pub listing: ListingOptions,
}

/// Options under a heading are for experts, and a switch also takes `=0` or `=1`.
pub fn with_llvm_habits(argument: Arg) -> Arg {
    let is_expert = argument.get_help_heading().is_some();
    let argument = argument.hide_short_help(is_expert);
    if !is_expert || argument.get_value_parser().type_id() != value_parser!(bool).type_id() {
        return argument;
    }
    llvm_switch(argument)
}

/// Lets a switch take `=0` or `=1`.
pub fn llvm_switch(argument: Arg) -> Arg {
    let is_plain_switch =
        matches!(argument.get_action(), ArgAction::SetTrue) && argument.get_default_values().is_empty();
    let argument = if is_plain_switch { argument.default_value("false").hide_default_value(true) } else { argument };
    let argument = argument.action(ArgAction::Set).value_parser(BoolishValueParser::new()).value_name("0|1");
    argument.num_args(0..=1).require_equals(true).default_missing_value("true").hide_possible_values(true)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FormatName {
    Extbinary,
    Text,
    Binary,
    Gcc,
}

fn gcov_version(text: &str) -> Result<GcovVersion, &'static str> {
    match text {
        "1" => Ok(GcovVersion::V1),
        "2" => Ok(GcovVersion::V2),
        "3" => Ok(GcovVersion::V3),
        _ => Err("expected 1 (up to GCC 11), 2 (GCC 12 to 15) or 3 (from GCC 16)"),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// Write MD5 hashes in place of function names. With =0, keep the names even if --max-size would hash them
    /// (extbinary only)
    #[arg(long)]
    pub use_md5: Option<bool>,
    /// Compress the profile (extbinary only)
    #[arg(long)]
    pub compress_all_sections: bool,
    /// List all functions of the binary in the profile, so that the compiler treats those without samples as cold
    /// (extbinary only)
    #[arg(long)]
    pub populate_profile_symbol_list: bool,
    /// With =0, leave vtable counts out of an extbinary profile. A text profile always has them
    #[arg(long)]
    extbinary_write_vtable_type_prof: Option<bool>,
    /// Write the counts of address ranges and branches as text, instead of a profile
    #[arg(long, conflicts_with = "llvm_sample_profile")]
    pub skip_symbolization: bool,
    /// In an unsymbolized profile, give addresses as offsets from the first executable segment
    #[arg(long, default_value = "1")]
    use_offset: bool,
    /// In an unsymbolized profile, give addresses as offsets from the first loaded segment that is not at address 0
    #[arg(long)]
    use_first_loadable_segment_as_base: bool,
    /// In a flat profile, also list the functions that have no samples, with counts of zero
    #[arg(long)]
    fill_zero_for_all_funcs: bool,
    /// Make each function's total the sum of the counts in its body
    #[arg(long)]
    update_total_samples: bool,
    /// Tell the compiler to inline every context of the profile
    #[arg(long)]
    mark_all_context_preinlined: bool,
    /// Do not multiply counts by the duplication factors in discriminators. A binary with flow-sensitive discriminators
    /// is recognized without this
    #[arg(long)]
    enable_fs_discriminator: bool,
    /// With =0, count each context separately in the summary of a profile whose contexts are not nested
    #[arg(long, default_value = "1")]
    profile_summary_contextless: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub struct MessageOptions {
    /// Print the profile's density, which is the mean count per line or probe in the hot function where that mean is
    /// lowest
    #[arg(long)]
    pub show_density: bool,
    /// Warn if the density is below this
    #[arg(long, value_name = "N", default_value_t = MIN_DENSITY)]
    pub profile_density_threshold: f64,
    /// Measure the density on the functions that hold this share of all counts, in millionths
    #[arg(long, value_name = "N", default_value_t = Job::default().density_cutoff, value_parser = unsigned)]
    pub profile_density_cutoff_hot: u32,
    /// Report all skipped samples and lost counts, however few, and every function without debug info
    #[arg(long)]
    pub show_detailed_warning: bool,
    /// Name all sampled code that has no debug info
    #[arg(long)]
    pub warn_not_symbolized: bool,
    /// Print how long each phase took
    #[arg(long)]
    pub time_profgen: bool,
    /// Print the addresses at which the binary was loaded
    #[arg(long)]
    pub show_mmap_events: bool,
    /// Has no effect, because messages have no colour. It is accepted because llvm-profgen has it
    #[arg(long)]
    color: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Disassembly")]
pub struct ListingOptions {
    /// Print the binary's instructions instead of making a profile
    #[arg(long)]
    pub show_disassembly_only: bool,
    /// Print only the functions with these symbols, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    disassemble_functions: Vec<String>,
    /// Print the source location of each instruction, with the calls that it was inlined through
    #[arg(long, requires_if("true", "show_disassembly_only"))]
    show_source_locations: bool,
    /// Print the pseudo probes between the instructions
    #[arg(long)]
    show_pseudo_probe: bool,
    /// Print and match function names without suffixes such as .llvm.N and .part.N
    #[arg(long)]
    show_canonical_fname: bool,
    /// Print x86 instructions in this syntax
    #[arg(long, value_name = "SYNTAX", default_value = "att", value_parser = ["att", "intel"])]
    x86_asm_syntax: String,
}
