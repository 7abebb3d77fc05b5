//! What the pre-inliner decided for some functions, and why.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use crate::binary::Binary;
use crate::collections::Groups;
use crate::context;
use crate::demangle::demangle;
use crate::error::{self, JobError, ReportError};
use crate::guid::Guid;
use crate::job::{self, Job, Observer};
use crate::preinline::{Candidate, Decision, Decisions, Host, Reason, Turn, Verdict};
use crate::profile::{Location, NameId, ThresholdOptions, Thresholds};
use crate::report::common::names::is_whole_name;
use crate::storage::Storage;

/// Sizes are bytes, unless the job's pre-inliner counts records.
#[derive(Serialize)]
pub struct Explanation {
    pub binary: PathBuf,
    pub policy: String,
    /// The pre-inliner's cutoffs, which it takes from the counts as sampled, with each function's contexts added up.
    pub hot_count: u64,
    pub cold_count: u64,
    /// The thresholds that the compiler will find in the finished profile, as in the size report.
    pub hot_threshold: u64,
    pub cold_threshold: u64,
    /// Those that match, the most called first.
    pub functions: Vec<Function>,
    /// How many more match than were asked for.
    pub omitted: usize,
    /// Over the whole profile: by limit, the functions that it stopped, the most called first.
    pub stopped: BTreeMap<Reason, Vec<Name>>,
    /// The meaning of each reason above.
    pub reasons: BTreeMap<Reason, &'static str>,
}

/// A function: demangled, and as the profile has it.
#[derive(Clone, Serialize)]
pub struct Name {
    pub name: String,
    pub symbol: String,
}

/// What was decided in a function, and about it.
#[derive(Serialize)]
pub struct Function {
    #[serde(flatten)]
    pub name: Name,
    /// `None` if every call to it was inlined, or it has no counts of its own.
    pub tree: Option<Tree>,
    /// The calls to it, the most frequent first.
    pub candidacies: Vec<Candidacy>,
}

/// The calls that were judged in a function's turn.
#[derive(Serialize)]
pub struct Tree {
    pub entries: u64,
    #[serde(flatten)]
    pub host: Host,
    pub stopped_by: Option<Reason>,
    /// Depth first. Siblings go from the most frequent down.
    pub calls: Vec<Call>,
}

/// A call to the function that is explained.
#[derive(Serialize)]
pub struct Candidacy {
    /// The function that it would become part of.
    pub host: Name,
    #[serde(flatten)]
    pub call: Call,
}

/// One call, and the verdict on it.
#[derive(Serialize)]
pub struct Call {
    /// The inlined calls that it lies in.
    pub level: usize,
    pub caller: Name,
    pub callee: Name,
    /// As in the profile: a line counted from the caller's first, or a probe, and `.DISCRIMINATOR` if there is one.
    pub site: String,
    /// `FILE:LINE`, if the debug info has it.
    pub place: Option<String>,
    #[serde(flatten)]
    pub candidate: Candidate,
    pub budget_left: Option<u64>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// Runs `job`, and explains at most `top` functions.
///
/// `pattern` is a symbol, or a readable name with or without its path and parameters; failing that, any part of one.
pub fn explain(job: &Job, pattern: &str, top: usize, observer: Observer<'_>) -> error::Result<Explanation> {
    if job.binaries.len() != 1 {
        return Err(JobError::NeedsOneBinary { result: "the explanation of a function" }.into());
    }
    if job.preinliner.is_none() {
        return Err(ReportError::NoPreinliner.into());
    }
    // The pre-inliner decides nothing for GCC.
    let context = job::ContextOptions { compiler_family: job.context.compiler_family.or_llvm(), ..job.context };
    let (profiles, mut report) = job::generate(&Job { explain: true, context, ..job.clone() }, observer)?;
    let (finished, report) = (&profiles[0], report.binaries.remove(0));
    let Thresholds { hot: hot_threshold, cold: cold_threshold, .. } = match &finished.write_options.uncut_summary {
        Some(summary) => Thresholds::from_summary(summary, &ThresholdOptions::default()),
        None => Thresholds::of(&finished.profile, &ThresholdOptions::default()),
    };
    drop(profiles);
    let (Some(decisions), Some(statistics)) = (report.decisions, report.preinliner) else {
        return Err(ReportError::NoContexts { binary: report.path.clone() }.into());
    };
    let calls = call_counts(&decisions);
    let mut matches = find(&decisions, &calls, pattern);
    if matches.is_empty() {
        return Err(ReportError::NoSampledFunction { binary: report.path.clone(), pattern: pattern.into() }.into());
    }
    let by_calls = |name: &NameId| (Reverse(calls[name.index()]), *name);
    matches.sort_unstable_by_key(by_calls);
    let omitted = matches.drain(top.min(matches.len())..).count();

    let storage = Storage::default();
    let binary = Binary::open(&storage, &report.path, &job.debug, job.is_kernel)?;
    let explainer = Explainer::new(&binary, &decisions, &matches)?;
    let functions = explainer.functions(&matches);
    let mut limited: Vec<_> =
        decisions.turns.iter().filter_map(|turn| Some((turn.function, turn.stopped_by?))).collect();
    limited.sort_unstable_by_key(|(name, _)| by_calls(name));
    let mut stopped = BTreeMap::<_, Vec<_>>::new();
    limited.into_iter().for_each(|(name, limit)| stopped.entry(limit).or_default().push(explainer.name(name)));

    let shown = functions.iter().flat_map(Function::calls).map(|call| call.verdict.reason);
    let reasons = shown.chain(stopped.keys().copied()).map(|reason| (reason, reason.meaning)).collect();
    let (hot_count, cold_count) = (decisions.thresholds.hot, decisions.thresholds.cold);
    storage.require_unchanged()?;
    let (binary, policy) = (report.path, statistics.policy);
    Ok(Explanation {
        binary,
        policy,
        hot_count,
        cold_count,
        hot_threshold,
        cold_threshold,
        functions,
        omitted,
        stopped,
        reasons,
    })
}

impl Function {
    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.tree.iter().flat_map(|tree| &tree.calls).chain(self.candidacies.iter().map(|candidacy| &candidacy.call))
    }
}

