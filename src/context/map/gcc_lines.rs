//! Chooses the places in a function's code whose counts add up to what GCC should find for each line.
//!
//! GCC gives a block the largest count of its lines, and trusts it. An instruction is a poor witness: it may have
//! been hoisted out of a rare arm, or have no line and seem to be on that of the one before. So a line is counted at
//! its *sites*, which never leave their block: the marks of its statements, its branches and its calls. Only a line
//! without a site is counted at an instruction.
//!
//! A line with sites of different counts lies in several blocks, and one count must serve them all. It gets the highest
//! that no other line of the same block tells.

use std::ops::Range;

use foldhash::HashMap;

use crate::binary::{Code, CodeAddress, Flow, Function, SourceInstruction};
use crate::collections::{Boundary, sweep};
use crate::compiler::gcc::Role;
use crate::counts::{Counts, Edge};
use crate::profile::Location;

/// Counts this near each other are taken to be of one block.
const SAME_COUNT: f64 = 0.8;
/// The code of a statement starts within this many instructions of its mark.
const NEAR: usize = 16;

/// A scope, and a location in it.
pub(super) type Line = (u32, Location);

/// The count of an instruction adds to that of a line.
pub(super) struct Witness {
    pub instruction: usize,
    pub line: Line,
    pub role: Role,
    pub discriminator: u32,
}

/// `line_of` takes a scope, a line number and a discriminator. The `lines` are those of the instructions.
pub(super) fn witnesses(
    code: &Code<'_>,
    counts: &Counts,
    function: &Function<'_>,
    lines: &[Line],
    line_of: impl Fn(u32, u32, u32) -> Line,
) -> Vec<Witness> {
    let body = Body::new(code, &executions(counts, function), function, lines);
    let mut witnesses = Vec::new();
    let mut sites = body.marks(&line_of, &mut witnesses);
    // By block and scope: where the first mark is.
    let mut first_marks = HashMap::default();
    for mark in &sites {
        first_marks.entry((body.steps[mark.instruction].block, mark.line.0)).or_insert(mark.instruction);
    }
    sites.extend(body.instructions());
    sites.sort_by_key(|site| (site.line, site.kind, site.column));
    let by_line: Vec<_> = sites.chunk_by(|a, b| a.line == b.line).map(|sites| (sites, body.levels(sites))).collect();

    // By block and scope: the largest count that a line of one level gives it. GCC may not inline the other scopes.
    let mut told = HashMap::<_, f64>::default();
    for (sites, levels) in &by_line {
        let highest = levels[0].count;
        if levels.iter().all(|level| level.count >= SAME_COUNT * highest) {
            // GCC before 16 overlooks a statement that has no code.
            for site in sites.iter().filter(|site| site.kind != Kind::Mark) {
                let block = told.entry((body.steps[site.instruction].block, site.line.0)).or_default();
                *block = highest.max(*block);
            }
        }
    }
    for (sites, levels) in &by_line {
        // GCC works out the count of the entry block, and mostly that of a block where ways meet. It cannot do so in a
        // loop that is all on this line.
        let goes_back = |site: &Site| {
            let Step { flow, target, .. } = body.steps[site.instruction];
            let is_back = site.kind == Kind::Branch && target <= function.instructions[site.instruction].address;
            is_back && flow == Flow::Conditional
        };
        let may_be_loop = sites.iter().any(goes_back);
        let is_untold = |level: &&Level| {
            let copies = &sites[level.sites.clone()];
            let block = body.steps[copies[body.hottest(copies)].instruction].block;
            let is_derived = !may_be_loop && (block == 0 || body.steps[block].ways_in > 1);
            !is_derived && told.get(&(block, sites[0].line.0)).copied().unwrap_or(0.0) < SAME_COUNT * level.count
        };
        let lowest = &levels[levels.len() - 1];
        let is_mixed = lowest.count < SAME_COUNT * levels[0].count;
        let level = if is_mixed { levels.iter().find(is_untold).unwrap_or(lowest) } else { &levels[0] };
        let Site { kind, instruction, line, .. } = sites[level.sites.start];
        let first_mark = first_marks.get(&(body.steps[instruction].block, line.0));
        // After the start of another statement, it was either moved there or adds nothing to them.
        if kind == Kind::Other && level.count > 0.0 && first_mark.is_some_and(|&mark| mark <= instruction) {
            continue;
        }
        witnesses.extend(sites[level.sites.clone()].iter().map(Site::witness));
    }
    witnesses
}

/// One site of each line whose sites all lie in one block.
pub(super) fn lines_of_one_block(
    code: &Code<'_>,
    function: &Function<'_>,
    line_of: impl Fn(u32, u32, u32) -> Line,
) -> Vec<Witness> {
    let lines: Vec<_> = function.instructions.iter().map(|it| line_of(it.scope, it.line, it.discriminator)).collect();
    let body = Body::new(code, &vec![0; lines.len()], function, &lines);
    let mut sites = body.marks(line_of, &mut Vec::new());
    sites.extend(body.instructions().into_iter().filter(|site| site.kind != Kind::Other));
    sites.sort_by_key(|site| site.line);
    let block = |site: &Site| body.steps[site.instruction].block;
    let by_line = sites.chunk_by(|a, b| a.line == b.line);
    by_line
        .filter(|sites| sites.iter().all(|it| block(it) == block(&sites[0])))
        .map(|sites| sites[0].witness())
        .collect()
}

