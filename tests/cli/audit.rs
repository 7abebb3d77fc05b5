//! `profgen audit`, on programs whose branches have known odds.

use serde_json::Value;

use crate::support::Case;

const MAP: &str = "-fbasic-block-address-map -mllvm -pgo-analysis-map=func-entry-count,bb-freq,br-prob";
const ODDS_ALONE: &str = "-fbasic-block-address-map -mllvm -pgo-analysis-map=br-prob";
const RUSTC: &str = "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cpanic=abort -Zdebug-info-for-profiling odds.rs";

/// Makes `app.prof` with the `compiler`, and rebuilds `app` with it and the `map`.
fn rebuilt(compiler: &str, map: &str) -> Case {
    let case = Case::new(&format!("{compiler} odds.c -o app"));
    case.run("profgen --binary app --perf perf.data --format=text -o app.prof");
    case.run(&format!("{compiler} {map} -fprofile-sample-use=app.prof odds.c -o app"));
    case
}

/// Records `app` with the `input`, and audits it.
fn audit(case: &Case, input: &str, options: &str) -> Value {
    case.run(&format!("$RECORD -o new.data -- ./app {input}"));
    serde_json::from_str(&case.run(&format!("profgen audit --binary app --perf new.data --json {options}"))).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The first entry of a list that lies in `function`.
#[track_caller]
fn entry<'a>(audit: &'a Value, list: &str, function: &str) -> &'a Value {
    let mut entries = audit[list]["top"].as_array().unwrap().iter();
    entries.find(|entry| entry["function"] == function).unwrap_or_else(|| panic!("no {function} in {audit:#}"))
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((number(value) - expected).abs() < 0.04, "{value} is not near {expected}");
}

cases! { turned_around:
    by_line("$CC $LINE", MAP);
    by_probe("$CC $PROBE", MAP);
    with_probabilities_alone("$CC $LINE", ODDS_ALONE);
    on_aarch64("$CC $ARM $LINE", MAP);
    with_split_dwarf("$CC $LINE -gsplit-dwarf", MAP);
    from_clang_19("clang-19 -O2 -g --ld-path=ld.lld-22 -Wl,--build-id $LINE", MAP);
}

/// One of three branches that run equally often goes from 90% to 30%.
fn turned_around(compiler: &str, map: &str) {
    let case = rebuilt(compiler, map);
    let same = audit(&case, "", "");
    assert!(number(&same["branch_error"]) < 0.02, "{same:#}");
    assert_eq!((&same["used_profile"], &same["cold_code"]["total"]), (&true.into(), &0.into()), "{same:#}");

    let other = audit(&case, "30", "--profile app.prof");
    let worst = &other["branches"]["top"][0];
    assert_eq!((&worst["function"], &worst["source"]), (&"biased".into(), &"odds.c:17".into()));
    assert_near(&(number(&worst["believed"]) - number(&worst["actual"])).abs().into(), 0.6);
    assert_near(&worst["in_profile"], number(&worst["believed"]));
    assert_near(&other["branch_error"], 0.6 * number(&worst["runs"]) / number(&other["branch_runs"]));
    assert_eq!(worst["cause"], "record_disagrees");
    assert_eq!(other["functions"]["top"][0]["source"], "odds.c:16");
    assert_eq!(other["by_language"][0]["language"], "C");
    for parts in [&other["by_cause"], &other["by_language"], &other["functions"]["top"], &other["branches"]["top"]] {
        let sum: f64 = parts.as_array().unwrap().iter().map(|part| number(&part["error"])).sum();
        assert!((sum - number(&other["branch_error"])).abs() < 1e-9, "{parts:#}");
    }
}

#[test]
fn short_branch_records_give_the_same_odds() {
    let case = rebuilt("$CC $LINE", MAP);
    case.run("lbr-record --depth 4 --period 31 --limit 8000 -o new.data -- ./app 30");
    let audit: Value = serde_json::from_str(&case.run("profgen audit --binary app --perf new.data --json")).unwrap();
    let actual = number(&entry(&audit, "branches", "biased")["actual"]);
    assert_near(&actual.min(1.0 - actual).into(), 0.3);
}

