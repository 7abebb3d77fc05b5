//! Reads the raw and the extensible binary format.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::bufread::ZlibDecoder;
use rayon::prelude::*;

use super::Format;
use super::allowance::{Allowance, Meter, cost};
use super::binary::{Cursor, EXTENSIBLE_MAGIC, RAW_MAGIC, READABLE_VERSIONS, VERSION, flag, section};
use super::draft::{Contents, Draft, Extent, Extras, Parsed, Place};
use crate::collections::add_saturating;
use crate::guid::Guid;
use crate::profile::summary::Summary;
use crate::profile::{Attributes, Frame, Hashed, Header, Item, Location, NameId, Names, Traits, TreeKind};

/// The most that the sections of a file may hold together, uncompressed.
const MAX_CONTENTS: u64 = u32::MAX as u64;
/// The limit is generous: LLVM writes seven or eight sections.
const MAX_SECTIONS: u64 = 64;
/// About this many bytes of functions are read as one task.
const CHUNK_SIZE: usize = 1 << 16;

/// `bytes` follow the magic number.
pub fn read_raw<C: Contents>(bytes: &[u8]) -> Result<Parsed<C>> {
    ensure!(bytes.len() as u64 <= MAX_CONTENTS, "it is larger than 4 GiB");
    let mut input = Cursor(bytes);
    check_version(&mut input)?;
    let after_header = input.0.len();
    let summary = read_summary(&mut input)?;
    let after_summary = input.0.len();
    let allowance = Allowance::for_file(bytes.len());
    let (names, ids) = allowance.metered(|meter| read_names(&mut input, 0, meter))?;
    let extents = vec![
        Extent::uncompressed(section::HEADER, RAW_MAGIC.len() + bytes.len() - after_header),
        Extent::uncompressed(section::SUMMARY, after_header - after_summary),
        Extent::uncompressed(section::NAMES, after_summary - input.0.len()),
        Extent::uncompressed(section::FUNCTIONS, input.0.len()),
    ];
    let places = ids.iter().map(|&name| Place::top_level(name)).collect();
    let tables = Tables { tree_kind: TreeKind::Nested, vtables: false, ids, places, callers: Draft::default() };
    let (draft, read) = allowance.metered(|meter| tables.functions(input.0, meter))?;
    // Only this count reveals a file that was truncated between two functions.
    ensure!(read >= summary.functions, "it has {read} of its {} functions", summary.functions);
    Ok(Parsed {
        extras: Extras { summary: Some(summary), ..Extras::default() },
        drafts: vec![draft],
        tree_kind: TreeKind::Nested,
        traits: Traits::default(),
        names,
        format: Format::Binary,
        extents,
    })
}

