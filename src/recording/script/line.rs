//! Tells what one line is, without looking at its neighbours.

use bstr::ByteSlice;

use super::columns::{self, Columns};
use super::{branches, numbers, task_records};

/// perf indents a frame with a tab. Once that has become spaces, the address still ends past this column.
const MIN_FRAME_WIDTH: usize = 20;

pub(super) enum Line<'a> {
    Blank,
    /// A comment, or a record other than a sample.
    Remark,
    Count(u64),
    Frame(Frame<'a>),
    /// An indented address: a sample of its own, unless branches without columns follow.
    Address(Frame<'a>),
    /// The first or only line of a sample, and its branches.
    Columns(Columns<'a>, Option<&'a [u8]>),
    /// Branches with nothing before them.
    Branches(&'a [u8]),
    DamagedBranches,
    /// Source lines, a bare command name, or perf's own messages.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub address: u64,
    /// The symbol and the object, if printed.
    pub details: &'a [u8],
}

impl<'a> Line<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Self {
        let text = line.trim_ascii_start();
        let indent = line.len() - text.len();
        match text.first() {
            None => return Self::Blank,
            Some(b'#') => return Self::Remark,
            Some(_) => {}
        }
        let frame = numbers::leading_hex(text)
            .filter(|(_, details)| indent > 0 && details.first().is_none_or(u8::is_ascii_whitespace))
            .map(|(address, details)| Frame { address, details: details.trim_ascii() });
        let is_indented_as_frame = |frame: &Frame<'_>| {
            line[0] == b'\t' || line.trim_ascii_end().len() - frame.details.len() >= MIN_FRAME_WIDTH
        };
        match frame {
            Some(frame) if frame.details.is_empty() && is_indented_as_frame(&frame) => Self::Frame(frame),
            _ => Self::parse_columns(line, frame.map(|frame| (frame, is_indented_as_frame(&frame)))),
        }
    }

    /// `frame` is the line read as a frame, and whether it is indented as one.
    fn parse_columns(line: &'a [u8], frame: Option<(Frame<'a>, bool)>) -> Self {
        if let Some(start) = branches::find(line) {
            let (before, branches) = line.split_at(start);
            return if before.trim_ascii().is_empty() {
                Self::Branches(branches)
            } else {
                Self::Columns(columns::parse(before, true), Some(branches))
            };
        }
        if let Some((frame, true)) = frame.filter(|(frame, _)| line[0] == b'\t' || !frame.details.ends_with(b":")) {
            return Self::Frame(frame);
        }
        if let Some(count) = numbers::decimal(line.strip_suffix(b"\r").unwrap_or(line)) {
            return Self::Count(count);
        }
        if line.contains_str(task_records::PREFIX) {
            return Self::Remark;
        }
        if line.contains_str("/0x") || numbers::strip_0x(line.trim_ascii_start()).is_some() {
            return Self::DamagedBranches;
        }
        let columns = columns::parse(line, false);
        let is_sample = columns.task.is_some() || columns.period.is_some() || columns.has_time;
        // perf ends a column with a space, but not the address.
        let is_padded = line.strip_suffix(b"\r").unwrap_or(line).ends_with(b" ");
        match frame {
            Some((frame, _)) if frame.details.is_empty() && !(is_sample && is_padded) => Self::Address(frame),
            Some((frame, _)) if !is_sample && columns.event.is_none() => Self::Address(frame),
            _ if is_sample || columns.ip.is_some() || (columns.event.is_some() && is_padded) => {
                Self::Columns(columns, None)
            }
            _ => Self::Unknown,
        }
    }
}
