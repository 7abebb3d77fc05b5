//! The subcommands. Each file holds one's arguments and what it prints.

mod audit;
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
mod report;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;

// Building every subcommand's arguments would be a tenth of a small job's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show what a recording holds, and the command that makes a profile of it
    Inspect(inspect::Arguments),
    /// Show what the pre-inliner decides for a function, and why
    Explain(Box<explain::Arguments>),
    /// Show what takes up the bytes of a profile, as text, JSON or a web page
    Report(report::Arguments),
    /// Check that a profile is well-formed, has enough samples and still matches a build
    Check(check::Arguments),
    /// Compare what the compiler believed with a recording of the rebuilt program
    Audit(audit::Arguments),
    /// Show what changed between two profiles
    Diff(diff::Arguments),
    /// Add up profiles, convert them to another format, or cut them down to a size
    Merge(merge::Arguments),
    /// Draw a profile's call graph, or one function's control-flow graph, in Graphviz's DOT
    Graph(graph::Arguments),
    /// List repeated instruction sequences in cold code, and what outlining them would save
    Outline(outline::Arguments),
    /// Print a shell completion script
    Completions(completions::Arguments),
    /// Write the manual pages
    Man(man::Arguments),
}

impl Command {
    /// `definition` is that of the whole command line. No output may replace one of `argument_files`.
    pub fn run(&self, definition: fn() -> clap::Command, argument_files: &[PathBuf]) -> Result<()> {
        match self {
            Self::Inspect(arguments) => inspect::run(arguments),
            Self::Explain(arguments) => explain::run(arguments),
            Self::Graph(arguments) => graph::run(arguments),
            Self::Outline(arguments) => outline::run(arguments),
            Self::Report(arguments) => report::run(arguments, argument_files),
            Self::Check(arguments) => check::run(arguments),
            Self::Audit(arguments) => audit::run(arguments),
            Self::Diff(arguments) => diff::run(arguments),
            Self::Merge(arguments) => merge::run(arguments, argument_files),
            Self::Completions(arguments) => completions::run(arguments, definition()),
            Self::Man(arguments) => man::run(arguments, definition()),
        }
    }
}

/// A second reader of standard input would find an empty profile.
fn check_standard_input<'a>(profiles: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let readers = profiles.into_iter().filter(|&path| path == "-").count();
    ensure!(readers <= 1, "standard input can be read only once; give the other profiles as files");
    Ok(())
}
