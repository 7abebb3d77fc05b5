//! `profgen graph`: a call graph or a control-flow graph, for Graphviz.

use std::path::PathBuf;

use anyhow::{Context, Result};
use profgen::job::{self, Observer};
use profgen::profile::{Profile, ProfileFile};
use profgen::report::graph::{self, CallGraph, Options};

use super::heat::HeatArguments;
use crate::cli::numbers::limit;
use crate::cli::text::print;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    heat: HeatArguments,
    /// The binary that was profiled. It is needed with --function, with recordings, and to name the functions of an MD5
    /// profile
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Draw the control-flow graph of the function with this symbol, demangled name or address
    #[arg(long, value_name = "NAME", requires = "binary")]
    function: Option<String>,
    /// Draw this many of the hottest functions or blocks; -1 for all
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    #[arg(value_parser = limit, allow_negative_numbers = true)]
    top: usize,
    /// Print the graph as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let options = Options { top: arguments.top };
    if let (Some(binary), Some(function)) = (&arguments.binary, &arguments.function) {
        let graph = graph::control_flow(&arguments.heat.job(Some(binary)), function, options)?;
        return print(arguments.json, &graph, |graph| lines(&graph.to_dot()));
    }
    print(arguments.json, &call_graph(arguments, options)?, |graph| lines(&graph.to_dot()))
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

fn call_graph(arguments: &Arguments, options: Options) -> Result<CallGraph> {
    let mut job = arguments.heat.job(arguments.binary.as_deref());
    // A profile for GCC names functions differently.
    job.context.compiler_family = job::CompilerFamily::Llvm;
    let draw = |profile: &Profile| graph::call_graph(profile, &job.binaries, &job.debug, options);
    match &job.sample_profile {
        Some(path) => {
            draw(&ProfileFile::read(path)?.profile).with_context(|| format!("cannot draw {}", path.display()))
        }
        None => Ok(draw(&job::generate(&job, Observer::default())?.0[0].profile)?),
    }
}
