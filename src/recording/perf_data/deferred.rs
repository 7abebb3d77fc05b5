//! Joins samples to the user frames that the kernel writes only when the thread is about to leave it.
//!
//! Such a sample ends its call chain with a cookie, and a later record has the cookie and the frames. If the thread
//! has moved to another CPU, that record can be anywhere nearby in the file, even earlier. Each sample is copied
//! to a new block with its frames right behind it, where a worker finds them.

use std::mem;
use std::ops::Range;

use foldhash::HashMap;

use super::fields::word;
use super::records::Record;
use super::schedule::{SampleEntry, Samples, Schedule};
use crate::recording::input::BLOCK_SIZE;

/// How many bytes of samples may wait for frames, and how many bytes of frames are kept for samples still to come.
const WINDOW: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Joiner {
    /// The waiting samples, by cookie. Several samples share a cookie if the thread stayed in the kernel between them.
    waiting: HashMap<u64, Vec<(SampleEntry, Vec<u8>)>>,
    waiting_bytes: usize,
    /// The newer and the older half of the recent frame records.
    chains: [Chains; 2],
    joined: Joined,
    pub unjoined_samples: u64,
}

#[derive(Default)]
struct Chains {
    records: Vec<u8>,
    by_cookie: HashMap<u64, Range<usize>>,
}

impl Joiner {
    pub fn add_sample(&mut self, cookie: u64, entry: SampleEntry, record: &Record<'_>, schedule: &mut Schedule) {
        let mut sample = Vec::with_capacity(record.size());
        record.write_to(&mut sample);
        let known = self.chains.iter().find_map(|chains| Some(&chains.records[chains.by_cookie.get(&cookie)?.clone()]));
        if let Some(chain) = known {
            return self.joined.add(entry, &sample, chain, schedule);
        }
        if self.waiting_bytes > WINDOW {
            self.flush(schedule);
        }
        self.waiting_bytes += sample.len();
        self.waiting.entry(cookie).or_default().push((entry, sample));
    }

    pub fn add_chain(&mut self, record: &Record<'_>, schedule: &mut Schedule) -> Option<()> {
        let cookie = word(record.body, 0)?;
        if self.chains[0].records.len() > WINDOW / 2 {
            self.chains[1] = mem::take(&mut self.chains[0]);
        }
        let Chains { records, by_cookie } = &mut self.chains[0];
        let start = records.len();
        record.write_to(records);
        by_cookie.insert(cookie, start..records.len());
        for (entry, sample) in self.waiting.remove(&cookie)? {
            self.waiting_bytes -= sample.len();
            self.joined.add(entry, &sample, &records[start..], schedule);
        }
        Some(())
    }

    /// Hands over all samples, with or without their frames.
    pub fn flush(&mut self, schedule: &mut Schedule) {
        let mut waiting: Vec<_> = self.waiting.drain().collect();
        waiting.sort_unstable_by_key(|&(cookie, _)| cookie);
        for (entry, sample) in waiting.into_iter().flat_map(|(_, samples)| samples) {
            self.unjoined_samples += 1;
            self.joined.add(entry, &sample, &[], schedule);
        }
        self.waiting_bytes = 0;
        self.joined.hand_over(schedule);
    }
}

#[derive(Default)]
struct Joined {
    records: Vec<u8>,
    entries: Vec<SampleEntry>,
}

impl Joined {
    fn add(&mut self, entry: SampleEntry, sample: &[u8], chain: &[u8], schedule: &mut Schedule) {
        self.entries.push(SampleEntry { offset: self.records.len() as u32, ..entry });
        self.records.extend_from_slice(sample);
        self.records.extend_from_slice(chain);
        if self.records.len() >= BLOCK_SIZE {
            self.hand_over(schedule);
        }
    }

    fn hand_over(&mut self, schedule: &mut Schedule) {
        let Self { records, entries } = mem::take(self);
        schedule.hold(Samples::Records(records.into(), entries));
    }
}
