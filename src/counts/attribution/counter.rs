//! Gives each sample to the counts of the file that it is in, or else records why it was left out.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::code_match::{MISMATCH_TOLERANCE, counts_match_code, timer_samples_match_code};
use super::file_counts::FileCounts;
use crate::collections::add_saturating;
use crate::counts::branches::kernel_entries;
use crate::counts::model::RawCounts;
use crate::counts::placement::{FileMatch, Identity, Placement, Window};
use crate::counts::scale::Periods;
use crate::counts::stacks::dwarf::StackWalker;
use crate::counts::stacks::frame_pointers;
use crate::counts::stats::{Method, SampleStats, SkipReason};
use crate::recording::{
    AddressSpace, BranchEntry, EventInfo, EventKind, Mapping, Object, ObjectKind, Overview, Sample, SampleSink,
};

/// Bounds the cache of placements in a recording of very many processes.
const MAX_CACHED_SPACES: usize = 4096;

/// Missing frame pointers are looked for only if more than one in this many stacks is broken.
const FEW_BROKEN_STACKS: u64 = 200;

/// For each file that may be the binary, where a process has mapped it and its index in [`Counter::files`].
type Placements = Vec<(Vec<Window>, usize)>;

pub struct Counter<'b, 'a> {
    identity: &'b Identity<'b, 'a>,
    ignore_stacks: bool,
    /// The placements in each revision of an address space.
    placements: HashMap<u64, Placements>,
    /// The placements in address spaces with very many mappings, keyed by the mappings that a sample touches.
    nearby_placements: HashMap<Vec<Mapping>, Placements>,
    /// Files without a matching build id are counted separately, so that one of another build can be dropped whole.
    files: Vec<FileCounts<'b, 'a>>,
    index_of_file: HashMap<Option<Arc<Object>>, usize>,
    pub samples: u64,
    /// How many of `samples` have a history of just one branch. The counter for branch histories has these too.
    pub lone_branches: u64,
    /// Samples outside the binary, by the address of the object that they hit.
    elsewhere: HashMap<usize, (Option<Arc<Object>>, u64)>,
    clean: Vec<BranchEntry>,
    mapped: Vec<Window>,
    walker: StackWalker<'b, 'a>,
}

/// The four counters of a binary. The outer index is 0 for samples with branches and 1 for those without. The inner
/// index is 0 if the sampling period is known and 1 if not.
pub type Counters<'b, 'a> = [[Counter<'b, 'a>; 2]; 2];

impl SampleSink for Vec<Counters<'_, '_>> {
    #[inline]
    fn sample(&mut self, sample: &Sample<'_>, space: &AddressSpace) {
        let [method, period] = [sample.branches.is_empty(), sample.period == 0].map(usize::from);
        self.iter_mut().for_each(|counters| counters[method][period].count(sample, space));
        // Only at the end is it known whether the recording has any longer history.
        if let Some(operation) = sample.as_operation() {
            for [_, without_branches] in self {
                without_branches[period].count(&operation, space);
                add_saturating(&mut without_branches[period].lone_branches, operation.weight);
            }
        }
    }
}

impl<'b, 'a> Counter<'b, 'a> {
    pub fn new(identity: &'b Identity<'b, 'a>, ignore_stacks: bool) -> Self {
        Self {
            identity,
            ignore_stacks,
            placements: HashMap::default(),
            nearby_placements: HashMap::default(),
            files: Vec::new(),
            index_of_file: HashMap::default(),
            samples: 0,
            lone_branches: 0,
            elsewhere: HashMap::default(),
            clean: Vec::new(),
            mapped: Vec::new(),
            walker: StackWalker::new(identity),
        }
    }

