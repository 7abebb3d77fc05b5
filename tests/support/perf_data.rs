//! Reads what `lbr-record -g` writes, and writes any `Recording` as perf.data.

use std::ffi::CStr;

use super::{Event, Mapping, Record, Recording, Sample};

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const HEADER_ATTR: u32 = 64;

const MISC_KERNEL: u16 = 1;
const MISC_USER: u16 = 2;
const MISC_EXEC_OR_DATA: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

const HEADER_SIZE: u64 = 104;
const ATTR_SIZE: u64 = 128;
const FIRST_ID: u64 = 100;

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
        let attrs =
            (FIRST_ID..).zip(&self.events).map(|(id, event)| record(HEADER_ATTR, 0, &[attr(event), words(&[id])]));
        [b"PERFILE2".to_vec(), words(&[16])].into_iter().chain(attrs).chain(self.encoded_records()).flatten().collect()
    }

    /// The records with their times, for a test to put in another order.
    pub fn encoded_records(&self) -> Vec<Vec<u8>> {
        (1_000_000..).zip(&self.records).map(|(time, record)| self.encode(record, time * 1000)).collect()
    }

    pub fn file_of(&self, records: &[Vec<u8>]) -> Vec<u8> {
        let ids: Vec<u64> = (FIRST_ID..).take(self.events.len()).collect();
        let mut attrs = Vec::new();
        let mut descriptions = pair(ids.len() as u32, ATTR_SIZE as u32);
        for (event, id) in self.events.iter().zip(&ids) {
            attrs.extend([attr(event), words(&[HEADER_SIZE + 8 * (id - FIRST_ID), 8])].concat());
            descriptions.extend([attr(event), pair(1, 64), padded(event.name, 64), words(&[*id])].concat());
        }
        let build_ids = self.build_ids.iter().flat_map(|(path, id)| {
            let mut field = id.clone();
            field.resize(24, 0);
            field[20] = id.len() as u8;
            let mode = if path.starts_with('[') || path.ends_with(".ko") { MISC_KERNEL } else { MISC_USER };
            record(0, mode | MISC_BUILD_ID_SIZE, &[vec![0xff; 4], field, padded(path, 64)])
        });
        let arch = [64u32.to_le_bytes().to_vec(), padded(&self.arch, 64)].concat();
        let mut features = vec![(2, build_ids.collect()), (6, arch), (12, descriptions)];
        features.retain(|(_, content)| !content.is_empty());

        let data = records.concat();
        let attrs_start = HEADER_SIZE + 8 * ids.len() as u64;
        let data_start = attrs_start + attrs.len() as u64;
        let present = features.iter().map(|(bit, _)| 1 << bit).sum();
        let sections = words(&[attrs_start, attrs.len() as u64, data_start, data.len() as u64, 0, 0]);
        let header =
            [b"PERFILE2".to_vec(), words(&[HEADER_SIZE, ATTR_SIZE + 16]), sections, words(&[present, 0, 0, 0])];
        let mut file = [header.concat(), words(&ids), attrs, data].concat();
        let mut position = (file.len() + 16 * features.len()) as u64;
        for (_, content) in &features {
            file.extend(words(&[position, content.len() as u64]));
            position += content.len() as u64;
        }
        file.extend(features.into_iter().flat_map(|(_, content)| content));
        file
    }

    fn encode(&self, what: &Record, time: u64) -> Vec<u8> {
        let trailer = |pid| [pair(pid, pid), words(&[time, FIRST_ID])].concat();
        let task =
            |kind, pid, parent| record(kind, 0, &[pair(pid, parent), pair(pid, parent), words(&[time]), trailer(pid)]);
        match *what {
            Record::Exec { pid } => record(COMM, MISC_EXEC_OR_DATA, &[pair(pid, pid), padded("app", 8), trailer(pid)]),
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
    let path = padded(&mapping.path, 8);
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
    let fields = words(&[event.config, event.period, sample_type, 0, flags, 0, 0, 0, event.branch_filter]);
    let mut attr = [pair(event.kind, ATTR_SIZE as u32), fields].concat();
    attr.resize(ATTR_SIZE as usize, 0);
    attr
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
    let body = parts.concat();
    [pair(kind, u32::from(misc) | (8 + body.len() as u32) << 16), body].concat()
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn pair(low: u32, high: u32) -> Vec<u8> {
    [low.to_le_bytes(), high.to_le_bytes()].concat()
}

fn padded(text: &str, multiple: usize) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(multiple), 0);
    bytes
}
