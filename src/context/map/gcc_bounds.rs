//! Lays a profile that was read from GCC's format over the code.
//!
//! There the count of a line that lies in several blocks may be that of any of them, so only the other lines are used.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::selection::{Selection, Touch, copies_of};
use super::{Bound, for_gcc, gcc_lines};
use crate::binary::{Binary, CodeAddress, Detail, Function, suffix};
use crate::collections::NodeId;
use crate::compiler::gcc::{self, FunctionName, GcovVersion};
use crate::context::discriminator::GccKeying;
use crate::profile::{Item, Location, Profile};

/// The names under which GCC looks up the functions at `starts` and their inlinees, without their files.
pub fn names_for_gcc(binary: &Binary<'_>, starts: &[CodeAddress], version: GcovVersion) -> Result<HashSet<Vec<u8>>> {
    let names = for_gcc::scope_names(binary, &select(binary, starts)?.functions);
    let names: HashSet<_> = names.into_iter().flatten().map(FunctionName::unpack).collect();
    Ok(names
        .into_iter()
        .flat_map(|name| name.out_of_line_name(version).into_iter().chain([name.looked_up(version)]))
        .collect())
}

fn select<'a>(binary: &Binary<'a>, starts: &[CodeAddress]) -> Result<Selection<'a>> {
    Selection::new(binary, starts.iter().map(|&start| (start, Touch::Executed)).collect(), Detail::Lines, false)
}

/// Returns the starts of the functions that have counts, and the bounds in them.
pub(super) fn bounds(
    binary: &Binary<'_>,
    profile: &Profile,
    version: GcovVersion,
) -> Result<(Vec<CodeAddress>, Vec<Bound>)> {
    let shape = &profile.shape;
    let name_of = |node| gcc::split_file(profile.names.text(shape.label(node).name));
    let stems: HashSet<_> =
        shape.children(NodeId::ROOT).map(|node| suffix::stem(gcc::symbol_in(name_of(node).0))).collect();
    let mut starts = copies_of(&binary.code, |stem| stems.contains(stem));
    starts.dedup();
    let functions = select(binary, &starts)?.functions;

    let (mut calls, mut inlined) = (HashMap::<_, Vec<_>>::default(), HashSet::default());
    for node in shape.nodes() {
        let (parent, (symbol, file)) = (shape.parent(node), name_of(node));
        calls.entry((parent, shape.label(node).site, symbol.to_vec())).or_default().push((file, node));
        inlined.extend((parent != NodeId::ROOT).then_some(symbol));
    }
    let nodes_of = |(function, names): (&Function<'_>, Vec<&[u8]>)| {
        let (keying, mut nodes) = (GccKeying::new(function.gcc(), Some(version)), Vec::<Option<NodeId>>::new());
        for (scope, name) in function.scopes.iter().zip(names.into_iter().map(FunctionName::unpack)) {
            let place = scope.parent.map_or(Some((NodeId::ROOT, Location::default())), |parent| {
                let first_line = function.scopes[parent as usize].declaration_line;
                Some((nodes[parent as usize]?, keying.location(scope.call_line, first_line, scope.call_discriminator)))
            });
            let namesakes = place.and_then(|(parent, site)| calls.get(&(parent, site, name.looked_up(version))));
            let is_its_file = |file: &[u8]| file.is_empty() || file.ends_with(name.file);
            nodes.push(namesakes.and_then(|all| all.iter().rfind(|it| is_its_file(it.0))).map(|it| it.1));
        }
        nodes
    };
    let nodes: Vec<_> = functions.iter().zip(for_gcc::scope_names(binary, &functions)).map(nodes_of).collect();
    let mut users = vec![0usize; shape.node_count()];
    nodes.iter().flatten().flatten().for_each(|node| users[node.index()] += 1);

    let mut bounds = Vec::new();
    for (function, nodes) in functions.iter().zip(&nodes) {
        let keying = GccKeying::new(function.gcc(), Some(version));
        // A top-level instance may have the counts of inlined copies too.
        let has_copies = nodes[0].is_some_and(|node| inlined.contains(name_of(node).0));
        let line_of = |scope: u32, line, discriminator| {
            (scope, keying.location(line, function.scopes[scope as usize].declaration_line, discriminator))
        };
        let bound = |site: gcc_lines::Witness| {
            let node = nodes[site.line.0 as usize]?;
            let entries = profile.bodies.items(node.index());
            let at = entries.binary_search_by_key(&(site.line.1, Item::Record), |it| (it.location, it.item)).ok()?;
            Some(Bound {
                address: function.instructions[site.instruction].address,
                count: entries[at].count.div_ceil(keying.duplication_factor(site.discriminator).into()),
                is_shared: has_copies || users[node.index()] > 1,
                record: site.line,
            })
        };
        bounds.extend(gcc_lines::lines_of_one_block(&binary.code, function, line_of).into_iter().filter_map(bound));
    }
    Ok((starts, bounds))
}
