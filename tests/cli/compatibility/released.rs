//! Files that each release wrote, kept in `testdata/released`, must open whole. They are never written again.

use crate::support::{Aspect, BY_LINE, Case, Profile};

fn files_of(release: &str) -> Case {
    let case = Case::new(BY_LINE);
    case.run(&format!("cp '{}'/testdata/released/{release}/* .", env!("CARGO_MANIFEST_DIR")));
    case
}

cases! { profile_opens:
    by_line("0.1.0", "lines");
    by_line_in_contexts("0.1.0", "lines-contexts");
    by_line_in_the_raw_format("0.1.0", "lines-raw");
    by_line_as_text("0.1.0", "lines-text");
    with_a_symbol_list("0.1.0", "lines-symbol-list");
    cut_by_a_budget("0.1.0", "lines-cut");
    by_probe("0.1.0", "probes");
    by_probe_and_flat("0.1.0", "probes-flat");
    by_probe_in_contexts("0.1.0", "probes-contexts");
    by_probe_as_text("0.1.0", "probes-text");
    contexts_as_text("0.1.0", "contexts-text");
    hashed_and_compressed("0.1.0", "probes-md5-compressed");
}

/// LLVM must find in our copy all that it finds in the original.
fn profile_opens(release: &str, name: &str) {
    let case = files_of(release);
    case.run(&format!("profgen check {name}.prof --binary demo; profgen merge {name}.prof -o copy.prof"));
    let original = case.load(&format!("{name}.prof"));
    assert!(original.sum(Aspect::Body) > 5000);
    case.load("copy.prof").assert_same(&original);
}

#[test]
fn a_symbol_list_is_kept() {
    let case = files_of("0.1.0");
    case.run("profgen merge lines-symbol-list.prof -o copy.prof");
    let [original, copy] = ["lines-symbol-list.prof", "copy.prof"].map(|file| {
        let shown = case.run(&format!("llvm-profdata-22 show --sample --show-prof-sym-list {file}"));
        shown.split_once("symbol list").unwrap().1.to_owned()
    });
    assert!(original.contains("main") && copy == original, "{copy}");
}

#[test]
fn counts_of_branch_records_keep_every_range_and_stack() {
    let case = files_of("0.1.0");
    case.run("profgen --binary demo --counts branches.counts --save-counts again.counts");
    for name in ["branches", "again"] {
        case.run(&format!(
            "profgen --binary demo --counts {name}.counts --skip-symbolization -o - | cmp branches.unsymbolized"
        ));
    }
    let flat = case.profile("--binary demo --counts branches.counts --ignore-stack-samples --use-dwarf-correlation");
    flat.assert_same(&Profile::parse(case.run("cat lines-text.prof")));
}

#[test]
fn counts_of_timer_samples_keep_every_sample() {
    let case = files_of("0.1.0");
    let samples = &case.stats("--binary demo --counts timer.counts")["binaries"][0]["samples"];
    assert!(samples["read"] == 891 && samples["used"] == 888 && samples["method"] == "timer", "{samples}");
    assert!(case.load("stats.prof").sum(Aspect::Body) > 0);
}

#[test]
fn gccs_files_open_whole() {
    let case = files_of("0.1.0");
    for version in 1..=3 {
        let file = format!("gcc-{version}.afdo");
        case.run(&format!("profgen check {file} --binary demo; profgen merge {file} -o copy; cmp {file} copy"));
    }
}
