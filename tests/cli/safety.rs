//! Whatever happens during a run, the old output stays intact and nothing is left behind.

use crate::support::{BY_LINE, Case};

const RUN: &str = "profgen --binary app --perf perf.data";

/// Runs `commands` beside an old profile and a named pipe, and requires the folder to be as before.
fn leaves_no_trace(commands: impl FnOnce(&Case)) {
    let case = Case::new(BY_LINE);
    case.write("app.prof", "the old profile");
    let files = case.run("mkfifo pipe; ls -A");
    commands(&case);
    assert_eq!(case.read("app.prof"), b"the old profile");
    assert_eq!(case.run("ls -A"), files);
}

cases! { stopped:
    interrupted("INT", 130);
    terminated("TERM", 143);
    killed("KILL", 137);
}

/// Nobody reads the statistics, so the run waits with its profile written but not yet in place.
fn stopped(signal: &str, status: u8) {
    leaves_no_trace(|case| {
        let reported = case.run(&format!(
            "env --default-signal=INT {RUN} --stats pipe &
            for _ in $(seq 200); do [[ $(ls -l /proc/$!/fd) != *'(deleted)'* ]] || break; sleep 0.02; done
            kill -{signal} $!
            wait $! || echo $?"
        ));
        assert_eq!(reported, format!("{status}\n"));
    });
}

cases! { changed:
    a_binary_that_shrinks("truncate -s 0 app", &["app", "shrank"]);
    a_binary_that_is_rewritten("sleep 0.02; dd if=app of=app conv=notrunc status=none", &["app", "changed"]);
}

/// The binary is mapped before the recording is opened, and opening a pipe waits for both ends.
fn while_mapped(change: &str) -> String {
    format!("profgen --binary app --perf pipe & exec 3> pipe; {change}; cat perf.data >&3; exec 3>&-; wait $!")
}

fn changed(change: &str, words: &[&str]) {
    leaves_no_trace(|case| case.assert_error(&while_mapped(change), words));
}

#[test]
fn a_binary_that_a_linker_replaces_is_still_read() {
    let case = Case::new(BY_LINE);
    case.run(&format!("{RUN} -o expected; mkfifo pipe"));
    case.run(&while_mapped("rm app; echo new > app"));
    assert!(case.read("app.prof") == case.read("expected"));
}

cases! { precious:
    a_recording_that_is_no_input("cp perf.data other.data", "other.data");
    a_part_of_a_recording_directory("mkdir threads; cp perf.data threads/data; echo records > threads/data.3", "threads/data.3");
    a_link_to_the_recording("ln -s perf.data link", "link");
}

fn precious(prepare: &str, output: &str) {
    let case = Case::new(BY_LINE);
    case.run(prepare);
    let before = case.read(output);
    case.assert_error(&format!("{RUN} -o {output}"), &[output, "overwritten"]);
    assert!(case.read(output) == before);
}

cases! { written:
    to_standard_output("-o - > out");
    to_standard_output_by_name("-o /dev/stdout > out");
    to_a_named_pipe("-o pipe & cat pipe > out; wait $!");
    through_a_dangling_link("-o link; test -L link");
    over_a_file_by_way_of_proc("-o out --format=text; profgen merge expected -o /proc/self/cwd/out");
    to_a_new_file_by_way_of_proc("-o /proc/self/cwd/out");
    to_a_descriptor("-o /dev/fd/3 3>&1 | cat > out");
    beside_a_device("-o out --stats /dev/null");
}

fn written(rest: &str) {
    let case = Case::new(BY_LINE);
    case.run(&format!("mkfifo pipe; ln -s out link; {RUN} -o expected; {RUN} -o /dev/null; {RUN} {rest}"));
    assert!(case.read("out") == case.read("expected"));
}

#[test]
fn a_log_that_the_shell_holds_open_is_added_to() {
    let log = Case::new(BY_LINE).run(&format!("echo earlier > log; {RUN} --stats /dev/stderr 2>> log; cat log"));
    assert!(log.starts_with("earlier\n{") && log.contains("wrote"), "{log}");
}

#[test]
fn permissions_are_those_of_the_old_file_or_the_umask() {
    let case = Case::new(BY_LINE);
    let modes =
        case.run(&format!("umask 027; {RUN}; stat -c %a app.prof; chmod 604 app.prof; {RUN}; stat -c %a app.prof"));
    assert_eq!(modes, "640\n604\n");
}

#[test]
fn paths_need_not_be_utf_8() {
    Case::new(BY_LINE).run(&format!(
        r#"{RUN} -o expected; odd=$'caf\xe9'; mkdir "$odd"
        objcopy --only-keep-debug app "$odd/$odd.debug"; objcopy -g --add-gnu-debuglink="$odd/$odd.debug" app "$odd/$odd"
        mv perf.data "$odd.data"
        profgen inspect --json "$odd.data"
        profgen --binary "$odd/$odd" --perf="$odd.data" --stats "$odd.json"; cmp "$odd.prof" expected
        profgen -binary="$odd/$odd" -perfdata "$odd.data" --save-counts "$odd.counts"
        printf '%s\n' "--binary=$odd/$odd" "--counts=$odd.counts" > "$odd.arguments"
        profgen "@$odd.arguments" -o "$odd/"; cmp "$odd/$odd.prof" expected"#
    ));
}
