//! What the loaded binary holds that never changes: read-only data, and pointers that the loader fills in.

use std::sync::OnceLock;

use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian, Object, ObjectKind, ObjectSection, SymbolIndex, elf};

use super::elf::Elf;
use super::{Architecture, Binary};

/// Constant memory by link-time address. For a kernel module it is empty.
pub struct Image<'b, 'a> {
    binary: &'b Binary<'a>,
    /// In address order.
    sections: Vec<(u64, &'a [u8])>,
    relocations: OnceLock<Vec<(u64, Relocation)>>,
}

/// What a pointer points to once the binary is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee<'a> {
    /// A link-time address.
    Own(u64),
    /// A symbol of another object.
    Imported(&'a [u8]),
}

#[derive(Clone, Copy)]
enum Relocation {
    Relative(u64),
    Symbol(SymbolIndex),
    Other,
}

impl<'b, 'a> Image<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        let file = &binary.elf.file;
        let constant = file.sections().filter(|section| {
            let flags = section.elf_section_header().sh_flags(LittleEndian);
            let is_sealed = section.name_bytes().is_ok_and(|name| name.starts_with(b".data.rel.ro") || name == b".got");
            flags.contains(elf::SHF_ALLOC) && (is_sealed || !flags.contains(elf::SHF_WRITE))
        });
        let loaded = constant.filter(|_| file.kind() != ObjectKind::Relocatable);
        let mut sections: Vec<_> =
            loaded.filter_map(|section| Some((section.address(), section.data().ok()?))).collect();
        sections.sort_by_key(|&(address, bytes)| (address, bytes.len()));
        Self { binary, sections, relocations: OnceLock::new() }
    }

    /// The bytes from `address` to the end of its section, before relocation.
    pub fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        let index = self.sections.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        let (start, bytes) = self.sections[index];
        bytes.get((address - start) as usize..).filter(|rest| !rest.is_empty())
    }

    /// The unsigned number of `size` bytes, at most 8, at `address`.
    pub fn number(&self, address: u64, size: usize) -> Option<u64> {
        let mut number = [0; 8];
        number[..size].copy_from_slice(self.bytes_from(address)?.get(..size)?);
        Some(u64::from_le_bytes(number))
    }

    /// The pointer at `address`, if it is constant or a slot for an imported function.
    pub fn pointer(&self, address: u64) -> Option<Pointee<'a>> {
        let relocations = self.relocations.get_or_init(|| self.read_relocations());
        let Ok(index) = relocations.binary_search_by_key(&address, |&(place, _)| place) else {
            // Packed relative relocations leave the link-time address in place.
            return self.number(address, 8).map(Pointee::Own);
        };
        match relocations[index].1 {
            Relocation::Relative(target) => self.bytes_from(address).map(|_| Pointee::Own(target)),
            Relocation::Symbol(index) => {
                let table = self.binary.elf.file.elf_dynamic_symbol_table();
                let symbol = table.symbol(index).ok()?;
                match symbol.st_value.get(LittleEndian) {
                    0 => table.symbol_name(LittleEndian, symbol).ok().map(Pointee::Imported),
                    value => Some(Pointee::Own(value)),
                }
            }
            Relocation::Other => None,
        }
    }

    fn read_relocations(&self) -> Vec<(u64, Relocation)> {
        let linking = &self.binary.code.architecture.conventions().linking;
        let read = |entry: &elf::Rela64<LittleEndian>| {
            let relocation = match entry.r_type(LittleEndian, false) {
                kind if kind == linking.relative => Relocation::Relative(entry.r_addend(LittleEndian) as u64),
                kind if linking.slots.contains(&kind) => {
                    Relocation::Symbol(SymbolIndex(entry.r_sym(LittleEndian, false) as _))
                }
                _ => Relocation::Other,
            };
            (entry.r_offset(LittleEndian), relocation)
        };
        let mut relocations: Vec<_> =
            dynamic_relocations(&self.binary.elf, &[".rela.dyn", ".rela.plt"]).map(read).collect();
        relocations.sort_by_key(|&(place, _)| place);
        relocations
    }
}

/// The slots that the loader fills with the address of one of the file's own functions, each with that address.
pub(super) fn own_slots(elf: &Elf<'_>, architecture: Architecture) -> impl Iterator<Item = (u64, u64)> {
    // A program calls its own functions directly, and may have millions of other relocations.
    let is_program = elf.file.section_by_name(".interp").is_some();
    let sections: &[_] = if is_program { &[".rela.plt"] } else { &[".rela.dyn", ".rela.plt"] };
    let kinds = architecture.conventions().linking.slots;
    let slots = dynamic_relocations(elf, sections).filter(move |it| kinds.contains(&it.r_type(LittleEndian, false)));
    slots.filter_map(|slot| {
        let index = SymbolIndex(slot.r_sym(LittleEndian, false) as _);
        let symbol = elf.file.elf_dynamic_symbol_table().symbol(index).ok()?;
        let is_own = symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LittleEndian);
        is_own.then(|| (slot.r_offset(LittleEndian), symbol.st_value(LittleEndian)))
    })
}

fn dynamic_relocations<'a>(elf: &Elf<'a>, sections: &[&str]) -> impl Iterator<Item = &'a elf::Rela64<LittleEndian>> {
    sections.iter().flat_map(|name| {
        let header = elf.file.section_by_name(name).map(|section| section.elf_section_header());
        let entries = header.and_then(|header| header.rela(LittleEndian, elf.file.data()).ok()?);
        entries.map_or(&[][..], |(entries, _)| entries)
    })
}
