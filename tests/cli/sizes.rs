//! `profgen report` and `--report`, as text, JSON and folded stacks.

use serde_json::Value;

use crate::support::{BY_LINE, BY_PROBE, Case, RAW};

const OURS: &str = "profgen --binary app --perf perf.data -o p.prof";
const LLVMS: &str = "llvm-profgen-22 --binary app --perfdata perf.data -o p.prof";

const SMALL: &str = "main:100000:10\n 1: 1000\n 2: _ZN2ns4workEv:99000\n  1: 99000\nidle:0:0\n 1: 0\n";

fn report(case: &Case, arguments: &str) -> Value {
    serde_json::from_str(&case.run(&format!("profgen report --json {arguments}"))).unwrap()
}

fn numbers(list: &Value, key: &str) -> Vec<u64> {
    list.as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).collect()
}

fn row<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

cases! { adds_up:
    nested_by_probe(BY_PROBE, OURS.into());
    nested_by_line(BY_LINE, OURS.into());
    contexts(BY_PROBE, format!("{OURS} {RAW}"));
    contexts_as_text(BY_PROBE, format!("{OURS} {RAW} --format=text"));
    raw_binary(BY_LINE, format!("{OURS} --ignore-stack-samples --format=binary"));
    compressed_with_hashes(BY_PROBE, format!("{OURS} --compress-all-sections --use-md5"));
    of_llvm_profgen(BY_PROBE, format!("{LLVMS} --populate-profile-symbol-list"));
    contexts_of_llvm_profgen(BY_PROBE, format!("{LLVMS} {RAW} --use-md5"));
    split_by_llvm_profdata(BY_LINE, format!("{OURS}; llvm-profdata-22 merge --sample --extbinary --split-layout p.prof -o q; mv q p.prof"));
}

fn adds_up(build: &str, command: String) {
    let case = Case::new(build);
    case.run(&command);
    let (report, size) = (report(&case, "p.prof --top 2"), case.read("p.prof").len() as u64);
    let sum = |list: &str, key: &str| numbers(&report[list], key).iter().sum::<u64>();
    assert_eq!((report["file_bytes"].as_u64(), sum("sections", "bytes")), (Some(size), size));
    let overhead = report["overhead_bytes"].as_u64().unwrap();
    let [counts, samples] = [&report["figures"]["counts"], &report["samples"]].map(|sum| sum.as_u64().unwrap());
    for (key, whole) in [("bytes", size - overhead), ("counts", counts), ("samples", samples)] {
        for list in ["hotness", "depths", "namespaces"] {
            assert_eq!(sum(list, key), whole, "{key} of {list}");
        }
        assert_eq!(sum("functions", key) + report["other_functions"][key].as_u64().unwrap(), whole);
    }

    // Beyond the fixed sections, only the lengths of tables belong to no function.
    let sections = report["sections"].as_array().unwrap();
    let is_fixed = |section: &&Value| ["header", "summary", "symbol list"].iter().any(|name| section["name"] == *name);
    let fixed: u64 = sections.iter().filter(is_fixed).map(|section| section["bytes"].as_u64().unwrap()).sum();
    assert!((fixed..fixed + 32).contains(&overhead), "{report:#}");

    // The same contexts as llvm-profdata finds.
    let text = case.run("llvm-profdata-22 merge --sample --text p.prof -o -");
    let totals = text.lines().filter(|line| !line.starts_with(' ')).map(|line| line.rsplit(':').nth(1).unwrap());
    let totals: u64 = totals.map(|total| total.parse::<u64>().unwrap()).sum();
    // Its totals include the copies.
    let (profile, _) = profgen::profile::decode(&case.read("p.prof")).unwrap();
    let (mut pending, mut has_copies) = (profile.functions().collect::<Vec<_>>(), false);
    while let Some(function) = pending.pop() {
        has_copies |= function.is_copy();
        pending.extend(function.inlinees().map(|(_, inlinee)| inlinee));
    }
    assert!(if has_copies { samples < totals } else { samples == totals }, "{samples} of {totals}");
    let listing = case.run("llvm-profdata-22 show --sample p.prof");
    assert_eq!(report["context_count"], listing.matches(" sampled lines").count());

    if report["format"] == "extbinary" {
        let table = case.run("llvm-profdata-22 show --sample --show-sec-info-only p.prof");
        let sizes = table.lines().filter(|line| line.contains("Offset: ")).map(|line| line.split("Size: ").nth(1));
        let sizes: Vec<u64> = sizes.map(|rest| rest.unwrap().split(',').next().unwrap().parse().unwrap()).collect();
        assert_eq!(numbers(&report["sections"], "bytes")[1..], sizes);
    }
}

