//! Which processes have ended, so that their mappings can be forgotten.
//!
//! The first thread may end before the others, so threads are counted. That needs no order among the records.

use foldhash::HashMap;

use super::fields::Fields;
use super::records::{Origin, Record, kind};

#[derive(Default)]
pub(super) struct Exits {
    /// By process: the threads that were started, less those that ended, other than the first. Never 0.
    threads: HashMap<u32, i64>,
    /// Each process whose first thread ended, and when.
    ended: Vec<(u32, u64)>,
}

impl Exits {
    /// Takes a `FORK` or an `EXIT` record.
    pub fn note(&mut self, record: &Record<'_>, time: u64) -> Option<()> {
        let mut fields = Fields(record.body);
        let (pid, _parent, tid) = (fields.u32()?, fields.u32()?, fields.u32()?);
        match (record.kind == kind::EXIT, pid == tid) {
            _ if record.origin() == Origin::Guest => {}
            (true, true) => self.ended.push((pid, time)),
            (false, true) => {}
            (is_exit, false) => {
                let threads = self.threads.entry(pid).or_default();
                *threads += if is_exit { -1 } else { 1 };
                if *threads == 0 {
                    self.threads.remove(&pid);
                }
            }
        }
        None
    }

    /// The processes that ended before `limit` and have no thread left, each with its time. Each is returned only once.
    pub fn take_before(&mut self, limit: u64) -> HashMap<u32, u64> {
        let has_threads = |pid| self.threads.contains_key(&pid);
        let mut ended: Vec<_> =
            self.ended.extract_if(.., |&mut (pid, time)| time < limit && !has_threads(pid)).collect();
        // If a pid was reused, its latest exit counts.
        ended.sort_unstable();
        ended.into_iter().collect()
    }
}
