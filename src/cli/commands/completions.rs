//! `profgen completions`: a script with which a shell completes the command line.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(&Arguments { shell }: &Arguments, mut definition: clap::Command) -> Result<()> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition, "profgen", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
