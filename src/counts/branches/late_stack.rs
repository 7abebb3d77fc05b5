//! Finds the callers of a branch history in a call stack that was taken later.
//!
//! The branch records freeze when the counter overflows, and the program runs on until the interrupt arrives. By then
//! it may have left some frames and made others:
//!
//! ```text
//! the branches show     parse > token > peek       these calls are certain
//! the walk shows        main > parse > reduce      peek and token have returned, and reduce is new
//! ```
//!
//! The *walk* is the recorded call stack. We need it only for the callers of the outermost function that the branches
//! show, which we call the *base*. An *explanation* pairs a frame that the branches show with a walked frame, and
//! supposes that this is the innermost frame that lived through the delay. The frames around the pair must agree, and
//! the code must have a path from the earlier state to the later one. The explanation with the shortest path wins. If
//! the base has returned too, its frame is restored, provided that exactly one direct call can have made it.
//!
//! Where another explanation is nearly as short, only the callers that both give are believed.

use foldhash::HashMap;

use super::distance::{Distance, Distances, FAR, HORIZON, PASSED_CALL};
use crate::binary::{Binary, CodeAddress, Flow, Instruction, SpanId};
use crate::collections::Groups;
use crate::counts::stacks::Stacks;
use crate::counts::stacks::reachability::{Reachability, call_before, possible_calls};

const OUTSIDE: CodeAddress = CodeAddress::OUTSIDE;
/// Stands in a walk for the caller that it missed because the innermost function had no frame.
const SKIPPED: CodeAddress = CodeAddress(u32::MAX - 1);

/// An explanation that is at most this much longer than the shortest is a rival to it.
const MARGIN: Distance = 2;
/// The penalty for supposing that a walk from a function's first instruction found the caller.
const UNSKIPPED: Distance = 3;
/// The penalty for supposing that the base is the skipped frame when no direct call shows that.
const UNPROVEN: Distance = 4;
/// The distance given to a pair whose outer frames agree although no path is found, as after a jump that was patched
/// in.
const UNEXPLAINED: Distance = 3 * HORIZON;
/// At most this many frames that have already returned are restored.
const MAX_RESTORED: usize = 4;
/// If more calls than this could have made the base's frame, none is chosen.
const MAX_CALLS: usize = 32;

/// The base's callers: the return address in `restored`, if any, and the recorded frames from `first` on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Callers {
    restored: Option<CodeAddress>,
    first: usize,
}

impl Callers {
    const UNKNOWN: Self = Self { restored: None, first: usize::MAX };

    fn among(self, frames: &[CodeAddress]) -> impl Iterator<Item = CodeAddress> {
        self.restored.into_iter().chain(frames.iter().skip(self.first).copied())
    }
}

/// A frame of the walk.
#[derive(Clone, Copy)]
struct Walked {
    /// The address at which the frame resumes.
    at: CodeAddress,
    /// The index of its caller among the recorded frames.
    caller: usize,
}

/// One sample's two views of the stack, both innermost first.
#[derive(Clone, Copy)]
pub struct StackViews<'s> {
    /// The target of the newest branch, then the return address of each open call. The last is in the base.
    pub known: &'s [CodeAddress],
    /// Where the walk began, then return addresses.
    pub frames: &'s [CodeAddress],
    /// The walk followed unwind tables, which never skip a caller.
    pub is_exact: bool,
}

pub struct LateStacks<'b, 'a> {
    binary: &'b Binary<'a>,
    pub distances: Distances<'b, 'a>,
    /// For each caller and callee, the direct calls between them and all the caller's indirect calls.
    calls: Groups<Instruction>,
    /// The positions in `calls`.
    call_groups: HashMap<(SpanId, SpanId), usize>,
    /// The results of [`Self::way_into`], by its two addresses.
    ways_into: HashMap<(CodeAddress, CodeAddress), Distance>,
    /// By return address and the instruction that the callee had come to.
    ways_down: HashMap<(CodeAddress, CodeAddress), Distance>,
    known: Vec<CodeAddress>,
    walk: Vec<Walked>,
    explanations: Vec<(Distance, Callers)>,
}

