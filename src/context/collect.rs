//! One thread's share of the profile: a tree of contexts, and the contributions that each node's body is made from.

use foldhash::HashMap;

use super::Options;
use super::map::CodeMap;
use super::path::{Caller, Limits, Path};
use super::routes::{Routes, Run};
use super::tail_calls::TailCalls;
use crate::binary::CodeAddress;
use crate::collections::{ForestBuilder, Groups, Member, NodeId};
use crate::counts::EdgeCount;
use crate::profile::{Frame, NameId, TreeKind};

#[derive(Clone, Copy)]
pub(super) enum Contribution {
    /// These points ran.
    Run { first: u32, length: u16, count: u64 },
    /// The branch with this edge number was taken from here.
    Branch { edge: u32, count: u64 },
    /// The function was called.
    Head { count: u64 },
    /// The entry probe of this scope, which was inlined here, ran.
    InlinedEntry { scope: u32, count: u64 },
    /// The vtable load with this number was sampled here.
    Vtable { load: u32, count: u64 },
}

/// A tree, and the contributions by its nodes. Those of the root are branches from code that has no points.
pub(super) type Collected = (ForestBuilder<Frame>, Groups<Contribution>);

/// The contributions of all collectors, once their trees are united.
pub(super) struct ContributionsByNode {
    /// By node of the united tree.
    pub members: Groups<Member>,
    pub by_part: Vec<Groups<Contribution>>,
}

impl ContributionsByNode {
    pub fn of(&self, node: NodeId) -> impl Iterator<Item = Contribution> {
        let members = self.members.get(node.index()).iter();
        members.flat_map(|member| self.by_part[member.part as usize].get(member.node.index())).copied()
    }
}

/// A call on a stack.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub address: CodeAddress,
    point: Option<u32>,
    /// The function that it lies in.
    host: Option<NameId>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for Call {}

impl Call {
    pub fn at(map: &CodeMap, address: CodeAddress) -> Self {
        Self { address, point: map.call_point(address), host: map.extent_at(address).map(|extent| extent.function) }
    }

    pub fn ending_context(self) -> Self {
        Self { point: None, ..self }
    }
}

/// What all collectors of one profile share.
#[derive(Clone, Copy)]
pub(super) struct Rules<'r> {
    pub map: &'r CodeMap,
    pub routes: &'r Routes,
    pub tree_kind: TreeKind,
    pub options: &'r Options,
    pub tail_calls: Option<&'r TailCalls>,
    /// Keep the branches that add nothing to a body, too.
    pub keep_all_branches: bool,
}

/// Whose counts are being added.
#[derive(Clone, Copy)]
pub(super) enum Context<'c> {
    /// Those under these calls, outermost first.
    Calls(&'c [Call]),
    /// Those recorded without call stacks. Their callees' bodies are top-level, so the heads must be too.
    Unknown,
    /// Those of this node, inlined frames included.
    Node(NodeId),
}

pub(super) struct Collector<'r> {
    rules: Rules<'r>,
    pub forest: ForestBuilder<Frame>,
    contributions: Vec<(NodeId, Contribution)>,
    /// The current context's contributions, by scope.
    pending: Vec<(u32, Contribution)>,
    path: Path,
    /// The calls whose frames are on `path`, each with the length before it.
    on_path: Vec<(Call, usize)>,
    /// For scopes whose callers are unknown.
    detached_path: Path,
    tail_frames: HashMap<(CodeAddress, NameId), Vec<Call>>,
    calls: Vec<Call>,
    chain: Vec<u32>,
}

impl<'r> Collector<'r> {
    pub fn new(rules: Rules<'r>) -> Self {
        let limits = match rules.tree_kind {
            TreeKind::Nested => Limits { recursion_length: 0, depth: usize::MAX },
            TreeKind::Contexts => {
                Limits { recursion_length: rules.options.max_recursion_length, depth: rules.options.max_context_depth }
            }
        };
        Self {
            rules,
            forest: ForestBuilder::default(),
            contributions: Vec::new(),
            pending: Vec::new(),
            path: Path::new(limits),
            on_path: Vec::new(),
            detached_path: Path::new(limits),
            tail_frames: HashMap::default(),
            calls: Vec::new(),
            chain: Vec::new(),
        }
    }

    pub fn finish(self) -> Collected {
        let contributions = self.contributions.iter().map(|&(node, contribution)| (node.index(), contribution));
        let contributions = Groups::collect(self.forest.node_count(), contributions);
        (self.forest, contributions)
    }

    #[inline]
    pub fn add_run(&mut self, run: Run, count: u64) {
        self.pending.push((run.scope, Contribution::Run { first: run.first, length: run.length, count }));
        if run.entry_probes > 0
            && self.rules.tree_kind == TreeKind::Contexts
            && self.rules.map.scopes[run.scope as usize].is_inlined
        {
            let count = count.saturating_mul(run.entry_probes.into());
            self.pending.push((run.scope, Contribution::InlinedEntry { scope: run.scope, count }));
        }
    }

    pub fn add_contribution(&mut self, scope: u32, contribution: Contribution) {
        self.pending.push((scope, contribution));
    }

    #[inline]
    pub fn add_tally(&mut self, EdgeCount { edge, count }: EdgeCount) {
        let Rules { map, routes, tree_kind, keep_all_branches, .. } = self.rules;
        let Some(branch) = routes.branch(edge) else {
            return routes.runs(edge).iter().for_each(|&run| self.add_run(run, count));
        };
        match branch.source {
            Some((_, scope)) if tree_kind == TreeKind::Contexts || branch.callee.is_some() => {
                self.pending.push((scope, Contribution::Branch { edge, count }));
            }
            Some(_) => {}
            None => {
                if keep_all_branches {
                    self.contributions.push((NodeId::ROOT, Contribution::Branch { edge, count }));
                }
                if let Some(callee) = branch.callee.filter(|_| !map.by_probe) {
                    self.add_head(NodeId::ROOT, Frame::top_level(callee), count);
                }
            }
        }
    }

