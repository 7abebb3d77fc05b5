//! Where in the source the calls that a profile names are written.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::selection::Selection;
use crate::binary::{Binary, CodeAddress, Detail, Flow};
use crate::context::discriminator::{Keying, is_probe};
use crate::guid::Guid;
use crate::profile::{Location, Names};

/// `FILE:LINE` for those of the `wanted` sites, each in its caller, that lie in the code of the functions `names`.
pub fn call_sites(
    binary: &Binary<'_>,
    names: &Names,
    by_probe: bool,
    wanted: &HashSet<(Guid, Location)>,
) -> Result<HashMap<(Guid, Location), String>> {
    let named: HashSet<_> = names.guids().iter().copied().collect();
    let selection = Selection::of_names(binary, |stem| named.contains(&Guid::of(stem)), Detail::Lines)?;
    let keying = Keying::of(binary, false);
    let mut guids = HashMap::default();
    // By site: its line, an instruction that has its caller among its frames, and the frames outside that caller.
    let mut found = HashMap::default();
    for function in &selection.functions {
        let depths = function.scope_depths();
        let mut inside = vec![None::<CodeAddress>; function.scopes.len()];
        function.instructions.iter().for_each(|it| inside[it.scope as usize] = Some(it.address));
        for (at, scope) in function.scopes.iter().enumerate().rev() {
            let Some(parent) = scope.parent else { continue };
            inside[parent as usize] = inside[parent as usize].or(inside[at]);
        }
        let mut site_in = |scope: u32, line, discriminator| {
            let caller = &function.scopes[scope as usize];
            if by_probe && !is_probe(discriminator) {
                return None;
            }
            let location = keying.call_site(by_probe, line, caller.declaration_line, discriminator);
            let site = (*guids.entry(caller.name).or_insert_with(|| Guid::of(caller.name)), location);
            wanted.contains(&site).then_some(site)
        };
        for source in &function.instructions {
            let flow = binary.code.instruction_at(source.address).map(|instruction| instruction.flow);
            if flow.is_some_and(Flow::can_branch) && source.line != 0 {
                let site = site_in(source.scope, source.line, source.discriminator);
                found.extend(site.map(|site| (site, (source.line, source.address, depths[source.scope as usize]))));
            }
        }
        for (scope, &address) in function.scopes.iter().zip(&inside) {
            let Some(caller) = scope.parent else { continue };
            let site = site_in(caller, scope.call_line, scope.call_discriminator);
            let address = address.or(inside[caller as usize]);
            found.extend(site.zip(address).map(|(site, at)| (site, (scope.call_line, at, depths[caller as usize]))));
        }
    }

    let found: Vec<_> = found.into_iter().collect();
    let addresses: Vec<_> = found.iter().map(|&(_, (_, address, _))| address).collect();
    let places =
        found.iter().zip(binary.source_frames(&addresses)?).filter_map(|(&(site, (line, _, depth)), frames)| {
            Some((site, format!("{}:{line}", frames.iter().nth_back(depth)?.file.as_ref()?)))
        });
    Ok(places.collect())
}
