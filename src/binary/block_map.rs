//! The block address map, `.llvm_bb_addr_map`: the compiler's own list of each function's basic blocks, and what it
//! believed of them.
//!
//! Records state no sizes, so nothing can be read past one of an unknown version or with an unknown feature.
//!
//! ```text
//! function = u8 version, features, [uleb ranges], range*, [uleb entry count], analysis*
//! range    = u64 address, uleb blocks, block*
//! block    = [uleb id], uleb gap, [uleb calls, uleb distance*], uleb size, uleb flags, [u64 hash]
//! analysis = [uleb frequency], [uleb successors, (uleb id, uleb probability)*]
//! ```

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use gimli::{EndianSlice, LittleEndian, Reader};

use super::{Binary, leb128};
use crate::error::BinaryError;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const SHT_LLVM_BB_ADDR_MAP: u32 = 0x6fff_4c0a;
/// The newest version of the format that we read, which LLVM 22 writes.
const NEWEST_VERSION: u8 = 5;

const ENTRY_COUNT: u16 = 0x01;
const FREQUENCIES: u16 = 0x02;
const PROBABILITIES: u16 = 0x04;
const SEVERAL_RANGES: u16 = 0x08;
const OMITS_BLOCKS: u16 = 0x10;
const CALL_OFFSETS: u16 = 0x20;
const HASHES: u16 = 0x40;
/// Each frequency and probability is followed by its count in the cluster file.
const CLUSTER_COUNTS: u16 = 0x80;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MappedFunction {
    /// The link-time address of the entry.
    pub address: u64,
    /// The compiler's count of its entries. It is also 0 if the compiler had no profile.
    pub entry_count: Option<u64>,
    pub has_frequencies: bool,
    pub has_probabilities: bool,
    /// In the order of each range, and the entry block first. Empty if the compiler was told to omit them.
    pub blocks: Vec<MappedBlock>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MappedBlock {
    /// The compiler's id for the block, which says nothing of its position. A cloned block has the id of its original.
    pub id: u32,
    /// Its link-time addresses. The range may be empty.
    pub addresses: Range<u64>,
    pub flags: BlockFlags,
    /// How often the compiler expected it to run, relative to the function's other blocks.
    pub frequency: u64,
    pub successors: Vec<Successor>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockFlags(pub u8);

impl BlockFlags {
    // The two lowest bits say that the block returns, and that it does so by a tail call.
    pub const LANDING_PAD: Self = Self(0x04);
    pub const MAY_FALL_THROUGH: Self = Self(0x08);
    pub const INDIRECT_JUMP: Self = Self(0x10);

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Successor {
    pub id: u32,
    /// Out of 2^31.
    pub probability: u32,
}

impl Binary<'_> {
    /// The functions of the block address map, in its order; `None` if the binary has no map.
    pub fn block_map(&self) -> Result<Option<Vec<MappedFunction>>> {
        for elf in self.files() {
            let sections = elf.sections_of_type(SHT_LLVM_BB_ADDR_MAP)?;
            if sections.is_empty() {
                continue;
            }
            let mut functions = Vec::new();
            for section in sections {
                read_section(section, &mut functions)
                    .with_context(|| format!("cannot read the block address map of {}", elf.path.display()))?;
            }
            return Ok(Some(functions));
        }
        Ok(None)
    }
}

fn read_section(section: &[u8], functions: &mut Vec<MappedFunction>) -> Result<()> {
    let damaged = |_| anyhow!(BinaryError::DamagedBlockMap);
    let mut bytes = Bytes::new(section, LittleEndian);
    while !bytes.is_empty() {
        let version = bytes.read_u8().map_err(damaged)?;
        ensure!(
            (1..=NEWEST_VERSION).contains(&version),
            BinaryError::UnknownBlockMapVersion { version, newest: NEWEST_VERSION }
        );
        let features = if version < 5 { bytes.read_u8().map(u16::from) } else { bytes.read_u16() }.map_err(damaged)?;
        let unknown = features & !known_features(version);
        ensure!(unknown == 0, BinaryError::UnknownBlockMapFeature { version, feature: unknown });
        functions.push(read_function(&mut bytes, version, features).map_err(damaged)?);
    }
    Ok(())
}

fn known_features(version: u8) -> u16 {
    match version {
        ..=1 => 0,
        2 => CALL_OFFSETS - 1,
        3 => HASHES - 1,
        4 => CLUSTER_COUNTS - 1,
        5.. => 2 * CLUSTER_COUNTS - 1,
    }
}

fn read_function(bytes: &mut Bytes<'_>, version: u8, features: u16) -> gimli::Result<MappedFunction> {
    let has = |feature| features & feature != 0;
    let number_if = |bytes: &mut Bytes<'_>, feature| has(feature).then(|| leb128::unsigned(bytes)).transpose();
    let mut function = MappedFunction {
        has_frequencies: has(FREQUENCIES),
        has_probabilities: has(PROBABILITIES),
        ..MappedFunction::default()
    };
    for range in 0..number_if(bytes, SEVERAL_RANGES)?.unwrap_or(1) {
        let (mut end, block_count) = (bytes.read_u64()?, leb128::unsigned(bytes)?);
        if range == 0 {
            function.address = end;
        }
        for position in 0..if has(OMITS_BLOCKS) { 0 } else { block_count } {
            let id = if version < 2 { position as u32 } else { bytes.read_uleb128_u32()? };
            let start = end.saturating_add(leb128::unsigned(bytes)?);
            // The size counts from the last call.
            end = start;
            for _ in 0..=number_if(bytes, CALL_OFFSETS)?.unwrap_or(0) {
                end = end.saturating_add(leb128::unsigned(bytes)?);
            }
            let flags = BlockFlags(leb128::unsigned(bytes)? as u8);
            bytes.skip(if has(HASHES) { 8 } else { 0 })?;
            function.blocks.push(MappedBlock { id, addresses: start..end, flags, ..MappedBlock::default() });
        }
    }
    function.entry_count = number_if(bytes, ENTRY_COUNT)?;
    for block in &mut function.blocks {
        if let Some(frequency) = number_if(bytes, FREQUENCIES)? {
            block.frequency = frequency;
            number_if(bytes, CLUSTER_COUNTS)?;
        }
        for _ in 0..number_if(bytes, PROBABILITIES)?.unwrap_or(0) {
            block.successors.push(Successor { id: bytes.read_uleb128_u32()?, probability: bytes.read_uleb128_u32()? });
            number_if(bytes, CLUSTER_COUNTS)?;
        }
    }
    Ok(function)
}
