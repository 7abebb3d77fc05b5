//! The figures that describe a whole profile. Every command takes them from here, so that all agree.
//!
//! `docs/reference/quantities.md` defines them for users.

use serde::Serialize;

use super::names::NameId;
use super::{Entry, Item, Profile, TreeKind};
use crate::collections::{NodeId, add_saturating};

/// How much a profile holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Figures {
    /// The sum of all records. A pre-inlined copy repeats the records of a top-level profile, and is left out.
    pub counts: u64,
    /// The distinct functions that ran, inlined or not. A function ran if it or one of its inlinees has counts, or if
    /// it makes or receives a counted call.
    pub functions: usize,
    /// The entries at the outermost level of the file. Each un-nested context is one.
    pub top_level_profiles: usize,
    /// The top-level profiles, and all inlinees within them.
    pub contexts: usize,
}

impl Profile {
    /// The figures that all of profgen's commands print for this profile.
    pub fn figures(&self) -> Figures {
        self.census().figures
    }

    pub(crate) fn census(&self) -> Census {
        let copies = self.copies();
        let node = |index: usize| {
            let node = NodeId::new(index);
            let (parent, name) = (self.shape.parent(node).index(), self.shape.label(node).name);
            CensusNode { parent, name, has_body: self.has_body(node), is_copy: copies[index] }
        };
        let nodes = self.shape.node_count();
        let entries = (1..nodes).flat_map(|node| self.bodies.items(node).iter().map(move |entry| (node, entry)));
        Census::take(self.tree_kind, self.names.count(), nodes, node, entries)
    }
}

/// The result of one pass over a profile's tree. The size report takes it of a file that never becomes a [`Profile`].
pub struct Census {
    pub figures: Figures,
    /// By name, whether it is one of [`Figures::functions`].
    pub ran: Vec<bool>,
}

/// What a [`Census`] needs to know of a node.
pub struct CensusNode {
    pub parent: usize,
    pub name: NameId,
    pub has_body: bool,
    pub is_copy: bool,
}

impl Census {
    /// Node 0 is the root, and parents come before their children. Each of the `entries` comes with its node.
    pub fn take<'a>(
        tree_kind: TreeKind,
        name_count: usize,
        node_count: usize,
        node: impl Fn(usize) -> CensusNode,
        entries: impl Iterator<Item = (usize, &'a Entry)>,
    ) -> Self {
        let (mut figures, mut ran) = (Figures::default(), vec![false; name_count]);
        let mut node_ran = vec![false; node_count];
        for (index, entry) in entries.filter(|&(index, entry)| entry.count > 0 && !node(index).is_copy) {
            node_ran[index] = true;
            match entry.item {
                Item::Record => add_saturating(&mut figures.counts, entry.count),
                Item::Call(callee) => ran[callee.index()] = true,
                Item::Vtable(_) | Item::Zeros(_) => {}
            }
        }
        for index in (1..node_count).rev() {
            let CensusNode { parent, name, has_body, .. } = node(index);
            let is_inlinee = tree_kind == TreeKind::Nested && parent != 0;
            node_ran[parent] |= is_inlinee && node_ran[index];
            ran[name.index()] |= node_ran[index];
            figures.contexts += usize::from(has_body);
            figures.top_level_profiles += usize::from(has_body && !is_inlinee);
        }
        figures.functions = ran.iter().filter(|&&ran| ran).count();
        Self { figures, ran }
    }
}
