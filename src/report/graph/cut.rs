//! Cuts a graph down to its heaviest vertices, and keeps these connected.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;

use crate::collections::Groups;

/// Past this many for each vertex allowed, the lightest edges are left out.
const EDGES_PER_VERTEX: usize = 2;

pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub weight: u64,
}

pub(super) struct Cut {
    /// The vertices that were kept, in their original order.
    pub vertices: Vec<usize>,
    pub links: Vec<Link>,
}

/// An edge, or a path through vertices that were left out.
pub(super) struct Link {
    /// Positions in [`Cut::vertices`].
    pub from: usize,
    pub to: usize,
    /// The path's last edge.
    pub edge: usize,
    /// The weight of its lightest edge.
    pub weight: u64,
    /// The number of vertices on the way.
    pub through: usize,
}

pub(super) fn cut(weights: &[u64], edges: &[Edge], limit: usize) -> Cut {
    let mut vertices: Vec<_> = (0..weights.len()).collect();
    vertices.sort_by_key(|&vertex| Reverse(weights[vertex]));
    vertices.truncate(limit);
    vertices.sort_unstable();
    let position = |vertex| vertices.binary_search(&vertex).ok();
    let incoming = Groups::collect(weights.len(), edges.iter().enumerate().map(|(index, edge)| (edge.to, index)));

    let direct = |(edge, &Edge { from, to, weight }): (usize, &Edge)| {
        Some(Link { from: position(from)?, to: position(to)?, edge, weight, through: 0 })
    };
    let mut others: Vec<_> = edges.iter().enumerate().filter_map(direct).collect();
    let mut links: Vec<_> =
        (0..vertices.len()).filter_map(|to| widest_way_in(&vertices, to, edges, &incoming)).collect();
    let taken: HashSet<_> = links.iter().map(|link| link.edge).collect();
    others.retain(|link| !taken.contains(&link.edge));
    others.sort_by_key(|link| Reverse(link.weight));
    others.truncate(limit.saturating_mul(EDGES_PER_VERTEX) - links.len());
    links.extend(others);
    links.sort_by_key(|link| (link.from, link.to, link.edge));
    Cut { vertices, links }
}

/// The way into `kept[to]` from another kept vertex whose lightest edge is the heaviest.
fn widest_way_in(kept: &[usize], to: usize, edges: &[Edge], incoming: &Groups<usize>) -> Option<Link> {
    let mut seen = HashSet::from_iter([kept[to]]);
    let last_edges = incoming.get(kept[to]).iter();
    let mut ways: BinaryHeap<_> =
        last_edges.map(|&edge| (edges[edge].weight, Reverse((0, edges[edge].from, edge)))).collect();
    while let Some((weight, Reverse((through, vertex, edge)))) = ways.pop() {
        if !seen.insert(vertex) {
            continue;
        }
        if let Ok(from) = kept.binary_search(&vertex) {
            return Some(Link { from, to, edge, weight, through });
        }
        let earlier = incoming.get(vertex).iter().map(|&earlier| &edges[earlier]);
        ways.extend(earlier.map(|earlier| (weight.min(earlier.weight), Reverse((through + 1, earlier.from, edge)))));
    }
    None
}
