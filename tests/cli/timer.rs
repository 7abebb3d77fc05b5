//! Execution counts from timer samples. The samples are derived from branch records, which also give the truth.

use std::collections::BTreeMap;

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, Event, FLAT, Profile, RAW, Record, Recording, Sample};

const ON_AARCH64: &str = "$CC $ARM $PROBE calls.c -o app";
const WITHOUT_FRAME_POINTERS: &str = "$CC $LINE -fomit-frame-pointer calls.c -o app";
const CONTEXTS: &str = "--timer-contexts";
const NO_CONTEXTS: &str = "--timer-contexts=0";

/// A sample on each instruction that ran just before a sample's newest branch, with the stack that a frame-pointer
/// walk would give.
fn even_samples(case: &Case) -> Recording {
    let code = case.code();
    let mut samples = Vec::new();
    for sample in case.recording.samples() {
        let [(last, target), (_, first), ..] = sample.branches[..] else { continue };
        let (Some(branch), Some(_)) = (code.at(last), code.at(first)) else { continue };
        let (marker, mut callers) = (sample.stack[0], sample.stack[2..].to_vec());
        if branch.is_return() {
            callers.insert(0, target);
        }
        for instruction in code.instructions.iter().filter(|it| (first..=last).contains(&it.address)) {
            let is_in_prologue =
                code.function(&instruction.function)[..2].iter().any(|it| it.address == instruction.address);
            let walked = callers.iter().skip(usize::from(is_in_prologue || instruction.is_return()));
            let stack = [marker, instruction.address].into_iter().chain(walked.copied()).collect();
            let sample = Sample { ip: instruction.address, stack, branches: Vec::new(), ..sample.clone() };
            samples.push(Record::Sample(sample));
        }
    }
    Recording { events: vec![Event::timer()], ..case.recording.without_samples().with(samples) }
}

/// The sum over all locations of the smaller of its two shares of the counts.
fn overlap(first: &Profile, second: &Profile) -> f64 {
    let [first, second] = [first, second].map(|profile| {
        let counts = profile.by_function();
        let sum = counts.values().sum::<u64>() as f64;
        counts.into_iter().map(|(place, count)| (place, count as f64 / sum)).collect::<BTreeMap<_, _>>()
    });
    first.iter().map(|(place, share)| share.min(second.get(place).copied().unwrap_or(0.0))).sum()
}

#[track_caller]
fn assert_near_truth(case: &Case, profile: &Profile, least: f64) {
    let overlap = overlap(profile, &case.clean(FLAT));
    assert!(overlap >= least, "the overlap is only {overlap:.3}:\n{}", profile.text);
}

cases! { near_truth:
    counts_by_line(BY_LINE, |samples| samples, 0.85);
    counts_by_probe(BY_PROBE, |samples| samples, 0.85);
    counts_on_aarch64(ON_AARCH64, |samples| samples.without_stacks(), 0.85);
    counts_without_stacks(BY_PROBE, |samples| samples.without_stacks(), 0.85);
    counts_from_the_instructions_event(BY_PROBE, of_instructions, 0.9);
}

fn of_instructions(samples: Recording) -> Recording {
    Recording { events: vec![Event { name: "instructions", kind: 0, config: 1, ..Event::timer() }], ..samples }
}

fn near_truth(build: &str, vary: fn(Recording) -> Recording, least: f64) {
    let case = Case::new(build);
    assert_near_truth(&case, &case.ours(&vary(even_samples(&case)), NO_CONTEXTS), least);
}

