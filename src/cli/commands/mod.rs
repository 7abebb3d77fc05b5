//! The subcommands. Each file holds one's arguments and what it prints.

mod inspect;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Show what a recording holds, and the command that makes a profile of it
    Inspect(inspect::Arguments),
}

impl Command {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Inspect(arguments) => inspect::run(arguments),
        }
    }
}
