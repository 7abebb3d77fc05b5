//! Functions as a file lists them, in any order and perhaps repeated. Each thread reads into a draft of its own.

use std::ops::Range;

use foldhash::HashMap;

use crate::collections::Groups;
use crate::profile::regroup::{Plan, regroup};
use crate::profile::{Body, Entry, Frame, Header, Item, Layout, Location, Losses, NameId, Names, Profile, Traits};

/// Joins drafts into a profile. All but the first must [extend](Draft::extending) the first.
pub fn assemble(drafts: Vec<Draft>, layout: Layout, traits: Traits, names: Names) -> (Profile, Losses) {
    let (mut first_ids, mut node_count) = (Vec::new(), 1);
    for draft in &drafts {
        first_ids.push(node_count);
        node_count += draft.nodes.len();
    }
    // A member is a draft and a position in it. Only to find children are nodes numbered across all drafts.
    let parents = drafts.iter().zip(0u32..).flat_map(|(draft, part)| {
        let first_id = first_ids[part as usize];
        draft.nodes.iter().zip(0u32..).map(move |(node, position)| {
            let parent = node.place.parent;
            let own = parent.checked_sub(draft.first_id);
            (own.map_or(parent as usize, |own| first_id + own as usize), (node.place.frame, (part, position)))
        })
    });
    let children = Groups::collect(node_count, parents);
    let children = |id| children.get(id).iter().copied();
    let body = |(part, position): (u32, u32)| {
        let draft = &drafts[part as usize];
        let Node { header, entries, .. } = &draft.nodes[position as usize];
        let entries = &draft.entries[entries.start as usize..entries.end as usize];
        Some(Body { header: (*header)?, entries })
    };
    let regrouped = regroup(Plan {
        layout,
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

/// Where a function hangs in the tree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// 0 is the root.
    parent: u32,
    frame: Frame,
}

impl Place {
    pub fn top_level(name: NameId) -> Self {
        Self { parent: 0, frame: Frame::top_level(name) }
    }
}

struct Node {
    place: Place,
    header: Option<Header>,
    entries: Range<u32>,
}

pub struct Draft {
    /// The id of `nodes[0]`. Lower ids belong to the draft that this one extends.
    first_id: u32,
    nodes: Vec<Node>,
    entries: Vec<Entry>,
    /// The functions being read, outermost first: the position in `nodes`, and where theirs start in `open_entries`.
    open: Vec<(usize, usize)>,
    open_entries: Vec<Entry>,
    /// The nodes without a body, which contexts share.
    callers: HashMap<Place, u32>,
}

impl Default for Draft {
    fn default() -> Self {
        let (nodes, entries, open, open_entries, callers) = Default::default();
        Self { first_id: 1, nodes, entries, open, open_entries, callers }
    }
}

impl Draft {
    /// An empty draft in which the places of `self` are valid.
    pub fn extending(&self) -> Self {
        Self { first_id: self.next_id(), ..Self::default() }
    }

    /// The place of the function that `frame` calls from the context `caller`.
    pub fn callee(&mut self, caller: Place, frame: Frame) -> Place {
        let next_id = self.next_id();
        let parent = *self.callers.entry(caller).or_insert_with(|| {
            self.nodes.push(Node { place: caller, header: None, entries: 0..0 });
            next_id
        });
        Place { parent, frame }
    }

    /// The place of an inlinee of the innermost open function.
    pub fn inlinee(&self, frame: Frame) -> Place {
        Place { parent: self.open.last().map_or(0, |&(position, _)| self.first_id + position as u32), frame }
    }

    /// Starts a function, which takes the entries that follow.
    pub fn open(&mut self, place: Place, header: Header) {
        self.open.push((self.nodes.len(), self.open_entries.len()));
        self.nodes.push(Node { place, header: Some(header), entries: 0..0 });
    }

    /// The number of open functions.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// The header of the innermost open function.
    pub fn header(&mut self) -> Option<&mut Header> {
        self.nodes[self.open.last()?.0].header.as_mut()
    }

    #[inline]
    pub fn add(&mut self, location: Location, item: Item, count: u64) {
        self.open_entries.push(Entry { location, item, count });
    }

    /// Ends all but the outermost `depth` functions.
    #[inline]
    pub fn close_to(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some((position, first_entry)) = self.open.pop()
        {
            let start = self.entries.len() as u32;
            self.entries.extend(self.open_entries.drain(first_entry..));
            self.nodes[position].entries = start..self.entries.len() as u32;
        }
    }

    /// Gives every name the id that `ids` has for its present one.
    pub fn rename(&mut self, ids: &[NameId]) {
        self.callers = HashMap::default();
        self.nodes.iter_mut().for_each(|node| node.place.frame.name = ids[node.place.frame.name.index()]);
        self.entries.iter_mut().for_each(|entry| entry.item = entry.item.renamed(ids));
    }

    fn next_id(&self) -> u32 {
        self.first_id + self.nodes.len() as u32
    }
}
