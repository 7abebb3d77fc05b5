//! `profgen merge`: weighted sums of profiles, other formats, and size budgets for existing profiles.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use clap::Arg;
use clap::builder::{OsStringValueParser, TypedValueParser};
use profgen::profile::{self, Format, MergeOptions, MergeReport, Merged, WeightedInput, WriteOptions};
use profgen::report::demangle;

use crate::cli::arguments::{FormatName, llvm_switch};
use crate::cli::lock::Update;
use crate::cli::output::{self, Destination, Output};
use crate::cli::units::{Count, counted, output_name, printable, text_of};
use crate::cli::{budget, caveats, numbers};

const MAX_LISTED_CONFLICTS: usize = 5;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_args(as_in_the_main_job))]
pub struct Arguments {
    /// Profiles in LLVM's or GCC's format, or -
    #[arg(value_name = "PROFILE", required_unless_present_any = ["weighted_input", "input_files"])]
    profiles: Vec<PathBuf>,
    /// A profile whose counts are multiplied by WEIGHT; can be repeated
    #[arg(long, value_name = "WEIGHT,PROFILE", value_parser = OsStringValueParser::new().try_map(|text| weighted(&text)))]
    weighted_input: Vec<WeightedInput>,
    /// A file with one PROFILE or WEIGHT,PROFILE on each line
    #[arg(short = 'f', long, value_name = "FILE")]
    input_files: Option<PathBuf>,
    /// The merged profile, or -
    #[arg(short, long, alias = "o", value_name = "FILE")]
    output: PathBuf,
    /// The format of the merged profile [default: gcc if the profiles are for GCC, else extbinary]
    #[arg(long, value_enum)]
    format: Option<FormatName>,
    /// Keep the most useful profile that fits in this size, such as 200K or 2M
    #[arg(long, value_name = "BYTES", value_parser = numbers::size)]
    max_size: Option<u64>,
    /// Write hashes in place of names; with =0, not even for --max-size (extbinary)
    #[arg(long)]
    use_md5: Option<bool>,
    /// Compress the profile (extbinary)
    #[arg(long)]
    compress_all_sections: bool,
    /// Turn un-nested contexts, such as [a:1 @ b], into inlinees
    #[arg(long)]
    nest: bool,
    /// Fail if a function has several checksums or none, or an input has no counts, instead of warning
    #[arg(long)]
    strict: bool,
    /// Print what was done as JSON
    #[arg(long)]
    json: bool,
}

fn as_in_the_main_job(argument: Arg) -> Arg {
    let is_shared = matches!(argument.get_long(), Some("use-md5" | "compress-all-sections"));
    if is_shared { llvm_switch(argument) } else { argument }
}

