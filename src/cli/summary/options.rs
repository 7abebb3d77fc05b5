//! Options that were given and had no effect.

use profgen::job::{BinaryReport, Mode, Report};

use crate::cli::arguments::{Arguments, FormatName};

pub fn warnings(arguments: &Arguments, report: &Report, ignored: &[String]) -> Vec<String> {
    let mut lines = unused_options(arguments, report, ignored);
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
    lines
}

fn unused_options(arguments: &Arguments, report: &Report, ignored: &[String]) -> Vec<String> {
    let output = &arguments.output_options;
    let extbinary_only = [
        (output.use_md5 == Some(true), "--use-md5"),
        (output.compress_all_sections, "--compress-all-sections"),
        (output.populate_profile_symbol_list, "--populate-profile-symbol-list"),
    ];
    let has_llvm = report.binaries.iter().any(|binary| !binary.is_skipped && binary.gcov_version.is_none());
    let is_extbinary = arguments.format().map_or(has_llvm, |format| format == FormatName::Extbinary);
    let unused = extbinary_only.into_iter().filter(|&(is_given, _)| is_given && !is_extbinary);
    let unused = unused.map(|(_, name)| format!("warning: {name} has no effect without --format=extbinary"));
    ignored
        .iter()
        .map(|name| format!("warning: {name} is not an option of profgen, and has no effect"))
        .chain(unused)
        .chain(
            (arguments.gcov_version.is_some() && arguments.format() != Some(FormatName::Gcc))
                .then(|| "warning: --gcov-version has no effect without --format=gcc".to_owned()),
        )
        .chain(
            (output.skip_symbolization && arguments.job().data_access_trace.is_some())
                .then(|| "warning: --data-access-perftrace has no effect with --skip-symbolization".to_owned()),
        )
        .collect()
}
