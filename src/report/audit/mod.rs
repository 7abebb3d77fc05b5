//! What the compiler made of a profile: the odds that it wrote into a rebuilt binary, against a recording of it.

mod causes;
mod cold;
mod compare;
mod guesses;
mod lookup;
mod recorded;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;
use serde::Serialize;

pub use self::causes::Cause;
use self::causes::Diagnosis;
use self::cold::ColdBlocks;
use self::compare::{Branch, Function};
use self::guesses::Origin;
use self::recorded::Recorded;
use super::Listing;
use super::code::{address, function_name};
use crate::binary::{Binary, CodeAddress, Detail, MappedFunction};
pub use crate::binary::{Language, SourceFrame};
use crate::compiler::Compiler;
use crate::job::Job;
use crate::profile::{Profile, ProfileFile};
use crate::storage::Storage;

/// Without entry counts, a function in which so many of the branches have guessed odds is taken to have no profile.
const GUESSED_WITHOUT_PROFILE: f64 = 0.75;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The entries of each list.
    pub top: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { top: 10 }
    }
}

/// Each `error` in it is a part of `branch_error`, so those of a whole list add up to that.
#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    /// From 0 to 1: the distance between the believed and the true probability of a two-way branch, as a mean
    /// weighted by how often each ran. `None` without branch records.
    pub branch_error: Option<f64>,
    pub has_branch_records: bool,
    /// Whether the compiler had a profile for any function that ran.
    pub used_profile: bool,
    /// Else `used_profile` and the cold code are judged from the probabilities alone.
    pub has_hotness: bool,
    /// The flags that put hotness into the map, for a sentence that starts "build with".
    #[serde(skip)]
    pub map_flags: String,
    /// The two-way branches that ran, and how often they did in the samples.
    pub branch_count: usize,
    pub branch_runs: u64,
    /// The share of those runs for which the compiler had guessed odds.
    pub guessed_share: f64,
    /// The share of the executed code that lies in functions with probabilities in the map.
    pub mapped_share: f64,
    /// Empty unless the profile was given.
    pub by_cause: Vec<CauseError>,
    pub by_language: Vec<LanguageError>,
    pub functions: Listing<FunctionError>,
    pub branches: Listing<BranchError>,
    /// The share of the executed code that is hot, and that the compiler took for cold or had no profile for.
    pub cold_share: f64,
    pub cold_code: Listing<ColdCode>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CauseError {
    pub cause: Cause,
    pub error: f64,
    pub branches: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct LanguageError {
    pub language: Language,
    pub error: f64,
    /// Its share of the branches' runs.
    pub share: f64,
    /// That of its branches alone.
    pub branch_error: f64,
    pub by_cause: Vec<CauseError>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FunctionError {
    #[serde(flatten)]
    pub place: Place,
    pub error: f64,
    /// That of its branches alone.
    pub branch_error: f64,
    pub has_profile: bool,
    /// The one behind most of its error.
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BranchError {
    #[serde(flatten)]
    pub place: Place,
    pub error: f64,
    pub runs: u64,
    /// The probability of the jump being taken: for the compiler, in the recording, and by the profile's records.
    pub believed: f64,
    pub actual: f64,
    pub in_profile: Option<f64>,
    /// `believed` looks like the result of a heuristic.
    pub is_guess: bool,
    pub cause: Option<Cause>,
}

/// The hot blocks of one function that the compiler did not know to be hot. The place is that of the hottest.
#[derive(Clone, Debug, Serialize)]
pub struct ColdCode {
    #[serde(flatten)]
    pub place: Place,
    /// Of the executed code.
    pub share: f64,
    pub blocks: usize,
    /// Whether the compiler had counts for the function.
    pub has_profile: bool,
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// The one whose code it lies in.
    pub function: String,
    pub address: String,
    /// `FILE:LINE` of the innermost frame that has a line.
    pub source: Option<String>,
    /// Innermost first.
    pub frames: Vec<SourceFrame>,
}

/// Audits the one binary of `job` by its recordings. [`Job::sample_profile`] is the profile that it was built with.
pub fn audit(job: &Job, options: Options) -> Result<Audit> {
    let [path] = &job.binaries[..] else { bail!("an audit is of one binary; give --binary once") };
    let storage = Storage::default();
    // A recording may take long to read, and a pipe can be read only once.
    let map = read_map(&Binary::open(&storage, path, &job.debug, job.is_kernel)?)?;
    let profile = job.sample_profile.as_deref().map(ProfileFile::read).transpose()?.map(|file| file.profile);
    let mut counting = Job { sample_profile: None, ..job.clone() };
    counting.context.ignore_stacks = true;
    let (binary, recorded) = Recorded::count(&counting, &storage)?;
    let result = audit_counts(&binary, &map, &recorded, profile.as_ref(), options);
    storage.require_unchanged().and(result)
}

/// The functions that have probabilities.
fn read_map(binary: &Binary<'_>) -> Result<Vec<MappedFunction>> {
    let (path, map) = (binary.path().display(), binary.block_map()?);
    let lack = if map.is_some() { "no branch probabilities in its block address map" } else { "no block address map" };
    let mut map = map.unwrap_or_default();
    map.retain(|function| function.has_probabilities);
    let compilers = binary.signed_compilers();
    ensure!(
        !map.is_empty() || compilers.main_gcc().is_none(),
        "{path} has {lack}, and GCC, which built it, writes none; build it with clang and {}",
        Compiler::Unknown.block_map_advice()
    );
    ensure!(!map.is_empty(), "{path} has {lack}; build it again with {}", compilers.block_map_advice());
    Ok(map)
}

fn audit_counts(
    binary: &Binary<'_>,
    map: &[MappedFunction],
    recorded: &Recorded,
    profile: Option<&Profile>,
    Options { top }: Options,
) -> Result<Audit> {
    let functions = compare::functions(&binary.code, map, recorded);
    let map_flags = binary.signed_compilers().block_map_advice();
    ensure!(
        !functions.is_empty(),
        "no sample lies in a function that has probabilities in the block address map of {}; record a longer run, or \
         build all of it with {map_flags}",
        binary.path().display()
    );
    let used_profile = uses_profile(&functions);
    let has_profile: Vec<_> =
        functions.iter().map(|it| used_profile && uses_profile(std::slice::from_ref(it))).collect();
    let cold = cold::find(&functions, &has_profile);
    let diagnosis = match profile {
        Some(profile) => Diagnosis::of(binary, profile, &functions, &cold, used_profile)?,
        None => Diagnosis::default(),
    };

    let numbered = functions.iter().enumerate().flat_map(|(function, it)| {
        it.branches.iter().enumerate().map(move |(number, branch)| ((function, number), branch))
    });
    let branches: Vec<_> = numbered.collect();
    let runs = sum(branches.iter().map(|(_, branch)| branch.runs));
    let part = |weight: f64| if runs > 0.0 { weight / runs } else { 0.0 };
    let by_cause = |is_wanted: &dyn Fn(usize) -> bool, branches: &[((usize, usize), &Branch)]| {
        let wanted = branches.iter().filter(|(key, _)| is_wanted(key.0));
        sum_by_cause(
            wanted.filter_map(|(key, it)| Some((diagnosis.branches.get(key)?.cause, part(it.weighted_error())))),
        )
    };

    let entries: Vec<_> = functions.iter().map(|function| function.entry).collect();
    let described = binary.functions_at(&entries, Detail::Ranges)?.functions;
    let language_at: HashMap<_, _> =
        described.iter().filter_map(|it| Some((it.ranges[0].start, it.unit?.language))).collect();
    let language_of = |function: usize| language_at.get(&entries[function]).copied().unwrap_or(Language::Unknown);
    let mut languages = BTreeMap::<_, [f64; 2]>::new();
    for &((function, _), branch) in branches.iter().filter(|_| recorded.has_branches) {
        let [error, runs] = languages.entry(language_of(function)).or_default();
        (*error, *runs) = (*error + branch.weighted_error(), *runs + branch.runs);
    }
    let by_language = languages.into_iter().map(|(language, [error, runs])| LanguageError {
        language,
        error: part(error),
        share: part(runs),
        branch_error: error / runs,
        by_cause: by_cause(&|function| language_of(function) == language, &branches),
    });

    let error_of = |function: &Function| sum(function.branches.iter().map(Branch::weighted_error));
    let worst_functions = heaviest(functions.iter().map(error_of).zip(0..), top);
    let worst_branches = heaviest(branches.iter().map(|&(key, branch)| (branch.weighted_error(), key)), top);
    let hottest_cold = heaviest(cold.iter().map(|blocks| blocks.executed_bytes).zip(0..), top);

    let worst_entries: Vec<_> = worst_functions.top.iter().map(|&(_, function)| entries[function]).collect();
    let function_error = |(&(error, function), mut frames): (&(f64, usize), Vec<SourceFrame>)| {
        let own =
            &branches[branches.partition_point(|(key, _)| key.0 < function)..][..functions[function].branches.len()];
        let outermost = frames.pop();
        FunctionError {
            place: Place::new(binary, entries[function], entries[function], outermost.into_iter().collect()),
            error: part(error),
            branch_error: error / sum(own.iter().map(|(_, branch)| branch.runs)),
            has_profile: has_profile[function],
            cause: by_cause(&|_| true, own).first().map(|largest| largest.cause),
        }
    };
    let branch_ends = worst_branches.top.iter().map(|&(_, (function, number))| {
        let (function, branch) = (&functions[function], &functions[function].branches[number]);
        let block = binary.code.instructions_in(function.blocks[branch.block].range.start..branch.address);
        let mut nearest_first: Vec<_> = block.map(|it| it.address).chain([branch.address]).collect();
        nearest_first.reverse();
        (function.entry, branch.address, nearest_first)
    });
    let branch_error = |(&(error, key), place): (&(f64, (usize, usize)), Place)| {
        let (branch, finding) = (&functions[key.0].branches[key.1], diagnosis.branches.get(&key));
        BranchError {
            place,
            error: part(error),
            runs: branch.runs as u64,
            believed: branch.believed,
            actual: branch.actual.unwrap_or_default(),
            in_profile: finding.and_then(|finding| finding.in_profile),
            is_guess: branch.is_guess(),
            cause: finding.map(|finding| finding.cause),
        }
    };
    let cold_starts = hottest_cold.top.iter().map(|&(_, number): &(f64, usize)| {
        let function = &functions[cold[number].function];
        let range = function.blocks[cold[number].hottest].range.clone();
        (function.entry, range.start, binary.code.instructions_in(range).map(|it| it.address).collect())
    });
    let share = |bytes: f64| (bytes / recorded.executed_bytes.max(1.0)).min(1.0);
    let cold_code = |(&(bytes, number), place): (&(f64, usize), Place)| {
        let ColdBlocks { function, blocks, .. } = cold[number];
        let cause = diagnosis.cold.get(number).copied();
        ColdCode { place, share: share(bytes), blocks, has_profile: has_profile[function], cause }
    };

    Ok(Audit {
        branch_error: recorded.has_branches.then(|| part(sum(functions.iter().map(error_of)))),
        has_branch_records: recorded.has_branches,
        used_profile,
        has_hotness: functions.iter().all(|function| function.blocks[0].believed_runs.is_some()),
        map_flags,
        branch_count: branches.len(),
        branch_runs: if recorded.has_branches { runs as u64 } else { 0 },
        guessed_share: part(sum(branches.iter().filter(|(_, it)| it.is_guess()).map(|(_, it)| it.runs))),
        mapped_share: share(sum(functions.iter().flat_map(|it| &it.blocks).map(compare::Block::executed_bytes))),
        by_cause: by_cause(&|_| true, &branches),
        by_language: by_language.collect(),
        functions: Listing {
            total: worst_functions.total,
            top: worst_functions.top.iter().zip(binary.source_frames(&worst_entries)?).map(function_error).collect(),
        },
        branches: Listing {
            total: worst_branches.total,
            top: worst_branches.top.iter().zip(Place::find(binary, branch_ends.collect())?).map(branch_error).collect(),
        },
        cold_share: share(sum(cold.iter().map(|blocks| blocks.executed_bytes))),
        cold_code: Listing {
            total: hottest_cold.total,
            top: hottest_cold.top.iter().zip(Place::find(binary, cold_starts.collect())?).map(cold_code).collect(),
        },
    })
}

/// Whether the compiler had counts for some of the `functions`.
fn uses_profile(functions: &[Function]) -> bool {
    if functions.iter().all(|function| function.entry_count.is_some()) {
        return functions.iter().any(|function| function.entry_count > Some(0));
    }
    let branches = || functions.iter().flat_map(|function| &function.branches);
    let runs = |origin| sum(branches().filter(|branch| branch.origin == origin).map(|branch| branch.runs));
    runs(Origin::Guess) <= GUESSED_WITHOUT_PROFILE * (runs(Origin::Guess) + runs(Origin::Counts))
}

/// Unlike the standard sum, that of nothing is not -0.
fn sum(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.fold(0.0, |sum, number| sum + number)
}

fn heaviest<K: Ord + Copy + Send + Sync>(weighted: impl Iterator<Item = (f64, K)>, top: usize) -> Listing<(f64, K)> {
    Listing::of(weighted.filter(|&(weight, _)| weight > 0.0).collect(), top, |weight, key| (weight, key))
}

/// The largest first.
fn sum_by_cause(errors: impl Iterator<Item = (Cause, f64)>) -> Vec<CauseError> {
    let mut sums = BTreeMap::new();
    for (cause, error) in errors {
        let sum = sums.entry(cause).or_insert(CauseError { cause, error: 0.0, branches: 0 });
        (sum.error, sum.branches) = (sum.error + error, sum.branches + 1);
    }
    let mut sums: Vec<_> = sums.into_values().collect();
    sums.sort_by(|a, b| b.error.total_cmp(&a.error));
    sums
}

impl Place {
    fn new(binary: &Binary<'_>, entry: CodeAddress, at: CodeAddress, frames: Vec<SourceFrame>) -> Self {
        let source = frames.iter().find_map(SourceFrame::place);
        Self { function: function_name(&binary.code, entry), address: address(&binary.code, at), source, frames }
    }

    /// For each function's entry, address in it, and instructions, the place of the first instruction with a line.
    fn find(binary: &Binary<'_>, wanted: Vec<(CodeAddress, CodeAddress, Vec<CodeAddress>)>) -> Result<Vec<Self>> {
        let all: Vec<_> = wanted.iter().flat_map(|(.., instructions)| instructions).copied().collect();
        let lines = binary.source_places(&all)?;
        let chosen = wanted.iter().map(|(_, at, all)| *all.iter().find(|&it| lines.contains_key(it)).unwrap_or(at));
        let frames = binary.source_frames(&chosen.collect::<Vec<_>>())?;
        Ok(wanted.iter().zip(frames).map(|(&(entry, at, _), frames)| Self::new(binary, entry, at, frames)).collect())
    }
}
