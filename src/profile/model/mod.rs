//! What a profile holds, whatever its format.

pub mod counts;
pub mod figures;
pub mod names;
pub mod summary;
pub mod view;

use std::fmt;

use rayon::prelude::*;

use self::names::{NameId, Names};
use crate::collections::{Forest, Groups, NodeId, Rows, add_saturating, coalesce};
use crate::compiler::gcc::GcovVersion;
use crate::compiler::{Compiler, Compilers};
use crate::demangle::is_rust;
use crate::guid::Guid;

/// A tree of functions and their counts: inlinees under their callers, or the trie of calling contexts.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) tree_kind: TreeKind,
    pub(crate) traits: Traits,
    pub(crate) names: Names,
    /// The root's children are the top-level functions. Siblings are in [`TreeKind::sibling_order`].
    pub(crate) shape: Forest<Frame>,
    /// By node. Entries are [settled](settle). A node with no header only lies on the way to other contexts.
    pub(crate) bodies: Rows<Option<Header>, Entry>,
    /// The sorted locations that each [`Item::Zeros`] stands for. Only a profile on its way from `context` to
    /// [`finish`](crate::profile::finish()) has any.
    pub(crate) zero_sets: Groups<Location>,
}

impl Profile {
    #[inline]
    pub(crate) fn body(&self, node: NodeId) -> Option<Body<'_>> {
        let header = (*self.bodies.header(node.index()))?;
        Some(Body { header, entries: self.bodies.items(node.index()) })
    }

    /// The same as [`Figures::contexts`](figures::Figures::contexts), without a pass over the records.
    pub fn context_count(&self) -> usize {
        self.shape.par_nodes().filter(|&node| self.has_body(node)).count()
    }

    /// The same as [`Figures::top_level_profiles`](figures::Figures::top_level_profiles), without a pass over the
    /// records.
    pub fn function_count(&self) -> usize {
        match self.tree_kind {
            TreeKind::Nested => self.shape.children(NodeId::ROOT).len(),
            TreeKind::Contexts => self.context_count(),
        }
    }

    /// By name, whether some node has it.
    pub(crate) fn labelled_names(&self) -> Vec<bool> {
        let mut is_label = vec![false; self.names.count()];
        self.shape.nodes().for_each(|node| is_label[self.shape.label(node).name.index()] = true);
        is_label
    }

    /// Whether any record is above zero.
    pub fn has_counts(&self) -> bool {
        let mut bodies = self.shape.nodes().filter_map(|node| self.body(node));
        bodies.any(|body| body.records().any(|record| record.count > 0))
    }

    /// Whether rustc is among the profile's readers, going by the names of the functions that have its counts.
    pub fn is_for_rustc(&self) -> bool {
        self.compilers(Compiler::Rustc(0), Compiler::Unknown).include_rustc()
    }

    /// Gives the counts of Rust functions to `rustc`, and the rest to `other`.
    pub(crate) fn compilers(&self, rustc: Compiler, other: Compiler) -> Compilers {
        // A nested total includes the inlinees'.
        let counted =
            if self.tree_kind == TreeKind::Nested { self.shape.children(NodeId::ROOT).len() } else { usize::MAX };
        let mut totals = vec![0.0; self.names.count()];
        for node in self.shape.nodes().take(counted) {
            totals[self.shape.label(node).name.index()] += self.total(node) as f64;
        }
        let counted_names = self.names.ids().zip(&totals).filter(|&(_, &total)| total > 0.0);
        Compilers::weighed(
            counted_names.map(|(name, &total)| (if is_rust(self.names.text(name)) { rustc } else { other }, total)),
        )
    }

    /// Whether the compiler would find probes at `node`, and no checksum to match them by.
    pub(crate) fn lacks_checksum(&self, node: NodeId) -> bool {
        let is_top_level = self.tree_kind == TreeKind::Contexts || self.shape.parent(node) == NodeId::ROOT;
        let has_none = self.body(node).is_some_and(|body| body.header.checksum == 0 && body.header.total > 0);
        self.traits.probes && is_top_level && has_none
    }

    /// By node: whether it is an inlinee whose counts are in its function's top-level profile too, or lies in one.
    pub(crate) fn copies(&self) -> Vec<bool> {
        let mut copies = vec![false; self.shape.node_count()];
        let mark = if self.tree_kind == TreeKind::Nested { Attributes::COPIED_TO_BASE } else { Attributes::IS_COPY };
        for node in self.shape.nodes() {
            let (parent, header) = (self.shape.parent(node), self.bodies.header(node.index()));
            let is_marked = header.is_some_and(|header| header.attributes.contains(mark));
            copies[node.index()] = parent != NodeId::ROOT && (is_marked || copies[parent.index()]);
        }
        copies
    }

    /// Whether `node` has a record, or is called, at an offset for which LLVM refuses the whole file.
    pub(crate) fn has_illegal_offset(&self, node: NodeId) -> bool {
        let last = self.bodies.items(node.index()).last().map_or(0, |entry| entry.location.offset);
        last.max(self.shape.label(node).site.offset) > u16::MAX.into()
    }

    pub(crate) fn has_copy_marks(&self) -> bool {
        let is_marked = |header: Header| header.attributes.contains(Attributes::COPIED_TO_BASE);
        self.shape.par_nodes().any(|node| self.bodies.header(node.index()).is_some_and(is_marked))
    }

    pub(crate) fn has_vtables(&self) -> bool {
        let is_vtable = |entry: &Entry| matches!(entry.item, Item::Vtable(_));
        self.shape.par_nodes().any(|node| self.bodies.items(node.index()).iter().any(is_vtable))
    }

    #[inline]
    pub(crate) fn has_body(&self, node: NodeId) -> bool {
        self.bodies.header(node.index()).is_some()
    }

    /// The total of `node`, or 0 if it has no body.
    #[inline]
    pub(crate) fn total(&self, node: NodeId) -> u64 {
        self.bodies.header(node.index()).map_or(0, |header| header.total)
    }

    /// The children of `node` with their labels.
    #[inline]
    pub(crate) fn callees(&self, node: NodeId) -> impl Iterator<Item = (Frame, NodeId)> {
        self.shape.children(node).map(|child| (self.shape.label(child), child))
    }
}

