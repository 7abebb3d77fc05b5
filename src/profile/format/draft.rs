//! Functions as a file lists them, in any order and perhaps repeated. Each thread reads into a draft of its own.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::Format;
use crate::collections::Groups;
use crate::profile::regroup::{Plan, regroup};
use crate::profile::summary::Summary;
use crate::profile::{Body, Entry, Frame, Header, Item, Location, Losses, NameId, Names, Profile, Traits, TreeKind};

/// A file that has been read.
pub struct Parsed<C = Bodies> {
    /// Each later draft either [extends](Draft::extending) the first one, or stands alone.
    pub drafts: Vec<Draft<C>>,
    pub tree_kind: TreeKind,
    pub traits: Traits,
    pub names: Names,
    pub format: Format,
    /// The header and the sections.
    pub extents: Vec<Extent>,
    pub extras: Extras,
}

/// What a file holds besides the profile.
#[derive(Default)]
pub struct Extras {
    /// Each name ends in a NUL.
    pub symbol_list: Vec<u8>,
    pub partial: bool,
    /// A text file has a summary only if a size budget has cut it.
    pub summary: Option<Summary>,
}

/// The size of a section, in the file and uncompressed.
#[derive(Clone, Copy)]
pub struct Extent {
    pub kind: u64,
    pub stored: usize,
    pub plain: usize,
}

impl Extent {
    pub fn uncompressed(kind: u64, size: usize) -> Self {
        Self { kind, stored: size, plain: size }
    }
}

/// Joins drafts into a profile.
pub fn assemble(Parsed { mut drafts, tree_kind, traits, names, .. }: Parsed) -> (Profile, Losses) {
    attach_metadata(&mut drafts);
    let (mut first_ids, mut node_count) = (Vec::new(), 1);
    for draft in &drafts {
        first_ids.push(node_count);
        node_count += draft.places.len();
    }
    // A member is a draft and a position in it. Only to find children are nodes numbered across all drafts.
    let parents = drafts.iter().zip(0u32..).flat_map(|(draft, part)| {
        let first_id = first_ids[part as usize];
        draft.places.iter().zip(0u32..).map(move |(&Place { parent, frame }, position)| {
            let own = parent.checked_sub(draft.first_id);
            (own.map_or(parent as usize, |own| first_id + own as usize), (frame, (part, position)))
        })
    });
    let children = Groups::collect(node_count, parents);
    let children = |id| children.get(id).iter().copied();
    let body = |(part, position): (u32, u32)| {
        let bodies = &drafts[part as usize].contents;
        let (header, entries) = &bodies.nodes[position as usize];
        let entries = &bodies.entries[entries.start as usize..entries.end as usize];
        Some(Body { header: (*header)?, entries })
    };
    let regrouped = regroup(Plan {
        tree_kind,
        names: &names,
        zero_sets: &Groups::default(),
        top_level: children(0).collect(),
        children: |(part, at): (u32, u32), found: &mut Vec<_>| {
            found.extend(children(first_ids[part as usize] + at as usize))
        },
        bodies: |member, found: &mut Vec<_>| found.extend(body(member)),
    });
    let mut losses = Losses::default();
    (regrouped.into_profile(traits, names, &mut losses), losses)
}

/// Copies the metadata of each top-level profile into its headers, and drops the metadata if that was all of them.
///
/// Writers list the same trees in both sections. Regrouping would join any two, but takes twice as long for it.
fn attach_metadata(drafts: &mut Vec<Draft>) {
    let Some(position) = drafts.iter().position(|draft| draft.is_metadata) else { return };
    let (metadata, functions) = drafts[position..].split_first_mut().expect("it was found");
    let trees: HashMap<_, _> = metadata.trees().map(|tree| (metadata.places[tree.start], tree)).collect();
    let attach = |draft: &mut Draft| {
        let mut attached = Vec::new();
        for tree in draft.trees().collect::<Vec<_>>() {
            let twin = trees.get(&draft.places[tree.start]).filter(|&twin| draft.shape(&tree).eq(metadata.shape(twin)));
            let Some(twin) = twin.filter(|_| !draft.is_metadata) else { continue };
            for (node, given) in draft.contents.nodes[tree].iter_mut().zip(&metadata.contents.nodes[twin.clone()]) {
                let Header { checksum, attributes, .. } = given.0.unwrap_or_default();
                node.0 = node.0.map(|header| Header { checksum, attributes, ..header });
            }
            attached.push(twin);
        }
        attached
    };
    let attached: HashSet<_> = functions.par_iter_mut().flat_map_iter(attach).collect();
    if attached.iter().map(|tree| tree.len()).sum::<usize>() == metadata.places.len() {
        drafts.remove(position);
    }
}

/// Where a function hangs in the tree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// The id of the parent, where 0 is the root.
    pub parent: u32,
    pub frame: Frame,
}

impl Place {
    pub fn top_level(name: NameId) -> Self {
        Self { parent: 0, frame: Frame::top_level(name) }
    }
}

