//! `profgen graph`: what the graphs hold, and what Graphviz makes of them.

use serde_json::{Value, json};

use crate::support::{BY_LINE, BY_PROBE, Case, FLAT, RAW};

/// `main` calls a cycle, in which `odd` is inlined into `even` and calls `leaf` by way of `relay`.
const NESTED: &str = "\
main:500:1
 1: 500 even:5
even:3000:5
 1: 1000
 2: odd:2000
  1: 900 even:800
  2: 1100 relay:7
 3: never:0
  1: 0
relay:7:7
 1: 7 leaf:6
leaf:4000:6
 1: 4000
";
const CONTEXTS: &str = "\
[main]:500:1
 1: 500 even:5
[even]:1000:5
 1: 1000
[even:2 @ odd]:2000:900
 1: 900 even:800
 2: 1100 relay:7
[relay]:7:7
 1: 7 leaf:6
[leaf]:4000:6
 1: 4000
";

fn graph(case: &Case, arguments: &str) -> Value {
    // Graphviz reports a bad attribute only as a warning.
    assert_eq!(case.messages(&format!("profgen graph {arguments} | dot -Tsvg > graph.svg")), "");
    serde_json::from_str(&case.run(&format!("profgen graph --json {arguments}"))).unwrap()
}

fn columns(rows: &Value, keys: &[&str]) -> Value {
    rows.as_array().unwrap().iter().map(|row| keys.iter().map(|&key| row[key].clone()).collect::<Value>()).collect()
}

fn svg(case: &Case) -> String {
    String::from_utf8(case.read("graph.svg")).unwrap()
}

cases! { call_graph:
    calls_of_a_nested_profile(NESTED, 3000);
    calls_of_contexts(CONTEXTS, 1000);
    calls_copied_to_the_base_count_once(&NESTED.replace(" even:5\n", "\n 1: even:5\n  1: 5 leaf:5\n  !Attributes: 4\n"), 3000);
}

fn call_graph(profile: &str, even_with_inlinees: u64) {
    let case = Case::new(BY_LINE);
    case.write("a.prof", profile);
    let whole = graph(&case, "a.prof");
    assert_eq!(
        columns(&whole["functions"], &["name", "own_count", "order", "component", "component_size"]),
        json!([
            ["main", 500, 1, 1, 1],
            ["even", 1000, 2, 2, 2],
            ["odd", 2000, 3, 2, 2],
            ["relay", 7, 4, 3, 1],
            ["leaf", 4000, 5, 4, 1]
        ])
    );
    let (even, odd) = (&whole["functions"][1]["count"], &whole["functions"][2]["count"]);
    assert_eq!(json!([even, odd]), json!([even_with_inlinees, 2000]));
    let calls = |graph: &Value| columns(&graph["calls"], &["from", "to", "count", "through"]);
    assert_eq!(calls(&whole), json!([[0, 1, 5, 0], [1, 2, 900, 0], [2, 1, 800, 0], [2, 3, 7, 0], [3, 4, 6, 0]]));
    assert_eq!(svg(&case).matches("class=\"cluster\"").count(), 1);

    let cut = graph(&case, "a.prof --top 3");
    assert_eq!(columns(&cut["functions"], &["name", "order"]), json!([["even", 2], ["odd", 3], ["leaf", 5]]));
    assert_eq!(calls(&cut), json!([[0, 1, 900, 0], [1, 0, 800, 0], [1, 2, 6, 1]]));
}

#[test]
fn a_long_chain_is_cut_by_default() {
    let case = Case::new(BY_LINE);
    let count = |link: usize| if link.is_multiple_of(1000) { 1000 } else { 1 };
    let links = (0..100_000).map(|link| format!("f{link}:{0}:1\n 1: {0} f{1}:1\n", count(link), link + 1));
    case.write("a.prof", links.collect::<String>());
    let cut = graph(&case, "a.prof");
    assert_eq!((&cut["total_functions"], cut["functions"].as_array().unwrap().len()), (&json!(100_001), 30));
    assert_eq!(columns(&cut["calls"], &["through"]), json!(vec![[999]; 29]));
}

#[test]
fn names_stay_text() {
    let case = Case::new(BY_LINE);
    let long = "x".repeat(40_000);
    case.write("a.prof", format!("\"]}}<b>&lt;\\N\\:9:1\n 1: 9 {long}:1 _ZN2ns4areaEv:1\n"));
    graph(&case, "a.prof");
    for text in [">&quot;]}&lt;b&gt;&amp;lt;\\N\\</text>", ">ns::area()</text>"] {
        assert!(svg(&case).contains(text), "no {text} in {}", svg(&case));
    }
}

