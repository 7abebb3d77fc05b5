//! The tree that a flame graph shows, in which the calls from one function to another are one, whatever their sites.

use std::io::Write;

use rayon::prelude::*;

use super::SizeReport;
use crate::collections::{ForestBuilder, NodeId, add_saturating};
use crate::demangle::demangle;
use crate::profile::{Footprint, NameId};
use crate::report::common::names::{printable, shorten};

/// Deeper frames count for their ancestor at this depth, since folded stacks grow with its square.
const MAX_DEPTH: u32 = 500;
/// A frame's name is cut to this many characters.
pub const NAME_WIDTH: usize = 240;

/// What the number after a folded stack is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Counts,
    Bytes,
}

/// One frame, without its children.
#[derive(Clone, Copy)]
pub struct Stack {
    pub parent: usize,
    pub name: NameId,
    pub counts: u64,
    pub bytes: u64,
    /// The largest count in the contexts that it stands for.
    pub peak: u64,
    depth: u32,
}

/// Parents first. The first is the root, which weighs nothing.
pub fn stacks(footprint: &Footprint) -> Vec<Stack> {
    let root = Stack { parent: 0, name: NameId::default(), counts: 0, bytes: 0, peak: 0, depth: 0 };
    let (mut tree, mut stacks, mut places) = (ForestBuilder::default(), vec![root], vec![0]);
    for part in &footprint.parts[1..] {
        let (parent, name): (usize, _) = (places[part.parent as usize], part.frame.name);
        let depth = stacks[parent].depth + 1;
        let place = if depth > MAX_DEPTH { parent } else { tree.child(NodeId::new(parent), name).index() };
        stacks.extend((place == stacks.len()).then_some(Stack { parent, name, depth, ..root }));
        let stack = &mut stacks[place];
        add_saturating(&mut stack.counts, part.counts);
        stack.bytes += part.bytes;
        stack.peak = stack.peak.max(part.peak);
        places.push(place);
    }
    stacks
}

/// Lines of `outer;inner WEIGHT`, as flamegraph.pl, inferno and speedscope read them.
pub fn folded(SizeReport { footprint, .. }: &SizeReport, weight: Weight) -> Vec<u8> {
    let frame_name = |name| {
        let name = shorten(&demangle(footprint.names.text(NameId::new(name))), NAME_WIDTH);
        printable(&name).replace(';', ",")
    };
    let names: Vec<_> = (0..footprint.names.count()).into_par_iter().map(frame_name).collect();
    let (stacks, mut text, mut path) = (stacks(footprint), Vec::new(), Vec::new());
    for stack in &stacks {
        let weight = if weight == Weight::Counts { stack.counts } else { stack.bytes };
        if weight > 0 {
            let ancestry = std::iter::successors(Some(stack), |inner| Some(&stacks[inner.parent]));
            path.clear();
            path.extend(ancestry.take(stack.depth as usize).map(|frame| names[frame.name.index()].as_str()));
            path.reverse();
            _ = writeln!(text, "{} {weight}", path.join(";"));
        }
    }
    text
}
