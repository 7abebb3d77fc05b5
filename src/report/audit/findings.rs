//! Sums up the compared functions, and lists the largest errors.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::causes::Diagnosis;
use super::cold::ColdBlocks;
use super::compare::{Block, Branch, Function};
use super::place::{Site, places};
use super::{Audit, BranchError, CauseError, ColdCode, FunctionError, Language, LanguageError, Place, sum};
use crate::binary::Binary;
use crate::machine::MachineProfile;
use crate::report::Listing;

pub(super) struct Findings<'f, 'a> {
    pub binary: &'f Binary<'a>,
    pub recorded: &'f MachineProfile<'f, 'a>,
    /// The bytes of code that ran in the whole binary, each as often as it did.
    pub executed_bytes: f64,
    pub functions: &'f [Function],
    pub used_profile: bool,
    /// By function.
    pub has_profile: &'f [bool],
    pub cold: &'f [ColdBlocks],
    pub diagnosis: &'f Diagnosis,
}

/// The positions of a function, and of a branch in it.
type BranchId = (usize, usize);

impl Findings<'_, '_> {
    pub fn audit(&self, top: usize) -> Result<Audit> {
        let branches = || self.functions.iter().flat_map(|function| &function.branches);
        let blocks = self.functions.iter().flat_map(|function| &function.blocks);
        let (has_branch_records, runs) =
            (self.recorded.has_branch_records(), sum(branches().map(|branch| branch.runs)));
        let all = runs.max(f64::MIN_POSITIVE);
        Ok(Audit {
            branch_error: has_branch_records.then(|| sum(branches().map(Branch::weighted_error)) / all),
            has_branch_records,
            used_profile: self.used_profile,
            has_hotness: self.functions.iter().all(|function| function.blocks[0].believed_runs.is_some()),
            map_flags: self.binary.signed_compilers().block_map_advice(),
            branch_count: branches().count(),
            branch_runs: if has_branch_records { runs as u64 } else { 0 },
            guessed_share: sum(branches().filter(|branch| branch.is_guess()).map(|branch| branch.runs)) / all,
            mapped_share: self.share_of_code(sum(blocks.map(Block::executed_bytes))),
            by_cause: self.by_cause(self.branches_of(self.positions()), all),
            by_language: if has_branch_records { self.by_language(all)? } else { Vec::new() },
            functions: self.worst_functions(top, all)?,
            branches: self.worst_branches(top, all)?,
            cold_share: self.share_of_code(sum(self.cold.iter().map(|blocks| blocks.executed_bytes))),
            cold_code: self.hottest_cold_code(top)?,
        })
    }

    fn positions(&self) -> Range<usize> {
        0..self.functions.len()
    }

    fn branches_of(
        &self,
        functions: impl Iterator<Item = usize> + Clone,
    ) -> impl Iterator<Item = (BranchId, &Branch)> + Clone {
        functions.flat_map(|function| {
            (0..).zip(&self.functions[function].branches).map(move |(at, it)| ((function, at), it))
        })
    }

    fn share_of_code(&self, executed_bytes: f64) -> f64 {
        (executed_bytes / self.executed_bytes.max(1.0)).min(1.0)
    }

