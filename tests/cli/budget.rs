//! `--max-size`, from the recording to the compiler.

use serde_json::Value;

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, RAW};

const JOB: &str = "--binary app --perf perf.data";

cases! { cut_profile_is_applied:
    flat_by_line(BY_LINE, FLAT);
    flat_by_probe(BY_PROBE, FLAT);
    pre_inlined_by_probe(BY_PROBE, "");
    contexts_by_probe(BY_PROBE, RAW);
}

fn cut_profile_is_applied(build: &str, options: &str) {
    let case = Case::new(build);
    case.run(&format!("profgen {JOB} {options} --use-md5 --compress-all-sections -o whole.prof"));
    let max_bytes = case.read("whole.prof").len() * 9 / 10;
    let messages = case.messages(&format!("profgen {JOB} {options} --max-size {max_bytes} -o cut.prof --stats s.json"));
    assert!(case.read("cut.prof").len() <= max_bytes);
    assert!(messages.contains("% of the counts") && messages.contains("--use-md5=0"), "{messages}");
    let fit = &serde_json::from_slice::<Value>(&case.read("s.json")).unwrap()["budgets"][0];
    assert!(fit["is_cut"] == true && (0.8..1.0).contains(&fit["counts_kept"].as_f64().unwrap()), "{fit}");

    // `shared` is the hottest. The compiler must find it, and draw the line between hot and cold where it was.
    let compile = |profile| {
        let build = build.replace("-o app", "-S -emit-llvm -o -");
        let code = case.run(&format!("{build} -fprofile-sample-use={profile} -Werror=backend-plugin"));
        let definition = code.lines().find(|line| line.starts_with("define") && line.contains("@shared(")).unwrap();
        let node = definition.split("!prof ").nth(1).unwrap().split(' ').next().unwrap();
        let entry = code.lines().find(|line| line.starts_with(&format!("{node} = "))).unwrap();
        let hot = code.lines().find_map(|line| line.split_once("!{i32 990000, ")).unwrap().1.to_owned();
        (entry.split("i64 ").nth(1).unwrap().trim_end_matches(['}', ',', ' ']).parse::<f64>().unwrap(), hot)
    };
    let ((whole_entries, whole_hot), (cut_entries, cut_hot)) = (compile("whole.prof"), compile("cut.prof"));
    assert!(whole_entries > 0.0 && (cut_entries / whole_entries - 1.0).abs() < 0.2, "{cut_entries} of {whole_entries}");
    assert_eq!(cut_hot, whole_hot);
}

#[test]
fn an_ample_budget_changes_nothing() {
    let case = Case::new(BY_PROBE);
    case.run(&format!(
        "profgen {JOB} -o a.prof; for size in 1M 0.5mb 64KiB; do profgen {JOB} --max-size $size -o - | cmp a.prof; done"
    ));
}

#[test]
fn names_stay_if_hashes_are_forbidden() {
    let case = Case::new(BY_PROBE);
    let messages = case.messages(&format!("profgen {JOB} --max-size 700 --use-md5=0 -o cut.prof"));
    assert!(!messages.contains("MD5") && case.read("cut.prof").len() <= 700, "{messages}");
    assert!(case.load("cut.prof").sum_in("shared", Aspect::Body) > 0);
}

#[test]
fn existing_profiles_are_cut_alike_on_any_number_of_threads() {
    let case = Case::new(BY_LINE);
    case.run(&format!("profgen {JOB} {FLAT} -o whole.prof"));
    for format in ["extbinary", "text", "binary"] {
        let options = format!("--max-size 600 --format {format}");
        case.run(&format!("profgen {JOB} {FLAT} {options} -j3 -o cut.prof"));
        assert!(case.read("cut.prof").len() <= 600);
        case.run(&format!("profgen merge whole.prof {options} -j1 -o - | cmp cut.prof"));
        case.run(&format!("profgen --binary app --llvm-sample-profile whole.prof {options} -o - | cmp cut.prof"));
    }
}

#[test]
fn impossible_budgets_are_errors() {
    let case = Case::new(BY_LINE);
    case.write("app.prof", "old");
    case.assert_error(&format!("profgen {JOB} --max-size 100"), &["100 bytes", "raise --max-size"]);
    case.assert_error(&format!("profgen {JOB} --max-size 5X"), &["200K"]);
    case.assert_error(&format!("profgen {JOB} --max-size=-1"), &["200K"]);
    assert_eq!(case.read("app.prof"), b"old");
}

/// What clang takes for the least hot count and the greatest cold one.
fn thresholds(case: &Case, profile: &str) -> [f64; 2] {
    let code = case.run(&format!("$CC $LINE calls.c -S -emit-llvm -o - -fprofile-sample-use={profile}"));
    ["!{i32 990000, i64 ", "!{i32 999999, i64 "]
        .map(|start| code.split_once(start).unwrap().1.split(',').next().unwrap().parse().unwrap())
}

#[test]
fn cut_profiles_keep_their_thresholds_through_later_steps() {
    let case = Case::new(BY_LINE);
    let functions =
        |prefix| (1..400).map(move |n| format!("{prefix}{n}:{0}:1\n 1: {0}\n", 1_000_000 / n)).collect::<String>();
    case.write("whole", functions("f"));
    case.write("other", functions("g"));
    case.run("profgen merge whole --max-size 700 -o cut; profgen merge other --max-size 700 -o other.cut");
    let messages = case.messages("profgen merge whole --max-size 700 --format=text -o cut.txt");
    assert!(messages.contains("cannot hold the thresholds"), "{messages}");
    assert!(thresholds(&case, "cut.txt")[0] > 2.0 * thresholds(&case, "whole")[0]);
    for (cut, whole) in [
        ("cut", "whole"),
        ("cut.txt", "whole"),
        ("cut --max-size 500", "whole"),
        ("cut --weighted-input 3,cut", "--weighted-input 4,whole"),
        ("cut whole", "whole whole"),
        ("cut other.cut", "whole other"),
    ] {
        case.run(&format!("profgen merge {cut} -o ours; profgen merge {whole} -o expected"));
        assert_eq!(thresholds(&case, "ours"), thresholds(&case, "expected"), "{cut}");
        assert!(case.run("profgen check ours").contains("  cut  "), "{cut}");
    }
    case.run("profgen --binary app --llvm-sample-profile cut -o refined");
    assert_eq!(thresholds(&case, "refined"), thresholds(&case, "whole"));
    assert!(!case.run("profgen check expected").contains("  cut  "));
}

#[test]
fn a_symbol_list_does_not_mark_what_another_input_lost_as_cold() {
    let case = Case::new(BY_LINE);
    case.run(&format!("profgen {JOB} --populate-profile-symbol-list -o listed; profgen {JOB} --max-size 500 -o cut"));
    assert!(case.messages("profgen merge listed cut -o sum").contains("left out the symbol list"));
    let has_list = |file| case.run(&format!("profgen report {file}")).contains("symbol list");
    assert!(has_list("listed") && !has_list("sum"));
}
