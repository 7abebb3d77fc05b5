//! Each test provokes a message, does what it says, and requires that to work.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT};

const JOB: &str = "profgen --binary app --perf perf.data";
/// The program has probes and its library has lines, so that they cannot share a profile.
const WITH_LIBRARY: &str = "$CC $LINE -Dmain=work -fPIC -shared -Wl,-Bsymbolic calls.c -o libwork.so
    $CC $PROBE relay.c ./libwork.so -o app";

/// The part of `text` between `start` and the next `end`.
#[track_caller]
fn part<'t>(text: &'t str, start: &str, end: &str) -> &'t str {
    let rest = text.split_once(start).unwrap_or_else(|| panic!("no `{start}` in: {text}")).1;
    rest.split(end).next().unwrap()
}

cases! { follow:
    create_the_directory("", "JOB -o new/a.prof", "create it first", "mkdir new; JOB -o new/a.prof");
    name_a_file_for_a_report("", "JOB --binary twin -o each/ --report r.txt", "give -o a file", "JOB --binary twin -o a.prof --report r.txt");
    rename_a_binary("mkdir other; cp twin other/app", "JOB --binary other/app -o each/", "rename one, or give -o a file", "JOB --binary twin -o each/; cp each/app.prof a.prof");
    give_a_binary_once("cp app copy", "JOB --binary copy", "give it once", "JOB -o a.prof");
    choose_the_process_when_counting("JOB --save-counts c", "profgen --binary app --counts c --pid 1", "use it with --save-counts", "JOB --pid PID --save-counts c; profgen --binary app --counts c -o a.prof");
    give_the_debug_file("objcopy --only-keep-debug app app.debug; strip app", "JOB", "--debug-binary", "JOB --debug-binary app.debug -o a.prof");
    give_one_binary_its_debug_file("objcopy --only-keep-debug app app.debug; strip app", "JOB --binary twin", "one binary at a time", "JOB --debug-binary app.debug -o a.prof");
    use_a_debug_directory("mkdir d; objcopy --only-keep-debug app d/app.debug; objcopy -S --add-gnu-debuglink=d/app.debug app", "JOB --binary twin --debug-binary d/app.debug", "use --debug-dir", "JOB --binary twin --debug-dir d -o a.prof");
    count_without_stacks("mkdir bare; strip app -o bare/app", "profgen --binary bare/app --perf perf.data --save-counts c", "add --ignore-stack-samples", "profgen --binary bare/app --perf perf.data --save-counts c --ignore-stack-samples; profgen --binary app --counts c -o a.prof");
    put_the_package_beside("$CC $LINE -gsplit-dwarf -c calls.c; $CC calls.o -o app; $RECORD -- ./app; llvm-dwp-22 calls.dwo -o p.dwp; rm calls.dwo", "JOB", "put app.dwp beside", "mv p.dwp app.dwp; JOB -o a.prof");
    keep_the_mmap_records("perf script -F ip,brstack > t", "profgen --binary app --perfscript t", "--show-mmap-events", "perf script -F ip,brstack --show-mmap-events > t; profgen --binary app --perfscript t -o a.prof");
    give_the_recorded_program("", "profgen --binary twin --perf perf.data", "they are in /opt/app", "JOB -o a.prof");
    measure_in_records("JOB --csspgo-preinliner=0 --gen-cs-nested-profile=0 -o raw", "profgen --binary twin --llvm-sample-profile raw", "--use-context-cost-for-preinliner=0", "profgen --binary twin --llvm-sample-profile raw --use-context-cost-for-preinliner=0 -o a.prof");
    do_not_trim("", "JOB --ignore-stack-samples --trim-cold-profile --profile-summary-cold-count=999999999", "leave out --trim-cold-profile", "JOB --ignore-stack-samples --profile-summary-cold-count=999999999 -o a.prof");
    nest_contexts("JOB --csspgo-preinliner=0 --gen-cs-nested-profile=0 -o raw; JOB", "profgen merge raw app.prof -o a.prof", "add --nest", "profgen merge raw app.prof --nest -o a.prof");
    keep_hashes_in_extbinary("JOB --use-md5", "profgen merge app.prof --format=text -o a.prof", "use --format=extbinary", "profgen merge app.prof --format=extbinary -o a.prof");
    put_the_command_first("JOB", "profgen --format=text merge app.prof -o a.prof", "write `profgen merge` first", "profgen merge --format=text app.prof -o a.prof");
    choose_one_way_to_inline("", "JOB --csspgo-preinliner=0 --inline-policy=llvm", "give only one", "JOB --inline-policy=llvm -o a.prof");
}

