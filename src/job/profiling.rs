//! The second half of a job: counts, or an existing profile, into a profile that is ready to be written.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{BinaryReport, CompilerFamily, Generated, Job, Mode, Run, Stage, SymbolList, checks, rust};
use crate::compiler::Compiler;
use crate::context::{self, BinaryFacts, Input, Purpose, Stacks, WantedFacts};
use crate::counts;
use crate::error::{JobError, ProfileError};
use crate::preinline::{self, Request};
use crate::profile::{
    self, FinishOptions, Format, GcovVersion, Profile, ProfileFile, Thresholds, TreeKind, WriteOptions,
};

impl<'a> Run<'a> {
    /// The profile of the binary at `index`, whose execution counts are `input`.
    pub(super) fn profile(&mut self, index: usize, mut input: Input<'a>) -> Result<Generated> {
        let (job, options) = (self.job, self.context_options(index));
        let policy = job.preinliner.as_ref().map(|options| &*options.policy);
        self.phases.time("symbolize", || context::unfold(&mut self.binaries[index], &mut input))?;
        let has_contexts = input.tree_kind(&options) == TreeKind::Contexts;
        let mut purpose = Purpose::AsSampled;
        if let (Some(policy), Stacks::Calls { cut }) = (policy.filter(|_| has_contexts), &mut input.stacks) {
            purpose = if policy.follows_compiler() { Purpose::FollowsCompiler } else { Purpose::Preinliner };
            let recursive;
            (input.counts, recursive) = self.phases.time("merge counts", || counts::cut_recursion(input.counts));
            self.report.binaries[index].cut_calls = recursive.len();
            cut.extend(recursive);
            cut.sort_unstable();
        }
        let mut map = self.symbolize(index, &input, purpose)?;
        let binary = &self.binaries[index];
        let facts = match policy {
            Some(policy) if has_contexts => {
                let wanted = WantedFacts {
                    of_compiler: policy.follows_compiler(),
                    of_executed_code: policy.weighs_executed_code(),
                };
                self.phases
                    .time("symbolize", || context::facts_of_counts(&binary.code, &mut map, &input.counts, wanted))
            }
            _ => context::facts_of_flat_profile(&map),
        };
        let kept = WriteOptions { vtables: !input.vtable_loads.is_empty(), ..WriteOptions::default() };
        let raw = self.phases.time("build contexts", || context::build(binary, map, input, &options));
        self.refine(index, raw, facts, kept)
    }

    fn symbolize(&mut self, index: usize, input: &Input<'a>, purpose: Purpose) -> Result<context::CodeMap> {
        let options = self.context_options(index);
        let (job, binary, report) = (self.job, &self.binaries[index], &mut self.report.binaries[index]);
        let map = self.phases.time("symbolize", || context::symbolize(binary, input, &options, purpose))?;
        checks::require_debug_info(binary, &map.coverage)?;
        ensure!(
            job.data_access_trace.is_none() || (!map.by_probe && input.tree_kind(&options) == TreeKind::Nested),
            JobError::VtablesNeedFlatLines
        );
        report.coverage = map.coverage.clone();
        if map.coverage.compilers.notable().next().is_some() {
            report.compilers = map.coverage.compilers.clone();
        }
        report.lacks_call_probes = map.lacks_call_probes(&binary.code, &input.counts);
        Ok(map)
    }

    pub(super) fn refine_existing(&mut self, path: &Path) -> Result<Generated> {
        let file = self.phases.time("read profile", || ProfileFile::read_legal(path))?;
        let uncut_summary = file.uncut_summary();
        let ProfileFile { profile: raw, losses, symbol_list, partial, .. } = file;
        ensure!(raw.has_counts(), ProfileError::NoCounts { path: path.into() });
        self.report.binaries[0].losses += losses;
        let options = self.job.preinliner.as_ref().filter(|_| raw.tree_kind == TreeKind::Contexts);
        let binary = &self.binaries[0];
        let signed = |is_rustc| binary.signed_compilers().notable().find(|it| it.is_rustc() == is_rustc);
        self.report.binaries[0].compilers =
            raw.compilers(signed(true).unwrap_or(Compiler::Rustc(0)), signed(false).unwrap_or_default());
        let facts = match options {
            Some(options) if options.byte_sizes || options.policy.follows_compiler() => {
                self.phases.time("symbolize", || context::facts_of_profile(binary, &raw))?
            }
            Some(_) => context::facts_of_symbols(&binary.code),
            None => BinaryFacts::default(),
        };
        if options.is_some_and(|options| options.byte_sizes) {
            checks::require_sizes(binary, path, &raw, &facts.instances)?;
        }
        let vtables = raw.has_vtables();
        self.refine(
            0,
            raw,
            facts,
            WriteOptions { symbol_list, partial, vtables, uncut_summary, ..WriteOptions::default() },
        )
    }

