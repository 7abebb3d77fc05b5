//! The fourth stage: pre-inlines, trims and nests a raw profile, so that it is ready to be written.

use anyhow::{Context, Result};

use super::symbolizing::Raw;
use super::{CompilerFamily, ContextOptions, Generated, Job, Mode, Run, Stage, SymbolList, checks, rust};
use crate::binary::Binary;
use crate::compiler::Compilers;
use crate::context;
use crate::error::JobError;
use crate::preinline::{self, Decisions, Request, Statistics};
use crate::profile::{self, FinishOptions, Format, GcovVersion, Losses, Profile, Thresholds, TreeKind, WriteOptions};

/// The fields are those of [`BinaryReport`](super::BinaryReport).
pub(super) struct Diagnostics {
    pub mode: Mode,
    pub gcov_version: Option<GcovVersion>,
    pub contexts_before: Option<usize>,
    pub preinliner: Option<Statistics>,
    pub decisions: Option<Decisions>,
    pub losses: Losses,
    pub stages: Vec<Stage>,
}

impl Run<'_> {
    pub(super) fn refine(&mut self, raw: Raw) -> Result<(Generated, Diagnostics)> {
        let Raw { index, mut profile, facts, mut kept, compiler_family, compilers } = raw;
        let (job, binary) = (self.job, &self.binaries[index]);
        let (has_contexts, mode) = (profile.tree_kind == TreeKind::Contexts, Mode::of(&profile));
        let is_for_rustc = compilers.include_rustc();
        let (request, finish) = suit_compiler(job, &profile, is_for_rustc);
        let measure = |name, profile: &Profile| {
            job.measure_stages
                .as_ref()
                .filter(|_| !profile.traits.for_gcc)
                .map(|options| Stage::unfinished(name, profile, &finish, options))
                .transpose()
        };
        let mut stages = Vec::from_iter(measure("as sampled", &profile)?);
        let (contexts_before, thresholds) = self.phases.time("thresholds", || {
            let thresholds = match &kept.uncut_summary {
                Some(summary) => Thresholds::from_summary(summary, &job.thresholds),
                None => Thresholds::of(&profile, &job.thresholds),
            };
            (has_contexts.then(|| profile.context_count()), thresholds)
        });

        let (mut preinliner, mut decisions, mut losses) = (None, None, Losses::default());
        if let Some(options) = job.preinliner.as_ref().filter(|_| has_contexts) {
            let preinline = || preinline::preinline(profile, &facts, thresholds, options, request);
            let result = self.phases.time("pre-inline", preinline);
            (profile, preinliner, decisions) = (result.profile, Some(result.statistics), result.decisions);
            losses += result.losses;
            stages.extend(measure("after pre-inlining", &profile)?);
        }

        self.phases.time("trim and nest", || {
            let (mut profile, trimmed) = profile::finish(profile, &thresholds, &finish);
            losses += trimmed;
            if request.keep_counts_at_top_level && facts.may_place_inlinees() {
                let placement = |host, caller, callee, name: &[u8]| facts.call(host, caller, callee).placement(name);
                profile = profile::unnest(profile, &mut losses, placement);
            }
            checks::require_counts(binary, &profile, &losses)?;
            let last = job
                .measure_stages
                .as_ref()
                .filter(|_| !profile.traits.for_gcc)
                .map(|options| Stage::finished("after trimming", &profile, options));
            stages.extend(last.transpose()?);
            kept.symbol_list.extend(match job.symbol_list {
                SymbolList::AllFunctions => {
                    let options = ContextOptions { compiler_family, ..job.context };
                    context::function_names(binary, profile.traits.probes, &options)?
                }
                // The destructors that a size budget has cut from the profile did run, so they must not be listed.
                SymbolList::RustDestructors if kept.uncut_summary.is_some() => Vec::new(),
                SymbolList::RustDestructors if is_for_rustc => rust::unsampled_destructors(binary, &profile),
                SymbolList::RustDestructors | SymbolList::Nothing => Vec::new(),
            });
            let gcov_version = gcov_version(compiler_family, &compilers, binary)?;
            let write_options = WriteOptions { format: gcov_version.map_or(Format::ExtBinary, Format::Gcc), ..kept };
            let diagnostics =
                Diagnostics { mode, gcov_version, contexts_before, preinliner, decisions, losses, stages };
            Ok((Generated { profile, write_options, binaries: vec![index] }, diagnostics))
        })
    }
}

/// For GCC, returns the version of its format: the chosen one, or what the GCC that built the sampled code reads.
fn gcov_version(family: CompilerFamily, compilers: &Compilers, binary: &Binary<'_>) -> Result<Option<GcovVersion>> {
    let CompilerFamily::Gcc(chosen) = family else { return Ok(None) };
    let version = chosen.or(compilers.main_gcc().map(GcovVersion::of_release));
    version.map(Some).with_context(|| JobError::GcovVersionUnknown { binary: binary.path().into() })
}

/// Returns what a policy that follows the compiler needs of the pre-inliner and of the steps after it.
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
