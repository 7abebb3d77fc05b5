//! Reads the text format, cut into chunks at the starts of functions.

use std::hash::BuildHasher;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use rayon::prelude::*;

use super::Format;
use super::binary::section;
use super::draft::{Contents, Draft, Extent, Extras, Parsed, Place};
use crate::collections::Groups;
use crate::error::ProfileError;
use crate::profile::summary::Summary;
use crate::profile::{Attributes, Frame, Header, Item, Location, NameId, Names, Traits, TreeKind};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Starts the first line of a profile that a budget has cut. To LLVM that is a comment.
pub const CUT_MARK: &str = "# cut from:";

/// Contexts in different chunks do not share their callers until they are assembled, so chunks are large.
const CHUNK_SIZES: std::ops::RangeInclusive<usize> = 1 << 16..=1 << 28;

/// The text that is parsed between two calls of `release`.
const PIECE_SIZE: usize = 1 << 22;

/// `release` is told of each piece of `text` that has been read.
pub fn read<C: Contents>(file: &[u8], release: impl Fn(&[u8]) + Sync) -> Result<Parsed<C>> {
    let text = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    ensure!(!text[..text.len().min(1024)].contains(&0), ProfileError::UnknownFormat);
    let first_function = text.lines().find(|line| starts_function(line));
    let tree_kind =
        if first_function.is_some_and(|line| line[0] == b'[') { TreeKind::Contexts } else { TreeKind::Nested };

    let size = (text.len() / (2 * rayon::current_num_threads())).clamp(*CHUNK_SIZES.start(), *CHUNK_SIZES.end());
    let chunks: Vec<_> = cut(text, size).collect();
    let results: Vec<_> = chunks.into_par_iter().map(|chunk| Reader::<C>::read(chunk, tree_kind, &release)).collect();
    let readers = results.into_iter().collect::<Result<Vec<_>, _>>().map_err(|(line, error)| {
        let before = &text[..line.as_ptr().addr() - text.as_ptr().addr()];
        let number = memchr::memchr_iter(b'\n', before).count() + 1;
        anyhow!(
            "line {number} is not valid in a text sample profile: {error}, in {:?}",
            line[..line.len().min(80)].as_bstr()
        )
    })?;

    let traits = Traits {
        probes: readers.iter().any(|reader| reader.traits.probes),
        preinlined: readers.iter().any(|reader| reader.traits.preinlined),
        ..Traits::default()
    };
    let names = readers.iter().flat_map(|reader| (0..reader.names.len()).map(|name| reader.names.get(name)));
    let (names, ids) = Names::intern(&names.collect::<Vec<_>>());
    let mut ids = &ids[..];
    let parts: Vec<_> = readers
        .into_iter()
        .map(|reader| (ids.split_off(..reader.names.len()).unwrap_or_default(), reader.draft))
        .collect();
    let renamed = |(ids, mut draft): (&[NameId], Draft<C>)| {
        draft.rename(ids);
        draft
    };
    let extents = vec![
        Extent::uncompressed(section::HEADER, file.len() - text.len()),
        Extent::uncompressed(section::FUNCTIONS, text.len()),
    ];
    Ok(Parsed {
        extras: Extras { summary: uncut_summary(text), ..Extras::default() },
        drafts: parts.into_par_iter().map(renamed).collect(),
        tree_kind,
        traits,
        names,
        format: Format::Text,
        extents,
    })
}

fn uncut_summary(text: &[u8]) -> Option<Summary> {
    let line =
        text.lines().take_while(|line| !starts_function(line)).find_map(|it| it.strip_prefix(CUT_MARK.as_bytes()))?;
    let numbers: Option<Vec<_>> = line.fields_with(|it| it.is_ascii_whitespace()).map(whole_number).collect();
    Some(Summary::from_brief(numbers?.try_into().ok()?))
}

fn starts_function(line: &[u8]) -> bool {
    line.first().is_some_and(|&first| first != b'#' && !first.is_ascii_whitespace())
}

