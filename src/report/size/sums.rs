//! The parts of a file, added up by hotness, by depth and by name.

use std::iter;
use std::ops::AddAssign;

use serde::Serialize;

use crate::collections::add_saturating;
use crate::profile::{Footprint, NameId, Thresholds, TreeKind};

pub struct Sums {
    pub hotness: [Cost; 4],
    /// By depth, starting with the top-level profiles.
    pub depths: Vec<Cost>,
    pub names: Vec<NameSums>,
}

#[derive(Clone, Copy, Default)]
pub struct NameSums {
    pub function: Sum,
    pub inlined: Sum,
    /// All contexts of this name, without their inlinees.
    pub own: Cost,
}

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub cost: Cost,
    pub cold_bytes: u64,
}

/// What some contexts take up in the file, and what they hold.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cost {
    pub bytes: u64,
    pub counts: u64,
    /// The sum of their totals, which by line weigh each instruction. LLVM's tools call these samples.
    #[serde(rename = "samples")]
    pub totals: u64,
    pub contexts: u64,
}

/// By the largest count in a context and its inlinees, against the thresholds that the compiler would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hotness {
    Hot,
    Warm,
    Cold,
    NeverRan,
}

impl Sums {
    pub fn of(footprint: &Footprint) -> Self {
        let names = vec![NameSums::default(); footprint.names.count()];
        let mut sums = Self { hotness: Default::default(), depths: Vec::new(), names };
        // For each part, its depth and the function that it counts for.
        let mut places = Vec::with_capacity(footprint.parts.len());
        places.push((0u32, NameId::default()));
        for part in &footprint.parts[1..] {
            let ((outer_depth, outer), name) = (places[part.parent as usize], part.frame.name);
            let is_inlinee = footprint.tree_kind == TreeKind::Nested && outer_depth > 0;
            let function = if is_inlinee { outer } else { name };
            places.push((outer_depth + 1, function));

            let cost =
                Cost { bytes: part.bytes, counts: part.counts, totals: part.own_total, contexts: part.has_body.into() };
            let hotness = Hotness::of(part.peak, &footprint.thresholds);
            sums.hotness[hotness as usize] += cost;
            sums.depths.extend((outer_depth as usize == sums.depths.len()).then(Cost::default));
            sums.depths[outer_depth as usize] += cost;
            sums.names[name.index()].own += cost;
            sums.names[function.index()].function.add(cost, hotness);
            if is_inlinee {
                sums.names[name.index()].inlined.add(cost, hotness);
            }
        }
        sums
    }
}

impl Sum {
    fn add(&mut self, cost: Cost, hotness: Hotness) {
        self.cost += cost;
        self.cold_bytes += if hotness >= Hotness::Cold { cost.bytes } else { 0 };
    }

    pub fn is_listed(&self) -> bool {
        !self.cost.is_empty()
    }
}

impl Cost {
    pub(super) fn without(self, part: Self) -> Self {
        Self {
            bytes: self.bytes - part.bytes,
            counts: self.counts.saturating_sub(part.counts),
            totals: self.totals.saturating_sub(part.totals),
            contexts: self.contexts - part.contexts,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.contexts == 0 && self.bytes == 0
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        add_saturating(&mut self.counts, other.counts);
        add_saturating(&mut self.totals, other.totals);
        self.contexts += other.contexts;
    }
}

impl iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

impl Hotness {
    pub fn of(peak: u64, thresholds: &Thresholds) -> Self {
        match peak {
            0 => Self::NeverRan,
            _ if peak >= thresholds.hot => Self::Hot,
            _ if peak > thresholds.cold => Self::Warm,
            _ => Self::Cold,
        }
    }
}