const BRANCHES: &str = r#"cat > branches.c <<'END'
volatile int sink, never;
static inline __attribute__((always_inline)) void add(int amount) { sink += amount; }
__attribute__((noinline)) void step(int i) {
  if (i % 4 == 0)
    add(i);
  if (never)
    add(777);
  sink ^= 1;
}
int main(void) { for (int i = 0; i < 200000; i++) step(i); }
END
"#;

cases! { blocks:
    blocks_by_recording("$LINE", "", "--perf perf.data", Some(0));
    blocks_by_flat_lines("$LINE", FLAT, "app.prof", Some(0));
    blocks_by_flat_probes("$PROBE", FLAT, "app.prof", Some(0));
    blocks_by_hashed_probe_contexts("$PROBE", "--use-md5", "app.prof", Some(0));
    blocks_by_line_contexts("$LINE", "", "app.prof", None);
    blocks_on_aarch64("$LINE $ARM", FLAT, "app.prof", Some(0));
}

/// `unrun` is the count of a block that never ran. Contexts by line give only a bound for it.
fn blocks(flags: &str, options: &str, source: &str, unrun: Option<u64>) {
    let case = Case::new(&format!("{BRANCHES}$CC {flags} branches.c -o app"));
    case.run(&format!("profgen --binary app --perf perf.data {options}"));
    let graph = graph(&case, &format!("{source} --binary app --function step"));
    let blocks = graph["blocks"].as_array().unwrap();
    let (rare, others): (Vec<_>, Vec<_>) =
        blocks.iter().partition(|it| it["instructions"].to_string().contains("0x309"));
    assert_eq!(json!([rare[0]["count"], rare[0]["source"]]), json!([unrun, "branches.c:2"]), "{graph:#}");
    let entries = blocks[0]["count"].as_f64().unwrap();
    let share = |block: &&Value| block["at_most"].as_f64().map(|count| count / entries);
    assert!(others.iter().filter_map(share).any(|share| (0.2..0.3).contains(&share)), "{graph:#}");
    assert!(others.iter().filter_map(share).all(|share| share < 1.3), "{graph:#}");
    let coldest = if unrun.is_some() { "fill=\"#ffffff\"" } else { "stroke-dasharray" };
    assert!(svg(&case).contains("fill=\"#ff5f5f\"") && svg(&case).contains(coldest));
    assert_eq!(svg(&case).matches("class=\"edge\"").count(), graph["arcs"].as_array().unwrap().len());
}

#[test]
fn a_callee_that_only_the_profile_nests_has_its_counts() {
    let case = Case::new(&format!("{BRANCHES}$CC $LINE branches.c -o app"));
    // Not marked as pre-inlined, like a profile for rustc.
    case.write("a.prof", "main:9100:1\n 0: 100\n 0: step:9000\n  1: 3000\n  3: 3000\n  5: 3000\n");
    assert_eq!(graph(&case, "a.prof --binary app --function step")["blocks"][0]["count"], 3000);
}

#[test]
fn copies_of_a_probe_are_not_each_given_their_sum() {
    let case =
        Case::new("$CC $PROBE -mllvm -tail-dup-size=20 -mllvm -tail-dup-placement-threshold=20 interpreter.c -o app");
    case.run(&format!("profgen --binary app --perf perf.data {FLAT}"));
    let [laid, counted] = ["app.prof", "--perf perf.data"]
        .map(|source| graph(&case, &format!("{source} --binary app --function interpret --top -1")));
    let pairs: Vec<_> = laid["blocks"].as_array().unwrap().iter().zip(counted["blocks"].as_array().unwrap()).collect();
    assert!(pairs.iter().any(|(block, _)| block["count"].is_null() && block["at_most"].is_u64()), "{laid:#}");
    for (block, truth) in pairs {
        let is_near = |count: f64| count <= 1.2 * truth["count"].as_f64().unwrap() + 20.0;
        assert!(block["count"].as_f64().is_none_or(is_near), "{block:#} {truth:#}");
    }
}

#[test]
fn a_function_is_found_by_name_or_address() {
    let source = "namespace ns { int f(int x) { return x + 1; } int f(char x) { return x + 2; } }";
    let case = Case::new(&format!("echo '{source}' > f.cpp; $CC $LINE calls.c f.cpp -o app"));
    let draw = |name: &str| graph(&case, &format!("--binary app --perf perf.data --function '{name}'"));
    let by_symbol = draw("_ZN2ns1fEc");
    assert_eq!(by_symbol["function"], "ns::f(char)");
    assert_eq!(draw("ns::f(char)"), by_symbol);
    assert_eq!(draw(by_symbol["blocks"][0]["address"].as_str().unwrap()), by_symbol);
    case.assert_error("profgen graph --binary app --perf perf.data --function ns::f", &["ns::f(int)", "address"]);
    case.assert_error("profgen graph --binary app --perf perf.data --function absent", &["no function absent"]);
}

