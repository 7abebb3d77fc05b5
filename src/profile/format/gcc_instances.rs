//! Reshapes a flat profile of the binary's code into the function instances that GCC looks up.
//!
//! GCC reads the profile before it clones, splits or unrolls anything, and after it has repeated only some of the
//! recorded binary's inlining. A block for which it finds no count is cold. So:
//!
//! - The copies of a function or of a line add up.
//! - An inlined call gets a record at its site, for when it is still a call.
//! - An inlined function's counts are in its top-level instance too, for the same case. GCC 16 sees to that itself,
//!   unless the function has a namesake.
//! - Where only the start of a split function was inlined, it becomes a call again. GCC would inline the whole
//!   function there, and find no counts for the rest.

use std::borrow::Cow;

use foldhash::HashMap;

use super::gcc_names::GccNames;
use crate::collections::{Groups, NodeId, Rows, add_saturating, coalesce};
use crate::compiler::gcc::{self, FunctionName, GccDiscriminator, GcovVersion, Role};
use crate::profile::regroup::{Plan, regroup};
use crate::profile::{Body, Entry, Frame, Header, Item, Location, Losses, NameId, Profile, Traits, TreeKind};

/// The levels of inlined calls in a top-level copy of an inlined function. The limit keeps the file linear in size.
const MAX_COPIED_DEPTH: u32 = 16;
/// Loops that run this often per call are long to every optimization.
const MAX_COUNT_PER_ENTRY: u64 = 128;
/// A function with no more lines of code, and no inlinees, is most often inlined early.
const MAX_SHORT_LINES: usize = 4;

/// The result has GCC's own names and discriminators, and no other targets than those of indirect calls.
/// It is what reading the file gives.
pub(in crate::profile) fn as_in_gcc_file(profile: &Profile, version: GcovVersion) -> Cow<'_, Profile> {
    if profile.traits.gcov_version.is_some() { Cow::Borrowed(profile) } else { Cow::Owned(instances(profile, version)) }
}