#[test]
fn precise_events_are_not_taken_to_skid() {
    let case = Case::new(BY_PROBE);
    let (code, even) = (case.code(), even_samples(&case).without_stacks());
    // A load or a multiplication takes longer, and has the samples itself.
    let is_slow = |text: &str| text.starts_with("imul") || (text.contains("),") && !text.starts_with("lea"));
    let slow = even.filtered(|sample| is_slow(&code.at(sample.ip).unwrap().text)).only_samples();
    let mut cycles = even.then(&slow).then(&slow);
    cycles.events[0] = Event { name: "cycles", kind: 0, ..even.events[0].clone() };
    let skidding = case.ours(&cycles, NO_CONTEXTS);
    let of = |input: &str| case.profile(&format!("--binary app {input} {NO_CONTEXTS}"));

    let file = cycles.to_file();
    let word = |index: usize| u64::from_le_bytes(file[8 * index..][..8].try_into().unwrap()) as usize;
    let (mut by_attribute, mut by_flag, mut record) = (file.clone(), file.clone(), word(5));
    by_attribute[word(3) + 42] |= 1;
    while record < word(5) + word(6) {
        by_flag[record + 5] |= if file[record] == 9 { 0x40 } else { 0 };
        record += usize::from(u16::from_le_bytes([file[record + 6], file[record + 7]]));
    }
    case.write("attribute.data", by_attribute);
    case.write("flag.data", by_flag);
    let precise = of("--perf attribute.data");
    let [with, without] = [&precise, &skidding].map(|profile| overlap(profile, &case.clean(FLAT)));
    assert!(with > without, "{with:.3} against {without:.3}");
    of("--perf flag.data").assert_same(&precise);
    case.run("profgen --binary app --perf flag.data --save-counts flag.counts");
    of("--counts flag.counts").assert_same(&precise);

    case.run("perf script -i edited.data --show-mmap-events -F period,event,ip > cycles.txt");
    for (name, expected) in
        [("cycles:upp", &precise), ("cpu/cycles/P", &precise), ("cycles:p", &skidding), ("cpu-clock:ppp", &skidding)]
    {
        case.run(&format!("sed 's|cycles:|{name}:|' cycles.txt > named.txt"));
        of("--ps named.txt").assert_same(expected);
    }
}

#[test]
fn an_instruction_that_stalls_does_not_make_its_block_hot() {
    let case = Case::new(BY_PROBE);
    let even = even_samples(&case);
    let stalled = case.code().function("tiny")[3].address;
    let extra = even.filtered(|sample| sample.ip == stalled).only_samples();
    let with_stall = (0..even.sample_count() / extra.sample_count()).fold(even.clone(), |all, _| all.then(&extra));
    assert!(with_stall.sample_count() > even.sample_count() * 3 / 2);
    assert_near_truth(&case, &case.ours(&with_stall, NO_CONTEXTS), 0.85);
}

#[test]
fn samples_weigh_as_much_as_their_period() {
    let case = Case::new(BY_PROBE);
    let (code, even) = (case.code(), even_samples(&case));
    let rest = even.filtered(|sample| !code.is_in("tail_target", sample.ip));
    let mut once = even.filtered(|sample| code.is_in("tail_target", sample.ip));
    case.save("rest", &rest);
    case.save("thrice", &once.then(&once.only_samples()).then(&once.only_samples()));
    once.events[0].period *= 3;
    case.save("once", &once);
    let [thrice, once] =
        ["thrice", "once"].map(|name| case.profile(&format!("--binary app --perf rest --perf {name}")));
    assert!(overlap(&thrice, &once) > 0.97, "{}\n{}", thrice.text, once.text);
}

cases! { hot_path:
    unsampled_code_on_a_hot_path_has_counts_by_line(BY_LINE);
    unsampled_code_on_a_hot_path_has_counts_by_probe(BY_PROBE);
}

/// `tiny` and the start of `tail_target` run in every round, as `pick` does.
fn hot_path(build: &str) {
    let case = Case::new(build);
    let code = case.code();
    let entry = &code.function("tail_target")[..4];
    let samples = even_samples(&case)
        .filtered(|sample| !code.is_in("tiny", sample.ip) && entry.iter().all(|it| it.address != sample.ip));
    let (profile, truth) = (case.ours(&samples, NO_CONTEXTS), case.clean(FLAT));
    let hot = truth.sum_in("tiny", Aspect::Head) / 2;
    for (key, _) in truth.of(Aspect::Body).filter(|&(_, count)| count >= hot) {
        assert_ne!(profile.values.get(key), Some(&0), "{key:?}");
    }
    assert!(profile.calls_to("tiny") > profile.calls_to("pick") / 2);
    assert!(profile.sum_in("tail_target", Aspect::Head) > profile.calls_to("pick") / 3);
    assert_eq!(profile.of(Aspect::Body).filter(|(key, _)| key.function() == "tiny").count(), 0);
}

