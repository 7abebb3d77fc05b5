//! Bad input gives exit status 1 and a message with the file and the cause, and harms no earlier output.

mod remedies;

use crate::support::{Aspect, BY_LINE, Case, FLAT, RAW};

const SAVE: &str = "profgen --binary app --perf perf.data --save-counts saved";
const UNSYMBOLIZED: &str = "profgen --binary app --perf perf.data --ignore-stack-samples --skip-symbolization -o raw";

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
    a_compressed_module("gzip -c app > work.ko.gz", "--binary work.ko.gz --perf perf.data", &["work.ko.gz", "decompress"]);
    no_section_headers("llvm-strip-22 --strip-sections app", "--binary app --perf perf.data", &["section headers", "--debug-binary"]);
    no_binary_that_ran("$CC twins.c -o one; $CC -Os twins.c -o two", "--binary one --binary two --perf perf.data", &["one", "/opt/app"]);
    a_renamed_binary_without_a_build_id("objcopy -R .note.gnu.build-id app renamed", "--binary renamed --perf perf.data", &["file name", "/opt/app"]);
    a_process_that_is_not_in_the_script("perf script --show-mmap-events -F ip,brstack > text", "--binary app --perfscript text --pid 5", &["--pid"]);
    branches_as_symbols("perf script --show-mmap-events -F ip,brstacksym > text", "--binary app --perfscript text", &["text", "ip,brstack`"]);
    a_process_among_counts(SAVE, "--binary app --counts saved --pid 5", &["--pid", "--save-counts"]);
    an_event_among_counts(SAVE, "--binary app --counts saved --event cycles", &["--event"]);
    another_programs_unsymbolized_profile(&format!("{UNSYMBOLIZED}; $CC $LINE -Os calls.c -o other"), "--binary other --up raw", &["raw", "other", "fit"]);
    unsymbolized_addresses_from_another_base(UNSYMBOLIZED, "--binary app --up raw --use-offset=0", &["raw", "--use-offset"]);
    another_programs_profile(
        &format!("profgen --binary app --perf perf.data {RAW} -o raw; $CC $LINE twins.c -o other"),
        "--binary other --llvm-sample-profile raw",
        &["raw", "other", "--use-context-cost-for-preinliner=0"],
    );
    statistics_onto_the_profile("", "--binary app --perf perf.data --stats ./old.prof", &["two outputs"]);
    statistics_onto_a_folder("mkdir folder", "--binary app --perf perf.data --stats folder", &["folder", "directory"]);
    statistics_onto_a_full_device("", "--binary app --perf perf.data --stats /dev/full", &["/dev/full"]);
    no_threads("", "--binary app --perf perf.data -j 0", &["from 1 to"]);
    too_many_threads("", "--binary app --perf perf.data -j 100000", &["from 1 to"]);
    several_files_after_one_option("", "--binary app --counts a b", &["`b`", "repeat --counts"]);
    several_files_after_an_alias("", "--binary app -perfdata=a b", &["`b`", "repeat --perfdata"]);
    a_recording_without_its_option("", "--binary app perf.data", &["`perf.data`", "with --perf"]);
    a_value_apart_from_its_switch("", "--binary app --perf perf.data --use-md5 1", &["write --use-md5=1"]);
    a_command_after_an_option("", "--binary app check", &["`profgen check` first"]);
    standard_input_twice("", "--binary app --perf - --perf - < perf.data", &["only once"]);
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
    case.assert_error("ulimit -f 0; profgen --binary app --perf perf.data", &["app.prof"]);
    assert_eq!(case.read("app.prof"), b"the old profile");
    assert_eq!(case.run("ls -A"), files);
}

#[test]
fn a_failed_run_leaves_no_new_folder() {
    let case = Case::new(BY_LINE);
    case.run("mkdir old; echo nonsense > bad.data");
    case.assert_error("profgen --binary app --perf bad.data -o old/new/deeper/", &["bad.data"]);
    case.assert_error("ulimit -f 0; profgen --binary app --perf perf.data -o old/new/deeper/", &["app.prof"]);
    assert_eq!(case.run("ls -A old"), "");
    case.run("profgen --binary app --perf perf.data -o old/new/deeper/; test -s old/new/deeper/app.prof");
}

