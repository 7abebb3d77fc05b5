//! How large a function is in a given context, judged by its copies in the profiled binary.
//!
//! The copies form a trie that is keyed from the inside out: the function, then the call that it is inlined at, then
//! the call that the caller is inlined at. Few of its paths are ever asked for, so a node is split only when entered.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::context::Instance;
use crate::guid::Guid;
use crate::profile::Location;

pub struct Sizes<'a> {
    instances: &'a [Instance],
    /// Sorted so that those below each node are consecutive.
    climbers: Vec<Climber>,
    /// The nodes of the first level.
    functions: HashMap<u64, u32>,
    nodes: Vec<Node>,
    /// Of each function that has a copy out of line.
    whole: OnceCell<HashMap<Guid, u64>>,
}

/// An instance on its way outwards through its callers.
#[derive(Clone, Copy)]
struct Climber {
    /// Of the node that it has reached.
    key: u64,
    reached: u32,
    bytes: u32,
}

struct Node {
    key: u64,
    /// Of the instances whose path ends here.
    bytes: Option<u32>,
    /// Its climbers, or once it is split its children, which are sorted by key.
    members: Range<u32>,
    is_split: bool,
}

impl<'a> Sizes<'a> {
    pub fn new(instances: &'a [Instance]) -> Self {
        let start = |(instance, reached): (&Instance, u32)| {
            Some(Climber { key: instance.function.0, reached, bytes: instance.bytes? })
        };
        let mut climbers: Vec<_> = instances.iter().zip(0..).filter_map(start).collect();
        climbers.par_sort_unstable_by_key(|climber| climber.key);
        let mut sizes =
            Self { instances, climbers, functions: HashMap::default(), nodes: Vec::new(), whole: OnceCell::new() };
        let first_level = sizes.add_nodes(0..sizes.climbers.len());
        sizes.functions = first_level.map(|node| (sizes.nodes[node].key, node as u32)).collect();
        sizes
    }

    /// The size of the copy whose path agrees longest with `path`: functions from the inside out, each with the site
    /// in the next that calls it. `None` if the binary has no copy of the function.
    pub fn of(&mut self, mut path: impl Iterator<Item = (Guid, Location)>) -> Option<u64> {
        let (function, mut call) = path.next()?;
        let mut node = *self.functions.get(&function.0)? as usize;
        let mut bytes = self.nodes[node].bytes;
        for (function, site) in path {
            let children = self.children(node);
            let found =
                self.nodes[children.clone()].binary_search_by_key(&call.trie_order(function), |child| child.key);
            let Ok(position) = found else { break };
            (node, call) = (children.start + position, site);
            bytes = self.nodes[node].bytes.or(bytes);
        }
        // Only copies inlined elsewhere are left. Every path ends in a size, and any of them will do.
        while bytes.is_none() {
            let Node { members, is_split, .. } = &self.nodes[node];
            if !is_split && members.len() == 1 {
                return Some(self.climbers[members.start as usize].bytes.into());
            }
            node = self.children(node).next()?;
            bytes = self.nodes[node].bytes;
        }
        bytes.map(u64::from)
    }

    /// The size of the largest copy of `function` that is out of line, with all that is inlined into it.
    pub fn with_inlinees(&self, function: Guid) -> Option<u64> {
        let add_up = || {
            let mut whole = HashMap::default();
            // An instance that is out of line is followed by its inlinees.
            for copy in self.instances.chunk_by(|_, next| next.parent.is_some()) {
                let bytes = copy.iter().filter_map(|instance| instance.bytes).map(u64::from).sum();
                let largest = whole.entry(copy[0].function).or_default();
                *largest = u64::max(*largest, bytes);
            }
            whole
        };
        self.whole.get_or_init(add_up).get(&function).copied()
    }

    fn children(&mut self, node: usize) -> Range<usize> {
        let Node { members, is_split, .. } = &self.nodes[node];
        let members = members.start as usize..members.end as usize;
        if *is_split {
            return members;
        }
        // Those that have no further caller are left behind.
        let mut end = members.start;
        for position in members.clone() {
            let Climber { reached, bytes, .. } = self.climbers[position];
            if let Instance { parent: Some(parent), site, .. } = self.instances[reached as usize] {
                let key = site.trie_order(self.instances[parent as usize].function);
                self.climbers[end] = Climber { key, reached: parent, bytes };
                end += 1;
            }
        }
        self.climbers[members.start..end].sort_unstable_by_key(|climber| climber.key);
        let children = self.add_nodes(members.start..end);
        (self.nodes[node].members, self.nodes[node].is_split) = (children.start as u32..children.end as u32, true);
        children
    }

    /// Makes a node for each run of `climbers` that have the same key.
    fn add_nodes(&mut self, climbers: Range<usize>) -> Range<usize> {
        let (first, mut start) = (self.nodes.len(), climbers.start as u32);
        for run in self.climbers[climbers].chunk_by(|a, b| a.key == b.key) {
            let arrived = run.iter().filter(|climber| self.instances[climber.reached as usize].parent.is_none());
            let bytes = arrived.map(|climber| climber.bytes).reduce(u32::saturating_add);
            self.nodes.push(Node { key: run[0].key, bytes, members: start..start + run.len() as u32, is_split: false });
            start += run.len() as u32;
        }
        first..self.nodes.len()
    }
}
