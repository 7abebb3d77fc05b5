//! The likeliest flow that is conserved at every node, given Poisson evidence for each edge.
//!
//! It maximizes the sum of `samples * ln(flow) - exposure * flow`. The logarithm keeps flows positive, as the barrier
//! of an interior-point method would, so this is the primal-dual Newton iteration of such a method. At the optimum,
//! `flow * price = samples`, where an edge's price is its exposure plus the rise in potential along it.

use super::laplacian::Laplacian;

/// No flow or price changes by a larger factor in one step. Limiting each on its own, where the textbook shortens
/// the whole step, keeps one cold edge from holding up thousands of others.
const MAX_CHANGE: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    pub samples: f64,
    /// The samples expected for each unit of flow.
    pub exposure: f64,
}

impl std::ops::AddAssign for Evidence {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.exposure += other.exposure;
    }
}

pub(super) struct Circulation {
    /// By edge.
    pub flows: Vec<f64>,
    prices: Vec<f64>,
    ends: Vec<[u32; 2]>,
    laplacian: Laplacian,
    potentials: Vec<f64>,
}

impl Circulation {
    /// Every edge must lie on a cycle, and the first `flows` be positive. `None` if the network is too tangled.
    pub fn new(node_count: usize, ends: Vec<[u32; 2]>, flows: Vec<f64>) -> Option<Self> {
        let laplacian = Laplacian::new(node_count, ends.iter().copied())?;
        Some(Self { flows, prices: Vec::new(), ends, laplacian, potentials: vec![0.0; node_count] })
    }

    /// Moves the flows towards the optimum for `evidence`, whose samples must be positive.
    pub fn step(&mut self, evidence: &[Evidence]) {
        if self.prices.is_empty() {
            self.prices.extend(evidence.iter().zip(&self.flows).map(|(evidence, flow)| evidence.samples / flow));
        }
        // The next flow, as a linear function of the next price.
        let next_flow = |flow: f64, price: f64, samples: f64, next: f64| flow + (samples - flow * next) / price;

        self.potentials.fill(0.0);
        for (((&flow, &price), evidence), &[from, to]) in
            self.flows.iter().zip(&self.prices).zip(evidence).zip(&self.ends)
        {
            let flow = next_flow(flow, price, evidence.samples, evidence.exposure);
            self.potentials[from as usize] -= flow;
            self.potentials[to as usize] += flow;
        }
        self.laplacian
            .solve(self.flows.iter().zip(&self.prices).map(|(flow, price)| flow / price), &mut self.potentials);

        let limited = |old: f64, new: f64| new.max(old / MAX_CHANGE).min(old * MAX_CHANGE);
        for (((flow, price), evidence), &[from, to]) in
            self.flows.iter_mut().zip(&mut self.prices).zip(evidence).zip(&self.ends)
        {
            let next_price = evidence.exposure + self.potentials[to as usize] - self.potentials[from as usize];
            *flow = limited(*flow, next_flow(*flow, *price, evidence.samples, next_price));
            *price = limited(*price, next_price);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random cycles through a few nodes, as lists of edges, and the ends of those edges.
    fn random_cycles(random: &mut fastrand::Rng, node_count: u32) -> Vec<[u32; 2]> {
        let mut ends: Vec<_> = (0..node_count).map(|node| [node, (node + 1) % node_count]).collect();
        let extra = (0..random.usize(..7)).map(|_| [random.u32(..node_count), random.u32(..node_count)]);
        ends.extend(extra.filter(|[from, to]| from != to));
        ends
    }

    /// Every simple cycle, as its edges.
    fn all_cycles(ends: &[[u32; 2]]) -> Vec<Vec<usize>> {
        let (mut cycles, mut paths) = (Vec::new(), (0..ends.len()).map(|edge| vec![edge]).collect::<Vec<_>>());
        while let Some(path) = paths.pop() {
            let at = ends[path[path.len() - 1]][1];
            if at == ends[path[0]][0] {
                cycles.push(path);
            } else if path.iter().all(|&edge| ends[edge][0] != at) {
                let onward = (path[0] + 1..ends.len()).filter(|&edge| ends[edge][0] == at);
                paths.extend(onward.map(|edge| [&path[..], &[edge]].concat()));
            }
        }
        cycles
    }

    /// Any circulation is a sum of simple cycles, and expectation maximization finds their likeliest weights.
    fn brute_force(ends: &[[u32; 2]], evidence: &[Evidence]) -> Vec<f64> {
        let cycles = all_cycles(ends);
        let (mut weights, mut flows) = (vec![1.0; cycles.len()], vec![0.0; ends.len()]);
        for _ in 0..3000 {
            flows.fill(0.0);
            for (cycle, weight) in cycles.iter().zip(&weights) {
                cycle.iter().for_each(|&edge| flows[edge] += weight);
            }
            for (cycle, weight) in cycles.iter().zip(&mut weights) {
                *weight *= cycle.iter().map(|&edge| evidence[edge].samples / flows[edge]).sum::<f64>()
                    / cycle.iter().map(|&edge| evidence[edge].exposure).sum::<f64>();
            }
        }
        flows
    }

    #[test]
    fn flows_are_those_of_a_search_over_all_cycles() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let node_count = random.u32(2..7);
            let ends = random_cycles(&mut random, node_count);
            let mut any = |decades: f64| 10f64.powf(decades * random.f64());
            let evidence: Vec<_> =
                ends.iter().map(|_| Evidence { samples: 0.2 * any(3.0), exposure: any(1.5) }).collect();
            let mut circulation = Circulation::new(node_count as usize, ends.clone(), vec![1.0; ends.len()]).unwrap();
            (0..20).for_each(|_| circulation.step(&evidence));
            for (found, expected) in circulation.flows.iter().zip(brute_force(&ends, &evidence)) {
                assert!((found / expected - 1.0).abs() < 0.01, "seed {seed}: {found}, not {expected}");
            }
        }
    }

    #[test]
    fn a_tangled_network_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let ends: Vec<_> = (0..12_000).map(|edge| [edge % 3000, (edge + random.u32(1..3000)) % 3000]).collect();
        assert!(Circulation::new(3000, ends, vec![1.0; 12_000]).is_none());
    }
}
