//! Hot code that the compiler took for cold, or had no profile for.

use super::compare::{Block, Function};
use super::sum;

/// The most often run blocks that make up this share of the executed code are hot, as in LLVM.
const HOT_SHARE: f64 = 0.99;
/// Code is taken for cold if it runs this many times as often as believed.
pub(super) const UNDERRATED: f64 = 100.0;

pub(super) struct ColdBlocks {
    /// Positions among the functions, and among that one's blocks.
    pub function: usize,
    pub hottest: usize,
    pub blocks: usize,
    pub executed_bytes: f64,
}

pub(super) fn find(functions: &[Function], has_profile: &[bool]) -> Vec<ColdBlocks> {
    let all = || functions.iter().flat_map(|function| &function.blocks).filter(|block| block.runs > 0.0);
    let least_hot = quantile(all().map(|block| (block.runs, block.executed_bytes())), 1.0 - HOT_SHARE);
    let scale = typical_ratio(all().filter_map(|block| Some((block.believed_runs?, block))));

    let in_function = |(number, function): (usize, &Function)| {
        // The loader adds 1 to each count, so a block with no more than that was never seen, whatever the scale.
        let is_underrated = |block: &Block| {
            block
                .believed_runs
                .is_some_and(|it| it * UNDERRATED < block.runs * scale || (it <= 1.0 && block.runs > UNDERRATED))
        };
        let mut is_cold: Vec<_> = function.blocks.iter().map(|it| !has_profile[number] || is_underrated(it)).collect();
        // Without hotness in the map, only the blocks right after a branch can be judged.
        for branch in function.branches.iter().filter(|_| function.blocks[0].believed_runs.is_none()) {
            let Some(actual) = branch.actual else { continue };
            let sides = [(branch.believed, actual), (1.0 - branch.believed, 1.0 - actual)];
            for ((believed, actual), block) in sides.into_iter().zip(branch.successors) {
                let is_main_way_in = 2.0 * actual * branch.runs > function.blocks[block].runs;
                is_cold[block] |= is_main_way_in && believed * UNDERRATED < actual;
            }
        }
        let found = function.blocks.iter().enumerate().filter(|&(at, it)| is_cold[at] && it.runs >= least_hot);
        let (hottest, _) = found.clone().max_by(|a, b| a.1.executed_bytes().total_cmp(&b.1.executed_bytes()))?;
        let executed_bytes = sum(found.clone().map(|(_, block)| block.executed_bytes()));
        Some(ColdBlocks { function: number, hottest, blocks: found.count(), executed_bytes })
    };
    functions.iter().enumerate().filter_map(in_function).collect()
}

/// What turns a block's runs into the count that is given with it. The profile and the recording differ in length,
/// and a median is not misled by the blocks that the profile has wrong.
pub(super) fn typical_ratio<'f>(counts: impl Iterator<Item = (f64, &'f Block)>) -> f64 {
    let known = counts.filter(|&(count, block)| count > 0.0 && block.runs > 0.0);
    // Weighing by the square root keeps a few hot loops from deciding alone.
    quantile(known.map(|(count, block)| (count / block.runs, block.runs.sqrt())), 0.5)
}

/// The least value that has `share` of the weight at or below it; 0 if there are none.
fn quantile(weighted: impl Iterator<Item = (f64, f64)>, share: f64) -> f64 {
    let mut weighted: Vec<_> = weighted.collect();
    weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = share * sum(weighted.iter().map(|&(_, weight)| weight));
    let reaches = |&&(_, weight): &&(f64, f64)| {
        left -= weight;
        left <= 0.0
    };
    weighted.iter().find(reaches).map_or(0.0, |&(value, _)| value)
}
