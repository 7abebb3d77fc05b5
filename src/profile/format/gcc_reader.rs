//! Reads the file that [`gcc`](super::gcc) describes. Like GCC, it ignores the lengths that sections state, which
//! other writers get wrong.

use anyhow::{Context, Result, bail, ensure};

use super::Format;
use super::allowance::{Allowance, Meter, cost};
use super::binary::section;
use super::draft::{Contents, Draft, Extent, Extras, Parsed, Place};
use super::gcc::{FUNCTIONS, MODULES, NAMES, SUMMARY, UNKNOWN_FILE, WORKING_SET, WORKING_SET_STEPS};
use crate::collections::add_saturating;
use crate::compiler::gcc::{self, GcovVersion};
use crate::profile::summary::{Percentile, Summary};
use crate::profile::{Frame, Header, Item, Location, NameId, Names, Traits, TreeKind};

pub(super) fn read<C: Contents>(file: &[u8], version: GcovVersion) -> Result<Parsed<C>> {
    ensure!(u32::try_from(file.len()).is_ok(), "it is larger than 4 GiB");
    let mut input = Reader { rest: file, version };
    let (mut extents, mut left) = (Vec::new(), file.len());
    let mut end_section = |kind, input: &Reader<'_>| {
        extents.push(Extent::uncompressed(kind, left - input.rest.len()));
        left = input.rest.len();
    };
    input.bytes(12)?;
    end_section(section::HEADER, &input);
    let mut summary = None;
    if version == GcovVersion::V3 {
        summary = input.summary()?;
        end_section(section::SUMMARY, &input);
    }
    let allowance = Allowance::for_file(file.len());
    let (names, ids) = allowance.metered(|meter| input.names(meter))?;
    end_section(section::NAMES, &input);
    let draft = allowance.metered(|meter| input.functions(&ids, meter))?;
    input.section(MODULES, "list of modules")?;
    ensure!(input.word()? == 0, "it lists modules, which GCC refuses");
    end_section(section::FUNCTIONS, &input);
    // Others write it in every version.
    if version == GcovVersion::V1 || !input.rest.is_empty() {
        input.section(WORKING_SET, "working set")?;
        input.bytes(12 * WORKING_SET_STEPS as usize)?;
        end_section(section::SUMMARY, &input);
    }
    ensure!(input.rest.is_empty(), "more follows its last section");
    Ok(Parsed {
        drafts: vec![draft],
        tree_kind: TreeKind::Nested,
        traits: Traits { for_gcc: true, gcov_version: Some(version), ..Traits::default() },
        names,
        format: Format::Gcc(version),
        extents,
        extras: Extras { summary, ..Extras::default() },
    })
}

struct Reader<'a> {
    rest: &'a [u8],
    version: GcovVersion,
}

impl<'a> Reader<'a> {
    /// `None` if it has another number of percentiles than ours.
    fn summary(&mut self) -> Result<Option<Summary>> {
        ensure!(self.word()? == SUMMARY, "it has no summary");
        let [sum, max_count, max_head] = [self.counter()?, self.counter()?, self.counter()?];
        let [records, functions] = [self.counter()?, self.counter()?];
        let mut percentiles = Vec::new();
        for _ in 0..self.counter()? {
            percentiles.push(Percentile { cutoff: self.word()?, min_count: self.counter()?, records: self.counter()? });
        }
        let summary = |percentiles| Summary { sum, max_count, max_head, records, functions, percentiles };
        Ok(percentiles.try_into().ok().map(summary))
    }

