//! Functions, inline frames and lines from DWARF.
//!
//! Only units that cover a wanted address are read. Each is skimmed for its functions while its line table is
//! run, and then the wanted functions are decoded in parallel, so that one huge unit does not serialize the job.

mod cache;
mod declaration;
mod function;
mod lines;
mod origin;
mod places;
mod producer;
mod skim;
mod split;
mod statements;
pub(super) mod twins;
mod units;

use std::num::NonZeroU32;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use gimli::{EndianSlice, LittleEndian};
use rayon::prelude::*;

use super::elf::Elf;
use super::{Binary, Code, CodeAddress, debug_file};
use crate::error::BinaryError;
pub(super) use cache::UnitCache;
pub use declaration::Declaration;
use function::FunctionReader;
pub use places::SourceFrame;
pub use producer::{CompileUnit, Language};
use skim::Skimmer;
use split::SplitFiles;
use statements::Statement;
use units::{UnitIn, Units};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// How much of a function to decode. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The name and address ranges.
    Ranges,
    /// The inlined calls, and which of them each instruction belongs to.
    Scopes,
    /// Each instruction's line and discriminator.
    Lines,
}

/// One out-of-line copy of a function.
#[derive(Clone, Debug)]
pub struct Function<'a> {
    /// The first is where calls enter; the others are parts placed elsewhere.
    pub ranges: Vec<Range<CodeAddress>>,
    /// Whether this is the resuming or destroying part of a coroutine, which goes by the coroutine's name.
    pub is_coroutine_part: bool,
    /// `None` if it is known only from its symbol.
    pub unit: Option<CompileUnit>,
    /// The function itself, then what was inlined into it, in preorder.
    pub scopes: Vec<Scope<'a>>,
    /// One for each scope. They are read only for functions that GCC built, and only at [`Detail::Lines`].
    pub declarations: Vec<Declaration<'a>>,
    /// In address order.
    pub instructions: Vec<SourceInstruction>,
    /// In address order. Only functions with `declarations` have them.
    pub statements: Vec<Statement>,
}

impl<'a> Function<'a> {
    /// The major version of the GCC that compiled it, if one did.
    pub fn gcc(&self) -> Option<u32> {
        self.unit?.compiler.gcc_release()
    }

    pub fn name(&self) -> &'a [u8] {
        self.scopes[0].name
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub name: &'a [u8],
    pub declaration_line: u32,
    /// The scope that this one was inlined into, and where.
    pub parent: Option<u32>,
    /// A number for the unit that declares it, if that is not the unit of the function that it was inlined into.
    pub foreign_unit: Option<NonZeroU32>,
    pub call_line: u32,
    pub call_discriminator: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct SourceInstruction {
    pub address: CodeAddress,
    pub length: u8,
    /// The index of the innermost scope that the instruction belongs to.
    pub scope: u32,
    pub line: u32,
    pub column: u16,
    pub discriminator: u32,
}

/// A `.dwo` file that was not found, and the code that it describes.
#[derive(Debug)]
pub struct MissingFile {
    pub path: PathBuf,
    pub ranges: Vec<Range<CodeAddress>>,
}

#[derive(Debug, Default)]
pub struct Found<'a> {
    pub functions: Vec<Function<'a>>,
    pub missing: Vec<MissingFile>,
    /// Functions that were inlined in the units of `functions`, and whose out-of-line copy the linker discarded.
    pub discarded: Vec<&'a [u8]>,
}

/// The addresses whose functions are asked for.
#[derive(Clone, Copy)]
struct Wanted<'w, 'a> {
    code: &'w Code<'a>,
    addresses: &'w [CodeAddress],
}

impl Wanted<'_, '_> {
    fn overlaps(&self, ranges: &[Range<CodeAddress>]) -> bool {
        ranges.iter().any(|range| {
            let next = self.addresses.get(self.addresses.partition_point(|&address| address < range.start));
            next.is_some_and(|&address| address < range.end)
        })
    }
}

