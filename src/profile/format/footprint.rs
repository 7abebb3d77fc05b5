//! What each byte of a profile file is spent on, as its reader met them.
//!
//! A context costs its heading, its records, its metadata and its entries in tables. A name is stored once, and is
//! charged to the hottest context of that name, or else to the hottest that calls it. The bytes of a compressed section
//! are shared out in proportion to the plain ones. No [`Profile`](crate::profile::Profile) is built, which would take
//! several times as long.

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::Serialize;

use super::Format;
use super::binary::section;
use super::draft::{Draft, Extent, Parsed, Place};
use super::tally::Tally;
use crate::collections::{add_saturating, coalesce};
use crate::error::ProfileError;
use crate::profile::{
    Census, CensusNode, Entry, Figures, Frame, Item, Names, ThresholdOptions, Thresholds, Traits, TreeKind,
};

#[derive(Clone, Debug)]
pub struct Footprint {
    pub format: Format,
    pub tree_kind: TreeKind,
    pub traits: Traits,
    pub names: Names,
    /// With the header. They add up to the file.
    pub sections: Vec<Section>,
    /// A tree, parents first. The first part is the root, which has the bytes that belong to no context.
    /// They add up to the file too.
    pub parts: Vec<Part>,
    pub figures: Figures,
    /// Those that the compiler will use.
    pub thresholds: Thresholds,
}

/// A part of a profile file.
#[derive(Clone, Debug, Serialize)]
pub struct Section {
    /// Such as `header`, `names` or `functions`.
    pub name: &'static str,
    /// As stored.
    pub bytes: u64,
    /// If the section is compressed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncompressed_bytes: Option<u64>,
}

/// A function in one context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Part {
    pub parent: u32,
    pub frame: Frame,
    /// The sum of its own records, or 0 in a copy.
    pub counts: u64,
    /// Its total without those of its inlinees, or 0 in a copy.
    pub own_total: u64,
    /// The largest count in it or in its inlinees.
    pub peak: u64,
    pub bytes: u64,
    /// Otherwise it only lies on the way to other contexts.
    pub has_body: bool,
    /// It is an inlinee whose counts are in its function's top-level profile too.
    pub is_copy: bool,
}

impl Footprint {
    pub(super) fn of(parsed: Parsed<Tally>, file_bytes: usize) -> Result<Self> {
        let Parsed { drafts, tree_kind, traits, names, format, extents, extras, .. } = parsed;
        let unused = file_bytes.checked_sub(extents.iter().map(|extent| extent.stored).sum());
        let unused = unused.context(ProfileError::OverlappingSections)? as u64;
        let mut sections: Vec<_> = extents.iter().map(Section::of).collect();
        sections.extend((unused > 0).then_some(Section { name: "unused", bytes: unused, uncompressed_bytes: None }));

        let mut shares = Shares::of(&extents);
        let (mut parts, entries) = join(&drafts, &mut shares);
        for (part, entry) in entries.iter().filter(|(_, entry)| entry.item == Item::Record) {
            let part = &mut parts[*part as usize];
            part.peak = entry.count.max(part.peak);
            add_saturating(&mut part.counts, entry.count);
        }
        pass_on(&mut parts, tree_kind);
        if format != Format::Text {
            charge_names(&mut parts, &entries, &names, &mut shares);
        }
        parts[0].bytes = (file_bytes as u64).saturating_sub(parts.iter().map(|part| part.bytes).sum());
        // The compiler trusts a stated summary, which a size budget leaves as it was. Of text it makes its own.
        let thresholds = match extras.summary.filter(|_| format != Format::Text) {
            Some(summary) => Thresholds::from_summary(&summary, &ThresholdOptions::default()),
            None => thresholds(&parts, &entries, tree_kind),
        };
        let node = |index: usize| {
            let Part { parent, frame, has_body, is_copy, .. } = parts[index];
            CensusNode { parent: parent as usize, name: frame.name, has_body, is_copy }
        };
        let entries = entries.iter().map(|(part, entry)| (*part as usize, entry));
        let figures = Census::take(tree_kind, names.count(), parts.len(), node, entries).figures;
        Ok(Self { format, tree_kind, traits, names, sections, parts, figures, thresholds })
    }
}

impl Section {
    pub(super) fn of(&Extent { kind, stored, plain }: &Extent) -> Self {
        let name = match kind {
            section::HEADER => "header",
            section::SUMMARY => "summary",
            section::NAMES => "names",
            section::SYMBOL_LIST => "symbol list",
            section::OFFSETS => "offsets",
            section::METADATA => "metadata",
            section::CONTEXTS => "contexts",
            section::FUNCTIONS => "functions",
            _ => "unknown",
        };
        Self { name, bytes: stored as u64, uncompressed_bytes: (plain != stored).then_some(plain as u64) }
    }
}

/// Turns plain bytes into stored ones, for each type of section.
struct Shares(HashMap<u64, Share>);

#[derive(Default)]
struct Share {
    stored: u64,
    plain: u64,
    /// What rounding has left over, in `plain`ths of a byte.
    remainder: u64,
}

impl Shares {
    fn of(extents: &[Extent]) -> Self {
        let mut shares = Self(HashMap::default());
        for extent in extents {
            let share = shares.get(extent.kind);
            share.stored += extent.stored as u64;
            share.plain += extent.plain as u64;
        }
        shares
    }

    fn get(&mut self, section: u64) -> &mut Share {
        self.0.entry(section).or_default()
    }
}

