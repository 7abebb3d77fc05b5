//! Writes Arm SPE recordings, by the packet formats of the Arm Architecture Reference Manual.

use super::builder::{CPU, Event, Recording, pair, words};

pub const RETIRED: u8 = 1 << 1;
pub const NOT_TAKEN: u8 = 1 << 6;
pub const NOBODY: u32 = u32::MAX;
pub const BRANCH_FILTER: (usize, u64) = (1, 1 << 32);
pub const LOAD_FILTER: (usize, u64) = (1, 1 << 33);

/// A 25 MHz counter, which stood at 0 five seconds before perf's clock did.
const NANOSECONDS_PER_TICK: u64 = 40;
const COUNTER_LEAD: u64 = 5_000_000_000;

#[derive(Clone, Copy)]
pub struct Operation {
    pub address: u64,
    /// `Some` for a branch, taken or not.
    pub target: Option<u64>,
    pub previous_target: Option<u64>,
    pub events: u8,
    pub context: Option<u32>,
    /// On perf's clock, in multiples of 40.
    pub time: Option<u64>,
}

impl Operation {
    pub fn at(address: u64, time: u64) -> Self {
        Self { address, target: None, previous_target: None, events: RETIRED, context: None, time: Some(time) }
    }

    pub fn packets(&self) -> Vec<Vec<u8>> {
        // Non-secure, and the kernel at EL2.
        let code = |address: u64| address << 8 >> 8 | 1 << 63 | address >> 63 << 62;
        let mut packets = vec![packet(0xb0, code(self.address))];
        packets.extend(self.context.map(|thread| packet(0x65, thread.into())));
        packets.extend([packet(0x99, 7), packet(0x98, 9), packet(0x52, self.events.into())]);
        packets.extend(match self.target {
            Some(target) => [packet(0x4a, 1), packet(0xb1, code(target))],
            // A load from a tagged address.
            None => [packet(0x49, 0), packet(0xb2, 0x2a00_ffff_f000_0071)],
        });
        packets.extend(self.previous_target.map(|target| packet(0xb4, code(target))));
        packets.push(self.time.map_or(vec![0x01], |time| packet(0x71, (time + COUNTER_LEAD) / NANOSECONDS_PER_TICK)));
        packets
    }

    /// Padded to 64 bytes, as Neoverse cores write it.
    pub fn record(&self) -> Vec<u8> {
        let mut packets = self.packets();
        let length: usize = packets.iter().map(Vec::len).sum();
        packets.insert(packets.len() - 1, vec![0; 64 - length]);
        packets.concat()
    }
}

pub fn packet(header: u8, payload: u64) -> Vec<u8> {
    [&[header], &payload.to_le_bytes()[..1 << (header >> 4 & 3)]].concat()
}

pub fn records(operations: impl IntoIterator<Item = Operation>) -> Vec<u8> {
    operations.into_iter().flat_map(|operation| operation.record()).collect()
}

/// How `perf record -e arm_spe//` begins. `settings` are more bits of the event's `perf_event_attr`.
pub fn spe_recording(settings: &'static [(usize, u64)]) -> Recording {
    const PMU: (usize, u64) = (0, 8);
    let event = Event { settings: [settings, &[PMU]].concat().leak(), ..Event::new("arm_spe_0/jitter=1/u", CPU) };
    let mut recording = Recording::new(&[event, Event::new("dummy:u", CPU)]);
    recording.architecture = "aarch64";
    let clock = [21, NANOSECONDS_PER_TICK << 21, COUNTER_LEAD.wrapping_neg(), 1000, (1 << 56) - 1, 0x101];
    recording.raw(79, 0, &words(&clock)).raw(70, 0, &words(&[4, 12, 1]));
    recording
}

impl Recording {
    pub fn trace(&mut self, thread: u32, cpu: u32, payload: &[u8]) -> &mut Self {
        let size = payload.len().next_multiple_of(8);
        let queue = if cpu == NOBODY { 0 } else { cpu };
        self.raw(71, 0, &words(&[size as u64, self.data.len() as u64, 0, pair(queue, thread), pair(cpu, 0)]));
        self.data.extend([payload, &vec![0; size - payload.len()]].concat());
        self
    }
}