/// Cuts `text` before the first function after every `size` bytes.
fn cut(mut text: &[u8], size: usize) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let least = size.min(text.len());
        let mut line_starts = memchr::memchr_iter(b'\n', &text[least..]).map(|end| least + end + 1);
        let end = line_starts.find(|&at| starts_function(&text[at..])).unwrap_or(text.len());
        text.split_off(..end).filter(|piece| !piece.is_empty())
    })
}

struct Reader<C> {
    tree_kind: TreeKind,
    traits: Traits,
    draft: Draft<C>,
    /// The names, indexed by the ids in `draft`. They are copied, so that the text can be released.
    names: Groups<u8>,
    ids: HashTable<NameId>,
}

impl<C: Contents> Reader<C> {
    /// An error comes with the line that caused it.
    fn read(chunk: &[u8], tree_kind: TreeKind, release: impl Fn(&[u8])) -> Result<Self, (&[u8], anyhow::Error)> {
        let (traits, draft, names, ids) = Default::default();
        let mut reader = Self { tree_kind, traits, draft, names, ids };
        let mut left = chunk.len();
        reader.draft.contents.reach(section::FUNCTIONS, left);
        for piece in cut(chunk, PIECE_SIZE) {
            for line in piece.lines_with_terminator() {
                left -= line.len();
                let line = line.trim_ascii_end();
                reader.line(line).map_err(|error| (line, error))?;
                reader.draft.contents.reach(section::FUNCTIONS, left);
            }
            release(piece);
        }
        reader.draft.close_to(0);
        Ok(reader)
    }

    fn line(&mut self, line: &[u8]) -> Result<()> {
        let Some(depth) = line.iter().position(|&byte| byte != b' ') else { return Ok(()) };
        let content = &line[depth..];
        if content[0] == b'#' {
            return Ok(());
        }
        ensure!(!content[0].is_ascii_whitespace(), "lines must be indented with spaces");
        ensure!(depth <= self.draft.depth(), "it is indented further than the function above allows");
        self.draft.close_to(depth);
        match content {
            _ if depth == 0 => {
                self.function(content).context("expected NAME:TOTAL:HEAD, or [CONTEXT]:TOTAL:HEAD throughout")
            }
            [b'!', metadata @ ..] => self.metadata(metadata).context("expected !CFGChecksum: N or !Attributes: N"),
            _ => self.located(content),
        }
    }

    fn function(&mut self, line: &[u8]) -> Option<()> {
        let (line, head) = split_count(line)?;
        let (name, total) = split_count(line)?;
        let place = match (self.tree_kind, name) {
            (TreeKind::Contexts, [b'[', context @ .., b']']) => self.context(context)?,
            (TreeKind::Contexts, _) | (TreeKind::Nested, [b'[', ..]) => return None,
            (TreeKind::Nested, _) => Place::top_level(self.name(name)),
        };
        self.draft.open(place, Header { total, head, ..Header::default() });
        Some(())
    }

    /// `main:12 @ foo:5.1 @ bar`
    fn context(&mut self, text: &[u8]) -> Option<Place> {
        let is_separator = |&at: &usize| at > 0 && text[at - 1..].starts_with(b" @ ");
        let (mut start, mut caller) = (0, None);
        for separator in memchr::memchr_iter(b'@', text).filter(is_separator) {
            let frame = text.get(start..separator - 1)?;
            let colon = frame.iter().rposition(|&byte| byte == b':')?;
            let (site, []) = location(&frame[colon + 1..])? else { return None };
            caller = Some((self.callee(caller, &frame[..colon])?, site));
            start = separator + 2;
        }
        self.callee(caller, &text[start..])
    }

    fn callee(&mut self, caller: Option<(Place, Location)>, name: &[u8]) -> Option<Place> {
        let name = (!name.is_empty()).then(|| self.name(name))?;
        Some(caller.map_or(Place::top_level(name), |(caller, site)| self.draft.callee(caller, Frame { site, name })))
    }