    /// The largest first. Here and below, `all` is the runs of all branches.
    fn by_cause<'b>(&self, branches: impl Iterator<Item = (BranchId, &'b Branch)>, all: f64) -> Vec<CauseError> {
        let mut sums = BTreeMap::new();
        for (id, branch) in branches {
            let Some(cause) = self.diagnosis.branches.get(&id).map(|finding| finding.cause) else { continue };
            let sum = sums.entry(cause).or_insert(CauseError { cause, error: 0.0, branches: 0 });
            sum.error += branch.weighted_error() / all;
            sum.branches += 1;
        }
        let mut sums: Vec<_> = sums.into_values().collect();
        sums.sort_by(|a, b| b.error.total_cmp(&a.error));
        sums
    }

    fn by_language(&self, all: f64) -> Result<Vec<LanguageError>> {
        let entries: Vec<_> = self.functions.iter().map(|function| function.entry).collect();
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (function, unit) in self.positions().zip(self.binary.compile_units(&entries)?) {
            members.entry(unit.map_or(Language::Unknown, |unit| unit.language)).or_default().push(function);
        }
        let errors = members.into_iter().filter_map(|(language, functions)| {
            let branches = self.branches_of(functions.iter().copied());
            let error = sum(branches.clone().map(|(_, branch)| branch.weighted_error()));
            let runs = sum(branches.clone().map(|(_, branch)| branch.runs));
            let by_cause = self.by_cause(branches, all);
            let (error, share, branch_error) = (error / all, runs / all, error / runs);
            (runs > 0.0).then_some(LanguageError { language, error, share, branch_error, by_cause })
        });
        Ok(errors.collect())
    }

    fn worst_functions(&self, top: usize, all: f64) -> Result<Listing<FunctionError>> {
        let errors = self.functions.iter().map(|function| sum(function.branches.iter().map(Branch::weighted_error)));
        let site = |function: usize| Site::of_function(&self.functions[function]);
        self.list(errors.zip(0..), top, site, |error, function, place| FunctionError {
            place,
            error: error / all,
            branch_error: error / sum(self.functions[function].branches.iter().map(|branch| branch.runs)),
            has_profile: self.has_profile[function],
            cause: self.by_cause(self.branches_of(function..function + 1), all).first().map(|largest| largest.cause),
        })
    }

    fn worst_branches(&self, top: usize, all: f64) -> Result<Listing<BranchError>> {
        let errors = self.branches_of(self.positions()).map(|(id, branch)| (branch.weighted_error(), id));
        let branch = |(function, at): BranchId| &self.functions[function].branches[at];
        let site = |id: BranchId| Site::of_branch(self.binary, &self.functions[id.0], branch(id));
        self.list(errors, top, site, |error, id, place| {
            let (branch, finding) = (branch(id), self.diagnosis.branches.get(&id));
            BranchError {
                place,
                error: error / all,
                runs: branch.runs as u64,
                believed: branch.believed,
                actual: branch.actual.unwrap_or_default(),
                in_profile: finding.and_then(|finding| finding.in_profile),
                is_guess: branch.is_guess(),
                cause: finding.map(|finding| finding.cause),
            }
        })
    }

    fn hottest_cold_code(&self, top: usize) -> Result<Listing<ColdCode>> {
        let site =
            |at: usize| Site::of_block(self.binary, &self.functions[self.cold[at].function], self.cold[at].hottest);
        self.list(self.cold.iter().map(|blocks| blocks.executed_bytes).zip(0..), top, site, |bytes, at, place| {
            ColdCode {
                place,
                share: self.share_of_code(bytes),
                blocks: self.cold[at].blocks,
                has_profile: self.has_profile[self.cold[at].function],
                cause: self.diagnosis.cold.get(at).copied(),
            }
        })
    }

    /// Describes the `top` heaviest of those that weigh anything. Only their places are looked up.
    fn list<K: Ord + Copy + Send + Sync, T>(
        &self,
        weighted: impl Iterator<Item = (f64, K)>,
        top: usize,
        site: impl Fn(K) -> Site,
        describe: impl Fn(f64, K, Place) -> T,
    ) -> Result<Listing<T>> {
        let Listing { total, top } =
            Listing::of(weighted.filter(|it| it.0 > 0.0).collect(), top, |weight, key| (weight, key));
        let places = places(self.binary, &top.iter().map(|&(_, key)| site(key)).collect::<Vec<_>>())?;
        let top = top.into_iter().zip(places).map(|((weight, key), place)| describe(weight, key, place));
        Ok(Listing { total, top: top.collect() })
    }
}
