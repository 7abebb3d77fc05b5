//! Debug info that is elsewhere, packed, or from another compiler.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, RAW};

const STRIP: &str = "objcopy --only-keep-debug app app.debug; strip app";
const LINK: &str = "objcopy --add-gnu-debuglink=app.debug app";
const GCC: &str = "$GCC calls.c -o app";

cases! { repacked:
    stripped_with_debug_binary(BY_LINE, STRIP, "--debug-binary app.debug");
    stripped_probes_with_debug_binary(BY_PROBE, STRIP, "--debug-binary app.debug");
    stripped_with_the_unstripped_file(BY_LINE, "cp app whole; strip app", "--debug-binary whole");
    without_section_headers(BY_LINE, "objcopy --only-keep-debug app app.debug; llvm-strip-22 --strip-sections app", "--debug-binary app.debug");
    probes_without_section_headers(BY_PROBE, "cp app whole; llvm-strip-22 --strip-sections app", "--debug-binary whole");
    debuglink_beside_the_binary(BY_LINE, &format!("{STRIP}; {LINK}"), "");
    debuglink_in_the_debug_folder(BY_LINE, &format!("{STRIP}; {LINK}; mkdir .debug; mv app.debug .debug"), "");
    build_id_folder(
        BY_LINE,
        &format!(r"{STRIP}; to=debug/.build-id/$(readelf -n app | sed -nE 's|.*Build ID: (..)(.*)|\1/\2|p').debug; install -D app.debug $to; rm app.debug"),
        "--debug-dir nowhere --debug-dir debug",
    );
    zlib_sections(BY_LINE, "objcopy --compress-debug-sections=zlib app", "");
    old_style_zlib_sections(BY_LINE, "objcopy --compress-debug-sections=zlib-gnu app", "");
    zstd_sections(BY_LINE, "objcopy --compress-debug-sections=zstd app", "");
    without_address_ranges(GCC, "objcopy --remove-section=.debug_aranges app", "");
    shrunk_by_dwz(GCC, "dwz app", "");
    shared_with_a_sibling_by_dwz(GCC, "cp app sibling; dwz -m common.debug app sibling; test -f common.debug", "");
    shared_as_dwarf_5_says(GCC, "cp app sibling; dwz -5 -m common.debug app sibling; test -f common.debug", "");
}

fn repacked(build: &str, repack: &str, options: &str) {
    let case = Case::new(build);
    let clean = [FLAT, RAW].map(|mode| case.clean(mode));
    case.run(repack);
    for (mode, clean) in [FLAT, RAW].iter().zip(&clean) {
        case.clean(&format!("{mode} {options}")).assert_same(clean);
    }
}

cases! { same_code:
    split_dwarf_5("$CC $LINE -gsplit-dwarf -c calls.c; $CC calls.o -o app", BY_LINE);
    split_dwarf_4("$CC $LINE -gdwarf-4 -gsplit-dwarf -c calls.c; $CC calls.o -o app", BY_LINE);
    split_dwarf_with_probes("$CC $PROBE -gsplit-dwarf -c calls.c; $CC calls.o -o app", BY_PROBE);
    split_dwarf_from_gcc("$GCC -gsplit-dwarf -c calls.c; $GCC calls.o -o app", GCC);
    a_dwarf_package("$CC $LINE -gsplit-dwarf -c calls.c; $CC calls.o -o app; llvm-dwp-22 -e app -o app.dwp; rm calls.dwo", BY_LINE);
    a_dwarf_4_package("$CC $LINE -gdwarf-4 -gsplit-dwarf -c calls.c; $CC calls.o -o app; llvm-dwp-22 -e app -o app.dwp; rm calls.dwo", BY_LINE);
    dwarf_64("$CC $LINE -gdwarf64 calls.c -o app", BY_LINE);
    mixed_dwarf_versions(
        "$CC $LINE -gdwarf-4 -c relay.c; $CC $LINE -gdwarf-5 -Dmain=work calls.c relay.o -o app",
        "$CC $LINE -c relay.c; $CC $LINE -Dmain=work calls.c relay.o -o app",
    );
}

/// Debug options leave the code alone, so the plain build's samples fit both.
fn same_code(build: &str, plain_build: &str) {
    let (case, plain) = (Case::new(build), Case::new(plain_build));
    let (here, there) = (case.code().instructions[0].address, plain.code().instructions[0].address);
    assert_eq!(here, there);
    for mode in [FLAT, RAW] {
        case.ours(&plain.recording.without_build_ids(), mode).assert_same(&plain.clean(mode));
    }
}

#[test]
fn a_package_can_be_named() {
    let case = Case::new(
        "$CC $LINE -gsplit-dwarf -c calls.c; $CC calls.o -o app; llvm-dwp-22 -e app -o elsewhere.dwp; rm calls.dwo",
    );
    assert!(case.clean("--dwp elsewhere.dwp --ignore-stack-samples").sum_in("mix", Aspect::Body) > 0);
    case.assert_error("profgen --binary app --perf perf.data", &["calls.dwo"]);
    case.assert_error("profgen --binary app --perf perf.data --dwp missing.dwp", &["missing.dwp"]);
}

