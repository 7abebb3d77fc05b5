//! The same samples, taken in other processes and at other addresses, give the same profile.

use crate::support::{BY_PROBE, Case, FLAT, Mapping, RAW, Record, Recording};

const FAR: u64 = 0x10_0000_0000;

cases! { same_as_clean:
    processes_at_different_addresses(|whole| {
        let parts = whole.split::<40>();
        let processes: Vec<_> = (1..).zip(&parts).map(|(n, part)| part.as_process(n + 10).moved(u64::from(n) * FAR)).collect();
        let mappings = processes.iter().map(Recording::without_samples);
        mappings.chain(processes.iter().map(Recording::only_samples)).reduce(|all, next| all.then(&next)).unwrap()
    });
    forks_without_mappings_of_their_own(|whole| {
        let [parent, child, grandchild] = whole.split();
        parent
            .with([Record::Fork { pid: 11, parent: whole.pid() }, Record::Exit { pid: whole.pid() }])
            .then(&child.only_samples().as_process(11))
            .with([Record::Fork { pid: 12, parent: 11 }])
            .then(&grandchild.only_samples().as_process(12))
    });
    a_fork_keeps_its_mappings_when_the_parent_execs(|whole| {
        let [parent, child] = whole.split();
        let forked = whole.without_samples().with([Record::Fork { pid: 11, parent: whole.pid() }]);
        forked.then(&parent.moved(FAR)).then(&child.only_samples().as_process(11))
    });
    exec_at_another_address(|whole| {
        let [before, after] = whole.split();
        before.then(&after.moved(FAR))
    });
    exec_forgets_the_old_mappings(|whole| {
        whole.with([Record::Exec { pid: whole.pid() }]).then(&whole.only_samples())
    });
    another_program_at_the_same_address(|whole| {
        let other = whole.edit_mappings(|mapping| mapping.path = "/opt/other".into());
        other.then(whole).then(&other)
    });
    a_reused_pid_inherits_nothing_from_its_namesake(|whole| {
        let reborn = [Record::Exit { pid: whole.pid() }, Record::Fork { pid: whole.pid(), parent: 1 }];
        whole.with(reborn).then(&whole.only_samples())
    });
    a_library_is_unloaded_and_loaded_elsewhere(|whole| {
        let [before, after] = whole.split();
        let after = after.moved(FAR);
        let replacement = Mapping { path: "/opt/libother.so".into(), ..whole.mapping("app") };
        let reloaded = before.with([Record::Map(replacement)]).then(&whole.only_samples());
        reloaded.with([Record::Map(after.mapping("app"))]).then(&after.only_samples())
    });
    a_library_is_loaded_again_over_a_part_of_itself(|whole| {
        let [before, after] = whole.split();
        let after = after.moved(0x100_u64.wrapping_neg());
        // It ends within the old mapping's code, which so stays in part.
        let app = after.mapping("app");
        let length = after.samples().map(|sample| sample.ip - app.start).filter(|&offset| offset < app.length).max();
        before.with([Record::Map(Mapping { length: length.unwrap(), ..app })]).then(&after.only_samples())
    });
    a_process_with_thousands_of_mappings(|whole| {
        let code = Mapping { path: "//anon".into(), length: 0x1000, ..whole.mapping("app") };
        let pages = (0..3000).map(|page| Record::Map(Mapping { start: FAR + page * 0x2000, ..code.clone() }));
        whole.without_samples().with(pages).then(&whole.only_samples())
    });
    a_system_wide_recording(|whole| {
        let other = whole.as_process(77).edit_mappings(|mapping| mapping.path = "/usr/bin/other".into());
        let idle = whole.only_samples().as_process(0).moved(0xffff_ff00_0000_0000);
        whole.without_samples().then(&other).then(&idle).then(&whole.only_samples())
    });
}

fn same_as_clean(edit: fn(&Recording) -> Recording) {
    let case = Case::new(BY_PROBE);
    case.assert_same_as_clean(&edit(&case.recording));
}

#[test]
fn records_out_of_time_order() {
    let case = Case::new(BY_PROBE);
    let [before, after] = case.recording.split();
    // The new program lies one page higher, so a sample read under the wrong mapping goes astray.
    let recording = before.then(&after.moved(0x1000));
    let mut records = recording.encoded_records();
    fastrand::Rng::with_seed(1).shuffle(&mut records);
    case.write("shuffled.data", recording.file_of(&records));
    case.profile(&format!("--binary app --perf shuffled.data {RAW}")).assert_same(&case.clean(RAW));
}

#[test]
fn pid_selects_samples_in_recordings_and_in_scripts() {
    let case = Case::new(BY_PROBE);
    let [wanted, other] = case.recording.split();
    let expected = case.ours(&wanted, FLAT);
    let both = wanted.as_process(11).then(&other.as_process(12));
    case.ours(&both, "--pid 11 --ignore-stack-samples").assert_same(&expected);
    assert_eq!(case.sample_stats(&both, "--pid 11")["unused"]["other_process"], other.sample_count());
    case.run("perf script --show-mmap-events -F pid,ip,brstack -i edited.data > script");
    case.profile("--binary app --perfscript script --pid 11 --ignore-stack-samples").assert_same(&expected);
}

#[test]
fn script_text_without_pids_may_hold_hundreds_of_processes() {
    let case = Case::new(BY_PROBE);
    let mut all = Recording { records: Vec::new(), ..case.recording.clone() };
    for (run, part) in (0..).zip(case.recording.split::<200>()) {
        all.records.extend(part.as_process(100 + run).moved(u64::from(run) << 32).records);
    }
    case.save("all.data", &all);
    case.run("perf script -i all.data --show-mmap-events -F ip,brstack > all.txt");
    assert!(case.run("grep -c MMAP all.txt").trim().parse::<u32>().unwrap() > 500);
    for options in [FLAT, RAW] {
        case.profile(&format!("--binary app --perfscript all.txt {options}")).assert_same(&case.clean(options));
    }
}
