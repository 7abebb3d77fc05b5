//! Many short lists in one allocation.

/// A list of items for each index in `0..len`.
#[derive(Clone, Debug)]
pub struct Groups<T> {
    /// Group `i` is `items[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { bounds: vec![0], items: Vec::new() }
    }
}

impl<T> Groups<T> {
    /// Distributes `(group, item)` pairs by counting sort. Each group keeps the order of its pairs.
    pub fn collect(len: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self
    where
        T: Copy,
    {
        let mut bounds = vec![0u32; len + 2];
        pairs.clone().for_each(|(group, _)| bounds[group + 2] += 1);
        for group in 2..bounds.len() {
            bounds[group] += bounds[group - 1];
        }
        let filler = pairs.clone().next();
        let mut items = filler.map_or_else(Vec::new, |(_, item)| vec![item; bounds[len + 1] as usize]);
        // `bounds[group + 1]` is the group's write position, and so ends as its upper bound.
        pairs.for_each(|(group, item)| {
            items[bounds[group + 1] as usize] = item;
            bounds[group + 1] += 1;
        });
        bounds.pop();
        Self { bounds, items }
    }

    /// Appends one group and returns its index.
    pub fn push(&mut self, group: impl IntoIterator<Item = T>) -> usize {
        self.push_with(|items| items.extend(group))
    }

    /// Appends as one group whatever `fill` adds to the end of the vector, and returns its index.
    pub fn push_with(&mut self, fill: impl FnOnce(&mut Vec<T>)) -> usize {
        fill(&mut self.items);
        self.bounds.push(u32::try_from(self.items.len()).expect("fewer than 2^32 items"));
        self.bounds.len() - 2
    }

    /// Appends all groups of `other`.
    pub fn append(&mut self, other: &Self)
    where
        T: Copy,
    {
        let base = self.items.len() as u32;
        self.bounds.extend(other.bounds[1..].iter().map(|bound| base + bound));
        self.items.extend_from_slice(&other.items);
    }

    pub fn clear(&mut self) {
        self.bounds.truncate(1);
        self.items.clear();
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The number of items in all groups.
    pub fn item_count(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items of all groups.
    pub fn items_mut(&mut self) -> &mut [T] {
        &mut self.items
    }

    #[inline]
    pub fn get(&self, group: usize) -> &[T] {
        &self.items[self.bounds[group] as usize..self.bounds[group + 1] as usize]
    }
}
