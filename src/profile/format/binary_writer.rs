//! Writes the raw binary format, and the contents of the extensible one's sections.

use rayon::prelude::*;

use super::binary::{Put, RAW_MAGIC, VERSION};
use super::listing::{self, Step};
use crate::collections::NodeId;
use crate::profile::summary::Summary;
use crate::profile::{Location, NameId, Profile, TreeKind};

pub fn write_raw(profile: &Profile, given: Option<&Summary>) -> Vec<u8> {
    let writer = Writer::new(profile, false);
    let mut start = RAW_MAGIC.to_vec();
    start.number(VERSION);
    listing::join(start, vec![summary(profile, given, false), writer.name_table(false), writer.functions().0])
}

pub fn summary(profile: &Profile, given: Option<&Summary>, per_context: bool) -> Vec<u8> {
    let summary = match given {
        // Readers check the number of functions.
        Some(&given) => Summary { functions: given.functions.min(profile.function_count() as u64), ..given },
        None => Summary::of(profile, per_context),
    };
    let mut out = Vec::new();
    summary.numbers().for_each(|number| out.number(number));
    out
}

pub struct Writer<'a> {
    pub profile: &'a Profile,
    vtables: bool,
    /// The names in use, in order.
    pub names: Vec<NameId>,
    /// By name id, the position in `names`.
    name_positions: Vec<u32>,
    by_name: Vec<NodeId>,
    by_total: Vec<(NodeId, usize)>,
}

impl<'a> Writer<'a> {
    pub fn new(profile: &'a Profile, vtables: bool) -> Self {
        let (names, name_positions) = listing::used_names(profile, vtables, 0);
        let by_name = listing::by_name(profile);
        Self { profile, vtables, names, name_positions, by_total: listing::by_total(profile, &by_name), by_name }
    }

    pub fn name_table(&self, md5: bool) -> Vec<u8> {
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

    pub fn context_table(&self) -> Vec<u8> {
        let shape = &self.profile.shape;
        let contexts = if self.profile.tree_kind == TreeKind::Contexts { &self.by_name[..] } else { &[] };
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
    pub fn functions(&self) -> (Vec<u8>, Vec<u8>) {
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
        if self.profile.tree_kind == TreeKind::Contexts {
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

    pub fn metadata(&self, checksums: bool, attributes: bool) -> Vec<u8> {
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
                    if profile.tree_kind == TreeKind::Nested {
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
        match self.profile.tree_kind {
            TreeKind::Contexts => position,
            TreeKind::Nested => self.name_positions[self.profile.shape.label(node).name.index()] as usize,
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
