//! The AutoFDO file that `gcc -fauto-profile` reads, as `gcc/auto-profile.cc` defines it.
//!
//! All numbers are 32-bit words, or 64-bit counters with the low word first. After the header come a summary
//! (version 3), the names, the functions with their inlined calls, an empty list of modules, and a working set
//! (version 1).

use std::mem;

use foldhash::HashMap;

use super::gcc_instances::as_in_gcc_file;
use super::listing::used_names;
use crate::collections::NodeId;
use crate::compiler::gcc;
pub use crate::compiler::gcc::GcovVersion;
use crate::profile::summary::Summary;
use crate::profile::{Entry, Item, Location, Profile};

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
pub(super) const SUMMARY: u32 = 0xa800_0000;
pub(super) const NAMES: u32 = 0xaa00_0000;
pub(super) const FUNCTIONS: u32 = 0xac00_0000;
pub(super) const MODULES: u32 = 0xae00_0000;
pub(super) const WORKING_SET: u32 = 0xaf00_0000;
/// The kind of histogram that holds the targets of a call.
const CALL_TARGETS: u32 = 7;
pub(super) const UNKNOWN_FILE: u32 = u32::MAX;
pub(super) const WORKING_SET_STEPS: u128 = 128;
/// GCC adds up a function's counts in a signed 64-bit number, and keeps a block's in 61 bits.
const MAX_COUNT: u64 = 1 << 48;

pub(super) fn write(profile: &Profile, version: GcovVersion, summary: Option<&Summary>) -> Vec<u8> {
    let profile = as_in_gcc_file(profile, version);
    let mut out = Writer { bytes: Vec::new(), version };
    out.words([MAGIC, version as u32, 0]);
    if version == GcovVersion::V3 {
        out.summary(summary.copied().unwrap_or_else(|| Summary::of(&profile, false)));
    }
    let indices = out.section(NAMES, |out| out.names(&profile));
    out.section(FUNCTIONS, |out| out.functions(&profile, &indices));
    out.section(MODULES, |out| out.words([0]));
    if version == GcovVersion::V1 {
        out.section(WORKING_SET, |out| out.working_set(&profile));
    }
    out.bytes
}

/// The version that a file states, if it is one of GCC's. The zero bytes tell it from text.
pub fn stated_version(bytes: &[u8]) -> Option<u8> {
    if let Some(&[version, 0, 0, 0, ..]) = bytes.strip_prefix(&MAGIC.to_le_bytes()) { Some(version) } else { None }
}

struct Writer {
    bytes: Vec<u8>,
    version: GcovVersion,
}

impl Writer {
    fn summary(&mut self, summary: Summary) {
        let Summary { sum, max_count, max_head, records, functions, percentiles } = summary;
        self.words([SUMMARY]);
        for number in [sum, max_count, max_head, records, functions, percentiles.len() as u64] {
            self.counter(number);
        }
        for percentile in percentiles {
            self.words([percentile.cutoff]);
            self.counter(percentile.min_count);
            self.counter(percentile.records);
        }
    }

    /// Writes the names that are used, and gives the index of each by its id.
    fn names(&mut self, profile: &Profile) -> Vec<u32> {
        // GCC asserts that no function has index 0.
        let (names, indices) = used_names(profile, false, 1);
        let has_files = self.version.has_files();
        let split = |text| if has_files { gcc::split_file(text) } else { (text, &[][..]) };
        let names: Vec<_> = names.iter().map(|&name| split(profile.names.text(name))).collect();
        let mut files: Vec<_> = names.iter().map(|&(_, file)| file).filter(|file| !file.is_empty()).collect();
        files.sort_unstable();
        files.dedup();
        self.words(has_files.then_some(files.len() as u32));
        files.iter().for_each(|file| self.string(file));
        // By name: how often it is listed, and how many of those have been numbered.
        let mut namesakes = HashMap::<_, (usize, usize)>::default();
        names.iter().for_each(|&(name, _)| namesakes.entry(name).or_default().0 += 1);
        self.words([1 + names.len() as u32]);
        for (name, file) in [Default::default()].into_iter().chain(names) {
            match namesakes.get_mut(name).filter(|(listed, _)| *listed > 1 && !file.is_empty()) {
                Some((_, numbered)) => {
                    self.string(&gcc::numbered_namesake(name, mem::replace(numbered, *numbered + 1)))
                }
                None => self.string(name),
            }
            self.words(has_files.then(|| files.binary_search(&file).map_or(UNKNOWN_FILE, |index| index as u32)));
        }
        indices
    }

