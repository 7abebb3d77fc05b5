//! Notes on the recordings themselves, whichever binary they are of.

use profgen::job::{RecordingReport, Report};

use super::MAX_LISTED;
use crate::cli::units::input_name;

pub fn notes(report: &Report, is_detailed: bool) -> Vec<String> {
    let notes: Vec<_> = report.recordings.iter().flat_map(recording_notes).collect();
    let shown = if is_detailed || report.recordings.len() == 1 { notes.len() } else { notes.len().min(MAX_LISTED) };
    let mut lines = notes[..shown].to_vec();
    lines.extend(
        (shown < notes.len()).then(|| format!("note: --stats has {} more about the recordings", notes.len() - shown)),
    );
    lines
}

fn recording_notes(RecordingReport { path, overview }: &RecordingReport) -> Vec<String> {
    let path = input_name(path);
    let mut lines: Vec<_> = overview.notes.iter().map(|note| format!("note: {path}: {note}")).collect();
    if overview.cut_short {
        lines.push(format!(
            "warning: {path} is cut short, as when `perf record` is killed; the samples that it has are used"
        ));
    }
    if overview.other_event_samples > 0 {
        let names = |chosen| {
            let events = overview.events.iter().filter(|event| event.chosen == chosen && event.samples > 0);
            events.map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        lines.push(format!(
            "note: {path}: using the event {}, not {}; --event chooses another",
            names(true),
            names(false)
        ));
    }
    lines
}
