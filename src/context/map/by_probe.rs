//! Count points from pseudo probes.

mod twins;

use std::sync::OnceLock;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::selection::{Selection, Touch};
use super::{CodeMap, CountPoint, PointKind, Portion, Scope};
use crate::binary::{
    Anchor, Code, CodeAddress, Descriptor, Function, ProbeKind, ProbeRecord, ProbeSection, RecordId, suffix,
};
use crate::collections::coalesce;
use crate::counts::{Counts, Edge};
use crate::guid::Guid;
use crate::profile::Location;

/// The hashes by which probe records refer to a function.
struct Hashes {
    /// Of its name, and of the names that the symbols at its code have had.
    own: Vec<Guid>,
    /// Of those symbols' full names, with their addresses.
    symbols: Vec<(Guid, CodeAddress)>,
}

/// The symbols of one name, and the records that count from that name.
#[derive(Default)]
struct Namesakes {
    /// Sorted.
    addresses: Vec<CodeAddress>,
    /// In section order; if there are several symbols, within those of each function.
    records: Vec<RecordId>,
}

/// The records of the selected functions' code.
struct Index<'i, 'a> {
    code: &'i Code<'a>,
    section: ProbeSection<'a>,
    /// By the hash of a symbol name.
    by_symbol: HashMap<Guid, Namesakes>,
    /// Records with absolute addresses, by function.
    by_function: HashMap<usize, Vec<RecordId>>,
    /// The functions that have counts of their own.
    counted: HashSet<Guid>,
}

/// Finds the function that a probe's hash stands for.
struct Descriptors<'d, 'a> {
    code: &'d Code<'a>,
    by_hash: HashMap<Guid, Descriptor<'a>>,
    /// By the hash of each name with a suffix, that of its source name. Few binaries need it.
    renamed: OnceLock<HashMap<Guid, Guid>>,
}

impl<'a> Descriptors<'_, 'a> {
    /// clang describes a function under its source name, but hashes some probes from the name that it has later.
    fn get(&self, function: Guid) -> Option<&Descriptor<'a>> {
        let renamed = || {
            let names = self.code.symbols.all().iter().map(|symbol| self.code.symbols.name(symbol));
            let with_suffixes = |name| {
                let stem = suffix::stem(name);
                let all = std::iter::once(name).chain(suffix::earlier_names(name));
                all.filter(move |name| name.len() > stem.len()).map(move |name| (Guid::of(name), Guid::of(stem)))
            };
            names.flat_map(with_suffixes).collect()
        };
        self.by_hash.get(&function).or_else(|| self.by_hash.get(self.renamed.get_or_init(renamed).get(&function)?))
    }
}

pub(super) fn portions<'a>(
    code: &Code<'a>,
    selection: &Selection<'a>,
    section: ProbeSection<'a>,
    records: &[RecordId],
) -> Result<Vec<Portion<'a>>> {
    let hashes: Vec<_> = selection.functions.par_iter().map(|function| hashes_of(code, function)).collect();
    let mut index = Index {
        code,
        section,
        by_symbol: HashMap::default(),
        by_function: HashMap::default(),
        counted: HashSet::default(),
    };
    for (hashes, &touch) in hashes.iter().zip(&selection.touches) {
        hashes
            .symbols
            .iter()
            .for_each(|&(symbol, address)| index.by_symbol.entry(symbol).or_default().addresses.push(address));
        index.counted.extend(hashes.own.iter().filter(|_| touch >= Touch::Branch));
    }
    for &record in records {
        match record.anchor {
            Anchor::Symbol(symbol) => {
                index.by_symbol.get_mut(&symbol).into_iter().for_each(|found| found.records.push(record))
            }
            Anchor::Absolute { first, .. } => {
                let function = selection.function_at(code.address_map.code_address(first));
                function.into_iter().for_each(|function| index.by_function.entry(function).or_default().push(record));
            }
        }
    }
    for namesakes in index.by_symbol.values_mut().filter(|namesakes| namesakes.addresses.len() > 1) {
        namesakes.addresses.sort_unstable();
        namesakes.records.sort_by_key(|record| record.function);
    }

    let functions = selection.functions.par_iter().zip(&hashes).enumerate();
    let (mut decoded, descriptors) = rayon::join(
        || functions.map(|(number, (function, hashes))| index.records_of(number, function, hashes)).collect::<Vec<_>>(),
        || section.descriptors(),
    );
    let descriptors = Descriptors { code, by_hash: descriptors?, renamed: OnceLock::new() };
    if !code.copies().is_empty() {
        twins::lend(code, selection, &mut decoded, |function| Some(descriptors.get(function)?.checksum));
    }
    let functions = selection.functions.par_iter().zip(decoded);
    Ok(functions.map(|(function, records)| portion(code, function, &records, &descriptors)).collect())
}

