//! Writes perf's records one by one, with any choice of fields, by the layouts of `linux/perf_event.h`.

use zstd::stream::raw::{Encoder, InBuffer, Operation, OutBuffer};

use super::container::{self, FIRST_ID, padded, record, string};
pub use super::container::{pair, words};

pub const IP: u64 = 1;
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
pub const WEIGHT: u64 = 1 << 14;
pub const IDENTIFIER: u64 = 1 << 16;

pub const BRANCH_ANY: u64 = 1 << 3;
pub const BRANCH_HW_INDEX: u64 = 1 << 17;
pub const MISC_KERNEL: u16 = 1;
pub const MISC_USER: u16 = 2;
pub const FIXED_PERIOD: u64 = 1000;

#[derive(Clone, Copy)]
pub struct Event {
    pub name: &'static str,
    pub fields: u64,
    pub read_format: u64,
    pub branch_type: u64,
    /// More bits of `perf_event_attr`, each with the index of its word.
    pub settings: &'static [(usize, u64)],
}

impl Event {
    pub fn new(name: &'static str, more_fields: u64) -> Self {
        Self {
            name,
            fields: IDENTIFIER | IP | TID | TIME | more_fields,
            read_format: 0,
            branch_type: BRANCH_ANY,
            settings: &[],
        }
    }

    fn attribute(&self) -> Vec<u8> {
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let (hardware, raw) = (0, 4);
        let event_type = if self.name == "cycles" { hardware } else { raw };
        let fields = [0, FIXED_PERIOD, self.fields, self.read_format, SAMPLE_ID_ALL, 0, 0, 0, self.branch_type];
        let mut attribute = container::attribute(event_type, &fields);
        self.settings.iter().for_each(|&(index, bits)| attribute[index] |= bits);
        words(&attribute)
    }

    fn pick(&self, candidates: &[(u64, u64)]) -> Vec<u64> {
        candidates.iter().filter(|(field, _)| self.fields & field != 0).map(|&(_, value)| value).collect()
    }
}

#[derive(Clone, Default)]
pub struct Sample {
    pub event: usize,
    pub pid: u32,
    pub time: u64,
    pub ip: u64,
    pub period: u64,
    pub chain: Vec<u64>,
    /// From, to and flags.
    pub branches: Vec<[u64; 3]>,
    pub registers: Vec<u64>,
    pub stack: Vec<u64>,
}

#[derive(Clone)]
pub struct Recording {
    events: Vec<Event>,
    pub data: Vec<u8>,
    /// The build-id feature section.
    pub build_ids: Vec<u8>,
    pub is_directory: bool,
    pub architecture: &'static str,
    /// The process and the CPU that the next records other than samples come from.
    pub running: (u32, u32),
}

impl Recording {
    pub fn new(events: &[Event]) -> Self {
        Self {
            events: events.to_vec(),
            data: Vec::new(),
            build_ids: Vec::new(),
            is_directory: false,
            architecture: "x86_64",
            running: (0, 3),
        }
    }

    pub fn plain() -> Self {
        Self::new(&[Event::new("cycles", 0)])
    }

    pub fn raw(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.data.extend(record(kind, misc, body));
        self
    }

    pub fn round(&mut self) -> &mut Self {
        self.raw(68, 0, &[])
    }

    pub fn hit(&mut self, time: u64, pid: u32, ip: u64) -> &mut Self {
        self.sample(&Sample { time, pid, ip, ..Sample::default() })
    }

    pub fn sample(&mut self, sample: &Sample) -> &mut Self {
        let event = self.events[sample.event];
        let (id, task) = (FIRST_ID + sample.event as u64, pair(sample.pid, sample.pid + 7));
        let mut body =
            event.pick(&[(IDENTIFIER, id), (IP, sample.ip), (TID, task), (TIME, sample.time), (ADDR, 0xdada)]);
        body.extend(event.pick(&[(ID, id), (STREAM_ID, 55), (CPU, 3), (PERIOD, sample.period)]));
        if event.fields & READ != 0 {
            let present = |bits: [u64; 2]| bits.into_iter().filter(|bit| event.read_format & bit != 0).map(|_| 77);
            if event.read_format & 8 == 0 {
                body.extend([900].into_iter().chain(present([1, 2])).chain(present([4, 16])));
            } else {
                body.extend([3].into_iter().chain(present([1, 2])));
                (0..3).for_each(|_| body.extend([900].into_iter().chain(present([4, 16]))));
            }
        }
        if event.fields & CALLCHAIN != 0 {
            body.push(sample.chain.len() as u64);
            body.extend(&sample.chain);
        }
        body.extend(event.pick(&[
            (RAW, pair(12, 0xabab)),
            (RAW, 0xcdcd),
            (BRANCH_STACK, sample.branches.len() as u64),
        ]));
        if event.fields & BRANCH_STACK != 0 {
            body.extend((event.branch_type & BRANCH_HW_INDEX != 0).then_some(31));
            body.extend(sample.branches.as_flattened());
        }
        if event.fields & USER_REGISTERS != 0 {
            body.push(if sample.registers.is_empty() { 0 } else { 2 });
            body.extend(&sample.registers);
        }
        if event.fields & USER_STACK != 0 {
            // The kernel leaves more room than it fills.
            let size = 8 * sample.stack.len() as u64;
            body.extend([&[size + 16], &sample.stack[..], &[0xbad, 0xbad, size]].concat());
        }
        body.extend(event.pick(&[(WEIGHT, 5)]));
        self.raw(9, MISC_USER, &words(&body))
    }