impl Share {
    #[inline]
    fn take(&mut self, plain: u64) -> u64 {
        if self.stored == self.plain || self.plain == 0 {
            return plain;
        }
        let owed = u128::from(plain) * u128::from(self.stored) + u128::from(self.remainder);
        self.remainder = (owed % u128::from(self.plain)) as u64;
        (owed / u128::from(self.plain)) as u64
    }
}

/// One tree of all drafts, with whole totals in `own_total`, and the entries with their parts.
fn join(drafts: &[Draft<Tally>], shares: &mut Shares) -> (Vec<Part>, Vec<(u32, Entry)>) {
    let mut parts = Vec::with_capacity(1 + drafts.iter().map(|draft| draft.places.len()).sum::<usize>());
    parts.push(Part::default());
    let mut entries = Vec::with_capacity(drafts.iter().map(|draft| draft.contents.entries.len()).sum());
    let mut profiles: HashMap<Place, u32> = HashMap::default();
    let add = |parts: &mut Vec<Part>, Place { parent, frame }| {
        parts.push(Part { parent, frame, ..Part::default() });
        parts.len() as u32 - 1
    };
    // The part of each id. A draft's ids follow those of the one that it extends.
    let (mut ids, mut charges) = (vec![0], Vec::new());
    for draft in drafts {
        ids.truncate(draft.first_id as usize);
        let (share, mut last) = (shares.get(draft.contents.section), 0);
        for (place, node) in draft.places.iter().zip(&draft.contents.nodes) {
            let place = Place { parent: ids[place.parent as usize], ..*place };
            // Metadata repeat a function's inlinees in the same order, so these need no index.
            last = match parts.get(last as usize + 1) {
                _ if !node.is_inlinee => *profiles.entry(place).or_insert_with(|| add(&mut parts, place)),
                Some(next) if (next.parent, next.frame) == (place.parent, place.frame) => last + 1,
                _ => add(&mut parts, place),
            };
            ids.push(last);
            let part = &mut parts[last as usize];
            add_saturating(&mut part.own_total, node.total);
            part.bytes += share.take(node.bytes.into());
            part.has_body |= node.has_body;
            part.is_copy |= node.is_copy && node.is_inlinee;
        }
        let own_ids = &ids[draft.first_id as usize..];
        entries.extend(draft.contents.entries.iter().map(|&(position, entry)| (own_ids[position as usize], entry)));
        let resolve = |&(section, place, bytes): &(u64, Place, usize)| {
            (section, Place { parent: ids[place.parent as usize], ..place }, bytes)
        };
        charges.extend(draft.contents.charges.iter().map(resolve));
    }
    for (section, place, bytes) in charges {
        if let Some(&part) = profiles.get(&place) {
            parts[part as usize].bytes += shares.get(section).take(bytes as u64);
        }
    }
    (parts, entries)
}

/// Takes inlinees out of totals, empties copies of their counts, and raises the peak of whatever a hotter part depends on.
fn pass_on(parts: &mut [Part], tree_kind: TreeKind) {
    if tree_kind == TreeKind::Nested {
        for index in 1..parts.len() {
            let Part { parent, own_total, .. } = parts[index];
            let parent = &mut parts[parent as usize];
            parent.own_total = parent.own_total.saturating_sub(own_total);
            parts[index].is_copy |= parent.is_copy;
        }
        parts.iter_mut().filter(|part| part.is_copy).for_each(|copy| (copy.counts, copy.own_total) = (0, 0));
    }
    for index in (1..parts.len()).rev() {
        let Part { parent, peak, .. } = parts[index];
        let parent = &mut parts[parent as usize];
        if tree_kind == TreeKind::Nested || !parent.has_body {
            parent.peak = parent.peak.max(peak);
        }
    }
}

fn charge_names(parts: &mut [Part], entries: &[(u32, Entry)], names: &Names, shares: &mut Shares) {
    // By name, the rank of its payer and the payer. Names that nothing uses stay with the root.
    let mut payers = vec![((false, 0), 0); names.count()];
    let mut offer = |name: usize, is_own: bool, index: usize| {
        let (rank, payer) = ((is_own, parts[index].peak), &mut payers[name]);
        if payer.1 == 0 || rank > payer.0 {
            *payer = (rank, index);
        }
    };
    (1..parts.len()).for_each(|index| offer(parts[index].frame.name.index(), true, index));
    for &(part, entry) in entries {
        if let Item::Call(name) | Item::Vtable(name) = entry.item {
            offer(name.index(), false, part as usize);
        }
    }
    let share = shares.get(section::NAMES);
    let hash_size = names.hashed().map(|_| share.plain.saturating_sub(1) / names.count().max(1) as u64);
    for (name, (_, payer)) in names.ids().zip(payers).filter(|(_, (_, payer))| *payer != 0) {
        parts[payer].bytes += share.take(hash_size.unwrap_or(names.text(name).len() as u64 + 1));
    }
}

/// As in the summary, copies are left out, and un-nested contexts of one function count as one profile.
fn thresholds(parts: &[Part], entries: &[(u32, Entry)], tree_kind: TreeKind) -> Thresholds {
    let records = entries.iter().map(|(part, entry)| (&parts[*part as usize], entry));
    let records = records.filter(|(part, entry)| entry.item == Item::Record && !part.is_copy);
    if tree_kind == TreeKind::Nested {
        return Thresholds::of_counts(records.map(|(_, entry)| entry.count).collect());
    }
    let mut sums: Vec<_> = records.map(|(part, entry)| ((part.frame.name, entry.location), entry.count)).collect();
    coalesce(&mut sums, 0, |sum| sum.0, |sum, other| add_saturating(&mut sum.1, other.1));
    Thresholds::of_counts(sums.into_iter().map(|sum| sum.1).collect())
}