/// `mistake` fails and names the `remedy`, and `followed` then makes `a.prof`. `twin` is another program.
fn follow(setup: &str, mistake: &str, remedy: &str, followed: &str) {
    let case = Case::new(&format!("{BY_LINE}; $CC $LINE twins.c -o twin"));
    let spelled = |commands: &str| commands.replace("JOB", JOB).replace("PID", &case.recording.pid().to_string());
    case.run(&spelled(setup));
    case.assert_error(&spelled(mistake), &[remedy]);
    case.run(&format!("{}; test -s a.prof -o -s new/a.prof", spelled(followed)));
}

/// The case, with a recording that has the library where it now is.
fn with_library() -> Case {
    let case = Case::new(WITH_LIBRARY);
    let here = case.path("libwork.so").display().to_string();
    let moved = case.recording.edit_mappings(|mapping| {
        if mapping.path.ends_with("libwork.so") {
            mapping.path.clone_from(&here);
        }
    });
    case.save("perf.data", &moved);
    case
}

#[test]
fn a_busy_library_gets_a_command_that_works() {
    let case = with_library();
    case.run("$CC $PROBE twins.c -o twin");
    for (more, given) in [("", "binary"), ("--binary twin", "binaries")] {
        let messages = case.messages(&format!("{JOB} {more}"));
        assert_eq!(messages.matches(&format!("outside the {given}, most in /")).count(), 1, "{messages}");
        case.run(&format!("rm -f libwork.so.prof; {}", part(&messages, "run `", "`")));
        assert!(case.load("libwork.so.prof").sum_in("shared", Aspect::Body) > 0);
    }
    case.assert_error(&format!("{JOB} --binary libwork.so"), &["give -o a directory"]);
    let messages = case.messages(&format!("{JOB} --binary libwork.so -o each/"));
    assert!(!messages.contains("outside the"), "{messages}");
}

#[test]
fn a_library_without_debug_info_is_not_advised() {
    let case = with_library();
    let messages = case.messages(&format!("strip -g libwork.so; {JOB}"));
    assert!(messages.contains("libwork.so, which has no debug info") && !messages.contains("--binary"), "{messages}");
}

#[test]
fn a_binary_with_a_sliver_of_the_samples_gets_no_warnings() {
    let case = Case::new(&format!("{BY_LINE}; $CC $LINE twins.c -o launcher"));
    case.run("lbr-record -g --period 307 --limit 19 --recorded-path /opt/launcher -o start.data -- ./launcher");
    let options = "--profile-density-threshold 100000";
    assert!(case.messages(&format!("profgen --binary launcher --perf start.data {options}")).contains("is thin"));
    let messages = case.messages(&format!("{JOB} --binary launcher --perf start.data {options}"));
    let (program, launcher) = messages.split_once("launcher: ").unwrap();
    assert!(program.contains("is thin") && !launcher.contains("warning"), "{messages}");
}

#[test]
fn as_many_samples_as_advised_are_enough() {
    let case = Case::new(BY_PROBE);
    let density = case.stats(&format!("--binary app --perf perf.data {FLAT}"))["binaries"][0]["density"].as_f64();
    for factor in [1.001, 1.04, 2.94] {
        let threshold = factor * density.unwrap();
        let job = format!("profgen --binary app {FLAT} --profile-density-threshold {threshold}");
        let messages = case.messages(&format!("{job} --perf perf.data"));
        let advised: f64 = part(&messages, "record at least ", " times").parse().unwrap();
        assert!(factor <= advised && advised <= factor + 0.1, "{messages}");
        let more = "--perf perf.data ".repeat(advised.ceil() as usize);
        assert!(!case.messages(&format!("{job} {more}")).contains("thin"));
    }
    case.write("a.prof", "f:499:1\n 1: 499\n");
    assert!(case.run("profgen check a.prof --min-density 500 || true").contains("at least 1.1 times"));
}

#[test]
fn the_budget_that_an_error_names_is_enough() {
    let case = Case::new(BY_LINE);
    for format in ["extbinary", "binary", "text"] {
        let job = format!("{JOB} {FLAT} --format={format} --max-size");
        let messages = case.messages(&format!("{job} 20 || true"));
        case.run(&format!("{job} {}", part(&messages, "takes ", ";")));
    }
}

#[test]
fn notes_spell_names_as_the_source_does() {
    let source = "namespace ns { void spin(int n) { for (volatile int i = 0; i < n; i = i + 1); } }";
    let main = "namespace ns { void spin(int); } int main() { for (int i = 0; i < 99999; i++) ns::spin(9); }";
    let case = Case::new(&format!(
        "echo '{source}' > a.cpp; echo '{main}' > b.cpp; $CC -g0 -c a.cpp; $CC $LINE b.cpp a.o -o app"
    ));
    let messages = case.messages(JOB);
    assert!(messages.contains("most is in ns::spin(int)"), "{messages}");
}
