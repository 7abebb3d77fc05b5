//! The report as a web page, in headless Chromium.

use serde_json::{Value, json};

use crate::support::{BY_LINE, BY_PROBE, Case};

const CHROMIUM: &str = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir=$(mktemp -d -p .) --window-size=1300,900 \
    $([ $(id -u) != 0 ] || echo --no-sandbox)";

const PROFILE: &str = "\
main:8000:1
 1: 2000
 2: _ZN2ns4workEv:4000
  1: 3000
  2: leaf:1000
   1: 1000
 3: other:2000
  1: 2000
side:2000:1
 1: 2000
never_ran_and_has_a_long_name:0:0
 1: 0
";

/// What the JavaScript statements `look` return, once `page.html` is open. No script may fail.
fn browse(case: &Case, flags: &str, look: &str) -> Value {
    let page = String::from_utf8(case.read("page.html")).unwrap();
    let user =
        format!("<script>{}\nonload = () => observe(() => {{ {look} }});</script>", include_str!("page_user.js"));
    case.write("driven.html", page.replacen("</head>", &format!("{user}</head>"), 1));
    let dump = case.run(&format!("{CHROMIUM} {flags} --dump-dom driven.html"));
    let result = dump.split_once("application/json\">").and_then(|(_, rest)| rest.split_once("</script>"));
    let mut result: Value = serde_json::from_str(result.unwrap_or_else(|| panic!("{dump}")).0).unwrap();
    assert_eq!(result["errors"], json!([]));
    result["seen"].take()
}

fn page_of(profile: &str) -> Case {
    let case = Case::new(BY_LINE);
    case.write("p.prof", profile);
    assert_eq!(case.run("profgen report p.prof --html page.html"), "");
    case
}

#[test]
fn the_flame_graph_zooms_by_mouse_and_keyboard() {
    let look = r##"
        const seen = { whole: frameWidths() };
        click(".frame", "ns::work");
        seen.clicked = frameWidths();
        seen.callers = texts("#flame-path button");
        press("#flame", "Escape", "ArrowRight", "Enter");
        seen.by_keys = frameWidths();
        press("#flame", "Home", "ArrowDown", "ArrowDown");
        seen.described = one("#flame-detail").textContent;
        type("#flame-search", "LEAF");
        seen.matches = [texts(".match"), one("#flame-matches").textContent.split(";")[0]];
        press("#flame-search", "Enter");
        seen.found = frameWidths();
        press("#flame", "Home");
        one("input[value=bytes]").click();
        seen.by_bytes = frameWidths().never_ran_and_has_a_long_name;
        return seen;"##;
    let seen = browse(&page_of(PROFILE), "", look);
    assert_eq!(seen["whole"], json!({"all": 100, "main": 80, "side": 20, "ns::work": 40, "other": 20, "leaf": 10}));
    assert_eq!(seen["clicked"], json!({"ns::work": 100, "leaf": 25}));
    assert_eq!(seen["callers"], json!(["all", "main"]));
    assert_eq!(seen["by_keys"], json!({"other": 100}));
    assert!(seen["described"].as_str().unwrap().starts_with("ns::work()4,000 counts (40.0%)"), "{seen}");
    assert_eq!(seen["matches"], json!([["leaf"], "10.0% of the counts match"]));
    assert_eq!(seen["found"], json!({"leaf": 100}));
    let lines = "never_ran_and_has_a_long_name:0:0\n 1: 0\n";
    assert_eq!(seen["by_bytes"], (100.0 * lines.len() as f64 / PROFILE.len() as f64).round() as u64);
}

#[test]
fn every_function_of_a_wide_profile_can_be_reached() {
    let profile: String = (1..=3000).map(|n| format!("f{n}:{n}:1\n 1: {n}\n")).collect();
    let look = r##"
        const seen = { rows: all("#functions tbody tr").length };
        one("#functions .more").click();
        seen.more_rows = all("#functions tbody tr").length;
        for (let zooms = 0; zooms < 5; zooms++) all(".group[aria-level='2']").at(-1)?.click();
        seen.last = all(".frame").at(-1).ariaLabel;
        seen.points = all("#curve circle").length - all("#what-if tbody tr").length;
        return seen;"##;
    let expected = json!({"rows": 25, "more_rows": 125, "last": "f1", "points": 1});
    assert_eq!(browse(&page_of(&profile), "", look), expected);
}

