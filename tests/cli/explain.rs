//! `profgen explain`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{BY_LINE, BY_PROBE, Case, RAW};

const APP: &str = "--binary app --perf perf.data";

fn explain(case: &Case, arguments: &str) -> Value {
    serde_json::from_str(&case.run(&format!("profgen explain --json {arguments}"))).unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

cases! { places:
    calls_have_their_lines(BY_LINE);
    calls_have_their_lines_by_probe(BY_PROBE);
    calls_have_their_lines_with_split_dwarf("$CC $LINE -gsplit-dwarf calls.c -o app");
    calls_have_their_lines_in_dwarf_4("$CC $PROBE -gdwarf-4 calls.c -o app");
}

fn places(build: &str) {
    let case = Case::new(build);
    let source = String::from_utf8(case.read("calls.c")).unwrap();
    let explained = explain(&case, &format!("main {APP}"));
    for (callee, text, reason) in [
        ("mix", "    x = mix(x);", "inlined-before"),
        ("descend", "    descend(x >> 29);", if build.contains("PROBE") { "fits-chain" } else { "not-inlinable" }),
        ("from_right", "    sink = sides[x >> 31](x);", "indirect"),
    ] {
        let mut calls = list(&explained["functions"][0]["tree"]["calls"]);
        let call = calls
            .find(|call| call["callee"]["name"].as_str().unwrap().starts_with(callee) && call["level"] == 0)
            .unwrap();
        let line = source.lines().position(|line| line == text).unwrap() + 1;
        assert!(call["place"].as_str().unwrap().ends_with(&format!("calls.c:{line}")), "{call}");
        assert_eq!(call["reason"], reason);
        assert!(call["count"].as_u64().unwrap() > 0 && explained["reasons"][reason].is_string());
    }
}

#[test]
fn the_trees_are_those_of_the_profile() {
    let case = Case::new(BY_PROBE);
    for policy in ["nested", "benefit", "llvm", "replay", "none"] {
        let mut paths = BTreeSet::new();
        for function in list(&explain(&case, &format!("'' --top=-1 {APP} --inline-policy={policy}"))["functions"]) {
            let mut path = vec![function["symbol"].as_str().unwrap()];
            paths.extend(function["tree"].is_object().then(|| path.join(" ")));
            for call in function["tree"]["calls"].as_array().into_iter().flatten().filter(|call| call["inline"] == true)
            {
                path.truncate(call["level"].as_u64().unwrap() as usize + 1);
                path.push(call["callee"]["symbol"].as_str().unwrap());
                paths.insert(path.join(" "));
            }
        }
        assert_eq!(paths, case.clean(&format!("--inline-policy={policy}")).call_paths(), "{policy}");
    }
}

#[test]
fn limits_name_the_functions_that_they_stopped() {
    let case = Case::new(BY_PROBE);
    case.run(&format!("profgen {APP} {RAW} -o raw.prof"));
    let arguments = "main --binary app -llvm-sample-profile raw.prof --sample-profile-inline-limit-max=200";
    let explained = explain(&case, arguments);
    assert_eq!(explained["stopped"]["maximum-limit"][0]["name"], "main");
    let tree = &explained["functions"][0]["tree"];
    assert_eq!((&tree["stopped_by"], &tree["budget"]), (&"maximum-limit".into(), &200.into()));
    assert!(list(&tree["calls"]).any(|call| call["reason"] == "maximum-limit" && call["budget_left"] == 0));
    let text = case.run(&format!("profgen explain {arguments}"));
    assert!(text.contains("stopped at the maximum-limit:\n  main\n") && text.contains("calls.c:"), "{text}");
}

#[test]
fn a_function_is_found_by_any_form_of_its_name() {
    let case = Case::new("$CC $PROBE shapes.cpp -fno-rtti -o app");
    let first = explain(&case, &format!("easur {APP}"))["functions"][0].take();
    assert!(
        first["name"].as_str().unwrap().contains("measure(") && first["symbol"].as_str().unwrap().starts_with("_Z")
    );
    assert_eq!(first["candidacies"][0]["host"]["name"], "main");
    for pattern in [first["name"].as_str().unwrap(), first["symbol"].as_str().unwrap(), "measure"] {
        assert_eq!(explain(&case, &format!("'{pattern}' {APP}"))["functions"], Value::from(vec![first.clone()]));
    }
}

#[test]
fn what_cannot_be_explained_is_an_error() {
    let case = Case::new(BY_PROBE);
    case.assert_error(&format!("profgen explain absent {APP}"), &["absent", "app"]);
    case.assert_error(&format!("profgen explain main {APP} --ignore-stack-samples"), &["call stacks"]);
    case.assert_error(&format!("profgen explain main {APP} --csspgo-preinliner=0"), &["--csspgo-preinliner"]);
}

#[test]
fn a_call_back_into_a_cycle_is_listed() {
    let case = Case::new("$CC $PROBE mutual.c -o app");
    let explained = explain(&case, &format!("even {APP}"));
    let calls: Vec<_> = list(&explained["functions"][0]["tree"]["calls"]).collect();
    assert!(calls.iter().any(|call| call["callee"]["name"] == "even" && call["reason"] == "recursive"), "{explained}");
    let explained = explain(&case, &format!("odd {APP}"));
    let call = &explained["functions"][0]["tree"]["calls"][0];
    assert!(call["callee"]["name"] == "even" && call["reason"] == "earlier-turn", "{explained}");
}
