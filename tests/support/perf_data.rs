//! Reads what `lbr-record -g` writes, and writes any `Recording` as perf.data.

use std::ffi::CStr;

use super::builder::build_id_record;
use super::container::{self, FIRST_ID, padded, words};
use super::{Event, Mapping, Record, Recording, Sample};

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;

const MISC_KERNEL: u16 = 1;
const MISC_USER: u16 = 2;
const MISC_EXEC_OR_DATA: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

impl Recording {
    pub fn parse(file: &[u8]) -> Recording {
        let (data_start, data_size) = (word(file, 5) as usize, word(file, 6) as usize);
        let feature = |index: usize| {
            let table = &file[data_start + data_size..];
            &file[word(table, 2 * index) as usize..][..word(table, 2 * index + 1) as usize]
        };
        let attr = &file[word(file, 3) as usize..];
        let event = Event {
            name: "br_inst_retired.near_taken",
            kind: word(attr, 0) as u32,
            config: word(attr, 1),
            period: word(attr, 2),
            has_stacks: true,
            branch_filter: word(attr, 9),
        };
        Recording {
            arch: string(&feature(1)[4..]),
            events: vec![event],
            records: split(&file[data_start..][..data_size]).filter_map(parse_record).collect(),
            build_ids: split(feature(0)).map(|id| (string(&id[36..]), id[12..][..id[32].into()].to_vec())).collect(),
        }
    }

    pub fn to_file(&self) -> Vec<u8> {
        self.file_of(&self.encoded_records())
    }

    /// As `perf record -o -` writes it, without build ids.
    pub fn to_pipe(&self) -> Vec<u8> {
        container::stream(&self.attributes(), &self.encoded_records().concat(), &[])
    }

    /// The records with their times, for a test to put in another order.
    pub fn encoded_records(&self) -> Vec<Vec<u8>> {
        (1_000_000..).zip(&self.records).map(|(time, record)| self.encode(record, time * 1000)).collect()
    }

    pub fn file_of(&self, records: &[Vec<u8>]) -> Vec<u8> {
        let mode = |path: &str| if path.starts_with('[') || path.ends_with(".ko") { MISC_KERNEL } else { MISC_USER };
        let build_ids =
            self.build_ids.iter().flat_map(|(path, id)| build_id_record(mode(path) | MISC_BUILD_ID_SIZE, id, path));
        let attributes = self.attributes();
        let names = container::event_names(&attributes, self.events.iter().map(|event| event.name));
        let mut features = vec![
            (container::FEATURE_BUILD_IDS, build_ids.collect()),
            (container::FEATURE_ARCHITECTURE, container::string(&self.arch)),
            (container::FEATURE_EVENT_NAMES, names),
        ];
        features.retain(|(_, content)| !content.is_empty());
        container::file(&attributes, &records.concat(), &features)
    }

    fn attributes(&self) -> Vec<Vec<u8>> {
        self.events.iter().map(attr).collect()
    }

    fn encode(&self, what: &Record, time: u64) -> Vec<u8> {
        let trailer = |pid| [pair(pid, pid), words(&[time, FIRST_ID])].concat();
        let task =
            |kind, pid, parent| record(kind, 0, &[pair(pid, parent), pair(pid, parent), words(&[time]), trailer(pid)]);
        match *what {
            Record::Exec { pid } => record(COMM, MISC_EXEC_OR_DATA, &[pair(pid, pid), padded("app"), trailer(pid)]),
            Record::Fork { pid, parent } => task(FORK, pid, parent),
            Record::Exit { pid } => task(EXIT, pid, 1),
            Record::Lost { samples } => record(LOST, 0, &[words(&[FIRST_ID, samples]), trailer(0)]),
            Record::Map(ref mapping) => encode_mapping(mapping, trailer(mapping.pid)),
            Record::Sample(ref sample) => {
                let event = &self.events[sample.event];
                let tids = u64::from(sample.pid) << 32 | u64::from(sample.pid);
                let mut body = vec![FIRST_ID + sample.event as u64, sample.ip, tids, time, event.period];
                if event.has_stacks {
                    body.push(sample.stack.len() as u64);
                    body.extend(&sample.stack);
                }
                if event.branch_filter != 0 {
                    body.push(sample.branches.len() as u64);
                    body.extend(sample.branches.iter().flat_map(|&(from, to)| [from, to, 2]));
                }
                record(SAMPLE, if sample.ip >> 63 == 1 { MISC_KERNEL } else { MISC_USER }, &[words(&body)])
            }
        }
    }
}

fn encode_mapping(mapping: &Mapping, trailer: Vec<u8>) -> Vec<u8> {
    let place = [pair(mapping.pid, mapping.pid), words(&[mapping.start, mapping.length, mapping.offset])].concat();
    let path = padded(&mapping.path);
    if mapping.pid == u32::MAX {
        return record(MMAP, MISC_KERNEL, &[place, path, trailer]);
    }
    let (mut misc, protection) = if mapping.executable { (MISC_USER, 5) } else { (MISC_USER | MISC_EXEC_OR_DATA, 1) };
    let mut identity = Vec::new();
    if let Some(id) = &mapping.build_id {
        misc |= MISC_MMAP_BUILD_ID;
        identity = [&[id.len() as u8, 0, 0, 0], &id[..]].concat();
    }
    identity.resize(24, 0);
    record(MMAP2, misc, &[place, identity, pair(protection, 2), path, trailer])
}

fn attr(event: &Event) -> Vec<u8> {
    let (ip, tid, time, callchain, period, branch_stack, identifier) = (1, 2, 4, 32, 256, 2048, 1 << 16);
    let optional =
        if event.has_stacks { callchain } else { 0 } | if event.branch_filter != 0 { branch_stack } else { 0 };
    let sample_type = identifier | ip | tid | time | period | optional;
    // mmap, comm, task, sample_id_all, mmap2, comm_exec
    let flags = [8, 9, 13, 18, 23, 24].iter().map(|bit| 1 << bit).sum();
    let fields = [event.config, event.period, sample_type, 0, flags, 0, 0, 0, event.branch_filter];
    words(&container::attribute(event.kind, &fields))
}

fn parse_record(record: &[u8]) -> Option<Record> {
    let at = |index| word(record, index);
    match at(0) as u32 {
        COMM => Some(Record::Exec { pid: at(1) as u32 }),
        MMAP2 => Some(Record::Map(Mapping {
            pid: at(1) as u32,
            start: at(2),
            length: at(3),
            offset: at(4),
            executable: true,
            path: string(&record[72..]),
            build_id: None,
        })),
        SAMPLE => {
            let stack_end = 6 + at(5) as usize;
            let branches =
                (stack_end + 1..record.len() / 8).step_by(3).map(|index| (at(index), at(index + 1))).collect();
            let stack = (6..stack_end).map(at).collect();
            Some(Record::Sample(Sample { event: 0, pid: at(2) as u32, ip: at(1), stack, branches }))
        }
        _ => None,
    }
}

fn split(mut records: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(
        move || if records.is_empty() { None } else { records.split_off(..(word(records, 0) >> 48) as usize) },
    )
}

fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes[8 * index..][..8].try_into().unwrap())
}

fn string(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap().to_str().unwrap().to_owned()
}

fn record(kind: u32, misc: u16, parts: &[Vec<u8>]) -> Vec<u8> {
    container::record(kind, misc, &parts.concat())
}

fn pair(low: u32, high: u32) -> Vec<u8> {
    words(&[container::pair(low, high)])
}
