//! Runs the stages in order: recordings and binaries in, profiles and a report out.

mod checks;
mod drop_glue;
mod phases;
mod report;
mod stages;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

pub use phases::{Observer, Phase};
pub use report::{BinaryReport, Mode, RecordingReport, Report};
pub use stages::Stage;

use crate::binary::{Binary, DebugOptions};
use crate::context::{self, Input, NamedContext, unsymbolized};
use crate::counts::{self, CountOptions, Method, Total, partial};
use crate::flow;
use crate::preinline::{self, Facts, Policy};
use crate::profile::{self, FinishOptions, Layout, Profile, ThresholdOptions, Thresholds};
use crate::recording::{ReadOptions, Source};
use crate::storage::Storage;
use phases::Phases;

#[derive(Clone, Debug)]
pub struct Job {
    pub binaries: Vec<PathBuf>,
    /// These and `partial_counts` add up.
    pub recordings: Vec<Source>,
    /// Files written by [`save_counts`].
    pub partial_counts: Vec<PathBuf>,
    /// An unsymbolized profile, in place of recordings.
    pub unsymbolized_profile: Option<PathBuf>,
    /// A sample profile to pre-inline and trim, in place of recordings.
    pub sample_profile: Option<PathBuf>,
    /// The text of `perf report -D`, for vtable counts.
    pub data_access_trace: Option<PathBuf>,
    /// The event to read, instead of the most suitable one.
    pub event: Option<String>,
    /// The only process to read.
    pub pid: Option<u32>,
    /// The binary is a Linux kernel, whatever its addresses suggest.
    pub is_kernel: bool,
    /// Whether the call stacks of timer samples make a context-sensitive profile. With `None`, the samples decide.
    pub timer_contexts: Option<bool>,
    pub debug: DebugOptions,
    /// What the addresses of unsymbolized profiles count from.
    pub address_base: unsymbolized::Base,
    pub context: context::Options,
    pub thresholds: ThresholdOptions,
    /// `None` turns the pre-inliner off.
    pub preinliner: Option<preinline::Options>,
    pub finish: FinishOptions,
    /// The share of counts, in millionths, that the reported density covers.
    pub density_cutoff: u32,
    /// Put all functions in [`Generated::functions`].
    pub list_functions: bool,
    /// Fill [`BinaryReport::decisions`].
    pub explain: bool,
    /// Make one profile for all binaries, instead of one for each.
    pub merge: bool,
    /// Fill [`BinaryReport::stages`] with sizes in this encoding.
    pub measure_stages: Option<profile::WriteOptions>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            binaries: Vec::new(),
            recordings: Vec::new(),
            partial_counts: Vec::new(),
            unsymbolized_profile: None,
            sample_profile: None,
            data_access_trace: None,
            event: None,
            pid: None,
            is_kernel: false,
            timer_contexts: None,
            debug: DebugOptions::default(),
            address_base: unsymbolized::Base::default(),
            context: context::Options::default(),
            thresholds: ThresholdOptions::default(),
            preinliner: Some(preinline::Options::default()),
            finish: FinishOptions::default(),
            density_cutoff: 990_000,
            list_functions: false,
            explain: false,
            merge: false,
            measure_stages: None,
        }
    }
}

impl Job {
    /// Every file that the job names.
    pub fn input_paths(&self) -> impl Iterator<Item = &Path> {
        let single = [
            &self.unsymbolized_profile,
            &self.sample_profile,
            &self.data_access_trace,
            &self.debug.debug_binary,
            &self.debug.dwp,
        ];
        let others = self.binaries.iter().chain(&self.partial_counts).chain(single.into_iter().flatten());
        self.recordings.iter().map(Source::path).chain(others.map(PathBuf::as_path))
    }
}

pub struct Generated {
    pub profile: Profile,
    /// For [`WriteOptions::symbol_list`](profile::WriteOptions::symbol_list): all functions of the binary if the job
    /// asked for them. Otherwise, for Rust, the destructors that never ran, without which rustc can take hours.
    pub functions: Vec<Vec<u8>>,
    /// The positions in [`Job::binaries`] of those that it covers.
    pub binaries: Vec<usize>,
}

