//! The block address map beside the recording: what was believed of each block and branch that ran, and what it did.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::guesses::{Origin, origin_of};
use crate::binary::{BlockFlags, Code, CodeAddress, Flow, MappedBlock, MappedFunction};
use crate::machine::MachineProfile;

/// A function of the map that ran.
pub(super) struct Function {
    pub entry: CodeAddress,
    pub entry_count: Option<u64>,
    /// As in the map, whether they ran or not.
    pub blocks: Vec<Block>,
    pub branches: Vec<Branch>,
}

pub(super) struct Block {
    pub range: Range<CodeAddress>,
    pub runs: f64,
    /// On the scale of the profile. It takes the map's entry counts and frequencies.
    pub believed_runs: Option<f64>,
}

impl Block {
    pub fn executed_bytes(&self) -> f64 {
        self.runs * f64::from(self.range.end.0 - self.range.start.0)
    }
}

/// A block with two successors. The first is the one that its first jump leads to.
pub(super) struct Branch {
    /// Of that jump.
    pub address: CodeAddress,
    /// Positions among the function's blocks.
    pub block: usize,
    pub successors: [usize; 2],
    pub runs: f64,
    /// The probability of the first successor.
    pub believed: f64,
    /// Timer samples do not tell it.
    pub actual: Option<f64>,
    pub origin: Origin,
}

impl Branch {
    pub fn is_guess(&self) -> bool {
        self.origin == Origin::Guess
    }

    /// Its error, times how often it ran.
    pub fn weighted_error(&self) -> f64 {
        self.actual.map_or(0.0, |actual| self.runs * (self.believed - actual).abs())
    }
}

/// Those of the `map` that ran, in address order.
pub(super) fn functions(map: &[MappedFunction], recorded: &MachineProfile<'_, '_>) -> Vec<Function> {
    let mut functions: Vec<_> = map.iter().filter_map(|mapped| function(mapped, recorded)).collect();
    // A linker may point the records of folded copies at the one that it keeps.
    functions.sort_by_key(|function| function.entry);
    functions.dedup_by_key(|function| function.entry);
    functions
}

fn function(mapped: &MappedFunction, recorded: &MachineProfile<'_, '_>) -> Option<Function> {
    let code = &recorded.binary.code;
    let entry = code.address_map.code_address(mapped.address);
    code.span_at(entry)?;
    let entry_frequency = mapped.blocks.first()?.frequency.max(1) as f64;
    let scale = mapped.entry_count.filter(|_| mapped.has_frequencies).map(|count| count as f64 / entry_frequency);
    let block = |block: &MappedBlock| {
        let Range { start, end } = block.addresses;
        let [first, last] = [start, end.wrapping_sub(1)].map(|address| code.address_map.code_address(address));
        let has_code = start < end && first <= last && last != CodeAddress::OUTSIDE;
        Block {
            range: first..if has_code { CodeAddress(last.0 + 1) } else { first },
            runs: if has_code { recorded.runs(first) as f64 } else { 0.0 },
            believed_runs: scale.map(|scale| scale * block.frequency as f64),
        }
    };
    let blocks: Vec<_> = mapped.blocks.iter().map(block).collect();
    blocks.iter().find(|block| block.runs > 0.0)?;

    let pads = mapped.blocks.iter().filter(|block| block.flags.contains(BlockFlags::LANDING_PAD));
    let positions = mapped.blocks.iter().zip(&blocks).enumerate();
    let finder = BranchFinder {
        code,
        recorded,
        mapped: &mapped.blocks,
        blocks: &blocks,
        landing_pads: pads.map(|block| block.id).collect(),
        by_id: positions.clone().map(|(position, (mapped, _))| (mapped.id, position)).collect(),
        by_start: positions.map(|(position, (mapped, block))| ((mapped.id, block.range.start), position)).collect(),
    };
    let branches = (0..blocks.len()).filter_map(|block| finder.branch(block)).collect();
    Some(Function { entry, entry_count: mapped.entry_count, blocks, branches })
}

struct BranchFinder<'f, 'a> {
    code: &'f Code<'a>,
    recorded: &'f MachineProfile<'f, 'a>,
    mapped: &'f [MappedBlock],
    blocks: &'f [Block],
    landing_pads: HashSet<u32>,
    by_id: HashMap<u32, usize>,
    /// Clones share their id, and an empty block shares its address with the next.
    by_start: HashMap<(u32, CodeAddress), usize>,
}

impl BranchFinder<'_, '_> {
    fn branch(&self, block: usize) -> Option<Branch> {
        let mapped = &self.mapped[block];
        let successors: Vec<_> = mapped.successors.iter().filter(|it| !self.landing_pads.contains(&it.id)).collect();
        let successors: [_; 2] = successors.try_into().ok()?;
        if mapped.flags.contains(BlockFlags::INDIRECT_JUMP) || self.blocks[block].range.is_empty() {
            return None;
        }
        // A comparison of floats takes two conditional jumps, and a plain one may follow.
        let instructions: Vec<_> = self.code.instructions_in(self.blocks[block].range.clone()).collect();
        let is_jump = |flow| matches!(flow, Flow::Conditional | Flow::Jump);
        let jumps = &instructions[instructions.iter().rposition(|it| !is_jump(it.flow)).map_or(0, |at| at + 1)..];
        let (first, last) = (jumps.first().filter(|jump| jump.flow == Flow::Conditional)?, jumps.last()?);

        // Each way out of the block: where it leads, and how often it was taken.
        let mut exits: Vec<_> =
            jumps.iter().map(|jump| (jump.target, self.recorded.taken(jump.address).unwrap_or(0) as f64)).collect();
        if last.flow == Flow::Conditional && mapped.flags.contains(BlockFlags::MAY_FALL_THROUGH) {
            let passed =
                self.recorded.runs(last.address) as f64 - self.recorded.taken(last.address).unwrap_or(0) as f64;
            exits.push((self.blocks.get(block + 1)?.range.start, passed));
        }
        let position = |side: usize, target| self.by_start.get(&(successors[side].id, target)).copied();
        let side_of = |target| (0..2).find(|&side| position(side, target).is_some());
        // A far jump goes by way of a linker's stub, to the successor that no other exit reaches.
        let unreached = (0..2).find(|&side| exits.iter().all(|&(target, _)| side_of(target) != Some(side)));
        let (mut counts, mut positions, mut first_side) = ([0.0; 2], [None; 2], None);
        for &(target, count) in &exits {
            let Some(side) = side_of(target).or(unreached) else { continue };
            counts[side] += count;
            positions[side] = position(side, target).or_else(|| self.by_id.get(&successors[side].id).copied());
            first_side.get_or_insert(side);
        }

        let (side, has_branches) = (first_side?, self.recorded.has_branch_records());
        let runs = if has_branches { counts[0] + counts[1] } else { self.recorded.runs(first.address) as f64 };
        let odds = [side, 1 - side].map(|side| f64::from(successors[side].probability));
        let believed = odds[0] / (odds[0] + odds[1]);
        (runs > 0.0 && believed.is_finite()).then_some(Branch {
            address: first.address,
            block,
            successors: [positions[side]?, positions[1 - side]?],
            runs,
            believed,
            actual: has_branches.then_some(counts[side] / runs),
            origin: origin_of(believed),
        })
    }
}
