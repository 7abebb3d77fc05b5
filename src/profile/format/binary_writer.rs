//! Writes the raw and the extensible binary format.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use flate2::{Compression, write::ZlibEncoder};
use rayon::prelude::*;

use super::binary::{EXTENSIBLE_MAGIC, Put, RAW_MAGIC, VERSION, flag, section};
use super::listing::{self, Step};
use super::{Constraints, WriteOptions};
use crate::collections::NodeId;
use crate::profile::summary::Summary;
use crate::profile::{Item, Layout, Location, NameId, Profile};

pub fn write_raw(profile: &Profile, given: Option<&Summary>) -> Vec<u8> {
    let writer = Writer::new(profile, false);
    let mut start = RAW_MAGIC.to_vec();
    start.number(VERSION);
    listing::join(start, vec![summary(profile, given, false), writer.name_table(false), writer.functions().0])
}

/// `None` if compression has shown the file to be too large.
pub fn write_extensible(
    profile: &Profile,
    options: &WriteOptions,
    constraints: Constraints<'_>,
) -> Result<Option<Vec<u8>>> {
    let writer = Writer::new(profile, options.vtables);
    let (traits, contexts) = (profile.traits, profile.layout == Layout::Contexts);
    let md5 = options.md5_names || profile.names.hashed().is_some();
    let attributes = contexts || traits.preinlined;
    let names = writer.name_table(md5);
    let (summary, ((functions, offsets), metadata)) = rayon::join(
        || summary(profile, constraints.summary, options.summary_per_context),
        || (writer.functions(), writer.metadata(traits.probes, attributes)),
    );

    let when = |condition: bool, flags: u64| if condition { flags } else { 0 };
    let summary_flags = when(options.partial, flag::SUMMARY_PARTIAL)
        | when(contexts, flag::SUMMARY_CONTEXTS)
        | when(traits.flow_sensitive, flag::SUMMARY_FLOW_SENSITIVE)
        | when(traits.preinlined, flag::SUMMARY_PREINLINED)
        | when(options.vtables, flag::SUMMARY_VTABLES);
    let name_flags = when(md5, flag::NAMES_MD5 | flag::NAMES_FIXED_LENGTH)
        | when(profile.names.any_unique_suffix(writer.names.iter().copied()), flag::NAMES_UNIQUE_SUFFIXES);
    let metadata_flags = when(traits.probes, flag::METADATA_CHECKSUMS) | when(attributes, flag::METADATA_ATTRIBUTES);
    let mut sections = [
        (section::SUMMARY, summary_flags, summary),
        (section::NAMES, name_flags, names),
        (section::CONTEXTS, 0, writer.context_table()),
        (section::FUNCTIONS, 0, functions),
        (section::SYMBOL_LIST, 0, symbol_list(&options.symbol_list)),
        (section::OFFSETS, when(contexts, flag::OFFSETS_ORDERED), offsets),
        (section::METADATA, metadata_flags, metadata),
    ];
    if options.compress {
        let packed_size = AtomicU64::new(0);
        let has_room = |more: u64| packed_size.fetch_add(more, Relaxed) + more <= constraints.max_bytes;
        sections.par_iter_mut().try_for_each(|(_, flags, bytes)| -> Result<()> {
            *flags |= flag::COMPRESSED;
            *bytes = compress(bytes, has_room)?;
            Ok(())
        })?;
        if !has_room(0) {
            return Ok(None);
        }
    }

    let mut start = EXTENSIBLE_MAGIC.to_vec();
    start.number(VERSION);
    start.extend((sections.len() as u64).to_le_bytes());
    let mut end = (start.len() + sections.len() * size_of::<[u64; 4]>()) as u64;
    let mut table = sections.each_ref().map(|(kind, flags, bytes)| {
        end += bytes.len() as u64;
        [*kind, *flags, end - bytes.len() as u64, bytes.len() as u64]
    });
    // Readers go by the table, and need the offsets before the functions.
    table[3..=5].rotate_right(1);
    start.extend(table.iter().flatten().flat_map(|word| word.to_le_bytes()));
    Ok(Some(listing::join(start, sections.into_iter().map(|(_, _, bytes)| bytes).collect())))
}

