//! Checks counts against the binary's instructions, for recordings that have no build id to compare.

use foldhash::HashSet;

use crate::binary::{Binary, Code, CodeAddress, Flow};
use crate::counts::branches::steps::can_go;
use crate::counts::timer::TimerCounter;
use crate::counts::{Edge, RawCounts};

/// Counts are of another build if more than one in this many does not match the code.
pub const MISMATCH_TOLERANCE: u64 = 20;
/// The same limit for kernel code, which is patched at run time. About one random address in four would pass for a
/// branch there.
const PATCHED_MISMATCH_TOLERANCE: u64 = 3;

/// Whether the counts can be of this binary. It checks the branches, or the ranges if there are no branches.
pub fn counts_match_code(binary: &Binary<'_>, summands: &[RawCounts]) -> bool {
    let is_patched = binary.kind.is_patched();
    let is_branch = |edge: &Edge| matches!(edge, Edge::Branch { .. });
    let has_branches = summands.iter().any(|raw| raw.edges.iter().any(is_branch));
    let (mut all, mut mismatched) = (0u128, 0u128);
    for raw in summands {
        let counters = (0..raw.by_stack.len()).flat_map(|stack| raw.by_stack.get(stack));
        for (edge, count) in counters.map(|counted| (raw.edges[counted.edge as usize], u128::from(counted.count))) {
            if is_branch(&edge) == has_branches {
                all += count;
                mismatched += if matches_code(&binary.code, edge, is_patched) { 0 } else { count };
            }
        }
    }
    mismatched <= all / u128::from(if is_patched { PATCHED_MISMATCH_TOLERANCE } else { MISMATCH_TOLERANCE })
}

/// Checks timer samples as a whole. That is needed where a single sample cannot show that it is of another build.
pub fn timer_samples_match_code<'t, 'b: 't, 'a: 'b>(
    binary: &Binary<'_>,
    counters: impl Iterator<Item = &'t TimerCounter<'b, 'a>>,
) -> bool {
    if binary.kind.is_patched() {
        match_patched_instructions(&binary.code, counters.flat_map(TimerCounter::addresses))
    } else {
        // With instructions of one width, one starts at any sampled address, so only the callers can tell.
        !binary.code.architecture.conventions().has_fixed_width
            || follow_calls(counters.flat_map(|it| it.stacks.frames()))
    }
}

/// Whether nearly all return addresses follow a call. Each address counts once, so that junk in one hot stack does not
/// decide.
fn follow_calls(frames: impl Iterator<Item = (CodeAddress, bool)>) -> bool {
    const TOLERANCE: usize = 4;
    let frames: HashSet<_> = frames.collect();
    frames.iter().filter(|&&(_, follows_call)| !follows_call).count() <= (frames.len() / TOLERANCE).max(1)
}

/// Whether timer samples at `addresses` can be of this patched text. Distinct addresses are counted, not samples:
/// a kernel's hottest ones follow a patched-in `sti`, in the middle of the file's instruction.
fn match_patched_instructions(code: &Code<'_>, addresses: impl Iterator<Item = CodeAddress>) -> bool {
    /// This many mismatches are put down to patching, however few addresses were sampled.
    const ALWAYS_TOLERATED: u64 = 4;
    let addresses: HashSet<_> = addresses.collect();
    let mismatched = addresses.iter().filter(|&&address| code.instruction_at(address).is_none()).count() as u64;
    mismatched <= ALWAYS_TOLERATED.max(addresses.len() as u64 / PATCHED_MISMATCH_TOLERANCE)
}

fn matches_code(code: &Code<'_>, edge: Edge, is_patched: bool) -> bool {
    let is_outside = |address: CodeAddress| code.span_at(address).is_none();
    let is_start = |address| is_patched || is_outside(address) || code.instruction_at(address).is_some();
    let [from, to] = edge.ends();
    if (is_outside(from) && is_outside(to)) || !is_start(from) || !is_start(to) {
        return false;
    }
    match (edge, code.instruction_around(from)) {
        (Edge::Range { .. }, _) | (_, None) => true,
        // Patches and relocations change targets, and turn no-ops into jumps.
        (_, Some(source)) if is_patched => source.flow != Flow::Next,
        // The counts do not record the target of a branch that leaves the binary.
        (_, Some(source)) if is_outside(to) && is_outside(source.target) => source.flow.can_branch(),
        (_, Some(source)) => can_go(source, from, to),
    }
}
