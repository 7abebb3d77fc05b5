//! The command line: arguments, progress, messages, exit codes and output files.

mod arguments;
mod budget;
mod commands;
mod llvm_syntax;
mod numbers;
mod output;
mod progress;
mod signals;
mod stats;
mod summary;
mod units;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches};
use profgen::binary::Binary;
use profgen::job::{self, Generated, Job, Observer, Phase, Report};
use profgen::profile::{Fit, WriteOptions};
use profgen::report::disassembly;
use profgen::storage::Storage;

use arguments::Arguments;
use output::{Destination, Output};
use progress::Progress;

const SMALL_JOB_BYTES: u64 = 2 << 20;

/// A profile or a file of counts.
struct Written<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
    /// The last of the job's binaries that it covers.
    last_binary: usize,
    /// How it met `--max-size`.
    fit: Option<Fit>,
}

pub fn main() -> ExitCode {
    signals::report_bus_errors();
    let Err(error) = run() else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        _ = usage.print();
        return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    }
    // The reader of a listing has seen enough, as `head` does.
    if error.chain().count() == 1
        && error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let mut command = Arguments::command();
    let (words, ignored) = llvm_syntax::normalize(std::env::args_os(), &command)?;
    let arguments = Arguments::from_arg_matches_mut(&mut command.try_get_matches_from_mut(words)?)?;
    let threads = arguments.jobs.unwrap_or_else(|| useful_threads(&arguments.job()));
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .use_current_thread()
        .build_global()
        .context("cannot start threads; lower --jobs")?;
    match &arguments.command {
        Some(command) => command.run(),
        None if arguments.listing.show_disassembly_only => list_instructions(&arguments),
        None => generate(&arguments, &ignored),
    }
}

/// One thread for a job so small that starting more would take longer; otherwise 0, for all cores.
fn useful_threads(job: &Job) -> usize {
    let size = |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let bytes: Option<u64> = job.input_paths().map(size).sum();
    usize::from(bytes.is_some_and(|bytes| (1..SMALL_JOB_BYTES).contains(&bytes)))
}

fn list_instructions(arguments: &Arguments) -> Result<()> {
    let (job, storage, mut out) = (arguments.job(), Storage::default(), BufWriter::new(io::stdout().lock()));
    for path in &job.binaries {
        let binary = Binary::open(&storage, path, &job.debug, job.is_kernel)?;
        disassembly::write(&binary, &arguments.listing.options(), &mut out)?;
    }
    Ok(out.flush()?)
}

fn generate(arguments: &Arguments, ignored: &[String]) -> Result<()> {
    let job = arguments.job();
    let paths = output_paths(arguments, &job)?;
    let may_replace = if arguments.save_counts.is_some() { &job.partial_counts } else { job.sample_profile.as_slice() };
    let results = paths.iter().map(|path| Destination { path, may_replace });
    let statistics = arguments.stats.iter().chain(&arguments.report).map(|path| Destination { path, may_replace: &[] });
    output::check(&results.chain(statistics).collect::<Vec<_>>(), &job)?;

    commands::report::check_job(arguments, paths.len())?;

    let progress = Progress::new(&job);
    let observer =
        Observer { on_phase: Some(&|name| progress.start(name)), on_input: Some(&|bytes| progress.advance(bytes)) };
    let last_binary = job.binaries.len() - 1;
    let single = |(bytes, report)| (vec![Written { path: &paths[0], bytes, last_binary, fit: None }], report);
    let (files, mut report) = if arguments.save_counts.is_some() {
        single(job::save_counts(&job, observer)?)
    } else if arguments.output_options.skip_symbolization {
        single(job::save_unsymbolized(&job, observer)?)
    } else {
        let (profiles, mut report) = job::generate(&job, observer)?;
        let encode_all = || profiles.into_iter().map(|profile| encode(profile, &paths, arguments, &report)).collect();
        let (files, phase): (Result<Vec<_>>, _) = Phase::time("encode", encode_all);
        report.phases.push(phase);
        (files?, report)
    };
    drop(progress);

    // All files are complete before any replaces an old one.
    let stage = || files.iter().map(|file| Output::stage(file.path, &file.bytes)).collect::<Result<Vec<_>>>();
    let (outputs, phase) = Phase::time("write", stage);
    report.phases.push(phase);
    let mut outputs = outputs?;
    let statistics =
        arguments.stats.as_ref().map(|path| stats::encode(&report, &files).map(|json| (path, json))).transpose()?;
    if let Some((path, json)) = &statistics {
        outputs.push(Output::stage(path, json)?);
    }
    let reports = commands::report::of_job(&arguments.report, &files[0], &report)?;
    for (path, bytes) in arguments.report.iter().zip(&reports) {
        outputs.push(Output::stage(path, bytes)?);
    }
    Output::commit_all(outputs)?;
    summary::print(arguments, &report, &files, ignored);
    Ok(())
}

/// One path, or with `-o DIRECTORY` one for each binary.
fn output_paths(arguments: &Arguments, job: &Job) -> Result<Vec<PathBuf>> {
    let default_name =
        |binary: &PathBuf| Path::new(binary.file_name().unwrap_or_default()).with_added_extension("prof");
    match (&arguments.save_counts, &arguments.output) {
        (Some(path), _) => Ok(vec![path.clone()]),
        (None, Some(folder)) if output::names_folder(folder) => {
            let paths: Vec<_> = job.binaries.iter().map(|binary| folder.join(default_name(binary))).collect();
            let repeated = paths.iter().enumerate().find(|(index, path)| paths[..*index].contains(path));
            ensure!(
                repeated.is_none(),
                "two binaries have one file name, so their profiles would too; rename one, or give -o a file"
            );
            Ok(paths)
        }
        (None, Some(path)) => Ok(vec![path.clone()]),
        (None, None) => Ok(job.binaries.iter().take(1).map(default_name).collect()),
    }
}

fn encode<'a>(
    Generated { profile, functions, binaries }: Generated,
    paths: &'a [PathBuf],
    arguments: &Arguments,
    report: &Report,
) -> Result<Written<'a>> {
    let options = binaries.iter().map(|&binary| arguments.write_options(&report.binaries[binary]));
    let mut options = options.collect::<Result<Vec<_>>>()?;
    ensure!(
        options.iter().all(|other| other.format == options[0].format),
        "the binaries were built by GCCs that read different formats; give -o a directory, or --gcov-version"
    );
    let options = WriteOptions { symbol_list: functions, ..options.remove(0) };
    let (bytes, fit) = budget::encode(&profile, &options, arguments.max_size, arguments.output_options.use_md5)?;
    let last_binary = binaries[binaries.len() - 1];
    Ok(Written { path: paths.get(last_binary).unwrap_or(&paths[0]), bytes, last_binary, fit })
}
