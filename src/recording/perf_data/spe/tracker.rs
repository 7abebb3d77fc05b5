//! The ordinary records that give a trace its event, its clock and its processes.

use foldhash::HashMap;

use super::buffer::Origin;
use super::clock::Clock;
use crate::recording::perf_data::attribute::{Events, field};
use crate::recording::perf_data::fields::{Fields, word};
use crate::recording::perf_data::records::{Record, kind};
use crate::recording::timeline::Change;

#[derive(Default)]
pub(in super::super) struct Tracker {
    /// `None` unless the recording's trace is from SPE.
    pub event: Option<usize>,
    pub clock: Option<Clock>,
    /// The latest process on each CPU, whose records come in time order.
    running: HashMap<u32, u32>,
}

impl Tracker {
    /// Reads an `AUXTRACE_INFO` record.
    pub fn describe(&mut self, body: &[u8], events: &mut Events) -> Option<()> {
        const ARM_SPE: u32 = 4;
        const FIRST_VERSION_SIZE: usize = 24;
        if Fields(body).u32()? == ARM_SPE {
            // Since perf 6.13, a version and a size come first.
            let event_type = word(body, if body.len() <= FIRST_VERSION_SIZE { 1 } else { 3 })?;
            self.event = events.mark_as_spe(event_type);
        }
        Some(())
    }

    /// Reads an `AUXTRACE` record.
    pub fn origin(&self, body: &[u8], events: &Events, written: u64) -> Option<Origin> {
        let mut fields = Fields(body.get(28..)?);
        let [thread, cpu] = [fields.u32()?, fields.u32()?].map(|id| (id != u32::MAX).then_some(id));
        Some(Origin { event: self.event?, cpu, thread, clock: self.clock.filter(|_| events.have_times()), written })
    }

    /// What a record says about a thread's process or a CPU's. Other samples name their process themselves.
    pub fn change(&mut self, record: &Record<'_>, events: &Events) -> Option<Change> {
        const MISC_SWITCH_OUT: u16 = 1 << 13;
        self.event?;
        let mut fields = Fields(record.body);
        let is_leaving = record.misc & MISC_SWITCH_OUT != 0;
        let pid = match record.kind {
            kind::COMM | kind::FORK => {
                let pid = fields.u32()?;
                fields.bytes(if record.kind == kind::FORK { 4 } else { 0 })?;
                let tid = fields.u32()?;
                return (tid != pid).then_some(Change::Thread { pid, tid });
            }
            kind::ITRACE_START => fields.u32()?,
            kind::SWITCH_CPU_WIDE if is_leaving => fields.u32()?,
            kind::SWITCH | kind::SWITCH_CPU_WIDE if !is_leaving => events.trailing(record.body, field::TID)? as u32,
            _ => return None,
        };
        let cpu = events.trailing(record.body, field::CPU)? as u32;
        (pid != u32::MAX && self.running.insert(cpu, pid) != Some(pid)).then_some(Change::Switch { cpu, pid })
    }
}