cases! { unknown:
    thinly_sampled_code_is_unknown_by_line(BY_LINE, NO_CONTEXTS);
    thinly_sampled_code_is_unknown_by_probe(BY_PROBE, NO_CONTEXTS);
    thinly_sampled_code_is_unknown_in_contexts(BY_PROBE, &format!("{CONTEXTS} {RAW}"));
}

fn unknown(build: &str, options: &str) {
    let case = Case::new(build);
    let (code, mut seen) = (case.code(), 0);
    let samples = even_samples(&case).filtered(|sample| {
        seen += usize::from(code.is_in("pick", sample.ip));
        !code.is_in("pick", sample.ip) || seen == 1
    });
    // Alone, so that no caller tells how often it ran.
    let profile = case.ours(&samples.filtered(|sample| !code.is_in("main", sample.ip)), options);
    let records = |profile: &Profile| -> Vec<_> {
        profile.of(Aspect::Body).filter(|(key, _)| key.function() == "pick").map(|(_, count)| count).collect()
    };
    assert!(!records(&profile).is_empty() && !records(&profile).contains(&0), "{}", profile.text);
    assert!(records(&profile).len() < records(&case.clean(FLAT)).len(), "{}", profile.text);
}

#[test]
fn code_beside_a_hot_path_is_shown_cold() {
    let case = Case::new(BY_LINE);
    let profile = case.ours(&even_samples(&case), NO_CONTEXTS);
    let call = profile.of(Aspect::Body).find(|(key, _)| key.scope == "main" && key.place.starts_with("13"));
    assert!(call.is_some_and(|(_, count)| count < profile.calls_to("pick") / 100), "{}", profile.text);
}

#[test]
fn a_turn_of_an_interpreter_is_no_call() {
    let case = Case::new("$CC $PROBE interpreter.c -o app");
    let profile = case.ours(&even_samples(&case), NO_CONTEXTS);
    let turns = profile.by_function().into_values().max().unwrap();
    assert!(profile.sum_in("interpret", Aspect::Head) < turns / 10, "{}", profile.text);
    assert_near_truth(&case, &profile, 0.85);
}

cases! { without_symbols:
    functions_without_symbols_stay_apart(BY_LINE, "objcopy");
    functions_without_symbols_stay_apart_on_aarch64("$CC $ARM $LINE calls.c -o app", "aarch64-linux-gnu-objcopy");
    functions_without_symbols_stay_apart_by_debug_frame("$CC $LINE -fno-asynchronous-unwind-tables calls.c -o app", "objcopy");
}

fn without_symbols(build: &str, objcopy: &str) {
    let case = Case::new(build);
    let samples = even_samples(&case);
    let listed = || case.run("profgen --binary app --show-disassembly-only -o - | wc -l");
    let (expected, lines) = (case.ours(&samples, ""), listed());
    case.run(&format!("{objcopy} -N shared -N pick -N descend -N tail_target app"));
    case.ours(&samples, "").assert_same(&expected);
    assert_eq!(listed(), lines);
}

#[test]
fn stacks_give_the_targets_of_indirect_calls() {
    let case = Case::new(BY_LINE);
    let samples = even_samples(&case);
    let profile = case.ours(&samples, NO_CONTEXTS);
    let share = profile.calls_to("from_right") as f64 / profile.calls_to("pick") as f64;
    assert!((0.25..0.75).contains(&share), "{share}:\n{}", profile.text);
    assert_eq!(case.ours(&samples.without_stacks(), NO_CONTEXTS).calls_to("from_right"), 0);
}

