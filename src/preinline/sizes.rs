//! How large a function is in a given context, judged by its copies in the profiled binary.
//!
//! The copies form a trie that is keyed from the inside out: the function, then the call that it is inlined at, then
//! the call that the caller is inlined at. Few of its paths are ever asked for, so a node is split only when entered.

use std::ops::Range;

use rayon::prelude::*;

use crate::profile::{Guid, Location};

/// One copy of a function in the binary, out of line or inlined. Several may have the same path: their bytes add.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// The position of the instance that this one is inlined into.
    pub parent: Option<u32>,
    /// The call in `parent`.
    pub site: Location,
    pub function: Guid,
    /// Without its inlinees. `None` if it has no instruction of its own; 0 if it is known to be optimized away.
    pub bytes: Option<u32>,
}

pub struct Sizes<'a> {
    instances: &'a [Instance],
    /// Sorted so that those below each node are consecutive.
    climbers: Vec<Climber>,
    /// The root is first.
    nodes: Vec<Node>,
}

/// An instance on its way outwards through its callers.
#[derive(Clone, Copy)]
struct Climber {
    /// Of the node that it has reached. `None` once it has no further caller.
    key: Option<u64>,
    reached: u32,
    bytes: u32,
}

struct Node {
    key: u64,
    /// Of the instances whose path ends here.
    bytes: Option<u64>,
    climbers: Range<usize>,
    /// Sorted by key, once the node is split.
    children: Option<Range<usize>>,
}

impl<'a> Sizes<'a> {
    pub fn new(instances: &'a [Instance]) -> Self {
        let start = |(instance, reached): (&Instance, u32)| {
            Some(Climber { key: Some(instance.function.0), reached, bytes: instance.bytes? })
        };
        let mut climbers: Vec<_> = instances.iter().zip(0..).filter_map(start).collect();
        climbers.par_sort_unstable_by_key(|climber| climber.key);
        let root = Node { key: 0, bytes: None, climbers: 0..climbers.len(), children: None };
        let mut sizes = Self { instances, climbers, nodes: vec![root] };
        sizes.add_children(0);
        sizes
    }

    /// The size of the copy whose path agrees longest with `path`: functions from the inside out, each with the site
    /// in the next that calls it. `None` if the binary has no copy of the function.
    pub fn of(&mut self, path: impl Iterator<Item = (Guid, Location)>) -> Option<u64> {
        let (mut node, mut bytes, mut call) = (0, None, Location::default());
        for (function, site) in path {
            let children = self.children(node);
            let found =
                self.nodes[children.clone()].binary_search_by_key(&call.trie_order(function), |child| child.key);
            let Ok(position) = found else { break };
            (node, call) = (children.start + position, site);
            bytes = self.nodes[node].bytes.or(bytes);
        }
        // Only copies inlined elsewhere are left. Every path ends in a size, and any of them will do.
        while bytes.is_none() && node != 0 {
            node = self.children(node).next()?;
            bytes = self.nodes[node].bytes;
        }
        bytes
    }

    fn children(&mut self, node: usize) -> Range<usize> {
        if let Some(children) = self.nodes[node].children.clone() {
            return children;
        }
        let climbers = &mut self.climbers[self.nodes[node].climbers.clone()];
        for climber in climbers.iter_mut() {
            let Instance { parent, site, .. } = self.instances[climber.reached as usize];
            climber.key = parent.map(|parent| site.trie_order(self.instances[parent as usize].function));
            climber.reached = parent.unwrap_or(climber.reached);
        }
        climbers.sort_unstable_by_key(|climber| climber.key);
        self.add_children(node)
    }

    /// Makes a child of `node` for each run of its climbers that have the same key.
    fn add_children(&mut self, node: usize) -> Range<usize> {
        let (first_child, range) = (self.nodes.len(), self.nodes[node].climbers.clone());
        let mut start = range.start;
        for run in self.climbers[range].chunk_by(|a, b| a.key == b.key) {
            if let Some(key) = run[0].key {
                let arrived = run.iter().filter(|climber| self.instances[climber.reached as usize].parent.is_none());
                let bytes = arrived.map(|climber| u64::from(climber.bytes)).reduce(|a, b| a + b);
                self.nodes.push(Node { key, bytes, climbers: start..start + run.len(), children: None });
            }
            start += run.len();
        }
        self.nodes[node].children = Some(first_child..self.nodes.len());
        first_child..self.nodes.len()
    }
}
