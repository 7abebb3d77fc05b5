//! What contexts must hold, whatever another tool makes of them.

use std::collections::BTreeMap;

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, RAW};

cases! { blocks_sum_to_flat:
    blocks_sum_to_flat_in_c(BY_PROBE, RAW);
    blocks_sum_to_flat_in_cpp("$CC $PROBE shapes.cpp -fno-rtti -o app", RAW);
    blocks_sum_to_flat_on_aarch64("$CC $ARM $PROBE calls.c -o app", RAW);
    blocks_sum_to_flat_after_preinlining(BY_PROBE, "");
    blocks_sum_to_flat_after_merging(BY_PROBE, "--csspgo-preinliner=0");
    blocks_sum_to_flat_with_recursion_kept(BY_PROBE, "--compress-recursion=0");
}

fn blocks_sum_to_flat(build: &str, options: &str) {
    let case = Case::new(build);
    case.assert_blocks_sum_to(&case.clean(options), &case.clean(FLAT));
}

cases! { instructions_sum_to_flat:
    instructions_sum_to_flat_by_line(BY_LINE);
    instructions_sum_to_flat_by_probe(BY_PROBE);
    instructions_sum_to_flat_on_aarch64("$CC $ARM $LINE calls.c -o app");
}

fn instructions_sum_to_flat(build: &str) {
    let case = Case::new(build);
    let code = case.code();
    let [contexts, flat] = ["", FLAT].map(|options| {
        let text = case
            .run(&format!("profgen --binary app --perf perf.data --skip-symbolization --use-offset=0 -o - {options}"));
        let mut counts = BTreeMap::new();
        for line in text.lines().filter(|line| !line.contains("->") && !line.starts_with('[')) {
            let [start, end, count] = line.trim().split(['-', ':']).collect::<Vec<_>>()[..] else { continue };
            let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap() + code.bias);
            for instruction in code.instructions.iter().filter(|it| (start..=end).contains(&it.address)) {
                *counts.entry(instruction.address).or_insert(0) += count.parse::<u64>().unwrap();
            }
        }
        counts
    });
    assert!(flat.len() > 100);
    assert_eq!(contexts, flat);
}

#[test]
fn a_function_is_told_apart_by_its_caller() {
    let profile = Case::new(BY_LINE).clean(RAW);
    let lines = |caller: &str| -> Vec<u32> {
        let hit = profile.of(Aspect::Body).filter(|(key, count)| *count > 0 && key.function() == "shared");
        hit.filter(|(key, _)| key.scope.contains(caller))
            .map(|(key, _)| key.place.split('.').next().unwrap().parse().unwrap())
            .collect()
    };
    let (left, right) = (lines("from_left"), lines("from_right"));
    assert!(left.contains(&2) && !left.contains(&6), "{left:?}");
    assert!(right.contains(&6) && !right.contains(&2), "{right:?}");
}

#[test]
fn recursion_is_folded_unless_asked_otherwise() {
    let case = Case::new(BY_PROBE);
    let depth =
        |options: &str| case.clean(options).call_paths().iter().map(|path| path.matches("descend").count()).max();
    assert_eq!(depth(RAW), Some(2));
    assert_eq!(depth(&format!("{RAW} --compress-recursion=0")), Some(8));
}

#[test]
fn frames_lost_to_tail_calls_are_restored() {
    let paths = Case::new(BY_PROBE).clean(RAW).call_paths();
    assert!(paths.contains("main tail_first tail_second tail_target"), "{paths:?}");
    assert!(!paths.contains("main tail_target"), "{paths:?}");
}

#[test]
fn the_preinliner_inlines_hot_calls() {
    let profile = Case::new(BY_PROBE).clean("");
    let marked = profile.of(Aspect::Attributes).any(|(key, flags)| key.scope.contains("from_left:") && flags & 2 != 0);
    assert!(marked, "{}", profile.text);
}

cases! { same_bytes_for_any_jobs:
    same_bytes_for_any_jobs_by_line(BY_LINE);
    same_bytes_for_any_jobs_by_probe(BY_PROBE);
}

fn same_bytes_for_any_jobs(build: &str) {
    let case = Case::new(build);
    // Large enough to be cut into several chunks.
    let samples = case.recording.only_samples();
    case.save("large.data", &case.recording.with((0..12).flat_map(|_| samples.records.clone())));
    for options in ["", FLAT] {
        let [one, others @ ..] = [1, 2, 7].map(|jobs| {
            case.run(&format!("profgen --binary app --perf large.data --jobs {jobs} {options}"));
            case.read("app.prof")
        });
        assert!(others.iter().all(|other| *other == one));
    }
}

cases! { broken_stacks:
    stacks_that_skip_the_caller(|stack| drop(stack.drain(2..stack.len().min(3))));
    stacks_that_end_at_the_leaf(|stack| stack.truncate(2));
    stacks_of_garbage(|stack| stack.iter_mut().skip(2).for_each(|frame| *frame = frame.wrapping_mul(0x9e37_79b9) >> 17));
    stacks_of_stale_code_addresses(|stack| stack.iter_mut().skip(2).for_each(|frame| *frame += 1));
}

/// A frame-pointer walk through code without frame pointers gives such stacks.
fn broken_stacks(damage: fn(&mut Vec<u64>)) {
    let case = Case::new(BY_PROBE);
    let broken = case.recording.edit_samples(|sample| damage(&mut sample.stack));
    let contexts = case.ours(&broken, RAW);
    case.assert_blocks_sum_to(&contexts, &case.clean(FLAT));
    assert!(contexts.call_paths().iter().any(|path| path.ends_with("from_left shared")));
}

#[test]
fn a_build_without_frame_pointers_is_pointed_out() {
    let case = Case::new("$CC $PROBE -fomit-frame-pointer calls.c -o app");
    // The emulator's stacks are always whole; a real walk would follow whatever the register holds.
    let broken = case.recording.edit_samples(|sample| {
        sample.stack.truncate(2);
        sample.stack.push(0x2a);
    });
    case.assert_blocks_sum_to(&case.ours(&broken, RAW), &case.clean(FLAT));
    let messages = case.messages("profgen --binary app --perf edited.data");
    assert!(messages.contains("-fno-omit-frame-pointer"), "{messages}");
}
