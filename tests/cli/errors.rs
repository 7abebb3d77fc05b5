//! Bad input gives exit status 1 and a message with the file and the cause, and harms no earlier output.

use crate::support::{Aspect, BY_LINE, Case, FLAT};

cases! { refused:
    a_missing_binary("", "--binary nothing --perf perf.data", &["nothing", "no such file"]);
    a_missing_recording("", "--binary app --perf nothing", &["nothing", "no such file"]);
    a_missing_script("", "--binary app --perfscript nothing", &["nothing", "no such file"]);
    a_missing_profile("", "--binary app --llvm-sample-profile nothing", &["nothing", "no such file"]);
    a_folder_for_a_binary("mkdir folder", "--binary folder --perf perf.data", &["folder"]);
    a_folder_without_a_recording("mkdir folder", "--binary app --perf folder", &["folder"]);
    source_code_for_a_binary("", "--binary calls.c --perf perf.data", &["calls.c", "ELF"]);
    swapped_arguments("", "--binary perf.data --perf app", &["perf.data"]);
    a_binary_for_a_recording("cp app program", "--binary app --perf program", &["program", "--binary"]);
    a_script_for_a_recording("perf script -F ip,brstack > text", "--binary app --perf text", &["text", "--perfscript"]);
    a_recording_for_a_script("", "--binary app --perfscript perf.data", &["perf.data", "--perf"]);
    source_code_for_a_profile("", "--binary app --llvm-sample-profile calls.c", &["calls.c"]);
    source_code_for_counts("", "--binary app --counts calls.c", &["calls.c"]);
    an_empty_recording("touch blank", "--binary app --perf blank", &["blank"]);
    an_empty_script("touch blank", "--binary app --perfscript blank", &["blank"]);
    an_empty_unsymbolized_profile("touch blank", "--binary app --unsymbolized-profile blank", &["blank"]);
    half_a_header("head -c 50 perf.data > half", "--binary app --perf half", &["half"]);
    half_a_binary("head -c 5000 app > half", "--binary half --perf perf.data", &["half"]);
    a_debug_file_for_a_binary("objcopy --only-keep-debug app app.debug", "--binary app.debug --perf perf.data", &["app.debug"]);
    no_debug_info("strip --strip-debug app", "--binary app --perf perf.data", &["debug info", "-g"]);
    no_symbols_and_no_debug_info("strip app", "--binary app --perf perf.data", &["debug info", "--debug-binary"]);
    a_binary_that_never_ran("$CC twins.c -o twins", "--binary twins --perf perf.data", &["twins", "/opt/app"]);
    a_process_that_never_ran("", "--binary app --perf perf.data --pid 1", &["pid"]);
    no_input("", "--binary app", &["--perf"]);
    no_binary("", "--perf perf.data", &["--binary"]);
    an_unknown_option("", "--binary app --perf perf.data --sort-profiled-scc", &["sort-profiled-scc"]);
    contexts_in_the_raw_binary_format("", "--binary app --perf perf.data --format=binary --gen-cs-nested-profile=0", &["extbinary"]);
}

fn refused(prepare: &str, arguments: &str, words: &[&str]) {
    let case = Case::new(BY_LINE);
    case.write("old.prof", "the old profile");
    let files = case.run(&format!("{prepare}\nls -A"));
    case.assert_error(&format!("profgen {arguments} -o old.prof"), words);
    assert_eq!(case.read("old.prof"), b"the old profile");
    assert_eq!(case.run("ls -A"), files);
}

#[test]
fn a_recording_without_samples() {
    let case = Case::new(BY_LINE);
    case.save("idle.data", &case.recording.without_samples());
    case.assert_error("profgen --binary app --perf idle.data", &["idle.data", "samples"]);
}

#[test]
fn almost_no_sampled_code_has_debug_info() {
    let case = Case::new("$CC -g0 -Dmain=work -c calls.c; $CC $LINE relay.c calls.o -o app");
    let code = case.code();
    let mut allowed = 2;
    let recording = case.recording.filtered(|sample| {
        !code.is_in("main", sample.ip) || {
            allowed -= 1;
            allowed >= 0
        }
    });
    case.save("edited.data", &recording);
    case.assert_error("profgen --binary app --perf edited.data", &["debug info", "-g"]);
}

#[test]
fn some_hot_code_without_debug_info_is_only_reported() {
    let case = Case::new("$CC -g0 -c relay.c; $CC $LINE -Dmain=work calls.c relay.o -o app");
    assert!(case.clean(FLAT).sum_in("shared", Aspect::Body) > 0);
    let messages = case.messages("profgen --binary app --perf perf.data");
    assert!(messages.contains("debug info"), "{messages}");
}

#[test]
fn an_output_folder_that_does_not_exist() {
    Case::new(BY_LINE).assert_error("profgen --binary app --perf perf.data -o nowhere/app.prof", &["nowhere"]);
}

#[test]
fn a_failed_write_leaves_the_old_profile() {
    let case = Case::new(BY_LINE);
    case.write("app.prof", "the old profile");
    let files = case.run("ls -A");
    case.assert_error("trap '' XFSZ; ulimit -f 0; profgen --binary app --perf perf.data", &["app.prof"]);
    assert_eq!(case.read("app.prof"), b"the old profile");
    assert_eq!(case.run("ls -A"), files);
}

#[test]
fn the_output_never_replaces_an_input() {
    let case = Case::new(BY_LINE);
    for input in ["app", "perf.data"] {
        let before = case.read(input);
        case.assert_error(&format!("profgen --binary app --perf perf.data -o ./{input}"), &[input]);
        assert!(case.read(input) == before);
    }
}