pub(super) fn functions_at<'a>(
    binary: &Binary<'a>,
    elf: &Elf<'a>,
    addresses: &[CodeAddress],
    detail: Detail,
) -> Result<Found<'a>> {
    let units = units_of(binary, elf)?;
    let split_files = SplitFiles::open(binary, elf)?;
    let wanted = Wanted { code: &binary.code, addresses };

    let read_unit = |(index, ranges): (usize, Vec<Range<CodeAddress>>)| -> Result<Found<'a>> {
        let unit = units.get(index)?;
        let mut found = Found::default();
        if unit.unit.dwo_id.is_none() {
            found = read_functions(unit, unit, wanted, detail, &binary.unit_cache)?;
        } else if let Some((split_units, index)) = split_files.find(unit)? {
            found = read_functions(split_units.get(index)?, unit, wanted, detail, &binary.unit_cache)?;
        } else {
            found.missing.push(MissingFile { path: split::file_name(unit)?, ranges });
        }
        elf.storage.release(unit.unit.header.range_from(unit.unit.header.root_offset()..)?.slice());
        Ok(found)
    };
    let by_unit: Vec<_> = units.covering(wanted)?.into_par_iter().with_max_len(1).map(read_unit).collect();

    let mut all = Found::default();
    for found in by_unit {
        let found = found?;
        all.functions.extend(found.functions);
        all.missing.extend(found.missing);
        all.discarded.extend(found.discarded);
    }
    // Some linkers point the discarded and folded copies of a function at the one they keep.
    all.functions.sort_by_key(|function| function.ranges[0].start);
    all.functions.dedup_by_key(|function| function.ranges[0].start);
    Ok(all)
}

fn units_of<'a>(binary: &Binary<'a>, elf: &Elf<'a>) -> Result<Units<'a>> {
    let supplement = debug_file::find_supplement(elf, &binary.options)
        .map_err(|path| BinaryError::DwzFileMissing { dwz_file: path.to_path_buf() })?;
    Units::of_file(elf, supplement.as_ref())
}

/// The wanted functions of `unit`. With split DWARF their lines are those of the `skeleton`.
fn read_functions<'a>(
    unit: UnitIn<'_, 'a>,
    skeleton: UnitIn<'_, 'a>,
    wanted: Wanted<'_, 'a>,
    detail: Detail,
    cache: &UnitCache,
) -> Result<Found<'a>> {
    let skimmer = Skimmer::new(unit.unit);
    let (subprograms, lines) = rayon::join(
        || function::find_subprograms(unit, &cache.subprograms(unit.unit, &skimmer)?, wanted),
        || if detail == Detail::Lines { cache.lines(skeleton.unit, wanted.code) } else { Ok(Arc::default()) },
    );
    let (lines, compile_unit) = (lines?, CompileUnit::of(unit, skeleton)?);
    let (subprograms, discarded) = subprograms?;
    let functions = subprograms.into_par_iter().with_min_len(8).map_init(
        || FunctionReader::new(unit, skeleton, &skimmer, &lines, wanted.code, detail),
        |reader, subprogram| reader.read(subprogram, compile_unit),
    );
    let functions = functions.collect::<Vec<_>>().into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    Ok(Found { functions, discarded, missing: Vec::new() })
}

/// The part of a DWARF range that is code. Linkers point the ranges of discarded code at 0 or -1.
fn code_range(code: &Code<'_>, range: gimli::Range) -> Option<Range<CodeAddress>> {
    let start = code.address_map.code_address(range.begin);
    let last = code.address_map.code_address(range.end.checked_sub(1)?);
    let is_code = start >= code.sections.first()?.range.start && start <= last && last != CodeAddress::OUTSIDE;
    is_code.then(|| start..CodeAddress(last.0 + 1))
}

/// Appends the code among `ranges` to `out`.
fn collect_ranges(
    code: &Code<'_>,
    mut ranges: gimli::RangeIter<Reader<'_>>,
    out: &mut Vec<Range<CodeAddress>>,
) -> Result<()> {
    while let Some(range) = ranges.next()? {
        out.extend(code_range(code, range));
    }
    Ok(())
}
