//! Function names, interned.

use std::sync::OnceLock;

use md5::{Digest, Md5};
use rayon::prelude::*;

use crate::collections::Groups;

/// LLVM's hash of a name: the first eight bytes of its MD5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    pub fn of(name: &[u8]) -> Self {
        let digest: [u8; 16] = Md5::digest(name).into();
        Self(u128::from_le_bytes(digest) as u64)
    }
}

/// A name in [`Names`]. Ids compare as their names do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(u32);

impl NameId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A sorted set of names. It may hold names that the profile does not use.
#[derive(Clone, Debug, Default)]
pub struct Names {
    text: Groups<u8>,
    guids: OnceLock<Vec<Guid>>,
}

impl Names {
    /// Interns `names`, which may repeat, and gives the id of each.
    pub fn intern(names: &[&[u8]]) -> (Self, Vec<NameId>) {
        let mut sorted: Vec<(&[u8], u32)> = names.iter().copied().zip(0..).collect();
        sorted.par_sort_unstable_by_key(|&(name, _)| name);
        let mut text = Groups::default();
        let mut ids = vec![NameId::default(); names.len()];
        for repeats in sorted.chunk_by(|a, b| a.0 == b.0) {
            let id = NameId::new(text.push_with(|bytes| bytes.extend_from_slice(repeats[0].0)));
            repeats.iter().for_each(|&(_, position)| ids[position as usize] = id);
        }
        (Self { text, guids: OnceLock::new() }, ids)
    }

    pub fn count(&self) -> usize {
        self.text.len()
    }

    pub fn text(&self, name: NameId) -> &[u8] {
        self.text.get(name.index())
    }

    /// Each name's hash, by [`NameId::index`]. The first call must not come from within a parallel loop.
    pub fn guids(&self) -> &[Guid] {
        self.guids.get_or_init(|| (0..self.count()).into_par_iter().map(|name| Guid::of(self.text.get(name))).collect())
    }
}
