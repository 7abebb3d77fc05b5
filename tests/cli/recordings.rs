//! The forms in which samples arrive: events, several files, pipes, script text, and files cut short.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, Event, FLAT, RAW, Recording};

const SCRIPT: &str = "perf script --show-mmap-events -i perf.data";

cases! { same_as_clean:
    perfdata_is_another_name_for_perf("profgen --perfdata perf.data");
    a_file_on_standard_input("profgen --perf - < perf.data");
    pipe_mode_on_standard_input("cat pipe.data | profgen --perf -");
    pipe_mode_saved_to_a_file("profgen --perf pipe.data");
    pipe_mode_from_a_named_pipe("profgen --perf <(cat pipe.data)");
    pipe_mode_as_perf_writes_it("perf inject -i pipe.data -o - | profgen --perf -");
    script_text(&format!("{SCRIPT} -F ip,brstack > script; profgen --perfscript script"));
    script_from_a_pipe(&format!("profgen --perfscript <({SCRIPT} -F ip,brstack)"));
    script_on_standard_input(&format!("{SCRIPT} -F ip,brstack | profgen --perfscript -"));
    script_with_pids_and_names(&format!("{SCRIPT} -F comm,pid,tid,ip,brstack | profgen --perfscript -"));
    script_with_times_and_symbols(&format!("{SCRIPT} -F comm,pid,time,event,ip,sym,dso,brstack | profgen --perfscript -"));
    script_with_a_header(&format!("{SCRIPT} --header -F ip,brstack | profgen --perfscript -"));
    script_with_crlf(&format!(r"{SCRIPT} -F ip,brstack | sed 's/$/\r/' | profgen --perfscript -"));
    script_with_a_byte_order_mark(&format!(r"(printf '\xef\xbb\xbf'; {SCRIPT} -F ip,brstack) | profgen --perfscript -"));
    script_with_a_deleted_binary(&format!("{SCRIPT} -F ip,brstack | sed 's|/opt/app$|& (deleted)|' | profgen --perfscript -"));
}

fn same_as_clean(command: &str) {
    let case = Case::new(BY_PROBE);
    case.write("pipe.data", case.recording.to_pipe());
    case.run(&format!("{command} --binary app -o out.prof; profgen --binary app --perf perf.data"));
    case.load("out.prof").assert_same(&case.load("app.prof"));
}

#[test]
fn script_counts_weigh_their_samples() {
    let case = Case::new(BY_LINE);
    case.save("flat.data", &case.recording.without_stacks());
    case.run(r"perf script --show-mmap-events -F brstack -i flat.data | sed '/MMAP/!s/^/3\n/' > script");
    let thrice = case.profile("--binary app --perf flat.data --perf flat.data --perf flat.data");
    case.profile("--binary app --perfscript script").assert_same(&thrice);
}

#[test]
fn recordings_and_scripts_add_up() {
    let case = Case::new(BY_PROBE);
    for (name, part) in ["a", "b", "c"].into_iter().zip(case.recording.split::<3>()) {
        case.save(name, &part);
        case.run(&format!("perf script --show-mmap-events -F ip,brstack -i {name} > {name}.script"));
    }
    for inputs in ["--perf c --perf a --perf b", "--perfscript a.script --perfscript b.script --perfscript c.script"] {
        case.profile(&format!("--binary app {inputs}")).assert_same(&case.clean(""));
    }
}

#[test]
fn recordings_with_and_without_stacks_add_up() {
    let case = Case::new(BY_PROBE);
    let [with, without] = case.recording.split();
    case.save("with", &with);
    case.save("without", &without.without_stacks());
    let [first, second] = ["--perf with --perf without", "--perf without --perf with"]
        .map(|inputs| case.profile(&format!("--binary app {inputs} {RAW}")));
    first.assert_same(&second);
    case.assert_blocks_sum_to(&first, &case.clean(FLAT));
    assert!(first.call_paths().contains("main from_left shared"));
}

cases! { three_times_the_period_weighs_three_times_as_much:
    between_recordings("--perf dense --perf sparse");
    within_a_recording("--perf both");
    in_script_text("--ps both.txt");
    through_saved_counts("--counts both.counts");
}