    fn count(&mut self, sample: &Sample<'_>, space: &AddressSpace) {
        add_saturating(&mut self.samples, sample.weight);
        let placements = match self.placements.get(&space.revision()) {
            Some(known) => known,
            None if space.is_crowded() => {
                let touched = touched_mappings(sample, space);
                if !self.nearby_placements.contains_key(&touched) {
                    let placements = self.with_file_indices(self.identity.named_placements(&Vec::from_iter(&touched)));
                    remember(&mut self.nearby_placements, touched.clone(), placements);
                }
                &self.nearby_placements[&touched]
            }
            None => {
                let placements = self.with_file_indices(self.identity.placements(&Vec::from_iter(space.mappings())));
                remember(&mut self.placements, space.revision(), placements);
                &self.placements[&space.revision()]
            }
        };
        let in_kernel = self.identity.binary.kind.is_patched();
        let mut entries = sample.branches;
        if !in_kernel && !placements.is_empty() && kernel_entries::has_kernel_entries(entries) {
            kernel_entries::remove_excursions(entries, &mut self.clean);
            entries = &self.clean;
        }
        for (windows, file) in placements {
            self.mapped.clear();
            self.mapped.extend(windows.iter().filter(|window| window.since <= sample.time));
            let frames = match sample.has_call_stack && !self.ignore_stacks {
                true if in_kernel => Some(sample.kernel_stack),
                true => Some(self.walker.user_stack(sample, &self.mapped, space)),
                false => None,
            };
            let is_counted = match sample.branches {
                [] => self.files[*file].count_instruction(sample, frames, &self.mapped),
                _ => self.files[*file].count(sample, entries, frames, &self.mapped),
            };
            if is_counted {
                return;
            }
        }

        let object = space.mapping_at(sample.address(), sample.time).map(|mapping| &mapping.object);
        let key = object.map_or(0, |object| Arc::as_ptr(object).addr());
        add_saturating(&mut self.elsewhere.entry(key).or_insert_with(|| (object.cloned(), 0)).1, sample.weight);
    }

    #[cold]
    fn with_file_indices(&mut self, placements: Vec<Placement>) -> Placements {
        let with_file_index = |Placement { object, is_verified, windows }: Placement| {
            let unverified = (!is_verified).then(|| Arc::clone(&object));
            let file = *self.index_of_file.entry(unverified.clone()).or_insert_with(|| {
                self.files.push(FileCounts::new(self.identity, unverified));
                self.files.len() - 1
            });
            let addresses = windows.iter().filter_map(Window::load_address);
            self.files[file].loads.extend(addresses.map(|address| (Arc::clone(&object), address)));
            (windows, file)
        };
        placements.into_iter().map(with_file_index).collect()
    }
}

fn remember<K: Eq + Hash>(cache: &mut HashMap<K, Placements>, key: K, placements: Placements) {
    if cache.len() == MAX_CACHED_SPACES {
        cache.clear();
    }
    cache.insert(key, placements);
}

/// The mappings that hold one of the sample's addresses, in address order.
#[cold]
fn touched_mappings(sample: &Sample<'_>, space: &AddressSpace) -> Vec<Mapping> {
    let frames = sample.kernel_stack.iter().chain(sample.user_stack).copied();
    let ends = sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
    let mut touched: Vec<Mapping> = Vec::new();
    for address in frames.chain(ends).chain([sample.ip]) {
        if !touched.iter().any(|known| (known.start..known.end).contains(&address.get())) {
            touched.extend(space.mapping_at(address, sample.time).cloned());
        }
    }
    touched.sort_by_key(|mapping| mapping.start);
    touched
}

