//! Arm SPE recordings, made from the instructions that an emulated branch recording shows to have run.

use crate::support::spe_builder::*;
use crate::support::{Case, FLAT, Profile, Record, Sample};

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
    assert_alike(case.profile("--binary app --perf spe.data"), case.clean(FLAT));
}

#[track_caller]
fn assert_alike(found: Profile, expected: Profile) {
    let overlap = overlap(&found, &expected);
    assert!(overlap > 0.95, "{overlap}\n{}\n{}", found.text, expected.text);
}

fn overlap(found: &Profile, expected: &Profile) -> f64 {
    let [found_shares, expected_shares] = [found, expected].map(|profile| {
        let counts = profile.by_function();
        let total: u64 = counts.values().sum();
        counts
            .into_iter()
            .map(|(place, count)| (place, count as f64 / total as f64))
            .collect::<std::collections::BTreeMap<_, _>>()
    });
    expected_shares.iter().map(|(place, share)| share.min(*found_shares.get(place).unwrap_or(&0.0))).sum()
}

#[test]
fn previous_targets_are_counted_and_agree_with_the_other_samples() {
    let case = Case::new(BY_PROBE);
    let mut operations = record(&case, &[BRANCH_FILTER]);
    let with = case.profile("--binary app --perf spe.data");
    operations.iter_mut().for_each(|operation| operation.previous_target = None);
    save(&case, &[BRANCH_FILTER], &operations);
    let without = case.profile("--binary app --perf spe.data");
    assert_ne!(with.text, without.text);
    assert!(overlap(&with, &without) > 0.98, "{}\n{}", with.text, without.text);
}

cases! { histories_of_one_branch:
    taken_branches_by_line("$CC $LINE calls.c -o app");
    taken_branches_by_probe("$CC $PROBE calls.c -o app");
    taken_branches_on_aarch64(BY_LINE);
}

fn histories_of_one_branch(build: &str) {
    let case = Case::new(build);
    let each = case.recording.samples().flat_map(|sample| {
        sample.branches.iter().map(|&branch| Record::Sample(Sample { branches: vec![branch], ..sample.clone() }))
    });
    assert_alike(case.ours(&case.recording.without_samples().with(each), ""), case.clean(FLAT));
}

cases! { as_perf_prints_them:
    printed_branches(&[BRANCH_FILTER], "branch:u:", false);
    printed_branches_with_previous_targets(&[BRANCH_FILTER], "branch:u:", true);
    printed_operations(&[], "", false);
    printed_operations_with_previous_targets(&[], "", true);
}

/// With `perf script --itrace=bl` or `il`, from perf 6.15 on.
fn as_perf_prints_them(settings: &'static [(usize, u64)], event: &str, has_previous_targets: bool) {
    let case = Case::new(BY_LINE);
    let operations = record(&case, settings);
    let mut text = case.run("perf script --show-mmap-events -F ip -i perf.data | grep MMAP");
    for Operation { address, target, previous_target, events, .. } in operations {
        let flags = if events & NOT_TAKEN != 0 { "PN" } else { "P" };
        let own = target.map(|target| format!(" {address:#x}/{target:#x}/{flags}/-/-/9/COND/- "));
        let previous = previous_target.filter(|_| has_previous_targets).map(|to| format!(" 0x0/{to:#x}/-/-/-/0//- "));
        if events & RETIRED != 0 {
            text += &format!("{event} {address:16x}{}{}\n", own.unwrap_or_default(), previous.unwrap_or_default());
        }
    }
    case.write("spe.txt", text);
    assert_alike(case.profile("--binary app --perfscript spe.txt"), case.clean(FLAT));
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
            let operation = Operation { previous_target: Some(first), ..Operation::at(instruction.address, 0) };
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
    save(case, settings, &ran);
    ran
}

fn save(case: &Case, settings: &'static [(usize, u64)], operations: &[Operation]) {
    let (mut recording, mapping) = (spe_recording(settings), case.recording.mapping("app"));
    recording.map(1, 7, [mapping.start, mapping.length, mapping.offset], &mapping.path);
    for buffer in operations.chunks(5000) {
        recording.trace(NOBODY, 0, &records(buffer.iter().copied())).round();
    }
    case.write("spe.data", recording.file());
}