#[test]
fn contexts_share_out_the_flat_counts() {
    let case = Case::new(BY_PROBE);
    let samples = even_samples(&case);
    let contexts = case.ours(&samples, &format!("{CONTEXTS} {RAW}"));
    case.assert_blocks_sum_to(&contexts, &case.ours(&samples, NO_CONTEXTS));
    let paths = contexts.call_paths();
    assert!(paths.contains("main from_left shared") && paths.contains("main from_right shared"), "{paths:?}");
    // A sample in a prologue skips its caller.
    assert!(!paths.contains("main shared"), "{paths:?}");
    // Only the left side mixes.
    let mixed_under = |caller: &str| -> u64 {
        let counts =
            contexts.of(Aspect::Body).filter(|(key, _)| key.function().contains("mix") && key.scope.contains(caller));
        counts.map(|(_, count)| count).sum()
    };
    assert!(mixed_under("from_left") > 5 * mixed_under("from_right"), "{}", contexts.text);
}

#[test]
fn good_stacks_give_contexts_by_default() {
    let case = Case::new(BY_PROBE);
    let samples = even_samples(&case);
    let by_default = case.ours(&samples, "");
    by_default.assert_same(&case.ours(&samples, CONTEXTS));
    assert_ne!(by_default.text, case.ours(&samples, NO_CONTEXTS).text);
}

#[test]
fn junk_stacks_do_no_worse_than_none() {
    let case = Case::new(WITHOUT_FRAME_POINTERS);
    let (code, mut random) = (case.code(), fastrand::Rng::with_seed(1));
    let returns: Vec<_> = code.instructions.windows(2).filter(|pair| pair[0].text.starts_with("call")).collect();
    let junk = even_samples(&case).edit_samples(|sample| {
        sample.stack.truncate(2);
        let frame =
            |_| if random.bool() { random.u64(..1 << 47) } else { returns[random.usize(..returns.len())][1].address };
        sample.stack.extend((0..3).map(frame));
    });
    case.ours(&junk, "").assert_same(&case.ours(&junk.without_stacks(), NO_CONTEXTS));
    case.save("junk.data", &junk);
    assert!(case.messages("profgen --binary app --perf junk.data").contains("-fno-omit-frame-pointer"));
}

#[test]
fn partial_counts_and_threads_give_the_same_bytes() {
    let case = Case::new(BY_PROBE);
    let [first, mut second] = even_samples(&case).split();
    second.events[0].period = 70_001;
    case.save("a", &first);
    case.save("b", &second);
    for options in [NO_CONTEXTS, CONTEXTS] {
        let profgen = format!("profgen --binary app {options}");
        case.run(&format!(
            "{profgen} --perf a --perf b --jobs 1 -o whole.prof; {profgen} --perf b --save-counts b.counts
             {profgen} --counts b.counts --perf a --jobs 3 -o sum.prof; cmp whole.prof sum.prof"
        ));
    }
    case.assert_error("profgen --binary app --counts b.counts --perf perf.data", &["perf.data", "timer samples"]);
}

#[test]
fn script_text_gives_the_same_profile() {
    let case = Case::new(BY_LINE);
    let samples = even_samples(&case);
    let expected = case.ours(&samples, "");
    case.run("perf script --show-mmap-events -i edited.data > script.txt");
    case.profile("--binary app --perfscript script.txt").assert_same(&expected);
}

#[test]
fn a_thin_recording_says_how_much_longer_to_record() {
    let case = Case::new(BY_LINE);
    let enough = even_samples(&case);
    case.save("enough.data", &enough);
    assert!(!case.messages("profgen --binary app --perf enough.data").contains("is thin"));
    let mut numbers = 0..;
    case.save("thin.data", &enough.filtered(|_| numbers.next().unwrap() < 200));
    let messages = case.messages("profgen --binary app --perf thin.data");
    assert!(messages.contains("is thin") && messages.contains("times as long"), "{messages}");
    assert!(case.stats("--binary app --perf thin.data")["binaries"][0]["shortfall"].as_f64().unwrap() >= 5.0);
}

#[test]
fn other_events_and_other_builds_are_refused() {
    let case = Case::new(BY_LINE);
    let samples = even_samples(&case);
    let faults = Event { name: "page-faults", config: 2, ..Event::timer() };
    case.save("faults.data", &Recording { events: vec![faults], ..samples.clone() });
    case.assert_error("profgen --binary app --perf faults.data", &["faults.data", "page-faults", "cpu-clock"]);
    case.save("timer.data", &samples.without_build_ids());
    case.run("$CC $LINE -O0 calls.c -o app");
    case.assert_error("profgen --binary app --perf timer.data", &["timer.data", "another build"]);
}

