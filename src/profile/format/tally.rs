//! What a reader keeps when a file is only measured: the size of each node, and the few entries that are not zero.

use super::draft::{Contents, Place};
use crate::profile::{Attributes, Entry, Header, Item, NameId};

#[derive(Default)]
pub struct Tally {
    /// The type of the section that `nodes` were read from.
    pub section: u64,
    pub nodes: Vec<Node>,
    /// The entries, each with the position of its node.
    pub entries: Vec<(u32, Entry)>,
    /// What tables spend on profiles: the section's type, the profile and the bytes.
    pub charges: Vec<(u64, Place, usize)>,
    open: Vec<(u32, Header)>,
    left: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Node {
    pub total: u64,
    /// Its size before compression.
    pub bytes: u32,
    pub has_body: bool,
    pub is_inlinee: bool,
    pub is_copy: bool,
}

impl Contents for Tally {
    #[inline]
    fn push(&mut self, header: Option<Header>) {
        let node = Node { has_body: header.is_some(), is_inlinee: !self.open.is_empty(), ..Node::default() };
        if let Some(header) = header {
            self.open.push((self.nodes.len() as u32, header));
        }
        self.nodes.push(node);
    }

    #[inline]
    fn add(&mut self, entry: Entry) {
        if entry.count > 0 || entry.item != Item::Record {
            self.entries.extend(self.open.last().map(|&(position, _)| (position, entry)));
        }
    }

    fn header(&mut self, _: usize) -> Option<&mut Header> {
        Some(&mut self.open.last_mut()?.1)
    }

    #[inline]
    fn close(&mut self, position: usize) {
        let Some((_, header)) = self.open.pop() else { return };
        let node = &mut self.nodes[position];
        (node.total, node.is_copy) = (header.total, header.attributes.contains(Attributes::COPIED_TO_BASE));
    }

    fn rename(&mut self, ids: &[NameId]) {
        self.entries.iter_mut().for_each(|(_, entry)| entry.item = entry.item.renamed(ids));
    }

    #[inline]
    fn reach(&mut self, section: u64, left: usize) {
        if let Some(&(position, _)) = self.open.last() {
            let bytes = &mut self.nodes[position as usize].bytes;
            *bytes = bytes.saturating_add((self.left - left).try_into().unwrap_or(u32::MAX));
        }
        (self.section, self.left) = (section, left);
    }

    fn charge(&mut self, section: u64, place: Place, bytes: usize) {
        self.charges.push((section, place, bytes));
    }
}
