//! Arm SPE recordings, made from the instructions that an emulated branch recording shows to have run.

use crate::support::spe_builder::*;
use crate::support::{Case, FLAT};

const BY_LINE: &str = "$CC $ARM $LINE calls.c -o app";
const BY_PROBE: &str = "$CC $ARM $PROBE calls.c -o app";

cases! { counts_match_those_of_branch_records:
    all_operations_by_line(BY_LINE, &[]);
    all_operations_by_probe(BY_PROBE, &[]);
    branches_by_line(BY_LINE, &[BRANCH_FILTER]);
    branches_by_probe(BY_PROBE, &[BRANCH_FILTER]);
}

fn counts_match_those_of_branch_records(build: &str, settings: &'static [(usize, u64)]) {
    let case = Case::new(build);
    record(&case, settings);
    let (found, expected) = (case.profile("--binary app --perf spe.data"), case.clean(FLAT));
    let [found_shares, expected_shares] = [&found, &expected].map(|profile| {
        let counts = profile.by_function();
        let total: u64 = counts.values().sum();
        counts
            .into_iter()
            .map(|(place, count)| (place, count as f64 / total as f64))
            .collect::<std::collections::BTreeMap<_, _>>()
    });
    let overlap: f64 =
        expected_shares.iter().map(|(place, share)| share.min(*found_shares.get(place).unwrap_or(&0.0))).sum();
    assert!(overlap > 0.95, "{overlap}\n{}\n{}", found.text, expected.text);
}

#[test]
fn sampled_branches_give_the_targets_of_indirect_calls() {
    let case = Case::new(BY_LINE);
    record(&case, &[BRANCH_FILTER]);
    let profile = case.profile("--binary app --perf spe.data");
    // Nothing but the indirect call leads to `from_right`, which is called a third as often as `from_left`.
    let ratio = profile.calls_to("from_left") as f64 / profile.calls_to("from_right") as f64;
    assert!((2.3..3.9).contains(&ratio), "{ratio}");
}

#[test]
fn perf_reads_the_same_records() {
    let case = Case::new(BY_LINE);
    let operations = record(&case, &[]);
    let dump = case.run("perf report -D -i spe.data");
    let addresses = |label| dump.lines().filter_map(move |line| line.split_once(label)?.1.split(' ').next());
    let hex = |address| format!("{address:x}");
    assert!(addresses(" PC 0x").eq(operations.iter().map(|operation| hex(operation.address))));
    assert!(addresses(" TGT 0x").eq(operations.iter().filter_map(|operation| operation.target.map(hex))));
    let not_taken = operations.iter().filter(|operation| operation.events & NOT_TAKEN != 0).count();
    assert_eq!((dump.matches("NOT-TAKEN").count(), dump.matches("Bad packet").count()), (not_taken, 0));

    let script = case.run("perf script --itrace=i1i --ns -F time,ip -i spe.data");
    let line = |operation: &Operation| format!("0.{:09}: {:x}", operation.time.unwrap(), operation.address);
    assert!(
        script
            .lines()
            .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
            .eq(operations.iter().map(line))
    );

    let retired = operations.iter().filter(|operation| operation.events & RETIRED != 0).count();
    assert_eq!(case.stats("--binary app --perf spe.data")["binaries"][0]["samples"]["used"], retired);
}

#[test]
fn inspect_names_the_filter_and_loads_alone_are_refused() {
    let case = Case::new(BY_LINE);
    record(&case, &[BRANCH_FILTER]);
    let text = case.run("profgen inspect spe.data");
    assert!(text.contains("Arm SPE samples of branches") && text.contains("profgen --binary /opt/app"), "{text}");
    record(&case, &[LOAD_FILTER]);
    case.assert_error("profgen --binary app --perf spe.data -o out.prof", &["spe.data", "loads", "branch_filter=1"]);
}

/// Writes `spe.data` with one in three of the instructions that ran, and some that were only speculated.
fn record(case: &Case, settings: &'static [(usize, u64)]) -> Vec<Operation> {
    let code = case.code();
    let mut ran = Vec::new();
    for pair in case.recording.samples().flat_map(|sample| sample.branches.windows(2)) {
        let [(last, target), (_, first)] = [pair[0], pair[1]];
        for instruction in (first..=last).step_by(4).map_while(|address| code.at(address)) {
            let operation = Operation::at(instruction.address, 0);
            ran.push(match ["b.", "cb", "tb"].iter().any(|start| instruction.text.starts_with(start)) {
                _ if instruction.address == last => Operation { target: Some(target), ..operation },
                true => Operation { target: Some(instruction.address + 4), events: RETIRED | NOT_TAKEN, ..operation },
                false => operation,
            });
        }
    }
    let speculated =
        Operation { events: 0, target: Some(0), ..Operation::at(code.function("never_runs")[0].address, 0) };
    ran.extend(vec![speculated; ran.len() / 10]);
    let mut random = fastrand::Rng::with_seed(6);
    ran.retain(|operation| random.u8(..3) == 0 && (operation.target.is_some() || !settings.contains(&BRANCH_FILTER)));
    (1000..)
        .zip(&mut ran)
        .for_each(|(tick, operation)| (operation.time, operation.context) = (Some(40 * tick), Some(7)));

    let (mut recording, mapping) = (spe_recording(settings), case.recording.mapping("app"));
    recording.map(1, 7, [mapping.start, mapping.length, mapping.offset], &mapping.path);
    for buffer in ran.chunks(5000) {
        recording.trace(NOBODY, 0, &records(buffer.iter().copied())).round();
    }
    case.write("spe.data", recording.file());
    ran
}
