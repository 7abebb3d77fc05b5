//! Many short lists, filled on all cores.

use rayon::prelude::*;

use super::Groups;

/// Small enough to share out a few hundred heavy rows, large enough to amortize the allocations.
const ROWS_PER_BLOCK: usize = 64;
/// Heavy rows are often neighbours, and rayon alone would leave them in one task.
const TASKS_PER_THREAD: usize = 32;

/// A header and a list of items for each index in `0..len`.
///
/// Rows stay in the blocks that their threads made, so nothing is copied serially.
#[derive(Clone, Debug)]
pub struct Rows<H, T> {
    headers: Vec<H>,
    blocks: Vec<Groups<T>>,
}

impl<H: Clone + Default + Send, T: Copy + Send> Rows<H, T> {
    /// Calls `fill(scratch, row, items)` for every row. `items` arrives empty, and the result is the row's header.
    pub fn build<S>(
        len: usize,
        new_scratch: impl Fn() -> S + Sync + Send,
        fill: impl Fn(&mut S, usize, &mut Vec<T>) -> H + Sync + Send,
    ) -> Self {
        let mut headers = Vec::new();
        rayon::iter::repeat_n(H::default(), len).collect_into_vec(&mut headers);
        let blocks = headers
            .par_chunks_mut(ROWS_PER_BLOCK)
            .enumerate()
            .with_max_len(len / (ROWS_PER_BLOCK * TASKS_PER_THREAD * rayon::current_num_threads()) + 1)
            .map_init(
                || (new_scratch(), Vec::new(), Groups::default()),
                |(scratch, items, block), (index, headers)| {
                    block.clear();
                    for (offset, header) in headers.iter_mut().enumerate() {
                        items.clear();
                        *header = fill(scratch, index * ROWS_PER_BLOCK + offset, items);
                        block.push_with(|all| all.extend_from_slice(items));
                    }
                    // A clone has no spare capacity.
                    block.clone()
                },
            )
            .collect();
        Self { headers, blocks }
    }

    /// Changes every header and every item in place.
    pub fn update(&mut self, header: impl Fn(&mut H) + Sync, item: impl Fn(&mut T) + Sync) {
        self.headers.par_chunks_mut(ROWS_PER_BLOCK).zip(&mut self.blocks).for_each(|(headers, block)| {
            headers.iter_mut().for_each(&header);
            block.items_mut().iter_mut().for_each(&item);
        });
    }
}

impl<H, T> Rows<H, T> {
    #[inline]
    pub fn header(&self, row: usize) -> &H {
        &self.headers[row]
    }

    pub fn header_mut(&mut self, row: usize) -> &mut H {
        &mut self.headers[row]
    }

    #[inline]
    pub fn items(&self, row: usize) -> &[T] {
        self.blocks[row / ROWS_PER_BLOCK].get(row % ROWS_PER_BLOCK)
    }
}
