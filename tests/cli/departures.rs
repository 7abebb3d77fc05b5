//! Where llvm-profgen 22 goes wrong and we do not. Its other faults are covered in `processes`,
//! `debug_info` and `noise`, and beside the profile code.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, KERNEL_FRAMES, Mapping, RAW, Record};

const ENTRIES: &str = "$CC $PROBE -Os -momit-leaf-frame-pointer entries.c -o app";

#[test]
fn script_frames_printed_as_file_offsets_keep_their_contexts() {
    let case = Case::new(BY_PROBE);
    let app = case.recording.mapping("app");
    let as_perf_6_1_prints = case.recording.edit_samples(|sample| {
        for frame in sample.stack.iter_mut().filter(|frame| (app.start..app.start + app.length).contains(frame)) {
            *frame = *frame - app.start + app.offset;
        }
    });
    case.save("old.data", &as_perf_6_1_prints);
    case.run("perf script --show-mmap-events -F ip,brstack -i old.data > script");
    case.profile(&format!("--binary app --perfscript script {RAW}")).assert_same(&case.clean(RAW));
}

cases! { data_mappings:
    data_mappings_are_ignored_with_lld(BY_LINE);
    data_mappings_are_ignored_with_gnu_ld("$CC $LINE -fuse-ld=bfd calls.c -o app");
}

fn data_mappings(build: &str) {
    let case = Case::new(build);
    let text = case.recording.mapping("app");
    let headers = Mapping { start: text.start - 0x1000, length: 0x1000, offset: 0, executable: false, ..text.clone() };
    let data = Mapping { start: text.start + text.length, offset: 0x1000, ..headers.clone() };
    let setup = case.recording.without_samples().with([headers, data].map(Record::Map));
    case.assert_same_as_clean(&setup.then(&case.recording.only_samples()));
}

#[test]
fn an_empty_first_stack_does_not_make_the_profile_flat() {
    let case = Case::new(BY_PROBE);
    let mut first = true;
    let recording = case
        .recording
        .edit_samples(|sample| sample.stack.truncate(if std::mem::take(&mut first) { 0 } else { usize::MAX }));
    assert!(case.ours(&recording, RAW).call_paths().contains("main from_left shared"));
    case.run("perf script --show-mmap-events -F ip,brstack -i edited.data > script");
    assert!(
        case.profile(&format!("--binary app --perfscript script {RAW}")).call_paths().contains("main from_left shared")
    );
}

#[test]
fn a_script_may_end_inside_a_stack() {
    let case = Case::new(BY_PROBE);
    case.run(
        r"perf script --show-mmap-events -F ip,brstack -i perf.data > script; printf '\n\t    4000001a80\n' >> script",
    );
    case.profile(&format!("--binary app --perfscript script {RAW}")).assert_same(&case.clean(RAW));
}

#[test]
fn a_binary_profile_can_be_written_to_a_pipe() {
    let case = Case::new(BY_PROBE);
    case.run("profgen --binary app --perf perf.data -o - | cat > piped.prof; profgen --binary app --perf perf.data");
    assert!(case.read("piped.prof") == case.read("app.prof"));
}

#[test]
fn samples_in_a_prologue_or_epilogue_keep_their_branches() {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let recording = case.recording.filtered(|sample| code.is_prologue_or_epilogue(sample.ip));
    assert!(recording.sample_count() > 100);
    let flat = case.llvms(&recording.without_stacks(), "");
    case.ours(&recording, FLAT).assert_same(&flat);
    let contexts = case.ours(&recording, RAW);
    case.assert_blocks_sum_to(&contexts, &flat);
    assert!(!contexts.call_paths().contains("main shared"), "the missing caller must be restored");
}

#[test]
fn samples_with_an_empty_stack_keep_their_branches() {
    let case = Case::new(BY_PROBE);
    let recording =
        case.recording.edit_samples(|sample| sample.stack.truncate(if sample.ip % 3 == 0 { 0 } else { usize::MAX }));
    case.assert_blocks_sum_to(&case.ours(&recording, RAW), &case.clean(FLAT));
}