impl<'b, 'a> LateStacks<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self {
            binary,
            distances: Distances::new(binary),
            calls: Groups::default(),
            call_groups: HashMap::default(),
            ways_into: HashMap::default(),
            ways_down: HashMap::default(),
            known: Vec::new(),
            walk: Vec::new(),
            explanations: Vec::new(),
        }
    }

    /// Appends the base's callers to `callers`, as far as they can be told.
    pub fn add_callers(&mut self, views: StackViews<'_>, stacks: &mut Stacks<'_, '_>, callers: &mut Vec<CodeAddress>) {
        let mut known = std::mem::take(&mut self.known);
        known.clear();
        known.extend(views.known);
        for _ in 0..MAX_RESTORED {
            let Some((best, believed)) = self.choose(StackViews { known: &known, ..views }, stacks) else { break };
            let Some(restored) = best.restored.filter(|_| believed > 0) else {
                callers.extend(best.among(views.frames).take(believed));
                break;
            };
            // That caller is the base now, and may have returned as well.
            callers.push(restored);
            known.push(restored);
        }
        self.known = known;
    }

    /// The callers in the shortest explanation, and how many of them all its rivals agree on.
    fn choose(&mut self, views: StackViews<'_>, stacks: &mut Stacks<'_, '_>) -> Option<(Callers, usize)> {
        let (code, frames) = (&self.binary.code, views.frames);
        let &leaf = frames.first()?;
        let leaf_span = code.span_at(leaf);
        let inside = (1..).zip(frames).skip(1).filter(|(_, frame)| **frame != OUTSIDE);
        self.walk.clear();
        self.walk.push(Walked { at: leaf_span.map_or(OUTSIDE, |_| leaf), caller: 1 });
        self.walk.extend(inside.map(|(caller, &at)| Walked { at, caller }).take(views.known.len() + HORIZON as usize));

        let may_skip = !views.is_exact && self.distances.frame_pointers.may_skip_caller(leaf);
        let is_entry = leaf_span.is_some_and(|span| code.span_range(span).start == leaf);
        self.explanations.clear();
        self.explain(views, stacks, if may_skip && is_entry { UNSKIPPED } else { 0 });
        if may_skip {
            self.walk.insert(1, Walked { at: SKIPPED, caller: 1 });
            self.explain(views, stacks, 0);
        }

        let shortest = self.explanations.iter().min_by_key(|explanation| explanation.0);
        let &(shortest, best) = shortest?;
        let rivals =
            self.explanations.iter().filter(|&&(distance, other)| distance <= shortest + MARGIN && other != best);
        let agreed =
            rivals.map(|(_, rival)| rival.among(frames).zip(best.among(frames)).take_while(|(a, b)| a == b).count());
        Some((best, agreed.min().unwrap_or(usize::MAX)))
    }

    /// Adds the explanations of `self.walk`, each longer by `handicap`.
    fn explain(&mut self, views: StackViews<'_>, stacks: &mut Stacks<'_, '_>, handicap: Distance) {
        let known = views.known;
        let base = known[known.len() - 1];
        // The way from the walked frame at `depth` down to where the walk began.
        let mut descent = handicap;
        for depth in 0..self.walk.len().min(HORIZON as usize) {
            if depth > 0 {
                descent += self.way_down(depth, stacks);
            }
            if !self.can_matter(descent) {
                return;
            }
            // The way out of the known frames that have returned.
            let mut ascent = 0;
            for (returned, &resumed) in known.iter().enumerate().take(HORIZON as usize) {
                if !self.can_matter(ascent + descent) {
                    break;
                }
                let outer = &known[returned + 1..];
                let walked = self.walk.get(depth + 1..depth + 1 + outer.len());
                let agrees = |(walked, &known): (&Walked, &CodeAddress)| {
                    walked.at == SKIPPED || stacks.is_same_return(walked.at, known)
                };
                if let Some(walked) = walked.filter(|walked| walked.iter().zip(outer).all(agrees)) {
                    let longest = if walked.iter().any(|frame| frame.at != SKIPPED) { UNEXPLAINED } else { FAR };
                    let distance = (ascent + self.way_to(resumed, depth, stacks) + descent).min(longest);
                    if distance < FAR
                        && let Some((doubt, callers)) = self.callers_of(depth + outer.len(), base, views.frames, stacks)
                    {
                        self.explanations.push((distance + doubt, callers));
                    }
                }
                ascent += self.distances.until_exit(resumed);
            }
            if ascent + descent <= HORIZON && self.can_matter(ascent + descent) {
                self.explain_as_caller(depth, base, ascent + descent, stacks);
            }
        }
    }

    /// Whether a way that is `distance` long so far can still win, or be a rival.
    fn can_matter(&self, distance: Distance) -> bool {
        self.explanations.iter().all(|&(other, _)| distance.min(UNEXPLAINED) <= other + MARGIN)
    }

    /// Supposes that the base is the walked frame at `depth`, and returns the penalty for that and the base's callers.
    fn callers_of(
        &mut self,
        depth: usize,
        base: CodeAddress,
        frames: &[CodeAddress],
        stacks: &mut Stacks<'_, '_>,
    ) -> Option<(Distance, Callers)> {
        let first = self.walk[depth].caller;
        if self.walk.get(depth + 1).is_some_and(|caller| caller.at == SKIPPED) {
            let callers = match self.calls_to(base, depth + 1).map(|group| self.calls.get(group)) {
                Some([only]) if only.flow == Flow::Call => Callers { restored: Some(only.end()), first },
                _ => Callers::UNKNOWN,
            };
            return Some((0, callers));
        }
        let caller = frames.get(first).filter(|&&caller| caller != OUTSIDE);
        let doubt = match caller.map(|&caller| stacks.reachability_from(caller, base)) {
            Some(Reachability::Impossible) => return None,
            Some(Reachability::Possible) if self.walk[depth].at == SKIPPED => UNPROVEN,
            _ => 0,
        };
        Some((doubt, Callers { restored: None, first }))
    }

    /// Adds the explanations in which the base has returned to the walked frame at `depth`.
    fn explain_as_caller(&mut self, depth: usize, base: CodeAddress, so_far: Distance, stacks: &mut Stacks<'_, '_>) {
        let Some(group) = self.calls_to(base, depth).filter(|&group| self.calls.get(group).len() <= MAX_CALLS) else {
            return self.explanations.push((so_far + PASSED_CALL, Callers::UNKNOWN));
        };
        let is_caller_known = self.walk.get(depth + 1).is_none_or(|caller| caller.at != SKIPPED);
        let first = if is_caller_known { self.walk[depth].caller } else { usize::MAX };
        for index in 0..self.calls.get(group).len() {
            let call = self.calls.get(group)[index];
            // An indirect call may as well have led to a function in between, which has returned too.
            let callers = match call.flow {
                Flow::Call => Callers { restored: Some(call.end()), first },
                _ => Callers::UNKNOWN,
            };
            let distance = so_far + self.way_to(call.end(), depth, stacks);
            self.explanations.extend((distance < FAR).then_some((distance, callers)));
        }
    }

    /// The group of calls that may lead to `callee` in the function of the walked frame at `depth`, if that is known.
    fn calls_to(&mut self, callee: CodeAddress, depth: usize) -> Option<usize> {
        let code = &self.binary.code;
        let caller = match self.walk[depth].at {
            SKIPPED => self.call_of(depth + 1)?.target,
            at => at,
        };
        let (caller, callee) = (code.span_at(caller)?, code.span_at(callee)?);
        Some(
            *self
                .call_groups
                .entry((caller, callee))
                .or_insert_with(|| self.calls.push(possible_calls(code, caller, callee))),
        )
    }

    /// The call that the walked frame at `depth` waits for.
    fn call_of(&self, depth: usize) -> Option<Instruction> {
        let frame = self.walk.get(depth).filter(|frame| frame.at != SKIPPED)?;
        call_before(&self.binary.code, frame.at, self.binary.kind.is_patched())
    }

    /// The way from the call of the walked frame at `depth` to where its callee is.
    fn way_down(&mut self, depth: usize, stacks: &mut Stacks<'_, '_>) -> Distance {
        if self.walk[depth].at == SKIPPED {
            // [`Self::way_into`] already includes this call in each path to the skipped frame.
            return 0;
        }
        if self.walk[depth - 1].at == SKIPPED {
            return self.search_way_down(depth, stacks);
        }
        let key = (self.walk[depth].at, self.position(depth - 1));
        if let Some(&known) = self.ways_down.get(&key) {
            return known;
        }
        let distance = self.search_way_down(depth, stacks);
        self.ways_down.insert(key, distance);
        distance
    }

    fn search_way_down(&mut self, depth: usize, stacks: &mut Stacks<'_, '_>) -> Distance {
        let Some(call) = self.call_of(depth) else { return FAR };
        1 + match (self.binary.code.span_at(call.target), self.walk[depth - 1].at) {
            (Some(_), _) => self.way_to(call.target, depth - 1, stacks),
            (None, SKIPPED) => 1 + self.distances.since_entry(self.walk[0].at),
            (None, _) => self.distances.since_entry(self.position(depth - 1)),
        }
    }

    /// The instruction that the walked frame at `depth` had come to.
    fn position(&self, depth: usize) -> CodeAddress {
        let at = self.walk[depth].at;
        if depth == 0 { at } else { CodeAddress(at.0.wrapping_sub(1)) }
    }

    /// The way from `from` to the state of the walked frame at `depth`.
    fn way_to(&mut self, from: CodeAddress, depth: usize, stacks: &mut Stacks<'_, '_>) -> Distance {
        match self.walk[depth].at {
            SKIPPED => self.way_into(from, self.walk[0].at, stacks),
            _ => self.distances.between(from, self.position(depth)),
        }
    }

    /// The way from `from` through one call to `leaf`.
    fn way_into(&mut self, from: CodeAddress, leaf: CodeAddress, stacks: &mut Stacks<'_, '_>) -> Distance {
        if let Some(&known) = self.ways_into.get(&(from, leaf)) {
            return known;
        }
        let code = &self.binary.code;
        let may_lead = |call: &Instruction, stacks: &mut Stacks<'_, '_>| match code.span_at(call.target) {
            Some(_) => leaf != OUTSIDE && stacks.reachability_from(call.end(), leaf) != Reachability::Impossible,
            None => call.flow == Flow::IndirectCall || leaf == OUTSIDE,
        };
        let to_call = self.distances.until_call(from, |call| may_lead(call, stacks));
        let distance = to_call + 1 + self.distances.since_entry(leaf);
        self.ways_into.insert((from, leaf), distance);
        distance
    }
}