#[test]
fn each_function_has_the_bytes_of_its_lines() {
    let case = Case::new(BY_LINE);
    case.write("p.prof", SMALL);
    let report = report(&case, "p.prof");
    let [own, inlinee, idle] =
        ["main:100000:10\n 1: 1000\n", " 2: _ZN2ns4workEv:99000\n  1: 99000\n", "idle:0:0\n 1: 0\n"]
            .map(|lines| lines.len() as u64);
    assert_eq!(numbers(&report["functions"], "bytes"), [own + inlinee, idle]);
    assert_eq!(numbers(&report["depths"], "bytes"), [own + idle, inlinee]);
    assert_eq!(numbers(&report["depths"], "samples"), [1000, 99000]);
    assert_eq!(numbers(&report["hotness"], "bytes"), [own + inlinee, 0, 0, idle]);
    assert_eq!(row(&report["namespaces"], "ns")["bytes"], inlinee);
    assert_eq!(row(&report["inlinees"], "ns::work()")["bytes"], inlinee);
    assert_eq!(report["cold_bytes"], idle);

    // Each line is one byte longer, and the mark belongs to no function.
    case.write("windows.prof", format!("\u{feff}{}", SMALL.replace('\n', "\r\n")));
    let windows = self::report(&case, "windows.prof");
    assert_eq!(numbers(&windows["functions"], "bytes"), [own + inlinee + 4, idle + 2]);
    assert_eq!(windows["overhead_bytes"], 3);

    assert_eq!(case.run("profgen report p.prof --folded -"), "main 1000\nmain;ns::work() 99000\n");
    let by_bytes = format!("main {own}\nmain;ns::work() {inlinee}\nidle {idle}\n");
    assert_eq!(case.run("profgen report p.prof --folded - --weight bytes"), by_bytes);
    let text = case.run("profgen report p.prof");
    assert!(text.contains("ns::work()") && text.contains("never ran"), "{text}");
}

#[test]
fn a_function_costs_what_leaving_it_out_saves() {
    let case = Case::new(BY_LINE);
    let extra = "zzz_extra:0:0\n 1: 0\n 2: zzz_inlinee:0\n  7: 0\n  !CFGChecksum: 99\n !CFGChecksum: 123456789\n";
    let base = "main:100:1\n 1: 100\n !CFGChecksum: 5\n";
    case.write("with.txt", format!("{base}{extra}"));
    case.write("without.txt", base);
    case.run("for name in with without; do llvm-profdata-22 merge --sample --extbinary $name.txt -o $name.prof; done");
    let saved = case.read("with.prof").len() - case.read("without.prof").len();
    assert_eq!(row(&report(&case, "with.prof")["functions"], "zzz_extra")["bytes"], saved);
}

#[test]
fn thresholds_are_the_compilers() {
    let case = Case::new(BY_PROBE);
    for options in ["", RAW, "--generate-merged-base-profiles"] {
        case.run(&format!("{OURS} {options}"));
        let (ours, bytes) = (report(&case, "p.prof"), case.read("p.prof"));
        let theirs =
            profgen::profile::Thresholds::of(&profgen::profile::decode(&bytes).unwrap().0, &Default::default());
        assert_eq!((&ours["hot_threshold"], &ours["cold_threshold"]), (&theirs.hot.into(), &theirs.cold.into()));
    }
}

#[test]
fn the_what_if_is_what_the_options_give() {
    let case = Case::new(BY_PROBE);
    case.run(&format!("{OURS} --populate-profile-symbol-list"));
    let report = report(&case, "p.prof --what-if");
    let alternatives = report["what_if"].as_array().unwrap();
    for alternative in alternatives {
        case.run(&format!("profgen merge p.prof -o q.prof {}", alternative["options"].as_str().unwrap()));
        assert_eq!(alternative["bytes"], case.read("q.prof").len(), "{alternative}");
    }
    assert!(alternatives.iter().any(|it| it["options"] == "--use-md5" && it["counts_kept"] == 1.0));
    assert!(alternatives.iter().any(|it| it["max_bytes"].is_u64() && it["counts_kept"].as_f64() < Some(1.0)));
    assert!(case.run("profgen report p.prof --what-if").contains("--max-size="));
}

