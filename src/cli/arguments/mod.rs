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
    /// Where to write: a file, a directory for one profile per binary, or - for standard output [default: NAME.prof, after the first binary]
    #[arg(short, long, alias = "o", value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// The format of the profile [default: gcc if GCC built most of the sampled code, else extbinary]
    #[arg(long, value_enum)]
    format: Option<FormatName>,
    /// Keep the most useful profile that fits in this size, such as 200K or 2M
    #[arg(long, value_name = "BYTES", value_parser = size, conflicts_with_all = ["save_counts", "skip_symbolization"])]
    pub max_size: Option<u64>,
    /// The version of GCC's format: 1 up to GCC 11, 2 for 12 to 15, 3 from 16 [default: that of the GCC that built the binary]
    #[arg(long, alias = "gcov_version", value_name = "N", value_parser = gcov_version)]
    pub gcov_version: Option<GcovVersion>,
    /// Write where the samples went, and the time of each phase, as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Write what the profile's bytes are spent on: a web page for FILE.html, JSON for FILE.json, else text; can be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["save_counts", "skip_symbolization"])]
    pub report: Vec<PathBuf>,
    /// The number of threads [default: all cores]
    #[arg(short, long, value_name = "N", global = true, value_parser = threads)]
    pub jobs: Option<usize>,
    /// Print this help
    #[arg(short, long, action = ArgAction::HelpShort, global = true)]
    help: (),
    /// Print all options, llvm-profgen's included
    #[arg(long, aliases = ["help-hidden", "help-list", "help-list-hidden"], action = ArgAction::HelpLong)]
    help_all: (),

    /// Write partial counts, to be added up later, instead of a profile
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
    /// Write MD5 hashes in place of names; =0 also stops --max-size from doing so (extbinary)
    #[arg(long)]
    pub use_md5: Option<bool>,
    /// Compress the profile (extbinary)
    #[arg(long)]
    pub compress_all_sections: bool,
    /// List all functions of the binary, so that the compiler takes unsampled ones to be cold (extbinary)
    #[arg(long)]
    pub populate_profile_symbol_list: bool,
    /// With =0, leave out vtable counts (extbinary; text always has them)
    #[arg(long)]
    extbinary_write_vtable_type_prof: Option<bool>,
    /// Write ranges and branches as text, instead of a profile
    #[arg(long, conflicts_with = "llvm_sample_profile")]
    pub skip_symbolization: bool,
    /// Give unsymbolized addresses as offsets from the first executable segment
    #[arg(long, default_value = "1")]
    use_offset: bool,
    /// Give unsymbolized addresses as offsets from the first loaded segment that is not at 0
    #[arg(long)]
    use_first_loadable_segment_as_base: bool,
    /// In a flat profile, give zero records to functions without samples too
    #[arg(long)]
    fill_zero_for_all_funcs: bool,
    /// Make each total the sum of its records
    #[arg(long)]
    update_total_samples: bool,
    /// Tell the compiler to inline every context of the profile
    #[arg(long)]
    mark_all_context_preinlined: bool,
    /// Ignore duplication factors; flow-sensitive discriminators are detected without this
    #[arg(long)]
    enable_fs_discriminator: bool,
    /// With =0, compute the thresholds of an un-nested profile from each context separately
    #[arg(long, default_value = "1")]
    profile_summary_contextless: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub struct MessageOptions {
    /// Print the density: the mean count of a record in the sparsest hot function
    #[arg(long)]
    pub show_density: bool,
    /// Warn below this density
    #[arg(long, value_name = "N", default_value_t = MIN_DENSITY)]
    pub profile_density_threshold: f64,
    /// The share of counts that the density covers, in millionths
    #[arg(long, value_name = "N", default_value_t = Job::default().density_cutoff, value_parser = unsigned)]
    pub profile_density_cutoff_hot: u32,
    /// Show every loss, however small, and every function without debug info
    #[arg(long)]
    pub show_detailed_warning: bool,
    /// Name all sampled code that has no debug info
    #[arg(long)]
    pub warn_not_symbolized: bool,
    /// Print the time of each phase
    #[arg(long)]
    pub time_profgen: bool,
    /// Print the addresses at which the binary was loaded
    #[arg(long)]
    pub show_mmap_events: bool,
    /// Accepted for llvm-profgen's sake; messages have no colour
    #[arg(long)]
    color: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Disassembly")]
pub struct ListingOptions {
    /// Print the binary's instructions and stop
    #[arg(long)]
    pub show_disassembly_only: bool,
    /// Print only these symbols
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    disassemble_functions: Vec<String>,
    /// Add each instruction's inline frames
    #[arg(long, requires_if("true", "show_disassembly_only"))]
    show_source_locations: bool,
    /// Add the pseudo probes
    #[arg(long)]
    show_pseudo_probe: bool,
    /// Show and match names without .llvm.N and .part.N
    #[arg(long)]
    show_canonical_fname: bool,
    /// The assembly syntax
    #[arg(long, value_name = "SYNTAX", default_value = "att", value_parser = ["att", "intel"])]
    x86_asm_syntax: String,
}
