//! Partial counts: a file of unrounded counts, to be added to others later. `docs/reference/fleet.md` gives the format.

use std::io::Read;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use gimli::leb128;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use super::scale::Scale;
use super::{BinaryCounts, Counts, Edge, EdgeCount, RawCounts, SampleStats};
use crate::binary::{Binary, CodeAddress};
use crate::collections::NodeId;
use crate::error::{CountsError, FileError};
use crate::hex::Hex;

const MAGIC: &[u8] = b"profgen counts ";
const VERSION: u32 = 1;

/// Real files unpack to about five times their size.
const MAX_COMPRESSION_RATIO: u64 = 1000;

/// A sample has at most 8,192 frames, and as many branches that can each add one.
const MAX_STACK_DEPTH: u32 = 20_000;

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

#[derive(Serialize, Deserialize)]
struct Header {
    /// The build id, or a hash of the code.
    build: String,
    samples: SampleStats,
    /// The events that a count of 1 stands for, and the shortest sampling period.
    scale: Option<(NonZeroU64, NonZeroU64)>,
}

pub fn encode(binaries: &[Binary<'_>], totals: Vec<BinaryCounts>) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    for (binary, BinaryCounts { counts, stats }) in binaries.iter().zip(totals) {
        let (build, groups) = (build_of(binary), counts.into_groups());
        let scale = groups[1].scale.map(|scale| (scale.unit, scale.shortest_period));
        let header = serde_json::to_vec(&Header { build, samples: stats, scale })?;
        for field in [header, encode_counts(binary, &groups[0])?, encode_counts(binary, &groups[1])?] {
            leb128::write::unsigned(&mut plain, field.len() as u64)?;
            plain.extend(field);
        }
    }
    let mut encoder = zstd::Encoder::new([MAGIC, format!("{VERSION}\n").as_bytes()].concat(), 1)?;
    encoder.include_checksum(true)?;
    std::io::Write::write_all(&mut encoder, &plain)?;
    Ok(encoder.finish()?)
}

fn encode_counts(binary: &Binary<'_>, counts: &Counts<()>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut put = |number: u64| leb128::write::unsigned(&mut bytes, number).map(drop);
    let address = |code| {
        if code == CodeAddress::OUTSIDE { 0 } else { binary.code.address_map.link_address(code).wrapping_add(1) }
    };
    put(counts.edges.len() as u64)?;
    for edge in &counts.edges {
        put(matches!(edge, Edge::Branch { .. }).into())?;
        edge.ends().into_iter().try_for_each(|end| put(address(end)))?;
    }
    for stack in (0..counts.stacks.node_count()).map(NodeId::new) {
        if stack != NodeId::ROOT {
            put(counts.stacks.parent(stack).index() as u64)?;
            put(address(counts.stacks.label(stack)))?;
        }
        let edge_counts = counts.under(stack);
        put(edge_counts.len() as u64)?;
        let mut previous = 0;
        for counted in edge_counts {
            put(u64::from(counted.edge - previous))?;
            put(counted.count)?;
            previous = counted.edge;
        }
    }
    Ok(bytes)
}

