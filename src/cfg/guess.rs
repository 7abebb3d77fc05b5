//! Connects sampled code that no known way reaches.

use super::ArcKind;
use super::body::{Body, Index};
use crate::binary::Flow;

/// Bounds the product of unresolved jumps and their possible targets.
const MAX_ARCS: usize = 1 << 18;

/// Sampled code that is unreachable is taken to be a target of the unresolved indirect jumps. It gets an arc from the
/// entry instead only if no such jump is reachable, or if there would be more than [`MAX_ARCS`] arcs. That is the last
/// resort, because it makes every turn of an interpreter's loop look like a call.
pub(super) fn connect(body: &mut Body, sampled: &[Index], reached: &mut [bool]) {
    let is_unresolved =
        |index: &Index| body.node(*index).leaves && body.node(*index).instruction.flow == Flow::IndirectJump;
    let unresolved: Vec<_> = (0..reached.len() as Index).filter(is_unresolved).collect();
    let has_reached_jump = unresolved.iter().any(|&jump| reached[jump as usize]);
    let mut cases = Vec::new();
    for &sample in sampled {
        if !reached[sample as usize] {
            // A case begins before its first sample, and after any padding.
            let run = (0..sample).rev().take_while(|&before| body.node(before).falls).count() as Index;
            let start = (sample - run..sample)
                .find(|&index| body.node(index).instruction.flow != Flow::Padding)
                .unwrap_or(sample);
            body.reach(start, reached);
            cases.push(start);
        }
    }
    if cases.is_empty() {
        return;
    }
    let jumps: Vec<_> = unresolved.into_iter().filter(|&jump| reached[jump as usize]).collect();
    let sources = if has_reached_jump && jumps.len() * cases.len() <= MAX_ARCS { jumps } else { vec![body.entry] };
    sources.into_iter().for_each(|source| body.link(source, ArcKind::Guessed, cases.iter().copied()));
}
