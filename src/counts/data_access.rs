//! Sampled loads of C++ vtables, which tell the compiler the types behind virtual calls.

use std::path::Path;

use anyhow::Result;

use super::placement::Identity;
use crate::binary::{Binary, CodeAddress};
use crate::recording;

#[derive(Clone, Copy, Debug)]
pub struct VtableLoad<'a> {
    pub instruction: CodeAddress,
    pub vtable: &'a [u8],
    pub count: u64,
}

/// Reads the text of `perf report -D`, and keeps the binary's loads from its own vtables.
pub fn vtable_loads<'a>(binary: &Binary<'a>, trace: &Path, pid: Option<u32>) -> Result<Vec<VtableLoad<'a>>> {
    let (identity, vtables, address_map) = (Identity::of(binary), binary.vtables(), &binary.code.address_map);
    let accesses = recording::read_data_accesses(trace, pid)?;
    let loads = accesses.iter().filter_map(|access| {
        // The loader moves all segments by one distance, so the mapping of the code places the data too.
        let bias = access.mapping.as_ref().map_or(Some(0), |mapping| identity.bias_of(mapping))?;
        let (instruction, data) =
            (address_map.code_address(access.ip.wrapping_sub(bias)), access.data.wrapping_sub(bias));
        let (range, vtable) = &vtables[vtables.partition_point(|(range, _)| range.start <= data).checked_sub(1)?];
        let is_load = range.contains(&data) && instruction != CodeAddress::OUTSIDE;
        is_load.then_some(VtableLoad { instruction, vtable, count: access.count })
    });
    Ok(loads.collect())
}
