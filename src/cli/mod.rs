//! The command line: arguments, progress, messages, exit codes and output files.

mod allocator;
mod arguments;
mod budget;
mod caveats;
mod commands;
mod generate;
mod llvm_syntax;
mod lock;
mod numbers;
mod output;
mod progress;
mod remedies;
mod signals;
mod size_report;
mod stats;
mod stray_word;
mod summary;
mod text;
mod units;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};
use libc::{EXIT_FAILURE, EXIT_SUCCESS};
use profgen::error::Cause;
use profgen::job::Job;
use profgen::report::disassembly;

use arguments::{Arguments, with_llvm_habits};
use commands::Command;
use llvm_syntax::Normalized;

const SMALL_JOB_BYTES: u64 = 2 << 20;

/// Turns Linux perf recordings into sample profiles for clang, rustc and GCC.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    disable_help_flag = true,
    allow_negative_numbers = true,
    override_usage = "profgen --binary <FILE> --perf <FILE> [OPTIONS]\n       profgen <COMMAND> ...",
    mut_args(with_llvm_habits)
)]
struct CommandLine {
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    arguments: Arguments,
}

/// Returns the exit status.
pub fn main() -> i32 {
    signals::report_bus_errors();
    signals::report_size_limits();
    let Err(error) = run().and_then(|()| Ok(io::stdout().flush()?)) else { return EXIT_SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        _ = usage.print();
        return if usage.use_stderr() { EXIT_FAILURE } else { EXIT_SUCCESS };
    }
    let error = profgen::Error::from(error);
    let message = match error.cause() {
        // Only writing to standard output fails without naming a file.
        Cause::Io(cause) if cause.to_string() == error.to_string() => match cause.kind() {
            // The reader of a listing has seen enough, as `head` does.
            io::ErrorKind::BrokenPipe => return EXIT_SUCCESS,
            _ => output::cannot_write(Path::new("-"), cause).to_string(),
        },
        cause => remedies::remedy(cause).map_or_else(|| error.to_string(), |remedy| format!("{error}; {remedy}")),
    };
    _ = writeln!(io::stderr(), "error: {message}");
    EXIT_FAILURE
}

fn run() -> Result<()> {
    let mut command = CommandLine::command();
    let Normalized { words, ignored, argument_files } = llvm_syntax::normalize(std::env::args_os(), &command)?;
    let mut matches =
        command.try_get_matches_from_mut(&words).map_err(|error| stray_word::explain(error, &words, &command))?;
    let CommandLine { subcommand, arguments } = CommandLine::from_arg_matches_mut(&mut matches)?;
    let threads = arguments.jobs.unwrap_or_else(|| useful_threads(&arguments.job()));
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .use_current_thread()
        .build_global()
        .context("cannot start threads; lower --jobs")?;
    match subcommand {
        Some(subcommand) => subcommand.run(CommandLine::command, &argument_files),
        None if arguments.listing.show_disassembly_only => list_instructions(&arguments),
        None => generate::run(&arguments, &ignored, &argument_files),
    }
}

/// Returns 1 for a job so small that starting threads would slow it down, and otherwise 0, which means all cores.
fn useful_threads(job: &Job) -> usize {
    let size = |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let bytes: Option<u64> = job.input_paths().map(size).sum();
    usize::from(bytes.is_some_and(|bytes| (1..SMALL_JOB_BYTES).contains(&bytes)))
}

fn list_instructions(arguments: &Arguments) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    disassembly::write(&arguments.job(), &arguments.listing.options(), &mut out)?;
    Ok(out.flush()?)
}
