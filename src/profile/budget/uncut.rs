//! A profile that was cut keeps the summary of the whole one. This reveals the cut, and keeps the compiler's thresholds
//! as they were.

use crate::profile::summary::{Percentile, Summary};
use crate::profile::{Profile, ProfileFile};

impl ProfileFile {
    /// If a size budget has cut the profile, the summary of all that it was cut from.
    pub fn uncut_summary(&self) -> Option<Summary> {
        let (stated, profile) = (self.stated_summary?, &self.profile);
        // Some writers count each context, and each copy of an inlinee.
        let records = profile.shape.nodes().filter_map(|node| profile.body(node)).flat_map(|body| body.records());
        let listed = records.fold((0u64, 0), |(sum, records), record| (sum.saturating_add(record.count), records + 1));
        if listed == (stated.sum, stated.records) {
            return None;
        }
        let held = Summary::of(profile, false);
        (stated.sum > held.sum || stated.records > held.records).then_some(stated)
    }
}

/// The summaries of the weighted parts of a sum, of which some were cut.
pub struct Parts(Vec<Part>);

struct Part {
    whole: Summary,
    weight: u64,
    /// The highest count that is left in the part.
    max_count: u64,
}

impl Parts {
    /// `None` if no file was cut. Each comes with its weight, and with what [`ProfileFile::uncut_summary`] said.
    pub fn of<'a>(files: impl Iterator<Item = (&'a Profile, u64, Option<Summary>)> + Clone) -> Option<Self> {
        let part = |(profile, weight, uncut): (_, _, Option<_>)| {
            let held = Summary::of(profile, false);
            Part { whole: uncut.unwrap_or(held), weight, max_count: held.max_count }
        };
        files.clone().any(|(.., uncut)| uncut.is_some()).then(|| Self(files.map(part).collect()))
    }

    /// An estimate of the summary that `sum` would have if nothing had been cut.
    ///
    /// Where the parts count the same code, their thresholds add up. Where they count different code, their numbers of
    /// records do. The hottest record tells how far each holds, since no cut loses it.
    pub fn summary(&self, sum: &Profile) -> Summary {
        let held = Summary::of(sum, false);
        let weighted = |count: &dyn Fn(&Part) -> u64| {
            self.0.iter().map(|part| count(part).saturating_mul(part.weight)).fold(0, u64::saturating_add)
        };
        let if_alike = weighted(&|part| part.max_count).max(1);
        let count = |of: &dyn Fn(&Summary) -> u64| {
            let scaled = u128::from(weighted(&|part| of(&part.whole))) * u128::from(held.max_count.min(if_alike));
            scaled.div_ceil(if_alike.into()) as u64
        };
        let records = |of: &dyn Fn(&Summary) -> u64| {
            let each = self.0.iter().map(|part| of(&part.whole));
            let (most, all) = (each.clone().max().unwrap_or(0), each.fold(0, u64::saturating_add));
            let distinct = all as f64 * if_alike as f64 / (held.max_count.max(1) as f64 * self.0.len() as f64);
            (distinct as u64).clamp(most, all)
        };
        Summary {
            sum: weighted(&|part| part.whole.sum),
            max_count: count(&|whole| whole.max_count),
            max_head: count(&|whole| whole.max_head).max(held.max_head),
            // The summary must state more records than the sum holds, since that is how a reader tells that it was cut.
            records: records(&|whole| whole.records).max(held.records + 1),
            functions: held.functions,
            percentiles: std::array::from_fn(|at| Percentile {
                cutoff: held.percentiles[at].cutoff,
                min_count: count(&|whole| whole.percentiles[at].min_count),
                records: records(&|whole| whole.percentiles[at].records),
            }),
        }
    }
}
