//! Sampled loads of C++ vtables, which tell the compiler the types behind virtual calls.

use std::path::Path;

use anyhow::Result;

use super::placement::{FileMatch, Identity};
use crate::binary::{Binary, CodeAddress, Kind};
use crate::recording::{self, Place};

#[derive(Clone, Copy, Debug)]
pub struct VtableLoad<'a> {
    pub instruction: CodeAddress,
    pub vtable: &'a [u8],
    pub count: u64,
}

/// Reads the text of `perf report -D`, and keeps the binary's loads from its own vtables.
pub fn vtable_loads<'a>(binary: &Binary<'a>, trace: &Path, pid: Option<u32>) -> Result<Vec<VtableLoad<'a>>> {
    let (identity, vtables, address_map) = (Identity::of(binary), binary.vtables(), &binary.code.address_map);
    let link_address = |place: &Place| match place {
        Place::Unmapped(address) => Some(*address),
        Place::Mapped { object, file_offset, address } => {
            let is_ours = matches!(identity.match_file(object), FileMatch::SameBuild | FileMatch::Plausible);
            // The recorded copy may have its segments elsewhere in the file.
            let linked = if binary.kind == Kind::Fixed {
                Some(*address)
            } else {
                address_map.address_of_file_offset(*file_offset)
            };
            linked.filter(|_| is_ours)
        }
    };
    let accesses = recording::read_data_accesses(trace, pid)?;
    let loads = accesses.iter().filter_map(|access| {
        let (instruction, data) = (address_map.code_address(link_address(&access.ip)?), link_address(&access.data)?);
        let (range, vtable) = &vtables[vtables.partition_point(|(range, _)| range.start <= data).checked_sub(1)?];
        let is_load = range.contains(&data) && instruction != CodeAddress::OUTSIDE;
        is_load.then_some(VtableLoad { instruction, vtable, count: access.count })
    });
    Ok(loads.collect())
}
