//! How many bytes each function has in each place that it was inlined, for the pre-inliner.

use foldhash::HashMap;
use rayon::prelude::*;

use super::assemble::NamesByPlace;
use super::selection::{Selection, Touch};
use crate::binary::{Code, Function, ProbeSection, RecordId};
use crate::context::Instance;
use crate::context::discriminator::Keying;
use crate::guid::Guid;
use crate::profile::Location;

pub(super) fn instances(
    code: &Code<'_>,
    selection: &Selection<'_>,
    keying: Keying,
    probes: Option<(ProbeSection<'_>, &[RecordId])>,
) -> Vec<Instance> {
    let functions = selection.functions.iter().zip(&selection.touches);
    let functions: Vec<_> =
        functions.filter(|&(_, &touch)| touch > Touch::None).map(|(function, _)| function).collect();
    let mut by_place = NamesByPlace::default();
    let scopes = functions.iter().flat_map(|function| &function.scopes);
    let names: Vec<_> = scopes.map(|scope| by_place.number(scope.name)).collect();
    let guids: Vec<_> = by_place.names.par_iter().map(|name| Guid::of(name)).collect();

    let mut instances = Vec::with_capacity(names.len());
    for function in &functions {
        let first = instances.len();
        instances.extend(function.scopes.iter().zip(&names[first..]).map(|(scope, &name)| Instance {
            parent: scope.parent.map(|parent| first as u32 + parent),
            site: keying.site_of_scope(probes.is_some(), function, scope),
            function: guids[name as usize],
            bytes: None,
        }));
        add_bytes(function, &mut instances[first..]);
    }
    if let Some((section, records)) = probes {
        add_optimized_away(code, section, records, &mut instances);
    }
    instances
}

fn add_bytes(function: &Function<'_>, instances: &mut [Instance]) {
    for instruction in &function.instructions {
        *instances[instruction.scope as usize].bytes.get_or_insert(0) += u32::from(instruction.length);
    }
    if function.instructions.is_empty() {
        // Known only from its symbol.
        instances[0].bytes = Some(function.ranges[0].end.0 - function.ranges[0].start.0);
    }
}

/// An inlined call that left probes but no instructions has a known size too: 0.
fn add_optimized_away(code: &Code<'_>, section: ProbeSection<'_>, records: &[RecordId], instances: &mut Vec<Instance>) {
    let out_of_line = instances.iter().filter(|instance| instance.parent.is_none());
    let mut last_records: HashMap<_, _> = out_of_line.map(|instance| (instance.function, None)).collect();
    for (position, record) in records.iter().enumerate() {
        last_records.entry(record.function).and_modify(|last| *last = Some(position));
    }
    let mut positions: Vec<_> = last_records.into_values().flatten().collect();
    positions.sort_unstable();
    let decoded: Vec<_> =
        positions.into_par_iter().map(|position| section.decode(records[position], 0, &code.address_map)).collect();
    for record in decoded {
        let first = instances.len();
        instances.extend(record.instances.iter().map(|instance| Instance {
            parent: instance.parent.map(|parent| first as u32 + parent),
            site: Location { offset: instance.site, discriminator: 0 },
            function: instance.function,
            bytes: None,
        }));
        record.probes.iter().for_each(|probe| instances[first + probe.instance as usize].bytes = Some(0));
    }
}
