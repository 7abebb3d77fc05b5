//! Solves for the potentials of a network of conductances, by Gaussian elimination.
//!
//! Eliminating a node joins its neighbours pairwise. Taken by fewest neighbours first, the nodes of a control-flow
//! graph have only a few each, so the work is near-linear. The order is found once and serves many solves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::collections::Groups;

/// Limits the pairs of neighbours that elimination may join: a fixed allowance, and a further one for each edge.
const FREE_PAIRS: usize = 1 << 20;
const PAIRS_PER_EDGE: usize = 64;

/// A neighbour, and the link to it. Parallel edges share a link.
type Neighbour = (u32, u32);

pub(super) struct Laplacian {
    /// By edge.
    links: Vec<u32>,
    /// The nodes in the order of elimination.
    order: Vec<u32>,
    /// By step: the neighbours that the node still had.
    neighbours: Groups<Neighbour>,
    /// The link of each pair of those, step after step.
    joined: Vec<u32>,
    /// By link.
    conductances: Vec<f64>,
}

impl Laplacian {
    /// `None` if the network is too tangled. No edge may join a node to itself.
    pub fn new(node_count: usize, edges: impl ExactSizeIterator<Item = [u32; 2]>) -> Option<Self> {
        let max_pairs = FREE_PAIRS + PAIRS_PER_EDGE * edges.len();
        let mut graph = Links::new(node_count, edges.len());
        let links = edges.map(|[from, to]| graph.link(from, to)).collect();

        let (mut order, mut neighbours, mut joined) = (Vec::with_capacity(node_count), Groups::default(), Vec::new());
        let mut is_eliminated = vec![false; node_count];
        // Most nodes go while they have at most two neighbours, which needs no ordering among them.
        let mut easy: Vec<_> = (0..node_count as u32).filter(|&node| graph.degrees[node as usize] <= 2).collect();
        let mut queue: BinaryHeap<_> = graph
            .degrees
            .iter()
            .zip(0u32..)
            .filter(|&(&degree, _)| degree > 2)
            .map(|(&d, n)| Reverse((d, n)))
            .collect();
        while let Some((degree, node)) = easy.pop().map(|node| (2, node)).or_else(|| queue.pop().map(|next| next.0)) {
            if is_eliminated[node as usize] || graph.degrees[node as usize] > degree {
                continue;
            }
            is_eliminated[node as usize] = true;
            order.push(node);
            let step = neighbours.push(graph.neighbours(node).filter(|&(other, _)| !is_eliminated[other as usize]));
            let around = neighbours.get(step);
            if joined.len() + around.len().pow(2) / 2 > max_pairs {
                return None;
            }
            for (position, &(first, _)) in around.iter().enumerate() {
                joined.extend(around[..position].iter().map(|&(second, _)| graph.link(first, second)));
            }
            for &(other, _) in around {
                graph.degrees[other as usize] -= 1;
                match graph.degrees[other as usize] {
                    ..=2 => easy.push(other),
                    degree => queue.push(Reverse((degree, other))),
                }
            }
        }
        Some(Self { links, order, neighbours, joined, conductances: vec![0.0; graph.numbers.len()] })
    }

    /// Turns the current fed into each node into its potential, given each edge's positive conductance.
    pub fn solve(&mut self, conductances: impl Iterator<Item = f64>, values: &mut [f64]) {
        let all = &mut self.conductances;
        all.fill(0.0);
        self.links.iter().zip(conductances).for_each(|(&link, conductance)| all[link as usize] += conductance);

        // Conductances are only ever added, so precision holds however widely they differ.
        let mut joined = self.joined.iter();
        for (step, &node) in self.order.iter().enumerate() {
            let around = self.neighbours.get(step);
            let sum: f64 = around.iter().map(|&(_, link)| all[link as usize]).sum();
            let (resistance, current) = (if sum > 0.0 { 1.0 / sum } else { 0.0 }, values[node as usize]);
            for (position, &(other, link)) in around.iter().enumerate() {
                let conductance = all[link as usize];
                // From here on, the link holds its share of the node's conductance.
                all[link as usize] *= resistance;
                values[other as usize] += all[link as usize] * current;
                for (&(_, earlier), &pair) in around[..position].iter().zip(joined.by_ref()) {
                    all[pair as usize] += conductance * all[earlier as usize];
                }
            }
            values[node as usize] = current * resistance;
        }
        for (step, &node) in self.order.iter().enumerate().rev() {
            let pulls = self.neighbours.get(step).iter();
            values[node as usize] +=
                pulls.map(|&(other, link)| all[link as usize] * values[other as usize]).sum::<f64>();
        }
    }
}

/// An undirected graph that only grows.
struct Links {
    numbers: HashMap<[u32; 2], u32>,
    /// By node: the newest item of its list in `items`.
    newest: Vec<Option<u32>>,
    /// Each with the item before it.
    items: Vec<(Neighbour, Option<u32>)>,
    degrees: Vec<u32>,
}

impl Links {
    fn new(node_count: usize, edge_count: usize) -> Self {
        Self {
            numbers: HashMap::with_capacity_and_hasher(2 * edge_count, Default::default()),
            newest: vec![None; node_count],
            items: Vec::with_capacity(4 * edge_count),
            degrees: vec![0; node_count],
        }
    }

    /// The link between two nodes, made if need be.
    fn link(&mut self, first: u32, second: u32) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry([first.min(second), first.max(second)]).or_insert_with(|| {
            for (node, other) in [(first, second), (second, first)] {
                let before = self.newest[node as usize].replace(self.items.len() as u32);
                self.items.push(((other, next), before));
                self.degrees[node as usize] += 1;
            }
            next
        })
    }

    fn neighbours(&self, node: u32) -> impl Iterator<Item = Neighbour> {
        let item = |index: Option<u32>| index.map(|index| self.items[index as usize]);
        std::iter::successors(item(self.newest[node as usize]), move |&(_, before)| item(before)).map(|item| item.0)
    }
}
