//! `profgen inspect`: what a recording holds.

use std::path::PathBuf;

use anyhow::Result;
use profgen::job::Source;
use profgen::report::inspect::{self, EventInfo, EventKind, Inspection};

use crate::cli::text::Column::{Left, Right};
use crate::cli::text::{print, table};
use crate::cli::units::{Count, counted, input_name, number, percent, quoted};

const MAX_OBJECTS: usize = 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A recording from `perf record`, or - for standard input
    perf: PathBuf,
    /// Read the recording as the text that `perf script` prints
    #[arg(long)]
    perfscript: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let kind = if arguments.perfscript { Source::PerfScript } else { Source::PerfData };
    let source = kind(arguments.perf.clone());
    let inspection = inspect::inspect(&source)?;
    let command = command_for(&inspection, &source);
    let mut json = serde_json::to_value(&inspection)?;
    json["command"] = command.clone().into();
    print(arguments.json, &json, |_| describe(&inspection, &source, command))
}

fn describe(inspection: &Inspection, source: &Source, command: Option<String>) -> Vec<String> {
    let Inspection { overview, objects, unmapped_samples } = inspection;
    let architecture = overview.architecture.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
    let (samples, lost) = (counted(overview.samples, "sample"), Count(overview.lost_samples));
    let mut lines = vec![format!("{}: {samples}, {lost} lost{architecture}", input_name(source.path()))];
    lines.extend(overview.cut_short.then(|| "The file is cut short.".to_owned()));
    let skipped = counted(overview.skipped_operations, "SPE record");
    lines.extend((overview.skipped_operations > 0).then(|| {
        format!("Skipped {skipped} of operations that never retired, or that are not the branches asked for.")
    }));
    lines.extend(overview.notes.iter().cloned());

    let columns = [Right(13), Right(6), Left(0)];
    let row = |samples: u64, text: String| [number(samples), percent(samples, overview.samples), text];
    let events = overview.events.iter().map(|event| row(event.samples, describe_event(event)));
    lines.extend(table(columns, ["samples", "share", "Event"], events));
    let (listed, rest) = objects.split_at(objects.len().min(MAX_OBJECTS));
    let rows = listed.iter().map(|entry| {
        let build_id = entry.object.build_id.as_ref().map_or("no build id".to_owned(), |id| format!("build id {id}"));
        row(entry.samples, format!("{} ({build_id})", String::from_utf8_lossy(&entry.object.path)))
    });
    let others = rest.iter().map(|entry| entry.samples).sum();
    let others = (others > 0).then(|| row(others, format!("{} more, which --json lists", rest.len())));
    let unmapped = (*unmapped_samples > 0).then(|| row(*unmapped_samples, "outside all mappings".to_owned()));
    lines.extend(table(columns, ["samples", "share", "Object"], rows.chain(others).chain(unmapped)));

    lines.push(String::new());
    lines.push(match command {
        Some(command) => format!("To make a profile: {command}"),
        None if inspection.has_usable_samples() => "No sample is in a file, so there is nothing to profile.".to_owned(),
        None => {
            "These samples do not tell how often code ran: record with `perf record -b`, or sample cycles or a clock."
                .to_owned()
        }
    });
    lines
}

fn describe_event(event: &EventInfo) -> String {
    let branches = match &event.branch_filter {
        None if event.kind == EventKind::Operations => "Arm SPE samples of all operations".to_owned(),
        None if event.kind == EventKind::BranchOperations => "Arm SPE samples of branches".to_owned(),
        None if event.kind == EventKind::MemoryOperations => "Arm SPE samples of loads or stores only".to_owned(),
        None if event.kind == EventKind::FilteredOperations => {
            "Arm SPE samples, filtered by event or latency".to_owned()
        }
        Some(filter) => format!("no branch stacks (only {filter} records)"),
        None if event.has_branch_stacks => "branch stacks".to_owned(),
        None => "no branch stacks".to_owned(),
    };
    let calls = if event.has_call_stacks { "call stacks" } else { "no call stacks" };
    format!("{}: {branches}, {calls}{}", event.name, if event.chosen { "; chosen" } else { "" })
}

fn command_for(inspection: &Inspection, source: &Source) -> Option<String> {
    let binary = inspection.binary_to_profile().filter(|_| inspection.has_usable_samples())?;
    let option = if matches!(source, Source::PerfScript(_)) { "--perfscript" } else { "--perf" };
    Some(format!("profgen --binary {} {option} {}", quoted(binary), quoted(source.path())))
}
