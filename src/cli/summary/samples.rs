//! Advice on samples: those that were left out or lost, and whether the rest are enough.

use profgen::job::{BinaryReport, Method, Report, SkipReason};

use super::is_notable;
use crate::cli::arguments::Arguments;
use crate::cli::units::{counted, percent, times_as_many};

pub fn losses(binary: &BinaryReport, report: &Report, is_detailed: bool) -> Vec<String> {
    let stats = &binary.samples;
    let mut lines = Vec::new();
    for (&reason, &samples) in &stats.unused {
        let cause = match reason {
            // A note on the recording already reports these.
            SkipReason::OtherEvent => continue,
            // These are reported once for all binaries, in `other_objects`.
            SkipReason::OtherObject => continue,
            SkipReason::OtherBuild => match report.missing_builds(binary).join(", ").as_str() {
                "" => continue,
                theirs => format!("of another build ({theirs}); make their profile with that binary"),
            },
            SkipReason::CodeMismatch if report.has_other_build(binary) => continue,
            _ if !is_notable(samples, stats.read, is_detailed) => continue,
            SkipReason::OtherProcess => "of other processes".to_owned(),
            SkipReason::Malformed => "in damaged records; record again".to_owned(),
            SkipReason::NoBranches => "without branch records".to_owned(),
            SkipReason::CodeMismatch => {
                "with addresses that do not fit the code, so of another build; record this one".to_owned()
            }
        };
        lines.push(format!("note: left out {} ({}) {cause}", counted(samples, "sample"), percent(samples, stats.read)));
    }
    if is_notable(stats.lost, stats.read, is_detailed) {
        lines.push(format!(
            "warning: the kernel lost {}; record with a longer period or a larger -m",
            counted(stats.lost, "sample")
        ));
    }
    lines
}

pub fn shortage(binary: &BinaryReport, arguments: &Arguments) -> Vec<String> {
    let (mut lines, messages) = (Vec::new(), &arguments.messages);
    if binary.samples.method == Some(Method::Timer) {
        lines.extend(binary.shortfall.map(|factor| {
            format!(
                "warning: the recording is thin ({}); record at least {:.0} times as long, or raise perf's -F by as much",
                counted(binary.samples.used, "sample"),
                factor.ceil()
            )
        }));
    } else if binary.mode.is_some() && binary.density > 0.0 && binary.density < messages.profile_density_threshold {
        let more = times_as_many(messages.profile_density_threshold / binary.density);
        lines.push(format!("warning: the profile is thin (density {:.1}); {more}", binary.density));
    }
    lines
}