#[test]
fn a_recording_gives_the_graph_of_its_profile() {
    let case = Case::new(BY_PROBE);
    case.run("profgen --binary app --perf perf.data; profgen graph app.prof | head -c 1");
    assert_eq!(graph(&case, "--binary app --perf perf.data"), graph(&case, "app.prof"));
}

#[test]
fn samples_are_chosen_as_in_the_main_job() {
    let case = Case::new(BY_LINE);
    case.save("both.data", &case.recording.then(&case.recording.as_process(11)));
    let expected = graph(&case, "--binary app --perf perf.data");
    assert_eq!(graph(&case, "--binary app --perf both.data --pid 11"), expected);
    case.run("perf script --show-mmap-events -F ip,brstack > text");
    assert_eq!(graph(&case, "--binary app --perfscript text"), expected);
    assert!(case.run("profgen inspect --perfscript text").contains("--binary /opt/app --perfscript text"));
    case.assert_error("profgen outline --binary app --perf perf.data --event absent", &["perf.data", "absent"]);
}

#[test]
fn foreign_files_are_refused() {
    let case = Case::new(BY_LINE);
    case.write("a.prof", NESTED);
    case.assert_error("profgen graph a.prof --binary app --function main", &["a.prof", "binary that was profiled"]);
    case.assert_error("profgen graph app", &["cannot read the profile app"]);
    case.assert_error("profgen graph a.prof --function main", &["--binary"]);
}

/// `check` takes one way where it is inlined by way of `left`, and the other by way of `right`.
const COPIES: &str = r#"cat > copies.c <<'END'
volatile int sink, yes = 1, no, rounds = 3;
static inline __attribute__((always_inline)) void check(int flag) {
  if (flag)
    sink = 777;
  sink ^= 1;
}
static inline __attribute__((always_inline)) void relay(int flag) {
  check(flag);
}
__attribute__((noinline)) void left(void) {
  relay(yes);
}
__attribute__((noinline)) void right(void) {
  relay(no);
  for (int i = 0; i < rounds; i++) if (no) sink = 5; else sink += i;
}
__attribute__((noinline)) void seldom(void) {
  for (int i = 0; i < rounds; i++)
    sink += 3;
}
int main(void) {
  for (int i = 0; i < 200000; i++) {
    left();
    right();
    if (i % 8 == 0)
      seldom();
  }
}
END
"#;

cases! { agree_with_the_recording:
    laid_line_contexts_agree("$LINE", "");
    laid_probe_contexts_agree("$PROBE", "");
    laid_raw_contexts_agree("$PROBE", RAW);
    laid_flat_lines_agree("", FLAT);
    laid_cut_lines_agree("$LINE", "--max-size 480");
    laid_cut_probes_agree("$PROBE", "--max-size 560");
    laid_cut_text_agrees("$LINE", "--ignore-stack-samples --format=text --max-size 250");
}

/// No block is shown as hot if it never ran, or as cold if it did.
fn agree_with_the_recording(flags: &str, options: &str) {
    let case = Case::new(&format!("{COPIES}$CC {flags} copies.c -o app"));
    let messages = case.messages(&format!("profgen --binary app --perf perf.data {options}"));
    assert_eq!(messages.contains(" cut\n"), options.contains("--max-size"), "{messages}");
    let mut known = 0;
    for function in ["left", "right", "seldom", "main"] {
        let [laid, counted] = ["app.prof", "--perf perf.data"].map(|source| {
            let json = case.run(&format!("profgen graph --json {source} --binary app --function {function} --top -1"));
            serde_json::from_str::<Value>(&json).unwrap()["blocks"].as_array().unwrap().clone()
        });
        for (block, truth) in laid.iter().zip(&counted) {
            let truth = truth["count"].as_f64().unwrap();
            assert!(block["count"].as_f64().is_none_or(|it| it <= 1.5 * truth + 20.0), "{truth} {block:#}");
            assert!(block["at_most"].as_f64().is_none_or(|it| truth <= 1.5 * it + 20.0), "{truth} {block:#}");
            known += usize::from(block["count"].as_u64() > Some(0));
        }
    }
    assert!(known >= 2);
    let cold_bytes = |source: &str| {
        let json = case.run(&format!("profgen outline --json --binary app {source}"));
        serde_json::from_str::<Value>(&json).unwrap()["cold_bytes"].as_u64().unwrap()
    };
    assert!(cold_bytes("app.prof") <= cold_bytes("--perf perf.data"));
}
