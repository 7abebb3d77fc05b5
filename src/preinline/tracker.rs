//! The context trie as promotion reshapes it, kept as links over the immutable original.
//!
//! A context starts as one node of the trie. When contexts merge, their nodes are joined in a ring and the two numbers
//! that decisions need are added up. The records stay where they are.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::collections::NodeId;
use crate::profile::regroup::Merger;
use crate::profile::{Attributes, Body, Entry, Frame, Item, NameId, Profile, TreeKind};

/// A node of the trie, or one of the stand-ins that follow them (see [`ContextTracker::add_stray_calls`]).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContextId(u32);

impl ContextId {
    /// Ends a list. The root is in none.
    const NONE: Self = Self(0);

    pub fn of(node: NodeId) -> Self {
        Self(node.index() as u32)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Below a caller, and not decided on.
    Pending,
    /// Stays where it is for good: at top level, or inlined.
    Settled,
    /// Merged into another context, which had a body.
    Merged,
    /// Merged into `first_child`, which had no body and so takes this one's place in the order of promotion.
    Succeeded,
}

#[derive(Clone, Copy)]
pub struct Context {
    frame: Frame,
    head: u64,
    /// The count of this call target in the caller's record.
    calls: u64,
    /// See [`ContextTracker::discount`].
    discounted: u64,
    /// The list may still hold contexts that have left, which are no longer pending.
    first_child: ContextId,
    next_sibling: ContextId,
    attributes: Attributes,
    state: State,
    /// One node of the ring of those with a body, or the root if there is none.
    body: NodeId,
    /// Its children are in [`ContextTracker::index`].
    indexed: bool,
}

pub struct ContextTracker<'a> {
    trie: &'a Profile,
    contexts: Vec<Context>,
    /// By trie node, the next of those that were merged with it. Apart from `contexts`, so that a walk stays in cache.
    rings: Vec<u32>,
    /// The children of the contexts that others were laid over in this turn.
    index: HashMap<(ContextId, Frame), ContextId>,
    indexed: Vec<ContextId>,
    /// Pairs of a context and the one to lay it over.
    work: Vec<(ContextId, ContextId)>,
}

impl<'a> ContextTracker<'a> {
    pub fn new(trie: &'a Profile) -> Self {
        let strays = stray_calls(trie);
        let mut contexts = Vec::with_capacity(trie.shape.node_count() + strays.len());
        contexts
            .par_extend((0..trie.shape.node_count()).into_par_iter().map(|node| Context::new(trie, NodeId::new(node))));
        let rings = (0..trie.shape.node_count() as u32).collect();
        let mut tracker =
            Self { trie, contexts, rings, index: HashMap::default(), indexed: Vec::new(), work: Vec::new() };
        tracker.add_stray_calls(strays);
        tracker
    }

    /// Gives each call target without a node a stand-in without a body, so that its count reaches the context that it
    /// meets when its caller is merged.
    fn add_stray_calls(&mut self, strays: Vec<(NodeId, Frame, u64)>) {
        for (caller, frame, calls) in strays {
            let id = ContextId(self.contexts.len() as u32);
            self.contexts.push(Context { calls, ..Context::empty(frame) });
            self.adopt(ContextId::of(caller), id);
        }
    }

    /// Lays each of `nodes` that is still pending over the top-level context of `function`, with all that it calls.
    /// Returns that context if it has a body.
    pub fn promote(&mut self, function: NameId, nodes: &[NodeId]) -> Option<ContextId> {
        let order = TreeKind::Contexts.sibling_order(&self.trie.names);
        let mut top = self.trie.shape.find_child(NodeId::ROOT, Frame::top_level(function), order).map(ContextId::of);
        for &node in nodes {
            match (self.detach(node), top) {
                (Some(context), Some(top)) => self.lay_over(context, top),
                (context, _) => top = top.or(context),
            }
        }
        while let Some(context) = self.indexed.pop() {
            self[context].indexed = false;
        }
        // Clearing takes time in proportion to the capacity, which one huge turn must not set for the rest.
        let used = self.index.len();
        self.index.clear();
        self.index.shrink_to(4 * used);
        top.filter(|&top| self[top].has_body())
    }

    /// Takes the context that now has the body of `node` from its caller, unless it is settled or merged.
    ///
    /// This must precede merging: in recursive code, the caller may be the very context that it is laid over.
    fn detach(&mut self, node: NodeId) -> Option<ContextId> {
        let mut context = ContextId::of(node);
        while self[context].state == State::Succeeded {
            context = self[context].first_child;
        }
        (self[context].state == State::Pending).then(|| {
            self[context].state = State::Settled;
            context
        })
    }