/// Adds the counts in the files at `paths` to the totals of their binaries.
pub fn add(paths: &[std::path::PathBuf], binaries: &[Binary<'_>], totals: &mut [BinaryCounts]) -> Result<()> {
    let builds: Vec<_> = if paths.is_empty() { Vec::new() } else { binaries.iter().map(build_of).collect() };
    for path in paths {
        let damaged = || CountsError::Damaged { path: path.clone() };
        let plain = unpack(path, damaged)?;
        let sections = split_sections(&plain).with_context(damaged)?;
        for ((binary, build), total) in binaries.iter().zip(&builds).zip(totals.iter_mut()) {
            let Some((header, bodies)) = sections.iter().find(|(header, _)| header.build == *build) else {
                let theirs: Vec<_> = sections.iter().map(|(header, _)| header.build.as_str()).collect();
                bail!(CountsError::OtherBuild {
                    path: path.clone(),
                    saved_builds: theirs.into_iter().map(String::from).collect(),
                    binary: binary.path().into(),
                    build: build.clone()
                });
            };
            let [untimed, timed] = bodies.map(|body| decode_counts(body, binary).with_context(damaged));
            let scale = header.scale.map(|(unit, shortest_period)| Scale { unit, shortest_period });
            total.stats.add(header.samples.clone(), path)?;
            total.counts.add(vec![untimed?, RawCounts { scale, ..timed? }]);
        }
    }
    Ok(())
}

fn unpack(path: &Path, damaged: impl Fn() -> CountsError) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| anyhow!(FileError::Unreadable { path: path.into(), error }))?;
    let rest = bytes.strip_prefix(MAGIC).with_context(|| CountsError::NotSavedCounts { path: path.into() })?;
    let (version, packed) = rest.split_once_str("\n").with_context(&damaged)?;
    let version: NonZeroU32 = version.to_str_lossy().parse().ok().with_context(&damaged)?;
    ensure!(version.get() <= VERSION, CountsError::NewerVersion { path: path.into() });
    let (mut plain, limit) = (Vec::new(), MAX_COMPRESSION_RATIO * packed.len() as u64);
    zstd::Decoder::with_buffer(packed)?.take(limit).read_to_end(&mut plain).with_context(&damaged)?;
    ensure!((plain.len() as u64) < limit, damaged());
    Ok(plain)
}

fn split_sections(plain: &[u8]) -> Result<Vec<(Header, [Bytes<'_>; 2])>> {
    use gimli::Reader;
    let (mut bytes, mut sections) = (Bytes::new(plain, gimli::LittleEndian), Vec::new());
    while !bytes.is_empty() {
        let mut field = || bytes.read_uleb128().and_then(|length| bytes.split(length as usize));
        sections.push((serde_json::from_slice(field()?.slice())?, [field()?, field()?]));
    }
    Ok(sections)
}

fn decode_counts(mut bytes: Bytes<'_>, binary: &Binary<'_>) -> Result<RawCounts> {
    let address = |number: u64| match number.checked_sub(1).map(|address| binary.code.address_map.code_address(address))
    {
        Some(CodeAddress::OUTSIDE) => Err(anyhow!("an address is not in the binary")),
        code => Ok(code.unwrap_or(CodeAddress::OUTSIDE)),
    };
    let number = leb128::read::unsigned;
    let mut raw = RawCounts::default();
    for _ in 0..number(&mut bytes)? {
        let (is_branch, start, end) =
            (number(&mut bytes)? == 1, address(number(&mut bytes)?)?, address(number(&mut bytes)?)?);
        ensure!(is_branch || (start <= end && end != CodeAddress::OUTSIDE), "a range runs backwards");
        raw.edges.push(if is_branch {
            Edge::Branch { from: start, to: end }
        } else {
            Edge::Range { first: start, last: end }
        });
    }
    let (mut edge_counts, mut depths) = (Vec::new(), vec![0]);
    loop {
        let mut edge = 0u64;
        for _ in 0..number(&mut bytes)? {
            edge = edge.saturating_add(number(&mut bytes)?);
            ensure!(edge < raw.edges.len() as u64, "a count has no edge");
            edge_counts.push(EdgeCount { edge: edge as u32, count: number(&mut bytes)? });
        }
        raw.by_stack.push(edge_counts.drain(..));
        if bytes.is_empty() {
            return Ok(raw);
        }
        let (parent, call) = (number(&mut bytes)? as usize, address(number(&mut bytes)?)?);
        ensure!(parent < raw.by_stack.len(), "a stack has no parent");
        ensure!(depths[parent] < MAX_STACK_DEPTH, "a stack is over {MAX_STACK_DEPTH} calls deep");
        depths.push(depths[parent] + 1);
        ensure!(raw.stacks.child(NodeId::new(parent), call).index() == raw.by_stack.len(), "a stack is repeated");
    }
}

fn build_of(binary: &Binary<'_>) -> String {
    if let Some(id) = binary.build_id {
        return Hex(id).to_string();
    }
    let mut hash = Md5::new();
    for section in &binary.code.sections {
        hash.update(binary.code.address_map.link_address(section.range.start).to_le_bytes());
        hash.update(binary.code.bytes(section.range.clone()));
    }
    format!("code-{}", Hex(&hash.finalize()))
}