fn summary(profile: &Profile, given: Option<&Summary>, per_context: bool) -> Vec<u8> {
    let Summary { sum, max_count, max_head, records, functions, percentiles } = match given {
        // Readers check the number of functions.
        Some(&given) => Summary { functions: given.functions.min(profile.function_count() as u64), ..given },
        None => Summary::of(profile, per_context),
    };
    let mut out = Vec::new();
    let start = [sum, max_count, max_head, records, functions, percentiles.len() as u64];
    let rest = percentiles.iter().flat_map(|entry| [entry.cutoff.into(), entry.min_count, entry.records]);
    start.into_iter().chain(rest).for_each(|number| out.number(number));
    out
}

fn symbol_list(symbols: &[Vec<u8>]) -> Vec<u8> {
    let mut symbols: Vec<_> = symbols.iter().collect();
    symbols.par_sort_unstable();
    symbols.dedup();
    symbols.into_iter().flat_map(|symbol| symbol.iter().copied().chain([0])).collect()
}

/// `has_room` is told of each piece of output. Once it says no, the result is incomplete.
fn compress(plain: &[u8], has_room: impl Fn(u64) -> bool) -> Result<Vec<u8>> {
    const PIECE_SIZE: usize = 1 << 14;
    let mut out = Vec::new();
    if !plain.is_empty() {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        for piece in plain.chunks(PIECE_SIZE) {
            let before = encoder.total_out();
            encoder.write_all(piece)?;
            if !has_room(encoder.total_out() - before) {
                break;
            }
        }
        let packed = encoder.finish()?;
        out.size(plain.len());
        out.size(packed.len());
        out.extend(packed);
    }
    Ok(out)
}

