//! The data addresses of memory samples, from the text of `perf report -D`.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use foldhash::HashMap;

use super::script::{self, MAX_SAMPLE_LENGTH, numbers, task_records};
use super::timeline::{Fallback, TimelineBuilder, Viewer};
use super::{Mapping, RuntimeAddress, input};
use crate::error::{FileError, RecordingError};
use crate::storage;

/// Counts the samples of each pair of instruction and data address. The result is sorted by both.
pub fn read_data_accesses(path: &Path, pid: Option<u32>) -> Result<Vec<DataAccess>> {
    read(path, pid).with_context(|| input::cannot_read(path))
}

#[derive(Clone, Debug)]
pub struct DataAccess {
    /// The runtime addresses of the instruction, and of the data that it read.
    pub ip: u64,
    pub data: u64,
    /// The mapping that holds the instruction, if the text has its record.
    pub mapping: Option<Mapping>,
    pub count: u64,
}

fn read(path: &Path, wanted_pid: Option<u32>) -> Result<Vec<DataAccess>> {
    let mut reader = BufReader::with_capacity(input::BLOCK_SIZE, input::open(path)?);
    ensure!(!reader.fill_buf()?.starts_with(b"PERFILE2"), RecordingError::PerfDataAsTrace);
    script::check_is_text(reader.fill_buf()?)?;
    let before = reader.get_ref().metadata()?;

    let mut builder = TimelineBuilder::new(Fallback::to(wanted_pid));
    let mut counts = HashMap::<(u64, u64, Option<Mapping>), u64>::default();
    let mut has_samples = false;
    let mut line = Vec::new();
    let finder = memchr::memmem::Finder::new(task_records::PREFIX);
    for time in 0.. {
        line.clear();
        if reader.by_ref().take(MAX_SAMPLE_LENGTH as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let Some(record) = finder.find(&line).map(|start| &line[start..]) else { continue };
        if let Some((pid, ip, data)) = parse_sample(record) {
            has_samples = true;
            if wanted_pid.is_none_or(|wanted| wanted == pid) {
                let mut viewer = Viewer::new(&builder.timeline);
                let space = &viewer.view(Some(pid), time).space;
                let mapping = space.mapping_at(RuntimeAddress::new(ip), time).cloned();
                *counts.entry((ip, data, mapping)).or_default() += 1;
            }
        } else if let Some(record) = task_records::parse(record) {
            builder.apply(time, &record.change);
        }
    }
    ensure!(!storage::was_rewritten(&before, &reader.get_ref().metadata()?), FileError::Changed);
    if !has_samples {
        bail!(RecordingError::NoDataAccesses);
    }
    let mut accesses: Vec<_> =
        counts.into_iter().map(|((ip, data, mapping), count)| DataAccess { ip, data, mapping, count }).collect();
    accesses.sort_unstable_by_key(|access| (access.ip, access.data, access.mapping.as_ref().map(|it| it.since)));
    Ok(accesses)
}

/// `PERF_RECORD_SAMPLE(IP, 0x4002): PID/TID: 0xIP period: N addr: 0xDATA`
fn parse_sample(record: &[u8]) -> Option<(u32, u64, u64)> {
    let (_, rest) = record.strip_prefix(b"PERF_RECORD_SAMPLE(")?.split_once_str("):")?;
    let mut words = rest.fields_with(|letter| letter.is_ascii_whitespace());
    let pid = numbers::task_id(words.next()?.split_once_str("/")?.0)?;
    let ip = numbers::hex(words.next()?)?;
    let data = numbers::hex(words.skip_while(|&word| word != b"addr:").nth(1)?)?;
    Some((pid, ip, data))
}
