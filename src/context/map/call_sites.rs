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
    // A real call has a row of the line table. An inlined one has a file of the unit that its host is in.
    let (mut real, mut inlined) = (HashMap::<_, CodeAddress>::default(), HashMap::default());
    for function in &selection.functions {
        let mut site_in = |scope: u32, line, discriminator| {
            let caller = &function.scopes[scope as usize];
            if by_probe && !is_probe(discriminator) {
                return None;
            }
            let location = keying.call_site(by_probe, line, caller.declaration_line, discriminator);
            let site = (*guids.entry(caller.name).or_insert_with(|| Guid::of(caller.name)), location);
            wanted.contains(&site).then_some(site)
        };
        for scope in &function.scopes {
            let site = scope.parent.and_then(|caller| site_in(caller, scope.call_line, scope.call_discriminator));
            inlined.extend(site.map(|site| (site, ((function.ranges[0].start, scope.call_file), scope.call_line))));
        }
        for source in &function.instructions {
            let flow = binary.code.instruction_at(source.address).map(|instruction| instruction.flow);
            if flow.is_some_and(Flow::can_branch) {
                real.extend(
                    site_in(source.scope, source.line, source.discriminator).map(|site| (site, source.address)),
                );
            }
        }
    }

    let mut addresses: Vec<_> = real.values().copied().collect();
    addresses.sort_unstable();
    let mut files: Vec<_> = inlined.values().map(|&(file, _)| file).collect();
    files.sort_unstable();
    let (places, files) = (binary.source_places(&addresses)?, binary.source_files(&files)?);
    let real = real.iter().filter_map(|(&site, address)| Some((site, places.get(address)?.clone())));
    let inlined =
        inlined.iter().filter_map(|(&site, (file, line))| Some((site, format!("{}:{line}", files.get(file)?))));
    Ok(real.chain(inlined).collect())
}