fn instances(profile: &Profile, version: GcovVersion) -> Profile {
    let functions: Vec<_> = profile.names.ids().map(|name| FunctionName::unpack(profile.names.text(name))).collect();
    let GccNames { names, ids, top_level_ids, stays_a_call } = GccNames::of(profile, &functions, version);
    let is_part = functions.iter().map(|function| gcc::is_part(function.symbol)).collect();
    let source = Source { profile, version, ids, is_part };
    let facts = source.facts();
    let shape = &profile.shape;
    let bodies = Rows::build(shape.node_count(), || (), |(), node, out| source.entries(NodeId::new(node), &facts, out));

    let name_of = |node| source.ids[shape.label(node).name.index()];
    let is_moved = |node: NodeId| facts[node.index()].calls_to_part > 0 || stays_a_call[shape.label(node).name.index()];
    let may_be_copied = copyable(&source, &functions, &facts);
    let top_level = shape.nodes().filter(|&node| facts[node.index()].has_run).filter_map(|node| {
        let name = shape.label(node).name.index();
        let is_own = shape.parent(node) == NodeId::ROOT || is_moved(node);
        let depth = if is_own {
            Some(u32::MAX)
        } else {
            (may_be_copied[name] || top_level_ids[name] != source.ids[name]).then_some(MAX_COPIED_DEPTH)
        };
        Some((Frame::top_level(top_level_ids[name]), (node, depth?)))
    });
    let children = |(node, depth): (NodeId, u32), found: &mut Vec<_>| {
        let inlined = profile.callees(node).filter(|&(_, child)| depth > 0 && !is_moved(child));
        let member =
            |frame: Frame, child| (Frame { site: looked_up(frame.site), name: name_of(child) }, (child, depth - 1));
        found.extend(inlined.map(|(frame, child)| member(frame, child)));
    };
    let body = |node: NodeId| Body {
        header: Header { head: facts[node.index()].entered, ..Header::default() },
        entries: bodies.items(node.index()),
    };
    let mut instances = regroup(Plan {
        tree_kind: TreeKind::Nested,
        names: &names,
        zero_sets: &Groups::default(),
        top_level: top_level.collect(),
        children,
        bodies: |(node, _): (NodeId, u32), found: &mut Vec<_>| found.push(body(node)),
    })
    .into_profile(Traits { gcov_version: Some(version), ..profile.traits }, names, &mut Losses::default());
    raise_rare_heads(&mut instances);
    for node in instances.shape.nodes().rev() {
        let own = instances.body(node).into_iter().flat_map(Body::records).map(|record| record.count);
        let inlined = instances.shape.children(node).map(|child| instances.total(child));
        let total = own.chain(inlined).fold(0, u64::saturating_add);
        instances.bodies.header_mut(node.index()).iter_mut().for_each(|header| header.total = total);
    }
    instances
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Size {
    OneLine,
    Short,
    Long,
}

/// By name: whether its inlined copies also go into its top-level instance.
///
/// Every C++ function of one plain name reads the same instance. GCC inlines small ones early and then finds
/// them in their callers, so it goes to the largest. If several are as large, GCC's own guess is better for each than their sum.
fn copyable(source: &Source<'_>, functions: &[FunctionName<'_>], facts: &[Facts]) -> Vec<bool> {
    let Source { profile, version, ids, .. } = source;
    let place = |name: usize| Some((functions[name].file, functions[name].plain_name_line?));
    // By looked-up name, the copies that ran: the size of each, and where it is defined.
    let mut rivals: HashMap<NameId, Vec<_>> = HashMap::default();
    for node in profile
        .shape
        .nodes()
        .filter(|&node| facts[node.index()].has_run && place(profile.shape.label(node).name.index()).is_some())
    {
        let name = profile.shape.label(node).name.index();
        let own = profile.bodies.items(node.index()).iter().map(|entry| entry.location.offset);
        let mut lines: Vec<_> =
            own.chain(profile.callees(node).map(|(frame, _)| frame.site.offset)).filter(|&line| line > 0).collect();
        lines.sort_unstable();
        lines.dedup();
        let size = match lines.len() {
            ..=1 => Size::OneLine,
            2..=MAX_SHORT_LINES if profile.callees(node).next().is_none() => Size::Short,
            _ => Size::Long,
        };
        place(name).into_iter().for_each(|place| rivals.entry(ids[name]).or_default().push((size, place)));
    }
    let only = |(name, mut all): (NameId, Vec<(Size, _)>)| {
        let largest = all.iter().map(|&(size, _)| size).max()?;
        all.retain(|&(size, _)| size == largest);
        all.iter().all(|other| *other == all[0]).then(|| (name, all[0].1))
    };
    let owners: HashMap<_, _> = rivals.into_iter().filter_map(only).collect();
    let is_owner = |name: usize| place(name).is_none_or(|place| owners.get(&ids[name]) == Some(&place));
    (0..functions.len()).map(|name| !version.moves_inlined_counts() && is_owner(name)).collect()
}

/// GCC scales a function's counts by its head over the entry count that it infers. A long loop that was entered
/// between two samples, as in `main`, would come out as never run.
fn raise_rare_heads(profile: &mut Profile) {
    let mut hottest = vec![0; profile.shape.node_count()];
    for node in profile.shape.nodes().rev() {
        let own = profile.bodies.items(node.index()).iter().map(|entry| entry.count);
        let (most, parent) = (own.fold(hottest[node.index()], u64::max), profile.shape.parent(node));
        hottest[parent.index()] = hottest[parent.index()].max(most);
        if let Some(header) = profile.bodies.header_mut(node.index()).as_mut().filter(|_| parent == NodeId::ROOT) {
            header.head = header.head.max(most.div_ceil(MAX_COUNT_PER_ENTRY));
        }
    }
}

fn looked_up(location: Location) -> Location {
    Location { discriminator: GccDiscriminator::unpack(location.discriminator).base.into(), ..location }
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// How often the source function was entered here.
    entered: u64,
    /// How often it went on in a part that was split off it.
    calls_to_part: u64,
    /// Whether it or an inlinee has a count. GCC guesses for a function with no instance, which is better than zeros.
    has_run: bool,
}

