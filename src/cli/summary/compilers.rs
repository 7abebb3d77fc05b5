//! Advice on compilers: which of them can read the profile, and the command that does.

use std::path::Path;

use profgen::job::{BinaryReport, Compiler, Mode, Report};
use profgen::profile::GcovVersion;

use super::field;
use crate::cli::arguments::Arguments;
use crate::cli::units::quoted;

/// Of the compilers that built the sampled code and cannot read its profile.
pub fn warnings(binary: &BinaryReport, report: &Report, arguments: &Arguments) -> Vec<String> {
    let is_for_gcc = binary.gcov_version.is_some();
    let has_others = report.binaries.iter().filter(|binary| !binary.is_skipped).count() > 1;
    let is_of_use = binary.compilers.notable().any(|it| is_known(it) && it.gcc_release().is_some() == is_for_gcc);
    let warning = |compiler: Compiler| {
        let is_main = binary.compilers.main_gcc().is_some() != is_for_gcc;
        let (name, format) = match (compiler.gcc_release(), binary.gcov_version) {
            (Some(release), None) if is_main => (format!("GCC {release}"), "--format=gcc".to_owned()),
            (Some(release), None) => {
                let version = GcovVersion::of_release(release) as u32;
                (format!("GCC {release}"), format!("--format=gcc --gcov-version={version}"))
            }
            (None, Some(_)) if is_known(compiler) => (compiler.name().to_owned(), "--format=extbinary".to_owned()),
            _ => return None,
        };
        let (level, share, remedy) = match is_main {
            true if has_others && arguments.format().is_none() => {
                ("warning", "this code", "give -o a directory, for one profile each".to_owned())
            }
            true if !is_of_use => ("warning", "this code", format!("run again with {format}")),
            // Each compiler needs its own file, and this one must stay.
            _ => ("note", "some of this code", format!("for that part, run again with {format} and another -o")),
        };
        Some(format!("{level}: {name} built {share} and cannot read this profile; {remedy}"))
    };
    binary.compilers.notable().filter(|_| binary.mode.is_some()).filter_map(warning).collect()
}

pub fn next_steps(binary: &BinaryReport, profile: &Path) -> Vec<String> {
    let next = |compiler: Compiler| {
        // Cargo runs rustc in each package's own directory.
        let absolute = std::path::absolute(profile).ok().filter(|_| compiler.is_rustc());
        let profile = quoted(absolute.as_deref().unwrap_or(profile));
        field("next", &format!("{} ...", compiler.rebuild_command(binary.rebuild(&profile))))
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
    let by_probe = matches!(binary.mode, Some(Mode::FlatProbe | Mode::ContextProbe));
    binary.compilers.llvm_readers(by_probe).into_iter().map(next).collect()
}

fn is_known(compiler: Compiler) -> bool {
    compiler != Compiler::Unknown
}
