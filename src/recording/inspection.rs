//! A recording's contents at a glance.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;

use super::collector::Request;
use super::{AddressSpace, Mapping, Object, Overview, ReadOptions, Sample, SampleSink, Source};

pub fn inspect(source: &Source, options: ReadOptions<'_>) -> Result<Inspection> {
    let (counters, overview) =
        source.read(Request { options, every_event: true, new_sink: &ObjectCounter::default })?;
    let mut totals = BTreeMap::<Option<Object>, u64>::new();
    for (object, samples) in counters.into_iter().flat_map(ObjectCounter::into_counts) {
        // Copies of one file in different containers have different inodes, but are listed as one object.
        let total = totals.entry(object.map(|object| Object { inode: 0, ..Object::clone(&object) })).or_default();
        *total = total.saturating_add(samples);
    }
    let unmapped_samples = totals.remove(&None).unwrap_or(0);
    let mut objects: Vec<_> =
        totals.into_iter().filter_map(|(object, samples)| Some(ObjectSamples { object: object?, samples })).collect();
    objects.sort_by_key(|entry| Reverse(entry.samples));
    Ok(Inspection { overview, objects, unmapped_samples })
}

/// A recording's contents at a glance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inspection {
    /// Its events and samples.
    #[serde(flatten)]
    pub overview: Overview,
    /// Where the samples of all events fell, most first.
    pub objects: Vec<ObjectSamples>,
    /// Samples at addresses that no mapping record covers.
    pub unmapped_samples: u64,
}

/// The samples that fell in one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ObjectSamples {
    /// Its path and identity.
    #[serde(flatten)]
    pub object: Object,
    /// Of all events.
    pub samples: u64,
}

#[derive(Default)]
struct ObjectCounter {
    counts: HashMap<Option<Arc<Object>>, u64>,
    /// Consecutive samples mostly fall in one mapping. This caches the address space's revision, that mapping, and the
    /// number of samples in it so far.
    run: Option<(u64, Mapping, u64)>,
}

impl ObjectCounter {
    fn add(&mut self, object: Option<Arc<Object>>, samples: u64) {
        let count = self.counts.entry(object).or_default();
        *count = count.saturating_add(samples);
    }

    fn end_run(&mut self) {
        if let Some((_, mapping, samples)) = self.run.take() {
            self.add(Some(mapping.object), samples);
        }
    }

    fn into_counts(mut self) -> HashMap<Option<Arc<Object>>, u64> {
        self.end_run();
        self.counts
    }
}

impl SampleSink for ObjectCounter {
    fn sample(&mut self, sample: &Sample<'_>, space: &AddressSpace) {
        let address = sample.address();
        if let Some((revision, mapping, samples)) = &mut self.run
            && *revision == space.revision()
            && (mapping.start..mapping.end).contains(&address.get())
            && mapping.since <= sample.time
        {
            *samples = samples.saturating_add(sample.weight);
            return;
        }
        self.end_run();
        match space.mapping_at(address, sample.time) {
            Some(mapping) => self.run = Some((space.revision(), mapping.clone(), sample.weight)),
            None => self.add(None, sample.weight),
        }
    }
}
