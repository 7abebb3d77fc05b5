//! A stack of source frames, and the trie node that it leads to once recursion is folded.
//!
//! Neighbouring contexts share nearly all their frames, so the node of each prefix is remembered. A frame that
//! occurs nowhere before it cannot be part of a repeat, and then simply extends its prefix's node. Only the others
//! need the whole stack compressed again.

use super::recursion;
use crate::collections::{ForestBuilder, NodeId};
use crate::profile::{Frame, Location, NameId};

/// A function, and the site in it that calls the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Caller {
    pub name: NameId,
    pub site: Location,
}

const FILTER_BITS: u32 = 12;

impl Caller {
    fn filter_slot(self) -> usize {
        let word =
            (self.name.index() as u32) ^ (self.site.offset ^ self.site.discriminator << 16).wrapping_mul(0x85eb_ca6b);
        (word.wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS)) as usize
    }
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub recursion_length: usize,
    pub depth: usize,
}

pub(super) struct Path {
    limits: Limits,
    callers: Vec<Caller>,
    /// By caller: whether it occurs earlier too, and its node if that is known.
    states: Vec<(bool, Option<NodeId>)>,
    /// How many callers have each hash.
    filter: Vec<u32>,
    /// The last compressed stack, and its nodes.
    folded: Vec<(Caller, NodeId)>,
    scratch: Vec<Caller>,
}

impl Path {
    pub fn new(limits: Limits) -> Self {
        let filter = vec![0; 1 << FILTER_BITS];
        Self { limits, callers: Vec::new(), states: Vec::new(), filter, folded: Vec::new(), scratch: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.callers.len()
    }

    #[inline]
    pub fn push(&mut self, caller: Caller) {
        let slot = &mut self.filter[caller.filter_slot()];
        let is_repeat = *slot > 0
            && self.limits.recursion_length > 0
            && self.callers.iter().rev().any(|&earlier| earlier == caller);
        *slot += 1;
        self.states.push((is_repeat, None));
        self.callers.push(caller);
    }

    #[inline]
    pub fn truncate(&mut self, length: usize) {
        self.callers.drain(length..).for_each(|caller| self.filter[caller.filter_slot()] -= 1);
        self.states.truncate(length);
    }

    /// The node of the function `name`, called through this path.
    #[inline]
    pub fn node_of(&mut self, forest: &mut ForestBuilder<Frame>, name: NameId) -> NodeId {
        let Some(last) = self.callers.last().filter(|_| self.limits.depth > 0) else {
            return forest.child(NodeId::ROOT, Frame::top_level(name));
        };
        let site = last.site;
        let parent = self.resolve(forest);
        forest.child(parent, Frame { site, name })
    }

    /// The node of the last caller.
    fn resolve(&mut self, forest: &mut ForestBuilder<Frame>) -> NodeId {
        let is_cut = self.callers.len() > self.limits.depth;
        let known = self.states.iter().rposition(|&(is_repeat, node)| is_repeat || node.is_some() || is_cut);
        let mut node = match known {
            Some(at) => self.states[at].1.unwrap_or_else(|| self.fold(forest, at)),
            None => NodeId::ROOT,
        };
        for at in known.map_or(0, |at| at + 1)..self.callers.len() {
            let site = at.checked_sub(1).map_or_else(Location::default, |outer| self.callers[outer].site);
            node = forest.child(node, Frame { site, name: self.callers[at].name });
            self.states[at].1 = Some(node);
        }
        node
    }

    /// The node of the caller at `last`, found by compressing all up to it.
    fn fold(&mut self, forest: &mut ForestBuilder<Frame>, last: usize) -> NodeId {
        self.scratch.clear();
        self.scratch.extend_from_slice(&self.callers[..=last]);
        recursion::compress(&mut self.scratch, self.limits.recursion_length);
        let kept = &self.scratch[self.scratch.len().saturating_sub(self.limits.depth)..];

        let shared = self.folded.iter().zip(kept).take_while(|(known, caller)| known.0 == **caller).count();
        self.folded.truncate(shared);
        let (mut site, mut node) =
            self.folded.last().map_or_else(Default::default, |&(caller, node)| (caller.site, node));
        for &caller in &kept[shared..] {
            node = forest.child(node, Frame { site, name: caller.name });
            site = caller.site;
            self.folded.push((caller, node));
        }
        self.states[last].1 = Some(node);
        node
    }
}
