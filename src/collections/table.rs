//! A hash table for the few lookups that are made for every branch entry.
//!
//! hashbrown reads a group of tags and then the slot. With small keys, one read of the slot does the same job in about
//! half the time, which matters most where each lookup needs the result of the one before.

/// Small tables are kept sparse, so that a lookup nearly always ends at its first slot.
const MAX_SPARSE_SLOTS: usize = 1 << 16;
const FIRST_SLOTS: usize = 1 << 8;

pub trait TableKey: Copy + Eq {
    /// A value that is never looked up.
    const UNUSED: Self;

    /// The key in one word. Different keys should seldom give the same.
    fn word(self) -> u64;
}

impl TableKey for u64 {
    const UNUSED: Self = Self::MAX;

    #[inline]
    fn word(self) -> u64 {
        self
    }
}

/// Open addressing with linear probing. Nothing is ever removed.
pub struct Table<K, V> {
    slots: Vec<(K, V)>,
    /// Takes a hash to a position.
    shift: u32,
    len: usize,
}

impl<K: TableKey, V: Copy + Default> Default for Table<K, V> {
    fn default() -> Self {
        Self { slots: vec![(K::UNUSED, V::default()); 2], shift: u64::BITS - 1, len: 0 }
    }
}

impl<K: TableKey, V: Copy + Default> Table<K, V> {
    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        let position = self.position(key).ok()?;
        Some(&mut self.slots[position].1)
    }

    /// Adds a key that is not in the table.
    #[inline(never)]
    pub fn insert(&mut self, key: K, value: V) {
        let capacity =
            if self.slots.len() < MAX_SPARSE_SLOTS { self.slots.len() / 8 } else { self.slots.len() / 8 * 5 };
        if self.len >= capacity {
            self.grow();
        }
        let (Ok(position) | Err(position)) = self.position(key);
        self.slots[position] = (key, value);
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, V)> + Clone {
        self.slots.iter().copied().filter(|&(key, _)| key != K::UNUSED)
    }

    /// Where `key` is, or else where it would go.
    #[inline]
    fn position(&self, key: K) -> Result<usize, usize> {
        let mut position = (key.word().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize;
        loop {
            match self.slots[position].0 {
                found if found == key => return Ok(position),
                found if found == K::UNUSED => return Err(position),
                _ => position = (position + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        let size = (2 * self.slots.len()).max(FIRST_SLOTS);
        let empty =
            Self { slots: vec![(K::UNUSED, V::default()); size], shift: u64::BITS - size.ilog2(), len: self.len };
        for (key, value) in std::mem::replace(self, empty).iter() {
            let (Ok(position) | Err(position)) = self.position(key);
            self.slots[position] = (key, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_standard_map() {
        let (mut table, mut expected) = (Table::<u64, u64>::default(), std::collections::BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let key = random.u64(0..300) << 32 | random.u64(0..300) << 5;
            *expected.entry(key).or_insert(0) += 1;
            match table.get_mut(key) {
                Some(count) => *count += 1,
                None => table.insert(key, 1),
            }
        }
        assert_eq!(table.len(), expected.len());
        assert_eq!(table.iter().collect::<std::collections::BTreeMap<_, _>>(), expected);
    }
}
