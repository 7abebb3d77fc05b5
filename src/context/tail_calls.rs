//! Restores the frames that tail calls removed from a stack, where the sampled branches allow only one way.

use foldhash::{HashMap, HashSet};

use super::map::CodeMap;
use crate::binary::{Code, CodeAddress, Flow};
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
        // Each arc reached, the position of the arc before it, and the number of jumps so far.
        let mut queue: Vec<(Arc, Option<usize>, usize)> = Vec::new();
        let mut seen = HashSet::default();
        let mut enqueue = |queue: &mut Vec<_>, arcs: Option<&Vec<Arc>>, before, length| {
            let new = arcs.into_iter().flatten().filter(|&&arc| Some(arc) != avoided && seen.insert(arc.1));
            queue.extend(new.map(|&arc| (arc, before, length)));
        };
        enqueue(&mut queue, self.calls.get(&call), None, 0);
        let mut next = 0;
        while let Some(&((_, reached), _, length)) = queue.get(next) {
            if reached == function {
                let mut chain: Vec<_> =
                    std::iter::successors(Some(next), |&at| queue[at].1).map(|at| queue[at].0).collect();
                chain.reverse();
                return Some(chain);
            }
            if length < self.max_length {
                enqueue(&mut queue, self.jumps.get(&reached), Some(next), length + 1);
            }
            next += 1;
        }
        None
    }
}