cases! { kept:
    the_binary_is_not_replaced("", "--perf perf.data -o ./app", "app");
    the_recording_is_not_replaced("", "--perf perf.data -o ./perf.data", "perf.data");
    standard_input_is_not_replaced("", "--perf - -o perf.data < perf.data", "perf.data");
    counts_are_not_replaced_by_a_profile(SAVE, "--counts saved -o saved", "saved");
    counts_are_not_replaced_by_statistics(SAVE, "--counts saved --save-counts sum --stats saved", "saved");
    counts_that_are_no_input_are_not_replaced(SAVE, "--perf perf.data -o saved", "saved");
    an_argument_file_is_not_replaced("echo --perf perf.data > words", "@words -o words", "words");
    an_unsymbolized_profile_is_not_replaced(UNSYMBOLIZED, "--unsymbolized-profile raw -o raw", "raw");
    a_linked_debug_file_is_not_replaced("cp app whole; objcopy -g --add-gnu-debuglink=whole app", "--perf perf.data -o whole", "whole");
}

fn kept(prepare: &str, arguments: &str, input: &str) {
    let case = Case::new(BY_LINE);
    case.run(prepare);
    let before = case.read(input);
    case.assert_error(&format!("profgen --binary app {arguments}"), &[input, "overwritten"]);
    assert!(case.read(input) == before);
}

#[test]
fn counts_and_profiles_are_updated_in_place() {
    let case = Case::new(BY_LINE);
    case.run(&format!("{SAVE}; {SAVE}; {SAVE} --counts ./saved; profgen --binary app --perf perf.data {RAW} -o raw"));
    case.profile("--binary app --counts saved").assert_same(&case.clean("--perf perf.data"));
    case.run(
        "profgen --binary app --llvm-sample-profile raw -o new; profgen --binary app --llvm-sample-profile raw -o raw",
    );
    assert!(case.read("raw") == case.read("new"));
}

#[test]
fn two_new_outputs_cannot_share_a_path() {
    let case = Case::new(BY_LINE);
    for outputs in ["-o new --stats ./new", "-o - --stats -", "--stats app.prof"] {
        case.assert_error(&format!("profgen --binary app --perf perf.data {outputs}"), &["two outputs"]);
    }
}

#[test]
fn a_trace_that_would_go_unread() {
    let case = Case::new(BY_LINE);
    let option = "--data-access-perftrace";
    case.assert_error(&format!("{SAVE} {option} calls.c"), &[option, "cannot be used"]);
    // llvm-profgen accepts this pair, so scripts may pass it.
    case.write("trace", "0 0x1 [0x40]: PERF_RECORD_SAMPLE(IP, 0x4002): 1/1: 0x10 period: 1 addr: 0x20\n");
    assert!(case.messages(&format!("{UNSYMBOLIZED} {option} trace")).contains("perftrace has no effect"));
}

#[test]
fn a_subcommand_ignores_no_option() {
    let case = Case::new(BY_LINE);
    case.write("a", "f:1:1\n 1: 1\n");
    case.assert_error("profgen merge --profile-isfs a a -o sum", &["--profile-isfs", "profgen merge"]);
    case.assert_error("profgen --sample-profile-typo=1 explain main --binary app --perf perf.data", &["typo"]);
}

#[test]
fn subcommands_name_the_file_and_the_remedy() {
    let case = Case::new(BY_LINE);
    case.write("a", "f:1:1\n 1: 1\n");
    for command in ["report a", "graph a", "completions bash", "--binary app --show-disassembly-only"] {
        case.assert_error(&format!("profgen {command} > /dev/full"), &["standard output", "make room"]);
    }
    case.assert_error("profgen merge a -o /proc/x", &["/proc/x", "takes no new files"]);
    for command in ["merge @words -o words", "report @words --html words"] {
        case.assert_error(&format!("echo a > words; profgen {command}"), &["words is an input"]);
    }
    case.run("profgen --binary app --perf perf.data --format=gcc --gcov-version 2 -o afdo");
    case.assert_error("profgen merge afdo --format=text -o text", &["made for GCC", "with --format=extbinary"]);
}