    /// Pre-inlines, trims and nests. `kept` has what the input held besides its counts.
    fn refine(
        &mut self,
        index: usize,
        mut profile: Profile,
        facts: BinaryFacts,
        mut kept: WriteOptions,
    ) -> Result<Generated> {
        let (job, binary, report) = (self.job, &self.binaries[index], &mut self.report.binaries[index]);
        let has_contexts = profile.tree_kind == TreeKind::Contexts;
        report.mode = Some(Mode::of(&profile));
        let is_for_rustc = report.compilers.include_rustc();
        let (request, finish) = suit_compiler(job, &profile, is_for_rustc);
        let measure = |name, profile: &Profile| {
            job.measure_stages.as_ref().map(|options| Stage::unfinished(name, profile, &finish, options)).transpose()
        };
        report.stages.extend(measure("as sampled", &profile)?);
        let thresholds = self.phases.time("thresholds", || {
            report.contexts_before = has_contexts.then(|| profile.context_count());
            match &kept.uncut_summary {
                Some(summary) => Thresholds::from_summary(summary, &job.thresholds),
                None => Thresholds::of(&profile, &job.thresholds),
            }
        });
        if let Some(options) = job.preinliner.as_ref().filter(|_| has_contexts) {
            let preinline = || preinline::preinline(profile, &facts, thresholds, options, request);
            let result = self.phases.time("pre-inline", preinline);
            (profile, report.preinliner, report.decisions) =
                (result.profile, Some(result.statistics), result.decisions);
            report.losses += result.losses;
        }
        if report.preinliner.is_some() {
            report.stages.extend(measure("after pre-inlining", &profile)?);
        }
        self.phases.time("trim and nest", || {
            let (mut profile, losses) = profile::finish(profile, &thresholds, &finish);
            report.losses += losses;
            if request.keep_counts_at_top_level && facts.may_place_inlinees() {
                let placement = |host, caller, callee, name: &[u8]| facts.call(host, caller, callee).placement(name);
                profile = profile::unnest(profile, &mut report.losses, placement);
            }
            checks::require_counts(binary, &profile, &report.losses)?;
            report.figures = profile.figures();
            report.contexts_after = has_contexts.then_some(report.figures.contexts);
            report.functions = report.figures.top_level_profiles;
            let last = job.measure_stages.as_ref().map(|options| Stage::finished("after trimming", &profile, options));
            report.stages.extend(last.transpose()?);
            report.has_legacy_rust_names = rust::has_legacy_names(&profile);
            report.density = profile::density(&profile, job.density_cutoff);
            kept.symbol_list.extend(match job.symbol_list {
                SymbolList::AllFunctions => context::function_names(binary, profile.traits.probes, &job.context)?,
                // What a budget has cut did run.
                SymbolList::RustDestructors if kept.uncut_summary.is_some() => Vec::new(),
                SymbolList::RustDestructors if is_for_rustc => rust::unsampled_destructors(binary, &profile),
                SymbolList::RustDestructors | SymbolList::Nothing => Vec::new(),
            });
            report.gcov_version = gcov_version(self.compiler_families[index], report)?;
            let format = report.gcov_version.map_or(Format::ExtBinary, Format::Gcc);
            Ok(Generated { profile, write_options: WriteOptions { format, ..kept }, binaries: vec![index] })
        })
    }

    pub(super) fn merge(&mut self, parts: Vec<Generated>) -> Result<Generated> {
        let binaries: Vec<_> = parts.iter().flat_map(|part| &part.binaries).copied().collect();
        let is_unmarked = |part: &Generated| {
            self.report.binaries[part.binaries[0]].preinliner.is_some() && !part.profile.traits.preinlined
        };
        // The mark holds for a whole file, and would cost the part that did without it its counts.
        let must_unmark = parts.iter().any(is_unmarked);
        let (profiles, options): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.profile, part.write_options)).unzip();
        let (format, vtables) = (options[0].format, options.iter().any(|options| options.vtables));
        ensure!(options.iter().all(|options| options.format == format), JobError::MixedGcovVersions);
        let merged = self.phases.time("merge profiles", || profile::merge(profiles));
        let (mut profile, losses) =
            merged.map_err(|conflict| JobError::CannotShareProfile { conflict: conflict.to_string() })?;
        if must_unmark {
            profile::unmark_preinlined(&mut profile);
        }
        self.report.binaries[binaries[0]].losses += losses;
        let symbol_list = options.into_iter().flat_map(|options| options.symbol_list).collect();
        Ok(Generated {
            profile,
            write_options: WriteOptions { format, vtables, symbol_list, ..Default::default() },
            binaries,
        })
    }
}

/// For GCC, the version of its format: the chosen one, or what the GCC that built the sampled code reads.
fn gcov_version(compiler_family: CompilerFamily, binary: &BinaryReport) -> Result<Option<GcovVersion>> {
    let CompilerFamily::Gcc(chosen) = compiler_family else { return Ok(None) };
    chosen
        .or(binary.compilers.main_gcc().map(GcovVersion::of_release))
        .map(Some)
        .with_context(|| JobError::GcovVersionUnknown { binary: binary.path.clone() })
}

/// What a policy that follows the compiler needs of the pre-inliner and of the steps after it.
fn suit_compiler(job: &Job, raw: &Profile, is_for_rustc: bool) -> (Request, FinishOptions) {
    let follows_compiler = job.preinliner.as_ref().is_some_and(|it| it.policy.follows_compiler());
    let has_contexts = raw.tree_kind == TreeKind::Contexts;
    let finish = FinishOptions {
        keep_calling_lines: job.finish.keep_calling_lines || (follows_compiler && !raw.traits.probes),
        // Given a pre-inlined profile, LLVM overlooks the calls in an inlined function that has only calls that may
        // unwind. Rust's iterator loops are such, and would lose all their counts.
        unmark_preinlined: job.finish.unmark_preinlined || (follows_compiler && is_for_rustc),
        ..job.finish
    };
    let keep_counts_at_top_level = follows_compiler && (!has_contexts || finish.only_nests());
    (Request { explain: job.explain, keep_counts_at_top_level }, finish)
}