    /// A kernel record other than a sample.
    pub fn timed(&mut self, kind: u32, misc: u16, time: u64, body: &[u8]) -> &mut Self {
        let (event, id) = (self.events.last().unwrap(), FIRST_ID + self.events.len() as u64 - 1);
        let (task, cpu) = (pair(self.running.0, self.running.0), self.running.1.into());
        let trailer = event.pick(&[(TID, task), (TIME, time), (ID, id), (STREAM_ID, 55), (CPU, cpu), (IDENTIFIER, id)]);
        self.raw(kind, misc, &[body, &words(&trailer)].concat())
    }

    /// Maps code. `place` is start, length and file offset.
    pub fn map(&mut self, time: u64, pid: u32, place: [u64; 3], path: &str) -> &mut Self {
        self.timed(10, MISC_USER, time, &mmap2(pid, place, [0; 24], 5, path))
    }

    pub fn map_kernel(&mut self, place: [u64; 3], name: &str) -> &mut Self {
        self.timed(1, MISC_KERNEL, 0, &[words(&[pair(u32::MAX, 0)]), words(&place), padded(name)].concat())
    }

    pub fn fork(&mut self, time: u64, parent: u32, child: u32) -> &mut Self {
        self.timed(7, 0, time, &words(&[pair(child, parent), pair(child + 1, parent), time]))
    }

    pub fn exec(&mut self, time: u64, pid: u32) -> &mut Self {
        self.timed(3, 1 << 13, time, &[words(&[pair(pid, pid)]), padded("app")].concat())
    }

    /// Replaces the records by `kind` records of one zstd stream, which is flushed every `piece` bytes.
    pub fn compress(&mut self, kind: u32, piece: usize) -> &mut Self {
        let mut encoder = Encoder::new(1).unwrap();
        for piece in std::mem::take(&mut self.data).chunks(piece) {
            let mut packed = Vec::with_capacity(piece.len() + 1000);
            let (mut input, mut output) = (InBuffer::around(piece), OutBuffer::around(&mut packed));
            while input.pos() < piece.len() {
                encoder.run(&mut input, &mut output).unwrap();
            }
            assert_eq!(encoder.flush(&mut output).unwrap(), 0);
            for part in packed.chunks(60_000) {
                let padding = vec![0; part.len().next_multiple_of(8) - part.len()];
                let body =
                    if kind == 83 { [&words(&[part.len() as u64]), part, &padding].concat() } else { part.to_vec() };
                self.raw(kind, 0, &body);
            }
        }
        self
    }

    pub fn file(&self) -> Vec<u8> {
        self.file_with(self.is_directory.then(|| (container::FEATURE_DIRECTORY, words(&[1]))))
    }

    /// `last_feature` is the number and the content of a feature that follows the usual ones.
    pub fn file_with(&self, last_feature: Option<(u64, Vec<u8>)>) -> Vec<u8> {
        let mut features = vec![(container::FEATURE_BUILD_IDS, self.build_ids.clone())];
        features.extend(self.description());
        features.extend(last_feature);
        container::file(&self.attributes(), &self.data, &features)
    }

    /// What `perf record` leaves when it is killed.
    pub fn unfinished_file(&self) -> Vec<u8> {
        let mut file = self.file();
        file.truncate(104 + (8 + 144) * self.events.len() + self.data.len());
        file[48..56].fill(0);
        file
    }

    /// The form of `perf record -o -`.
    pub fn stream(&self) -> Vec<u8> {
        container::stream(&self.attributes(), &self.data, &self.description())
    }

    fn attributes(&self) -> Vec<Vec<u8>> {
        self.events.iter().map(Event::attribute).collect()
    }

    fn description(&self) -> [(u64, Vec<u8>); 2] {
        let names = container::event_names(&self.attributes(), self.events.iter().map(|event| event.name));
        [(container::FEATURE_ARCHITECTURE, string(self.architecture)), (container::FEATURE_EVENT_NAMES, names)]
    }
}

pub fn mmap2(pid: u32, place: [u64; 3], identity: [u8; 24], protection: u32, path: &str) -> Vec<u8> {
    [words(&[pair(pid, pid)]), words(&place), identity.to_vec(), words(&[pair(protection, 2)]), padded(path)].concat()
}

pub fn build_id_record(misc: u16, id: &[u8], path: &str) -> Vec<u8> {
    let mut field = [0; 24];
    field[..id.len()].copy_from_slice(id);
    field[20] = if misc & 1 << 15 != 0 { id.len() as u8 } else { 0 };
    record(67, misc, &[&[0xff; 4][..], &field, &padded(path)].concat())
}