#[test]
fn kernel_frames_on_top_of_a_stack_invent_no_callers() {
    let case = Case::new(BY_PROBE);
    case.assert_same_as_clean(&case.recording.edit_samples(|sample| {
        sample.ip = 0xffff_ffff_8100_1000;
        sample.stack.splice(0..0, [KERNEL_FRAMES, sample.ip, 0xffff_ffff_8100_2000]);
    }));
}

#[test]
fn a_caller_without_debug_info_only_shortens_the_context() {
    let case = Case::new("$CC -g0 -c relay.c; $CC $LINE -Dmain=work calls.c relay.o -o app");
    let (contexts, flat) = (case.clean(RAW), case.clean(FLAT));
    assert!(contexts.call_paths().contains("work from_left shared"), "{:?}", contexts.call_paths());
    let summed = contexts.by_function();
    for (place, count) in flat.by_function() {
        assert!(summed.get(&place).is_some_and(|&sum| sum >= count), "{place:?} lost counts");
    }
}

#[test]
fn a_call_with_a_discriminator_is_counted_once() {
    let case = Case::new("$CC $LINE one_line.c -o app");
    let (contexts, flat) = (case.clean(RAW), case.clean(FLAT));
    assert!(flat.of(Aspect::Target).any(|(key, _)| key.place.contains('.')));
    assert_eq!(contexts.calls_to("callee"), flat.calls_to("callee"));
    for (head, _) in contexts.of(Aspect::Head).filter(|&(key, count)| key.function() == "callee" && count > 0) {
        assert!(contexts.of(Aspect::Body).any(|(key, _)| key.scope == head.scope), "{} is a phantom", head.scope);
    }
}

#[test]
fn functions_inlined_back_to_back_keep_their_own_lines() {
    let case = Case::new("$CC one_line.c -o app");
    let (contexts, flat) = (case.clean(RAW), case.clean(FLAT));
    for function in ["first", "second"] {
        assert!(flat.sum_in(function, Aspect::Body) > 0);
        assert_eq!(contexts.sum_in(function, Aspect::Body), flat.sum_in(function, Aspect::Body), "{function}");
    }
}

#[test]
fn a_call_into_another_object_is_counted() {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let call = code.function("calls_libc").into_iter().find(|it| it.text.starts_with("call")).unwrap().address;
    let calls = case.recording.samples().flat_map(|sample| &sample.branches).filter(|(from, _)| *from == call).count();
    assert!(calls > 0);
    assert_eq!(case.clean(RAW).by_function().get(&("calls_libc".into(), "2".into())), Some(&(calls as u64)));
}

#[test]
fn local_functions_that_share_a_name_both_count() {
    let build = |flag| {
        format!(
            "$CC $PROBE {flag} -DSECOND -c locals.c -o second.o; cp locals.c first.c; $CC $PROBE {flag} first.c second.o -o app"
        )
    };
    let [shared, unique] =
        ["-fno-unique-internal-linkage-names", "-funique-internal-linkage-names"].map(|flag| Case::new(&build(flag)));
    let helpers = |case: &Case| -> u64 {
        let counts = case.clean(FLAT).by_function().into_iter();
        counts.filter(|((function, _), _)| function.contains("helper")).map(|(_, count)| count).sum()
    };
    assert_eq!(shared.run("nm app | grep -c ' helper$'"), "2\n");
    let ratio = helpers(&shared) as f64 / helpers(&unique) as f64;
    assert!((0.95..1.05).contains(&ratio), "{ratio}");
}

#[test]
fn a_range_cannot_run_through_an_indirect_jump() {
    let case = Case::new(BY_LINE);
    let code = case.code();
    let pick = code.function("pick");
    let jump = pick.iter().find(|it| it.text.starts_with("jmp") && it.text.contains('*')).unwrap().address;
    let first_case = code.instructions.iter().find(|it| it.address > jump).unwrap().address;
    // Without the jump's entry, its two ranges look like one.
    let lossy = case.recording.edit_samples(|sample| sample.branches.retain(|&branch| branch != (jump, first_case)));
    let profile = case.ours(&lossy, FLAT);
    let ran = |profile: &crate::support::Profile| profile.by_function().contains_key(&("pick".into(), "2".into()));
    assert!(ran(&case.clean(FLAT)) && !ran(&profile), "{}", profile.text);
}

