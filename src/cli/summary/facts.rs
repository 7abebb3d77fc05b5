//! The figures of one binary's profile.

use profgen::job::{BinaryReport, Method, Mode, SampleStats};
use profgen::profile::Figures;
use profgen::report::inspect::EventKind;

use super::field;
use crate::cli::units::{Count, counted, percent};

pub fn lines(binary: &BinaryReport) -> Vec<String> {
    let mode = match binary.mode {
        Some(Mode::FlatLine) => "flat profile by line",
        Some(Mode::FlatProbe) => "flat profile by probe",
        Some(Mode::ContextLine) => "context-sensitive profile by line",
        Some(Mode::ContextProbe) => "context-sensitive profile by probe",
        None => "counts",
    };
    let source = match (binary.samples.method, binary.samples.event) {
        (_, Some(EventKind::Operations)) => ", from Arm SPE samples",
        (_, Some(EventKind::BranchOperations)) => ", from samples of single branches",
        (Some(Method::Timer), _) => ", from timer samples",
        _ => "",
    };
    let mut lines = vec![format!("{}: {mode}{source}", binary.path.display())];
    let SampleStats { used, read, .. } = binary.samples;
    lines.extend(
        (read > 0).then(|| {
            field("samples", &format!("{} used of {} read ({})", Count(used), Count(read), percent(used, read)))
        }),
    );
    if binary.mode.is_some() {
        let Figures { counts, functions, top_level_profiles, .. } = binary.figures;
        let profiles = counted(top_level_profiles as u64, "top-level profile");
        lines.push(field("counts", &Count(counts).to_string()));
        lines.push(field("functions", &format!("{}, in {profiles}", Count(functions as u64))));
    }
    if let (Some(before), Some(after)) = (binary.contexts_before, binary.contexts_after) {
        let (before, after) = (Count(before as u64), Count(after as u64));
        let step = if binary.preinliner.is_some() { "pre-inlining" } else { "merging" };
        let cut = match binary.cut_calls {
            0 => String::new(),
            calls => format!("; deep recursion was cut at {}", counted(calls as u64, "call site")),
        };
        lines.push(field("contexts", &format!("{before} before {step}, {after} after{cut}")));
    }
    lines.extend(binary.preinliner.as_ref().map(|statistics| {
        let stopped = statistics.stopped.values().sum();
        let (inlined, refused) = (counted(statistics.inlined, "call"), Count(statistics.refused));
        let (policy, stopped) = (&statistics.policy, counted(stopped, "function"));
        field("inlined", &format!("{inlined} by the {policy} policy; {refused} refused; {stopped} at a limit"))
    }));
    let trimmed = binary.losses.trimmed_functions;
    let total = Count(binary.losses.trimmed_counts);
    lines.extend(
        (trimmed > 0)
            .then(|| field("trimmed", &format!("{}, with a total of {total}", counted(trimmed, "cold profile")))),
    );
    lines
}
