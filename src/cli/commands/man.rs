//! `profgen man`: the manual pages.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write profgen.1 and a page for each command to this directory, such as ~/.local/share/man/man1
    directory: PathBuf,
}

pub fn run(Arguments { directory }: &Arguments, definition: clap::Command) -> Result<()> {
    fs::create_dir_all(directory).and_then(|()| clap_mangen::generate_to(definition, directory)).map_err(|error| {
        anyhow!("cannot write into {}: {}; choose another directory", directory.display(), error.kind())
    })
}