/// Makes a profile for each binary that has samples, or one for all. Work is done on the current rayon pool.
pub fn generate(job: &Job, observer: Observer<'_>) -> Result<(Vec<Generated>, Report)> {
    let storage = Storage::default();
    let mut run = Run::start(job, &job.debug, &storage, observer)?;
    let mut profiles = Vec::new();
    if let Some(path) = &job.sample_profile {
        profiles.push(run.refine_existing(path)?);
    } else {
        for (index, mut input) in run.count()?.into_iter().enumerate() {
            if run.report.binaries[index].is_skipped {
                continue;
            }
            run.infer_counts(index, &mut input);
            input.is_for_preinliner = job.preinliner.is_some() && input.named_contexts.is_empty();
            let policy = job.preinliner.as_ref().map(|options| &*options.policy);
            input.lines_add_up = input.is_for_preinliner && policy.is_some_and(Policy::follows_compiler);
            if input.is_for_preinliner && input.layout(&job.context) == Layout::Contexts {
                (input.counts, input.cut_calls) =
                    run.phases.time("merge counts", || counts::cut_recursion(input.counts));
                run.report.binaries[index].cut_calls = input.cut_calls.len();
            }
            let mut map = run.symbolize(index, &input)?;
            let facts = policy.filter(|_| input.layout(&job.context) == Layout::Contexts).map(|policy| {
                run.phases
                    .time("symbolize", || context::facts(&run.binaries[index].code, &mut map, &input.counts, policy))
            });
            let raw =
                run.phases.time("build contexts", || context::build(&run.binaries[index], map, input, &job.context));
            profiles.push(run.refine(index, raw, facts.unwrap_or_default())?);
        }
    }
    if job.merge && profiles.len() > 1 {
        profiles = vec![run.merge(profiles)?];
    }
    Ok((profiles, run.finish()?))
}

/// Counts the recordings, and returns the contents of a file for [`Job::partial_counts`].
pub fn save_counts(job: &Job, observer: Observer<'_>) -> Result<(Vec<u8>, Report)> {
    let storage = Storage::default();
    let mut run = Run::start(job, &DebugOptions { symbols_suffice: true, ..job.debug.clone() }, &storage, observer)?;
    let (totals, _) = run.read()?;
    run.require_symbols()?;
    let bytes = run.phases.time("encode", || partial::encode(&run.binaries, totals))?;
    Ok((bytes, run.finish()?))
}

/// Counts the recordings, and returns the text of an unsymbolized profile.
pub fn save_unsymbolized(job: &Job, observer: Observer<'_>) -> Result<(Vec<u8>, Report)> {
    ensure!(job.binaries.len() == 1, "an unsymbolized profile is of one binary; give --binary once");
    let storage = Storage::default();
    let mut run = Run::start(job, &job.debug, &storage, observer)?;
    let mut input = run.count()?.remove(0);
    run.require_symbols()?;
    run.infer_counts(0, &mut input);
    let text =
        run.phases.time("encode", || unsymbolized::encode(&run.binaries[0], &input, &job.context, job.address_base))?;
    Ok((text, run.finish()?))
}

/// Opens the job's one binary, and counts how often its code ran.
pub fn execution_counts<'a>(job: &'a Job, storage: &'a Storage) -> Result<(Binary<'a>, Input<'a>)> {
    ensure!(job.binaries.len() == 1, "execution counts are of one binary; give --binary once");
    let mut run = Run::start(job, &job.debug, storage, Observer::default())?;
    let mut input = run.count()?.remove(0);
    run.infer_counts(0, &mut input);
    Ok((run.binaries.remove(0), input))
}

/// A job under way.
struct Run<'a> {
    job: &'a Job,
    storage: &'a Storage,
    binaries: Vec<Binary<'a>>,
    phases: Phases<'a>,
    report: Report,
}

impl<'a> Run<'a> {
    fn start(job: &'a Job, debug: &DebugOptions, storage: &'a Storage, observer: Observer<'a>) -> Result<Self> {
        checks::require_consistent_inputs(job)?;
        let mut phases = Phases::new(observer);
        let open = |path: &PathBuf| Binary::open(storage, path, debug, job.is_kernel);
        let binaries: Vec<_> = phases.time("open binary", || job.binaries.iter().map(open).collect::<Result<_>>())?;
        checks::require_distinct(&binaries)?;
        let report = Report { binaries: binaries.iter().map(BinaryReport::new).collect(), ..Report::default() };
        Ok(Self { job, storage, binaries, phases, report })
    }

