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
    /// The `brstacksym` column, which has no addresses.
    SymbolicBranches,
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
    /// The first line of `text`, and its length without the line feed.
    #[inline(always)]
    pub fn parse(text: &'a [u8]) -> (Self, usize) {
        let indent = numbers::indent(text);
        let address = numbers::leading_hex(&text[indent..])
            .filter(|(_, rest)| indent > 0 && rest.first().is_none_or(u8::is_ascii_whitespace));
        let width = address.map_or(indent, |(_, rest)| text.len() - rest.len());
        let length = match &text[width..] {
            [b'\n', ..] => width,
            rest => rest.find_byte(b'\n').map_or(text.len(), |found| width + found),
        };
        let details = text[width..length].trim_ascii();
        let frame = address.map(|(address, _)| Frame { address, details });
        let is_indented_as_frame = width >= MIN_FRAME_WIDTH || text.first() == Some(&b'\t');
        let line = match (frame, details) {
            (None, []) => Self::Blank,
            (None, [b'#', ..]) => Self::Remark,
            (Some(frame), []) if is_indented_as_frame => Self::Frame(frame),
            _ => Self::parse_columns(&text[..length], frame, is_indented_as_frame),
        };
        (line, length)
    }

    /// `frame` is the line read as a frame, if it can be.
    fn parse_columns(line: &'a [u8], frame: Option<Frame<'a>>, is_indented_as_frame: bool) -> Self {
        if let Some(start) = branches::find(line) {
            let (before, branches) = line.split_at(start);
            return if before.trim_ascii().is_empty() {
                Self::Branches(branches)
            } else {
                Self::Columns(columns::parse(before, true), Some(branches))
            };
        }
        if let Some(frame) = frame.filter(|_| is_indented_as_frame) {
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
        if line.contains_str("/-/") && ["/P/-/", "/M/-/", "/-/-/"].iter().any(|flags| line.contains_str(flags)) {
            return Self::SymbolicBranches;
        }
        let columns = columns::parse(line, false);
        let is_sample = columns.task.is_some() || columns.period.is_some() || columns.has_time;
        // perf ends a column with a space, but not the address.
        let is_padded = line.strip_suffix(b"\r").unwrap_or(line).ends_with(b" ");
        match frame {
            Some(frame) if frame.details.is_empty() && !(is_sample && is_padded) => Self::Address(frame),
            Some(frame) if !is_sample && columns.event.is_none() => Self::Address(frame),
            _ if is_sample || columns.ip.is_some() || (columns.event.is_some() && is_padded) => {
                Self::Columns(columns, None)
            }
            _ => Self::Unknown,
        }
    }
}