#[test]
fn a_missing_dwo_of_code_that_never_ran_is_no_error() {
    let case = Case::new(
        "$CC $LINE -gsplit-dwarf -Dmain=unused -Dwork=main -c relay.c; $CC $LINE calls.c relay.o -o app; rm relay.dwo",
    );
    assert!(case.clean(FLAT).sum_in("shared", Aspect::Body) > 0);
}

#[test]
fn a_missing_debug_file_is_named() {
    let case = Case::new(BY_LINE);
    case.run(&format!("{STRIP}; {LINK}; rm app.debug"));
    case.assert_error("profgen --binary app --perf perf.data", &["app.debug"]);
}

#[test]
fn a_missing_dwz_file_is_named() {
    let case = Case::new(GCC);
    case.run("cp app sibling; dwz -m common.debug app sibling; rm common.debug");
    case.assert_error("profgen --binary app --perf perf.data", &["common.debug"]);
}

#[test]
fn the_debug_file_of_another_build_is_refused() {
    let case = Case::new(BY_LINE);
    case.run("$CC -Os calls.c -o other; strip app");
    case.assert_error("profgen --binary app --perf perf.data --debug-binary other", &["other", "build"]);
}

cases! { without_build_id:
    a_debug_file_is_told_by_its_checksum(&format!("strip app; {LINK}"), "app.debug", "renamed.debug");
    an_original_is_told_by_its_code(&format!("strip app; {LINK}"), "whole", "edited");
    an_original_is_told_without_a_debuglink("strip app", "whole", "edited");
    an_original_is_told_without_section_headers("llvm-strip-22 --strip-sections app", "whole", "edited");
    a_debug_file_is_told_by_its_layout("strip app", "app.debug", "smaller.debug");
}

/// `renamed` has the code of `app`, and `edited` its layout.
fn without_build_id(strip: &str, own: &str, other: &str) {
    let case = Case::new(
        r#"CC="$CC $LINE -Wl,--build-id=none"; $CC calls.c -o app; cp app whole; $CC -Os calls.c -o smaller
           $CC -Dtiny=other calls.c -o renamed; sed s/1013904223/1013904225/ calls.c | $CC -x c - -o edited
           for file in app renamed smaller; do objcopy --only-keep-debug $file $file.debug; done"#,
    );
    let clean = case.clean(FLAT);
    case.run(strip);
    case.clean(&format!("{FLAT} --debug-binary {own}")).assert_same(&clean);
    case.assert_error(&format!("profgen --binary app --perf perf.data --debug-binary {other}"), &[other, "same build"]);
}

cases! { gcc:
    gcc_dwarf_5(GCC);
    gcc_dwarf_4("$GCC -gdwarf-4 calls.c -o app");
}

fn gcc(build: &str) {
    let case = Case::new(build);
    let recording = case.recording.without_stacks();
    case.ours(&recording, "").assert_same(&case.llvms(&recording, ""));
}

#[test]
fn a_library_with_probes_does_not_hide_the_code_without() {
    let build = "cp locals.c second.c; $CC $LINE -DSECOND -c second.c; echo 'int cold(int n) { return n; }' > cold.c";
    let case = Case::new(&format!("{build}; $CC $PROBE -c cold.c; $CC $LINE locals.c second.o cold.o -o app"));
    assert_eq!(case.stats("--binary app --perf perf.data")["binaries"][0]["mode"], "context-line");
}

#[test]
fn functions_without_their_first_line_get_no_profile() {
    let build = "cp locals.c second.c; $CC -gline-tables-only -DSECOND -c second.c; $CC $LINE locals.c second.o -o app";
    let profile = Case::new(build).clean(FLAT).text;
    assert!(profile.contains("main:") && !profile.lines().any(|line| line.starts_with("second:")), "{profile}");
}

#[test]
fn split_type_units_larger_than_the_compile_unit() {
    let case = Case::new(
        r#"{ cat calls.c; echo 'struct wide {'; seq -f 'int member%g;' 2000; echo '} wide;'; } > wide.c
           $GCC wide.c -o whole; $GCC -gsplit-dwarf -fdebug-types-section -c wide.c; $GCC wide.o -o app
           [ $(readelf -SW wide.dwo | grep -c debug_info.dwo) -ge 2 ]; mkdir plain; mv whole plain/app"#,
    );
    case.save("anonymous.data", &case.recording.without_build_ids());
    case.clean(FLAT).assert_same(&case.profile(&format!("--binary plain/app --perf anonymous.data {FLAT}")));
}

#[test]
fn missing_call_probes_are_reported() {
    let is_reported =
        |build| Case::new(build).messages("profgen --binary app --perf perf.data").contains("probes for its calls");
    assert!(is_reported("$CC $PROBE -g0 calls.c -o app"));
    assert!(is_reported("$CC $ARM $PROBE calls.c -o app"));
    assert!(!is_reported(BY_PROBE));
}