    fn lay_over(&mut self, source: ContextId, target: ContextId) {
        self.work.push((source, target));
        while let Some((source, target)) = self.work.pop() {
            let mut next = self[source].first_child;
            self.absorb(source, target);
            while next != ContextId::NONE {
                let (child, Context { frame, state, next_sibling, .. }) = (next, self[next]);
                next = next_sibling;
                if state != State::Pending {
                    continue;
                }
                self.index_children(target);
                let twin = self.index.entry((target, frame)).or_insert(child);
                if *twin != child && self.contexts[twin.0 as usize].state == State::Pending {
                    self.work.push((child, *twin));
                } else {
                    *twin = child;
                    self.adopt(target, child);
                }
            }
        }
    }

    /// Merges `source`, without its children, into `target`.
    #[inline]
    fn absorb(&mut self, source: ContextId, target: ContextId) {
        let [from, into] = self
            .contexts
            .get_disjoint_mut([source.0 as usize, target.0 as usize])
            .expect("the source has left the tree");
        into.calls = into.calls.saturating_add(from.calls);
        into.discounted = into.discounted.saturating_add(from.discounted);
        from.state = State::Merged;
        if !from.has_body() {
            return;
        }
        into.head = into.head.saturating_add(from.head);
        if !into.has_body() {
            (into.body, into.attributes) = (from.body, from.attributes);
            (from.state, from.first_child) = (State::Succeeded, target);
            return;
        }
        self.rings.swap(into.body.index(), from.body.index());
        if from.attributes.contains(Attributes::SHOULD_INLINE) {
            into.attributes.insert(Attributes::SHOULD_INLINE);
        }
    }

    #[inline]
    fn index_children(&mut self, parent: ContextId) {
        if !std::mem::replace(&mut self[parent].indexed, true) {
            self.indexed.push(parent);
            let children = pending_children(&self.contexts, parent);
            self.index.extend(children.map(|child| ((parent, self.contexts[child.0 as usize].frame), child)));
        }
    }

    fn adopt(&mut self, parent: ContextId, child: ContextId) {
        self[child].next_sibling = std::mem::replace(&mut self[parent].first_child, child);
    }

    /// Keeps `context` below its caller, and nowhere else.
    pub fn settle(&mut self, context: ContextId) {
        self[context].state = State::Settled;
    }

    /// Notes that the calls into `context` so far are made from an inlined copy of its caller. They are no reason to
    /// inline it into the caller's own code too.
    pub fn discount(&mut self, context: ContextId) {
        self[context].discounted = self.all_calls(context);
    }

    /// The contexts that could be inlined into `caller`.
    pub fn callees(&self, caller: ContextId) -> Vec<ContextId> {
        pending_children(&self.contexts, caller).filter(|&child| self[child].has_body()).collect()
    }

    /// The sampled calls of `caller` that lead to none of its [`Self::callees`], and their counts.
    pub fn other_calls(&self, caller: ContextId) -> Vec<(Frame, u64)> {
        let callees: HashSet<_> = self.callees(caller).into_iter().map(|callee| self[callee].frame).collect();
        let calls = self.entries(caller).into_iter().filter_map(|entry| match entry.item {
            Item::Call(name) if entry.count > 0 => Some((Frame { site: entry.location, name }, entry.count)),
            _ => None,
        });
        calls.filter(|(frame, _)| !callees.contains(frame)).collect()
    }

    pub fn frame(&self, context: ContextId) -> Frame {
        self[context].frame
    }

    pub fn attributes(&self, context: ContextId) -> Attributes {
        self[context].attributes
    }

    pub fn was_inlined(&self, context: ContextId) -> bool {
        self[context].attributes.contains(Attributes::WAS_INLINED)
    }

    /// How often `context` was called, less what was [discounted](Self::discount).
    pub fn call_count(&self, context: ContextId) -> u64 {
        self.all_calls(context).saturating_sub(self[context].discounted)
    }

    /// By its caller's account or by its own, whichever is higher.
    pub fn all_calls(&self, context: ContextId) -> u64 {
        let Context { head, calls, .. } = self[context];
        calls.max(if head > 0 { head } else { self.estimate_entries(context) })
    }