pub fn run(arguments: &Arguments, argument_files: &[PathBuf]) -> Result<()> {
    let (path, md5_names, compress) =
        (&arguments.output, arguments.use_md5 == Some(true), arguments.compress_all_sections);
    let format = match arguments.format {
        None | Some(FormatName::Extbinary) => Format::ExtBinary,
        Some(FormatName::Text) => Format::Text,
        Some(FormatName::Binary) => Format::Binary,
        // The version is that of the inputs.
        Some(FormatName::Gcc) => Format::Gcc(profile::GcovVersion::V3),
    };
    let check_format = |format| {
        ensure!(
            format == Format::ExtBinary || !(md5_names || compress),
            "--use-md5 and --compress-all-sections need --format=extbinary, which is only for LLVM"
        );
        Ok(())
    };
    check_format(format)?;
    ensure!(!arguments.json || path != "-", "--json and the profile cannot share standard output; give -o a file");
    // A merged profile may take the place of one of its parts, but not of their list.
    output::check(&[Destination::new(path)], arguments.input_files.as_deref().as_slice(), argument_files)?;

    let inputs = inputs(arguments)?;
    let update = Update::start(path, inputs.iter().map(|input| &input.path));
    let Merged { profile, write_options, report } =
        profile::merge_files(&inputs, MergeOptions { format, nest: arguments.nest })?;
    if let Some(caveat) = report.caveats.iter().find(|caveat| arguments.strict && caveat.is_of_an_input()) {
        bail!("{}", printable(&caveats::describe(caveat)));
    }
    let conflicts = describe_conflicts(&report);
    ensure!(
        !arguments.strict || conflicts.is_empty(),
        "the profiles are of different builds, with conflicting checksums; merge those of one build, or leave out \
         --strict\n{}",
        conflicts.iter().skip(1).map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    );
    let format = if matches!(arguments.format, None | Some(FormatName::Gcc)) { write_options.format } else { format };
    check_format(format)?;
    let options = WriteOptions { format, md5_names, compress, ..write_options };
    let (bytes, fit) = budget::encode(&profile, &options, arguments.max_size, arguments.use_md5)?;
    let output = Output::stage(path, &bytes)?;
    update.iter().try_for_each(Update::require_unchanged)?;
    Output::commit_all(vec![output])?;
    drop(update);

    let mut lines = conflicts;
    lines.extend(report.caveats.iter().map(caveats::warning));
    lines.extend(budget::warnings(fit, format == Format::ExtBinary, || profile.is_for_rustc()));
    if !arguments.json {
        let name = output_name(path);
        let (inputs, functions) =
            (counted(report.inputs as u64, "profile"), counted(report.figures.functions as u64, "function"));
        lines.push(format!("read {inputs}, with {functions}"));
        lines.extend(fit.iter().flat_map(budget::describe));
        lines.push(format!("  wrote      {name} ({})", counted(bytes.len() as u64, "byte")));
    }
    // The profile is written, so a closed stream is no reason to fail.
    _ = io::stderr().write_all(text_of(&lines).as_bytes());
    if arguments.json {
        let mut json = serde_json::to_value(&report)?;
        (json["bytes"], json["budget"]) = (bytes.len().into(), serde_json::to_value(fit)?);
        writeln!(io::stdout(), "{json:#}")?;
    }
    Ok(())
}

fn inputs(arguments: &Arguments) -> Result<Vec<WeightedInput>> {
    let mut inputs: Vec<_> = arguments.profiles.iter().map(|path| unweighted(path)).collect();
    inputs.extend_from_slice(&arguments.weighted_input);
    if let Some(list) = &arguments.input_files {
        let name = list.display();
        let text = std::fs::read_to_string(list).with_context(|| format!("cannot read the list {name}"))?;
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            let input = if line.contains(',') { weighted(line.as_ref()) } else { Ok(unweighted(Path::new(line))) };
            inputs.push(input.with_context(|| format!("line {number} of {name} is not valid"))?);
        }
        ensure!(!inputs.is_empty(), "the list {name} names no profile");
    }
    super::check_standard_input(inputs.iter().map(|input| &input.path))?;
    Ok(inputs)
}

fn unweighted(path: &Path) -> WeightedInput {
    WeightedInput { path: path.to_owned(), weight: NonZeroU64::MIN }
}

fn weighted(text: &OsStr) -> Result<WeightedInput> {
    let input = text.as_bytes().split_once_str(",").and_then(|(weight, path)| {
        let path = OsStr::from_bytes(path.trim_ascii_start()).into();
        Some(WeightedInput { weight: weight.to_str().ok()?.trim().parse().ok()?, path })
    });
    input.context("expected WEIGHT,PROFILE with a whole weight of at least 1")
}

fn describe_conflicts(MergeReport { conflicting_counts, conflicts, .. }: &MergeReport) -> Vec<String> {
    if *conflicting_counts == 0 && conflicts.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!(
        "warning: left out versions of functions with conflicting checksums, with a total of {}, and kept the \
         hottest; --strict makes this an error",
        Count(*conflicting_counts)
    )];
    lines.extend(conflicts.iter().take(MAX_LISTED_CONFLICTS).map(|conflict| {
        let versions = conflict.versions.iter().map(|it| format!("{} with checksum {}", Count(it.counts), it.checksum));
        format!("  {}: {}", demangle(conflict.name.as_bytes()), versions.collect::<Vec<_>>().join("; "))
    }));
    let more = conflicts.len().saturating_sub(MAX_LISTED_CONFLICTS);
    lines.extend((more > 0).then(|| format!("  {} more, which --json lists", Count(more as u64))));
    lines
}