/// What a node's children mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeKind {
    /// Inlinees. A node's total includes theirs.
    Nested,
    /// Callees in this context, inlined or not. A node's total is its own.
    Contexts,
}

impl TreeKind {
    /// The sort key of siblings.
    ///
    /// Contexts are in LLVM's trie order, because the first of several merged contexts sets the attributes.
    pub fn sibling_order(self, names: &Names) -> impl Fn(Frame) -> (u64, NameId) + Sync {
        let guids = (self == Self::Contexts).then(|| names.guids());
        move |Frame { site, name }| match guids {
            Some(guids) => (site.trie_order(guids[name.index()]), name),
            None => (u64::from(site.offset) << 32 | u64::from(site.discriminator), name),
        }
    }
}

/// What the compiler must know to read the counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// Offsets are pseudo-probe indices, not lines.
    pub probes: bool,
    /// Discriminators are flow-sensitive.
    pub flow_sensitive: bool,
    /// [`Attributes::SHOULD_INLINE`] holds the pre-inliner's decisions.
    pub preinlined: bool,
    /// Locations and names are as GCC looks them up, and mean nothing to LLVM.
    pub for_gcc: bool,
    /// It is exactly as a file of this version holds it. A job's profile for GCC gets that shape when it is written.
    pub gcov_version: Option<GcovVersion>,
}

/// A place in a function: a line relative to the function's first, or a probe index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The line, counted from the function's first, or the index of the probe.
    pub offset: u32,
    /// Tells apart the blocks that share a line.
    pub discriminator: u32,
}

impl Location {
    /// Whether it is a line after the function's first. The offset of line 0, which stands for none, wraps around.
    pub(crate) fn is_in_body(self) -> bool {
        (1..1 << 15).contains(&self.offset)
    }

    /// Where LLVM's tries put the child that this site and the function `name` lead to.
    pub(crate) fn trie_order(self, name: Guid) -> u64 {
        name.0.wrapping_add((u64::from(self.discriminator) << 32 | u64::from(self.offset)).wrapping_mul(33))
    }
}

impl fmt::Display for Location {
    /// As the text format has it: `OFFSET`, or `OFFSET.DISCRIMINATOR`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { offset, discriminator: 0 } => write!(formatter, "{offset}"),
            Self { offset, discriminator } => write!(formatter, "{offset}.{discriminator}"),
        }
    }
}

/// A function, and the site in its parent that calls it. Top-level functions have the default site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub site: Location,
    pub name: NameId,
}

impl Frame {
    pub fn top_level(name: NameId) -> Self {
        Self { site: Location::default(), name }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    pub header: Header,
    pub entries: &'a [Entry],
}

impl<'a> Body<'a> {
    /// The entries that are [`Item::Record`]s.
    pub fn records(self) -> impl Iterator<Item = &'a Entry> + Clone {
        self.entries.iter().filter(|entry| entry.item == Item::Record)
    }

    /// The sum of its records.
    pub fn counts(self) -> u64 {
        self.records().map(|record| record.count).fold(0, u64::saturating_add)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub total: u64,
    /// How often the function was entered.
    pub head: u64,
    /// The checksum of the control-flow graph in a profile by probe, and 0 in one by line.
    pub checksum: u64,
    pub attributes: Attributes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes(pub u32);

impl Attributes {
    /// The profiled binary had this context inlined.
    pub const WAS_INLINED: Self = Self(1);
    pub const SHOULD_INLINE: Self = Self(2);
    /// These counts are in the function's top-level profile too. Among un-nested contexts it only asks for that.
    pub const COPIED_TO_BASE: Self = Self(4);
    /// Marks a context as a copy until it is nested, so that nesting does not copy it again. No file has this bit.
    pub const IS_COPY: Self = Self(1 << 31);

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn insert(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub location: Location,
    pub item: Item,
    pub count: u64,
}

/// What an [`Entry`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Item {
    /// Executions of the location: a body record. Zero means "did not run"; no record means "unknown".
    Record,
    /// Calls from the location to this function. The location has a record too.
    Call(NameId),
    /// Loads of this vtable at the location.
    Vtable(NameId),
    /// A record of at least zero at each location of a set in [`Profile::zero_sets`], of which the entry's is the
    /// lowest. Most records of raw probe contexts are zeros, so they are spelled out only once contexts are merged.
    Zeros(u32),
}

impl Item {
    /// The same item under other names: `ids` has the new id of each old one.
    pub(in crate::profile) fn renamed(self, ids: &[NameId]) -> Self {
        match self {
            Self::Call(name) => Self::Call(ids[name.index()]),
            Self::Vtable(name) => Self::Vtable(ids[name.index()]),
            Self::Record | Self::Zeros(_) => self,
        }
    }
}

/// Sorts entries by location and item, and adds up those that agree in both.
pub fn settle(entries: &mut Vec<Entry>) {
    let add = |sum: &mut Entry, entry: &Entry| add_saturating(&mut sum.count, entry.count);
    coalesce(entries, 0, |entry| (entry.location, entry.item), add);
}
