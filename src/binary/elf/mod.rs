//! One ELF file: its sections, decompressed and relocated.

pub(super) mod module;

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use object::read::elf::{ElfFile64, ElfSection64, SectionHeader, Sym};
use object::{
    CompressedData, CompressionFormat, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol,
    SectionIndex, SymbolIndex,
};
use object::{Relocation, RelocationKind, RelocationTarget};
use rayon::prelude::*;

use crate::error::{BinaryError, FileError};
use crate::storage::{self, FileId, Storage};

/// Zlib packs at most 1032 to 1; real debug sections are nearer 5 to 1.
const MAX_COMPRESSION_RATIO: u64 = 2000;
/// A section that claims a higher ratio gets its memory bit by bit as it is unpacked, since a refused allocation ends
/// the program.
const TRUSTED_COMPRESSION_RATIO: u64 = 16;

pub(super) type Section<'a, 'file> = ElfSection64<'a, 'file, LittleEndian>;

pub(super) struct Elf<'a> {
    pub path: PathBuf,
    pub file: ElfFile64<'a, LittleEndian>,
    pub storage: &'a Storage,
    id: FileId,
    /// For a relocatable file, the address given to each section; else empty.
    placed_at: Vec<u64>,
}

/// A field in a module's code that the loader fills in.
pub(super) struct CodeRelocation {
    pub place: u64,
    /// The symbol's address plus the addend, if the symbol is in the module's lasting code.
    pub value: Option<u64>,
}

impl<'a> Elf<'a> {
    pub fn open(storage: &'a Storage, path: &Path) -> Result<Self> {
        let (bytes, id) =
            storage.read_with_id(path).map_err(|error| anyhow!(FileError::Unreadable { path: path.into(), error }))?;
        match bytes {
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => {}
            [0x7f, b'E', b'L', b'F', _, _, ..] => {
                bail!(BinaryError::UnsupportedClass { path: path.into() })
            }
            [b'P', b'E', b'R', b'F', ..] => bail!(BinaryError::IsRecording { path: path.into() }),
            [b'#', b'!', ..] => bail!(BinaryError::IsScript { path: path.into() }),
            _ if storage::is_compressed(bytes) => bail!(BinaryError::Compressed { path: path.into() }),
            _ => bail!(BinaryError::NotElf { path: path.into() }),
        }
        let file = ElfFile64::parse(bytes)
            .map_err(|error| anyhow!(BinaryError::Damaged { path: path.into(), detail: error.to_string() }))?;
        let placed_at = if file.kind() == ObjectKind::Relocatable { module::place_sections(&file) } else { Vec::new() };
        Ok(Self { path: path.to_owned(), file, storage, id, placed_at })
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.file.build_id().ok().flatten().filter(|id| !id.is_empty())
    }

    pub fn has_dwarf(&self) -> bool {
        self.find(".debug_info").is_some()
    }

    /// A debug file has only the headers of the code sections.
    pub fn holds_code(&self) -> bool {
        self.code_sections().any(|(_, section)| section.file_range().is_some())
    }

    pub fn has_sections(&self) -> bool {
        self.file.sections().next().is_some()
    }

