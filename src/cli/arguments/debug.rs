//! Where debug info is, for every command that reads a `--binary`.

use std::path::PathBuf;

use clap::Args;
use profgen::job::DebugOptions;

#[derive(Args)]
#[group(requires = "binary")]
pub struct DebugArguments {
    /// Read the debug info of a stripped binary from this file
    #[arg(long, value_name = "FILE")]
    debug_binary: Option<PathBuf>,
    /// Read split DWARF from this package [default: BINARY.dwp]
    #[arg(long, value_name = "FILE", help_heading = "Debug files")]
    dwp: Option<PathBuf>,
    /// Also look for debug files in this directory, by build id and by name. Can be repeated
    #[arg(long, value_name = "DIRECTORY", help_heading = "Debug files")]
    debug_dir: Vec<PathBuf>,
}

impl DebugArguments {
    pub fn options(&self) -> DebugOptions {
        DebugOptions {
            debug_binary: self.debug_binary.clone(),
            dwp: self.dwp.clone(),
            directories: self.debug_dir.clone(),
            ..DebugOptions::default()
        }
    }
}