/// What a draft keeps of its nodes, which it tells by position: whole bodies, or only what they cost.
pub trait Contents: Default + Send + Sync {
    /// Adds a node. One with a header is open until it is closed.
    fn push(&mut self, header: Option<Header>);
    /// Adds to the innermost open node.
    fn add(&mut self, entry: Entry);
    fn header(&mut self, position: usize) -> Option<&mut Header>;
    fn close(&mut self, position: usize);
    fn rename(&mut self, ids: &[NameId]);

    /// The reader has `left` bytes to go in a section. Those since the last call encode the innermost open node.
    fn reach(&mut self, _section: u64, _left: usize) {}
    /// A table in `section` spends `bytes` on the profile at `place`.
    fn charge(&mut self, _section: u64, _place: Place, _bytes: usize) {}
}

pub struct Draft<C = Bodies> {
    /// The id of `places[0]`. Lower ids belong to the draft that this one extends.
    pub first_id: u32,
    pub places: Vec<Place>,
    pub contents: C,
    /// Its bodies have checksums and attributes, and no counts.
    pub is_metadata: bool,
    /// The positions of the functions being read, outermost first.
    open: Vec<usize>,
    /// The nodes without a body, which contexts share.
    callers: HashMap<Place, u32>,
}

impl<C: Contents> Default for Draft<C> {
    fn default() -> Self {
        let (places, contents, open, callers) = Default::default();
        Self { first_id: 1, places, contents, is_metadata: false, open, callers }
    }
}

impl<C: Contents> Draft<C> {
    /// An empty draft in which the places of `self` are valid.
    pub fn extending(&self) -> Self {
        Self { first_id: self.next_id(), ..Self::default() }
    }

    /// The place of the function that `frame` calls from the context `caller`.
    pub fn callee(&mut self, caller: Place, frame: Frame) -> Place {
        let next_id = self.next_id();
        let parent = *self.callers.entry(caller).or_insert_with(|| {
            self.places.push(caller);
            self.contents.push(None);
            next_id
        });
        Place { parent, frame }
    }

    /// The place of an inlinee of the innermost open function.
    #[inline]
    pub fn inlinee(&self, frame: Frame) -> Place {
        Place { parent: self.open.last().map_or(0, |&position| self.first_id + position as u32), frame }
    }

    /// Starts a function, which takes the entries that follow.
    #[inline]
    pub fn open(&mut self, place: Place, header: Header) {
        self.open.push(self.places.len());
        self.places.push(place);
        self.contents.push(Some(header));
    }

    /// The number of open functions.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// The header of the innermost open function.
    pub fn header(&mut self) -> Option<&mut Header> {
        self.contents.header(*self.open.last()?)
    }

    #[inline]
    pub fn add(&mut self, location: Location, item: Item, count: u64) {
        self.contents.add(Entry { location, item, count });
    }

    /// Ends all but the outermost `depth` functions.
    #[inline]
    pub fn close_to(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some(position) = self.open.pop()
        {
            self.contents.close(position);
        }
    }

    /// Gives every name the id that `ids` has for its present one.
    pub fn rename(&mut self, ids: &[NameId]) {
        self.callers = HashMap::default();
        self.places.iter_mut().for_each(|place| place.frame.name = ids[place.frame.name.index()]);
        self.contents.rename(ids);
    }

    /// The positions of each top-level profile with its inlinees.
    fn trees(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.places.chunk_by(|_, next| next.parent >= self.first_id).map(move |tree| {
            end += tree.len();
            end - tree.len()..end
        })
    }

    /// The inlinees of a tree, each with the position of its parent in the tree.
    fn shape(&self, tree: &Range<usize>) -> impl Iterator<Item = (u32, Frame)> {
        let top = self.first_id + tree.start as u32;
        self.places[tree.start + 1..tree.end].iter().map(move |place| (place.parent - top, place.frame))
    }

    fn next_id(&self) -> u32 {
        self.first_id + self.places.len() as u32
    }
}

/// The contents of a draft that keeps whole bodies, from which a profile can be assembled.
#[derive(Default)]
pub struct Bodies {
    nodes: Vec<(Option<Header>, Range<u32>)>,
    entries: Vec<Entry>,
    /// Where the entries of each open function start in `open_entries`.
    open: Vec<usize>,
    open_entries: Vec<Entry>,
}

impl Contents for Bodies {
    #[inline]
    fn push(&mut self, header: Option<Header>) {
        self.open.extend(header.map(|_| self.open_entries.len()));
        self.nodes.push((header, 0..0));
    }

    #[inline]
    fn add(&mut self, entry: Entry) {
        self.open_entries.push(entry);
    }

    fn header(&mut self, position: usize) -> Option<&mut Header> {
        self.nodes[position].0.as_mut()
    }

    #[inline]
    fn close(&mut self, position: usize) {
        let start = self.entries.len() as u32;
        self.entries.extend(self.open_entries.drain(self.open.pop().unwrap_or(0)..));
        self.nodes[position].1 = start..self.entries.len() as u32;
    }

    fn rename(&mut self, ids: &[NameId]) {
        self.entries.iter_mut().for_each(|entry| entry.item = entry.item.renamed(ids));
    }
}