pub fn read_extensible<C: Contents>(file: &[u8]) -> Result<Parsed<C>> {
    let allowance = Allowance::for_file(file.len());
    let (sections, extents) = read_sections(file, &allowance)?;
    let all = |kind| sections.iter().filter(move |section| section.kind == kind);
    let summary = all(section::SUMMARY).next().context("it has no summary")?;
    let tree_kind = if summary.has(flag::SUMMARY_CONTEXTS) { TreeKind::Contexts } else { TreeKind::Nested };
    let traits = Traits {
        probes: all(section::METADATA).any(|metadata| metadata.has(flag::METADATA_CHECKSUMS)),
        flow_sensitive: summary.has(flag::SUMMARY_FLOW_SENSITIVE),
        preinlined: summary.has(flag::SUMMARY_PREINLINED),
        ..Traits::default()
    };
    let stated = summary.read(read_summary)?;
    let name_table = all(section::NAMES).next().context("it has no name table")?;
    let (names, ids) =
        allowance.metered(|meter| name_table.read(|input| read_names(input, name_table.flags, meter)))?;

    let mut callers = Draft::<C>::default();
    let places = match tree_kind {
        TreeKind::Nested => ids.iter().map(|&name| Place::top_level(name)).collect(),
        TreeKind::Contexts => {
            let table = all(section::CONTEXTS).next().context("it has no context table")?;
            allowance.metered(|meter| table.read(|input| read_contexts(input, &ids, &mut callers, meter)))?
        }
    };
    let mut tables = Tables { tree_kind, vtables: summary.has(flag::SUMMARY_VTABLES), ids, places, callers };

    // The split layout has two sections of functions, each after its own table of offsets.
    let (mut chunks, mut offsets) = (Vec::new(), Vec::new());
    for section in &sections {
        if section.kind == section::OFFSETS && !section.bytes.is_empty() {
            offsets =
                allowance.metered(|meter| section.read(|input| input.list(|input| tables.offset(input, meter))))?;
        } else if section.kind == section::FUNCTIONS {
            cut_at_offsets(&section.bytes, std::mem::take(&mut offsets), &mut chunks)?;
        }
    }
    let read_metadata = |section| allowance.metered(|meter| tables.metadata(section, meter));
    let read_functions = |chunk| allowance.metered(|meter| Ok(tables.functions(chunk, meter)?.0));
    let (metadata, functions) = rayon::join(
        || all(section::METADATA).map(read_metadata).collect::<Vec<_>>(),
        || chunks.into_par_iter().map(read_functions).collect::<Vec<_>>(),
    );
    // Metadata are read as bodies without counts. They go first, and so set the attributes.
    let drafts = [Ok(tables.callers)].into_iter().chain(metadata).chain(functions).collect::<Result<_>>()?;
    let symbol_list = all(section::SYMBOL_LIST).map(|list| &*list.bytes).collect::<Vec<_>>().concat();
    allowance.spend(cost::NAME * memchr::memchr_iter(0, &symbol_list).count() as u64)?;
    let extras = Extras { symbol_list, partial: summary.has(flag::SUMMARY_PARTIAL), summary: Some(stated) };
    Ok(Parsed { drafts, tree_kind, traits, names, format: Format::ExtBinary, extents, extras })
}

struct Section<'a> {
    kind: u64,
    flags: u64,
    bytes: Cow<'a, [u8]>,
}

impl Section<'_> {
    fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// Runs `read`, which must use up the section.
    fn read<T>(&self, read: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
        let mut input = Cursor(&self.bytes);
        let result = read(&mut input)?;
        input.finish()?;
        Ok(result)
    }
}

fn read_sections<'a>(file: &'a [u8], allowance: &Allowance) -> Result<(Vec<Section<'a>>, Vec<Extent>)> {
    let mut input = Cursor(&file[EXTENSIBLE_MAGIC.len()..]);
    check_version(&mut input)?;
    let count = input.word()?;
    ensure!(count <= MAX_SECTIONS, "it claims {count} sections");
    let (mut stored, mut extents, mut contents) = (Vec::new(), Vec::new(), 0u64);
    for _ in 0..count {
        let (kind, flags, offset, size) = (input.word()?, input.word()?, input.word()?, input.word()?);
        let bytes = file.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
        let mut bytes = Cursor(bytes.context("a section lies beyond the end of the file")?);
        let plain_size = (flags & flag::COMPRESSED != 0 && size > 0).then(|| bytes.number()).transpose()?;
        if plain_size.is_some() {
            ensure!(bytes.number()? == bytes.0.len() as u64, "a compressed section has the wrong size");
        }
        add_saturating(&mut contents, plain_size.unwrap_or(size));
        stored.push((kind, flags, bytes.0, plain_size));
        extents.push(Extent { kind, stored: size as usize, plain: plain_size.unwrap_or(size) as usize });
    }
    extents.insert(0, Extent::uncompressed(section::HEADER, file.len() - input.0.len()));
    ensure!(contents <= MAX_CONTENTS, "its sections claim more than the limit of 4 GiB");
    allowance.spend(cost::UNPACKED_BYTE * contents)?;
    let unpack = |(kind, flags, bytes, plain_size)| {
        Ok(Section {
            kind,
            flags,
            bytes: match plain_size {
                Some(size) => inflate(bytes, size)?.into(),
                None => Cow::Borrowed(bytes),
            },
        })
    };
    Ok((stored.into_par_iter().map(unpack).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?, extents))
}