    fn finish(self) -> Result<Report> {
        self.storage.require_unchanged()?;
        Ok(Report { phases: self.phases.into_list(), ..self.report })
    }

    /// What the inputs hold for each binary, and the contexts that they give by name.
    fn read(&mut self) -> Result<(Vec<Total>, Vec<NamedContext<'a>>)> {
        let (job, binaries) = (self.job, &self.binaries);
        let mut totals: Vec<_> = binaries.iter().map(|_| Total::default()).collect();
        let (mut named_contexts, mut has_unsymbolized_counts) = (Vec::new(), false);
        let read = ReadOptions { event: job.event.as_deref(), pid: job.pid, progress: self.phases.observer.on_input };
        let overviews = self.phases.time("count samples", || {
            if let Some(path) = &job.unsymbolized_profile {
                let text = self
                    .storage
                    .read(path)
                    .map_err(|error| anyhow!("cannot read {}: {error}; check the path", path.display()))?;
                let (part, named) = unsymbolized::decode(&binaries[0], text, job.address_base).with_context(|| {
                    format!("{} is not an unsymbolized profile, as --skip-symbolization writes", path.display())
                })?;
                checks::require_fit(&binaries[0], path, &part)?;
                has_unsymbolized_counts = !part.edges.is_empty();
                totals[0].counts.add(vec![part]);
                named_contexts = named;
            }
            partial::add(&job.partial_counts, binaries, &mut totals)?;
            counts::count(
                binaries,
                &job.recordings,
                CountOptions { read, ignore_stacks: job.context.ignore_stacks },
                &mut totals,
            )
        })?;
        let recordings = job.recordings.iter().zip(overviews);
        self.report.recordings =
            recordings.map(|(source, overview)| RecordingReport { path: source.path().to_owned(), overview }).collect();

        for (report, total) in self.report.binaries.iter_mut().zip(&totals) {
            report.samples = total.account.clone();
            report.is_skipped = total.account.used == 0 && !has_unsymbolized_counts;
        }
        checks::require_samples(job, &self.report.binaries)?;
        Ok((totals, named_contexts))
    }

    /// For counts that are saved without being symbolized.
    fn require_symbols(&self) -> Result<()> {
        let mut events = self.report.recordings.iter().flat_map(|recording| &recording.overview.events);
        let has_stacks = !self.job.context.ignore_stacks && events.any(|event| event.chosen && event.has_call_stacks);
        let mut binaries = self.binaries.iter().zip(&self.report.binaries);
        binaries.try_for_each(|(binary, report)| match has_stacks && !report.is_skipped {
            true => checks::require_symbols(binary),
            false => Ok(()),
        })
    }

