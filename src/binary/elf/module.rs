//! Where the kernel's loader puts the code sections of a module.
//!
//! They follow one another in the file's order, without the init code, which is freed. On AArch64 the file has two
//! placeholders of one byte, often before `.text`, which `module_frob_arch_sections` enlarges to hold stubs.

use bstr::ByteSlice;
use object::read::elf::{ElfFile64, Rela, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, SymbolIndex, elf};

use super::{Section, is_code};
use crate::binary::Architecture;

/// Where a module's memory is taken to start. Not 0, which marks discarded code in DWARF.
pub const BASE: u64 = 0x1_0000;

/// Three instructions.
const STUB_BYTES: u64 = 12;
const CACHE_LINE_BYTES: u64 = 64;

type File<'a> = ElfFile64<'a, LittleEndian>;

/// By section, its address, or 0 if it holds none of the module's lasting code.
pub fn place_sections(file: &File<'_>) -> Vec<u64> {
    let mut placed_at = vec![0; file.elf_section_table().len()];
    let has_stubs =
        Architecture::supported(file.architecture()).is_some_and(|it| it.conventions().linking.has_module_stubs);
    let mut next = BASE;
    let mut allocate = |alignment: u64, size: u64| {
        let start = next.checked_next_multiple_of(alignment.max(1)).unwrap_or(u64::MAX);
        next = start.saturating_add(size);
        start
    };
    for section in file.sections() {
        match section.name_bytes().unwrap_or_default() {
            b".plt" if has_stubs => _ = allocate(CACHE_LINE_BYTES, STUB_BYTES * (call_stubs(file) + 1)),
            b".text.ftrace_trampoline" if has_stubs => _ = allocate(4, STUB_BYTES * ftrace_stubs(file)),
            _ if is_lasting_code(&section) => placed_at[section.index().0] = allocate(section.align(), section.size()),
            _ => {}
        }
    }
    placed_at
}

fn is_lasting_code(section: &Section<'_, '_>) -> bool {
    is_code(section) && !section.name_bytes().is_ok_and(|name| name.starts_with(b".init"))
}

/// For each section, the loader reserves a stub for each distinct call or jump that leaves it.
fn call_stubs(file: &File<'_>) -> u64 {
    let count = |table: Section<'_, '_>| {
        let header = table.elf_section_header();
        let (entries, _) = header.rela(LittleEndian, file.data()).ok()??;
        let code = file.section_by_index(header.info_link(LittleEndian)).ok().filter(is_lasting_code)?;
        let leaving = |entry: &elf::Rela64<LittleEndian>| {
            let (kind, index) = (entry.r_type(LittleEndian, false), entry.r_sym(LittleEndian, false));
            let index = SymbolIndex(index as usize);
            let symbols = file.elf_symbol_table();
            let home = symbols.symbol_section(LittleEndian, symbols.symbol(index).ok()?, index).ok()?;
            let is_branch = kind == elf::R_AARCH64_CALL26 || kind == elf::R_AARCH64_JUMP26;
            (is_branch && home != Some(code.index())).then(|| Destination {
                is_call: kind == elf::R_AARCH64_CALL26,
                symbol: index.0,
                addend: entry.r_addend(LittleEndian),
            })
        };
        Some(stubs_for(entries.iter().map(leaving).collect()))
    };
    file.sections().filter_map(count).sum()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Destination {
    is_call: bool,
    symbol: usize,
    addend: i64,
}

/// `relocations` are `None` where they need no stub. The loader moves the others to the front and sorts them, to find
/// repeats. It leaves the one at which its two cursors meet unsorted, and so may count that one twice.
fn stubs_for(mut relocations: Vec<Option<Destination>>) -> u64 {
    let (mut front, mut back) = (0, relocations.len().saturating_sub(1));
    while front < back {
        match (relocations[front], relocations[back]) {
            (Some(_), _) => front += 1,
            (None, Some(_)) => relocations.swap(front, back),
            (None, None) => back -= 1,
        }
    }
    relocations[..front].sort_unstable();
    relocations.retain(Option::is_some);
    relocations.dedup_by(|next, previous| next == previous && next.is_some_and(|next| next.addend == 0));
    relocations.len() as u64
}

/// Linux 5.5 to 6.1 have a second one, for tracers that want all registers.
fn ftrace_stubs(file: &File<'_>) -> u64 {
    if kernel_release(file).is_some_and(|release| ((5, 5)..=(6, 1)).contains(&release)) { 2 } else { 1 }
}

fn kernel_release(file: &File<'_>) -> Option<(u32, u32)> {
    let mut facts = file.section_by_name(".modinfo")?.data().ok()?.split_str("\0");
    let release = facts.find_map(|fact| fact.strip_prefix(b"vermagic="))?;
    let mut numbers = release.split(|byte| !byte.is_ascii_digit()).map(|digits| digits.to_str().ok()?.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
