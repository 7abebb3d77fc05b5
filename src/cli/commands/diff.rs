//! `profgen diff`: what changed between two profiles.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use profgen::profile::ProfileFile;
use profgen::report::diff::{self, Diff, FunctionChange, InliningChange, Overview};

use crate::cli::numbers;
use crate::cli::text::Column::{Left, Right};
use crate::cli::text::{listing, print, table};
use crate::cli::units::{number, share};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The older profile, in LLVM's or GCC's format, or - for standard input
    before: PathBuf,
    /// The newer profile, or - for standard input
    after: PathBuf,
    /// Exit with 1 if the overlap is below this. It is 100 for two profiles that spread their counts alike
    #[arg(long, alias = "threshold", value_name = "PERCENT", value_parser = numbers::percentage)]
    min_overlap: Option<f64>,
    /// Exit with 1 if the file grew by more than this
    #[arg(long, value_name = "PERCENT", value_parser = numbers::growth)]
    max_growth: Option<f64>,
    /// List this many changes of each kind; -1 for all
    #[arg(long, value_name = "N", default_value = "10", value_parser = numbers::limit, allow_negative_numbers = true)]
    top: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    super::check_standard_input([&arguments.before, &arguments.after])?;
    let (before, after) = rayon::join(|| ProfileFile::read(&arguments.before), || ProfileFile::read(&arguments.after));
    let diff = diff::diff([before?, after?], arguments.top)?;
    // The verdict stands even if nobody reads the listing.
    let printed = print(arguments.json, &diff, describe);
    if let Some(least) = arguments.min_overlap {
        let overlap = diff.overlap.overlap;
        ensure!(
            overlap >= least,
            "the overlap is {:.3}%, below the --min-overlap of {}",
            100.0 * overlap,
            share(least)
        );
    }
    if let Some(most) = arguments.max_growth {
        let growth = growth(diff.before.bytes, diff.after.bytes);
        ensure!(growth <= most, "the file grew by {:.3}%, above the --max-growth of {}", 100.0 * growth, share(most));
    }
    printed
}

fn growth(before: u64, after: u64) -> f64 {
    (after as f64 - before as f64) / before as f64
}

fn describe(diff @ Diff { before, after, overlap, .. }: &Diff) -> Vec<String> {
    let mut lines = vec![
        format!("Before: {}, {}", before.path, before.kind),
        format!("After:  {}, {}", after.path, after.kind),
        String::new(),
        format!("Overlap: {} by record, {} by function", share(overlap.overlap), share(diff.function_overlap)),
    ];
    let row = |name: &str, before: u64, after: u64| {
        let change = if before == 0 { "new".to_owned() } else { format!("{:+.1}%", 100.0 * growth(before, after)) };
        [name.to_owned(), number(before), number(after), change]
    };
    let mut rows = vec![
        row("Counts", before.figures.counts, after.figures.counts),
        row("Functions", before.figures.functions as u64, after.figures.functions as u64),
        row("Bytes", before.bytes, after.bytes),
    ];
    let mut seen = Vec::new();
    for name in before.sections.iter().chain(&after.sections).map(|section| section.name) {
        let bytes = |file: &Overview| file.sections.iter().filter(|it| it.name == name).map(|it| it.bytes).sum();
        if !seen.contains(&name) && bytes(before) != bytes(after) {
            rows.push(row(&format!("  {name}"), bytes(before), bytes(after)));
        }
        seen.push(name);
    }
    lines.extend(table([Left(16), Right(14), Right(14), Right(8)], ["", "Before", "After", "Change"], rows));

    let function = |it: &FunctionChange| {
        format!("{:>7.2}% -> {:>6.2}%  {}", 100.0 * it.share_before, 100.0 * it.share_after, it.name)
    };
    lines.extend(listing("Hotter", "function", &diff.hotter, function));
    lines.extend(listing("Colder", "function", &diff.colder, function));
    lines.extend(listing("Appeared", "function", &diff.appeared, function));
    lines.extend(listing("Vanished", "function", &diff.vanished, function));
    lines.extend(listing("Checksum changed", "function", &diff.rewritten, function));
    lines.extend(listing("Rust hash changed", "function", &diff.rehashed, function));
    let call = |it: &InliningChange| format!("{:>7.2}%  {} into {}", 100.0 * it.share, it.callee, it.caller);
    lines.extend(listing("Newly inlined", "call", &diff.newly_inlined, call));
    lines.extend(listing("No longer inlined", "call", &diff.no_longer_inlined, call));
    lines
}