struct Writer<'a> {
    profile: &'a Profile,
    vtables: bool,
    /// The names in use, in order.
    names: Vec<NameId>,
    /// By name id, the position in `names`.
    name_positions: Vec<u32>,
    by_name: Vec<NodeId>,
    by_total: Vec<(NodeId, usize)>,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile, vtables: bool) -> Self {
        let used: Vec<_> = profile.names.ids().map(|_| AtomicBool::new(false)).collect();
        let is_used = |name: &NameId| used[name.index()].load(Relaxed);
        // Looking first keeps the cores from taking cache lines from each other.
        let mark = |name: NameId| {
            if !is_used(&name) {
                used[name.index()].store(true, Relaxed);
            }
        };
        profile.shape.par_nodes().for_each(|node| {
            mark(profile.shape.label(node).name);
            for entry in profile.bodies.items(node.index()) {
                match entry.item {
                    Item::Call(name) => mark(name),
                    Item::Vtable(name) if vtables => mark(name),
                    _ => {}
                }
            }
        });
        let names: Vec<_> = profile.names.ids().filter(is_used).collect();
        let mut name_positions = vec![0; profile.names.count()];
        names.iter().zip(0..).for_each(|(name, position)| name_positions[name.index()] = position);
        let by_name = listing::by_name(profile);
        Self { profile, vtables, names, name_positions, by_total: listing::by_total(profile, &by_name), by_name }
    }

    fn name_table(&self, md5: bool) -> Vec<u8> {
        let names = &self.profile.names;
        let mut out = Vec::new();
        out.size(self.names.len());
        if md5 {
            let guids = names.guids();
            out.extend(self.names.iter().flat_map(|name| guids[name.index()].0.to_le_bytes()));
        } else {
            for &name in &self.names {
                out.extend_from_slice(names.text(name));
                out.push(0);
            }
        }
        out
    }

    fn context_table(&self) -> Vec<u8> {
        let shape = &self.profile.shape;
        let contexts = if self.profile.layout == Layout::Contexts { &self.by_name[..] } else { &[] };
        let mut start = Vec::new();
        start.size(contexts.len());
        let pieces = listing::in_pieces(contexts, |contexts| {
            let (mut out, mut frames) = (Vec::new(), Vec::new());
            for &context in contexts {
                frames.extend(shape.ancestry(context).map(|node| shape.label(node)));
                out.size(frames.len());
                // The file pairs a function with the site that calls the next one.
                while let Some(frame) = frames.pop() {
                    self.name(frame.name, &mut out);
                    out.location(frames.last().map_or(Location::default(), |callee| callee.site));
                }
            }
            out
        });
        listing::join(start, pieces)
    }

    /// The functions, and the table of their offsets.
    fn functions(&self) -> (Vec<u8>, Vec<u8>) {
        let (pieces, sizes): (Vec<_>, Vec<_>) = listing::in_pieces(&self.by_total, |functions| {
            let (mut out, mut targets, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
            for &function in functions {
                let start = out.len();
                self.function(function, &mut targets, &mut out);
                sizes.push(out.len() - start);
            }
            (out, sizes)
        })
        .into_iter()
        .unzip();

        let (mut offsets, mut offset) = (Vec::new(), 0);
        for (&function, size) in self.by_total.iter().zip(sizes.iter().flatten()) {
            offsets.push((self.reference(function), offset));
            offset += size;
        }
        if self.profile.layout == Layout::Contexts {
            offsets.par_sort_unstable();
        }
        let mut table = Vec::new();
        table.size(offsets.len());
        offsets.into_iter().flat_map(<[usize; 2]>::from).for_each(|number| table.size(number));
        (listing::join(Vec::new(), pieces), table)
    }

    fn function(&self, function: (NodeId, usize), targets: &mut Vec<(NameId, u64)>, out: &mut Vec<u8>) {
        let profile = self.profile;
        out.number(profile.body(function.0).map_or(0, |body| body.header.head));
        listing::walk(profile, function.0, |step, _| match step {
            Step::Enter(node) => {
                self.heading(node, function, out);
                out.number(profile.total(node));
                let records = listing::places(profile, node).filter_map(|place| Some((place, place.count()?)));
                out.size(records.clone().count());
                for (place, count) in records {
                    out.location(place.location());
                    out.number(count);
                    place.targets(targets);
                    self.named_counts(targets.iter().copied(), out);
                }
                out.size(listing::inlinees(profile, node).len());
            }
            Step::Leave(node) if self.vtables => {
                let places = listing::places(profile, node).filter(|place| place.has_vtables());
                out.size(places.clone().count());
                for place in places {
                    out.location(place.location());
                    self.named_counts(place.vtables(), out);
                }
            }
            Step::Leave(_) => {}
        });
    }

    fn metadata(&self, checksums: bool, attributes: bool) -> Vec<u8> {
        let profile = self.profile;
        let functions = if checksums || attributes { &self.by_total[..] } else { &[] };
        let pieces = listing::in_pieces(functions, |functions| {
            let mut out = Vec::new();
            for &function in functions {
                listing::walk(profile, function.0, |step, _| {
                    let Step::Enter(node) = step else { return };
                    let header = profile.bodies.header(node.index()).unwrap_or_default();
                    self.heading(node, function, &mut out);
                    if checksums {
                        out.number(header.checksum);
                    }
                    if attributes {
                        out.number(header.attributes.0.into());
                    }
                    if profile.layout == Layout::Nested {
                        out.size(listing::inlinees(profile, node).len());
                    }
                });
            }
            out
        });
        listing::join(Vec::new(), pieces)
    }

    /// Says which `node` of `function` follows: the function itself, or an inlinee.
    fn heading(&self, node: NodeId, function: (NodeId, usize), out: &mut Vec<u8>) {
        if node == function.0 {
            out.size(self.reference(function));
        } else {
            let frame = self.profile.shape.label(node);
            out.location(frame.site);
            self.name(frame.name, out);
        }
    }

    /// A top-level profile's position in the table of contexts or of names.
    fn reference(&self, (node, position): (NodeId, usize)) -> usize {
        match self.profile.layout {
            Layout::Contexts => position,
            Layout::Nested => self.name_positions[self.profile.shape.label(node).name.index()] as usize,
        }
    }

    fn named_counts(&self, counts: impl Iterator<Item = (NameId, u64)> + Clone, out: &mut Vec<u8>) {
        out.size(counts.clone().count());
        for (name, count) in counts {
            self.name(name, out);
            out.number(count);
        }
    }

    fn name(&self, name: NameId, out: &mut Vec<u8>) {
        out.number(self.name_positions[name.index()].into());
    }
}