    /// Everything counted for each binary.
    fn count(&mut self) -> Result<Vec<Input<'a>>> {
        let (totals, mut named_contexts) = self.read()?;
        let (job, binaries) = (self.job, &self.binaries);
        let input_of = |(binary, total): (&Binary<'a>, Total)| {
            let vtable_loads = job.data_access_trace.as_ref().map(|trace| counts::vtable_loads(binary, trace, job.pid));
            let vtable_loads = vtable_loads.transpose()?.unwrap_or_default();
            Ok(Input {
                counts: total.counts.finish(),
                named_contexts: std::mem::take(&mut named_contexts),
                vtable_loads,
                has_unknown_code: false,
                is_for_preinliner: false,
                lines_add_up: false,
                cut_calls: Vec::new(),
            })
        };
        self.phases.time("merge counts", || binaries.iter().zip(totals).map(input_of).collect())
    }

    /// Turns the tallies of timer samples into execution counts. Those of branch records already are.
    fn infer_counts(&mut self, index: usize, input: &mut Input<'a>) {
        let (binary, report) = (&self.binaries[index], &mut self.report.binaries[index]);
        if report.samples.method == Some(Method::Timer) {
            let has_stacks = input.layout(&self.job.context) == Layout::Contexts;
            let keep_contexts = if has_stacks { self.job.timer_contexts } else { Some(false) };
            let options =
                flow::Options { keep_contexts, estimate_unknown: self.job.context.reader != context::Reader::Llvm };
            let inferred =
                self.phases.time("infer counts", || flow::infer(binary, &input.counts, &report.samples, options));
            (input.counts, input.has_unknown_code, report.shortfall) = (inferred.counts, true, inferred.shortfall);
        }
    }

    fn symbolize(&mut self, index: usize, input: &Input<'a>) -> Result<context::CodeMap> {
        let (job, binary, report) = (self.job, &self.binaries[index], &mut self.report.binaries[index]);
        let map = self.phases.time("symbolize", || context::symbolize(binary, input, &job.context))?;
        checks::require_debug_info(binary, &map.coverage)?;
        ensure!(
            job.data_access_trace.is_none() || (!map.by_probe && input.layout(&job.context) == Layout::Nested),
            "vtable counts need a flat profile by line; add --ignore-stack-samples and --use-dwarf-correlation"
        );
        report.coverage = map.coverage.clone();
        report.lacks_call_probes = map.lacks_call_probes(&binary.code, &input.counts);
        Ok(map)
    }

    fn refine_existing(&mut self, path: &Path) -> Result<Generated> {
        let (raw, losses) = self.phases.time("read profile", || profile::read(path))?;
        ensure!(raw.has_counts(), "the profile {} has no counts; make it again from a recording", path.display());
        self.report.binaries[0].losses += losses;
        let needs_sizes =
            raw.layout == Layout::Contexts && self.job.preinliner.as_ref().is_some_and(|options| options.byte_sizes);
        let facts = needs_sizes.then(|| self.phases.time("symbolize", || context::facts_for(&self.binaries[0], &raw)));
        let facts = facts.transpose()?;
        facts.iter().try_for_each(|facts| checks::require_sizes(&self.binaries[0], path, &raw, &facts.instances))?;
        self.refine(0, raw, facts.unwrap_or_default())
    }

    /// Pre-inlines, trims and nests.
    fn refine(&mut self, index: usize, mut profile: Profile, facts: Facts) -> Result<Generated> {
        let (job, binary, report) = (self.job, &self.binaries[index], &mut self.report.binaries[index]);
        let has_contexts = profile.layout == Layout::Contexts;
        report.mode = Some(Mode::of(&profile));
        let measure = |name, profile: &Profile| {
            job.measure_stages
                .as_ref()
                .map(|options| Stage::unfinished(name, profile, &job.finish, options))
                .transpose()
        };
        report.stages.extend(measure("as sampled", &profile)?);
        let thresholds = self.phases.time("thresholds", || {
            report.contexts_before = has_contexts.then(|| profile.context_count());
            Thresholds::of(&profile, &job.thresholds)
        });
        if let Some(options) = job.preinliner.as_ref().filter(|_| has_contexts) {
            let preinline = move || preinline::preinline(profile, &facts, thresholds, options, job.explain);
            let result = self.phases.time("pre-inline", preinline);
            (profile, report.preinliner, report.decisions) =
                (result.profile, Some(result.statistics), result.decisions);
            report.losses += result.losses;
        }
        if report.preinliner.is_some() {
            report.stages.extend(measure("after pre-inlining", &profile)?);
        }
        self.phases.time("trim and nest", || {
            let (profile, losses) = profile::finish(profile, &thresholds, &job.finish);
            report.losses += losses;
            checks::require_counts(binary, &profile, &report.losses)?;
            report.contexts_after = has_contexts.then(|| profile.context_count());
            report.functions = profile.function_count();
            let last = job.measure_stages.as_ref().map(|options| Stage::finished("after trimming", &profile, options));
            report.stages.extend(last.transpose()?);
            report.density = profile::density(&profile, job.density_cutoff);
            report.is_mostly_rust = drop_glue::is_mostly_rust(&profile);
            let functions = match (job.list_functions, report.is_mostly_rust) {
                (true, _) => context::function_names(binary, profile.traits.probes, &job.context)?,
                (false, true) => drop_glue::unsampled(binary, &profile),
                (false, false) => Vec::new(),
            };
            Ok(Generated { functions, profile, binaries: vec![index] })
        })
    }

    fn merge(&mut self, parts: Vec<Generated>) -> Result<Generated> {
        let binaries: Vec<_> = parts.iter().flat_map(|part| &part.binaries).copied().collect();
        let (profiles, functions): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.profile, part.functions)).unzip();
        let merged = self.phases.time("merge profiles", || profile::merge(profiles));
        let (profile, losses) = merged.context("the binaries cannot share one profile; give -o a directory")?;
        self.report.binaries[binaries[0]].losses += losses;
        Ok(Generated { profile, functions: functions.concat(), binaries })
    }
}