#[test]
fn a_loop_back_to_the_first_instruction_is_not_a_call() {
    let case = Case::new("$CC $LINE -Os -momit-leaf-frame-pointer entries.c -o app");
    let code = case.code();
    let entry = code.function("spin")[0].address;
    let arrivals = case.recording.samples().flat_map(|sample| &sample.branches).filter(|(_, to)| *to == entry);
    let (loops, calls): (Vec<&(u64, u64)>, Vec<_>) = arrivals.partition(|(from, _)| code.is_in("spin", *from));
    assert!(loops.len() > calls.len());
    let profile = case.clean(FLAT);
    assert_eq!(profile.sum_in("spin", Aspect::Head), calls.len() as u64);
    assert_eq!(profile.calls_to("spin"), calls.len() as u64);
}

#[test]
fn a_conditional_tail_call_keeps_its_frame() {
    let case = Case::new(ENTRIES);
    assert!(case.code().function("maybe").iter().any(|it| it.text.starts_with("jne") && it.text.contains("<target>")));
    let paths = case.clean(&format!("{RAW} --use-dwarf-correlation --infer-missing-frames")).call_paths();
    assert!(paths.contains("main maybe target") && !paths.contains("main target"), "{paths:?}");
    // clang drops the probe of such a jump, so with probes the callee's context starts anew.
    let paths = case.clean(RAW).call_paths();
    assert!(paths.contains("target") && !paths.contains("main target"), "{paths:?}");
}

#[test]
fn zeros_for_all_functions_reach_unsampled_probes() {
    let case = Case::new("echo 'int unused(int n) { return n + 1; }' >> calls.c; $CC $PROBE calls.c -o app");
    assert!(!case.clean(FLAT).text.contains("unused:"));
    assert!(case.clean(&format!("{FLAT} --fill-zero-for-all-funcs")).text.contains("unused:0:0\n 1: 0\n"));
}

#[test]
fn a_context_that_was_partly_inlined_says_so() {
    let case = Case::new("$CC -mllvm -no-discriminators partly_inlined.c -o app");
    let profile = case.clean(RAW).text;
    let (_, body) = profile.split_once("[main:2 @ work]").expect(&profile);
    let body = body.split('[').next().unwrap();
    assert!(!body.lines().next().unwrap().ends_with(":0") && body.contains("!Attributes: 1"), "{profile}");
}

#[test]
fn exploding_recursion_is_cut_and_keeps_its_counts() {
    let record = "lbr-record -g --period 53 --limit 50000 -o deep.data -- ./app 1";
    let case = Case::new(&format!("$CC $PROBE descent.c -o app; {record}"));
    let stats = case.stats("--binary app --perf deep.data");
    assert!(stats["binaries"][0]["cut_calls"].as_u64() > Some(0), "{stats}");
    assert!(stats["binaries"][0]["contexts_before"].as_u64() < Some(1000), "{stats}");
    let [contexts, flat] = ["", FLAT].map(|options| case.profile(&format!("--binary app --perf deep.data {options}")));
    case.assert_blocks_sum_to(&contexts, &flat);
}

#[test]
fn a_return_to_no_call_site_leaves_other_samples_alone() {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let (ret, landing) = (
        code.function("tiny").into_iter().find(|it| it.is_return()).unwrap().address,
        code.function("shared")[3].address,
    );
    let odd = case.recording.filtered(|sample| code.is_in("shared", sample.ip)).edit_samples(|sample| {
        sample.branches = vec![(ret, landing), (ret, landing)];
        (sample.ip, sample.stack[1]) = (landing, landing);
    });
    assert!(odd.sample_count() > 0);
    let contexts = case.ours(&odd.then(&case.recording.only_samples()), RAW);
    assert!(contexts.of(Aspect::Body).eq(case.clean(RAW).of(Aspect::Body)));
}

#[test]
fn blank_lines_are_not_samples_and_line_mode_says_nothing_of_probes() {
    let case = Case::new(BY_LINE);
    case.run("perf script --show-mmap-events -F ip,brstack -i perf.data > script");
    assert_eq!(
        case.stats("--binary app --perfscript script")["binaries"][0]["samples"]["read"],
        case.recording.sample_count()
    );
    assert!(!case.messages("profgen --binary app --perfscript script").contains("missing probe"));
}