/// The caller has checked that `size` is within the allowance.
fn inflate(packed: &[u8], size: u64) -> Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(size as usize + 1);
    ZlibDecoder::new(packed).take(size + 1).read_to_end(&mut plain).context("a section does not decompress")?;
    ensure!(plain.len() as u64 == size, "a section decompresses to the wrong size");
    Ok(plain)
}

fn check_version(input: &mut Cursor) -> Result<()> {
    let version = input.number()?;
    ensure!(READABLE_VERSIONS.contains(&version), "its version is {version}, not {VERSION}");
    Ok(())
}

fn read_summary(input: &mut Cursor) -> Result<Summary> {
    Summary::read(|| input.number())
}

/// The names, and the id of each in the file's order.
fn read_names(input: &mut Cursor, flags: u64, meter: &Meter) -> Result<(Names, Vec<NameId>)> {
    if flags & (flag::NAMES_MD5 | flag::NAMES_FIXED_LENGTH) == 0 {
        return Ok(Names::intern(&input.list(|input| meter.spend(cost::NAME).and_then(|()| input.string()))?));
    }
    let hash = if flags & flag::NAMES_FIXED_LENGTH != 0 { Cursor::word } else { Cursor::number };
    let hashes = input.list(|input| meter.spend(cost::NAME).and_then(|()| hash(input).map(Guid)))?;
    Ok(Names::intern_hashes(&hashes, Hashed { unique_suffixes: flags & flag::NAMES_UNIQUE_SUFFIXES != 0 }))
}

fn read_contexts(
    input: &mut Cursor,
    ids: &[NameId],
    callers: &mut Draft<impl Contents>,
    meter: &Meter,
) -> Result<Vec<Place>> {
    // Contexts are sorted, so most of each is known from the one before.
    let mut previous: Vec<(Frame, Place)> = Vec::new();
    input.list(|input| {
        let (mut site, mut place, left) = (Location::default(), None, input.0.len());
        for depth in 0..input.small_number()? as usize {
            let frame = Frame { site, name: input.element_of(ids)? };
            if previous.get(depth).is_none_or(|known| known.0 != frame) {
                meter.spend(cost::NODE)?;
                previous.truncate(depth);
                previous
                    .push((frame, place.map_or(Place::top_level(frame.name), |caller| callers.callee(caller, frame))));
            }
            (site, place) = (input.location()?, Some(previous[depth].1));
        }
        meter.spend(cost::ENTRY)?;
        let place = place.context("a context is empty")?;
        callers.contents.charge(section::CONTEXTS, place, left - input.0.len());
        Ok(place)
    })
}

fn cut_at_offsets<'a>(functions: &'a [u8], mut offsets: Vec<u32>, chunks: &mut Vec<&'a [u8]>) -> Result<()> {
    offsets.par_sort_unstable();
    let mut start = 0;
    for offset in offsets.into_iter().map(|offset| offset as usize) {
        ensure!(offset < functions.len(), "a function lies outside its section");
        if offset >= start + CHUNK_SIZE {
            chunks.push(&functions[start..offset]);
            start = offset;
        }
    }
    chunks.push(&functions[start..]);
    Ok(())
}

/// What the indices in functions and metadata refer to.
struct Tables<C> {
    tree_kind: TreeKind,
    vtables: bool,
    ids: Vec<NameId>,
    /// Where each top-level profile belongs, by context index, or by name index if the profile is nested.
    places: Vec<Place>,
    /// The draft that `places` lie in.
    callers: Draft<C>,
}

impl<C: Contents> Tables<C> {
    /// Reads an entry of the table of offsets.
    fn offset(&mut self, input: &mut Cursor, meter: &Meter) -> Result<u32> {
        meter.spend(cost::ENTRY)?;
        let left = input.0.len();
        let (place, offset) = (input.element_of(&self.places)?, input.small_number()?);
        self.callers.contents.charge(section::OFFSETS, place, left - input.0.len());
        Ok(offset)
    }

