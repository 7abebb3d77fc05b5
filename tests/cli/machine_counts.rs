//! The counts of arcs and calls that `profgen graph` shows, from branch records and from timer samples.

use serde_json::Value;

use crate::support::Case;

const BRANCHES: &str = "--perf perf.data";
const TIMER: &str = "--perfscript timer.script";

fn recorded(program: &str, flags: &str) -> Case {
    let case = Case::new(&format!("$CC {flags} {program} -o app"));
    case.run("perf script -i perf.data --show-mmap-events -F ip > timer.script");
    case
}

fn graph(case: &Case, source: &str, function: &str) -> Value {
    let command = format!("profgen graph --json {source} --binary app --function {function} --top -1");
    serde_json::from_str(&case.run(&command)).unwrap()
}

fn list<'v>(value: &'v Value, key: &str) -> &'v [Value] {
    value[key].as_array().unwrap()
}

/// The dispatch loop has a table with many cases, so inference routes it through a shared node.
const SWITCH: &str = r#"cat > switch.c <<'END'
volatile unsigned sink;
#define CASE(n) case n: sink = i * (2 * n + 3); sink += n; sink ^= i >> n; break;
int main(void) {
  for (unsigned i = 0; i < 200000; i++) {
    switch (i % 4 ? i % 13 : 0) {
      CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12)
    }
    if (i % 5 == 0)
      sink = i;
  }
}
END
"#;

cases! { arcs_add_up_to_their_blocks:
    arcs_from_branch_records(BRANCHES, "");
    arcs_from_branch_records_on_aarch64(BRANCHES, "$ARM");
    arcs_from_timer_samples(TIMER, "");
}

fn arcs_add_up_to_their_blocks(source: &str, flags: &str) {
    let case = Case::new(&format!("{SWITCH}$CC {flags} switch.c -o app"));
    case.run("perf script -i perf.data --show-mmap-events -F ip > timer.script");
    let graph = graph(&case, source, "main");
    let (blocks, arcs) = (list(&graph, "blocks"), list(&graph, "arcs"));
    assert!(arcs.iter().filter(|arc| arc["kind"] == "table" && arc["count"].as_u64() > Some(0)).count() >= 2);
    let mut checked = 0;
    for (number, block) in blocks.iter().enumerate() {
        let Some(count) = block["count"].as_f64().filter(|&count| count > 200.0) else { continue };
        // Each sample of branch records begins and ends somewhere, so what enters a block matches it less closely.
        for (end, tolerance) in [("from", 0.02), ("to", 0.15)] {
            let own: Option<Vec<_>> =
                arcs.iter().filter(|arc| arc[end] == number).map(|arc| arc["count"].as_f64()).collect();
            let Some(sum) = own.filter(|own| !own.is_empty()).map(|own| own.iter().sum::<f64>()) else { continue };
            assert!((sum / count - 1.0).abs() <= tolerance, "the arcs {end} block {number} have {sum} in {graph:#}");
            checked += 1;
        }
    }
    assert!(checked >= 8, "{graph:#}");
}

fn calls_to(graph: &Value, callee: &str) -> f64 {
    let calls = list(graph, "blocks").iter().flat_map(|block| list(block, "calls"));
    calls.filter(|call| call["callee"] == callee).filter_map(|call| call["count"].as_f64()).sum()
}

#[test]
fn calls_are_split_by_callee() {
    let case = recorded("callbacks.c", "");
    let dispatch = graph(&case, BRANCHES, "dispatch");
    let (usual, rare) = (calls_to(&dispatch, "usual"), calls_to(&dispatch, "rare"));
    assert!((2.5..3.5).contains(&(usual / rare)), "{dispatch:#}");
    assert!((0.9..=1.0).contains(&((usual + rare) / dispatch["blocks"][0]["count"].as_f64().unwrap())));

    let tail_calls = calls_to(&graph(&case, BRANCHES, "pass_on"), "last");
    assert!((0.8..1.25).contains(&(tail_calls / (usual + rare))), "{tail_calls}");

    let main = graph(&case, TIMER, "main");
    assert!(calls_to(&main, "dispatch") > 0.0 && calls_to(&main, "dispatch") == calls_to(&main, "pass_on"), "{main:#}");
    assert!(calls_to(&graph(&case, TIMER, "dispatch"), "usual") > 0.0);
}

#[test]
fn a_sample_profile_gives_no_count_to_an_arc_that_ran() {
    let case = recorded("callbacks.c", "$LINE");
    case.run("profgen --binary app --perf perf.data --ignore-stack-samples");
    let graph = graph(&case, "app.prof", "usual");
    let arcs = list(&graph, "arcs");
    assert!(!arcs.is_empty() && arcs.iter().all(|arc| arc["count"].is_null()), "{graph:#}");
}
