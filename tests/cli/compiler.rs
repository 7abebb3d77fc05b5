//! clang finds and applies the counts, whatever the build did to the functions.

use crate::support::{Case, FLAT};

const HOT: &[&str] = &["shared", "from_left", "from_right", "pick", "descend"];
const FS: &str = "$LINE -mllvm -enable-fs-discriminator";
/// A profile that makes the compiler move a part of `shared` to `shared.cold`.
const SPLIT: &str = r"printf 'shared:90000:900\n 1: 900\n 2: 9000\n 3: 9000\n 5: 0\n 6: 0\n 8: 900\n' > old.prof
    $CC $LINE -fprofile-sample-use=old.prof -fprofile-sample-accurate -fsplit-machine-functions \
        -mllvm -mfs-psi-cutoff=0 -mllvm -mfs-count-threshold=5 calls.c -o app";

cases! { applied:
    by_line("$LINE calls.c", "main", HOT);
    by_probe("$PROBE calls.c", "main", HOT);
    tail_called_functions_by_line("$LINE calls.c", "main", &["tail_second", "tail_target"]);
    tail_called_functions_by_probe("$PROBE calls.c", "main", &["tail_second", "tail_target"]);
    on_aarch64("$ARM $PROBE calls.c", "main", HOT);
    full_lto("$LINE -flto calls.c", "main", HOT);
    full_lto_by_probe("$PROBE -flto calls.c", "main", HOT);
    thin_lto("$LINE -flto=thin calls.c", "main", HOT);
    thin_lto_by_probe("$PROBE -flto=thin calls.c", "main", HOT);
    fs_discriminators(&format!("{FS} calls.c"), "__llvm_fs_discriminator__", HOT);
    functions_in_many_sections("$LINE -fbasic-block-sections=all calls.c", "shared.__part.", HOT);
    virtual_functions("$LINE -fno-rtti shapes.cpp", "main", &["measure"]);
    coroutine_parts("$LINE -std=c++20 -fno-exceptions -lstdc++ coroutine.cpp", "counter.resume", &["counter"]);
    coroutine_parts_by_probe("$PROBE -std=c++20 -fno-exceptions -lstdc++ coroutine.cpp", "counter.resume", &["counter"]);
}

fn applied(arguments: &str, symbol: &str, functions: &[&str]) {
    check(&Case::new(&format!("$CC {arguments} -o app")), arguments, symbol, functions);
}

cases! { two_units:
    promoted_local_functions("$LINE -flto=thin", "helper.llvm.", "helper");
    promoted_local_functions_by_probe("$PROBE -flto=thin", ".llvm.", "_ZL6helper");
    local_functions_that_share_a_name("$LINE", "helper", "helper");
    local_functions_with_unique_names("$LINE -funique-internal-linkage-names", ".__uniq.", "_ZL6helper");
}

fn build_two_units(flags: &str) -> Case {
    Case::new(&format!("cp locals.c second.c; $CC {flags} -DSECOND -c second.c; $CC {flags} locals.c second.o -o app"))
}

fn two_units(flags: &str, symbol: &str, function: &str) {
    let case = build_two_units(flags);
    check(&case, &format!("{flags} locals.c"), symbol, &[function]);
    check_profile(&case, FLAT, &format!("{flags} -DSECOND second.c"), &[function]);
}

cases! { promoted_coroutine:
    a_promoted_coroutine_by_line("$LINE");
    a_promoted_coroutine_by_probe("$PROBE");
}

fn promoted_coroutine(flags: &str) {
    let compile = format!("$CC {flags} -std=c++20 -fno-exceptions -flto=thin local_coroutine.cpp");
    let case = Case::new(&format!("{compile} -DMAIN -c -o main.o; {compile} main.o -lstdc++ -o app"));
    case.run(r"llvm-nm-22 app | grep '\.llvm\.[0-9]*\.resume'");
    for options in ["", FLAT] {
        let code = case.run(&format!(
            "profgen --binary app --perf perf.data {options}; {compile} -fprofile-sample-use=app.prof -S -emit-llvm -o -"
        ));
        let mut shares = code.lines().filter_map(|line| {
            let (a, b) = line.split_once("branch_weights\", i32 ")?.1.strip_suffix('}')?.split_once(", i32 ")?;
            let [a, b]: [f64; 2] = [a.parse().ok()?, b.parse().ok()?];
            Some(a.min(b) / (a + b))
        });
        assert!(shares.any(|share| (share - 0.125).abs() < 0.03), "{}", case.load("app.prof").text);
    }
}