    /// A record, a list of vtables or an inlinee.
    fn located(&mut self, line: &[u8]) -> Result<()> {
        let Some((site, [b':', rest @ ..])) = location(line) else { bail!("expected OFFSET[.DISCRIMINATOR]: first") };
        let rest = rest.trim_ascii_start();
        if let Some((count, targets @ ([] | [b' ', ..]))) = number(rest) {
            self.draft.add(site, Item::Record, count);
            self.named_counts(site, targets, Item::Call).context("expected call targets as NAME:COUNT")
        } else if let Some(vtables) = rest.strip_prefix(b"vtables ") {
            self.named_counts(site, vtables, Item::Vtable).context("expected vtables as NAME:COUNT")
        } else {
            let (name, total) =
                split_count(rest).context("expected a count below 2^64, or an inlinee as NAME:TOTAL")?;
            ensure!(self.tree_kind == TreeKind::Nested, "a context cannot have inlinees");
            let frame = Frame { site, name: self.name(name) };
            self.draft.open(self.draft.inlinee(frame), Header { total, ..Header::default() });
            Ok(())
        }
    }

    /// `foo:20 bar:5`. A name may hold colons and spaces: it ends at the first colon that a whole number follows.
    fn named_counts(&mut self, site: Location, mut text: &[u8], item: fn(NameId) -> Item) -> Option<()> {
        while !text.is_empty() {
            text = text.trim_ascii_start();
            let (colon, count, rest) =
                memchr::memchr_iter(b':', text).find_map(|colon| match number(&text[colon + 1..]) {
                    Some((count, rest @ ([] | [b' ', ..]))) if colon > 0 => Some((colon, count, rest)),
                    _ => None,
                })?;
            let name = self.name(&text[..colon]);
            self.draft.add(site, item(name), count);
            text = rest;
        }
        Some(())
    }

    fn metadata(&mut self, text: &[u8]) -> Option<()> {
        let value = |key: &[u8]| whole_number(text.strip_prefix(key)?.trim_ascii_start());
        let header = self.draft.header()?;
        if let Some(checksum) = value(b"CFGChecksum:") {
            header.checksum = checksum;
            self.traits.probes |= checksum != 0;
        } else if text != b"Flat" {
            header.attributes = Attributes(value(b"Attributes:")?.try_into().ok()?);
            self.traits.preinlined |= header.attributes.contains(Attributes::SHOULD_INLINE);
        }
        Some(())
    }

    fn name(&mut self, name: &[u8]) -> NameId {
        let hash = |name: &[u8]| FixedState::default().hash_one(name);
        let text = |id: &NameId| self.names.get(id.index());
        let entry = self.ids.entry(hash(name), |id| text(id) == name, |id| hash(text(id)));
        *entry.or_insert_with(|| NameId::new(self.names.push(name.iter().copied()))).get()
    }
}

/// Splits `TEXT:NUMBER` at its last colon.
fn split_count(text: &[u8]) -> Option<(&[u8], u64)> {
    let colon = text.iter().rposition(|&byte| byte == b':').filter(|&colon| colon > 0)?;
    Some((&text[..colon], whole_number(&text[colon + 1..])?))
}

/// The location at the start of `text`, and what follows it.
#[inline]
fn location(text: &[u8]) -> Option<(Location, &[u8])> {
    let (offset, rest) = number(text)?;
    let (discriminator, rest) = if let [b'.', rest @ ..] = rest { number(rest)? } else { (0, rest) };
    Some((Location { offset: offset.try_into().ok()?, discriminator: discriminator.try_into().ok()? }, rest))
}

fn whole_number(text: &[u8]) -> Option<u64> {
    number(text).filter(|(_, rest)| rest.is_empty()).map(|(number, _)| number)
}

/// The decimal number at the start of `text`, and what follows it.
#[inline]
fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut rest) = (0u64, text);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        number = number.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
        rest = after;
    }
    (rest.len() < text.len()).then_some((number, rest))
}