/// By name, how often it was called, inlined or not; `None` if the loop never met it.
fn call_counts(decisions: &Decisions) -> Vec<Option<u64>> {
    let mut counts = vec![None; decisions.names.count()];
    let mut add =
        |name: NameId, more| counts[name.index()] = Some(counts[name.index()].unwrap_or(0u64).saturating_add(more));
    for turn in &decisions.turns {
        add(turn.function, turn.entries);
        turn.calls
            .iter()
            .for_each(|call| add(call.frame.name, if call.verdict.inline { call.candidate.count } else { 0 }));
    }
    counts
}

fn find(Decisions { names, .. }: &Decisions, calls: &[Option<u64>], pattern: &str) -> Vec<NameId> {
    let (guids, guid) = (names.guids(), Guid::of(pattern.as_bytes()));
    let closeness = |name: NameId| {
        let (symbol, readable) = (names.text(name), demangle(names.text(name)));
        let is_whole = guids[name.index()] == guid || is_whole_name(pattern, &readable);
        (is_whole || readable.contains(pattern) || symbol.contains_str(pattern)).then_some((is_whole, name))
    };
    let met = (0..names.count()).into_par_iter().filter(|&name| calls[name].is_some());
    let found: Vec<_> = met.map(NameId::new).filter_map(closeness).collect();
    let has_whole = found.iter().any(|&(is_whole, _)| is_whole);
    found.into_iter().filter(|&(is_whole, _)| is_whole == has_whole).map(|(_, name)| name).collect()
}

struct Explainer<'a> {
    decisions: &'a Decisions,
    /// By name, its position among those that are explained.
    positions: HashMap<NameId, usize>,
    places: HashMap<(Guid, Location), String>,
}

impl<'a> Explainer<'a> {
    fn new(binary: &Binary<'_>, decisions: &'a Decisions, explained: &[NameId]) -> Result<Self> {
        let (positions, guids): (HashMap<_, _>, _) =
            (explained.iter().copied().zip(0..).collect(), decisions.names.guids());
        let mut sites = HashSet::default();
        for turn in &decisions.turns {
            let is_shown =
                |call: &&Decision| positions.contains_key(&turn.function) || positions.contains_key(&call.frame.name);
            sites.extend(
                turn.calls.iter().filter(is_shown).map(|call| (guids[turn.caller_of(call).index()], call.frame.site)),
            );
        }
        Ok(Self {
            decisions,
            positions,
            places: context::call_sites(binary, &decisions.names, decisions.by_probe, &sites)?,
        })
    }

    fn functions(&self, explained: &[NameId]) -> Vec<Function> {
        let empty = |&name| Function { name: self.name(name), tree: None, candidacies: Vec::new() };
        let mut functions: Vec<_> = explained.iter().map(empty).collect();
        for turn in &self.decisions.turns {
            let mut levels = Vec::with_capacity(turn.calls.len());
            for call in &turn.calls {
                let level = call.caller.map_or(0, |caller| levels[caller] + 1);
                levels.push(level);
                if let Some(&position) = self.positions.get(&call.frame.name) {
                    let candidacy = Candidacy { host: self.name(turn.function), call: self.call(turn, call, level) };
                    functions[position].candidacies.push(candidacy);
                }
            }
            if let Some(&position) = self.positions.get(&turn.function) {
                functions[position].tree = Some(self.tree(turn, &levels));
            }
        }
        for function in &mut functions {
            function.candidacies.sort_by_key(|candidacy| Reverse(candidacy.call.candidate.count));
        }
        functions
    }

    fn tree(&self, turn: &Turn, levels: &[usize]) -> Tree {
        let mut rarest_first: Vec<_> = (0..turn.calls.len()).collect();
        rarest_first.sort_by_key(|&at| (turn.calls[at].candidate.count, Reverse(turn.calls[at].frame)));
        // Group 0 has the function's own calls.
        let callers = rarest_first.iter().map(|&at| (turn.calls[at].caller.map_or(0, |caller| caller + 1), at));
        let callees = Groups::collect(turn.calls.len() + 1, callers);
        let (mut calls, mut pending) = (Vec::new(), callees.get(0).to_vec());
        while let Some(at) = pending.pop() {
            calls.push(self.call(turn, &turn.calls[at], levels[at]));
            pending.extend_from_slice(callees.get(at + 1));
        }
        Tree { entries: turn.entries, host: turn.host, stopped_by: turn.stopped_by, calls }
    }

    fn call(&self, turn: &Turn, decision: &Decision, level: usize) -> Call {
        let &Decision { frame, candidate, budget_left, verdict, .. } = decision;
        let caller = turn.caller_of(decision);
        let place = self.places.get(&(self.decisions.names.guids()[caller.index()], frame.site)).cloned();
        Call {
            level,
            caller: self.name(caller),
            callee: self.name(frame.name),
            site: frame.site.to_string(),
            place,
            candidate,
            budget_left,
            verdict,
        }
    }

    fn name(&self, name: NameId) -> Name {
        let symbol = self.decisions.names.text(name);
        Name { name: demangle(symbol).into_owned(), symbol: symbol.to_str_lossy().into_owned() }
    }
}
