//! The summary on standard error: what was made, what was lost and why, and what to run next.

use std::io::{self, Write};
use std::path::Path;

use profgen::job::{
    self, Account, BinaryReport, Compiler, Gap, Method, Mode, Reason, Rebuild, RecordingReport, Report,
};
use profgen::profile::GcovVersion;
use profgen::report::inspect::EventKind;

use super::arguments::{Arguments, FormatName};
use super::budget;
use super::output::Written;
use super::units::{Count, counted, output_name, percent, printable, quoted, text_of};

/// Smaller losses are normal, and appear only in `--stats` or with `--show-detailed-warning`.
const NOTABLE_SHARE: f64 = 0.05;
/// Of a fleet's many notes, and of the functions without debug info.
const MAX_LISTED: usize = 3;

pub fn print(arguments: &Arguments, report: &Report, files: &[Written<'_>], ignored: &[String]) {
    let is_detailed = arguments.messages.show_detailed_warning;
    let mut lines = option_warnings(arguments, ignored);
    if arguments.names_policy() && report.binaries.iter().all(|binary| binary.preinliner.is_none()) {
        let is_nested = |binary: &BinaryReport| {
            matches!(binary.mode, Some(Mode::ContextLine | Mode::ContextProbe)) && binary.contexts_before.is_none()
        };
        let cause = match report.binaries.iter().any(is_nested) {
            true => "the profile is pre-inlined already",
            false => "there are no calling contexts to pre-inline",
        };
        lines.push(format!("warning: --inline-policy has no effect, as {cause}"));
    }
    let notes: Vec<_> = report.recordings.iter().flat_map(recording_notes).collect();
    let shown = if is_detailed || report.recordings.len() == 1 { notes.len() } else { notes.len().min(MAX_LISTED) };
    lines.extend_from_slice(&notes[..shown]);
    lines.extend(
        (shown < notes.len()).then(|| format!("note: --stats has {} more about the recordings", notes.len() - shown)),
    );

    for (index, binary) in report.binaries.iter().enumerate() {
        if binary.is_skipped {
            lines.push(format!("warning: {} has no usable samples, and so no profile", binary.path.display()));
        } else {
            lines.extend(facts(binary));
        }
        lines.extend(sample_losses(binary, report, is_detailed));
        lines.extend(profile_warnings(binary, report, arguments));
        let file = files.iter().find(|file| file.binaries.last() == Some(&index));
        lines.extend(file.into_iter().flat_map(|file| about_file(file, report, arguments)));
    }
    // The profile is written, so a closed stream is no reason to fail.
    _ = io::stderr().write_all(text_of(&lines).as_bytes());
    _ = print_requested(arguments, report);
}

/// What was written, and what to do with it for each binary that it covers.
fn about_file(file: &Written<'_>, report: &Report, arguments: &Arguments) -> Vec<String> {
    let binaries = file.binaries.iter().map(|&index| &report.binaries[index]);
    let mut lines: Vec<_> = file.caveats.iter().map(|caveat| format!("warning: {caveat}")).collect();
    lines.extend(file.fit.iter().flat_map(budget::describe));
    let has_rust = || binaries.clone().any(|binary| binary.compilers.include_rustc());
    lines.extend(budget::warnings(file.fit, arguments.format == FormatName::Extbinary, has_rust));
    lines.push(field("wrote", &format!("{} ({})", output_name(file.path), counted(file.bytes.len() as u64, "byte"))));
    let profiled = binaries.filter(|_| file.path != "-").filter_map(|binary| Some((binary.mode?, binary)));
    for line in profiled.flat_map(|(mode, binary)| next_steps(mode, binary, arguments, file.path)) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

fn field(name: &str, value: &str) -> String {
    format!("  {name:10} {value}")
}

fn facts(binary: &BinaryReport) -> Vec<String> {
    let mode = match binary.mode {
        Some(Mode::FlatLine) => "flat profile by line",
        Some(Mode::FlatProbe) => "flat profile by probe",
        Some(Mode::ContextLine) => "context-sensitive profile by line",
        Some(Mode::ContextProbe) => "context-sensitive profile by probe",
        None => "counts",
    };
    let source = match (binary.samples.method, binary.samples.event) {
        (_, Some(EventKind::Operations | EventKind::BranchOperations)) => ", from Arm SPE samples",
        (Some(Method::Timer), _) => ", from timer samples",
        _ => "",
    };
    let mut lines = vec![format!("{}: {mode}{source}", binary.path.display())];
    let Account { used, read, .. } = binary.samples;
    lines.extend(
        (read > 0).then(|| {
            field("samples", &format!("{} used of {} read ({})", Count(used), Count(read), percent(used, read)))
        }),
    );
    lines.extend(binary.mode.map(|_| field("functions", &Count(binary.functions as u64).to_string())));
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
    let counts = counted(binary.losses.trimmed_counts, "count");
    lines.extend(
        (trimmed > 0).then(|| field("trimmed", &format!("{} with {counts}", counted(trimmed, "cold profile")))),
    );
    lines
}

fn option_warnings(arguments: &Arguments, ignored: &[String]) -> Vec<String> {
    let output = &arguments.output_options;
    let extbinary_only = [
        (output.use_md5 == Some(true), "--use-md5"),
        (output.compress_all_sections, "--compress-all-sections"),
        (output.populate_profile_symbol_list, "--populate-profile-symbol-list"),
    ];
    let unused =
        extbinary_only.into_iter().filter(|&(is_given, _)| is_given && arguments.format != FormatName::Extbinary);
    let unused = unused.map(|(_, name)| format!("warning: {name} has no effect without --format=extbinary"));
    ignored
        .iter()
        .map(|name| format!("warning: {name} is not an option of profgen, and has no effect"))
        .chain(unused)
        .chain(
            (arguments.gcov_version.is_some() && arguments.format != FormatName::Gcc)
                .then(|| "warning: --gcov-version has no effect without --format=gcc".to_owned()),
        )
        .chain(
            (output.skip_symbolization && arguments.job().data_access_trace.is_some())
                .then(|| "warning: --data-access-perftrace has no effect with --skip-symbolization".to_owned()),
        )
        .collect()
}

fn recording_notes(RecordingReport { path, overview }: &RecordingReport) -> Vec<String> {
    let path = job::input_name(path);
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

fn sample_losses(binary: &BinaryReport, report: &Report, is_detailed: bool) -> Vec<String> {
    let account = &binary.samples;
    let is_notable =
        |samples: u64, whole: u64| samples > 0 && (is_detailed || samples as f64 >= NOTABLE_SHARE * whole as f64);
    let mut lines = Vec::new();
    for (&reason, &samples) in &account.unused {
        let cause = match reason {
            // The recording's note covers it.
            Reason::OtherEvent => continue,
            Reason::OtherBuild => match report.missing_builds(binary).join(", ").as_str() {
                "" => continue,
                theirs => format!("of another build ({theirs}); make their profile with that binary"),
            },
            Reason::CodeMismatch if report.has_other_build(binary) => continue,
            _ if !is_notable(samples, account.read) => continue,
            Reason::OtherProcess => "of other processes".to_owned(),
            Reason::Malformed => "in damaged records; record again".to_owned(),
            Reason::NoBranches => "without branch records".to_owned(),
            Reason::CodeMismatch => {
                "with addresses that do not fit the code, so of another build; record this one".to_owned()
            }
            Reason::OtherObject if report.binaries.len() > 1 && !is_detailed => continue,
            Reason::OtherObject => match account.busiest_other_object() {
                Some((object, _)) => match job::file_to_give(object) {
                    Some(file) => {
                        format!("outside the binary, most in {object}; add {file} with --binary to profile it too")
                    }
                    None => format!("outside the binary, most in {object}"),
                },
                None => "outside the binary".to_owned(),
            },
        };
        lines.push(format!(
            "note: left out {} ({}) {cause}",
            counted(samples, "sample"),
            percent(samples, account.read)
        ));
    }
    if is_notable(account.lost, account.read) {
        lines.push(format!(
            "warning: the kernel lost {}; record with a longer period or a larger -m",
            counted(account.lost, "sample")
        ));
    }
    if is_notable(account.broken_stacks, account.used) {
        let effect = match account.method {
            Some(Method::Timer) => "they tell nothing of callers and indirect calls",
            _ => "their counts are kept under shorter contexts",
        };
        lines.push(format!(
            "warning: {} of the call stacks are broken, so {effect}; build with {}",
            percent(account.broken_stacks, account.used),
            binary.compilers.advise(Compiler::frame_pointer_flags)
        ));
    }
    lines
}

fn profile_warnings(binary: &BinaryReport, report: &Report, arguments: &Arguments) -> Vec<String> {
    let (mut lines, messages) = (Vec::new(), &arguments.messages);
    let share = binary.coverage.undescribed_share();
    let has_missing_file = binary.coverage.gaps.iter().any(|(gap, _)| matches!(gap, Gap::MissingFile(_)));
    if share >= 0.01 || (share > 0.0 && (messages.show_detailed_warning || has_missing_file)) {
        let listed = if messages.show_detailed_warning { usize::MAX } else { MAX_LISTED };
        let names: Vec<_> = binary.coverage.gaps.iter().take(listed).map(|(gap, _)| gap.to_string()).collect();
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
             clang emits none for AArch64 or without -g, so build with `-g -fdebug-info-for-profiling` for a profile by line"
                .to_owned(),
        );
    }
    if binary.losses.conflicting_counts > 0 {
        let remedy = match report.binaries.iter().any(|binary| !binary.is_skipped && report.has_other_build(binary)) {
            true => "to keep those of each build, make a profile for each",
            false => "build with -funique-internal-linkage-names",
        };
        lines.push(format!(
            "warning: left out {} of functions that share a name with a hotter one but differ in their code; {remedy}",
            counted(binary.losses.conflicting_counts, "count")
        ));
    }
    lines.extend(binary.compilers.main_gcc().filter(|_| arguments.format != FormatName::Gcc).map(|release| {
        format!("warning: GCC {release} built this code and cannot read LLVM's formats; run again with --format=gcc")
    }));
    if binary.samples.method == Some(Method::Timer) {
        lines.extend(binary.shortfall.map(|factor| {
            format!(
                "warning: the recording is thin ({}); record at least {:.0} times as long, or raise perf's -F by as much",
                counted(binary.samples.used, "sample"),
                factor.ceil()
            )
        }));
    } else if binary.mode.is_some() && binary.density > 0.0 && binary.density < messages.profile_density_threshold {
        let factor = messages.profile_density_threshold / binary.density;
        lines.push(format!(
            "warning: the profile is thin (density {:.1}); record about {factor:.1} times as many samples",
            binary.density
        ));
    }
    lines
}

fn next_steps(mode: Mode, binary: &BinaryReport, arguments: &Arguments, profile: &Path) -> Vec<String> {
    let next = |compiler: Compiler| {
        // Cargo runs rustc in each package's own directory.
        let absolute = std::path::absolute(profile).ok().filter(|_| compiler.is_rustc());
        let rebuild = Rebuild {
            profile: &quoted(absolute.as_deref().unwrap_or(profile)),
            by_probe: matches!(mode, Mode::FlatProbe | Mode::ContextProbe),
            has_legacy_rust_names: binary.has_legacy_rust_names,
        };
        field("next", &format!("{} ...", compiler.rebuild_command(rebuild)))
    };
    if arguments.format == FormatName::Gcc {
        let readers = binary.gcov_version.map(|version| match version {
            GcovVersion::V1 => "version 1, for GCC 11 and older",
            GcovVersion::V2 => "version 2, for GCC 12 to 15",
            GcovVersion::V3 => "version 3, for GCC 16 and newer",
        });
        let gcc = Compiler::Gcc(binary.compilers.main_gcc().unwrap_or_default());
        return readers.map(|readers| field("format", readers)).into_iter().chain([next(gcc)]).collect();
    }
    // A warning has told what to do instead.
    if binary.compilers.main_gcc().is_some() {
        return Vec::new();
    }
    binary.compilers.notable().filter(|compiler| compiler.gcc_release().is_none()).map(next).collect()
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
