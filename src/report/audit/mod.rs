//! What the compiler made of a profile: the odds that it wrote into a rebuilt binary, against a recording of it.

mod causes;
mod cold;
mod compare;
mod findings;
mod guesses;
mod place;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use self::causes::Cause;
use self::causes::Diagnosis;
use self::compare::Function;
use self::findings::Findings;
use self::guesses::Origin;
pub use self::place::Place;
use super::Listing;
use crate::binary::{Binary, MappedFunction};
pub use crate::binary::{Language, SourceFrame};
use crate::error::{self, JobError, ReportError};
use crate::job::{self, Job};
use crate::machine::MachineProfile;
use crate::profile::{Profile, ProfileFile};
use crate::storage::Storage;

/// Without entry counts, a function in which so many of the branches have guessed odds is taken to have no profile.
const GUESSED_WITHOUT_PROFILE: f64 = 0.7;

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

/// Audits the one binary of `job` by its recordings. [`Job::sample_profile`] is the profile that it was built with.
pub fn audit(job: &Job, options: Options) -> error::Result<Audit> {
    let [path] = &job.binaries[..] else { return Err(JobError::NeedsOneBinary { result: "an audit" }.into()) };
    let storage = Storage::default();
    // A recording may take long to read, and a pipe can be read only once.
    let map = read_map(&Binary::open(&storage, path, &job.debug, job.is_kernel)?)?;
    let read = |path| anyhow::Ok((path, ProfileFile::read(path)?.profile));
    let profile = job.sample_profile.as_deref().map(read).transpose()?;
    let mut counting = Job { sample_profile: None, ..job.clone() };
    counting.context.ignore_stacks = true;
    let audit = job::with_machine_profile(&counting, |recorded| compare_with_map(recorded, &map, profile, options));
    Ok(storage.require_unchanged().and(audit)?)
}

/// `profile` is the sample profile that the binary was built with, and its path.
fn compare_with_map(
    recorded: &MachineProfile<'_, '_>,
    map: &[MappedFunction],
    profile: Option<(&Path, Profile)>,
    options: Options,
) -> Result<Audit> {
    let (binary, path) = (recorded.binary, recorded.binary.path());
    let functions = &compare::functions(map, recorded);
    ensure!(
        !functions.is_empty(),
        ReportError::NoSampleInBlockMap { binary: path.into(), compilers: binary.signed_compilers() }
    );
    let used_profile = uses_profile(functions);
    let has_profile: &Vec<_> = &functions.iter().map(|function| used_profile && has_counts(function)).collect();
    let cold = &cold::find(functions, has_profile);
    let diagnosis = &match &profile {
        Some((name, profile)) => Diagnosis::of(binary, profile, functions, cold, has_profile, used_profile)
            .with_context(|| format!("cannot explain {} by {}", path.display(), name.display()))?,
        None => Diagnosis::default(),
    };
    let executed_bytes = recorded.executed_bytes();
    Findings { binary, recorded, executed_bytes, functions, used_profile, has_profile, cold, diagnosis }
        .audit(options.top)
}

/// The functions that have probabilities.
fn read_map(binary: &Binary<'_>) -> Result<Vec<MappedFunction>> {
    let map = binary.block_map()?;
    let lacks_only_probabilities = map.is_some();
    let mut map = map.unwrap_or_default();
    map.retain(|function| function.has_probabilities);
    let compilers = binary.signed_compilers();
    ensure!(
        !map.is_empty(),
        ReportError::NoBlockMap { binary: binary.path().into(), lacks_only_probabilities, compilers }
    );
    Ok(map)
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

/// Inlining can use up a function's entry count, and leave the odds that its profile gave.
fn has_counts(function: &Function) -> bool {
    let runs = |origin| sum(function.branches.iter().filter(|it| it.origin == origin).map(|branch| branch.runs));
    uses_profile(std::slice::from_ref(function)) || runs(Origin::Counts) > runs(Origin::Guess)
}

/// Unlike the standard sum, that of nothing is not -0.
fn sum(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.fold(0.0, |sum, number| sum + number)
}