#[test]
fn probes_without_a_descriptor_cost_only_their_own_counts() {
    let case = Case::new("$CC $PROBE calls.c -o app");
    let mut expected = case.clean(FLAT).by_function();
    // A descriptor is a hash, a checksum, a length and the name.
    let mut binary = case.read("app");
    let name = binary.windows(5).position(|bytes| bytes == b"\x04pick").unwrap();
    binary[name - 16] ^= 1;
    case.write("app", binary);
    expected.retain(|(function, _), _| function != "pick");
    let mut found = case.clean(FLAT).by_function();
    found.retain(|(function, _), _| function != "pick");
    assert!(found.keys().any(|(function, _)| function == "shared"));
    assert_eq!(found, expected);
}

cases! { another_unit:
    functions_called_only_from_another_unit_by_line("$LINE");
    functions_called_only_from_another_unit_by_probe("$PROBE");
}

/// Without LTO the compiler cannot inline across units, nor see a profile nested in another unit's function.
fn another_unit(flags: &str) {
    check_profile(&build_two_units(flags), "", &format!("{flags} -DSECOND second.c"), &["second", "helper"]);
}

#[test]
fn with_lto_calls_into_another_unit_are_pre_inlined() {
    let paths = build_two_units("$PROBE -flto=thin").clean("").call_paths();
    assert!(paths.contains("main second"), "{paths:?}");
}

#[test]
fn rustc_finds_the_profiles_of_main_and_of_threads() {
    let rustc =
        "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cforce-frame-pointers=yes loops.rs -Zdebug-info-for-profiling";
    let case = Case::new(&format!("{rustc} -o app"));
    let profile = case.clean("");
    let paths = profile.call_paths();
    let mut ours = paths.iter().filter(|path| path.contains("5loops4work"));
    assert!(ours.clone().any(|path| path.contains("short_backtrace")), "{paths:?}");
    assert!(ours.all(|path| !path.contains("lang_start") && !path.contains("thread_start")), "{paths:?}");
    case.run("profgen --binary app --perf perf.data");
    let code = case.run(&format!("{rustc} -Zprofile-sample-use=app.prof --emit=llvm-ir -o -"));
    assert!(entry_count(&code, "5loops4main(") > 0, "{}", profile.text);
}

#[test]
fn cold_parts() {
    let case = Case::new(SPLIT);
    check(&case, "$LINE calls.c", "shared.cold", HOT);
    let profile = case.clean(FLAT);
    assert!(
        !profile.text.contains(".cold")
            && profile.by_function().keys().any(|(name, line)| name == "shared" && line.starts_with('6'))
    );
}

cases! { folded:
    identical_code_folding("$LINE");
    identical_code_folding_by_probe("$PROBE");
}

fn folded(flags: &str) {
    let case = Case::new(&format!("$CC {flags} -ffunction-sections -Wl,--icf=all twins.c -o app"));
    assert_eq!(case.run("nm app | grep twin_ | cut -d ' ' -f 1 | uniq | wc -l"), "1\n");
    check(&case, &format!("{flags} twins.c"), "twin_b", &["both", "twin_a", "twin_b"]);
}

/// `symbol` shows that the build has the shape under test. `functions` are parts of names.
fn check(case: &Case, arguments: &str, symbol: &str, functions: &[&str]) {
    assert!(case.run("llvm-nm-22 app").contains(symbol), "no {symbol} in the binary");
    for options in ["", FLAT, "--use-md5 --compress-all-sections"] {
        check_profile(case, options, arguments, functions);
    }
}

fn check_profile(case: &Case, options: &str, arguments: &str, functions: &[&str]) {
    case.run(&format!("profgen --binary app --perf perf.data {options}"));
    let code = case.run(&format!("$CC {arguments} -fprofile-sample-use=app.prof -S -emit-llvm -o -"));
    for function in functions {
        let count = entry_count(&code, function);
        assert!(count > 10, "{function} is entered {count} times with `{options}`:\n{}", case.load("app.prof").text);
    }
    assert!(code.contains("branch_weights"));
}

fn entry_count(code: &str, function: &str) -> i64 {
    let definitions = code.lines().filter(|line| line.starts_with("define") && line.contains(function));
    let counts = definitions.filter_map(|definition| {
        let node = definition.split_once("!prof ")?.1.split(' ').next()?;
        let rest = code.split_once(&format!("\n{node} = !{{!\"function_entry_count\", i64 "))?.1;
        rest.split([',', '}']).next()?.parse().ok()
    });
    counts.max().unwrap_or(0)
}

