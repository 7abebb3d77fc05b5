//! `profgen outline`: repeated instruction sequences in cold code.

use std::path::PathBuf;

use anyhow::Result;
use profgen::report::outline::{self, Options, Outlining, Sequence};

use super::heat::HeatArguments;
use crate::cli::numbers::limit;
use crate::cli::text::print;
use crate::cli::units::{Count, counted, percent};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    heat: HeatArguments,
    /// The binary that was profiled
    #[arg(long, value_name = "FILE")]
    binary: PathBuf,
    /// Treat a block as cold if its count is at most this
    #[arg(long, value_name = "N", default_value_t = Options::default().cold_count)]
    cold_count: u64,
    /// List this many instruction sequences; -1 for all
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    #[arg(value_parser = limit, allow_negative_numbers = true)]
    top: usize,
    /// List this many of the places where each sequence occurs; -1 for all
    #[arg(long, value_name = "N", default_value_t = Options::default().places)]
    #[arg(value_parser = limit, allow_negative_numbers = true)]
    places: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let options = Options { cold_count: arguments.cold_count, top: arguments.top, places: arguments.places };
    let outlining = outline::outline(&arguments.heat.job(Some(&arguments.binary)), options)?;
    print(arguments.json, &outlining, describe)
}

fn describe(
    &Outlining { code_bytes, cold_bytes, saved_bytes, total_sequences, ref sequences }: &Outlining,
) -> Vec<String> {
    let mut lines = vec![
        format!(
            "{} of {} of code are cold ({}).",
            Count(cold_bytes),
            counted(code_bytes, "byte"),
            percent(cold_bytes, code_bytes)
        ),
        format!(
            "Outlining {} would save {} ({} of the code).",
            counted(total_sequences as u64, "sequence"),
            counted(saved_bytes, "byte"),
            percent(saved_bytes, code_bytes)
        ),
    ];
    for (rank, Sequence { saved_bytes, bytes, occurrences, instructions, places }) in (1..).zip(sequences) {
        let saving = counted(*saved_bytes, "byte");
        lines.extend([
            String::new(),
            format!("{rank}. Saves {saving}: {bytes} bytes, {} times", Count(*occurrences as u64)),
        ]);
        lines.extend(instructions.iter().map(|instruction| format!("       {instruction}")));
        lines.extend(places.iter().map(|place| {
            let source = place.source.as_ref().map(|source| format!("  {source}")).unwrap_or_default();
            format!("   at {}{source}  in {}", place.address, place.function)
        }));
        let others = occurrences - places.len();
        lines.extend((others > 0).then(|| format!("   and {}", counted(others as u64, "other place"))));
    }
    lines
}
