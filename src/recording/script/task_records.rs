//! The lines of `--show-mmap-events`, `--show-task-events` and `--show-lost-events`.

use bstr::ByteSlice;

use super::numbers::{decimal, hex, task_id};
use crate::recording::BuildId;
use crate::recording::timeline::{Change, MapRecord};

pub const PREFIX: &str = "PERF_RECORD_";

pub struct TaskRecord {
    pub change: Change,
    /// Whether it maps something other than code.
    pub maps_data: bool,
}

/// `record` starts with [`PREFIX`]. `None` if it does not bear on address spaces.
pub fn parse(record: &[u8]) -> Option<TaskRecord> {
    let record = record.strip_prefix(PREFIX.as_bytes())?.trim_ascii_end();
    if let Some(rest) = record.strip_prefix(b"MMAP") {
        return mapping(rest.strip_prefix(b"2").unwrap_or(rest));
    }
    let change = if let Some(rest) = record.strip_prefix(b"FORK(") { fork(rest) } else { comm(record) };
    Some(TaskRecord { change: change?, maps_data: false })
}

/// `PERF_RECORD_LOST lost 12`
pub fn lost_samples(record: &[u8]) -> Option<u64> {
    decimal(record.strip_prefix(b"PERF_RECORD_LOST lost ")?.trim_ascii())
}

/// ` PID/TID: [0xSTART(0xLENGTH) @ OFFSET IDENTITY]: PROTECTION PATH`, where the identity is
/// `MAJOR:MINOR INODE GENERATION`, `<BUILD-ID>` or nothing.
fn mapping(text: &[u8]) -> Option<TaskRecord> {
    let (pid, rest) = text.trim_ascii_start().split_once_str("/")?;
    let (start, rest) = rest.split_once_str("[")?.1.split_once_str("(")?;
    let (length, rest) = rest.split_once_str(")")?;
    let (place, rest) = rest.split_once_str("@")?.1.split_once_str("]:")?;
    let (protection, name) = rest.trim_ascii_start().split_once_str(" ")?;

    let mut words = place.split_str(" ").filter(|word| !word.is_empty());
    let file_offset = hex(words.next()?)?;
    let build_id = words.next().and_then(build_id);
    let inode = words.next().and_then(decimal).unwrap_or(0);
    let pid = Some(task_id(pid)?).filter(|&pid| pid != u32::MAX);
    let name = name.trim_ascii_start().to_vec();
    let record = MapRecord { pid, start: hex(start)?, length: hex(length)?, file_offset, name, inode, build_id };
    // perf leaves the protection empty in some of the records that it makes up.
    let maps_data = !protection.contains(&b'x') && !protection.starts_with(b"---");
    Some(TaskRecord { change: Change::Map(record), maps_data })
}

fn build_id(word: &[u8]) -> Option<BuildId> {
    let digits = word.strip_prefix(b"<")?.strip_suffix(b">")?;
    BuildId::new(&digits.chunks(2).map(|pair| Some(hex(pair)? as u8)).collect::<Option<Vec<_>>>()?)
}

/// `PID:TID):(PARENT:PARENT-TID)`
fn fork(text: &[u8]) -> Option<Change> {
    let (child, parent) = text.split_once_str("):(")?;
    let (pid, tid) = id_pair(child, ":")?;
    let (parent, _) = id_pair(parent.strip_suffix(b")")?, ":")?;
    if pid == tid {
        (pid != parent).then_some(Change::Fork { parent, child: pid })
    } else {
        Some(Change::Thread { pid, tid })
    }
}

/// `COMM: NAME:PID/TID`, or `COMM exec: NAME:PID/TID`
fn comm(record: &[u8]) -> Option<Change> {
    let rest = record.strip_prefix(b"COMM")?;
    let (pid, tid) = id_pair(rest.rsplit_once_str(":")?.1, "/")?;
    if rest.starts_with(b" exec:") {
        Some(Change::Exec { pid })
    } else {
        (pid != tid).then_some(Change::Thread { pid, tid })
    }
}

fn id_pair(text: &[u8], separator: &str) -> Option<(u32, u32)> {
    let (pid, tid) = text.split_once_str(separator)?;
    task_id(pid).zip(task_id(tid))
}
