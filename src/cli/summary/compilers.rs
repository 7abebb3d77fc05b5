//! Advice on compilers: which of them can read the profile, and the command that does.

use std::path::Path;

use profgen::job::{BinaryReport, Compiler, Mode, Rebuild};
use profgen::profile::GcovVersion;

use super::field;
use crate::cli::arguments::{Arguments, FormatName};
use crate::cli::units::quoted;

pub fn warnings(binary: &BinaryReport, arguments: &Arguments) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(binary.compilers.main_gcc().filter(|_| arguments.format != FormatName::Gcc).map(|release| {
        format!("warning: GCC {release} built this code and cannot read LLVM's formats; run again with --format=gcc")
    }));
    lines
}

pub fn next_steps(mode: Mode, binary: &BinaryReport, arguments: &Arguments, profile: &Path) -> Vec<String> {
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
