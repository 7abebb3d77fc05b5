//! The flags that profgen advises work, and rustc reads profiles by pseudo probe.

use serde_json::Value;

use crate::support::{BY_LINE, BY_PROBE, Case, FLAT};

const APP: &str = "--binary app --perf perf.data";
const RUSTC: &str = "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -Copt-level=3 -Cforce-frame-pointers=yes collatz.rs";
const PROBE_PASSES: &str = "-Ccodegen-units=1 -Cno-prepopulate-passes -Cllvm-args=-no-discriminators";

/// The `next` line, which must end in the `tuning_flags` of the statistics, and those statistics.
fn advice(case: &Case, options: &str) -> (String, Value) {
    let messages = case.messages(&format!("profgen {APP} {options}"));
    let next = messages.lines().find_map(|line| line.trim().strip_prefix("next")?.strip_suffix(" ...")).unwrap();
    let stats = case.stats(&format!("{APP} {options}"))["binaries"][0].take();
    let flags: Vec<_> = stats["tuning_flags"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap()).collect();
    assert!(next.ends_with(&flags.join(" ")), "{next}");
    (next.trim().to_owned(), stats)
}

cases! { clang:
    a_flat_profile_by_line_needs_flags(BY_LINE, FLAT, true);
    contexts_need_no_flags(BY_LINE, "", false);
    probes_need_no_flags(BY_PROBE, FLAT, false);
}

fn clang(build: &str, options: &str, has_flags: bool) {
    let case = Case::new(build);
    let (next, _) = advice(&case, options);
    assert_eq!(next.contains("ext-tsp"), has_flags, "{next}");
    let code =
        case.run(&format!("{} -O2 -g -Werror calls.c -S -emit-llvm -o -", next.replacen("clang", "clang-22", 1)));
    assert!(code.contains("branch_weights"));
}

#[test]
fn rustc_is_told_to_infer_missing_counts() {
    let flags = "-g -Zdebug-info-for-profiling";
    let case = Case::new(&format!("{RUSTC} {flags} -o app"));
    let (next, _) = advice(&case, "");
    assert!(next.contains("use-profi"), "{next}");
    assert_believes_the_recording(&case, &next, flags);
}

#[test]
fn rustc_reads_a_profile_by_probe() {
    let passes = "'-Cpasses=debugify,pseudo-probe,default<O3>' -Cllvm-args=-debugify-level=locations";
    let case = Case::new(&format!("{RUSTC} {PROBE_PASSES} {passes} -o app"));
    let (next, stats) = advice(&case, "");
    assert_eq!(stats["mode"], "context-probe");
    assert!(next.starts_with("RUSTC_BOOTSTRAP=1 rustc") && next.contains(passes), "{next}");
    assert_believes_the_recording(&case, &next, "");
}

#[test]
fn rust_probes_beside_real_debug_info_give_way_to_lines() {
    let flags = format!("-g -Zdebug-info-for-profiling {PROBE_PASSES} '-Cpasses=pseudo-probe,default<O3>'");
    let case = Case::new(&format!("{RUSTC} {flags} -o app"));
    let (next, stats) = advice(&case, "");
    assert_eq!(stats["mode"], "context-line");
    assert_believes_the_recording(&case, &next, &flags);
}

/// Rebuilds with the `next` command and `flags`, and audits the result.
fn assert_believes_the_recording(case: &Case, next: &str, flags: &str) {
    let map = "-Cllvm-args=-basic-block-address-map -Cllvm-args=-pgo-analysis-map=func-entry-count,bb-freq,br-prob";
    let arguments = RUSTC.split_once(" rustc ").unwrap().1;
    let audit = case.run(&format!(
        "{next} {arguments} {flags} {map} -o again; lbr-record --period 307 --limit 800 -o again.data -- ./again > log
        profgen audit --binary again --perf again.data --json"
    ));
    let audit: Value = serde_json::from_str(&audit).unwrap();
    assert!(audit["used_profile"] == true && audit["branch_error"].as_f64().unwrap() < 0.05, "{audit}");
}