fn hashes_of(code: &Code<'_>, function: &Function<'_>) -> Hashes {
    let mut hashes = Hashes { own: vec![Guid::of(function.name())], symbols: Vec::new() };
    for range in &function.ranges {
        for symbol in code.symbols.at(range.start) {
            let name = code.symbols.name(symbol);
            hashes.symbols.push((if name == function.name() { hashes.own[0] } else { Guid::of(name) }, range.start));
            let names = std::iter::once(name).chain(suffix::earlier_names(name));
            hashes.own.extend(names.filter(|&name| symbol.function_size > 0 && name != function.name()).map(Guid::of));
        }
    }
    hashes
}

impl Index<'_, '_> {
    /// The records that lie in a function's code.
    ///
    /// Probes that lost their inline context form records of their own function inside another's code. They count
    /// only if that function has counts anyway: on their own they would make a misleading profile of it.
    fn records_of(&self, number: usize, function: &Function<'_>, hashes: &Hashes) -> Vec<ProbeRecord> {
        let is_wanted =
            |record: &&RecordId| hashes.own.contains(&record.function) || self.counted.contains(&record.function);
        let decode = |record: &RecordId, address| {
            let original = self.code.original(address);
            let mut record =
                self.section.decode(*record, self.code.address_map.link_address(original), &self.code.address_map);
            let probes = record.probes.iter_mut().filter(|probe| probe.address != CodeAddress::OUTSIDE);
            probes.for_each(|probe| probe.address.0 = probe.address.0.wrapping_add(address.0 - original.0));
            record
        };
        let absolute = self.by_function.get(&number).into_iter().flatten().filter(is_wanted);
        let mut decoded: Vec<_> = absolute.map(|record| decode(record, function.ranges[0].start)).collect();
        for &(symbol, address) in &hashes.symbols {
            let Namesakes { addresses, records } = &self.by_symbol[&symbol];
            if addresses.len() == 1 {
                decoded.extend(records.iter().filter(is_wanted).map(|record| decode(record, address)));
                continue;
            }
            // Local functions share this name. Records come in the order of their code, and must fit it.
            let rank = addresses.partition_point(|&other| other < address);
            let mut rest = &records[..];
            while let Some(first) = rest.first() {
                let rivals;
                (rivals, rest) = rest.split_at(rest.partition_point(|record| record.function == first.function));
                if is_wanted(&first) {
                    let nearest_first = outwards(rank * rivals.len() / addresses.len(), rivals.len());
                    let mut attempts = nearest_first.map(|rival| decode(&rivals[rival], address));
                    decoded.extend(attempts.find(|record| self.fits(record, function)));
                }
            }
        }
        decoded
    }

    fn fits(&self, record: &ProbeRecord, function: &Function<'_>) -> bool {
        record.probes.iter().all(|probe| {
            let is_inside = function.ranges.iter().any(|range| range.contains(&probe.address));
            let instruction = self.code.instruction_at(probe.address).filter(|_| is_inside);
            match probe.kind {
                ProbeKind::Block => {
                    instruction.is_some() || function.ranges.iter().any(|range| range.end == probe.address)
                }
                _ => instruction.is_some_and(|call| call.flow.can_branch()),
            }
        })
    }
}