struct Source<'p> {
    profile: &'p Profile,
    version: GcovVersion,
    /// By name: the id of its source name, and whether it is a part.
    ids: Vec<NameId>,
    is_part: Vec<bool>,
}

impl Source<'_> {
    /// By node.
    fn facts(&self) -> Vec<Facts> {
        let shape = &self.profile.shape;
        let mut facts = vec![Facts::default(); shape.node_count()];
        let mut continuations = vec![0u64; self.ids.len()];
        let mut lines = Vec::new();
        // Inlinees first, since one can be its caller's first line.
        for node in shape.nodes().rev() {
            let (name, entries) = (shape.label(node).name, self.profile.bodies.items(node.index()));
            let mut calls_to_part = 0u64;
            for entry in entries {
                if let Item::Call(part) = entry.item
                    && self.is_part[part.index()]
                    && self.ids[part.index()] == self.ids[name.index()]
                {
                    add_saturating(&mut calls_to_part, entry.count);
                    add_saturating(&mut continuations[part.index()], entry.count);
                }
            }
            lines.clear();
            self.entries(node, &facts, &mut lines);
            // Where GCC lost the mark of an inlined entry, the first line that ran stands in. The declaration's line
            // comes last: it holds the call to a part.
            let ran = lines.iter().filter(|entry| entry.count > 0);
            let first = ran.min_by_key(|entry| (entry.location.offset.wrapping_sub(1), !entry.count));
            let marked = sum_of(entries, Role::Entry).filter(|&count| count > 0);
            let entered = marked.or(first.map(|entry| entry.count)).unwrap_or(0).max(calls_to_part);
            let has_run = entries.iter().any(|entry| entry.count > 0)
                || shape.children(node).any(|child| facts[child.index()].has_run);
            facts[node.index()] = Facts { entered, calls_to_part, has_run };
        }
        for (frame, node) in self.profile.callees(NodeId::ROOT) {
            let head = self.profile.body(node).map_or(0, |body| body.header.head);
            facts[node.index()].entered = head.saturating_sub(continuations[frame.name.index()]);
        }
        facts
    }

    /// The entries of `node`, at the locations that GCC looks up.
    fn entries(&self, node: NodeId, facts: &[Facts], out: &mut Vec<Entry>) {
        let sites = self.profile.callees(node).map(|(frame, child)| Entry {
            location: frame.site,
            item: Item::Record,
            count: facts[child.index()].entered,
        });
        let mut all: Vec<_> = self.profile.bodies.items(node.index()).iter().copied().chain(sites).collect();
        // Of several inlined calls in one copy of a line, the most frequent counts.
        coalesce(&mut all, 0, |entry| (entry.location, entry.item), |kept, it| kept.count = kept.count.max(it.count));
        for line in all.chunk_by(|a, b| looked_up(a.location) == looked_up(b.location)) {
            let location = looked_up(line[0].location);
            let [site, instruction, inlined, entry] =
                [Role::Site, Role::Instruction, Role::InlinedCall, Role::Entry].map(|it| sum_of(line, it));
            let Some(count) = instruction.max(site.or(inlined)).or(entry) else { continue };
            out.push(Entry { location, item: Item::Record, count });
            // GCC 11 takes a target's count for the length of a list, and reads past its end.
            for entry in line.iter().filter(|_| self.version > GcovVersion::V1) {
                if let (Item::Call(target), Role::IndirectBranch) = (entry.item, role_of(entry)) {
                    out.push(Entry { location, item: Item::Call(self.ids[target.index()]), count: entry.count });
                }
            }
        }
    }
}

fn role_of(entry: &Entry) -> Role {
    GccDiscriminator::unpack(entry.location.discriminator).role
}

/// Of the records that have this role, if any has.
fn sum_of(entries: &[Entry], role: Role) -> Option<u64> {
    let records = entries.iter().filter(|entry| entry.item == Item::Record && role_of(entry) == role);
    records.map(|record| record.count).reduce(u64::saturating_add)
}