    /// The count of the first record; failing that, 1 if anything ran.
    fn estimate_entries(&self, context: ContextId) -> u64 {
        let (mut first, mut ran) = (None::<Entry>, false);
        for body in self.bodies(context) {
            ran |= body.header.total > 0;
            let is_record = |entry: &&Entry| matches!(entry.item, Item::Record | Item::Zeros(_));
            let Some(own) = body.entries.iter().find(is_record) else { continue };
            match &mut first {
                Some(first) if first.location < own.location => {}
                Some(first) if first.location == own.location => first.count = first.count.saturating_add(own.count),
                _ => first = Some(*own),
            }
        }
        first.map_or(0, |first| first.count).max(ran.into())
    }

    pub fn records(&self, context: ContextId) -> Vec<Entry> {
        let mut entries = self.entries(context);
        entries.retain(|entry| entry.item == Item::Record);
        entries
    }

    fn entries(&self, context: ContextId) -> Vec<Entry> {
        let mut merged = Vec::new();
        Merger::default().merge(&self.bodies(context).collect::<Vec<_>>(), &self.trie.zero_sets, &mut merged);
        merged
    }

    fn bodies(&self, context: ContextId) -> impl Iterator<Item = Body<'a>> {
        self.nodes(context).filter_map(|node| self.trie.body(node))
    }

    /// The nodes with a body that were merged into `context`.
    pub fn nodes(&self, context: ContextId) -> impl Iterator<Item = NodeId> {
        let first = self[context].body;
        let next =
            move |node: &NodeId| Some(NodeId::new(self.rings[node.index()] as usize)).filter(|&next| next != first);
        std::iter::successors(Some(first), next)
    }
}

impl Context {
    fn new(trie: &Profile, node: NodeId) -> Self {
        let (frame, parent) = (trie.shape.label(node), trie.shape.parent(node));
        let header = trie.bodies.header(node.index());
        let callers_entries = trie.bodies.items(parent.index());
        let call =
            callers_entries.binary_search_by_key(&(frame.site, Item::Call(frame.name)), |it| (it.location, it.item));
        let is_last = trie.shape.children(parent).next_back().is_none_or(|last| last == node);
        Self {
            head: header.map_or(0, |header| header.head),
            calls: call.map_or(0, |position| callers_entries[position].count),
            first_child: trie.shape.children(node).next().map_or(ContextId::NONE, ContextId::of),
            next_sibling: if is_last { ContextId::NONE } else { ContextId(node.index() as u32 + 1) },
            attributes: header.map_or_else(Attributes::default, |header| header.attributes),
            state: if parent == NodeId::ROOT { State::Settled } else { State::Pending },
            body: header.map_or(NodeId::ROOT, |_| node),
            ..Self::empty(frame)
        }
    }

    fn has_body(&self) -> bool {
        self.body != NodeId::ROOT
    }

    fn empty(frame: Frame) -> Self {
        Self {
            frame,
            head: 0,
            calls: 0,
            discounted: 0,
            first_child: ContextId::NONE,
            next_sibling: ContextId::NONE,
            attributes: Attributes::default(),
            state: State::Pending,
            body: NodeId::ROOT,
            indexed: false,
        }
    }
}

/// The call targets that have no node: caller, callee and count.
fn stray_calls(trie: &Profile) -> Vec<(NodeId, Frame, u64)> {
    let order = &TreeKind::Contexts.sibling_order(&trie.names);
    let strays_of = |node: NodeId| {
        trie.bodies.items(node.index()).iter().filter_map(move |entry| {
            let Item::Call(name) = entry.item else { return None };
            let frame = Frame { site: entry.location, name };
            trie.shape.find_child(node, frame, order).is_none().then_some((node, frame, entry.count))
        })
    };
    trie.shape.par_nodes().flat_map_iter(strays_of).collect()
}

fn pending_children(contexts: &[Context], parent: ContextId) -> impl Iterator<Item = ContextId> {
    let listed = |id| Some(id).filter(|&id| id != ContextId::NONE);
    let at = |id: ContextId| &contexts[id.0 as usize];
    std::iter::successors(listed(at(parent).first_child), move |&child| listed(at(child).next_sibling))
        .filter(move |&child| at(child).state == State::Pending)
}

impl std::ops::Index<ContextId> for ContextTracker<'_> {
    type Output = Context;

    #[inline]
    fn index(&self, id: ContextId) -> &Context {
        &self.contexts[id.0 as usize]
    }
}

impl std::ops::IndexMut<ContextId> for ContextTracker<'_> {
    #[inline]
    fn index_mut(&mut self, id: ContextId) -> &mut Context {
        &mut self.contexts[id.0 as usize]
    }
}