/// Turns the counters of all threads into counts, and accounts for every sample of their recording.
pub fn conclude(counters: Vec<Counter<'_, '_>>, method: Method, overview: &Overview) -> (Vec<RawCounts>, SampleStats) {
    let mut stats = SampleStats { read: overview.samples, lost: overview.lost_samples, ..SampleStats::default() };
    stats.leave_out(SkipReason::OtherEvent, overview.other_event_samples);
    stats.leave_out(SkipReason::OtherProcess, overview.other_process_samples);
    stats.leave_out(SkipReason::Malformed, overview.malformed_samples);
    let leave_elsewhere = |stats: &mut SampleStats, object: Option<&Object>, samples| {
        let path = object.filter(|object| !object.path.is_empty()).map(|object| String::from_utf8_lossy(&object.path));
        add_saturating(
            stats.other_objects.entry(path.map_or(SampleStats::UNMAPPED.to_owned(), String::from)).or_default(),
            samples,
        );
        stats.leave_out(SkipReason::OtherObject, samples);
    };

    let Some(binary) = counters.first().map(|counter| counter.identity.binary) else { return (Vec::new(), stats) };
    let mut by_file: HashMap<_, Vec<_>> = HashMap::default();
    for counter in counters {
        for (object, samples) in counter.elsewhere.into_values() {
            let lacks_id = |other: &Object| other.build_id.is_none() || binary.build_id.is_none();
            stats.matched_by_name |=
                object.as_deref().is_some_and(|other| other.kind == ObjectKind::File && lacks_id(other));
            match object.as_deref() {
                Some(other) if counter.identity.match_file(other) == FileMatch::OtherBuild => {
                    stats.other_builds.extend(other.build_id.as_ref().map(ToString::to_string));
                    stats.leave_out(SkipReason::OtherBuild, samples);
                }
                object => leave_elsewhere(&mut stats, object, samples),
            }
        }
        counter.files.into_iter().for_each(|file| by_file.entry(file.unverified.clone()).or_default().push(file));
    }

    let (mut accepted, mut accepted_periods) = (Vec::new(), Periods::default());
    for (unverified, files) in by_file {
        let sum = |field: fn(&FileCounts<'_, '_>) -> u64| files.iter().map(field).fold(0, u64::saturating_add);
        let (matching, mismatched) = (sum(|file| file.matching), sum(|file| file.mismatched));
        let all = matching.saturating_add(mismatched);
        let (broken_stacks, exact) = (sum(|file| file.broken_stacks), sum(|file| file.exact));
        let periods = files.iter().map(|file| file.periods).fold(Periods::default(), Periods::plus);
        let loads: Vec<_> = files.iter().flat_map(|file| &file.loads).cloned().collect();
        let do_timer_samples_match = timer_samples_match_code(binary, files.iter().map(|file| &file.timer));
        let counted = files.into_par_iter().filter(|_| matching > 0);
        let summands: Vec<_> = counted.map(|file| file.into_raw(periods.scale(method))).collect();
        // The kernel patches its own code, so no single sample shows a mismatch. Only all of them together can.
        let is_other_build = || {
            mismatched > all / MISMATCH_TOLERANCE
                || !do_timer_samples_match
                || (binary.kind.is_patched() && !counts_match_code(binary, &summands))
        };
        match unverified.filter(|_| is_other_build()) {
            Some(guess) if guess.kind == ObjectKind::Anonymous => leave_elsewhere(&mut stats, None, all),
            Some(_) => stats.leave_out(SkipReason::CodeMismatch, all),
            None => {
                stats.leave_out(SkipReason::CodeMismatch, mismatched);
                add_saturating(&mut stats.used, matching);
                add_saturating(&mut stats.broken_stacks, broken_stacks);
                add_saturating(&mut stats.precise, exact);
                stats.loads.extend(
                    loads
                        .iter()
                        .map(|(object, address)| (String::from_utf8_lossy(&object.path).into_owned(), *address)),
                );
                accepted.extend(summands);
                accepted_periods = accepted_periods.plus(periods);
            }
        }
    }
    if let Some(all) = accepted_periods.scale(method) {
        let scales = accepted.iter_mut().filter_map(|raw| raw.scale.as_mut());
        scales.for_each(|scale| scale.shortest_period = all.shortest_period);
        // Files may differ in their periods, and the unit of the sum must divide the mean too.
        accepted.push(RawCounts { scale: Some(all), ..RawCounts::empty() });
    }
    stats.omits_frame_pointers =
        stats.broken_stacks > stats.used / FEW_BROKEN_STACKS && frame_pointers::are_omitted(binary, &accepted);
    stats.event = overview.kind.filter(|_| stats.used > 0);
    stats.quantity = stats.event.and(overview.events.iter().find(|event| event.chosen)).map(EventInfo::quantity);
    // Software clocks accept the `:p` modifiers, but they fire by an interrupt and so are never precise.
    if method != Method::Timer || !matches!(stats.event, Some(EventKind::Cycles | EventKind::Instructions)) {
        stats.precise = 0;
    } else if overview.events.iter().filter(|event| event.chosen).all(|event| event.is_precise) {
        stats.precise = stats.used;
    }
    (accepted, stats)
}
