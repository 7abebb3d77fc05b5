//! `profgen report`: what the bytes of a profile are spent on.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use profgen::report::size::{self, Options, Weight};

use crate::cli::numbers::limit;
use crate::cli::output::{self, Destination, Output};
use crate::cli::size_report::{Form, with_flags};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A profile in LLVM's or GCC's format, or - for standard input
    profile: PathBuf,
    /// Also show how many bytes compression, MD5 names and --max-size would save, and what they would lose
    #[arg(long)]
    what_if: bool,
    /// List this many functions; -1 for all [default: 10, or 100 in JSON]
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    top: Option<usize>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Write a web page with a flame graph, instead of text
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write folded stacks for other flame graph viewers, instead of text
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// Choose what the width of a folded stack stands for
    #[arg(long, value_enum, default_value_t = WeightName::Counts, requires = "folded")]
    weight: WeightName,
}

#[derive(Clone, Copy, ValueEnum)]
enum WeightName {
    #[value(alias = "samples")]
    Counts,
    Bytes,
}

pub fn run(arguments: &Arguments, argument_files: &[PathBuf]) -> Result<()> {
    let Arguments { profile, html, folded, .. } = arguments;
    // A page has the what-if already.
    let is_text_wanted = html.is_none() && (folded.is_none() || arguments.what_if);
    let printed = if arguments.json { Some(Form::Json) } else { is_text_wanted.then_some(Form::Text) };
    let paths = [html.as_deref(), folded.as_deref(), printed.map(|_| Path::new("-"))];
    let destinations: Vec<_> = paths.into_iter().flatten().map(Destination::new).collect();
    output::check(&destinations, &[profile], argument_files)?;

    let (listed, what_if) = (arguments.top.or(printed.map(Form::listed)).unwrap_or(0), arguments.what_if);
    let mut report =
        with_flags(size::report(profile, &Options { top: Some(listed), what_if: what_if || html.is_some() })?);
    let mut files = Vec::new();
    if let Some(path) = html {
        files.push((path, Form::Html.render(&report, profile, None, listed)?));
    }
    if let Some(path) = folded {
        let weight = match arguments.weight {
            WeightName::Counts => Weight::Counts,
            WeightName::Bytes => Weight::Bytes,
        };
        files.push((path, size::folded(&report, weight)));
    }
    Output::commit_all(files.iter().map(|(path, bytes)| Output::stage(path, bytes)).collect::<Result<_>>()?)?;
    let Some(form) = printed else { return Ok(()) };
    report.what_if.take_if(|_| !what_if);
    Ok(io::stdout().write_all(&form.render(&report, profile, None, listed)?)?)
}
