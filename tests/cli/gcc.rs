//! `--format=gcc`, judged by what GCC 12 makes of the file.

use std::collections::BTreeMap;

use crate::support::{BY_LINE, Case};

const CLONES: &str = "$GCC -fipa-cp-clone --param=ipa-cp-eval-threshold=1 clones.c -o app";
const PROFGEN: &str = "profgen --binary app --perf perf.data";

/// GCC's dump of `source`, once it has applied our profile.
fn dump(case: &Case, source: &str, flags: &str) -> String {
    case.run(&format!(
        "{PROFGEN} --format=gcc
         $GCC -Werror -c {source} {flags} -fauto-profile=app.prof -fdump-ipa-afdo-details-blocks=stdout"
    ))
}

/// The count of the block that holds each `STEP` of clones.c, by function and number.
fn step_counts(dump: &str) -> BTreeMap<(&str, u32), f64> {
    let (mut counts, mut function, mut count) = (BTreeMap::new(), "", None);
    for line in dump.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["void" | "int", name, parameters, ..] if parameters.starts_with('(') => function = name,
            [";;", "basic", "block", _, "loop", "depth", _, ref rest @ ..] => {
                count = if let ["count", count, "(auto", ..] = rest { count.parse().ok() } else { None };
            }
            ["sink", "={v}", step] if let (Ok(step), Some(count)) = (step.trim_end_matches(';').parse(), count) => {
                counts.insert((function, step), count);
            }
            _ => {}
        }
    }
    counts
}

/// Requires the step to run `expected` times for each round of clones.c.
#[track_caller]
fn assert_per_round(dump: &str, function: &str, step: u32, expected: f64) {
    let counts = step_counts(dump);
    let count = |key| counts.get(&key).unwrap_or_else(|| panic!("no {key:?} in {counts:?}"));
    let rounds = count(("round_of", 100));
    assert!(*rounds > 300.0, "{counts:?}");
    assert!((count((function, step)) / rounds - expected).abs() <= 0.2 * expected, "{counts:?}");
}

cases! { counts_are_applied:
    clones_add_up("", "cloned", 101, 2.0);
    a_split_function_is_whole_again("", "split", 102, 0.25);
    an_inlined_function_has_its_counts("", "round_of", 103, 0.5);
    an_inlined_function_keeps_its_counts_if_it_stays_a_call("-fno-inline", "inlined", 103, 0.5);
    code_that_did_not_run_is_zero("", "round_of", 104, 0.0);
    a_loop_entered_between_samples_is_hot("", "main", 105, 1.0);
}

fn counts_are_applied(flags: &str, function: &str, step: u32, per_round: f64) {
    let case = Case::new(CLONES);
    let symbols = case.run("nm app");
    assert!(symbols.contains("cloned.constprop.1") && symbols.contains("split.part.0"), "{symbols}");
    assert_per_round(&dump(&case, "clones.c", flags), function, step, per_round);
}

cases! { other_builds:
    split_dwarf(&format!("{CLONES} -gsplit-dwarf"));
    link_time_optimization(&format!("{CLONES} -flto"));
}

fn other_builds(build: &str) {
    assert_per_round(&dump(&Case::new(build), "clones.c", ""), "cloned", 101, 2.0);
}

/// The largest count of a block that holds `STEP(step)`.
fn count_of(dump: &str, step: u32) -> f64 {
    let holds_step = |block: &&str| block.contains(&format!("\n  sink ={{v}} {step};"));
    let blocks = dump.split(";;   basic block").filter(holds_step);
    let counts =
        blocks.filter_map(|block| block.lines().next()?.split_once("count ")?.1.split_once(" (auto")?.0.parse().ok());
    counts.fold(0.0, f64::max)
}

/// Requires each of `steps` to run a third as often as the next.
#[track_caller]
fn assert_one_to_three(dump: &str, steps: &[u32]) {
    for &step in steps {
        let [rare, usual] = [step, step + 1].map(|step| count_of(dump, step));
        assert!(rare > 20.0 && (usual / rare - 3.0).abs() < 0.6, "step {step}: {rare} and {usual}");
    }
}

cases! { first_lines:
    functions_that_gcc_made("");
    functions_that_gcc_made_with_dwarf_4("-gdwarf-4");
    functions_that_gcc_made_with_split_dwarf("-gsplit-dwarf");
    functions_that_gcc_made_with_lto("-flto");
    lambdas_whose_entry_is_not_marked("-gno-inline-points");
}

fn first_lines(flags: &str) {
    let case = Case::new(&format!("$GCC -std=c++20 -fopenmp {flags} gcc_made.cpp -lstdc++ -o app"));
    let dump = dump(&case, "gcc_made.cpp", "-std=c++20 -fopenmp");
    assert_one_to_three(&dump, &[100, 110, 120, 130, 140, 160]);
    // GCC 12 has one instance for a function and its OpenMP bodies, so their counts are only roughly right.
    assert!(count_of(&dump, 151) > 20.0);
}

