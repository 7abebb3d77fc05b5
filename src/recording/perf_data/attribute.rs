//! `perf_event_attr`: what each event is, and which fields its records have.

use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::fields::word;
use crate::error::RecordingError;
use crate::recording::event::MAX_EVENTS;
use crate::recording::{EventInfo, EventKind};

/// Bits of `sample_type`.
pub(super) mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const USER_REGISTERS: u64 = 1 << 12;
    pub const USER_STACK: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

const FLAG_EXCLUDE_USER: u64 = 1 << 4;
const FLAG_EXCLUDE_KERNEL: u64 = 1 << 5;
const FLAG_FREQUENCY: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
/// The upper bit of `precise_ip`. The lower alone asks for a constant skid.
const FLAG_NO_SKID: u64 = 1 << 16;
const FLAG_EXCLUDE_USER_CALLCHAIN: u64 = 1 << 22;
const FLAG_DEFER_CALLCHAIN: u64 = 1 << 38;

const BRANCH_ANY: u64 = 1 << 3;
const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HARDWARE_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
const BRANCH_FILTERS: [(u64, &str); 8] = [
    (1 << 4, "any_call"),
    (1 << 5, "any_ret"),
    (1 << 6, "ind_call"),
    (1 << 7, "abort_tx"),
    (1 << 10, "cond"),
    (BRANCH_CALL_STACK, "stack"),
    (1 << 12, "ind_jmp"),
    (1 << 13, "call"),
];

#[derive(Clone)]
pub(super) struct Event {
    pub info: EventInfo,
    sample_type: u64,
    pub read_format: u64,
    flags: u64,
    /// 0 if the kernel adjusts the period to keep a frequency.
    pub fixed_period: u64,
    pub has_branch_index: bool,
    pub has_branch_counters: bool,
    pub user_registers: u64,
    /// The number of its PMU.
    event_type: u32,
    /// The event's kind if its PMU turns out to be Arm SPE, which only a later `AUXTRACE_INFO` record tells.
    kind_if_spe: EventKind,
    /// The index of the timestamp among a sample's words.
    time_word: usize,
}

impl Event {
    /// Older versions of the structure are shorter; what they lack is zero.
    fn parse(attribute: &[u8]) -> Self {
        let [type_and_size, config, period, sample_type, read_format, flags, branch_type, user_registers] =
            [0, 1, 2, 3, 4, 5, 9, 10].map(|index| word(attribute, index).unwrap_or(0));
        let mut info = EventInfo::named(default_name(type_and_size as u32, config, flags));
        info.is_precise = flags & FLAG_NO_SKID != 0;
        info.has_call_stacks = sample_type & field::CALLCHAIN != 0;
        if sample_type & field::BRANCH_STACK != 0 {
            info.branch_filter = branch_filter(branch_type);
            info.has_branch_stacks = info.branch_filter.is_none();
        }
        Self {
            info,
            sample_type,
            read_format,
            flags,
            fixed_period: if flags & FLAG_FREQUENCY == 0 { period } else { 0 },
            has_branch_index: branch_type & BRANCH_HARDWARE_INDEX != 0,
            has_branch_counters: branch_type & BRANCH_COUNTERS != 0,
            user_registers,
            event_type: type_and_size as u32,
            kind_if_spe: spe_kind(attribute),
            time_word: (sample_type & (field::IDENTIFIER | field::IP | field::TID)).count_ones() as usize,
        }
    }

    #[inline]
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// How many of `fields` the event's records have.
    #[inline]
    pub fn count(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize
    }

    /// True for `--call-graph lbr`, which keeps the process's frames in branch records.
    pub fn lacks_user_frames(&self) -> bool {
        self.info.has_call_stacks && self.flags & FLAG_EXCLUDE_USER_CALLCHAIN != 0 && !self.has(field::USER_STACK)
    }

    #[inline]
    pub fn defers_user_frames(&self) -> bool {
        self.flags & FLAG_DEFER_CALLCHAIN != 0
    }

    #[inline]
    pub fn sample_time(&self, body: &[u8]) -> Option<u64> {
        word(body, self.time_word)
    }
}

/// `None` if the branch records are a full history of taken branches.
fn branch_filter(branch_type: u64) -> Option<String> {
    if branch_type & (BRANCH_ANY | BRANCH_CALL_STACK) == BRANCH_ANY {
        return None;
    }
    // Branch records that `perf inject` makes from a trace name no kind at all.
    let names: Vec<_> =
        BRANCH_FILTERS.iter().filter(|(bit, _)| branch_type & bit != 0).map(|&(_, name)| name).collect();
    (!names.is_empty()).then(|| names.join(","))
}

/// Which operations an SPE event with this `perf_event_attr` keeps. The kernel's driver lays down the bits.
fn spe_kind(attribute: &[u8]) -> EventKind {
    const BRANCHES: u64 = 1;
    const LOADS_AND_STORES: u64 = 6;
    const RETIRED: u64 = 2;
    let [config, required_events, least_latency, forbidden_events, forbidden_sources] =
        [1, 7, 8, 16, 17].map(|index| word(attribute, index).unwrap_or(0));
    let classes = config >> 32;
    let filters = required_events & !RETIRED | least_latency | forbidden_events | forbidden_sources;
    if classes & !(BRANCHES | LOADS_AND_STORES) | filters != 0 {
        EventKind::FilteredOperations
    } else if classes & BRANCHES != 0 {
        EventKind::BranchOperations
    } else if classes != 0 {
        EventKind::MemoryOperations
    } else {
        EventKind::Operations
    }
}