#[test]
fn code_that_the_profile_never_saw_is_named() {
    let case = rebuilt("$CC $LINE", MAP);
    let audit = audit(&case, "90 rare", "app.prof");
    let (rare, main) = (entry(&audit, "cold_code", "rare"), entry(&audit, "cold_code", "main"));
    assert_eq!((&rare["has_profile"], &rare["cause"]), (&false.into(), &"no_profile".into()));
    assert_eq!((&main["has_profile"], &main["cause"]), (&true.into(), &"record_disagrees".into()));
    assert_eq!(audit["cold_code"]["total"], 2);
    let text = case.run("profgen audit --binary app --perf new.data - < app.prof");
    for words in ["at odds.c:27  either", "inlined at odds.c:37  rare", "cause: no profile for the function"] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn the_cause_of_cold_code_agrees_with_its_heading() {
    let case = rebuilt("$CC $LINE", MAP);
    audit(&case, "90 rare", "");
    let with = |function: &str| {
        let counts: String = (0..20).map(|line| format!(" {line}: 100\n")).collect();
        case.write("more.prof", [case.read("app.prof"), format!("{function}:2000:0\n{counts}").into()].concat());
        let text = case.run("profgen audit --binary app --perf new.data more.prof");
        let lines = text.lines().skip_while(|line| !(line.contains("rare: ") && line.contains("hot block")));
        lines.take(5).collect::<Vec<_>>().join("\n")
    };
    // `either` is inlined into `rare`.
    let text = with("either");
    assert!(text.contains("without a profile") && text.contains("cause: no profile for the function"), "{text}");
    let text = with("rare");
    assert!(text.contains("left without counts by the compiler") && !text.contains("without a profile"), "{text}");
}

cases! { edited:
    a_function_without_a_profile("$LINE", r"s/^biased:/other:/", true, "no_profile");
    another_checksum("$PROBE -mllvm -salvage-stale-profile=false", r"s/CFGChecksum: .*/CFGChecksum: 7/ if $f eq 'biased'", true, "other_checksum");
    lines_without_records("$LINE", r"$_ = '' if $f eq 'biased' && /^ [2-7][.:]/", true, "no_record");
    a_profile_that_was_not_followed("$LINE", r"s/^( [56][.\d]*: )(\d+)/$1.9*$2*9/e if $f eq 'biased'", false, "not_followed");
    a_thin_profile("$LINE", r"s/^( [.\d]+: )\d+.*/${1}3/ if $f eq 'biased'", true, "too_few_samples");
}

/// Builds with a profile that a line of Perl has edited, in which `$f` is the function. The audit gets that profile or
/// the right one.
fn edited(kind: &str, edit: &str, audits_edited: bool, cause: &str) {
    let case = Case::new(&format!("$CC {kind} odds.c -o app"));
    case.write("edit.pl", format!("$f = $1 if /^(\\w+):/; {edit}"));
    case.run("profgen --binary app --perf perf.data --ignore-stack-samples --format=text -o app.prof");
    case.run(&format!(
        "perl -p edit.pl app.prof > edited.prof; $CC {kind} {MAP} -fprofile-sample-use=edited.prof odds.c -o app"
    ));
    let audit = audit(&case, "", if audits_edited { "edited.prof" } else { "app.prof" });
    assert_eq!(entry(&audit, "branches", "biased")["cause"], cause, "{audit:#}");
    assert_eq!(audit["by_cause"][0]["cause"], cause);
}

#[test]
fn copies_of_one_branch_that_behave_differently() {
    // Out of line when it is profiled, and inlined after the profile is loaded.
    let case = Case::new("sed 's/always_inline/noinline/' odds.c > apart.c; $CC $LINE -DCOPIES apart.c -o app");
    case.run("profgen --binary app --perf perf.data --ignore-stack-samples -o app.prof");
    case.run(&format!("sed -i 's/__attribute__((noinline)) void either/void either/' apart.c; $CC $LINE {MAP} -DCOPIES -fprofile-sample-use=app.prof apart.c -o app"));
    let audit = audit(&case, "", "app.prof");
    for function in ["often_left", "often_right"] {
        assert_eq!(entry(&audit, "branches", function)["cause"], "copies_differ", "{audit:#}");
    }
}

#[test]
fn two_ways_on_one_line() {
    let join = r"perl -0pe 's|// biased(.*?\n})|$1 =~ s/\n//gr|se' odds.c > joined.c";
    let case = Case::new(&format!("{join}; $CC -mllvm -no-discriminators joined.c -o app"));
    case.run("profgen --binary app --perf perf.data --ignore-stack-samples -o app.prof");
    case.run(&format!("$CC {MAP} -mllvm -no-discriminators -fprofile-sample-use=app.prof joined.c -o app"));
    assert_eq!(entry(&audit(&case, "", "app.prof"), "branches", "biased")["cause"], "shared_location");
}

cases! { unused:
    a_build_without_a_profile(MAP);
    a_build_without_a_profile_or_entry_counts(ODDS_ALONE);
}

fn unused(map: &str) {
    let case = Case::new(&format!("$CC $LINE {map} odds.c -o app"));
    case.run("profgen --binary app --perf perf.data -o app.prof");
    let audit = audit(&case, "", "app.prof");
    assert_eq!((&audit["used_profile"], &audit["by_cause"][0]["cause"]), (&false.into(), &"profile_not_used".into()));
    assert!(case.run("profgen audit --binary app --perf new.data").starts_with("This build did not use a profile"));
}

#[test]
fn timer_samples_give_cold_code_and_no_branch_error() {
    let case = rebuilt("$CC $LINE", MAP);
    case.run(
        "$RECORD -o new.data -- ./app 90 rare; perf script -i new.data --show-mmap-events -F ip -G > timer.script",
    );
    let command = "profgen audit --binary app --perfscript timer.script";
    let audit: Value = serde_json::from_str(&case.run(&format!("{command} --json"))).unwrap();
    assert_eq!((&audit["branch_error"], &audit["used_profile"]), (&Value::Null, &true.into()));
    assert_eq!(entry(&audit, "cold_code", "rare")["has_profile"], false);
    assert!(case.run(command).contains("Timer samples cannot tell"));
}

/// The flags in backquotes of the error that an audit of `app` ends with.
fn advice(case: &Case, words: &str) -> Vec<String> {
    case.assert_error("profgen audit --binary app --perf perf.data", &["app", words]);
    let error = case.messages("! profgen audit --binary app --perf perf.data");
    error.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

cases! { follow_advice:
    without_a_map("$CC", "no block address map", 1);
    without_probabilities("$CC -fbasic-block-address-map", "no branch probabilities", 1);
    with_thin_lto("$CC -flto=thin", "no block address map", 2);
    with_thin_lto_and_only_the_compilers_flags(&format!("$CC -flto=thin {MAP}"), "no block address map", 2);
    from_gcc("$GCC", "GCC", 1);
}

fn follow_advice(compiler: &str, words: &str, groups: usize) {
    let case = Case::new(&format!("{compiler} odds.c -o app"));
    let flags = advice(&case, words)[..groups].join(" ");
    case.run(&format!("{} {flags} odds.c -o app", compiler.replace("$GCC", "$CC").replace(MAP, "")));
    let audit = audit(&case, "", "");
    assert!(audit["has_hotness"] == true && number(&audit["branch_error"]) > 0.1, "{audit:#}");
}

#[test]
fn rustc_is_audited_with_the_flags_that_the_error_names() {
    let case = Case::new(&format!("{RUSTC} -o app"));
    let flags = advice(&case, "no block address map").remove(0);
    case.run("profgen --binary app --perf perf.data -o app.prof");
    case.run(&format!("{RUSTC} {flags} -Zprofile-sample-use=app.prof -o app"));
    assert!(number(&audit(&case, "", "")["branch_error"]) < 0.03);
    let other = audit(&case, "30", "app.prof");
    let worst = &other["branches"]["top"][0];
    assert_eq!((&worst["function"], &worst["source"]), (&"odds::biased".into(), &"odds.rs:14".into()));
    assert_near(&(number(&worst["believed"]) - number(&worst["actual"])).abs().into(), 0.6);
    assert_eq!((&worst["cause"], &other["by_language"][0]["language"]), (&"record_disagrees".into(), &"Rust".into()));
}

#[test]
fn the_profile_of_another_program_is_refused() {
    let case = rebuilt("$CC $LINE", MAP);
    case.run(r"$RECORD -o new.data -- ./app; printf 'other:900:300\n 1: 300\n' > other.prof");
    case.assert_error(
        "profgen audit --binary app --perf new.data other.prof",
        &["other.prof", "none of the functions"],
    );
}

#[test]
fn a_function_with_line_tables_alone_has_a_language_and_a_line() {
    let case = Case::new(&format!("$CC -gline-tables-only {MAP} odds.c -o app"));
    let audit = audit(&case, "", "");
    assert_eq!((&audit["by_language"][0]["language"], &audit["by_language"][0]["share"]), (&"C".into(), &1.0.into()));
    assert_eq!(entry(&audit, "branches", "biased")["source"], "odds.c:17");
}

#[test]
fn one_overrated_function_does_not_make_the_rest_cold() {
    let case = Case::new("$CC $LINE odds.c -o app");
    case.run("profgen --binary app --perf perf.data --ignore-stack-samples --format=text -o app.prof");
    case.write("edit.pl", r"$f = $1 if /^(\w+):/; s/(: ?)([1-9]\d*)/$1${2}00000000/g if $f eq 'go_left'");
    case.run(&format!("perl -pi edit.pl app.prof; $CC $LINE {MAP} -fprofile-sample-use=app.prof odds.c -o app"));
    assert_eq!(audit(&case, "", "")["cold_code"]["total"], 0);
}

#[test]
fn a_damaged_map_gives_a_report_or_an_error() {
    let case = rebuilt("$CC $LINE", MAP);
    case.run("$RECORD -o new.data -- ./app; llvm-objcopy-22 --dump-section .llvm_bb_addr_map=map app");
    let (binary, map, mut random) = (case.read("app"), case.read("map"), fastrand::Rng::with_seed(1));
    let start = binary.windows(map.len()).position(|bytes| bytes == map).unwrap();
    for number in 0..40 {
        let mut damaged = binary.clone();
        (0..2).for_each(|_| damaged[start + random.usize(..map.len())] ^= 1 << random.u8(..7));
        case.write(&format!("damaged{number}"), damaged);
    }
    let statuses = case.run(
        "for file in damaged*; do cp $file app; profgen audit --binary app --perf new.data app.prof > out && echo 0 || echo $?; done | sort -u",
    );
    assert_eq!(statuses, "0\n1\n");
}
