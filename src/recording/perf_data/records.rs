//! Record headers, and the records that change address spaces.

use std::ops::Range;

use super::fields::{Fields, until_nul};
use crate::recording::BuildId;
use crate::recording::timeline::{Change, MapRecord};

/// Record types: the kernel's, and from 64 on perf's own.
pub(super) mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const AUX: u32 = 11;
    pub const ITRACE_START: u32 = 12;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    pub const ATTRIBUTE: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONV: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

pub(super) const HEADER_SIZE: usize = 8;

const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_COMM_EXEC: u16 = 1 << 13;
/// Marks the fork records that perf makes up for processes that were already running.
const MISC_FORK_EXEC: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const PROT_EXEC: u32 = 4;

pub(super) struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

pub(super) enum NoRecord {
    Incomplete,
    /// Records have no marker to find the next one by, so nothing after this can be read.
    Damaged {
        kind: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Kernel,
    User,
    Guest,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn at_start_of(bytes: &'a [u8]) -> Result<Self, NoRecord> {
        let header = Fields(bytes).u64().ok_or(NoRecord::Incomplete)?;
        let size = (header >> 48) as usize;
        if size < HEADER_SIZE {
            return Err(NoRecord::Damaged { kind: header as u32 });
        }
        let body = bytes.get(HEADER_SIZE..size).ok_or(NoRecord::Incomplete)?;
        Ok(Self { kind: header as u32, misc: (header >> 32) as u16, body })
    }

    #[inline]
    pub fn size(&self) -> usize {
        HEADER_SIZE + self.body.len()
    }

    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        let header = (self.size() as u64) << 48 | u64::from(self.misc) << 32 | u64::from(self.kind);
        bytes.extend_from_slice(&header.to_le_bytes());
        bytes.extend_from_slice(self.body);
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        match self.misc & 7 {
            1 => Origin::Kernel,
            4 | 5 => Origin::Guest,
            _ => Origin::User,
        }
    }

    /// Where a `COMPRESSED2` record has its data. `None` if its size has wrapped around, as from perf 6.16 on.
    pub fn compressed_part(&self) -> Option<Range<usize>> {
        const START: usize = HEADER_SIZE + 8;
        let end = Fields(self.body).u64()?.checked_add(START as u64);
        let size = self.size() as u64;
        match end.and_then(|end| end.checked_next_multiple_of(8)) {
            Some(padded) if padded == size => Some(START..end? as usize),
            Some(padded) if padded % (1 << 16) == size => None,
            // With `--aio`, the same versions neither pad the record nor fill in the length.
            _ => Some(START..self.size()),
        }
    }

    /// `None` if the record is malformed or leaves all executable mappings as they are.
    pub fn change(&self) -> Option<Change> {
        let mut fields = Fields(self.body);
        let (pid, second_id) = (fields.u32()?, fields.u32()?);
        match self.kind {
            _ if self.origin() == Origin::Guest => None,
            kind::MMAP | kind::MMAP2 => self.mapping(pid, fields).map(Change::Map),
            kind::COMM if self.misc & MISC_COMM_EXEC != 0 => Some(Change::Exec { pid }),
            // A new thread has the pid of its parent.
            kind::FORK if pid == second_id => None,
            kind::FORK if self.misc & MISC_FORK_EXEC != 0 => Some(Change::Exec { pid }),
            kind::FORK => Some(Change::Fork { parent: second_id, child: pid }),
            _ => None,
        }
    }

    fn mapping(&self, pid: u32, mut fields: Fields<'_>) -> Option<MapRecord> {
        let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (mut inode, mut build_id) = (0, None);
        let mut is_executable = self.misc & MISC_MMAP_DATA == 0;
        if self.kind == kind::MMAP2 {
            let identity = fields.bytes(24)?;
            if self.misc & MISC_MMAP_BUILD_ID != 0 && is_build_id(identity) {
                build_id = BuildId::new(&identity[4..][..usize::from(identity[0])]);
            } else {
                inode = Fields(&identity[8..]).u64()?;
            }
            // perf leaves the protection at 0 in some of the records that it makes up.
            let (protection, _flags) = (fields.u32()?, fields.u32()?);
            is_executable &= protection == 0 || protection & PROT_EXEC != 0;
        }
        let pid = (self.origin() != Origin::Kernel && pid != u32::MAX).then_some(pid);
        let name = until_nul(fields.0);
        is_executable.then(|| MapRecord { pid, start, length, file_offset, name: name.to_vec(), inode, build_id })
    }
}

/// Some kernels leave the flag on when another recording on the machine asked for build ids, although this record has
/// the device and the inode. Its major number would pass for the id's length, and its small minor one for the start.
fn is_build_id(identity: &[u8]) -> bool {
    (1..=BuildId::MAX_LENGTH).contains(&identity[0].into()) && identity[1..4] == [0; 3] && identity[5..8] != [0; 3]
}

#[cfg(test)]
mod tests {
    use super::is_build_id;

    #[test]
    fn a_device_is_no_build_id() {
        let identity = |first: u32, second: u32| [first.to_le_bytes(), second.to_le_bytes()].concat();
        assert!(is_build_id(&identity(20, 0x1234_5678)) && is_build_id(&identity(8, 0x1234_5678)));
        for (major, minor) in [(0, 41), (8, 1), (254, 0), (259, 300)] {
            assert!(!is_build_id(&identity(major, minor)), "{major}:{minor}");
        }
    }
}