#[test]
fn call_stacks_tell_another_build_on_aarch64() {
    let case = Case::new(ON_AARCH64);
    case.save("timer.data", &even_samples(&case).without_build_ids());
    assert_near_truth(&case, &case.profile("--binary app --perf timer.data --timer-contexts=0"), 0.85);
    case.run("sed -i 's/return x + sink/return x + sink * sink/' calls.c; $CC $ARM $PROBE calls.c -o app");
    case.assert_error("profgen --binary app --perf timer.data", &["timer.data", "another build"]);
}

#[test]
#[ignore = "needs a working `perf record`"]
fn a_real_recording_needs_no_option() {
    let case = Case::new(BY_LINE);
    case.run(
        "sed 's/round < 6000/round < 9000000/' calls.c > long.c; $CC $LINE long.c -o a.out
         perf record -q -N -g -o perf.data ./a.out; profgen --binary a.out --perf perf.data
         $CC $LINE -fprofile-sample-use=a.out.prof -S -emit-llvm long.c",
    );
    assert!(case.load("a.out.prof").sum_in("shared", Aspect::Body) > 0);
    let listing = String::from_utf8(case.read("long.ll")).unwrap();
    assert!(listing.contains("branch_weights"));
}

#[test]
fn code_that_must_have_run_gets_no_zero_for_lack_of_samples() {
    let case = Case::new(BY_PROBE);
    let (code, even) = (case.code(), even_samples(&case));
    let truth = case.clean(FLAT).by_function();
    let executed: Vec<_> = truth.iter().filter(|&((name, _), &count)| name == "pick" && count > 0).collect();
    // Only the dispatch keeps its samples, so that the cases and the way to the return have none.
    let dispatch =
        code.function("pick").iter().find(|it| it.text.contains("jmp") && it.text.contains('*')).unwrap().address;
    let estimate =
        case.ours(&even.filtered(|sample| !code.is_in("pick", sample.ip) || sample.ip <= dispatch), NO_CONTEXTS);
    let records = estimate.text.split("\npick:").nth(1).or(estimate.text.strip_prefix("pick:")).unwrap();
    let records: Vec<_> = records.lines().skip(1).take_while(|line| line.starts_with(' ')).collect();
    assert!(executed.len() > 5 && !records.is_empty());
    for ((_, place), _) in executed {
        assert!(!records.contains(&format!(" {place}: 0").as_str()), "{place} is zero in {records:?}");
    }
}

#[test]
fn a_call_whose_time_is_all_in_another_object_has_run() {
    let case = Case::new(BY_PROBE);
    let (code, even) = (case.code(), even_samples(&case));
    let call = code.function("calls_libc").iter().position(|it| it.text.starts_with("call")).unwrap();
    let return_address = code.function("calls_libc")[call + 1].address;
    let mut outside = even.samples().next().unwrap().clone();
    outside.ip = case.recording.mapping("libc.so.6").start;
    outside.stack.splice(1.., [outside.ip, return_address]);
    let rest = even.filtered(|sample| !code.is_in("calls_libc", sample.ip));
    assert!(!case.ours(&rest, NO_CONTEXTS).text.lines().any(|line| line.starts_with("calls_libc:")));
    let profile = case.ours(&rest.with(vec![Record::Sample(outside)]), NO_CONTEXTS);
    assert!(
        profile.by_function().iter().any(|((name, _), &count)| name == "calls_libc" && count > 0),
        "{}",
        profile.text
    );
}

#[test]
fn frameless_callees_of_an_outermost_function_are_its_targets() {
    let case = Case::new(BY_PROBE);
    let (code, even) = (case.code(), even_samples(&case));
    // In their prologues, the walk skips `main` and finds only libc.
    let is_in_prologue = |name, ip| code.function(name)[..2].iter().any(|it| it.address == ip);
    let kept = even.filtered(|sample| code.is_in("main", sample.ip) || is_in_prologue("from_right", sample.ip));
    assert!(case.ours(&kept, NO_CONTEXTS).calls_to("from_right") > 0);
}
