//! `profgen check`: whether a profile is fit for a build.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use profgen::profile::ProfileFile;
use profgen::report::check::{self, Cause, Check, Options, SparseFunction, StaleFunction, Staleness};

use crate::cli::arguments::DebugArguments;
use crate::cli::numbers;
use crate::cli::text::{listing, print};
use crate::cli::units::{counted, kept_share, share, times_as_many};

#[derive(clap::Args)]
pub struct Arguments {
    /// The profile to check, in LLVM's or GCC's format, or - for standard input
    profile: PathBuf,
    /// Measure how much of the profile is stale, which means that it no longer matches this build. Can be repeated
    #[arg(long, value_name = "FILE")]
    binary: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArguments,
    /// Fail if more than this share of the counts is stale
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = numbers::percentage, requires = "binary")]
    max_stale: f64,
    /// Fail if the mean count per line or probe in a hot function is below this. Up to 50, more samples would help
    #[arg(long, value_name = "N", default_value_t = Options::default().min_density as u64, value_parser = numbers::count)]
    min_density: u64,
    /// List this many functions; -1 for all
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    #[arg(value_parser = numbers::limit, allow_negative_numbers = true)]
    top: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let debug = arguments.debug.options();
    let options =
        Options { min_density: arguments.min_density as f64, max_stale: arguments.max_stale, top: arguments.top };
    let mut check = check::check(&ProfileFile::read(&arguments.profile)?, &arguments.binary, &debug, &options)?;
    if let Some(fault) = check.faults.iter_mut().find(|fault| *fault == check::BYTE_ORDER_MARK) {
        fault.push_str("; rewrite it with `profgen merge FILE --format=text -o FILE`");
    }

    // The verdict stands even if nobody reads the listing.
    let printed = print(arguments.json, &check, describe);
    let failures = [(check.well_formed, "malformed"), (check.dense, "too thin"), (check.fresh != Some(false), "stale")];
    let failures: Vec<_> = failures.into_iter().filter_map(|(passed, failure)| (!passed).then_some(failure)).collect();
    ensure!(check.passed, "the profile {} is {}", arguments.profile.display(), failures.join(" and "));
    printed
}

fn describe(check: &Check) -> Vec<String> {
    let verdict = |name: &str, passed: bool, text: String| {
        format!("  {name:10} {:7} {text}", if passed { "ok" } else { "FAILED" }).trim_end().to_owned()
    };
    let mut lines = vec![format!("{}: {}", check.path, check.kind)];
    lines.push(verdict("format", check.well_formed, check.faults.join("; ")));
    let remedy = if check.density == 0.0 || check.density >= check.ample_density {
        String::new()
    } else if check.dense {
        format!("; more samples would help, up to a density of {}", check.ample_density)
    } else {
        format!("; {}", times_as_many(check.min_density / check.density))
    };
    let density = format!("{:.1}, with {} needed{remedy}", check.density, check.min_density);
    lines.push(verdict("density", check.dense, density));
    lines.extend(check.counts_held.map(|held| {
        format!(
            "  cut        the file holds at most about {} of its counts, and the density is of those alone",
            kept_share(held)
        )
    }));
    lines.push(match &check.staleness {
        None => "  staleness  not checked; give the build with --binary".to_owned(),
        Some(staleness) => {
            let text = format!("{} of the counts, with {} allowed", share(staleness.share), share(check.max_stale));
            verdict("staleness", check.fresh == Some(true), text)
        }
    });

    let sparse = |it: &SparseFunction| format!("{:>7.2}%  density {:<6.1} {}", 100.0 * it.share, it.density, it.name);
    lines.extend(listing("Hot but thin", "function", &check.sparse, sparse));
    if let Some(staleness) = &check.staleness {
        let stale = |it: &StaleFunction| format!("{:>7.2}%  {:17} {}", 100.0 * it.share, cause(it.cause), it.name);
        lines.extend(listing("Stale", "function", &staleness.worst, stale));
        let notes = notes(staleness);
        lines.extend((!notes.is_empty()).then(String::new).into_iter().chain(notes));
    }
    lines
}

fn cause(cause: Cause) -> &'static str {
    match cause {
        Cause::Gone => "gone",
        Cause::ChecksumChanged => "checksum changed",
        Cause::RustHashChanged => "Rust hash changed",
        Cause::UniqueSuffixChanged => "suffix changed",
    }
}

fn notes(staleness: &Staleness) -> Vec<String> {
    let causes = [
        (staleness.gone, "functions that the build does not have."),
        (staleness.checksum_changed, "functions whose control flow has changed."),
        (
            staleness.rust_hash_changed,
            "Rust functions that differ only in their hash. It depends on the compiler, the crate's version and \
             features, and Cargo's profile; keep those as they were in the recorded build.",
        ),
        (
            staleness.unique_suffix_changed,
            "functions that differ only in their .__uniq. suffix. It depends on the source file's path and on \
             -funique-internal-linkage-names; keep those as they were in the recorded build.",
        ),
    ];
    let causes = causes.into_iter().filter(|&(part, _)| part > 0.0);
    let mut lines: Vec<_> = causes.map(|(part, text)| format!("{} of the counts are in {text}", share(part))).collect();
    if staleness.lacks_probes {
        lines
            .push("The profile is by probe, and the build has none; compile with -fpseudo-probe-for-profiling.".into());
    } else if !staleness.compared_checksums {
        lines.push("A profile by line has no checksums, so functions that were only edited look fresh.".into());
    }
    if !staleness.compared_inlinees {
        lines.push("The inlinees of functions without debug info were not checked.".into());
    }
    lines.extend(staleness.missing_files.first().map(|first| {
        let files = counted(staleness.missing_files.len() as u64, "file");
        format!("Split debug info is missing in {files}, such as {first}; restore it, or give --dwp.")
    }));
    lines
}
