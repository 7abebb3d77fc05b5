//! Function names, interned.

use std::cmp::Ordering;
use std::sync::OnceLock;

use rayon::prelude::*;

use crate::collections::Groups;
use crate::guid::Guid;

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
    hashed: Option<Hashed>,
}

/// What is known of names that a file gave only as hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hashed {
    /// Some name had a `.__uniq.` suffix, which the compiler must then keep when it hashes its own names.
    pub unique_suffixes: bool,
}

impl Names {
    /// Interns `names`, which may repeat, and gives the id of each.
    pub fn intern(names: &[&[u8]]) -> (Self, Vec<NameId>) {
        let mut sorted: Vec<(&[u8], u32)> = names.iter().copied().zip(0..).collect();
        // The stable sort merges runs, and names mostly come as sorted tables.
        sorted.par_sort_by_key(|&(name, _)| name);
        let mut text = Groups::default();
        let mut ids = vec![NameId::default(); names.len()];
        for repeats in sorted.chunk_by(|a, b| a.0 == b.0) {
            let id = NameId::new(text.push_with(|bytes| bytes.extend_from_slice(repeats[0].0)));
            repeats.iter().for_each(|&(_, position)| ids[position as usize] = id);
        }
        (Self { text, guids: OnceLock::new(), hashed: None }, ids)
    }

    /// Like [`Self::intern`], for names known only by hash. Their text is the hash in decimal.
    pub fn intern_hashes(hashes: &[Guid], hashed: Hashed) -> (Self, Vec<NameId>) {
        let mut guids = hashes.to_vec();
        guids.par_sort_unstable();
        guids.dedup();
        let mut text = Groups::default();
        for guid in &guids {
            text.push(itoa::Buffer::new().format(guid.0).bytes());
        }
        let ids = hashes.par_iter().map(|hash| NameId::new(guids.partition_point(|guid| guid < hash))).collect();
        (Self { text, guids: OnceLock::from(guids), hashed: Some(hashed) }, ids)
    }

    /// All names of `sets`, as hashes if any set has no more, and for each set the new id of each of its names.
    pub fn unite<'a>(sets: impl Iterator<Item = &'a Self> + Clone) -> (Self, Groups<NameId>) {
        let (names, ids) = if sets.clone().any(|names| names.hashed.is_some()) {
            let hashes: Vec<_> = sets.clone().flat_map(Self::guids).copied().collect();
            let unique_suffixes = sets.clone().any(|names| names.any_unique_suffix(names.ids()));
            Self::intern_hashes(&hashes, Hashed { unique_suffixes })
        } else {
            Self::intern(&sets.clone().flat_map(|names| names.ids().map(|name| names.text(name))).collect::<Vec<_>>())
        };
        let (mut ids, mut by_set) = (ids.into_iter(), Groups::default());
        for names in sets {
            by_set.push(ids.by_ref().take(names.count()));
        }
        (names, by_set)
    }

    /// `None` if the names are spelled out.
    pub fn hashed(&self) -> Option<Hashed> {
        self.hashed
    }

    /// Whether any of `names` has, or may have had, the suffix of `-funique-internal-linkage-names`.
    pub fn any_unique_suffix(&self, mut names: impl Iterator<Item = NameId>) -> bool {
        let suffix = memchr::memmem::Finder::new(".__uniq.");
        match self.hashed {
            Some(hashed) => hashed.unique_suffixes,
            None => names.any(|name| suffix.find(self.text(name)).is_some()),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = NameId> + Clone + use<> {
        (0..self.count()).map(NameId::new)
    }

    pub fn count(&self) -> usize {
        self.text.len()
    }

    pub fn find(&self, name: &[u8]) -> Option<NameId> {
        if self.hashed.is_some() {
            return self.guids().binary_search(&Guid::of(name)).ok().map(NameId::new);
        }
        let (mut low, mut high) = (0, self.count());
        while low < high {
            let middle = low.midpoint(high);
            match self.text.get(middle).cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Some(NameId::new(middle)),
                Ordering::Greater => high = middle,
            }
        }
        None
    }

    pub fn text(&self, name: NameId) -> &[u8] {
        self.text.get(name.index())
    }

    /// Each name's hash, by [`NameId::index`].
    pub fn guids(&self) -> &[Guid] {
        // Outside the cell's lock: a thread that waits for rayon takes other tasks, which may ask for the hashes too.
        self.guids.get().unwrap_or_else(|| {
            let guids = (0..self.count()).into_par_iter().map(|name| Guid::of(self.text.get(name))).collect();
            self.guids.get_or_init(|| guids)
        })
    }
}