/// How often each instruction ran.
fn executions(counts: &Counts, function: &Function<'_>) -> Vec<u64> {
    let instructions = &function.instructions;
    let starts_before =
        |bound| counts.edges.partition_point(|edge| matches!(*edge, Edge::Range { first, .. } if first < bound));
    let mut boundaries = Vec::new();
    for edge in function.ranges.iter().flat_map(|range| starts_before(range.start)..starts_before(range.end)) {
        let [first, last] = counts.edges[edge].ends();
        let start = instructions.partition_point(|it| it.address < first);
        let end = instructions.partition_point(|it| it.address <= last);
        boundaries.extend(Boundary::both(start..end, counts.flat()[edge]));
    }
    boundaries.sort_unstable_by_key(|boundary| boundary.position);
    let mut executions = vec![0; instructions.len()];
    sweep(boundaries).for_each(|(positions, count)| executions[positions].fill(count));
    executions
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Mark,
    /// Or a call.
    Branch,
    /// Any other instruction. It is no site.
    Other,
}

#[derive(Clone, Copy)]
struct Site {
    line: Line,
    kind: Kind,
    column: u16,
    instruction: usize,
    discriminator: u32,
    /// It is from a macro, all of whose statements have one column.
    is_repeated: bool,
}

impl Site {
    fn witness(&self) -> Witness {
        let role = if self.kind == Kind::Other { Role::Instruction } else { Role::Site };
        Witness { instruction: self.instruction, line: self.line, role, discriminator: self.discriminator }
    }
}

/// The copies of one site, by their position among the line's, and how often they ran.
struct Level {
    sites: Range<usize>,
    count: f64,
}

/// What is known of one instruction.
#[derive(Clone, Copy)]
struct Step {
    flow: Flow,
    target: CodeAddress,
    count: f64,
    /// The first instruction of its block.
    block: usize,
    /// Branches lead here, and so does the instruction before.
    is_join: bool,
    /// By direct branches, and from the instruction before.
    ways_in: usize,
}

struct Body<'b> {
    function: &'b Function<'b>,
    lines: &'b [Line],
    steps: Vec<Step>,
}

impl<'b> Body<'b> {
    fn new(code: &Code<'_>, executions: &[u64], function: &'b Function<'b>, lines: &'b [Line]) -> Self {
        let instructions = &function.instructions;
        let decoded: Vec<_> = instructions.iter().map(|it| code.instruction_at(it.address)).collect();
        let mut targets: Vec<_> = decoded
            .iter()
            .flatten()
            .filter(|it| it.flow.is_direct() && !it.flow.is_call())
            .map(|it| it.target)
            .collect();
        targets.sort_unstable();

        let mut steps = Vec::<Step>::with_capacity(instructions.len());
        for (at, &SourceInstruction { address, .. }) in instructions.iter().enumerate() {
            let previous = at.checked_sub(1).and_then(|before| decoded[before]);
            let previous = previous.filter(|it| it.end() == address).map(|it| it.flow);
            let branches = targets.partition_point(|&it| it <= address) - targets.partition_point(|&it| it < address);
            let falls_in = previous.is_some_and(|flow| match flow {
                Flow::Padding => executions[at - 1] > 0,
                _ => flow.is_call() || !flow.always_branches(),
            });
            // A rise in the count shows where a jump table leads.
            let is_target = branches > 0 || (previous == Some(Flow::Next) && executions[at] > executions[at - 1]);
            let continues = !is_target && previous.is_some_and(|flow| !flow.can_branch() || flow.is_call());
            let (flow, target) = decoded[at].map_or((Flow::Next, CodeAddress::OUTSIDE), |it| (it.flow, it.target));
            steps.push(Step {
                flow,
                target,
                ways_in: branches + usize::from(falls_in),
                count: executions[at] as f64,
                block: if continues { steps[at - 1].block } else { at },
                is_join: is_target && previous.is_some_and(|flow| flow == Flow::Next || flow.is_call()),
            });
        }
        Self { function, lines, steps }
    }

