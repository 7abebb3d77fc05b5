//! Where the binary's code lies: in the file, at link time, and in our compact numbering.

use anyhow::{Result, ensure};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectKind, ObjectSection};

use super::elf::{Elf, module};
use crate::error::BinaryError;

const PAGE: u64 = 4096;

/// The values above this limit are free to serve as markers.
const MAX_CODE_BYTES: u64 = 0xffff_0000;

/// A byte of the binary's executable segments, which are numbered one after another from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeAddress(pub u32);

impl CodeAddress {
    /// Anywhere but in the binary's own code: another object, the kernel, the PLT.
    pub const OUTSIDE: Self = Self(u32::MAX);
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// The link-time address.
    pub address: u64,
    pub file_offset: u64,
    pub size: u64,
}

pub struct AddressMap {
    /// The executable segments in address order, each with its first byte's number.
    executable: Vec<(Segment, CodeAddress)>,
    loaded: Vec<Segment>,
}

impl AddressMap {
    /// The address that stands for the start of a kernel module's memory.
    pub const MODULE_BASE: u64 = module::BASE;

    pub(super) fn of(elf: &Elf<'_>) -> Result<Self> {
        let loads = elf.file.elf_program_headers().iter();
        let loads = loads.filter(|header| header.p_type(LittleEndian) == object::elf::PT_LOAD);
        let segment = |header: &object::elf::ProgramHeader64<LittleEndian>| Segment {
            address: header.p_vaddr(LittleEndian),
            file_offset: header.p_offset(LittleEndian),
            size: header.p_filesz(LittleEndian),
        };
        let loaded = loads.clone().map(segment).collect();
        let mut code: Vec<_> =
            loads.filter(|header| header.p_flags(LittleEndian).contains(object::elf::PF_X)).map(segment).collect();
        if elf.file.kind() == ObjectKind::Relocatable {
            let bounds =
                elf.code_sections().map(|(address, section)| (address, address.saturating_add(section.size())));
            let bounds = bounds.reduce(|all, next| (all.0.min(next.0), all.1.max(next.1)));
            code.extend(bounds.map(|(address, end)| Segment { address, file_offset: 0, size: end - address }));
        }
        code.retain(|segment| segment.size > 0 && segment.address.checked_add(segment.size).is_some());
        code.sort_by_key(|segment| segment.address);

        let has_bytes = !elf.has_sections() || elf.holds_code();
        ensure!(has_bytes && !code.is_empty(), BinaryError::NoCode { path: elf.path.to_path_buf() });
        let mut executable = Vec::new();
        let mut next = 0;
        for segment in code {
            executable.push((segment, CodeAddress(next as u32)));
            // The gap keeps a range from running on into the next segment.
            next = segment.size.saturating_add(next + 1);
            ensure!(next < MAX_CODE_BYTES, BinaryError::TooMuchCode { path: elf.path.to_path_buf() });
        }
        Ok(Self { executable, loaded })
    }

    pub fn executable_segments(&self) -> &[(Segment, CodeAddress)] {
        &self.executable
    }

    /// The page of the first executable segment.
    pub fn preferred_base(&self) -> u64 {
        self.executable[0].0.address / PAGE * PAGE
    }

    /// The first page of a loaded segment that is not page 0.
    pub fn first_loaded_page(&self) -> u64 {
        self.loaded.iter().map(|segment| segment.address / PAGE * PAGE).find(|&page| page != 0).unwrap_or(0)
    }

    /// [`CodeAddress::OUTSIDE`] if no executable segment holds the link-time address.
    #[inline]
    pub fn code_address(&self, address: u64) -> CodeAddress {
        for (segment, start) in &self.executable {
            let offset = address.wrapping_sub(segment.address);
            if offset < segment.size {
                return CodeAddress(start.0 + offset as u32);
            }
        }
        CodeAddress::OUTSIDE
    }

    /// The link-time address of a byte of code.
    pub fn link_address(&self, address: CodeAddress) -> u64 {
        let (segment, start) = self.executable[self.executable.partition_point(|&(_, start)| start <= address) - 1];
        segment.address.wrapping_add(u64::from(address.0 - start.0))
    }
}
