//! One profile has one set of figures, whichever command is asked.

use serde_json::{Value, json};

use crate::support::{BY_LINE, BY_PROBE, Case, RAW};

const INPUTS: &str = "--binary app --perf perf.data";

fn json(case: &Case, command: &str) -> Value {
    serde_json::from_str(&case.run(command)).unwrap()
}

cases! { commands_agree:
    by_line(BY_LINE, "");
    by_probe(BY_PROBE, "");
    flat(BY_LINE, "--ignore-stack-samples");
    contexts(BY_PROBE, RAW);
    as_text(BY_LINE, "--format=text");
    hashed(BY_PROBE, "--use-md5");
}

fn commands_agree(build: &str, options: &str) {
    let case = Case::new(build);
    let summary = case.messages(&format!("profgen {INPUTS} {options} -o p.prof --stats stats.json"));
    let figures = json(&case, "cat stats.json")["binaries"][0]["figures"].take();
    assert!(figures["counts"].as_u64() > Some(0) && figures["functions"].as_u64() > Some(1), "{figures}");
    assert_figures(&case, &figures);

    let (counts, functions) = (figures["counts"].to_string(), &figures["functions"]);
    let shows = |text: &str, wanted: String| assert!(text.replace(',', "").contains(&wanted), "{wanted} in {text}");
    shows(&summary, format!("counts     {counts}\n  functions  {functions} in {} ", figures["top_level_profiles"]));
    let report = case.run("profgen report p.prof");
    shows(&report, format!("\n{functions} functions in "));
    shows(&report, format!(" with {counts} counts\n"));
    shows(&case.run("profgen graph p.prof"), format!(" of {functions} functions"));
    shows(&case.messages("profgen merge p.prof -o q.prof"), format!("with {functions} functions"));
}

/// Every command that reads `p.prof` must give these `figures`.
fn assert_figures(case: &Case, figures: &Value) {
    for command in ["report p.prof", "check p.prof --min-density 0", "merge p.prof -o q.prof"] {
        assert_eq!(&json(case, &format!("profgen {command} --json"))["figures"], figures, "{command}");
    }
    let diff = json(case, "profgen diff p.prof p.prof --json");
    figures.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&diff["after"][key], value, "{key}"));

    let graph = json(case, "profgen graph p.prof --top -1 --json");
    assert_eq!((&graph["total_functions"], &graph["total_count"]), (&figures["functions"], &figures["counts"]));
    let vertices = graph["functions"].as_array().unwrap();
    assert_eq!(figures["functions"], vertices.len());
    assert_eq!(figures["counts"], vertices.iter().map(|it| it["own_count"].as_u64().unwrap()).sum::<u64>());

    let folded = case.run("profgen report p.prof --folded -");
    let weights = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(figures["counts"], weights.sum::<u64>());
}

#[test]
fn a_copy_adds_a_context_and_no_counts() {
    let case = Case::new(BY_LINE);
    let main = "main:900:1\n 1: 10 puts:10\n 2: wrapper:200\n  1: inner:200\n   1: 20\n 3: idle:0\n  1: 0\n";
    let copy = " 4: work:600\n  1: 300\n  !Attributes: 4\n";
    case.write("p.prof", format!("{main}{copy}work:600:3\n 1: 300\n"));
    // All but `idle` ran.
    assert_figures(&case, &json!({ "counts": 330, "functions": 5, "top_level_profiles": 2, "contexts": 6 }));
    assert_eq!(json(&case, "profgen report p.prof --json")["samples"], 900);
    assert_eq!(json(&case, "profgen check p.prof --json")["density"], 330.0 / 4.0);
    let graph = json(&case, "profgen graph p.prof --json");
    assert_eq!((&graph["functions"][0]["name"], &graph["functions"][0]["count"]), (&json!("main"), &json!(30)));
}

#[test]
fn thresholds_and_density_agree() {
    let case = Case::new(BY_LINE);
    case.run(&format!(
        "profgen {INPUTS} -o p.prof --stats stats.json; profgen merge p.prof --max-size 500 -o cut.prof"
    ));
    let explained = json(&case, &format!("profgen explain main {INPUTS} --json"));
    // A cut file keeps the summary, and so the thresholds, of the whole profile.
    for file in ["p.prof", "cut.prof"] {
        let report = json(&case, &format!("profgen report {file} --json"));
        ["hot_threshold", "cold_threshold"].iter().for_each(|key| assert_eq!(report[key], explained[key], "{file}"));
    }
    let check = json(&case, "profgen check p.prof --min-density 0 --json");
    assert_eq!(check["density"], json(&case, "cat stats.json")["binaries"][0]["density"]);
}
