//! Resolves indirect jumps by a forward analysis of the registers' values, to a fixed point.
//!
//! Each side of a compare-and-branch narrows the compared register, states merge where ways join, and those that keep
//! changing are widened. An indexed load from read-only memory gives a table; a jump through it adds its targets to
//! the function, and the analysis goes on into them. A side of a branch that no state can take is removed.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::ArcKind;
use super::body::{Body, Index};
use super::registers::Registers;
use super::value::{Entries, Value};
use crate::binary::{Code, CodeAddress, Effect, Flow, Image, Operand, Operation, Operator, Pointee};

/// A state is widened once it has changed this many times.
const CHANGES_BEFORE_WIDENING: u32 = 3;
/// The analysis gives up after this many steps for each instruction. Real code needs fewer than ten.
const MAX_ROUNDS: usize = 200;
/// A threaded interpreter has an arc from each handler to each. This is enough for a thousand handlers.
const MAX_ARCS: usize = 1 << 20;

pub(super) fn resolve<'a>(code: &Code<'a>, image: &Image<'_, 'a>, body: &mut Body) {
    let is_indirect = |index: &Index| body.node(*index).instruction.flow == Flow::IndirectJump;
    let jumps: Vec<_> = (0..body.nodes.len() as Index).filter(is_indirect).collect();
    if jumps.is_empty() {
        return;
    }
    let mut analysis = Analysis::new(code, image, body);
    let is_complete = analysis.run();
    let Analysis { tables, mut tables_of_jump, sides, .. } = analysis;
    tables_of_jump.retain(|_, found| !found.is_empty());
    if tables_of_jump.values().flatten().map(|&table| tables[table].targets.len()).sum::<usize>() > MAX_ARCS {
        return;
    }

    // An unresolved jump may lead anywhere with any values, so then no branch is known to go one way only.
    let knows_all_ways = is_complete && tables_of_jump.len() == jumps.len();
    for (jump, found) in tables_of_jump {
        body.nodes[jump as usize].leaves = false;
        body.link(jump, ArcKind::Table, found.into_iter().flat_map(|table| tables[table].targets.iter().copied()));
    }
    for (node, [falls, is_taken]) in
        body.nodes.iter_mut().zip(sides).filter(|(_, sides)| knows_all_ways && sides[0] != sides[1])
    {
        if node.falls && node.taken.is_some() {
            (node.falls, node.taken) = (falls, node.taken.filter(|_| is_taken));
        }
    }
}

/// The addresses that the function's instructions compute, sorted. Plain constants are left out, because in a
/// position-independent binary a small one can seem to point into a table.
fn addresses_taken(effects: &[Effect]) -> Vec<u64> {
    // By register: the page that it holds, which the next addition makes an address.
    let (mut addresses, mut pages) = (Vec::new(), [None::<u64>; 32]);
    for effect in effects {
        addresses.extend(match effect.operation {
            Operation::Assign { left: Operand::Constant(0), right: Operand::Constant(address), .. }
            | Operation::Go(Operand::Load { base: None, offset: address, .. }) => Some(address),
            Operation::Assign {
                left: Operand::Register(base),
                operator: Operator::Add,
                right: Operand::Constant(offset),
                ..
            } => pages[usize::from(base.register)].map(|page| page.wrapping_add(offset)),
            _ => None,
        });
        if let Operation::Assign { target, left, .. } = effect.operation {
            pages[usize::from(target)] = if let Operand::Page(page) = left { Some(page) } else { None };
        }
        effect.clobbered().for_each(|register| pages[usize::from(register)] = None);
    }
    addresses.sort_unstable();
    addresses
}

/// The registers at a place that has been reached, and how often they changed.
type State = Option<Box<(Registers, u32)>>;

/// Returns whether `state` changed.
fn merge(state: &mut State, registers: &Registers) -> bool {
    let Some(known) = state else {
        *state = Some(Box::new((registers.clone(), 0)));
        return true;
    };
    let is_changed = known.0.join(registers, known.1 >= CHANGES_BEFORE_WIDENING);
    known.1 += u32::from(is_changed);
    is_changed
}

struct Table {
    entries: Entries,
    targets: Vec<Index>,
    state: State,
}

struct Analysis<'r, 'b, 'a> {
    code: &'r Code<'a>,
    image: &'r Image<'b, 'a>,
    body: &'r Body,
    effects: Vec<Effect>,
    /// The sorted addresses that the function takes. One of them starts the next table.
    constants: Vec<u64>,
    /// By node: whether ways join there.
    is_join: Vec<bool>,
    /// By node, at joins.
    states: Vec<State>,
    /// Address order is close to reverse post-order.
    pending: BTreeSet<Index>,
    tables: Vec<Table>,
    tables_of_jump: HashMap<Index, Vec<usize>>,
    /// By conditional branch: whether it can fall through, and whether it can be taken.
    sides: Vec<[bool; 2]>,
}

impl<'r, 'b, 'a> Analysis<'r, 'b, 'a> {
    fn new(code: &'r Code<'a>, image: &'r Image<'b, 'a>, body: &'r Body) -> Self {
        let count = body.nodes.len();
        let mut decoder = code.architecture.effects();
        let effects: Vec<_> = body
            .nodes
            .iter()
            .map(|node| node.instruction)
            .map(|instruction| {
                decoder
                    .effect(
                        code.bytes(instruction.address..instruction.end()),
                        code.address_map.link_address(instruction.address),
                    )
                    .0
            })
            .collect();
        let constants = addresses_taken(&effects);
        let mut is_join = vec![false; count];
        (0..count as Index).flat_map(|index| body.jumps(index)).for_each(|(to, _)| is_join[to as usize] = true);
        let (states, sides) = (vec![None; count], vec![[false; 2]; count]);
        Self {
            code,
            image,
            body,
            effects,
            constants,
            is_join,
            states,
            pending: BTreeSet::new(),
            tables: Vec::new(),
            tables_of_jump: HashMap::default(),
            sides,
        }
    }