    fn functions(&mut self, profile: &Profile, indices: &[u32]) {
        self.words([profile.function_count() as u32]);
        for (node, depth) in profile.shape.depth_first(NodeId::ROOT).skip(1) {
            let frame = profile.shape.label(node);
            if depth > 1 {
                self.words([position(frame.site)]);
            } else {
                self.counter(profile.body(node).map_or(0, |body| body.header.head));
                if self.version == GcovVersion::V3 {
                    // When the function first ran, which is unknown.
                    self.counter(0);
                }
            }
            let locations = profile.bodies.items(node.index()).chunk_by(|a, b| a.location == b.location);
            let inlined_calls = profile.shape.children(node).len();
            self.words([indices[frame.name.index()], locations.clone().count() as u32, inlined_calls as u32]);
            locations.for_each(|entries| self.location(entries, indices));
        }
    }

    /// A record, and the targets that follow it.
    fn location(&mut self, entries: &[Entry], indices: &[u32]) {
        let targets = entries.iter().filter_map(|entry| match entry.item {
            Item::Call(target) => Some((indices[target.index()], entry.count)),
            _ => None,
        });
        self.words([position(entries[0].location), targets.clone().count() as u32]);
        self.counter(entries[0].count);
        for (index, count) in targets {
            self.words([CALL_TARGETS]);
            self.counter(index.into());
            self.counter(count);
        }
    }

    /// For each 128th of all counts, how many of the hottest records hold it, and the least of them.
    /// The last step is at 99.9%. Old releases take their hot threshold from this.
    fn working_set(&mut self, profile: &Profile) {
        let bodies = profile.shape.nodes().filter_map(|node| profile.body(node));
        let mut counts: Vec<_> = bodies.flat_map(|body| body.records()).map(|record| record.count).collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let all: u128 = counts.iter().map(|&count| u128::from(count)).sum();
        let (mut taken, mut sum, mut least) = (0, 0, 0);
        for step in 1..=WORKING_SET_STEPS {
            while sum < (all * step / WORKING_SET_STEPS).min(all - all / 1000) {
                least = counts[taken];
                sum += u128::from(least);
                taken += 1;
            }
            self.words([taken as u32]);
            self.counter(least);
        }
    }

    fn section<T>(&mut self, tag: u32, fill: impl FnOnce(&mut Self) -> T) -> T {
        self.words([tag, 0]);
        let start = self.bytes.len();
        let result = fill(self);
        let length = self.length(self.bytes.len() - start);
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
        result
    }

    fn string(&mut self, text: &[u8]) {
        let with_terminator = text.len() + 1;
        let size = if self.version == GcovVersion::V1 { with_terminator.next_multiple_of(4) } else { with_terminator };
        self.words([self.length(size)]);
        self.bytes.extend_from_slice(text);
        self.bytes.extend(std::iter::repeat_n(0, size - text.len()));
    }

    /// Version 1 measures in words, and later ones in bytes.
    fn length(&self, bytes: usize) -> u32 {
        (if self.version == GcovVersion::V1 { bytes / 4 } else { bytes }) as u32
    }

    fn counter(&mut self, count: u64) {
        self.bytes.extend(count.min(MAX_COUNT).to_le_bytes());
    }

    fn words(&mut self, words: impl IntoIterator<Item = u32>) {
        self.bytes.extend(words.into_iter().flat_map(u32::to_le_bytes));
    }
}

fn position(location: Location) -> u32 {
    location.offset << 16 | location.discriminator
}