#[test]
fn rustc_applies_the_counts() {
    let rustc = "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cforce-frame-pointers=yes -Cpanic=abort collatz.rs -Zdebug-info-for-profiling";
    let case = Case::new(&format!("{rustc} -o app"));
    case.run("profgen --binary app --perf perf.data");
    let code = case.run(&format!("{rustc} -Zprofile-sample-use=app.prof --emit=llvm-ir -o -"));
    assert!(entry_count(&code, "7collatz5steps(") > 10, "{}", case.load("app.prof").text);
}

#[test]
fn before_a_thin_link_a_function_has_the_counts_that_another_unit_inlines() {
    let flags = "$PROBE -flto=thin";
    check_profile(&build_two_units(flags), "", &format!("{flags} -DSECOND second.c"), &["second"]);
}

#[test]
fn rustc_takes_destructors_that_never_ran_to_be_cold() {
    let rustc =
        "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cforce-frame-pointers=yes tree.rs -Zdebug-info-for-profiling";
    let case = Case::new(&format!("{rustc} -o app"));
    for (options, is_cold) in [("", true), (FLAT, true), ("--use-md5", true), ("--format=text", false)] {
        let messages = case.messages(&format!("profgen --binary app --perf perf.data {options}"));
        assert_eq!(messages.contains("recursive destructors"), !is_cold, "{messages}");
        let code = case.run(&format!("{rustc} -Zprofile-sample-use=app.prof --emit=llvm-ir -o -"));
        let glue = code.lines().find(|line| line.starts_with("define") && line.contains("drop_in_place")).unwrap();
        let node = glue.split_once("!prof ").unwrap().1.split(' ').next().unwrap();
        assert_eq!(code.contains(&format!("\n{node} = !{{!\"function_entry_count\", i64 0}}")), is_cold, "{options}");
    }
}

cases! { as_flat:
    mutual_recursion_keeps_its_entry_counts_by_line("$LINE mutual.c", &["even", "odd"]);
    mutual_recursion_keeps_its_entry_counts_by_probe("$PROBE mutual.c", &["even", "odd"]);
    noinline_callees_keep_their_entry_counts_by_line("$LINE calls.c", HOT);
    noinline_callees_keep_their_entry_counts_by_probe("$PROBE calls.c", HOT);
}

fn as_flat(arguments: &str, functions: &[&str]) {
    let case = Case::new(&format!("$CC {arguments} -o app"));
    let compile = format!("$CC {arguments} -fprofile-sample-use=app.prof -S -emit-llvm -o -");
    assert_entries_as_flat(&case, &compile, functions);
}

#[test]
fn rustc_finds_the_counts_below_an_iterators_loop() {
    let rustc = "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cforce-frame-pointers=yes -Ccodegen-units=1 collatz.rs -Zdebug-info-for-profiling";
    let case = Case::new(&format!("{rustc} -o app"));
    assert_entries_as_flat(
        &case,
        &format!("{rustc} -Zprofile-sample-use=app.prof --emit=llvm-ir -o -"),
        &["7collatz5steps("],
    );
}

/// `functions` are `noinline`, so contexts must make no difference to how often the compiler thinks they are entered.
fn assert_entries_as_flat(case: &Case, compile: &str, functions: &[&str]) {
    let [ours, flat] =
        ["", FLAT].map(|options| case.run(&format!("profgen --binary app --perf perf.data {options}; {compile}")));
    for function in functions {
        let [ours, flat] = [&ours, &flat].map(|code| entry_count(code, function) as f64);
        assert!(flat > 10.0 && (ours / flat - 1.0).abs() < 0.2, "{function}: {ours} against {flat}");
    }
}

#[test]
fn the_advised_rustc_command_keeps_the_names_of_a_stable_build() {
    let arguments = "--edition=2024 -O -g -Cforce-frame-pointers=yes collatz.rs";
    let case = Case::new(&format!("env -u RUSTC_BOOTSTRAP rustc {arguments} -o app"));
    let messages = case.messages("profgen --binary app --perf perf.data");
    let advice = messages.lines().find_map(|line| line.trim().strip_prefix("next")?.strip_suffix("...")).unwrap();
    assert!(entry_count(&case.run(&format!("{advice} {arguments} --emit=llvm-ir -o -")), "7collatz5steps") > 10);
}