fn three_times_the_period_weighs_three_times_as_much(inputs: &str) {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let [dense, mut sparse] =
        [true, false].map(|side| case.recording.filtered(|it| code.is_in("shared", it.ip) == side));
    case.save("dense", &dense);
    case.save("same", &sparse);
    sparse.events[0].period *= 3;
    case.save("sparse", &sparse);
    case.save("both", &with_event(&dense, sparse.events[0].clone(), &sparse));
    case.run("perf script -i both --show-mmap-events -F period,event,ip,brstack > both.txt");
    case.run("profgen --binary app --perf both --save-counts both.counts");
    let [weighed, repeated] = [inputs, "--perf dense --perf same --perf same --perf same"]
        .map(|inputs| case.profile(&format!("--binary app {inputs} {FLAT}")));
    // The unit of the counts is free; their proportions are not.
    let scale = repeated.sum(Aspect::Body) as f64 / weighed.sum(Aspect::Body) as f64;
    let counts = weighed.by_function();
    for (place, expected) in repeated.by_function() {
        let count = counts[&place] as f64 * scale;
        assert!((count - expected as f64).abs() <= 3.0 + expected as f64 / 200.0, "{place:?}: {count}, not {expected}");
    }
}

#[test]
fn code_that_only_samples_of_a_tiny_period_saw_has_still_run() {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let [brief, usual] = [true, false].map(|side| {
        case.recording.filtered(|it| it.branches.iter().any(|branch| code.is_in("descend", branch.0)) == side)
    });
    let both = with_event(&usual, Event { period: 1, ..usual.events[0].clone() }, &brief);
    let [weighed, even] = [case.ours(&both, FLAT), case.clean(FLAT)].map(|it| it.sum_in("descend", Aspect::Body));
    assert!(0 < weighed && weighed < even / 20, "{weighed} of {even}");
}

#[test]
fn samples_without_a_period_weigh_as_the_mean_of_those_beside_them() {
    let case = Case::new(BY_PROBE);
    let script = "perf script -i perf.data --show-mmap-events -F";
    case.run(&format!("({script} period,event,ip,brstack; {script} event,ip,brstack) > mixed.txt"));
    let [mixed, twice] = ["--ps mixed.txt", "--perf perf.data --perf perf.data"]
        .map(|inputs| case.profile(&format!("--binary app {inputs} {FLAT}")));
    mixed.assert_same(&twice);
}

#[test]
fn periods_of_samples_outside_the_binary_do_not_change_a_recordings_weight() {
    let case = Case::new(BY_PROBE);
    case.run("perf script -i perf.data --show-mmap-events -F period,event,ip,brstack > busy.txt");
    let event = case.run("awk '!/PERF_RECORD/ { $1 = \"\"; print; exit }' busy.txt");
    let idle = format!("{:10} {} ffffffff81000010 0xffffffff81000020/0xffffffff81000000/P/-/-/0\n", 1, event.trim());
    case.write("idle.txt", [case.read("busy.txt"), idle.repeat(5000).into_bytes()].concat());
    let [plain, with_idle] =
        ["busy", "idle"].map(|name| case.profile(&format!("--binary app --ps busy.txt --ps {name}.txt {FLAT}")));
    with_idle.assert_same(&plain);
}

#[test]
fn timer_samples_of_less_than_half_the_mean_period_count() {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let samples = |function: &str, period: u64| {
        let line = |address: u64| format!("{period:10} cycles:  {address:16x}\n");
        code.function(function).iter().map(|instruction| line(instruction.address)).collect::<String>()
    };
    case.run("perf script -i perf.data --show-mmap-events -F ip | grep MMAP > maps.txt");
    let text = [samples("shared", 1_000_000), samples("tiny", 300_000)].concat();
    case.write("timer.txt", [case.read("maps.txt"), text.into_bytes()].concat());
    let profile = case.profile("--binary app --ps timer.txt");
    let [shared, tiny] = ["shared", "tiny"].map(|name| profile.sum_in(name, Aspect::Head));
    assert!(tiny > shared / 10, "{}", profile.text);
}

fn with_event(recording: &Recording, event: Event, samples: &Recording) -> Recording {
    let mut both = recording.then(&samples.only_samples().edit_samples(|sample| sample.event = 1));
    both.events.push(event);
    both
}

#[test]
fn different_events_are_never_added() {
    let case = Case::new(BY_PROBE);
    let [taken, missed] = case.recording.split();
    let event = Event { name: "branch-misses", kind: 0, config: 5, ..taken.events[0].clone() };
    let both = with_event(&taken, event, &missed);
    case.ours(&both, "").assert_same(&case.ours(&taken, ""));
    case.ours(&both, "--event branch-misses").assert_same(&case.ours(&missed, ""));
    assert_eq!(case.sample_stats(&both, "")["unused"]["other_event"], missed.sample_count());
    assert!(case.messages("profgen --binary app --perf edited.data").contains("br_inst_retired.near_taken"));
    case.assert_error("profgen --binary app --perf edited.data --event nonsense", &["nonsense", "branch-misses"]);
}

