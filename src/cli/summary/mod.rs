//! The summary on standard error: what was made, what was lost and why, and what to run next.

mod compilers;
mod debug_info;
mod facts;
mod options;
mod other_objects;
mod recordings;
mod samples;
mod stacks;

use std::io::{self, Write};

use profgen::job::Report;

use super::arguments::{Arguments, FormatName};
use super::output::Written;
use super::units::{counted, output_name, printable, text_of};
use super::{budget, caveats};

/// Smaller losses are normal, and appear only in `--stats` or with `--show-detailed-warning`.
const NOTABLE_SHARE: f64 = 0.05;
/// Of a fleet's many notes, and of the functions without debug info.
const MAX_LISTED: usize = 3;

pub fn print(arguments: &Arguments, report: &Report, files: &[Written<'_>], ignored: &[String]) {
    let is_detailed = arguments.messages.show_detailed_warning;
    let mut lines = options::warnings(arguments, report, ignored);
    lines.extend(recordings::notes(report, is_detailed));

    let busiest = report.binaries.iter().map(|binary| binary.samples.used).max().unwrap_or(0);
    for (index, binary) in report.binaries.iter().enumerate() {
        if binary.is_skipped {
            lines.push(format!("warning: {} has no usable samples, and so no profile", binary.path.display()));
        } else {
            lines.extend(facts::lines(binary));
        }
        // What is wrong with the recordings is wrong for each binary.
        for line in samples::losses(binary, report, is_detailed) {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        if index + 1 == report.binaries.len() {
            lines.extend(other_objects::note(&arguments.job(), report, is_detailed));
        }
        // A launcher, say, is thin because it hardly runs, and recording more would not repay the effort.
        let matters = busiest == 0 || is_notable(binary.samples.used, busiest, is_detailed);
        if matters {
            lines.extend(stacks::warnings(binary, is_detailed));
        }
        lines.extend(debug_info::warnings(binary, report, is_detailed || arguments.messages.warn_not_symbolized));
        lines.extend(compilers::warnings(binary, report, arguments));
        if matters {
            lines.extend(samples::shortage(binary, arguments));
        }
        let file = files.iter().find(|file| file.binaries.last() == Some(&index));
        lines.extend(file.into_iter().flat_map(|file| about_file(file, report, arguments)));
    }
    for phase in report.phases.iter().filter(|_| arguments.messages.time_profgen) {
        lines.push(field(
            "time",
            &format!("{:.3} s ({:.3} s of CPU) to {}", phase.seconds, phase.cpu_seconds, phase.name),
        ));
    }
    // The profile is written, so a closed stream is no reason to fail.
    _ = io::stderr().write_all(text_of(&lines).as_bytes());
    _ = print_requested(arguments, report);
}

/// What was written, and what to do with it for each binary that it covers.
fn about_file(file: &Written<'_>, report: &Report, arguments: &Arguments) -> Vec<String> {
    let binaries = file.binaries.iter().map(|&index| &report.binaries[index]);
    let mut lines: Vec<_> = file.caveats.iter().map(caveats::warning).collect();
    lines.extend(file.fit.iter().flat_map(budget::describe));
    let has_rust = || binaries.clone().any(|binary| binary.gcov_version.is_none() && binary.compilers.include_rustc());
    lines.extend(budget::warnings(
        file.fit,
        matches!(arguments.format(), None | Some(FormatName::Extbinary)),
        has_rust,
    ));
    lines.push(field("wrote", &format!("{} ({})", output_name(file.path), counted(file.bytes.len() as u64, "byte"))));
    let profiled = binaries.filter(|_| file.path != "-").filter(|binary| binary.mode.is_some());
    for line in profiled.flat_map(|binary| compilers::next_steps(binary, file.path)) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

fn field(name: &str, value: &str) -> String {
    format!("  {name:10} {value}")
}

fn is_notable(samples: u64, whole: u64, is_detailed: bool) -> bool {
    samples > 0 && (is_detailed || samples as f64 >= NOTABLE_SHARE * whole as f64)
}

/// What llvm-profgen prints on standard output, in its words, since scripts read them.
fn print_requested(arguments: &Arguments, report: &Report) -> io::Result<()> {
    let outputs = [&arguments.output, &arguments.stats, &arguments.save_counts].into_iter().flatten();
    let is_stdout_taken = outputs.chain(&arguments.report).any(|path| path == "-");
    let mut out: Box<dyn Write> = if is_stdout_taken { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    let messages = &arguments.messages;
    for binary in &report.binaries {
        for (path, address) in binary.samples.loads.iter().filter(|_| messages.show_mmap_events) {
            writeln!(out, "Mmap: Binary {} loaded at {address:#x}: ", printable(path))?;
        }
        if messages.show_density && binary.mode.is_some() {
            let share = f64::from(messages.profile_density_cutoff_hot) / 1e4;
            writeln!(
                out,
                "Functions with density >= {:.1} account for {share:.2}% total sample counts.",
                binary.density
            )?;
        }
    }
    Ok(())
}