    /// The draft, and the number of top-level profiles in it.
    fn functions(&self, bytes: &[u8], meter: &Meter) -> Result<(Draft<C>, u64)> {
        let (mut input, mut draft, mut count) = (Cursor(bytes), self.callers.extending(), 0);
        draft.contents.reach(section::FUNCTIONS, input.0.len());
        while !input.0.is_empty() {
            let mut head = input.number()?;
            let start = |input: &mut Cursor, draft: &mut Draft<C>, place| {
                meter.spend(cost::NODE)?;
                draft.open(
                    place,
                    Header { total: input.number()?, head: std::mem::take(&mut head), ..Header::default() },
                );
                for _ in 0..input.number()? {
                    let location = input.location()?;
                    meter.spend(cost::ENTRY)?;
                    draft.add(location, Item::Record, input.number()?);
                    self.named_counts(input, draft, location, Item::Call, meter)?;
                }
                input.number()
            };
            self.tree(section::FUNCTIONS, &mut input, &mut draft, start, |input, draft| {
                for _ in 0..if self.vtables { input.number()? } else { 0 } {
                    let location = input.location()?;
                    self.named_counts(input, draft, location, Item::Vtable, meter)?;
                }
                Ok(())
            })?;
            count += 1;
        }
        Ok((draft, count))
    }

    fn metadata(&self, section: &Section, meter: &Meter) -> Result<Draft<C>> {
        let (mut input, mut draft) = (Cursor(&section.bytes), self.callers.extending());
        draft.is_metadata = true;
        draft.contents.reach(section::METADATA, input.0.len());
        let start = |input: &mut Cursor, draft: &mut Draft<C>, place| {
            meter.spend(cost::NODE)?;
            let checksum = if section.has(flag::METADATA_CHECKSUMS) { input.number()? } else { 0 };
            let attributes =
                Attributes(if section.has(flag::METADATA_ATTRIBUTES) { input.small_number()? } else { 0 });
            draft.open(place, Header { checksum, attributes, ..Header::default() });
            if self.tree_kind == TreeKind::Nested { input.number() } else { Ok(0) }
        };
        while !input.0.is_empty() {
            self.tree(section::METADATA, &mut input, &mut draft, start, |_, _| Ok(()))?;
        }
        Ok(draft)
    }

    /// Reads a top-level profile with its inlinees. For each, `start` reads what precedes its inlinees, opens it and
    /// returns their number; `end` reads what follows them.
    fn tree(
        &self,
        section: u64,
        input: &mut Cursor,
        draft: &mut Draft<C>,
        mut start: impl FnMut(&mut Cursor, &mut Draft<C>, Place) -> Result<u64>,
        end: impl Fn(&mut Cursor, &mut Draft<C>) -> Result<()>,
    ) -> Result<()> {
        let place = input.element_of(&self.places)?;
        let (mut unread, mut outer_unread) = (start(input, draft, place)?, Vec::new());
        ensure!(unread == 0 || self.tree_kind == TreeKind::Nested, "a context has inlinees");
        loop {
            if unread > 0 {
                draft.contents.reach(section, input.0.len());
                outer_unread.push(unread - 1);
                let frame = Frame { site: input.location()?, name: input.element_of(&self.ids)? };
                let place = draft.inlinee(frame);
                unread = start(input, draft, place)?;
            } else {
                end(input, draft)?;
                draft.contents.reach(section, input.0.len());
                draft.close_to(outer_unread.len());
                let Some(outer) = outer_unread.pop() else { return Ok(()) };
                unread = outer;
            }
        }
    }

    #[inline]
    fn named_counts(
        &self,
        input: &mut Cursor,
        draft: &mut Draft<C>,
        at: Location,
        item: fn(NameId) -> Item,
        meter: &Meter,
    ) -> Result<()> {
        for _ in 0..input.number()? {
            meter.spend(cost::ENTRY)?;
            draft.add(at, item(input.element_of(&self.ids)?), input.number()?);
        }
        Ok(())
    }
}
