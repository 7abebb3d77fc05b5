//! Saying where the samples went: the summary, `--stats` and `inspect`.

use serde_json::Value;

use crate::support::{BY_LINE, BY_PROBE, Case, FLAT, Record, build_id};

cases! { statistics:
    statistics_flat_by_line(BY_LINE, FLAT, "flat-line");
    statistics_flat_by_probe(BY_PROBE, FLAT, "flat-probe");
    statistics_contexts_by_line(BY_LINE, "", "context-line");
    statistics_contexts_by_probe(BY_PROBE, "", "context-probe");
}

fn statistics(build: &str, options: &str, mode: &str) {
    let case = Case::new(build);
    let stats = case.stats(&format!("--binary app --perf perf.data {options}"));
    let binary = &stats["binaries"][0];
    let number = |value: &Value| value.as_u64().unwrap_or_else(|| panic!("{stats}"));
    assert_eq!((&binary["path"], &binary["mode"]), (&"app".into(), &mode.into()));
    assert_eq!(binary["samples"]["read"], case.recording.sample_count());
    assert!(number(&binary["samples"]["used"]) > 700 && number(&binary["functions"]) > 0);
    assert_eq!(stats["bytes_written"], case.read("stats.prof").len());
    if options != FLAT {
        // With no call hot enough to inline, one context is left for each function.
        let [binary, refusing] = ["", "--profile-summary-cold-count=1000000"].map(|threshold| {
            case.stats(&format!("--binary app --perf perf.data --inline-policy=llvm {threshold}"))["binaries"][0].take()
        });
        assert_eq!(refusing["contexts_before"], binary["contexts_before"]);
        assert_eq!(refusing["contexts_after"], refusing["functions"]);
        assert!(number(&refusing["contexts_after"]) < number(&binary["contexts_after"]));
        assert!(binary["preinliner"].as_object().unwrap().values().any(|count| count.as_u64() > Some(0)));
    }
    let phases = stats["phases"].as_array().unwrap();
    assert!(
        phases.len() > 1
            && phases.iter().all(|it| it["name"].is_string() && it["seconds"].is_f64() && it["cpu_seconds"].is_f64())
    );
}

#[test]
fn unused_samples_have_a_reason() {
    let case = Case::new(BY_PROBE);
    let code = case.code();
    let inside = code.plain_samples(&case.recording);
    let [some, more, ..] = inside.split::<7>().map(|part| part.only_samples());
    let no_branches = some.edit_samples(|sample| sample.branches.clear());
    let elsewhere = more.then(&more).moved(0x10_0000_0000);
    let samples = case.sample_stats(&inside.then(&no_branches).then(&elsewhere), "");
    assert_eq!(samples["used"], inside.sample_count(), "{samples}");
    assert_eq!(samples["unused"]["no_branches"], no_branches.sample_count(), "{samples}");
    assert_eq!(samples["unused"]["other_object"], elsewhere.sample_count(), "{samples}");
}

#[test]
fn the_summary_names_the_profile_and_the_next_step() {
    let case = Case::new(BY_PROBE);
    assert_eq!(case.run("mkdir bin; mv app bin; profgen --binary bin/app --perf perf.data 2> summary"), "");
    let summary = String::from_utf8(case.read("summary")).unwrap();
    for expected in ["probe", "800", "-fprofile-sample-use=app.prof"] {
        assert!(summary.contains(expected), "no `{expected}` in: {summary}");
    }
    assert!(summary.lines().count() < 15 && !summary.contains(['\r', '\x1b']), "{summary}");
    case.load("app.prof");
}

#[test]
fn the_demo_gives_a_preinlined_profile() {
    let case = Case::new(BY_PROBE);
    let testdata = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");
    case.run(&format!("profgen --binary '{testdata}/demo' --perf '{testdata}/demo.perf.data'"));
    assert!(case.load("demo.prof").call_paths().contains("main contains compare"));
}

#[test]
fn inspect_describes_a_recording_and_gives_the_command() {
    let case = Case::new(BY_PROBE);
    case.save("lossy.data", &case.recording.with([Record::Lost { samples: 437 }]));
    let id: String = build_id(&case, "app").iter().map(|byte| format!("{byte:02x}")).collect();
    let report = case.run("profgen inspect lossy.data");
    for expected in
        ["br_inst_retired.near_taken", "branch", "stack", "437", &id, "profgen --binary /opt/app", "lossy.data"]
    {
        assert!(report.contains(expected), "no `{expected}` in: {report}");
    }
    let json: Value = serde_json::from_str(&case.run("profgen inspect lossy.data --json")).unwrap();
    assert_eq!(json["samples"], case.recording.sample_count());
    case.assert_error("profgen inspect calls.c", &["calls.c"]);
}
