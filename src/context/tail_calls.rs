//! Restores the frames that tail calls removed from a stack, where the sampled branches allow only one way.

use foldhash::HashMap;

use super::map::CodeMap;
use crate::binary::{Code, CodeAddress, Flow};
use crate::cfg::TailCallSearch;
use crate::counts::Edge;
use crate::profile::NameId;

/// A sampled call or jump, and the function that it led to.
type Arc = (CodeAddress, NameId);

pub(super) struct TailCalls {
    max_length: usize,
    /// The functions that each call led to, for the calls that led to one with tail calls.
    calls: HashMap<CodeAddress, Vec<Arc>>,
    /// The jumps from each function into others.
    jumps: HashMap<NameId, Vec<Arc>>,
}

impl TailCalls {
    pub fn new(code: &Code<'_>, map: &CodeMap, edges: &[Edge], max_length: usize) -> Self {
        let (mut calls, mut jumps) = (HashMap::<_, Vec<_>>::default(), HashMap::<_, Vec<_>>::default());
        for &edge in edges {
            let Edge::Branch { from, to } = edge else { continue };
            let (Some(source), Some(target)) = (map.extent_at(from), map.extent_at(to)) else { continue };
            if source.function == target.function && to != target.range.start {
                continue;
            }
            let arcs = match code.instruction_at(from).map(|instruction| instruction.flow) {
                Some(Flow::Call | Flow::IndirectCall) => calls.entry(from).or_default(),
                Some(Flow::Jump | Flow::IndirectJump | Flow::Conditional) if source.function != target.function => {
                    jumps.entry(source.function).or_default()
                }
                _ => continue,
            };
            arcs.push((from, target.function));
        }
        for arcs in calls.values_mut().chain(jumps.values_mut()) {
            arcs.sort_unstable();
            arcs.dedup();
        }
        calls.retain(|_, arcs| arcs.iter().any(|(_, function)| jumps.contains_key(function)));
        Self { max_length, calls, jumps }
    }

    /// Whether [`Self::between`] can find anything after this call.
    #[inline]
    pub fn may_follow(&self, call: CodeAddress) -> bool {
        self.calls.contains_key(&call)
    }

    /// The jumps that led from `call` to `function`; none unless exactly one chain does.
    pub fn between(&self, call: CodeAddress, function: NameId) -> Vec<CodeAddress> {
        let Some(chain) = self.shortest_chain(call, function, None) else { return Vec::new() };
        // Any other chain avoids at least one arc of this one.
        let is_only = chain.iter().all(|&arc| self.shortest_chain(call, function, Some(arc)).is_none());
        chain.iter().skip(1).filter(|_| is_only).map(|&(jump, _)| jump).collect()
    }

    /// The call's arc, then the jumps' arcs.
    fn shortest_chain(&self, call: CodeAddress, function: NameId, avoided: Option<Arc>) -> Option<Vec<Arc>> {
        let is_allowed = |&arc: &Arc| Some(arc) != avoided;
        let mut search = TailCallSearch::new(self.calls.get(&call)?.iter().copied().filter(is_allowed));
        while let Some((reached, length)) = search.visit_next() {
            if reached == function {
                return Some(search.chain());
            }
            if length < self.max_length {
                search.follow(self.jumps.get(&reached).into_iter().flatten().copied().filter(is_allowed));
            }
        }
        None
    }
}
