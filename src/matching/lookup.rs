//! Finds the records of a piece of rebuilt code in the profile, as the compiler's loader does.
//!
//! An inlined function takes the counts nested under its call. Without those it was inlined after loading, and has
//! the weights of its top-level profile, to which the loader adds the nested ones that it did not inline.

use foldhash::HashMap;

use crate::binary::suffix;
use crate::collections::NodeId;
use crate::context::MarkedScope;
use crate::guid::Guid;
use crate::profile::{Location, Profile};

/// The counts of one function: in one context, or in all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Context {
    Node(NodeId),
    All(Guid),
}

pub struct Lookup<'p> {
    profile: &'p Profile,
    children: HashMap<(NodeId, Location, Guid), NodeId>,
    /// An inlined call counts as often as the callee's first record.
    counts: HashMap<(Context, Location), f64>,
    checksums: HashMap<Guid, u64>,
}

impl<'p> Lookup<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let (shape, guids) = (&profile.shape, profile.names.guids());
        let (mut children, mut checksums) = (HashMap::default(), HashMap::default());
        let mut counts = HashMap::<_, f64>::default();
        // By node: its first record, or inlined call, and the count there. Callees come after their callers.
        let mut firsts = vec![None::<(Location, f64)>; shape.node_count()];
        let mut calls = HashMap::<_, f64>::default();
        for node in shape.nodes().rev() {
            let (frame, parent) = (shape.label(node), shape.parent(node));
            let function = guids[frame.name.index()];
            children.insert((parent, frame.site, function), node);
            let Some(body) = profile.body(node) else { continue };
            checksums.insert(function, body.header.checksum);
            counts.extend(body.records().map(|it| ((Context::Node(node), it.location), it.count as f64)));
            let first_record = body.records().next().map(|record| (record.location, record.count as f64));
            let first = first_record.into_iter().chain(firsts[node.index()]).min_by_key(|first| first.0);
            let entries = first.map_or(0.0, |first| first.1);
            if firsts[parent.index()].is_none_or(|(site, _)| frame.site < site) {
                firsts[parent.index()] = Some((frame.site, entries));
            }
            // By probe, blocks have probes of their own.
            if parent != NodeId::ROOT && !profile.traits.probes {
                *calls.entry((Context::Node(parent), frame.site)).or_default() += entries;
            }
        }
        calls.into_iter().for_each(|(call, count)| _ = counts.entry(call).or_insert(count));
        let mut in_order: Vec<_> = counts.iter().map(|(&key, &count)| (key, count)).collect();
        in_order.sort_by(|a, b| a.1.total_cmp(&b.1));
        for ((context, location), count) in in_order {
            let Context::Node(node) = context else { continue };
            *counts.entry((Context::All(guids[shape.label(node).name.index()]), location)).or_default() += count;
        }
        Self { profile, children, counts, checksums }
    }

    /// By scope; `None` if the profile does not have the function.
    pub fn contexts(&self, scopes: &[MarkedScope<'_>]) -> Vec<Option<Context>> {
        let mut contexts = Vec::with_capacity(scopes.len());
        for scope in scopes {
            let names = [scope.name, suffix::canonical(scope.name)].into_iter().map(Guid::of);
            let context = names.into_iter().find(|name| self.checksums.contains_key(name)).map(|function| {
                let child = |parent, site| {
                    self.children.get(&(parent, site, function)).copied().filter(|&node| self.profile.has_body(node))
                };
                let nested = match scope.parent.and_then(|parent| contexts[parent as usize]) {
                    Some(Context::Node(caller)) => child(caller, scope.site),
                    _ => None,
                };
                let top_level = || child(NodeId::ROOT, Location::default());
                nested.or_else(top_level).map_or(Context::All(function), Context::Node)
            });
            contexts.push(context);
        }
        contexts
    }

    pub fn checksum(&self, context: Context) -> u64 {
        match context {
            Context::Node(node) => self.profile.body(node).map_or(0, |body| body.header.checksum),
            Context::All(function) => self.checksums[&function],
        }
    }

    pub fn count(&self, context: Context, location: Location) -> Option<f64> {
        self.counts.get(&(context, location)).copied()
    }
}
