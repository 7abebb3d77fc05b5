//! Where a finding lies in the code and in the source.

use anyhow::Result;
use serde::Serialize;

use super::compare::{Branch, Function};
use crate::binary::{Binary, CodeAddress, SourceFrame};
use crate::report::common::code::{address, function_name};

#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// The function whose machine code it lies in.
    pub function: String,
    pub address: String,
    /// `FILE:LINE` of the innermost frame that has a line.
    pub source: Option<String>,
    /// Innermost first.
    pub frames: Vec<SourceFrame>,
}

/// An address whose place in the source is to be looked up.
pub(super) struct Site {
    entry: CodeAddress,
    address: CodeAddress,
    /// Many instructions have no line. The first of these that has one stands in.
    nearest: Vec<CodeAddress>,
    wants_inlinees: bool,
}

impl Site {
    pub fn of_function(function: &Function) -> Self {
        Self { entry: function.entry, address: function.entry, nearest: vec![function.entry], wants_inlinees: false }
    }

    pub fn of_block(binary: &Binary<'_>, function: &Function, block: usize) -> Self {
        let nearest = instructions(binary, function, block).chain([function.entry]).collect();
        Self { entry: function.entry, address: function.blocks[block].range.start, nearest, wants_inlinees: true }
    }

    pub fn of_branch(binary: &Binary<'_>, function: &Function, branch: &Branch) -> Self {
        let mut nearest: Vec<_> =
            instructions(binary, function, branch.block).filter(|&it| it <= branch.address).collect();
        nearest.reverse();
        nearest.extend(branch.successors.iter().flat_map(|&block| instructions(binary, function, block)));
        nearest.push(function.entry);
        Self { entry: function.entry, address: branch.address, nearest, wants_inlinees: true }
    }
}

fn instructions(binary: &Binary<'_>, function: &Function, block: usize) -> impl Iterator<Item = CodeAddress> {
    binary.code.instructions_in(function.blocks[block].range.clone()).map(|instruction| instruction.address)
}

/// One for each of the `sites`.
pub(super) fn places(binary: &Binary<'_>, sites: &[Site]) -> Result<Vec<Place>> {
    let candidates: Vec<_> = sites.iter().flat_map(|site| &site.nearest).copied().collect();
    let lines = binary.source_places(&candidates)?;
    let with_line = |site: &Site| *site.nearest.iter().find(|&it| lines.contains_key(it)).unwrap_or(&site.address);
    let frames = binary.source_frames(&sites.iter().map(with_line).collect::<Vec<_>>())?;
    let place = |(site, mut frames): (&Site, Vec<SourceFrame>)| {
        frames.drain(..if site.wants_inlinees { 0 } else { frames.len().saturating_sub(1) });
        Place {
            function: function_name(&binary.code, site.entry),
            address: address(&binary.code, site.address),
            source: frames.iter().find_map(SourceFrame::place),
            frames,
        }
    };
    Ok(sites.iter().zip(frames).map(place).collect())
}