/// The name of an event in a recording that does not give one.
fn default_name(event_type: u32, config: u64, flags: u64) -> String {
    const HARDWARE: [&str; 6] =
        ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
    // The upper half of a hardware event's number says which kind of core of a hybrid CPU counts it.
    let base = match (event_type, config as u32) {
        (0, number @ 0..6) => HARDWARE[number as usize].into(),
        (0, 9) => "ref-cycles".into(),
        (1, 0) => "cpu-clock".into(),
        (1, 1) => "task-clock".into(),
        (1, 9) => "dummy".into(),
        (4, _) => format!("raw {config:#x}"),
        _ => format!("type{event_type}-{config:#x}"),
    };
    match (flags & FLAG_EXCLUDE_USER != 0, flags & FLAG_EXCLUDE_KERNEL != 0) {
        (false, true) => base + ":u",
        (true, false) => base + ":k",
        _ => base,
    }
}

/// The events of a recording, and how to tell which one a record belongs to.
#[derive(Clone, Default)]
pub(super) struct Events {
    events: Vec<Event>,
    by_id: HashMap<u64, usize>,
    lacks_times: bool,
}

impl Events {
    pub fn all(&self) -> &[Event] {
        &self.events
    }

    pub fn add(&mut self, attribute: &[u8], ids: &[u8]) -> Result<()> {
        ensure!(self.events.len() < MAX_EVENTS, RecordingError::TooManyEvents { limit: MAX_EVENTS });
        let event = Event::parse(attribute);
        self.lacks_times |= !event.has(field::TIME) || event.flags & FLAG_SAMPLE_ID_ALL == 0;
        self.by_id.extend(ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), self.events.len())));
        self.events.push(event);
        Ok(())
    }

    pub fn index_of(&self, id: u64) -> Option<usize> {
        // The records that perf makes up itself have the id 0.
        self.by_id.get(&id).copied().or((id == 0).then_some(0))
    }

    pub fn rename(&mut self, index: usize, name: String) {
        let Some(event) = self.events.get_mut(index).filter(|_| !name.is_empty()) else { return };
        let EventInfo { name, kind, .. } = EventInfo::named(name);
        event.info.name = name;
        if kind != EventKind::Other {
            event.info.kind = kind;
        }
    }

    /// If one event of a group asks for branch counters, the kernel writes them in the samples of all.
    pub fn group(&mut self, members: Range<usize>) {
        let members = self.events.get_mut(members).unwrap_or_default();
        if members.iter().any(|event| event.has_branch_counters) {
            members.iter_mut().for_each(|event| event.has_branch_counters = true);
        }
    }

    /// Returns the index of the event that has this PMU.
    pub fn mark_as_spe(&mut self, event_type: u64) -> Option<usize> {
        let index = self.events.iter().position(|event| u64::from(event.event_type) == event_type)?;
        let event = &mut self.events[index];
        (event.info.kind, event.info.has_call_stacks) = (event.kind_if_spe, false);
        Some(index)
    }

    /// Whether all records have timestamps. If not, their order in the file is all there is.
    #[inline]
    pub fn have_times(&self) -> bool {
        !self.lacks_times
    }

    /// perf makes sure that all events keep the id in the same place.
    #[inline]
    pub fn of_sample(&self, body: &[u8]) -> Option<usize> {
        let first = self.events.first()?;
        if self.events.len() == 1 || !first.has(field::IDENTIFIER | field::ID) {
            return Some(0);
        }
        let before_id = field::IP | field::TID | field::TIME | field::ADDR;
        self.index_of(word(body, if first.has(field::IDENTIFIER) { 0 } else { first.count(before_id) })?)
    }

    /// Reads the field `wanted` from the trailer that the kernel appends to every record other than a sample.
    pub fn trailing(&self, body: &[u8], wanted: u64) -> Option<u64> {
        const ORDER: [u64; 6] = [field::TID, field::TIME, field::ID, field::STREAM_ID, field::CPU, field::IDENTIFIER];
        let from_end = |words: usize| word(body.get(body.len().checked_sub(8 * (words + 1))?..)?, 0);
        let first = self.events.first()?;
        let after_id = if first.has(field::IDENTIFIER) { 0 } else { first.count(field::STREAM_ID | field::CPU) };
        let id = from_end(after_id).filter(|_| first.has(field::IDENTIFIER | field::ID));
        let event = &self.events[id.and_then(|id| self.index_of(id)).unwrap_or(0)];
        let later = ORDER.into_iter().rev().take_while(|&field| field != wanted).sum();
        from_end(event.count(later)).filter(|_| event.has(wanted))
    }
}

#[test]
fn a_filter_on_data_sources_is_noticed() {
    let mut attribute = [0; 144];
    assert_eq!(spe_kind(&attribute), EventKind::Operations);
    attribute[136] = 1;
    assert_eq!(spe_kind(&attribute), EventKind::FilteredOperations);
}
