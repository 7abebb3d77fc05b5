//! `profgen diff`, `check` and `merge`. Their sums are compared with llvm-profdata's in `src/tests/profiles.rs`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{BY_LINE, BY_PROBE, Case, FLAT, RAW};

const JOB: &str = "--binary app --perf perf.data";
const BEFORE: &str =
    "_Z3runv:900:1\n 1: 500\n 2: 100 step:100\n 3: wrap:300\n  1: 300\nstep:50:1\n 1: 50\nold:50:1\n 1: 50\n";
const AFTER: &str = "_Z3runv:1400:1\n 1: 400\n 2: step:1000\n  1: 1000\nwrap:400:1\n 1: 400\nnew:200:1\n 1: 200\n";

/// What a command prints with `--json`, whatever its verdict.
fn json_of(case: &Case, arguments: &str) -> Value {
    serde_json::from_str(&case.run(&format!("profgen {arguments} --json || true"))).unwrap()
}

fn with_two_profiles() -> Case {
    let case = Case::new(BY_LINE);
    case.write("a", BEFORE);
    case.write("b", AFTER);
    case
}

#[test]
fn diff_tells_each_sort_of_change() {
    let case = with_two_profiles();
    let diff = json_of(&case, "diff a b");
    let names =
        |sort: &str| diff[sort]["top"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Value>();
    assert_eq!(
        ["hotter", "colder", "appeared", "vanished"].map(names),
        [json!(["step"]), json!(["run()", "wrap"]), json!(["new"]), json!(["old"])]
    );
    assert_eq!(diff["newly_inlined"]["top"], json!([{ "caller": "run()", "callee": "step", "share": 0.5 }]));
    assert_eq!(diff["no_longer_inlined"]["top"], json!([{ "caller": "run()", "callee": "wrap", "share": 0.3 }]));
    assert_eq!((&diff["overlap"], &diff["function_overlap"]), (&json!(0.2), &json!(0.45)));
    assert_eq!((&diff["before"]["bytes"], &diff["after"]["bytes"]), (&json!(BEFORE.len()), &json!(AFTER.len())));
    assert!(case.run("profgen diff a b").contains("60.00% ->  20.00%  run()"));
}

#[test]
fn diff_thresholds_set_the_exit_status() {
    let case = with_two_profiles();
    case.run("profgen diff a b --min-overlap 20 --max-growth 0; profgen diff a a --min-overlap 100%");
    case.assert_error("profgen diff a b --min-overlap 21", &["overlap is 20.000%"]);
    case.assert_error("profgen diff b a --max-growth 1", &["grew"]);
    case.assert_error("profgen diff a b --min-overlap 21 | true", &["overlap"]);
    case.assert_error("profgen diff a app", &["app", "not an LLVM sample profile"]);
}

#[test]
fn diff_sees_through_hashes_weights_and_nesting() {
    let case = Case::new(BY_PROBE);
    case.run(&format!("profgen {JOB} {RAW} -o raw; profgen merge raw --nest -o nested; profgen {JOB} {FLAT} -o flat"));
    case.run("profgen merge --weighted-input 5,flat --use-md5 -o hashed");
    for pair in ["raw nested", "flat hashed"] {
        let diff = json_of(&case, &format!("diff {pair}"));
        assert_eq!((&diff["overlap"], &diff["hotter"]["total"]), (&json!(1.0), &json!(0)), "{pair}");
    }
    assert!(case.run("profgen diff hashed nested --top -1").contains("shared into from_left"));
    case.write("lines", BEFORE);
    case.assert_error("profgen diff flat lines", &["by probe", "by line"]);
}

cases! { fresh_profile_passes:
    fresh_by_line(BY_LINE, "");
    fresh_by_probe(BY_PROBE, "");
    fresh_contexts(BY_PROBE, RAW);
    fresh_hashes(BY_LINE, "--use-md5");
}

fn fresh_profile_passes(build: &str, options: &str) {
    let case = Case::new(build);
    case.run(&format!("profgen {JOB} {options}; profgen check app.prof --binary app --min-density 1 --max-stale 0"));
}

#[test]
fn check_names_functions_that_are_gone_or_rewritten() {
    let case = Case::new(BY_PROBE);
    let edit = "s/descend/climb/; s/^  if (left) {/  if (x == 7) return sink++;\\n&/";
    case.run(&format!("profgen {JOB} {FLAT}; sed -i '{edit}' calls.c; $CC $PROBE calls.c -o new"));
    case.assert_error("profgen check app.prof --binary new --min-density 1", &["stale"]);
    case.run("profgen check app.prof --binary new --min-density 1 --max-stale 100");
    let staleness = &json_of(&case, "check app.prof --binary new")["staleness"];
    let worst =
        staleness["worst"]["top"].as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["cause"]));
    let mut worst: Vec<_> = worst.collect();
    worst.sort();
    assert_eq!(worst, [r#""descend" "gone""#, r#""shared" "checksum_changed""#]);
    let (profile, body) = (case.load("app.prof"), crate::support::Aspect::Body);
    let gone = profile.sum_in("descend", body) as f64 / profile.sum(body) as f64;
    assert!((staleness["gone"].as_f64().unwrap() - gone).abs() < 1e-9);

    let moved =
        case.run("cp calls.c moved.c; $CC $PROBE moved.c -o moved; profgen check app.prof --binary moved || true");
    assert!(moved.contains("suffix changed    mix(unsigned int)"), "{moved}");

    case.run("profgen --binary app --perf perf.data --ignore-stack-samples -o old; $CC $LINE calls.c -o by_line");
    assert!(case.run("profgen check old --binary by_line || true").contains("-fpseudo-probe-for-profiling"));
    case.assert_error("strip by_line; profgen check old --binary by_line", &["stripped"]);
}

cases! { rust_hashes_are_noticed:
    legacy_rust_names("");
    v0_rust_names("-Csymbol-mangling-version=v0");
}

fn rust_hashes_are_noticed(flags: &str) {
    let rustc = format!("rustc --edition=2024 -O -g -Cpanic=abort {flags} collatz.rs");
    let case = Case::new(&format!("{rustc} -o app; {rustc} -Cmetadata=other -o new"));
    case.run(&format!("profgen {JOB} {FLAT}; profgen check app.prof --binary app --min-density 1 --max-stale 0"));
    let check = json_of(&case, "check app.prof --binary new");
    assert!(check["passed"] == false && check["staleness"]["rust_hash_changed"].as_f64().unwrap() > 0.9, "{check}");
}

#[test]
fn check_refuses_thin_and_malformed_profiles() {
    let case = with_two_profiles();
    case.run("profgen check a");
    case.assert_error("profgen check a --min-density 51", &["too thin"]);
    assert_eq!(json_of(&case, "check a --min-density 51")["sparse"]["total"], 2);
    for (text, fault) in [
        ("\u{feff}f:99:1\n 1: 99\n", "byte order mark"),
        ("", "no counts"),
        ("f:99:1\n 70000: 99\n", "above 65535, in f"),
        ("f:99:1\n 1: 99\n !CFGChecksum: 1\nf:98:1\n 1: 98\n !CFGChecksum: 2\n", "different checksums"),
        ("f:99:1\n 1: 99\n !CFGChecksum: 1\ng:98:1\n 1: 98\n", "no checksum, in g"),
    ] {
        case.write("bad", text);
        case.assert_error("profgen check bad", &["malformed"]);
        assert!(json_of(&case, "check bad")["faults"][0].as_str().unwrap().contains(fault), "{text}");
    }
    case.assert_error("profgen merge a -o c; truncate -s -5 c; profgen check c", &["cut short"]);
}

#[test]
fn a_byte_order_mark_goes_as_check_advises() {
    let case = with_two_profiles();
    case.write("marked", format!("\u{feff}{BEFORE}"));
    assert!(case.run("profgen check marked || true").contains("profgen merge FILE --format=text -o FILE"));
    case.run("profgen merge marked --format=text -o marked; profgen check marked");
    assert_eq!(json_of(&case, "diff a marked")["overlap"], 1.0);
}

#[test]
fn check_fails_below_a_density_of_5_and_advises_below_50() {
    let case = Case::new(BY_LINE);
    for (density, passes, advises) in [(4, false, false), (5, true, true), (49, true, true), (50, true, false)] {
        case.write("a", format!("f:99:1\n 1: {density}\n"));
        assert_eq!(json_of(&case, "check a")["passed"], passes, "{density}");
        assert_eq!(case.run("profgen check a || true").contains("more samples would help"), advises, "{density}");
    }
}

#[test]
fn a_deep_cut_is_warned_of_and_check_sees_it() {
    let case = Case::new(BY_LINE);
    case.write("a", (0..10).map(|n| format!("{}{n}:64:1\n 1: 64\n", "f".repeat(1000))).collect::<String>());
    for (max_bytes, held, is_warned) in
        [(4500, json!(0.4), true), (5500, json!(0.5), false), (20_000, json!(null), false)]
    {
        let messages = case.messages(&format!("profgen merge a --format=binary --max-size {max_bytes} -o cut --json"));
        assert_eq!(messages.contains("warning: the budget keeps only 40.0%"), is_warned, "{messages}");
        assert_eq!(json_of(&case, "check cut")["counts_held"], held);
    }
    let text = case.run("profgen merge a --format=binary --max-size 4500 -o cut; profgen check cut");
    assert!(text.contains("holds at most about 40.0% of its counts, and the density is of those alone"), "{text}");
    case.run(&format!("profgen {JOB} -o whole; profgen {JOB} --max-size 500 -o cut"));
    assert!(json_of(&case, "check whole")["counts_held"].is_null());
    assert!(json_of(&case, "check cut")["counts_held"].as_f64().unwrap() < 1.0);
}

#[test]
fn merge_names_inputs_that_may_be_damaged() {
    let case = with_two_profiles();
    case.assert_error("touch blank; profgen merge a blank -o c", &["blank is empty"]);
    case.write("zeros", "f:0:0\n 1: 0\n");
    case.write("half", "f:9:1\n 1: 9\n !CFGChecksum: 1\ng:8:1\n 1: 8\n");
    for (inputs, caveat, words) in [
        ("a zeros", json!({ "no_counts": "zeros" }), "zeros has no counts"),
        ("half", json!({ "no_checksum": "half" }), "half has probes without a checksum"),
    ] {
        case.assert_error(&format!("profgen merge {inputs} --strict -o c"), &[words]);
        assert!(case.messages(&format!("profgen merge {inputs} -o c")).contains(&format!("warning: {words}")));
        assert_eq!(json_of(&case, &format!("merge {inputs} -o c"))["caveats"], json!([caveat]));
    }
}

#[test]
fn merge_warns_of_slow_rust_builds_as_the_main_job_does() {
    let case = with_two_profiles();
    case.write("rust", "_RNvCs1_3app4main:9:1\n 1: 9\n");
    case.write("list", (0..200).map(|n| format!("_RNvCs{}_3app4drop\n", n * 7919)).collect::<String>());
    case.run("llvm-profdata-22 merge --sample --extbinary --prof-sym-list=list rust -o listed");
    for (arguments, is_slow) in
        [("listed", false), ("listed --max-size 500", true), ("listed --format=text", true), ("a --format=text", false)]
    {
        let messages = case.messages(&format!("profgen merge {arguments} -o c"));
        assert_eq!(messages.contains("recursive destructors"), is_slow, "{arguments}: {messages}");
    }
}

#[test]
fn merge_spells_options_as_the_main_job_does() {
    with_two_profiles().run(
        "profgen merge a -o plain; profgen merge --compress-all-sections a -o packed; if cmp plain packed; then false; fi
         profgen merge a --compress-all-sections=1 -o - | cmp packed
         profgen merge a --compress-all-sections=0 --use-md5=0 -o - | cmp plain
         for jobs in -j1 '-j 1' --jobs=1 '--jobs 1'; do profgen $jobs merge a -o - | cmp plain; done",
    );
}

#[test]
fn merge_takes_a_list_and_may_update_an_input() {
    let case = with_two_profiles();
    case.write("list", "\u{feff}# last week\r\n3,a\r\n\r\n b\r\n");
    case.run("llvm-profdata-22 merge --sample --text --weighted-input=3,a b -o expected");
    case.assert_error("profgen merge -f list -o list", &["overwritten"]);
    case.assert_error("profgen merge --weighted-input 0,a -o c", &["at least 1"]);
    case.run("profgen merge -f list --format text -o b; cmp b expected");
}

#[test]
fn merge_keeps_what_the_format_can_hold_and_says_what_it_cannot() {
    let case = Case::new(BY_LINE);
    case.run(&format!("profgen {JOB} --populate-profile-symbol-list; profgen merge app.prof -o - | cmp app.prof"));
    let messages = case.messages("profgen merge app.prof --format binary -o raw");
    assert!(messages.contains("symbol list") && messages.contains("pre-inliner's decisions"), "{messages}");
    case.run("llvm-profdata-22 merge --sample --extbinary --gen-partial-profile raw -o partial");
    assert!(
        case.run("profgen merge partial -o c; llvm-profdata-22 show --sample --show-sec-info-only c")
            .contains("partial")
    );
    assert_eq!(json_of(&case, "merge app.prof raw -o c")["caveats"], json!(["partly_preinlined"]));
}

#[test]
fn merge_names_conflicting_checksums_and_refuses_other_kinds() {
    let case = with_two_profiles();
    case.write("old", "_Z1fv:50:1\n 1: 50\n !CFGChecksum: 1\n");
    case.write("new", "_Z1fv:30:1\n 1: 30\n !CFGChecksum: 2\n");
    let messages = case.messages("profgen merge old --weighted-input 2,new --format text -o c");
    assert!(messages.contains("with a total of 50") && messages.contains("f(): 60 with checksum 2"), "{messages}");
    assert_eq!(case.read("c"), b"_Z1fv:60:2\n 1: 60\n !CFGChecksum: 2\n");
    case.assert_error("profgen merge old new --strict -o d", &["checksum", "f()"]);
    case.assert_error("profgen merge old a -o d", &["old and a", "pseudo-probe and line"]);
    case.write("contexts", "[f:1 @ g]:5:1\n 1: 5\n");
    case.assert_error("profgen merge a contexts -o d", &["--nest"]);
    assert!(!case.path("d").exists());
}

#[test]
fn columns_widen_for_large_counts() {
    let case = Case::new(BY_LINE);
    case.write("a", "f:1:1\n 1: 1000000000000000\n");
    let text = case.run("profgen diff a a");
    let expected = "\
Counts            1,000,000,000,000,000  1,000,000,000,000,000     +0.0%
Functions                             1                      1     +0.0%";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn a_profile_may_come_from_standard_input() {
    let case = with_two_profiles();
    case.run(&format!("profgen {JOB}"));
    for command in ["check", "report", "graph", "diff b", "merge --format=text -o - b", "outline --binary app"] {
        let profile = if command.contains("app") { "app.prof" } else { "a" };
        let run = |path: &str| case.run(&format!("cat {profile} | profgen {command} {path} | tail -n +3"));
        assert_eq!(run("-"), run("/dev/stdin"), "{command}");
    }
    case.assert_error("profgen merge - --weighted-input 2,- -o c < a", &["only once"]);
    case.assert_error("profgen diff - - < a", &["only once"]);
}

#[test]
fn a_copied_inlinee_counts_once() {
    let case = Case::new(BY_LINE);
    case.write("copied", "main:200:1\n 1: 100\n 2: gone:100\n  1: 100\n  !Attributes: 6\ngone:100:1\n 1: 100\n");
    case.write("called", "main:100:1\n 1: 100\ngone:100:1\n 1: 100\n");
    assert_eq!(json_of(&case, "check copied --binary app")["staleness"]["share"], 0.5);
    for pair in ["copied called", "copied copied"] {
        assert_eq!(json_of(&case, &format!("diff {pair}"))["overlap"], 1.0, "{pair}");
    }
    let ours = json_of(&case, "diff copied called")["similarity"].as_f64().unwrap();
    let theirs = case.run("llvm-profdata-22 overlap --sample copied called");
    assert!(theirs.contains(&format!("profile similarity: {:.3}%", 100.0 * ours)), "{ours} {theirs}");
}

#[test]
fn all_reports_call_a_kind_the_same() {
    let case = Case::new(BY_PROBE);
    for (options, kind) in [("", "by probe, pre-inlined"), (RAW, "by probe, un-nested contexts"), (FLAT, "by probe")] {
        case.run(&format!("profgen {JOB} {options} -o p"));
        assert_eq!(json_of(&case, "check p")["kind"], kind);
        assert_eq!(json_of(&case, "diff p p")["after"]["kind"], kind);
        assert!(case.run("profgen report p").contains(&format!("; {kind}, extbinary")));
    }
}

#[test]
fn inlinees_without_debug_info_are_not_stale() {
    let case = Case::new(BY_LINE);
    case.write("m.c", "int work(int); int main(int count, char **words) { return work(count); }");
    case.write("w.c", "static int square(int x) { return x * x; } int work(int x) { return square(x); }");
    case.write("fresh", "work:200:1\n 0: 100\n 0: square:100\n  0: 100\n");
    case.write("promoted", "work:100:1\n 0: 100\nsquare:100:1\n 0: 100\n");
    case.write("stale", "main:200:1\n 0: 100\n 0: cube:100\n  0: 100\n");
    case.run(
        "$CC -gsplit-dwarf -c m.c w.c; $CC m.o w.o -o split; llvm-dwp-22 -e split -o package; rm w.dwo
         $CC -g0 -c w.c -o plain.o; $CC m.c plain.o -o partly; $CC -g0 m.c w.c -o bare",
    );
    for (binaries, is_compared) in
        [("split --dwp package", true), ("split", false), ("partly", false), ("bare --binary app", false)]
    {
        let staleness = &json_of(&case, &format!("check fresh --binary {binaries}"))["staleness"];
        assert_eq!(
            json!([staleness["share"], staleness["compared_inlinees"]]),
            json!([0.0, is_compared]),
            "{binaries}"
        );
    }
    assert!(case.run("profgen check fresh --binary split").contains("w.dwo"));
    case.assert_error("profgen check promoted --binary split", &["w.dwo", "--dwp"]);
    case.run("profgen check promoted --binary split --dwp package");
    assert_eq!(json_of(&case, "check stale --binary partly")["staleness"]["gone"], 0.5);
}

#[test]
fn a_binary_spells_out_hashed_names() {
    let case = Case::new(BY_LINE);
    case.run(&format!("profgen {JOB} -o plain; profgen {JOB} --use-md5 -o hashed"));
    for (command, list) in [("check --min-density 1000000000", "/sparse/top"), ("graph", "/functions")] {
        let [plain, hashed] = ["plain", "hashed"].map(|profile| {
            let result = json_of(&case, &format!("{command} {profile} --binary app --top -1"));
            let rows = result.pointer(list).unwrap().as_array().unwrap().iter();
            rows.map(|row| row["name"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
        });
        assert!(!plain.is_empty());
        assert_eq!(plain, hashed, "{command}");
    }
}

#[test]
fn diff_pairs_rust_names_across_hashes_unless_several_read_the_same() {
    let case = Case::new(BY_LINE);
    for (name, [own, first, second]) in [("a", [1, 2, 3]), ("b", [4, 5, 6])] {
        let legacy = |path: &str, hash: u8| format!("_ZN3app{path}17h{hash:016x}E");
        let (run, generic) = (legacy("3run", own), [first, second].map(|hash| legacy("4drop", hash)));
        let paired = format!("{run}:80:1\n 1: 50\n 2: _RNvCs{own}_3app4step:30\n  1: 30\n");
        case.write(name, format!("{paired}{}:10:1\n 1: 10\n{}:10:1\n 1: 10\n", generic[0], generic[1]));
    }
    let diff = json_of(&case, "diff a b");
    assert_eq!((&diff["overlap"], &diff["function_overlap"]), (&json!(0.8), &json!(0.8)));
    let totals = ["rehashed", "appeared", "vanished", "newly_inlined"].map(|sort| &diff[sort]["total"]);
    assert_eq!(json!(totals), json!([2, 2, 2, 0]));
    assert_eq!(diff["rehashed"]["top"][0]["symbol"], "_ZN3app3run17h0000000000000004E");
    assert_eq!(json_of(&case, "diff a a")["rehashed"]["total"], 0);
}

#[test]
fn a_name_that_text_would_change_is_refused() {
    let case = Case::new(BY_LINE);
    case.write("a", "zzz:9:1\n 1: 4 #g:2\n 2: 3d:5\n  1: 5\n");
    case.run("profgen merge a -o b; echo old > c");
    case.assert_error("profgen merge b --format=text -o c", &["\"3d\"", "--format=extbinary"]);
    case.run("sed 's/zzz/#zz/; s/3d/d3/' b > renamed");
    case.assert_error("profgen merge renamed --format=text -o c", &["\"#zz\""]);
    assert_eq!(case.read("c"), b"old\n");
    // A call target may start as a comment does.
    case.run("sed 's/3d/d3/' b | profgen merge - --format=text -o c");
    assert_eq!(case.load("c").calls_to("#g"), 2);
}
