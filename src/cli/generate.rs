//! The main job: checks where its files go, runs it, writes them and sums it up.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use profgen::job::{self, Generated, Job, Observer, Phase};

use super::arguments::Arguments;
use super::lock::Update;
use super::output::{self, Destination, NewFolders, Output, Written};
use super::progress::Progress;
use super::{budget, size_report, stats, summary};

pub fn run(arguments: &Arguments, ignored: &[String], argument_files: &[PathBuf]) -> Result<()> {
    let job = arguments.job();
    let paths = output_paths(arguments, &job)?;
    check_options(arguments, paths.len())?;
    let folder = arguments.output.as_deref().filter(|path| output::names_folder(path));
    let is_counts = arguments.save_counts.is_some();
    let may_replace = if is_counts { &job.partial_counts } else { job.sample_profile.as_slice() };
    let update = paths.first().and_then(|path| Update::start(path, may_replace));
    let results = paths.iter().map(|path| Destination { path, may_replace, is_counts });
    let statistics = arguments.stats.iter().chain(&arguments.report).map(|path| Destination::new(path));
    let destinations: Vec<_> = results.chain(statistics).collect();
    {
        // Only a trial, so that a run that is killed leaves no folder.
        let _folders = folder.map(NewFolders::create).transpose()?;
        output::check(&destinations, &job.input_paths().collect::<Vec<_>>(), argument_files)?;
    }

    let progress = Progress::new(&job);
    let observer =
        Observer { on_phase: Some(&|name| progress.start(name)), on_input: Some(&|bytes| progress.advance(bytes)) };
    let single = |(bytes, report)| {
        let binaries = (0..job.binaries.len()).collect();
        (vec![Written { path: &paths[0], bytes, binaries, caveats: Vec::new(), fit: None }], report)
    };
    let (files, mut report) = if is_counts {
        single(job::save_counts(&job, observer)?)
    } else if arguments.output_options.skip_symbolization {
        single(job::save_unsymbolized(&job, observer)?)
    } else {
        let (profiles, mut report) = job::generate(&job, observer)?;
        let encode_all = || profiles.into_iter().map(|profile| encode(profile, &paths, arguments)).collect();
        let (files, phase): (Result<Vec<_>>, _) = Phase::time("encode", encode_all);
        report.phases.push(phase);
        (files?, report)
    };
    drop(progress);

    let _folders = folder.map(NewFolders::create).transpose()?;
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
    let reports = size_report::of_job(&arguments.report, &files[0], &report)?;
    for (path, bytes) in arguments.report.iter().zip(&reports) {
        outputs.push(Output::stage(path, bytes)?);
    }
    update.iter().try_for_each(Update::require_unchanged)?;
    Output::commit_all(outputs)?;
    drop(update);
    summary::print(arguments, &report, &files, ignored);
    Ok(())
}

/// Refuses, before any work is done, options that cannot be met.
fn check_options(arguments: &Arguments, profiles: usize) -> Result<()> {
    if !arguments.report.is_empty() {
        ensure!(profiles == 1, "a report is of one profile; give -o a file, or run `profgen report` on each profile");
    }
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
    Generated { profile, write_options, binaries }: Generated,
    paths: &'a [PathBuf],
    arguments: &Arguments,
) -> Result<Written<'a>> {
    let options = arguments.write_options(write_options);
    let (bytes, fit) = budget::encode(&profile, &options, arguments.max_size, arguments.output_options.use_md5)?;
    let path = paths.get(binaries[0]).unwrap_or(&paths[0]);
    Ok(Written { path, bytes, binaries, caveats: options.caveats(&profile), fit })
}