const NAMES: &str = "cp gcc_names.c second.c; $GCC -DSECOND -c second.c; $GCC gcc_names.c second.o -o app";

cases! { names:
    labels_aliases_and_target_clones(NAMES);
    labels_with_lto(&NAMES.replace("$GCC", "$GCC -flto"));
    symbols_that_were_renamed_later(&format!("{NAMES}; objcopy --redefine-sym aliased=later --redefine-sym label=other app"));
}

fn names(build: &str) {
    assert_one_to_three(&dump(&Case::new(build), "gcc_names.c", ""), &[110, 120, 130, 140, 150]);
}

#[test]
fn version_3_tells_local_namesakes_apart_by_file() {
    let case = Case::new(NAMES);
    case.run(&format!("{PROFGEN} --gcov-version=3"));
    let file = case.read("app.prof");
    let string = |text: &str| [&(text.len() as u32 + 1).to_le_bytes(), text.as_bytes(), b"\0"].concat();
    let name = |text, file: u32| [string(text), file.to_le_bytes().to_vec()].concat();
    for part in [
        [2u32.to_le_bytes().to_vec(), string("gcc_names.c"), string("second.c")].concat(),
        [name("namesake.lto_priv.0", 0), name("namesake.lto_priv.1", 1)].concat(),
        name("aliased", !0),
        name("label", !0),
    ] {
        assert!(file.windows(part.len()).any(|bytes| bytes == part), "{}", part.escape_ascii());
    }
}

#[test]
fn direct_calls_on_its_line_are_no_targets_of_an_indirect_call() {
    let dump = dump(&Case::new(CLONES), "clones.c", "");
    let promoted: Vec<_> = dump.lines().filter(|line| line.contains("optimized: Indirect call")).collect();
    assert!(matches!(promoted[..], [line] if line.contains("=> often ")), "{promoted:?}");
    assert_per_round(&dump, "round_of", 106, 1.0);
}

#[test]
fn a_virtual_call_is_promoted() {
    let dump = dump(&Case::new("$GCC -fno-rtti shapes.cpp -o app"), "shapes.cpp", "");
    assert!(dump.lines().any(|line| line.contains("optimized: Indirect call") && line.contains("=> area")), "{dump}");
}

#[test]
fn a_function_without_samples_keeps_gccs_guess() {
    let dump = dump(&Case::new(CLONES), "clones.c", "");
    assert_per_round(&dump, "round_of", 100, 1.0);
    assert!(dump.contains("void unsampled ()") && !step_counts(&dump).contains_key(&("unsampled", 0)));
}

#[test]
fn call_stacks_and_threads_do_not_change_the_file() {
    let case = Case::new(CLONES);
    case.save("flat.data", &case.recording.without_stacks());
    case.run(&format!(
        "{PROFGEN} --format=gcc -j 4 -o stacks.afdo
         profgen --binary app --perf flat.data --format=gcc -j 1 -o flat.afdo
         cmp stacks.afdo flat.afdo"
    ));
}

/// Each version's bytes from the start of the names: the tag, a length, and the table up to the first real name.
#[test]
fn the_version_can_be_chosen() {
    let case = Case::new(CLONES);
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let summary = 4 + 6 * 8 + 16 * 20;
    for (version, names_at, first_names) in [
        (1, 12 + 12, [words(&[1, 0, 2]), b"cloned\0\0".to_vec()].concat()),
        (2, 12 + 12, [words(&[1]), vec![0], words(&[7]), b"cloned\0".to_vec()].concat()),
        (3, 12 + summary + 16, [words(&[1]), vec![0], words(&[!0, 7]), b"cloned\0".to_vec(), words(&[!0])].concat()),
    ] {
        let messages = case.messages(&format!("{PROFGEN} --format=gcc --gcov-version={version}"));
        assert!(messages.contains(&format!("version {version}, for GCC")), "{messages}");
        let file = case.read("app.prof");
        assert!(file.starts_with(&words(&[0x6763_6461, version, 0])));
        assert_eq!(file[names_at..][..first_names.len()], first_names, "version {version}");
    }
    case.assert_error(&format!("{PROFGEN} --format=gcc --gcov-version=4"), &["--gcov-version", "GCC 16"]);
}

