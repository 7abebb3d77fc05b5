//! `profgen audit`: what the compiler made of a profile.

use std::path::PathBuf;

use anyhow::Result;
use profgen::job::Job;
use profgen::report::audit::{self, Audit, Cause, Options, Place};

use super::heat::{RecordingArguments, SAMPLES};
use crate::cli::numbers::limit;
use crate::cli::text::Column::{Left, Right};
use crate::cli::text::{listing, print, table};
use crate::cli::units::{counted, share};

/// Below this share of the executed code in the map, the report says so.
const WELL_MAPPED: f64 = 0.95;
/// With fewer runs of branches in the samples, chance alone adds about a point.
const FEW_RUNS_PER_BRANCH: u64 = 100;
/// The frames shown at each end of a deep inline stack.
const END_FRAMES: usize = 2;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("samples").args(SAMPLES).multiple(true).required(true))]
pub struct Arguments {
    /// The binary that was rebuilt with the profile. It must have a block address map
    #[arg(long, value_name = "FILE")]
    binary: PathBuf,
    #[command(flatten)]
    recordings: RecordingArguments,
    /// The sample profile that the binary was built with, or - for standard input. With it, the audit names the likely
    /// cause of each error
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The same as --profile
    #[arg(value_name = "PROFILE", conflicts_with = "profile")]
    bare_profile: Option<PathBuf>,
    /// List this many functions, branches and pieces of cold code; -1 for all
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    #[arg(value_parser = limit, allow_negative_numbers = true)]
    top: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let sample_profile = arguments.profile.clone().or_else(|| arguments.bare_profile.clone());
    let job = Job { sample_profile, ..arguments.recordings.job(Some(&arguments.binary)) };
    super::check_standard_input(job.sample_profile.iter().chain(arguments.recordings.paths()))?;
    let audit = audit::audit(&job, Options { top: arguments.top })?;
    print(arguments.json, &audit, |audit| describe(audit, job.sample_profile.is_some()))
}

fn describe(audit: &Audit, has_profile: bool) -> Vec<String> {
    let mut lines = verdict(audit);
    let causes = audit.by_cause.iter().filter(|it| it.error >= 0.00005);
    lines.extend(table(
        [Right(6), Right(8), Left(0)],
        ["Points", "Branches", "Likely cause"],
        causes.map(|it| [points(it.error), it.branches.to_string(), it.cause.description().to_owned()]),
    ));
    let languages = audit.by_language.iter().filter(|_| audit.by_language.len() > 1);
    lines.extend(table(
        [Right(6), Right(9), Right(6), Left(0)],
        ["Points", "Own error", "Runs", "Language"],
        languages.map(|it| [points(it.error), share(it.branch_error), share(it.share), it.language.name().to_owned()]),
    ));
    let rows = |title, noun, total, rows: Vec<Vec<String>>| {
        listing(title, noun, &profgen::report::Listing { total, top: rows.concat() }, String::clone)
    };
    let functions = audit
        .functions
        .top
        .iter()
        .map(|it| details(format!("{:>6}  {}", points(it.error), it.place.function), &it.place, it.cause));
    lines.extend(rows("Points of error by function", "function", audit.functions.total, functions.collect()));
    let branches = audit.branches.top.iter().map(|it| {
        let belief = if it.is_guess { "guessed" } else { "believed" };
        let in_profile = it.in_profile.map(|odds| format!(", {} by the profile", share(odds))).unwrap_or_default();
        let odds = format!("taken {}, {belief} {}{in_profile}", share(it.actual), share(it.believed));
        details(
            format!("{:>6}  {} in {}: {odds}", points(it.error), it.place.address, it.place.function),
            &it.place,
            it.cause,
        )
    });
    lines.extend(rows("Points of error by branch", "jump", audit.branches.total, branches.collect()));
    let cold = audit.cold_code.top.iter().map(|it| {
        let belief = match it.cause {
            _ if it.has_profile => "taken for cold",
            None | Some(Cause::ProfileNotUsed | Cause::NoDebugInfo | Cause::NoProfile | Cause::OtherChecksum) => {
                "without a profile"
            }
            // The map does not tell an entry count of 0 from none, but the profile has the function.
            Some(_) => "left without counts by the compiler",
        };
        let blocks = counted(it.blocks as u64, "hot block");
        details(format!("{:>6}  {}: {blocks} {belief}", share(it.share), it.place.function), &it.place, it.cause)
    });
    let title = format!("Hot code taken for cold or without a profile, {} of what ran", share(audit.cold_share));
    lines.extend(rows(&title, "function", audit.cold_code.total, cold.collect()));
    if !has_profile && audit.used_profile {
        lines.extend([String::new(), "Give the profile with --profile to see the likely causes.".to_owned()]);
    }
    lines
}

/// The result, and what limits it.
fn verdict(audit: &Audit) -> Vec<String> {
    let mut lines = Vec::new();
    if !audit.used_profile {
        let evidence = match audit.has_hotness {
            true => "no function that ran has an entry count".to_owned(),
            false => {
                format!("{} of the branches that ran have odds that the compiler guessed", share(audit.guessed_share))
            }
        };
        lines.push(format!("This build did not use a profile, or nothing in its profile matched: {evidence}."));
    }
    match audit.branch_error {
        Some(error) => {
            let (runs, jumps) = (counted(audit.branch_runs, "run"), counted(audit.branch_count as u64, "two-way jump"));
            lines.push(format!("The branch error is {}, over {runs} of {jumps}.", share(error)));
            if audit.branch_runs < FEW_RUNS_PER_BRANCH * audit.branch_count as u64 {
                lines.push("The recording is short, and chance adds to the error; record for longer.".to_owned());
            }
        }
        None => lines.extend([
            "Timer samples cannot tell which way a branch went, so there is no branch error; record with `perf record -b` for it."
                .to_owned(),
            "They can tell whether a profile was used, and which hot code the compiler took for cold or had no profile for."
                .to_owned(),
        ]),
    }
    if audit.cold_code.total == 0 {
        lines.push("No hot code was found that the compiler took for cold or had no profile for.".to_owned());
    }
    if audit.mapped_share < WELL_MAPPED {
        lines.push(format!(
            "Only {} of the code that ran is in the map; the rest is left out.",
            share(audit.mapped_share)
        ));
    }
    if !audit.has_hotness {
        lines.push(format!("The map has no hotness, so some cold code goes unseen; build with {}.", audit.map_flags));
    }
    lines
}

/// A part of the branch error, in hundredths.
fn points(error: f64) -> String {
    format!("{:.2}", 100.0 * error)
}

/// A finding's `heading`, its source lines from the innermost, and its cause.
fn details(heading: String, place: &Place, cause: Option<Cause>) -> Vec<String> {
    let frames = place.frames.iter().enumerate().filter_map(|(depth, frame)| {
        let name = if place.frames.len() > 1 { format!("  {}", frame.function) } else { String::new() };
        Some(format!("        {} {}{name}", if depth == 0 { "at" } else { "inlined at" }, frame.place()?))
    });
    let mut frames: Vec<_> = frames.collect();
    if frames.len() > 2 * END_FRAMES + 1 {
        let middle = END_FRAMES..frames.len() - END_FRAMES;
        frames.splice(middle.clone(), [format!("        and {}", counted(middle.len() as u64, "more frame"))]);
    }
    let cause = cause.map(|cause| format!("        cause: {}", cause.description()));
    std::iter::once(heading).chain(frames).chain(cause).collect()
}
