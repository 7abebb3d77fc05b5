//! The serial part of reading text: cuts it between samples, and follows the mapping lines.

use std::mem;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use memchr::memmem::Finder;

use super::line::Line;
use super::{MAX_FRAMES, MAX_SAMPLE_LENGTH, build_ids, check_is_text, task_records};
use crate::error::RecordingError;
use crate::recording::ReadOptions;
use crate::recording::input::Block;
use crate::recording::pipeline::Framer;
use crate::recording::timeline::{Fallback, Timeline, TimelineBuilder};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Chunk {
    pub text: Block,
    /// Of the text's start in the input.
    pub position: u64,
    pub timeline: Timeline,
    pub is_last: bool,
}

pub(super) struct TextFramer {
    builder: TimelineBuilder,
    record_finder: Finder<'static>,
    build_id: Option<String>,
    has_started: bool,
    position: u64,
    /// The text after the last cut.
    unfinished: Vec<u8>,
    ready: Option<Chunk>,
    pub lost_samples: u64,
}

impl TextFramer {
    pub fn new(options: ReadOptions<'_>) -> Self {
        Self {
            builder: TimelineBuilder::new(Fallback::to(options.pid)),
            record_finder: Finder::new(task_records::PREFIX),
            build_id: options.build_id.map(str::to_owned),
            has_started: false,
            position: 0,
            unfinished: Vec::new(),
            ready: None,
            lost_samples: 0,
        }
    }

    fn follow_records(&mut self, text: &[u8]) {
        let mut searched = 0;
        while let Some(found) = self.record_finder.find(&text[searched..]) {
            let start = searched + found;
            searched = text[start..].find_byte(b'\n').map_or(text.len(), |length| start + length);
            let line_start = text[..start].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            if text[line_start..].trim_ascii_start().starts_with(b"#") {
                continue;
            }
            let record = &text[start..searched];
            match task_records::parse(record) {
                Some(record) if record.maps_data => {}
                Some(record) => self.builder.apply(self.position + start as u64, &record.change),
                None => {
                    self.lost_samples =
                        self.lost_samples.saturating_add(task_records::lost_samples(record).unwrap_or(0));
                }
            }
        }
    }
}

impl Framer for TextFramer {
    type Chunk = Chunk;

    fn feed(&mut self, block: Option<Block>) -> Result<()> {
        let is_last = block.is_none();
        let mut text = block.unwrap_or_default();
        if !mem::replace(&mut self.has_started, true) {
            check_is_text(&text)?;
            if self.build_id.is_none() {
                build_ids::require_none(&text)?;
            }
            if text.starts_with(BYTE_ORDER_MARK) {
                text.keep(BYTE_ORDER_MARK.len()..text.len());
            }
        }
        text.prepend(&self.unfinished);
        if let Some(wanted) = &self.build_id {
            let whole_lines = |text: &[u8]| text.rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            let new_lines = whole_lines(&self.unfinished)..if is_last { text.len() } else { whole_lines(&text) };
            build_ids::select(&mut text[new_lines], wanted);
        }
        let cut = if is_last { text.len() } else { last_sample_boundary(&text) };
        ensure!(text.len() - cut <= MAX_SAMPLE_LENGTH, RecordingError::EndlessSample { limit: MAX_SAMPLE_LENGTH });
        text[cut..].clone_into(&mut self.unfinished);
        text.keep(0..cut);

        self.follow_records(&text);
        self.ready = Some(Chunk { text, position: self.position, timeline: self.builder.timeline.clone(), is_last });
        self.position += cut as u64;
        Ok(())
    }

    fn next_chunk(&mut self) -> Option<Chunk> {
        self.ready.take()
    }

    fn block_of(chunk: &Chunk) -> Option<&Block> {
        Some(&chunk.text)
    }
}

/// The last place where no sample is under way, whatever comes after `text`; 0 if there is none.
fn last_sample_boundary(text: &[u8]) -> usize {
    let mut boundary = None;
    let mut addresses = 0;
    let mut end = text.rfind_byte(b'\n').map_or(0, |newline| newline + 1);
    while end > 0 {
        let start = text[..end - 1].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        match (Line::parse(&text[start..end]).0, boundary) {
            // A count belongs to the sample after it.
            (Line::Count(_), _) => return start,
            (Line::Blank, None) => boundary = Some(end),
            (Line::Blank | Line::Remark | Line::Unknown, Some(_)) | (Line::Unknown | Line::Frame(_), None) => {}
            (_, Some(boundary)) => return boundary,
            (Line::Branches(_) | Line::Columns(_, Some(_)) | Line::DamagedBranches | Line::SymbolicBranches, None) => {
                return end;
            }
            (Line::Columns(_, None) | Line::Remark, None) => boundary = Some(start),
            (Line::Address(_), None) => {
                addresses += 1;
                if addresses > MAX_FRAMES {
                    return end;
                }
            }
        }
        end = start;
    }
    boundary.unwrap_or(0)
}