#[test]
fn branch_samples_are_chosen_over_timer_samples() {
    let case = Case::new(BY_PROBE);
    case.assert_same_as_clean(&with_event(&case.recording, Event::timer(), &case.recording));
}

#[test]
fn a_hybrid_cpus_twin_events_add_up() {
    let case = Case::new(BY_PROBE);
    let [mut core, atom] = case.recording.split();
    core.events[0] = Event { name: "cpu_core/cycles/", kind: 0, config: 4 << 32, ..core.events[0].clone() };
    let twin = Event { name: "cpu_atom/cycles/", config: 8 << 32, ..core.events[0].clone() };
    case.assert_same_as_clean(&with_event(&core, twin, &atom));
}

#[test]
fn timer_and_branch_recordings_do_not_mix() {
    let case = Case::new(BY_PROBE);
    case.save("timer.data", &Recording { events: vec![Event::timer()], ..case.recording.clone() });
    case.assert_error("profgen --binary app --perf perf.data --perf timer.data", &["timer.data", "branch"]);
}

#[test]
fn call_stack_lbr_is_not_a_branch_history() {
    let case = Case::new(BY_PROBE);
    let mut recording = case.recording.clone();
    let (user, call_stack) = (1, 1 << 11);
    recording.events[0].branch_filter = user | call_stack;
    case.save("stacks.data", &recording);
    case.assert_error("profgen --binary app --perf stacks.data", &["stacks.data", "--call-graph"]);
}

cases! { cut_short:
    a_recording_cut_short(|_| {});
    a_recording_whose_size_was_never_written(|file| file[48..56].fill(0));
}

fn cut_short(damage: fn(&mut Vec<u8>)) {
    let case = Case::new(BY_PROBE);
    let [kept, _] = case.recording.split();
    let mut file = case.recording.to_file();
    let data_start = u64::from_le_bytes(file[40..48].try_into().unwrap()) as usize;
    file.truncate(data_start + kept.encoded_records().concat().len() + 100);
    damage(&mut file);
    case.write("cut.data", file);
    case.profile("--binary app --perf cut.data").assert_same(&case.ours(&kept, ""));
    let messages = case.messages("profgen --binary app --perf cut.data");
    assert!(messages.lines().any(|line| line.starts_with("warning: ") && line.contains("cut.data")), "{messages}");
}

cases! { events_across_files:
    different_misses_do_not_add_up("cache-misses", "branch-misses", false);
    different_raw_events_do_not_add_up("r1234", "r1235", false);
    conditional_and_taken_branches_do_not_add_up("br_inst_retired.cond", "br_inst_retired.near_taken", false);
    cycles_and_reference_cycles_do_not_add_up("cycles", "ref-cycles", false);
    modifiers_do_not_matter("cycles", "cycles:u", true);
    taken_branches_of_two_vendors_add_up("br_inst_retired.near_taken:uppp", "ex_ret_brn_tkn:u", true);
    raw_and_named_taken_branches_add_up("r20c4:u", "RETIRED_TAKEN_BRANCH_INSTRUCTIONS", true);
    raw_taken_branches_of_two_vendors_add_up("cpu/event=0xc4,umask=0x20/u", "r0c4", true);
}

fn events_across_files(first: &'static str, second: &'static str, add_up: bool) {
    let case = Case::new(BY_PROBE);
    for ((file, name), mut part) in [("a", first), ("b", second)].into_iter().zip(case.recording.split::<2>()) {
        part.events[0].name = name;
        case.save(file, &part);
    }
    case.run("profgen --binary app --perf a --save-counts a.counts");
    for arguments in ["--binary app --perf a --perf b", "--binary app --counts a.counts --perf b"] {
        if add_up {
            case.profile(arguments).assert_same(&case.clean(""));
        } else {
            case.assert_error(&format!("profgen {arguments}"), &["do not add up"]);
        }
    }
}

#[test]
fn the_summary_says_what_was_read() {
    let case = Case::new(BY_LINE);
    let messages = case.messages(&format!("{SCRIPT} -F ip | profgen --binary app --perfscript -"));
    assert!(messages.contains("from timer samples"), "{messages}");
    case.write("pipe.data", case.recording.to_pipe());
    let messages = case.messages("head -c 100001 pipe.data | profgen --binary app --perf -");
    assert!(messages.contains("standard input is cut short"), "{messages}");
}