    /// Returns whether it reached the fixed point.
    fn run(&mut self) -> bool {
        let mut budget = MAX_ROUNDS * self.body.nodes.len();
        self.flow_to(self.body.entry, &Registers::UNKNOWN);
        // One sweep after another, so that a loop's head waits for all of its body.
        let mut position = 0;
        while let Some(&start) = self.pending.range(position..).next().or(self.pending.first()) {
            self.pending.remove(&start);
            position = start + 1;
            let mut registers = self.states[start as usize].as_ref().expect("it has a state, being pending").0.clone();
            for index in start.. {
                let Some(left) = budget.checked_sub(1) else { return false };
                budget = left;
                if !self.execute(index, &mut registers) {
                    break;
                }
                if self.is_join[index as usize + 1] {
                    self.flow_to(index + 1, &registers);
                    break;
                }
            }
        }
        true
    }

    /// Passes the state on along a node's jumps. Returns whether it falls through too.
    fn execute(&mut self, index: Index, registers: &mut Registers) -> bool {
        let (body, effect) = (self.body, self.effects[index as usize]);
        let node = body.node(index);
        match (effect.operation, node.taken) {
            (Operation::BranchIf(relation), Some(target)) => {
                let mut taken = registers.clone();
                let [falls, is_taken] = [registers.assume(relation.negated()), taken.assume(relation)];
                self.sides[index as usize][0] |= falls;
                self.sides[index as usize][1] |= is_taken;
                if is_taken {
                    self.flow_to(target, &taken);
                }
                falls && node.falls
            }
            (Operation::Go(operand), _) if node.instruction.flow == Flow::IndirectJump => {
                // If the value has grown past a table, the one found before still needs this state.
                let table = match registers.read(operand, self.image) {
                    Value::Entries(entries) => {
                        Some(self.table_of(entries)).filter(|&table| !self.tables[table].targets.is_empty())
                    }
                    Value::Range { .. } => None,
                };
                let known = self.tables_of_jump.entry(index).or_default();
                known.extend(table.filter(|table| !known.contains(table)));
                known.clone().into_iter().for_each(|table| self.flow_through(table, registers));
                false
            }
            _ => {
                registers.execute(&effect, self.image);
                body.jumps(index).for_each(|(target, _)| self.flow_to(target, registers));
                node.falls
            }
        }
    }

    /// The jumps of a threaded interpreter share one table, so their states are merged before its targets get them.
    fn flow_through(&mut self, table: usize, registers: &Registers) {
        let Table { state, targets, .. } = &mut self.tables[table];
        if merge(state, registers) {
            let (merged, targets) = (state.as_ref().expect("just merged").0.clone(), targets.clone());
            targets.into_iter().for_each(|target| self.flow_to(target, &merged));
        }
    }

    fn flow_to(&mut self, target: Index, registers: &Registers) {
        self.is_join[target as usize] = true;
        let is_changed = merge(&mut self.states[target as usize], registers);
        self.pending.extend(is_changed.then_some(target));
    }

    /// The position of a table in `tables`, which has the instructions that it leads to.
    ///
    /// The compiler leaves the index unchecked where it knows the cases to be complete. Such a table ends before the
    /// next address that the function takes, with its section, or at the first entry that does not lead into the
    /// function.
    fn table_of(&mut self, entries: Entries) -> usize {
        if let Some(known) = self.tables.iter().rposition(|table| table.entries == entries) {
            return known;
        }
        let next = self.constants.get(self.constants.partition_point(|&address| address <= entries.first));
        let section_end =
            self.image.bytes_from(entries.first).map(|rest| entries.first.saturating_add(rest.len() as u64));
        let limit = next.copied().into_iter().chain(section_end).min();
        let places = (0..u64::from(entries.count))
            .map_while(|number| entries.first.checked_add(number.checked_shl(entries.step.into())?));
        let mut targets = Vec::new();
        for place in places.take_while(|place| limit.is_none_or(|limit| *place < limit)) {
            let Some(address) = self.entry_at(place, entries) else { break };
            match self.body.index_at(address) {
                // A table of functions may name this one.
                Some(target) if target != self.body.entry => targets.push(target),
                // A case that cannot happen points at the end of the function.
                _ if self
                    .body
                    .index_around(CodeAddress(address.0.wrapping_sub(1)))
                    .is_some_and(|last| self.body.node(last).instruction.end() == address) => {}
                _ => break,
            }
        }
        targets
            .retain(|&target| self.body.node(target).instruction.flow != Flow::Padding || self.body.node(target).falls);
        targets.sort_unstable();
        targets.dedup();
        self.tables.push(Table { entries, targets, state: None });
        self.tables.len() - 1
    }

    fn entry_at(&self, place: u64, Entries { bytes, is_signed, shift, addend, .. }: Entries) -> Option<CodeAddress> {
        let unused_bits = 64 - 8 * u32::from(bytes);
        let entry = match (bytes, is_signed) {
            (8, _) if let Pointee::Own(address) = self.image.pointer(place)? => address,
            (8, _) => return None,
            (_, true) => ((self.image.number(place, bytes.into())? << unused_bits) as i64 >> unused_bits) as u64,
            (_, false) => self.image.number(place, bytes.into())?,
        };
        Some(self.code.address_map.code_address(addend.wrapping_add(entry << shift)))
    }
}
