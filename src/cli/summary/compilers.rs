//! Advice on compilers: which of them can read the profile, and the command that does.

use std::path::Path;

use profgen::job::{BinaryReport, Compiler, Mode, Rebuild, Report};
use profgen::profile::GcovVersion;

use super::field;
use crate::cli::arguments::Arguments;
use crate::cli::units::quoted;

/// Of the compilers that built the sampled code and cannot read its profile.
pub fn warnings(binary: &BinaryReport, report: &Report, arguments: &Arguments) -> Vec<String> {
    let is_for_gcc = binary.gcov_version.is_some();
    let has_others = report.binaries.iter().filter(|binary| !binary.is_skipped).count() > 1;
    let warning = |compiler: Compiler| {
        let (name, format) = match (compiler.gcc_release(), binary.gcov_version) {
            (Some(release), None) => (format!("GCC {release}"), "--format=gcc"),
            (None, Some(_)) if compiler != Compiler::Unknown => (compiler.name().to_owned(), "--format=extbinary"),
            _ => return None,
        };
        let is_main = binary.compilers.main_gcc().is_some() != is_for_gcc;
        let remedy = match compiler.gcc_release() {
            _ if is_main && has_others && arguments.format().is_none() => {
                "give -o a directory, for one profile each".to_owned()
            }
            _ if is_main => format!("run again with {format}"),
            Some(release) => {
                format!("for that part, make another with --gcov-version={}", GcovVersion::of_release(release) as u32)
            }
            None => format!("for that part, make another with {format}"),
        };
        let (level, share) = if is_main { ("warning", "this code") } else { ("note", "some of this code") };
        Some(format!("{level}: {name} built {share} and cannot read this profile; {remedy}"))
    };
    binary.compilers.notable().filter(|_| binary.mode.is_some()).filter_map(warning).collect()
}

pub fn next_steps(mode: Mode, binary: &BinaryReport, profile: &Path) -> Vec<String> {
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
    if binary.gcov_version.is_some() {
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