    /// The marks of statements. Those of entries go straight to the `witnesses`.
    ///
    /// At a join, the first marks may be the last of the block before. Those that are surely not start with an entry,
    /// with one on the line of the block's first instruction, or else with the last.
    fn marks(&self, line_of: impl Fn(u32, u32, u32) -> Line, witnesses: &mut Vec<Witness>) -> Vec<Site> {
        let (instructions, mut sites) = (&self.function.instructions, Vec::<Site>::new());
        let loops = self.loops_within_scopes();
        for here in self.function.statements.chunk_by(|a, b| a.address == b.address) {
            let Ok(at) = instructions.binary_search_by_key(&here[0].address, |it| it.address) else { continue };
            let mut is_after_label = !self.steps[at].is_join;
            for (number, mark) in here.iter().enumerate() {
                let (line, discriminator) = (line_of(mark.scope, mark.line, mark.discriminator), mark.discriminator);
                if mark.is_entry {
                    let is_before_loop = !is_after_label && loops.binary_search(&(mark.address, mark.scope)).is_ok();
                    is_after_label |= !is_before_loop;
                    let instruction = at - usize::from(is_before_loop);
                    // A part that was split off and inlined again has an entry too.
                    let entry = Witness { instruction, line, role: Role::Entry, discriminator };
                    witnesses.extend((line.0 == mark.scope).then_some(entry));
                    continue;
                }
                let is_last = number + 1 == here.len();
                let block = || (at..self.steps.len().min(at + NEAR)).take_while(|&next| self.steps[next].block == at);
                is_after_label |=
                    self.lines[at] == line || (is_last && (number > 0 || block().any(|next| self.lines[next] == line)));
                if is_after_label {
                    let (kind, column) = (Kind::Mark, mark.column);
                    let is_repeated = sites.last().is_some_and(|last| (last.line, last.column) == (line, column));
                    sites.push(Site { line, kind, column, instruction: at, discriminator, is_repeated });
                }
            }
        }
        sites
    }

    /// Each inlined scope with the addresses that it, or an inlinee of it, branches to. Only joins matter.
    fn loops_within_scopes(&self) -> Vec<(CodeAddress, u32)> {
        let Function { instructions, scopes, statements, .. } = self.function;
        // By scope: the last one inside it.
        let mut lasts: Vec<_> = (0..scopes.len() as u32).collect();
        for (scope, parent) in scopes.iter().map(|scope| scope.parent).enumerate().rev() {
            parent.into_iter().for_each(|parent| lasts[parent as usize] = lasts[parent as usize].max(lasts[scope]));
        }
        let branches = self.steps.iter().zip(instructions).filter(|(step, _)| step.flow.is_direct());
        let mut branches: Vec<_> = branches.map(|(step, source)| (step.target, source.scope)).collect();
        branches.sort_unstable();
        let entries = statements.iter().filter(|mark| mark.is_entry).map(|mark| (mark.address, mark.scope));
        let mut loops: Vec<_> = entries
            .filter(|&(address, scope)| {
                let next = branches.get(branches.partition_point(|&branch| branch < (address, scope)));
                next.is_some_and(|&branch| branch <= (address, lasts[scope as usize]))
            })
            .collect();
        loops.sort_unstable();
        loops
    }

    /// The instructions that seem to have a line of their own. One that starts a block or a scope on the line of the
    /// one before may only have inherited it.
    fn instructions(&self) -> Vec<Site> {
        let Function { instructions, statements, .. } = self.function;
        let (mut sites, mut has_line) = (Vec::new(), true);
        for (at, (instruction, step)) in instructions.iter().zip(&self.steps).enumerate() {
            let place = |at: usize| (instructions[at].line, instructions[at].column, instructions[at].discriminator);
            let is_branch = step.flow.can_branch() && !matches!(step.flow, Flow::Jump | Flow::Return);
            has_line = at == 0
                || place(at) != place(at - 1)
                || statements.binary_search_by_key(&instruction.address, |mark| mark.address).is_ok()
                || (instruction.scope == instructions[at - 1].scope && (is_branch || (has_line && step.block != at)));
            if has_line && step.flow != Flow::Padding {
                sites.push(Site {
                    line: self.lines[at],
                    kind: if is_branch { Kind::Branch } else { Kind::Other },
                    column: instruction.column,
                    instruction: at,
                    discriminator: instruction.discriminator,
                    is_repeated: false,
                });
            }
        }
        sites
    }

    /// Of the sorted sites of one line, highest first.
    fn levels(&self, sites: &[Site]) -> Vec<Level> {
        let level = |range: Range<usize>| Level {
            count: sites[range.clone()].iter().map(|site| self.steps[site.instruction].count).sum(),
            sites: range,
        };
        let only_hottest = |range: Range<usize>| {
            let hottest = range.start + self.hottest(&sites[range]);
            level(hottest..hottest + 1)
        };
        let is_macro = sites.iter().any(|site| site.is_repeated);
        let (mut levels, mut end) = (Vec::new(), 0);
        for copies in sites.chunk_by(|a, b| (a.kind, a.column) == (b.kind, b.column)) {
            let range = end..end + copies.len();
            end = range.end;
            match copies[0].kind {
                Kind::Other => {}
                _ if is_macro => levels.extend(range.map(|site| level(site..site + 1))),
                Kind::Mark => levels.push(level(range)),
                // One condition can take several branches in a row.
                Kind::Branch => levels.push(only_hottest(range)),
            }
        }
        if levels.is_empty() {
            levels.push(only_hottest(0..sites.len()));
        }
        levels.sort_by(|a, b| b.count.total_cmp(&a.count));
        levels
    }

    fn hottest(&self, sites: &[Site]) -> usize {
        (0..sites.len()).max_by_key(|&site| self.steps[sites[site].instruction].count.to_bits()).unwrap_or(0)
    }
}
