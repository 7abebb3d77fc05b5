//! Trees of labelled edges, in which a whole path is one integer.
//!
//! Each thread interns paths in its own [`ForestBuilder`]. [`Forest::unite`] lays the builders over each
//! other and numbers the result canonically, so that nothing downstream depends on how work was shared out.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use rayon::prelude::*;

use super::Groups;

/// A path from the root. Parents have lower ids than their children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// The empty path. It has no label, and is its own parent.
    pub const ROOT: Self = Self(0);

    #[inline]
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A forest that grows.
pub struct ForestBuilder<L> {
    edges: Vec<(NodeId, L)>,
    index: HashTable<NodeId>,
}

impl<L: Default> Default for ForestBuilder<L> {
    fn default() -> Self {
        Self { edges: vec![(NodeId::ROOT, L::default())], index: HashTable::new() }
    }
}

impl<L: Copy + Eq + Hash> ForestBuilder<L> {
    /// The child of `parent` with this label, created if need be.
    #[inline]
    pub fn child(&mut self, parent: NodeId, label: L) -> NodeId {
        let hash = |edge: &(NodeId, L)| FixedState::default().hash_one(edge);
        let (edge, edges) = ((parent, label), &mut self.edges);
        let entry =
            self.index.entry(hash(&edge), |node| edges[node.index()] == edge, |node| hash(&edges[node.index()]));
        *entry
            .or_insert_with(|| {
                edges.push(edge);
                NodeId::new(edges.len() - 1)
            })
            .get()
    }

    /// The number of nodes, the root included.
    pub fn node_count(&self) -> usize {
        self.edges.len()
    }

    #[inline]
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.edges[node.index()].0
    }

    #[inline]
    pub fn label(&self, node: NodeId) -> L {
        self.edges[node.index()].1
    }

    /// The children of each node, oldest first.
    pub fn children(&self) -> Groups<NodeId> {
        let edges = self.edges.iter().enumerate().skip(1);
        Groups::collect(self.edges.len(), edges.map(|(node, (parent, _))| (parent.index(), NodeId::new(node))))
    }
}

/// A node of one of the builders that were united.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub part: u32,
    pub node: NodeId,
}

/// A finished forest. Nodes are numbered breadth first, so siblings have consecutive ids.
#[derive(Clone, Debug)]
pub struct Forest<L> {
    edges: Vec<(NodeId, L)>,
    /// The children of node `i` are `first_child[i]..first_child[i + 1]`.
    first_child: Vec<u32>,
}

/// The children of some consecutive nodes of one level.
struct Brood<L, M> {
    edges: Vec<(NodeId, L)>,
    members: Groups<M>,
}

impl<L: Copy + Default + Eq + Hash + Send + Sync> Forest<L> {
    /// Lays `parts` over each other, and tells for each node which of their nodes it stands for.
    ///
    /// Siblings are ordered by `order`, which must tell different labels apart.
    pub fn unite<K: Ord + Copy>(parts: &[ForestBuilder<L>], order: impl Fn(L) -> K + Sync) -> (Self, Groups<Member>) {
        let children: Vec<_> = parts.par_iter().map(ForestBuilder::children).collect();
        let roots = (0..parts.len() as u32).map(|part| Member { part, node: NodeId::ROOT });
        Self::grow(roots, order, |_, members, found| {
            for &Member { part, node } in members {
                let children = children[part as usize].get(node.index()).iter();
                found.extend(children.map(|&node| (parts[part as usize].label(node), Member { part, node })));
            }
        })
    }

    /// Grows a forest from the top, each node standing for a group of members, the root for `roots`.
    ///
    /// `expand(node, members, found)` adds the labelled members one level below. Those with the same label become
    /// one child, and keep their order. Siblings are ordered by `order`, which must tell different labels apart.
    pub fn grow<M: Copy + Send + Sync, K: Ord + Copy>(
        roots: impl IntoIterator<Item = M>,
        order: impl Fn(L) -> K + Sync,
        expand: impl Fn(NodeId, &[M], &mut Vec<(L, M)>) + Sync,
    ) -> (Self, Groups<M>) {
        const NODES_PER_TASK: usize = 512;
        let mut edges = vec![(NodeId::ROOT, L::default())];
        let mut members = Groups::default();
        members.push(roots);

        let mut level = 0..1;
        while !level.is_empty() {
            let brood_of = |first: usize| {
                let mut brood = Brood { edges: Vec::new(), members: Groups::default() };
                let mut found = Vec::new();
                for parent in (first..level.end.min(first + NODES_PER_TASK)).map(NodeId::new) {
                    found.clear();
                    expand(parent, members.get(parent.index()), &mut found);
                    found.sort_by_key(|&(label, _)| order(label));
                    for twins in found.chunk_by(|a, b| a.0 == b.0) {
                        brood.edges.push((parent, twins[0].0));
                        brood.members.push(twins.iter().map(|twin| twin.1));
                    }
                }
                brood
            };
            let broods: Vec<_> =
                level.clone().into_par_iter().step_by(NODES_PER_TASK).with_max_len(1).map(brood_of).collect();
            for brood in broods {
                edges.extend_from_slice(&brood.edges);
                members.append(&brood.members);
            }
            level = level.end..edges.len();
        }

        let mut first_child = vec![0u32; edges.len() + 1];
        first_child[0] = 1;
        edges[1..].iter().for_each(|(parent, _)| first_child[parent.index() + 1] += 1);
        for node in 1..first_child.len() {
            first_child[node] += first_child[node - 1];
        }
        (Self { edges, first_child }, members)
    }
}

impl<L: Copy> Forest<L> {
    /// The number of nodes, the root included.
    pub fn node_count(&self) -> usize {
        self.edges.len()
    }

    /// All nodes but the root, breadth first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + Clone + use<L> {
        (1..self.edges.len() as u32).map(NodeId)
    }

    #[inline]
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.edges[node.index()].0
    }

    #[inline]
    pub fn label(&self, node: NodeId) -> L {
        self.edges[node.index()].1
    }

    #[inline]
    pub fn children(
        &self,
        node: NodeId,
    ) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + Clone + use<L> {
        (self.first_child[node.index()]..self.first_child[node.index() + 1]).map(NodeId)
    }

    /// All nodes but the root, for all cores.
    pub fn par_nodes(&self) -> impl IndexedParallelIterator<Item = NodeId> + use<L> {
        (1..self.edges.len() as u32).into_par_iter().map(NodeId)
    }

    /// The child of `node` with this label. `order` is the one that the forest was made with.
    #[inline]
    pub fn find_child<K: Ord>(&self, node: NodeId, label: L, order: impl Fn(L) -> K) -> Option<NodeId> {
        let (first, end) = (self.first_child[node.index()] as usize, self.first_child[node.index() + 1] as usize);
        let position = self.edges[first..end].binary_search_by_key(&order(label), |edge| order(edge.1)).ok()?;
        Some(NodeId::new(first + position))
    }

    /// `node` and its ancestors, innermost first, without the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        std::iter::successors(Some(node), |&node| Some(self.parent(node))).take_while(|&node| node != NodeId::ROOT)
    }

    /// `top` and its descendants in preorder, each with its distance from `top`.
    pub fn depth_first(&self, top: NodeId) -> impl Iterator<Item = (NodeId, usize)> {
        let mut pending = vec![(top, 0)];
        std::iter::from_fn(move || {
            let (node, depth) = pending.pop()?;
            pending.extend(self.children(node).rev().map(|child| (child, depth + 1)));
            Some((node, depth))
        })
    }
}
