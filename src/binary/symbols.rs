//! The symbols that lie in code.

use object::read::StringTable;
use object::read::elf::Sym;
use object::{LittleEndian, elf};
use rayon::prelude::*;

use super::elf::Elf;
use super::{AddressMap, CodeAddress};

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub address: CodeAddress,
    /// 0 unless the symbol is a function.
    pub function_size: u32,
    /// Neither local nor weak.
    pub is_global: bool,
    name_offset: u32,
}

/// In address order, and at one address in table order.
pub struct Symbols<'a> {
    symbols: Vec<Symbol>,
    strings: StringTable<'a>,
}

impl<'a> Symbols<'a> {
    pub(super) fn of(elf: &Elf<'a>, address_map: &AddressMap) -> Self {
        let table =
            if elf.symbol_count() > 0 { elf.file.elf_symbol_table() } else { elf.file.elf_dynamic_symbol_table() };
        let mut holds_code = vec![false; elf.file.elf_section_table().len()];
        elf.code_sections().for_each(|(_, section)| holds_code[object::ObjectSection::index(&section).0] = true);

        let strings = table.strings();
        let in_code = |(index, symbol): (object::SymbolIndex, &elf::Sym64<LittleEndian>)| {
            let section = table.symbol_section(LittleEndian, symbol, index).ok()??;
            let kind = symbol.st_type();
            // AArch64's `$x` and `$d` mark kinds of content, not places that code enters.
            let is_marker = || symbol.name(LittleEndian, strings).is_ok_and(|name| name.starts_with(b"$"));
            if !*holds_code.get(section.0)? || kind == elf::STT_SECTION || (kind == elf::STT_NOTYPE && is_marker()) {
                return None;
            }
            let address = address_map.code_address(symbol.st_value(LittleEndian).wrapping_add(elf.placement(section)));
            let is_function = kind == elf::STT_FUNC || kind == elf::STT_GNU_IFUNC;
            (address != CodeAddress::OUTSIDE).then(|| Symbol {
                address,
                function_size: if is_function { symbol.st_size(LittleEndian) as u32 } else { 0 },
                is_global: symbol.st_bind() == elf::STB_GLOBAL,
                name_offset: symbol.st_name(LittleEndian),
            })
        };
        let mut symbols: Vec<_> = table.enumerate().filter_map(in_code).collect();
        symbols.par_sort_by_key(|symbol| symbol.address);
        Self { symbols, strings }
    }

    /// Moves each symbol to the address and size, if any, that `place` gives for its address and name.
    pub(super) fn move_functions(&mut self, place: impl Fn(CodeAddress, &[u8]) -> Option<(CodeAddress, u32)> + Sync) {
        let strings = self.strings;
        self.symbols.par_iter_mut().with_min_len(4096).for_each(|symbol| {
            if let Some(moved) = place(symbol.address, strings.get(symbol.name_offset).unwrap_or_default()) {
                (symbol.address, symbol.function_size) = moved;
            }
        });
        self.symbols.sort_by_key(|symbol| symbol.address);
    }

    pub fn all(&self) -> &[Symbol] {
        &self.symbols
    }

    pub fn at(&self, address: CodeAddress) -> &[Symbol] {
        let rest = &self.symbols[self.symbols.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.iter().take_while(|symbol| symbol.address == address).count()]
    }

    pub fn name(&self, symbol: &Symbol) -> &'a [u8] {
        self.strings.get(symbol.name_offset).unwrap_or_default()
    }

    pub fn names_at(&self, address: CodeAddress) -> impl Iterator<Item = &'a [u8]> {
        self.at(address).iter().map(|symbol| self.name(symbol))
    }
}