    /// The bytes of a section that is loaded. Without section headers, it is one of the debug file's.
    pub fn loaded_bytes(&self, section: &Section<'a, '_>) -> Option<&'a [u8]> {
        if self.has_sections() {
            return section.data().ok();
        }
        self.file.segments().find_map(|segment| segment.data_range(section.address(), section.size()).ok()?)
    }

    pub fn symbol_count(&self) -> usize {
        self.file.elf_symbol_table().len()
    }

    pub fn symbol_address(&self, name: &[u8]) -> Option<u64> {
        let table = self.file.elf_symbol_table();
        let strings = self.file.section_by_index(table.string_section()).ok()?.data().ok()?;
        // Names are compared in the string table itself, which saves finding the end of each one.
        let is_named = |at: usize| strings.get(at..).and_then(|text| text.strip_prefix(name)?.first()) == Some(&0);
        let symbol = table.symbols().par_iter().with_min_len(1 << 14).find_first(|symbol| {
            !symbol.is_undefined(LittleEndian) && is_named(symbol.st_name(LittleEndian) as usize)
        })?;
        Some(symbol.st_value(LittleEndian))
    }

    pub fn symbols_starting_with(&self, prefix: &'static [u8]) -> impl Iterator<Item = (Range<u64>, &'a [u8])> {
        self.file.symbols().filter(|symbol| symbol.is_definition()).filter_map(move |symbol| {
            let name = symbol.name_bytes().ok().filter(|name| name.starts_with(prefix))?;
            Some((symbol.address()..symbol.address().saturating_add(symbol.size()), name))
        })
    }

    /// The executable sections that have an address, with that address.
    pub fn code_sections(&self) -> impl Iterator<Item = (u64, Section<'a, '_>)> {
        let sections = self.file.sections().filter(is_code);
        sections
            .map(|section| (section.address().wrapping_add(self.placement(section.index())), section))
            .filter(|&(address, _)| address != 0 || self.placed_at.is_empty())
    }

    /// The relocations of a module's code, in address order. A linked file has none.
    pub fn code_relocations(&self) -> Vec<CodeRelocation> {
        let target_of = |relocation: Relocation| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let (value, is_placed) = self.value_of(index, relocation.addend()).ok()?;
            is_placed.then_some(value)
        };
        let mut all = Vec::new();
        for (address, section) in self.code_sections().filter(|_| !self.placed_at.is_empty()) {
            all.extend(section.relocations().map(|(offset, relocation)| CodeRelocation {
                place: address.wrapping_add(offset),
                value: target_of(relocation),
            }));
        }
        all.sort_by_key(|relocation| relocation.place);
        all
    }

    /// A symbol's address plus `addend`, and whether its section was given a place.
    fn value_of(&self, symbol: SymbolIndex, addend: i64) -> Result<(u64, bool)> {
        let symbol = self.file.symbol_by_index(symbol)?;
        let base = symbol.section_index().map_or(0, |section| self.placement(section));
        Ok((base.wrapping_add(symbol.address()).wrapping_add_signed(addend), base != 0))
    }

    /// What to add to a symbol's value to get its address.
    pub fn placement(&self, section: SectionIndex) -> u64 {
        self.placed_at.get(section.0).copied().unwrap_or(0)
    }

    /// The contents of a section; empty if there is none.
    pub fn section(&self, name: &str) -> Result<&'a [u8]> {
        let Some(section) = self.find(name) else { return Ok(&[]) };
        self.contents(&section).with_context(|| format!("cannot read section {name} of {}", self.path.display()))
    }

    /// The contents of each section of a type, except the empty ones.
    pub fn sections_of_type(&self, wanted: u32) -> Result<Vec<&'a [u8]>> {
        let is_wanted = |section: &Section<'a, '_>| section.elf_section_header().sh_type(LittleEndian).0 == wanted;
        let contents = self.file.sections().filter(|it| is_wanted(it) && it.size() > 0).map(|it| self.contents(&it));
        contents.collect::<Result<_>>().with_context(|| format!("cannot read a section of {}", self.path.display()))
    }

    /// GCC gives each type unit a section of the same name as the main one. Those are in groups, and when objcopy
    /// dissolves the groups to make a `.dwo` file, they still lack the flag that excludes the main one from links.
    fn find(&self, name: &str) -> Option<Section<'a, '_>> {
        let is_named = |found: &str| found == name || found.strip_prefix(".z") == name.strip_prefix('.');
        let sections = self.file.sections().filter(|section| section.name().is_ok_and(is_named));
        sections.filter(|section| section.file_range().is_some_and(|(_, size)| size > 0)).max_by_key(|section| {
            let flags = section.elf_section_header().sh_flags(LittleEndian);
            (!flags.contains(object::elf::SHF_GROUP), flags.contains(object::elf::SHF_EXCLUDE), section.size())
        })
    }

    fn contents(&self, section: &Section<'a, '_>) -> Result<&'a [u8]> {
        let packed = section.compressed_data()?;
        let mut relocations = section.relocations().filter(|_| !self.placed_at.is_empty()).peekable();
        if packed.format == CompressionFormat::None && relocations.peek().is_none() {
            return Ok(packed.data);
        }
        self.storage.section(self.id, section.index().0, || self.relocated(unpack(packed)?, relocations))
    }

    fn relocated(&self, mut bytes: Vec<u8>, relocations: impl Iterator<Item = (u64, Relocation)>) -> Result<Vec<u8>> {
        for (offset, relocation) in relocations.filter(|(_, relocation)| relocation.kind() == RelocationKind::Absolute)
        {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let (value, _) = self.value_of(index, relocation.addend())?;
            let width = usize::from(relocation.size() / 8).min(8);
            let field = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..width));
            field.context("a relocation lies outside it")?.copy_from_slice(&value.to_le_bytes()[..width]);
        }
        Ok(bytes)
    }
}

fn unpack(CompressedData { format, data, uncompressed_size: size }: CompressedData<'_>) -> Result<Vec<u8>> {
    ensure!(size / MAX_COMPRESSION_RATIO <= data.len() as u64, "it claims to unpack to {size} bytes");
    let trusted = size.min(TRUSTED_COMPRESSION_RATIO * data.len() as u64);
    let mut bytes = Vec::with_capacity(trusted as usize);
    let length = match format {
        CompressionFormat::None => data.take(size).read_to_end(&mut bytes)?,
        CompressionFormat::Zlib => flate2::bufread::ZlibDecoder::new(data).take(size).read_to_end(&mut bytes)?,
        // Unpacking in one go spares a copy.
        CompressionFormat::Zstandard if trusted == size => {
            zstd::bulk::Decompressor::new()?.decompress_to_buffer(data, &mut bytes)?
        }
        CompressionFormat::Zstandard => zstd::Decoder::with_buffer(data)?.take(size).read_to_end(&mut bytes)?,
        _ => bail!("its compression is neither zlib nor zstd"),
    };
    ensure!(length as u64 == size, "it claims to unpack to {size} bytes, but has {length}");
    Ok(bytes)
}

fn is_code(section: &Section<'_, '_>) -> bool {
    let flags = section.elf_section_header().sh_flags(LittleEndian);
    flags.contains(object::elf::SHF_EXECINSTR | object::elf::SHF_ALLOC)
}
