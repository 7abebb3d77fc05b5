//! Pseudo probes: `.pseudo_probe` and `.pseudo_probe_desc`.
//!
//! Records state no sizes, so the section is skimmed once for where each starts. Only the records of
//! sampled code are then decoded.
//!
//! ```text
//! record = u64 GUID, uleb probes, uleb inlinees, probe*, (uleb call-site index, record)*
//! probe  = uleb index, byte kind and flags, (sleb address delta | u64 value), [uleb discriminator]
//! ```

use anyhow::{Context, Result};
use foldhash::HashMap;
use gimli::{EndianSlice, LittleEndian, Reader};

use super::{AddressMap, CodeAddress, leb128};
use crate::error::BinaryError;
use crate::guid::Guid;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const KIND: u8 = 0x0f;
/// Not a probe: its value is the hash of the symbol that the record's addresses count from.
const SENTINEL: u8 = 0x20;
const HAS_DISCRIMINATOR: u8 = 0x40;
const IS_DELTA: u8 = 0x80;

#[derive(Clone, Copy)]
pub struct ProbeSection<'a> {
    pub(super) records: &'a [u8],
    pub(super) descriptors: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Descriptor<'a> {
    pub name: &'a [u8],
    /// Of the function's control-flow graph.
    pub checksum: u64,
}

/// A top-level record: the probes of one symbol's code.
#[derive(Clone, Copy, Debug)]
pub struct RecordId {
    offset: usize,
    pub function: Guid,
    pub anchor: Anchor,
}

/// What a record's addresses count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// The symbol whose name has this hash.
    Symbol(Guid),
    /// Before LLVM 16, each address is a distance from the previous probe's, even across records. These are the
    /// link-time addresses of the probe before the record and of the record's first probe.
    Absolute { before: u64, first: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Block,
    IndirectCall,
    DirectCall,
}

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub address: CodeAddress,
    pub instance: u32,
    pub index: u32,
    pub discriminator: u32,
    pub kind: ProbeKind,
}

/// A function, or one inlined copy of it.
#[derive(Clone, Copy, Debug)]
pub struct ProbeInstance {
    pub function: Guid,
    pub parent: Option<u32>,
    /// The index of the call probe in the parent.
    pub site: u32,
}

#[derive(Debug, Default)]
pub struct ProbeRecord {
    /// In preorder.
    pub instances: Vec<ProbeInstance>,
    /// Those of one instance are adjacent.
    pub probes: Vec<Probe>,
}

/// The items that are visited in decoding a record.
trait Visitor {
    fn instance(&mut self, _: ProbeInstance) {}
    fn sentinel(&mut self, _symbol: Guid) {}
    fn probe(&mut self, address: u64, is_absolute: bool, probe: Probe);
}

impl<'a> ProbeSection<'a> {
    /// All top-level records, in section order.
    pub fn records(&self) -> Result<Vec<RecordId>> {
        #[derive(Default)]
        struct Skim {
            sentinel: Option<Guid>,
            first: Option<u64>,
            has_absolute: bool,
        }
        impl Visitor for Skim {
            fn sentinel(&mut self, symbol: Guid) {
                self.sentinel = Some(symbol);
            }
            fn probe(&mut self, address: u64, is_absolute: bool, _: Probe) {
                self.first.get_or_insert(address);
                self.has_absolute |= is_absolute;
            }
        }

        let mut records = Vec::new();
        let (mut bytes, mut address, mut pending) = (Bytes::new(self.records, LittleEndian), 0, Vec::new());
        let mut skim = Skim::default();
        while !bytes.is_empty() {
            let (offset, before) = (self.records.len() - bytes.len(), address);
            let function = Guid(bytes.clone().read_u64().context(BinaryError::DamagedProbes)?);
            walk(&mut bytes, &mut address, &mut pending, &mut skim).context(BinaryError::DamagedProbes)?;
            let anchor = match (skim.sentinel.take(), skim.first.take()) {
                (None, Some(first)) if skim.has_absolute => Anchor::Absolute { before, first },
                (sentinel, _) => Anchor::Symbol(sentinel.unwrap_or(function)),
            };
            records.push(RecordId { offset, function, anchor });
        }
        Ok(records)
    }

