//! Advice on debug info and pseudo probes: sampled code that they do not describe, or do not tell apart.

use profgen::job::{BinaryReport, Gap, Mode, Report};
use profgen::report::{demangle, shorten};

use super::MAX_LISTED;
use crate::cli::units::Count;

/// Names are cut to this width, because templates make names of thousands of characters.
const NAME_WIDTH: usize = 100;

pub fn warnings(binary: &BinaryReport, report: &Report, is_detailed: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let share = binary.coverage.undescribed_share();
    let has_missing_file = binary.coverage.gaps.iter().any(|(gap, _)| matches!(gap, Gap::MissingFile(_)));
    if share >= 0.01 || (share > 0.0 && (is_detailed || has_missing_file)) {
        let listed = if is_detailed { usize::MAX } else { MAX_LISTED };
        let name = |(gap, _): &(Gap, f64)| match gap {
            Gap::Symbol(symbol) if !symbol.is_empty() => shorten(&demangle(symbol.as_bytes()), NAME_WIDTH),
            gap => gap.to_string(),
        };
        let names: Vec<_> = binary.coverage.gaps.iter().take(listed).map(name).collect();
        let what = if matches!(binary.mode, Some(Mode::FlatProbe | Mode::ContextProbe)) {
            "pseudo probes"
        } else {
            "debug info"
        };
        lines.push(format!(
            "note: {:.1}% of the sampled code has no {what}, and so no profile; most is in {}",
            100.0 * share,
            names.join(", ")
        ));
    }
    if binary.lacks_call_probes {
        lines.push(
            "warning: the binary has no probes for its calls, so the profile has no contexts and no call targets; \
             clang emits none for AArch64 or without -g, so build with `-g -fdebug-info-for-profiling` in place of \
             -fpseudo-probe-for-profiling, for a profile by line"
                .to_owned(),
        );
    }
    if binary.losses.conflicting_counts > 0 {
        let remedy = match report.binaries.iter().any(|binary| !binary.is_skipped && report.has_other_build(binary)) {
            true => "to keep those of each build, make a profile for each",
            false => "build with -funique-internal-linkage-names",
        };
        lines.push(format!(
            "warning: left out functions that share a name with a hotter one but differ in their code, with a total \
             of {}; {remedy}",
            Count(binary.losses.conflicting_counts)
        ));
    }
    lines
}