#[test]
fn the_table_sorts_and_searches() {
    let look = r##"
        const rows = () => texts("#functions td code");
        const seen = { by_size: rows().slice(0, 2) };
        click("#functions th button", "Counts");
        seen.by_counts = rows().slice(0, 2);
        click("#functions th button", "Function");
        click("#functions th button", "Function");
        seen.by_name_reversed = rows()[0];
        type("#functions input", "ns::wo");
        seen.found = [rows(), one("#functions [role=status]").textContent];
        click("#functions td button", "ns::work()");
        seen.symbol = one("#functions .detail .note").textContent;
        click("#functions .detail button", "Show in the flame graph");
        seen.shown = [frameWidths(), document.activeElement.id];
        return seen;"##;
    let expected = json!({
        "by_size": ["main", "never_ran_and_has_a_long_name"],
        "by_counts": ["main", "side"],
        "by_name_reversed": "side",
        "found": [["ns::work()"], "1 of 6 functions"],
        "symbol": "_ZN2ns4workEv",
        "shown": [{"ns::work": 100, "leaf": 25}, "flame"],
    });
    assert_eq!(browse(&page_of(PROFILE), "", look), expected);
}

#[test]
fn names_stay_text_and_the_page_is_dark_on_request() {
    let names = ["</script><img/src=x>", "<!--<script>", "{data}\"'&amp;"];
    let profile: String = names.iter().zip([3, 2, 1]).map(|(name, n)| format!("{name}:{n}:1\n 1: {n}\n")).collect();
    let case = page_of(&profile);
    case.run("mv p.prof '<img src=y>.prof'; profgen report '<img src=y>.prof' --html page.html");
    let look = r##"
        click("#functions th button", "Counts");
        const rows = texts("#functions td code");
        all("#functions td button").forEach((button) => button.click());
        const lightness = (property) => Number(getComputedStyle(document.body)[property].match(/\d+/)[0]);
        const is_dark = lightness("backgroundColor") < lightness("color");
        return { rows, title: one("h1").textContent, loads: all("[src], link").length, is_dark };"##;
    for (scheme, is_dark) in [(0, true), (1, false)] {
        let seen = browse(&case, &format!("--blink-settings=preferredColorScheme={scheme}"), look);
        assert_eq!(seen, json!({"rows": names, "title": "<img src=y>.prof", "loads": 0, "is_dark": is_dark}));
    }
}

#[test]
fn the_main_job_shows_its_decisions() {
    let case = Case::new(BY_PROBE);
    let stats = case.stats("--binary app --perf perf.data --report page.html");
    let preinliner = &stats["binaries"][0]["preinliner"];
    let look = r##"
        const seen = { stages: texts("#job tbody td:first-child").slice(0, 3) };
        for (const outcome of ["refused", "inlined"]) {
            type("#decisions select", outcome);
            seen[outcome] = parseInt(one("#decisions [role=status]").textContent);
        }
        one("#decisions td button").click();
        seen.detail = one("#decisions .detail").textContent;
        return seen;"##;
    let seen = browse(&case, "", look);
    assert_eq!(seen["stages"], json!(["as sampled", "after pre-inlining", "after trimming"]));
    assert_eq!(seen["inlined"], preinliner["inlined"]);
    // The page also has the calls that never became candidates, which the statistics leave out.
    assert!((1..=seen["refused"].as_u64().unwrap()).contains(&preinliner["refused"].as_u64().unwrap()), "{seen}");
    let detail = seen["detail"].as_str().unwrap();
    assert!(detail.contains("was inlined into") && detail.contains("because "), "{detail}");
}
