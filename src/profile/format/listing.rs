//! The order in which every format lists things.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use crate::collections::NodeId;
use crate::profile::{Entry, Item, Location, NameId, Profile, TreeKind};

/// The names that a file must list, in order, and by name id the index of each, counted from `first`.
pub fn used_names(profile: &Profile, vtables: bool, first: u32) -> (Vec<NameId>, Vec<u32>) {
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
    let mut indices = vec![0; profile.names.count()];
    names.iter().zip(first..).for_each(|(name, index)| indices[name.index()] = index);
    (names, indices)
}

/// The nodes that are written at top level, ordered by name, or frame by frame if they are contexts.
pub fn by_name(profile: &Profile) -> Vec<NodeId> {
    let shape = &profile.shape;
    if profile.tree_kind == TreeKind::Nested {
        return shape.children(NodeId::ROOT).collect();
    }
    let (mut pending, mut contexts) = (vec![NodeId::ROOT], Vec::new());
    while let Some(node) = pending.pop() {
        if node != NodeId::ROOT && profile.has_body(node) {
            contexts.push(node);
        }
        let first_child = pending.len();
        pending.extend(shape.children(node));
        pending[first_child..].sort_unstable_by_key(|&child| Reverse(shape.label(child)));
    }
    contexts
}

/// The same nodes by descending total, each with its position in `by_name`.
pub fn by_total(profile: &Profile, by_name: &[NodeId]) -> Vec<(NodeId, usize)> {
    let mut keys: Vec<_> = by_name.iter().zip(0..).map(|(&node, at)| (Reverse(profile.total(node)), at)).collect();
    keys.par_sort_unstable();
    keys.into_iter().map(|(_, position)| (by_name[position], position)).collect()
}

/// Renders `items` in runs on all cores. The results are in order.
pub fn in_pieces<T: Sync, R: Send>(items: &[T], render: impl Fn(&[T]) -> R + Sync + Send) -> Vec<R> {
    // Each core gets many runs, because the first functions are by far the largest.
    const PIECES: usize = 256;
    items.par_chunks(items.len() / PIECES + 1).with_max_len(1).map(render).collect()
}

/// Appends `pieces` to `start`, freeing each as it goes.
pub fn join(mut start: Vec<u8>, pieces: Vec<Vec<u8>>) -> Vec<u8> {
    start.reserve_exact(pieces.iter().map(Vec::len).sum());
    pieces.into_iter().for_each(|piece| start.extend_from_slice(&piece));
    start
}

/// A step of a walk through a function and its inlinees.
#[derive(Clone, Copy)]
pub enum Step {
    Enter(NodeId),
    Leave(NodeId),
}

/// Visits `top` and its inlinees depth first, each with its distance from `top`. A context has no inlinees.
pub fn walk(profile: &Profile, top: NodeId, mut visit: impl FnMut(Step, usize)) {
    visit(Step::Enter(top), 0);
    let (mut open, mut current) = (Vec::new(), (top, inlinees(profile, top)));
    loop {
        if let Some(child) = current.1.next() {
            open.push(std::mem::replace(&mut current, (child, inlinees(profile, child))));
            visit(Step::Enter(child), open.len());
        } else {
            visit(Step::Leave(current.0), open.len());
            let Some(outer) = open.pop() else { return };
            current = outer;
        }
    }
}

pub fn inlinees(profile: &Profile, node: NodeId) -> impl ExactSizeIterator<Item = NodeId> {
    profile.shape.children(node).take(if profile.tree_kind == TreeKind::Nested { usize::MAX } else { 0 })
}

/// The entries of `node`, location by location.
pub fn places(profile: &Profile, node: NodeId) -> impl Iterator<Item = Place<'_>> + Clone {
    profile.bodies.items(node.index()).chunk_by(|a, b| a.location == b.location).map(Place)
}

/// The settled entries of one location.
#[derive(Clone, Copy)]
pub struct Place<'a>(&'a [Entry]);

impl Place<'_> {
    pub fn location(self) -> Location {
        self.0[0].location
    }

    /// The record's count.
    pub fn count(self) -> Option<u64> {
        (self.0[0].item == Item::Record).then_some(self.0[0].count)
    }

    /// Sets `targets` to the call targets, by descending count and then by name.
    pub fn targets(self, targets: &mut Vec<(NameId, u64)>) {
        targets.clear();
        for entry in self.0 {
            if let Item::Call(name) = entry.item {
                targets.push((name, entry.count));
            }
        }
        targets.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
    }

    /// By name.
    pub fn vtables(self) -> impl Iterator<Item = (NameId, u64)> + Clone {
        self.0
            .iter()
            .filter_map(|entry| if let Item::Vtable(name) = entry.item { Some((name, entry.count)) } else { None })
    }

    pub fn has_vtables(self) -> bool {
        self.vtables().next().is_some()
    }
}
