//! Builds a profile from the nodes of other trees, merging those that land on the same path.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::AddAssign;
use std::sync::Mutex;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::Serialize;

use crate::collections::{Forest, Groups, NodeId, PREFETCH_BATCH, Rows, add_saturating, coalesce, prefetch};
use crate::profile::{Body, Entry, Frame, Header, Item, Location, Names, Profile, Traits, TreeKind, settle};

/// What was left out of a profile. The amounts are sums of totals, since those decide what is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Losses {
    /// Top-level profiles or contexts dropped as cold.
    pub trimmed_functions: u64,
    /// The sum of their totals.
    pub trimmed_counts: u64,
    /// Bodies dropped for a hotter version of their function, which has another checksum.
    pub checksum_conflicts: u64,
    /// The sum of their totals.
    pub conflicting_counts: u64,
    /// The totals of functions such as `__tls_init`, whose name unrelated functions share.
    pub ambiguous_counts: u64,
}

impl AddAssign for Losses {
    fn add_assign(&mut self, other: Self) {
        self.trimmed_functions += other.trimmed_functions;
        add_saturating(&mut self.trimmed_counts, other.trimmed_counts);
        self.checksum_conflicts += other.checksum_conflicts;
        add_saturating(&mut self.conflicting_counts, other.conflicting_counts);
        add_saturating(&mut self.ambiguous_counts, other.ambiguous_counts);
    }
}

/// Describes a new tree by members `M` of any kind, each holding any number of old bodies.
pub struct Plan<'a, M, Children, Bodies> {
    pub tree_kind: TreeKind,
    pub names: &'a Names,
    pub zero_sets: &'a Groups<Location>,
    pub top_level: Vec<(Frame, M)>,
    /// Adds the members below a member.
    pub children: Children,
    /// Adds the bodies of a member. Their entries need not be settled.
    pub bodies: Bodies,
}

/// A new tree, without [`Item::Zeros`].
pub struct Regrouped {
    tree_kind: TreeKind,
    shape: Forest<Frame>,
    bodies: Rows<Option<Header>, Entry>,
    losses: Losses,
}

/// Carries out `plan`. Members with the same path become one node, whose first body sets the attributes.
pub fn regroup<'a, M, Children, Bodies>(plan: Plan<'a, M, Children, Bodies>) -> Regrouped
where
    M: Copy + Send + Sync,
    Children: Fn(M, &mut Vec<(Frame, M)>) + Sync,
    Bodies: Fn(M, &mut Vec<Body<'a>>) + Sync,
{
    let Plan { tree_kind, names, zero_sets, top_level, children, bodies } = plan;
    let (shape, members) = Forest::grow([], tree_kind.sibling_order(names), |node, members: &[M], found| {
        if node == NodeId::ROOT {
            found.extend_from_slice(&top_level);
        } else if tree_kind == TreeKind::Nested && members.len() > 1 {
            // Inlinees are part of their function, and go when it loses to another version.
            let mut all = Vec::with_capacity(members.len());
            members.iter().for_each(|&member| bodies(member, &mut all));
            let checksum = prevailing_checksum(&all);
            if all.iter().all(|body| fits(body, checksum)) {
                return members.iter().for_each(|&member| children(member, found));
            }
            for &member in members {
                all.clear();
                bodies(member, &mut all);
                if all.iter().all(|body| fits(body, checksum)) {
                    children(member, found);
                }
            }
        } else {
            members.iter().for_each(|&member| children(member, found));
        }
    });

    let losses = Mutex::new(Losses::default());
    let new_scratch = || (Merger::default(), Vec::new(), Batch::default());
    let bodies = Rows::build(shape.node_count(), new_scratch, |(merger, all, batch), node, entries| {
        all.clear();
        all.extend_from_slice(batch.bodies_of(node, &members, &bodies));
        let checksum = prevailing_checksum(all);
        for body in all.extract_if(.., |body| !fits(body, checksum)) {
            let loss = Losses { checksum_conflicts: 1, conflicting_counts: body.header.total, ..Losses::default() };
            *losses.lock().expect("no holder panics") += loss;
        }
        let mut header = Header { checksum, attributes: all.first()?.header.attributes, ..Header::default() };
        for body in all.iter() {
            add_saturating(&mut header.total, body.header.total);
            add_saturating(&mut header.head, body.header.head);
        }
        merger.merge(all, zero_sets, entries);
        Some(header)
    });
    Regrouped { tree_kind, shape, bodies, losses: losses.into_inner().expect("no holder panics") }
}

/// The old bodies of some consecutive new nodes. They lie all over memory, and are quicker to fetch together.
#[derive(Default)]
struct Batch<'a> {
    first_node: usize,
    bodies: Groups<Body<'a>>,
}

