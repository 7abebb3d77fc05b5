//! The third stage: turns execution counts into a raw profile, which is neither pre-inlined nor trimmed.
//!
//! A job that is given a sample profile starts here, and reads the raw profile from that file.

use std::path::Path;

use anyhow::{Result, ensure};

use super::counting::Counted;
use super::{CompilerFamily, Run, checks};
use crate::compiler::{Compiler, Compilers};
use crate::context::{self, BinaryFacts, Coverage, Purpose, Stacks, WantedFacts};
use crate::counts;
use crate::error::{JobError, ProfileError};
use crate::profile::{Losses, Profile, ProfileFile, TreeKind, WriteOptions};

/// A raw profile, with all that the next stage needs to know about it.
pub(super) struct Raw {
    /// The binary's position in the job.
    pub index: usize,
    pub profile: Profile,
    pub facts: BinaryFacts,
    /// What the input held besides its counts, such as a symbol list.
    pub kept: WriteOptions,
    pub compiler_family: CompilerFamily,
    /// The compilers that built the sampled code.
    pub compilers: Compilers,
}

/// The fields are those of [`BinaryReport`](super::BinaryReport).
#[derive(Default)]
pub(super) struct Diagnostics {
    pub coverage: Coverage,
    pub lacks_call_probes: bool,
    pub cut_calls: usize,
    pub losses: Losses,
}

impl<'a> Run<'a> {
    pub(super) fn symbolize(&mut self, counted: Counted<'a>) -> Result<(Raw, Diagnostics)> {
        let (job, Counted { index, mut input, options, .. }) = (self.job, counted);
        let policy = job.preinliner.as_ref().map(|options| &*options.policy);
        self.phases.time("symbolize", || context::unfold(&mut self.binaries[index], &mut input))?;
        let has_contexts = input.tree_kind(&options) == TreeKind::Contexts;
        let (mut purpose, mut cut_calls) = (Purpose::AsSampled, 0);
        if let (Some(policy), Stacks::Calls { cut }) = (policy.filter(|_| has_contexts), &mut input.stacks) {
            purpose = if policy.follows_compiler() { Purpose::FollowsCompiler } else { Purpose::Preinliner };
            let recursive;
            (input.counts, recursive) = self.phases.time("merge counts", || counts::cut_recursion(input.counts));
            cut_calls = recursive.len();
            cut.extend(recursive);
            cut.sort_unstable();
        }

        let binary = &self.binaries[index];
        let mut map = self.phases.time("symbolize", || context::symbolize(binary, &input, &options, purpose))?;
        checks::require_debug_info(binary, &map.coverage)?;
        ensure!(job.data_access_trace.is_none() || (!map.by_probe && !has_contexts), JobError::VtablesNeedFlatLines);
        let diagnostics = Diagnostics {
            coverage: map.coverage.clone(),
            lacks_call_probes: map.lacks_call_probes(&binary.code, &input.counts),
            cut_calls,
            losses: Losses::default(),
        };
        let compilers = match map.coverage.compilers.notable().next() {
            Some(_) => map.coverage.compilers.with_versions_of(&binary.signed_compilers()),
            None => binary.signed_compilers(),
        };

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
        let profile = self.phases.time("build contexts", || context::build(binary, map, input, &options));
        Ok((Raw { index, profile, facts, kept, compiler_family: options.compiler_family, compilers }, diagnostics))
    }

    /// Reads the sample profile at `path`, which is of the job's only binary.
    pub(super) fn read_profile(&mut self, path: &Path) -> Result<(Raw, Diagnostics)> {
        let file = self.phases.time("read profile", || ProfileFile::read_legal(path))?;
        let uncut_summary = file.uncut_summary();
        let ProfileFile { profile, losses, symbol_list, partial, .. } = file;
        ensure!(profile.has_counts(), ProfileError::NoCounts { path: path.into() });
        let options = self.job.preinliner.as_ref().filter(|_| profile.tree_kind == TreeKind::Contexts);
        let binary = &self.binaries[0];
        let signed = |is_rustc| binary.signed_compilers().notable().find(|it| it.is_rustc() == is_rustc);
        let compilers =
            profile.compilers(signed(true).unwrap_or(Compiler::Rustc(0)), signed(false).unwrap_or_default());
        let facts = match options {
            Some(options) if options.byte_sizes || options.policy.follows_compiler() => {
                self.phases.time("symbolize", || context::facts_of_profile(binary, &profile))?
            }
            Some(_) => context::facts_of_symbols(&binary.code),
            None => BinaryFacts::default(),
        };
        if options.is_some_and(|options| options.byte_sizes) {
            checks::require_sizes(binary, path, &profile)?;
        }
        let vtables = profile.has_vtables();
        let kept = WriteOptions { symbol_list, partial, vtables, uncut_summary, ..WriteOptions::default() };
        let raw = Raw { index: 0, profile, facts, kept, compiler_family: CompilerFamily::Llvm, compilers };
        Ok((raw, Diagnostics { losses, ..Diagnostics::default() }))
    }
}
