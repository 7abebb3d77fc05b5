//! The subcommands. Each file holds one's arguments and what it prints.

mod check;
mod diff;
mod inspect;
mod merge;

use std::io::{self, Write};

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;

use super::units::printable;

#[derive(Subcommand)]
pub enum Command {
    /// Show what a recording holds, and the command that makes a profile of it
    Inspect(inspect::Arguments),
    /// Check that a profile is well-formed, dense enough and not stale
    Check(check::Arguments),
    /// Show what changed between two profiles
    Diff(diff::Arguments),
    /// Add up profiles, convert them, or fit them into a size
    Merge(merge::Arguments),
}

impl Command {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Inspect(arguments) => inspect::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Diff(arguments) => diff::run(arguments),
            Self::Merge(arguments) => merge::run(arguments),
        }
    }
}

/// Prints `result` as JSON, or as the lines that describe it.
fn print<T: Serialize>(json: bool, result: &T, describe: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
    let text = match json {
        true => serde_json::to_string_pretty(result)? + "\n",
        false => describe(result).iter().map(|line| printable(line) + "\n").collect(),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