/// The positions below `length`, by their distance from `centre`.
fn outwards(centre: usize, length: usize) -> impl Iterator<Item = usize> {
    let pairs = (0..length).flat_map(move |distance| [Some(centre + distance), centre.checked_sub(distance + 1)]);
    pairs.flatten().filter(move |&position| position < length)
}

fn portion<'a>(
    code: &Code<'_>,
    function: &Function<'a>,
    records: &[ProbeRecord],
    descriptors: &Descriptors<'_, 'a>,
) -> Portion<'a> {
    let (mut portion, mut scopes) = (Portion::default(), Vec::new());
    for record in records.iter().filter(|_| function.unit.is_none_or(|unit| unit.allows_probes)) {
        scopes.clear();
        let mut probes = &record.probes[..];
        for (number, instance) in (0..).zip(&record.instances) {
            let own;
            (own, probes) = probes.split_at(probes.iter().take_while(|probe| probe.instance == number).count());
            // Without a name and a checksum the compiler could not use these probes. Their inlinees still count.
            let (descriptor, scope) = (descriptors.get(instance.function), portion.scopes.len() as u32);
            scopes.push(descriptor.map(|_| scope));
            let Some(descriptor) = descriptor else { continue };
            // Index 0 means that the call's probe was lost.
            let parent = instance.parent.filter(|_| instance.site != 0).and_then(|parent| scopes[parent as usize]);
            let is_inlined = instance.parent.is_some();
            portion.scopes.push(Scope {
                name: descriptor.name,
                parent,
                site: Location { offset: instance.site, discriminator: 0 },
                is_inlined,
                is_detached: parent.map_or(is_inlined, |parent| portion.scopes[parent as usize].is_detached),
                host: function.name(),
            });
            portion.checksums.push(descriptor.checksum);

            let location =
                |probe: &crate::binary::Probe| Location { offset: probe.index, discriminator: probe.discriminator };
            portion.zero_sets.push_with(|locations| {
                let first = locations.len();
                locations.extend(own.iter().map(location));
                coalesce(locations, first, |location| *location, |_, _| ());
            });
            portion.points.extend(own.iter().map(|probe| {
                let kind = match (probe.kind, probe.index) {
                    (ProbeKind::Block, 1) => PointKind::EntryProbe,
                    (ProbeKind::Block, _) => PointKind::BlockProbe,
                    _ => PointKind::CallProbe,
                };
                (probe.address, CountPoint { scope, location: location(probe), kind })
            }));
        }
    }
    portion.points.sort_by_key(|&(address, _)| address);

    // Under an alias, such as a C++ constructor's, calls go by the name that the probes have.
    let entry = function.ranges[0].start;
    let has_alias = code.symbols.names_at(entry).any(|name| suffix::stem(name) != function.name());
    let first_probe = portion.points.iter().find(|&&(address, _)| address >= entry).filter(|_| has_alias);
    let owner = first_probe
        .and_then(|(_, point)| portion.scopes[..=point.scope as usize].iter().rfind(|scope| !scope.is_inlined));
    let is_entered = !code.symbols.names_at(entry).any(suffix::is_split_part);
    portion.callee = is_entered.then(|| suffix::canonical(owner.map_or(function.name(), |scope| scope.name)));
    portion
}

impl CodeMap {
    /// Whether functions with probes were seen to call each other, and yet no call has a probe.
    pub fn lacks_call_probes(&self, code: &Code<'_>, counts: &Counts) -> bool {
        let has_probes = |address| self.extent_at(address).is_some_and(|extent| !extent.points.is_empty());
        let is_call = |address| code.instruction_at(address).is_some_and(|source| source.flow.is_call());
        let is_probed_call = |edge: &Edge| matches!(*edge, Edge::Branch { from, to } if has_probes(from) && has_probes(to) && is_call(from));
        self.by_probe
            && self.points.iter().all(|point| point.kind != PointKind::CallProbe)
            && counts.edges.iter().any(is_probed_call)
    }
}
