//! Tail calls: which jumps they are, and where a chain of them can lead.
//!
//! A tail call leaves no frame, so a call stack may show a function directly under a call to a different one.

use std::hash::Hash;

use foldhash::HashSet;

use crate::binary::{CodeAddress, Flow, Instruction};

/// Whether `instruction` is a direct jump out of its function. `is_own` tells the function's addresses.
pub fn is_direct_tail_call(instruction: &Instruction, is_own: impl FnOnce(CodeAddress) -> bool) -> bool {
    matches!(instruction.flow, Flow::Jump | Flow::Conditional) && !is_own(instruction.target)
}

/// A breadth-first search from the targets of one call, along tail calls, that visits each function once.
///
/// The user supplies the branches, so they can be all that the code has or only those that were sampled. `F`
/// identifies a function, and `B` the branch that leads to it.
pub struct TailCallSearch<B, F> {
    reached: Vec<Reached<B, F>>,
    seen: HashSet<F>,
    /// How many of `reached` have been visited. The last of these is the current one.
    visited: usize,
}

struct Reached<B, F> {
    branch: B,
    function: F,
    /// The position of the function that the branch is in. It is `None` for the call itself.
    previous: Option<usize>,
    tail_calls: usize,
}

impl<B: Copy, F: Copy + Eq + Hash> TailCallSearch<B, F> {
    pub fn new(call_targets: impl IntoIterator<Item = (B, F)>) -> Self {
        let mut search = Self { reached: Vec::new(), seen: HashSet::default(), visited: 0 };
        search.follow(call_targets);
        search
    }

    /// Moves on to the nearest function not yet visited. Returns it, with the number of tail calls on the way there.
    pub fn visit_next(&mut self) -> Option<(F, usize)> {
        let next = self.reached.get(self.visited)?;
        self.visited += 1;
        Some((next.function, next.tail_calls))
    }

    /// Adds the tail calls of the current function.
    pub fn follow(&mut self, branches: impl IntoIterator<Item = (B, F)>) {
        let previous = self.visited.checked_sub(1);
        let tail_calls = previous.map_or(0, |previous| self.reached[previous].tail_calls + 1);
        let new = branches.into_iter().filter(|&(_, function)| self.seen.insert(function));
        self.reached.extend(new.map(|(branch, function)| Reached { branch, function, previous, tail_calls }));
    }

    /// The way to the current function: first the call, then each tail call.
    pub fn chain(&self) -> Vec<(B, F)> {
        let positions = std::iter::successors(self.visited.checked_sub(1), |&at| self.reached[at].previous);
        let mut chain: Vec<_> = positions.map(|at| (self.reached[at].branch, self.reached[at].function)).collect();
        chain.reverse();
        chain
    }
}