#[test]
fn the_summary_follows_the_compiler_of_the_sampled_code() {
    let case = Case::new(CLONES);
    let messages = case.messages(&format!("{PROFGEN} --format=extbinary"));
    assert!(
        messages.contains("warning: GCC") && messages.contains("--format=gcc") && !messages.contains("clang"),
        "{messages}"
    );
    let messages = case.messages(PROFGEN);
    assert!(messages.contains("gcc -g -fauto-profile=app.prof") && !messages.contains("warning"), "{messages}");

    let case = Case::new(BY_LINE);
    assert!(case.run("readelf -p .comment app").contains("GCC"));
    let messages = case.messages(PROFGEN);
    assert!(!messages.contains("gcc") && messages.contains("clang"), "{messages}");
}

#[test]
fn code_from_another_compiler_needs_a_version() {
    let case = Case::new("$CC $PROBE clones.c -o app");
    case.assert_error(&format!("{PROFGEN} --format=gcc"), &["app", "--gcov-version"]);
    let dump = case.run(&format!(
        "{PROFGEN} --format=gcc --gcov-version=2
         $GCC -c clones.c -fauto-profile=app.prof -fdump-ipa-afdo-details-blocks=stdout"
    ));
    assert_per_round(&dump, "split", 102, 0.25);
}

#[test]
fn an_llvm_profile_is_not_converted() {
    let case = Case::new(CLONES);
    case.run(&format!("{PROFGEN} --format=extbinary"));
    case.assert_error(
        "profgen --binary app --llvm-sample-profile app.prof --format=gcc -o app.afdo",
        &["--llvm-sample-profile", "--format=gcc"],
    );
}

cases! { default_format:
    gcc_gets_its_format_by_default(CLONES, "gcc");
    with_split_dwarf_too(&format!("{CLONES} -gsplit-dwarf"), "gcc");
    without_a_signature_too(&format!("{CLONES}; objcopy -R .comment app"), "gcc");
    cold_code_from_clang_does_not_count("$CC -c cold.c; $GCC clones.c cold.o -o app", "gcc");
    cold_code_from_gcc_does_not_count("$GCC -c cold.c; $CC $LINE clones.c cold.o -o app", "extbinary");
}

fn default_format(build: &str, format: &str) {
    let case = Case::new(&format!("echo 'int cold(int n) {{ return n; }}' > cold.c; {build}"));
    case.run(&format!(
        "{PROFGEN}; {PROFGEN} --format={format} -o chosen; cmp app.prof chosen
         {PROFGEN} --save-counts counts; profgen --binary app --counts counts -o summed; cmp app.prof summed"
    ));
}

#[test]
fn options_for_llvms_formats_do_not_give_gcc_a_file_that_it_cannot_read() {
    let case = Case::new(CLONES);
    let messages = case.messages(&format!("{PROFGEN} --use-md5; $GCC -Werror -fauto-profile=app.prof -c clones.c"));
    assert!(messages.contains("--use-md5 has no effect"), "{messages}");
    case.run(&format!("{PROFGEN} --report report.txt --max-size 1M --format=extbinary"));
}

#[test]
fn the_advice_for_a_mix_of_rust_and_gccs_c_leads_to_a_profile_for_each() {
    let case = Case::new(
        r#"echo 'void spin(int n) { while (n--) __asm__ volatile("nop"); }' > spin.c; $GCC -c spin.c
        echo 'extern "C" { fn spin(n: i32); }
            fn main() { for _ in 0..20000 * std::env::args().count() { unsafe { spin(12) } } }' > mix.rs
        rustc -O -g -Cforce-frame-pointers=yes -Clink-arg=spin.o mix.rs -o app"#,
    );
    for options in ["", "--format=gcc"] {
        let messages = case.messages(&format!("{PROFGEN} {options}"));
        assert!(messages.contains("run again with --format=extbinary and another -o"), "{messages}");
        assert!(!messages.contains("symbol list"), "{messages}");
    }
    let messages = case.messages(&format!("{PROFGEN} --format=extbinary -o rust.prof"));
    assert!(messages.contains("-Zprofile-sample-use=") && !messages.contains("warning: GCC"), "{messages}");
}

#[test]
fn each_compiler_of_a_program_is_told_how_to_get_its_profile() {
    let second = "cp gcc_names.c second.c; $CC $LINE -DSECOND -fPIC -c second.c";
    let case = Case::new(&format!("{second}; $GCC gcc_names.c second.o -o app"));
    let messages = case.messages(PROFGEN);
    assert!(messages.contains("clang built some") && messages.contains("--format=extbinary"), "{messages}");

    let case = Case::new(&format!("{second}; $CC -shared second.o -o second.so; $GCC gcc_names.c ./second.so -o app"));
    let messages = case.messages(&format!("{PROFGEN} --binary second.so"));
    assert!(messages.contains("clang built this code") && messages.contains("-o a directory"), "{messages}");
    let dump = case.run(&format!(
        "{PROFGEN} --binary second.so -o each/
         $CC $LINE -Werror -Wno-unknown-attributes -DSECOND -c second.c -fprofile-sample-use=each/second.so.prof
         $GCC -c gcc_names.c -fauto-profile=each/app.prof -fdump-ipa-afdo-details-blocks=stdout"
    ));
    assert_one_to_three(&dump, &[100, 110]);
}

