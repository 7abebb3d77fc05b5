//! Where exceptions land, from the call-site tables in `.gcc_except_table`.

use std::ops::Range;

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};

use super::{Binary, CodeAddress, Image};

/// An exception from a call in `calls` goes on at `pad`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub calls: Range<CodeAddress>,
    pub pad: CodeAddress,
}

impl Binary<'_> {
    /// The call sites with a landing pad in the function, or the part of one, that starts at `start`.
    pub fn call_sites(&self, image: &Image<'_, '_>, start: CodeAddress) -> Vec<CallSite> {
        let mut sites = Vec::new();
        if let Some((function, table)) = self.call_frames().exception_table(self.code.address_map.link_address(start)) {
            // A damaged table counts up to the damage.
            read(image, function, table, |calls, pad| {
                let [first, last, pad] =
                    [calls.start, calls.end - 1, pad].map(|at| self.code.address_map.code_address(at));
                sites.push(CallSite { calls: first..CodeAddress(last.0.saturating_add(1)), pad });
            });
        }
        sites
    }
}

fn read(image: &Image<'_, '_>, function: Range<u64>, table: u64, mut add: impl FnMut(Range<u64>, u64)) -> Option<()> {
    let reader = &mut EndianSlice::new(image.bytes_from(table)?, LittleEndian);
    let pads_start = match DwEhPe(reader.read_u8().ok()?) {
        gimli::DW_EH_PE_omit => function.start,
        encoding if encoding.application() == gimli::DW_EH_PE_pcrel => {
            table.wrapping_add(1).wrapping_add(number(reader, encoding)?)
        }
        encoding => number(reader, encoding)?,
    };
    let has_types = DwEhPe(reader.read_u8().ok()?) != gimli::DW_EH_PE_omit;
    if has_types {
        reader.skip_leb128().ok()?;
    }
    let encoding = DwEhPe(reader.read_u8().ok()?);
    let length = reader.read_uleb128().ok()?;
    let reader = &mut reader.split(length as usize).ok()?;
    let mut covered = function.start;
    while !reader.is_empty() {
        let start = function.start.checked_add(number(reader, encoding)?)?;
        let end = start.checked_add(number(reader, encoding)?)?;
        let pad = number(reader, encoding)?;
        reader.skip_leb128().ok()?;
        // In a function that clang has split, the stated length of each part's table includes the tables of the later
        // parts.
        if start < covered || end > function.end {
            break;
        }
        if pad != 0 && start < end {
            add(start..end, pads_start.wrapping_add(pad));
        }
        covered = end;
    }
    Some(())
}

fn number(reader: &mut EndianSlice<'_, LittleEndian>, encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        gimli::DW_EH_PE_uleb128 => reader.read_uleb128().ok(),
        gimli::DW_EH_PE_udata4 => reader.read_u32().ok().map(u64::from),
        gimli::DW_EH_PE_sdata4 => reader.read_i32().ok().map(|number| number as u64),
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => reader.read_u64().ok(),
        _ => None,
    }
}