impl<'a> Batch<'a> {
    fn bodies_of<M: Copy>(
        &mut self,
        node: usize,
        members: &Groups<M>,
        bodies: impl Fn(M, &mut Vec<Body<'a>>),
    ) -> &[Body<'a>] {
        if !(self.first_node..self.first_node + self.bodies.len()).contains(&node) {
            self.first_node = node;
            self.bodies.clear();
            for next in node..members.len().min((node + 1).next_multiple_of(PREFETCH_BATCH)) {
                self.bodies.push_with(|all| members.get(next).iter().for_each(|&member| bodies(member, all)));
                if self.bodies.item_count() >= PREFETCH_BATCH {
                    break;
                }
            }
            let first_bodies = self.bodies.items_mut().iter().take(2 * PREFETCH_BATCH);
            prefetch(first_bodies.filter_map(|body| Some(body.entries.first()?.count)));
        }
        self.bodies.get(node - self.first_node)
    }
}

impl Regrouped {
    /// The new profile. What it lost is added to `losses`.
    pub fn into_profile(self, traits: Traits, names: Names, losses: &mut Losses) -> Profile {
        *losses += self.losses;
        let Self { tree_kind, shape, bodies, .. } = self;
        Profile { tree_kind, traits, names, shape, bodies, zero_sets: Groups::default() }
    }
}

/// The same tree with only the bodies that `keep` accepts, and without [`Item::Zeros`].
///
/// Inlinees go with their function, whereas contexts outlive their callers.
pub fn retain(profile: &Profile, keep: impl Fn(NodeId) -> bool + Sync) -> Regrouped {
    let mut needed = vec![false; profile.shape.node_count()];
    for node in profile.shape.nodes().rev() {
        needed[node.index()] |= profile.has_body(node) && keep(node);
        if profile.tree_kind == TreeKind::Contexts {
            needed[profile.shape.parent(node).index()] |= needed[node.index()];
        }
    }
    let children = |node| profile.callees(node).filter(|(_, child)| needed[child.index()]);
    regroup(Plan {
        tree_kind: profile.tree_kind,
        names: &profile.names,
        zero_sets: &profile.zero_sets,
        top_level: children(NodeId::ROOT).collect(),
        children: |node, found: &mut Vec<_>| found.extend(children(node)),
        bodies: |node, found: &mut Vec<_>| found.extend(profile.body(node).filter(|_| keep(node))),
    })
}

/// The checksum with the most counts, or the lowest of several such. 0 if no body has one.
fn prevailing_checksum(bodies: &[Body]) -> u64 {
    let versions = bodies.iter().map(|body| (body.header.checksum, body.header.total)).filter(|version| version.0 != 0);
    let first = versions.clone().next().map_or(0, |version| version.0);
    if versions.clone().all(|version| version.0 == first) {
        return first;
    }
    let mut versions: Vec<_> = versions.collect();
    coalesce(&mut versions, 0, |version| version.0, |sum, version| add_saturating(&mut sum.1, version.1));
    versions.iter().max_by_key(|&&(checksum, total)| (total, Reverse(checksum))).map_or(0, |version| version.0)
}

fn fits(body: &Body, checksum: u64) -> bool {
    body.header.checksum == 0 || body.header.checksum == checksum
}

/// Adds up the entries of bodies.
#[derive(Default)]
pub struct Merger {
    /// Positions in the merged entries. Thousands of bodies share a few dozen keys, so hashing beats sorting.
    index: HashTable<u32>,
}

impl Merger {
    /// Fills the empty `merged` with the settled sum of `bodies`, spelling out each set of zeros once.
    pub fn merge(&mut self, bodies: &[Body], zero_sets: &Groups<Location>, merged: &mut Vec<Entry>) {
        const MAX_SORTED_UNHASHED: usize = 20;
        match bodies {
            [only] => merged.extend_from_slice(only.entries),
            [a, b] if a.entries.len() + b.entries.len() <= MAX_SORTED_UNHASHED => {
                merged.extend(a.entries.iter().chain(b.entries))
            }
            _ => self.add_up(bodies, merged),
        }
        for position in 0..merged.len() {
            if let Item::Zeros(set) = merged[position].item {
                merged[position].item = Item::Record;
                let zero = |&location| Entry { location, item: Item::Record, count: 0 };
                merged.extend(zero_sets.get(set as usize).iter().map(zero));
            }
        }
        settle(merged);
    }

    fn add_up(&mut self, bodies: &[Body], merged: &mut Vec<Entry>) {
        // Clearing takes time in proportion to the capacity, which one huge function must not set for the rest.
        const KEPT_CAPACITY: usize = 1024;
        self.index.clear();
        self.index.shrink_to(KEPT_CAPACITY, |_| unreachable!("the table is empty"));
        let key = |entry: &Entry| (entry.location, entry.item);
        let hash = |entry: &Entry| FixedState::default().hash_one(key(entry));
        for batch in bodies.chunks(PREFETCH_BATCH) {
            prefetch(batch.iter().filter_map(|body| Some((body.entries.first()?.count, body.entries.last()?.count))));
            for entry in batch.iter().flat_map(|body| body.entries) {
                match self.index.find(hash(entry), |&at| key(&merged[at as usize]) == key(entry)) {
                    Some(&at) => add_saturating(&mut merged[at as usize].count, entry.count),
                    None => {
                        self.index.insert_unique(hash(entry), merged.len() as u32, |&at| hash(&merged[at as usize]));
                        merged.push(*entry);
                    }
                }
            }
        }
    }
}