    /// Decodes a record whose symbol is at the link-time `symbol_address`.
    pub fn decode(&self, record: RecordId, symbol_address: u64, address_map: &AddressMap) -> ProbeRecord {
        struct Collect<'l>(ProbeRecord, &'l AddressMap);
        impl Visitor for Collect<'_> {
            fn instance(&mut self, instance: ProbeInstance) {
                self.0.instances.push(instance);
            }
            fn probe(&mut self, address: u64, _: bool, probe: Probe) {
                self.0.probes.push(Probe { address: self.1.code_address(address), ..probe });
            }
        }

        let mut address = if let Anchor::Absolute { before, .. } = record.anchor { before } else { symbol_address };
        let mut collect = Collect(ProbeRecord::default(), address_map);
        let mut bytes = Bytes::new(&self.records[record.offset..], LittleEndian);
        // The record was parsed once when it was listed, so this fails only if the file has changed, which the job then
        // reports.
        _ = walk(&mut bytes, &mut address, &mut Vec::new(), &mut collect);
        collect.0
    }

    /// The first descriptor of each function.
    pub fn descriptors(&self) -> Result<HashMap<Guid, Descriptor<'a>>> {
        let read = |bytes: &mut Bytes<'a>| -> gimli::Result<_> {
            let (function, checksum, length) = (Guid(bytes.read_u64()?), bytes.read_u64()?, leb128::unsigned(bytes)?);
            Ok((function, Descriptor { name: bytes.split(length as usize)?.slice(), checksum }))
        };
        let (mut descriptors, mut bytes) = (HashMap::default(), Bytes::new(self.descriptors, LittleEndian));
        while !bytes.is_empty() {
            let (function, descriptor) = read(&mut bytes).context(BinaryError::DamagedProbes)?;
            descriptors.entry(function).or_insert(descriptor);
        }
        Ok(descriptors)
    }
}

/// Walks one top-level record. `pending` holds the open instances and how many inlinees each has left.
#[inline]
fn walk(
    bytes: &mut Bytes<'_>,
    address: &mut u64,
    pending: &mut Vec<(u32, u64)>,
    visitor: &mut impl Visitor,
) -> gimli::Result<()> {
    let (mut parent, mut site) = (None, 0);
    for instance in 0.. {
        visitor.instance(ProbeInstance { function: Guid(bytes.read_u64()?), parent, site });
        let probes = leb128::unsigned(bytes)?;
        pending.push((instance, leb128::unsigned(bytes)?));
        for _ in 0..probes {
            let (index, flags) = (leb128::unsigned(bytes)? as u32, bytes.read_u8()?);
            let is_absolute = flags & IS_DELTA == 0;
            let value =
                if is_absolute { bytes.read_u64()? } else { address.wrapping_add_signed(bytes.read_sleb128()?) };
            let discriminator = if flags & HAS_DISCRIMINATOR != 0 { leb128::unsigned(bytes)? as u32 } else { 0 };
            if flags & SENTINEL != 0 {
                visitor.sentinel(Guid(value));
                continue;
            }
            let kind = match flags & KIND {
                0 => ProbeKind::Block,
                1 => ProbeKind::IndirectCall,
                _ => ProbeKind::DirectCall,
            };
            *address = value;
            visitor.probe(
                value,
                is_absolute,
                Probe { address: CodeAddress::OUTSIDE, instance, index, discriminator, kind },
            );
        }
        while pending.pop_if(|(_, left)| *left == 0).is_some() {}
        let Some((enclosing, left)) = pending.last_mut() else { break };
        *left -= 1;
        (parent, site) = (Some(*enclosing), leb128::unsigned(bytes)? as u32);
    }
    Ok(())
}
