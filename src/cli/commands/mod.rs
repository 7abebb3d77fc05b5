//! The subcommands. Each file holds one's arguments and what it prints.

mod check;
mod completions;
mod diff;
mod explain;
mod graph;
mod heat;
mod inspect;
mod man;
mod merge;
mod outline;
pub mod report;

use std::io::{self, Write};

use anyhow::Result;
use clap::Subcommand;
use profgen::report::Listing;
use serde::Serialize;

use super::units::{counted, text_of};

#[derive(Subcommand)]
pub enum Command {
    /// Show what a recording holds, and the command that makes a profile of it
    Inspect(inspect::Arguments),
    /// Show what the pre-inliner decides for a function, and why
    Explain(Box<explain::Arguments>),
    /// Show what the bytes of a profile are spent on, as text, JSON or a web page
    Report(report::Arguments),
    /// Check that a profile is well-formed, dense enough and not stale
    Check(check::Arguments),
    /// Show what changed between two profiles
    Diff(diff::Arguments),
    /// Add up profiles, convert them, or fit them into a size
    Merge(merge::Arguments),
    /// Draw a profile's call graph, or one function's control-flow graph, in Graphviz's DOT
    Graph(graph::Arguments),
    /// List the instruction sequences that recur in cold code, by the bytes that outlining them would save
    Outline(outline::Arguments),
    /// Print the script that completes this command line in a shell
    Completions(completions::Arguments),
    /// Write the manual pages
    Man(man::Arguments),
}

impl Command {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Inspect(arguments) => inspect::run(arguments),
            Self::Explain(arguments) => explain::run(arguments),
            Self::Graph(arguments) => graph::run(arguments),
            Self::Outline(arguments) => outline::run(arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Diff(arguments) => diff::run(arguments),
            Self::Merge(arguments) => merge::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
            Self::Man(arguments) => man::run(arguments),
        }
    }
}

/// Prints `result` as JSON, or as the lines that describe it.
fn print<T: Serialize>(json: bool, result: &T, describe: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
    Ok(io::stdout().write_all(render(json, result, describe)?.as_bytes())?)
}

fn render<T: Serialize>(json: bool, result: &T, describe: impl FnOnce(&T) -> Vec<String>) -> Result<String> {
    Ok(match json {
        true => serde_json::to_string_pretty(result)? + "\n",
        false => text_of(&describe(result)),
    })
}

/// Nothing if the listing is empty.
fn listing<T>(title: &str, noun: &str, listing: &Listing<T>, row: impl Fn(&T) -> String) -> Vec<String> {
    if listing.total == 0 {
        return Vec::new();
    }
    let heading = [String::new(), format!("{title}: {}", counted(listing.total as u64, noun))];
    heading.into_iter().chain(listing.top.iter().map(row)).collect()
}
