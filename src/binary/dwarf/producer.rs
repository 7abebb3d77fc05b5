//! Which compiler made a unit.

use anyhow::Result;
use bstr::ByteSlice;

use super::units::UnitIn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileUnit {
    /// In `.debug_info`.
    offset: usize,
    pub toolchain: Toolchain,
    /// The major version of the GCC that compiled it, if one did.
    pub gcc: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toolchain {
    Rust,
    /// It comes compiled, and never sees a profile.
    RustStandardLibrary,
    Other,
}

impl CompileUnit {
    pub(super) fn of(unit: UnitIn<'_, '_>, skeleton: UnitIn<'_, '_>) -> Result<Self> {
        let root = unit.unit.entry(unit.unit.header.root_offset())?;
        let producer =
            root.attr_value(gimli::DW_AT_producer).map(|value| unit.file.dwarf.attr_string(unit.unit, value));
        let producer = producer.transpose()?.map_or(&[][..], |producer| producer.slice());
        let toolchain = match skeleton.unit.comp_dir {
            _ if !producer.contains_str("rustc version") => Toolchain::Other,
            Some(folder) if folder.starts_with(b"/rustc/") => Toolchain::RustStandardLibrary,
            _ => Toolchain::Rust,
        };
        Ok(Self { offset: skeleton.unit.header.offset().0, toolchain, gcc: release_in(producer) })
    }
}

/// GCC writes `GNU`, the language, its version and its options. The assembler signs in the same way.
fn release_in(producer: &[u8]) -> Option<u32> {
    let rest = producer.strip_prefix(b"GNU ").filter(|rest| !rest.starts_with(b"AS "))?;
    rest.split_str(" ").find_map(|word| word.split_once_str(".")?.0.to_str().ok()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gcc_has_a_release() {
        for (producer, expected) in [
            ("GNU C17 12.2.0 -mtune=generic -g -O2", Some(12)),
            ("GNU C++14 8.5.0 20210514 (Red Hat 8.5.0-4) -g", Some(8)),
            ("GNU GIMPLE 16.2.0", Some(16)),
            ("GNU AS 2.40", None),
            ("Debian clang version 22.1.0", None),
        ] {
            assert_eq!(release_in(producer.as_bytes()), expected, "{producer}");
        }
    }
}
