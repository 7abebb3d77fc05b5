//! Takes the kernel's entries out of a process's branch history.
//!
//! An interrupt or system call in the middle of a range shows as entries into, within and out of the kernel.
//! Which of them appear depends on the hardware and its filter, and Arm's BRBE gives their kernel ends as 0.

use crate::recording::{BranchEntry, RuntimeAddress};

/// Whether any entry has an end that is 0 or in the kernel's half of the address space.
#[inline]
pub fn has_kernel_entries(entries: &[BranchEntry]) -> bool {
    let ends = entries.iter().map(|entry| entry.from.get().wrapping_sub(1) | entry.to.get().wrapping_sub(1));
    ends.fold(0, |all, ends| all | ends) >> 63 == 1
}

/// Copies `entries` to `clean` without excursions into the kernel.
///
/// The entries around an excursion become neighbours if it left and resumed within the range between them.
/// Otherwise a zeroed entry keeps them apart, as it does wherever the hardware lost one.
pub fn remove_excursions(entries: &[BranchEntry], clean: &mut Vec<BranchEntry>) {
    let in_process = |address: RuntimeAddress| Some(address.get()).filter(|address| address.wrapping_sub(1) >> 63 == 0);
    let is_own = |entry: &BranchEntry| in_process(entry.from).is_some() && in_process(entry.to).is_some();
    clean.clear();
    let mut runs = entries.chunk_by(|newer, older| is_own(newer) == is_own(older)).peekable();
    while let Some(run) = runs.next() {
        if is_own(&run[0]) {
            clean.extend_from_slice(run);
        } else if let (Some(newer), Some([older, ..])) = (clean.last(), runs.peek()) {
            let visited = run.iter().rev().flat_map(|entry| [entry.from, entry.to]).filter_map(in_process);
            let is_one_range = [older.to.get()].into_iter().chain(visited).chain([newer.from.get()]).is_sorted();
            if !is_one_range || run.iter().any(|entry| entry.from.get() == 0 && entry.to.get() == 0) {
                clean.push(BranchEntry::default());
            }
        }
    }
}