    /// Gives all that was added since the last call to the nodes of its scopes under `context`.
    pub fn place(&mut self, context: Context<'_>) {
        let map = self.rules.map;
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_by_key(|&(scope, _)| scope);
        let mut host = None;
        for contributions in pending.chunk_by(|a, b| a.0 == b.0) {
            let scope = contributions[0].0;
            let node = match context {
                Context::Node(node) => node,
                Context::Calls(calls) if !map.scopes[scope as usize].is_detached => {
                    let function = map.scopes[scope as usize].host;
                    if host.replace(function) != Some(function) {
                        self.follow(calls, function);
                    }
                    node_of_scope(map, scope, &mut self.path, &mut self.forest, &mut self.chain)
                }
                _ => node_of_scope(map, scope, &mut self.detached_path, &mut self.forest, &mut self.chain),
            };
            self.give(node, contributions, matches!(context, Context::Unknown));
        }
        pending.clear();
        self.pending = pending;
    }

    fn give(&mut self, node: NodeId, contributions: &[(u32, Contribution)], has_top_level_callees: bool) {
        let Rules { map, routes, keep_all_branches, .. } = self.rules;
        for (position, &(_, contribution)) in contributions.iter().enumerate() {
            match contribution {
                Contribution::InlinedEntry { .. } => {
                    let parent = self.forest.parent(node);
                    self.contributions.extend((parent != NodeId::ROOT).then_some((parent, contribution)));
                }
                Contribution::Branch { edge, count } if !map.by_probe => {
                    let branch = routes.branch(edge).unwrap_or_default();
                    if let (Some((point, _)), Some(name)) = (branch.source, branch.callee) {
                        let site = map.points[point as usize].location;
                        let (parent, site) =
                            if has_top_level_callees || branch.is_cut { Default::default() } else { (node, site) };
                        self.add_head(parent, Frame { site, name }, count);
                    }
                    // Any branch shows that the context exists, but one contribution is enough for that.
                    self.contributions.extend(
                        (branch.callee.is_some() || position == 0 || keep_all_branches).then_some((node, contribution)),
                    );
                }
                _ => self.contributions.push((node, contribution)),
            }
        }
    }

    fn add_head(&mut self, parent: NodeId, frame: Frame, count: u64) {
        self.contributions.push((self.forest.child(parent, frame), Contribution::Head { count }));
    }

    /// Makes `path` the frames of `calls`, which led to `function`.
    fn follow(&mut self, calls: &[Call], function: NameId) {
        let map = self.rules.map;
        self.calls.clear();
        for (position, &call) in calls.iter().enumerate() {
            self.calls.push(call);
            let callee = calls.get(position + 1).map_or(Some(function), |next| next.host);
            if let (Some(tail_calls), Some(callee)) = (self.rules.tail_calls, callee)
                && tail_calls.may_follow(call.address)
            {
                let find =
                    || tail_calls.between(call.address, callee).into_iter().map(|jump| Call::at(map, jump)).collect();
                self.calls.extend_from_slice(self.tail_frames.entry((call.address, callee)).or_insert_with(find));
            }
        }
        // A caller that has no point, such as assembly, shortens the context and costs no counts.
        let mut callee = Some(function);
        let first = self.calls.iter().enumerate().rev().find_map(|(position, call)| {
            let hosts = call.host.zip(std::mem::replace(&mut callee, call.host));
            match call.point.filter(|_| hosts.is_none_or(|(caller, callee)| map.inlinable.allows(caller, callee))) {
                None => Some(position + 1),
                Some(point) if map.by_probe => {
                    map.scopes[map.points[point as usize].scope as usize].is_detached.then_some(position)
                }
                Some(_) => None,
            }
        });
        let calls = &self.calls[first.unwrap_or(0)..];

        let shared = self.on_path.iter().zip(calls).take_while(|(known, call)| known.0 == **call).count();
        if let Some(&(_, length)) = self.on_path.get(shared) {
            self.path.truncate(length);
            self.on_path.truncate(shared);
        }
        for &call in &calls[shared..] {
            self.on_path.push((call, self.path.len()));
            let point = map.points[call.point.expect("calls without one were cut off") as usize];
            push_enclosing(map, point.scope, &mut self.path, &mut self.chain);
            self.path.push(Caller { name: map.scopes[point.scope as usize].name, site: map.site_of(point) });
        }
    }
}

fn node_of_scope(
    map: &CodeMap,
    scope: u32,
    path: &mut Path,
    forest: &mut ForestBuilder<Frame>,
    chain: &mut Vec<u32>,
) -> NodeId {
    let length = path.len();
    push_enclosing(map, scope, path, chain);
    let node = path.node_of(forest, map.scopes[scope as usize].name);
    path.truncate(length);
    node
}

/// Pushes the frames of the functions that `scope` was inlined through, outermost first.
fn push_enclosing(map: &CodeMap, scope: u32, path: &mut Path, chain: &mut Vec<u32>) {
    chain.clear();
    chain.extend(std::iter::successors(Some(scope), |&scope| map.scopes[scope as usize].parent));
    for pair in chain.windows(2).rev() {
        path.push(Caller { name: map.scopes[pair[1] as usize].name, site: map.scopes[pair[0] as usize].site });
    }
}