#[test]
fn the_main_job_adds_its_stages_and_samples() {
    let case = Case::new(BY_PROBE);
    let size = |options: &str| case.run(&format!("{OURS} {options}; stat -c %s p.prof")).trim().parse::<u64>().unwrap();
    let hot = "--profile-summary-hot-count=2000";
    let trim = &format!("{hot} --trim-cold-profile --csprof-merge-cold-context");
    let expected = [size("--csspgo-preinliner=0 --csprof-merge-cold-context=0"), size(hot), size(trim)];
    let untouched = case.read("p.prof");
    case.run(&format!("{OURS} {trim} --report r.json --report r.txt"));
    assert_eq!(case.read("p.prof"), untouched);

    let report: Value = serde_json::from_slice(&case.read("r.json")).unwrap();
    let binary = &report["binaries"][0];
    assert_eq!(numbers(&binary["stages"], "bytes"), expected);
    assert!(expected[2] < expected[1] && report["file_bytes"] == expected[2], "{expected:?}");
    assert_eq!(numbers(&binary["outcomes"], "samples").iter().sum::<u64>(), case.recording.sample_count() as u64);
    assert!(case.run("cat r.txt").contains("after pre-inlining"));
}

#[test]
fn a_deep_and_wide_profile_gives_one_report_on_any_number_of_threads() {
    let case = Case::new(BY_LINE);
    let deep: String = (0..100_000).map(|depth| format!("f{}:1 @ ", depth % 7)).collect();
    let wide: String = (0..5000).map(|n| format!("[main:{n} @ g{}]:{n}:1\n 1: {n}\n", n % 100)).collect();
    case.write("p.prof", format!("{wide}[{deep}leaf]:5:1\n 1: 5\n{wide}"));
    let [one, many] =
        [1, 4].map(|jobs| case.run(&format!("profgen report -j{jobs} p.prof --json --folded out; cat out")));
    assert!(one == many && one.contains("65537-100001"));
    case.run("profgen report p.prof --top -1 | head -1; profgen report p.prof --html - | head -1");
}

#[test]
fn bad_input_and_output_are_errors() {
    let case = Case::new(BY_PROBE);
    case.run(&format!("{OURS}; head -c 400 p.prof > cut.prof; touch empty.prof; mkdir out; cp app twin"));
    case.assert_error("profgen report cut.prof", &["cut.prof", "damaged"]);
    case.assert_error("profgen report empty.prof", &["empty.prof", "no functions"]);
    case.assert_error("profgen report app", &["app", "not an LLVM sample profile"]);
    case.assert_error("profgen report missing.prof", &["missing.prof"]);
    case.assert_error("profgen report p.prof --html p.prof", &["is an input"]);
    case.assert_error("profgen report p.prof --html - --json", &["two outputs"]);
    case.assert_error(&format!("{OURS} --report p.prof"), &["two outputs"]);
    case.assert_error("profgen --binary app --binary twin --perf perf.data -o out --report r.txt", &["one profile"]);
}

#[test]
fn a_name_too_long_to_read_stays_a_symbol() {
    let case = Case::new(BY_LINE);
    // Each parameter is a template of two of the one before.
    let symbol = |steps: usize| {
        let earlier = ('0'..='9').chain('A'..='Z').take(steps);
        format!("_Z1f1AIiiE{}", earlier.map(|number| format!("S_IS{number}_S{number}_E")).collect::<String>())
    };
    case.write("p.prof", format!("{}:1:1\n 1: 1\n{}:1:1\n 1: 1\n", symbol(36), symbol(1)));
    let functions = &report(&case, "p.prof")["functions"];
    assert_eq!(functions[0]["name"], symbol(36));
    assert_eq!(functions[1]["name"], "f(A<int, int>, A<A<int, int>, A<int, int> >)");
}