const LINES: &str = "$GCC gcc_lines.c -o app";

#[test]
fn a_line_has_the_count_of_its_statements() {
    let dump = dump(&Case::new(LINES), "gcc_lines.c", "");
    let rounds = count_of(&dump, 100);
    for (step, expected) in
        [(101, 19.0), (102, 0.25), (103, 1.0), (104, 0.125), (105, 1.0), (106, 15.0 / 16.0), (107, 1.0)]
    {
        let found = count_of(&dump, step) / rounds;
        assert!((found / expected - 1.0).abs() < 0.3, "step {step}: {found} of {rounds}");
    }
}

#[test]
fn an_inlined_call_is_counted_at_its_entry() {
    let dump = dump(&Case::new(LINES), "gcc_lines.c", "-fno-inline");
    let entries = |function: &str| {
        let body = dump.rsplit_once(&format!("\nvoid {function} (")).unwrap().1;
        body.split_once(", count ").unwrap().1.split_once(' ').unwrap().0.parse::<f64>().unwrap()
    };
    for function in ["starts_with_loop", "starts_without_code"] {
        let found = entries(function) / entries("one_line_arm");
        assert!((found - 1.0).abs() < 0.3, "{function}: {found}");
    }
}

cases! { reading:
    version_1_is_read_back(CLONES, 1);
    version_2_is_read_back(CLONES, 2);
    version_3_is_read_back(CLONES, 3);
    labels_are_read_back(NAMES, 2);
    namesakes_are_read_back(NAMES, 3);
    cxx_is_read_back("$GCC -std=c++20 -fopenmp gcc_made.cpp -lstdc++ -o app", 2);
}

fn reading(build: &str, version: u32) {
    let case = Case::new(build);
    case.run(&format!(
        "{PROFGEN} --gcov-version={version} --report report.txt; profgen merge app.prof -o copy; cmp app.prof copy
         profgen merge app.prof copy -o sum; profgen merge --weighted-input 2,app.prof -o twice; cmp sum twice
         profgen report app.prof --html page.html; profgen diff app.prof sum
         profgen check app.prof --binary app --max-stale 0; profgen outline app.prof --binary app"
    ));
    assert_ne!(case.read("sum"), case.read("app.prof"));
    let file = case.read("app.prof");
    for length in (8..file.len()).step_by(7) {
        assert!(profgen::profile::decode(&file[..length]).is_err(), "{length}");
    }
}

#[test]
fn gcc_applies_a_sum() {
    let case = Case::new(CLONES);
    let single = count_of(&dump(&case, "clones.c", ""), 100);
    let dump = case.run(
        "profgen merge app.prof --weighted-input 2,app.prof -o sum
         $GCC -c clones.c -fauto-profile=sum -fdump-ipa-afdo-details-blocks=stdout",
    );
    assert!((count_of(&dump, 100) / single - 3.0).abs() < 0.01, "{single}");
    case.run(&format!("{PROFGEN} --gcov-version=3 -o newer; {PROFGEN} --format=text -o llvm"));
    case.assert_error("profgen merge app.prof newer -o sum", &["newer", "different versions"]);
    case.assert_error("profgen merge app.prof llvm -o sum", &["for GCC and for LLVM"]);
    case.assert_error("profgen merge llvm --format=gcc -o sum", &["made for LLVM"]);
    case.assert_error(r"printf 'adcg\4\0\0\0' > future; profgen report future", &["future", "version 4"]);
}

#[test]
fn a_graph_shows_the_counts_of_a_file() {
    let case = Case::new(LINES);
    let count = count_of(&dump(&case, "gcc_lines.c", ""), 106);
    let graph = case.run("profgen graph app.prof --binary app --function hoisted");
    assert!(graph.replace(',', "").contains(&count.to_string()), "{count} in {graph}");
}

#[test]
fn a_budget_drops_whole_functions_from_the_coldest() {
    let case = Case::new(LINES);
    let whole = dump(&case, "gcc_lines.c", "");
    let budget = case.read("app.prof").len() - 1;
    let cut = case.run(&format!(
        "{PROFGEN} --max-size {budget}; $GCC -c gcc_lines.c -fauto-profile=app.prof -fdump-ipa-afdo-details-blocks=stdout"
    ));
    assert!(case.read("app.prof").len() <= budget);
    assert!(count_of(&whole, 101) > 0.0 && count_of(&cut, 101) == count_of(&whole, 101));
    case.assert_error(&format!("{PROFGEN} --max-size 50"), &["raise --max-size"]);
}
