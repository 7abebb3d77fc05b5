//! `profgen completions`: a script with which a shell completes the command line.

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::arguments;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(&Arguments { shell }: &Arguments) -> Result<()> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut arguments::Arguments::command(), "profgen", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
