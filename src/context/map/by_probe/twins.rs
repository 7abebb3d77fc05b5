//! Probes for a twin whose own the linker dropped with its code: those of the twin that it was folded into.

use foldhash::HashMap;

use super::Selection;
use crate::binary::{Code, CodeAddress, Probe, ProbeInstance, ProbeKind, ProbeRecord};
use crate::guid::Guid;

/// `records` are by function of the selection.
pub(super) fn lend(
    code: &Code<'_>,
    selection: &Selection<'_>,
    records: &mut [Vec<ProbeRecord>],
    checksum: impl Fn(Guid) -> Option<u64>,
) {
    let entry_of = |function: usize| selection.functions[function].ranges[0].start;
    let with_records = (0..records.len()).rev().filter(|&function| !records[function].is_empty());
    let lenders: HashMap<_, _> = with_records.map(|function| (code.original(entry_of(function)), function)).collect();
    for function in 0..records.len() {
        let entry = entry_of(function);
        let Some(&lender) = lenders.get(&code.original(entry)).filter(|_| records[function].is_empty()) else {
            continue;
        };
        let inlinees = selection.renamed_inlinees.get(&entry).into_iter().flatten().copied();
        let names = inlinees.chain([(selection.functions[lender].name(), selection.functions[function].name())]);
        let renamed = names.map(|(theirs, ours)| (Guid::of(theirs), Guid::of(ours))).collect();
        let shift = entry.0.wrapping_sub(entry_of(lender).0);
        records[function] = records[lender].iter().map(|record| adapt(record, &renamed, shift, &checksum)).collect();
    }
}

/// Equal checksums mean equal graphs, whose probes are numbered alike. Otherwise only the entry is known to match.
fn adapt(
    record: &ProbeRecord,
    renamed: &HashMap<Guid, Guid>,
    shift: u32,
    checksum: impl Fn(Guid) -> Option<u64>,
) -> ProbeRecord {
    let ours = |theirs: Guid| renamed.get(&theirs).copied().unwrap_or(theirs);
    let is_alike = |instance: u32| {
        let theirs = record.instances[instance as usize].function;
        checksum(theirs) == checksum(ours(theirs))
    };
    let instances = record.instances.iter().map(|&ProbeInstance { function, parent, site }| ProbeInstance {
        function: ours(function),
        parent,
        site: if parent.is_none_or(is_alike) { site } else { 0 },
    });
    let is_entry = |probe: &Probe| probe.kind == ProbeKind::Block && probe.index == 1;
    let kept = record.probes.iter().filter(|probe| is_entry(probe) || is_alike(probe.instance));
    let probes = kept.map(|&probe| Probe { address: CodeAddress(probe.address.0.wrapping_add(shift)), ..probe });
    ProbeRecord { instances: instances.collect(), probes: probes.collect() }
}