    /// With the id of each by its index.
    fn names(&mut self, meter: &Meter<'_>) -> Result<(Names, Vec<NameId>)> {
        self.section(NAMES, "names")?;
        let (mut files, mut texts) = (Vec::new(), Vec::new());
        for _ in 0..if self.version.has_files() { self.word()? } else { 0 } {
            files.push(self.string()?);
        }
        for _ in 0..self.word()? {
            let symbol = self.string()?;
            let file = match if self.version.has_files() { self.word()? } else { UNKNOWN_FILE } {
                UNKNOWN_FILE => &[][..],
                index => files.get(index as usize).context("a name's file is not in the list")?,
            };
            meter.spend(cost::NAME + cost::UNPACKED_BYTE * (symbol.len() + file.len()) as u64)?;
            texts.push(gcc::with_file(symbol, file));
        }
        Ok(Names::intern(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    }

    fn functions<C: Contents>(&mut self, ids: &[NameId], meter: &Meter<'_>) -> Result<Draft<C>> {
        let name = |index: u64| ids.get(usize::try_from(index).ok()?).copied();
        let name = |index| name(index).context("a name is not in the list");
        self.section(FUNCTIONS, "functions")?;
        let mut draft = Draft::<C>::default();
        // How many functions are left, and then how many inlined calls in each open one.
        let mut left = vec![self.word()?];
        while let Some(count) = left.last_mut() {
            draft.contents.reach(section::FUNCTIONS, self.rest.len());
            let Some(fewer) = count.checked_sub(1) else {
                left.pop();
                let total = draft.header().map_or(0, |header| header.total);
                draft.close_to(left.len().saturating_sub(1));
                draft.header().into_iter().for_each(|caller| add_saturating(&mut caller.total, total));
                continue;
            };
            *count = fewer;
            let before = self.rest;
            let (site, head) = if left.len() > 1 { (self.location()?, 0) } else { (Location::default(), self.head()?) };
            let frame = Frame { site, name: name(self.word()?.into())? };
            let place = if left.len() > 1 { draft.inlinee(frame) } else { Place::top_level(frame.name) };
            let (locations, inlined_calls, mut total) = (self.word()?, self.word()?, 0);
            draft.open(place, Header { head, ..Header::default() });
            for _ in 0..locations {
                let (location, targets, count) = (self.location()?, self.word()?, self.count()?);
                draft.add(location, Item::Record, count);
                add_saturating(&mut total, count);
                for _ in 0..targets {
                    // The kind of histogram, of which there is one.
                    self.word()?;
                    draft.add(location, Item::Call(name(self.counter()?)?), self.count()?);
                }
            }
            meter.spend(cost::NODE + cost::ENTRY * ((before.len() - self.rest.len()) / 16) as u64)?;
            draft.header().into_iter().for_each(|header| header.total = total);
            left.push(inlined_calls);
        }
        Ok(draft)
    }

    /// Version 3 also has the time of the first call, which is not kept.
    fn head(&mut self) -> Result<u64> {
        let head = self.count()?;
        self.bytes(if self.version == GcovVersion::V3 { 8 } else { 0 })?;
        Ok(head)
    }

    fn section(&mut self, tag: u32, name: &str) -> Result<()> {
        ensure!(self.word()? == tag, "it has no {name}");
        self.word().map(drop)
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        let length = (self.word()? as usize).saturating_mul(if self.version == GcovVersion::V1 { 4 } else { 1 });
        let bytes = self.bytes(length)?;
        match memchr::memchr(0, bytes) {
            None if !bytes.is_empty() => bail!("a name has no end"),
            end => Ok(&bytes[..end.unwrap_or(0)]),
        }
    }

    fn location(&mut self) -> Result<Location> {
        self.word().map(|word| Location { offset: word >> 16, discriminator: word & 0xffff })
    }

    fn count(&mut self) -> Result<u64> {
        Some(self.counter()?).filter(|&count| i64::try_from(count).is_ok()).context("a count is negative")
    }

    fn counter(&mut self) -> Result<u64> {
        Ok(u64::from(self.word()?) | u64::from(self.word()?) << 32)
    }

    fn word(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.bytes(4)?.try_into()?))
    }

    fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).context("it ends early")
    }
}
