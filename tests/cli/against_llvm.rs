//! Where llvm-profgen is right, our profile equals its profile.

use crate::support::{Aspect, BY_PROBE, Case, RAW};

const RUST: &str =
    "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cforce-frame-pointers=yes -Cpanic=abort collatz.rs -o app";

cases! { flat:
    flat_c_by_line("$CC $LINE calls.c -o app");
    flat_c_by_probe(BY_PROBE);
    flat_c_not_pie("$CC $LINE -fno-pic -no-pie calls.c -o app");
    flat_c_not_pie_by_probe("$CC $PROBE -fno-pic -no-pie calls.c -o app");
    flat_c_unrolled("$CC $LINE -funroll-loops calls.c -o app");
    flat_dwarf_2("$CC $LINE -gdwarf-2 calls.c -o app");
    flat_dwarf_3("$CC $LINE -gdwarf-3 calls.c -o app");
    flat_dwarf_4("$CC $LINE -gdwarf-4 calls.c -o app");
    flat_line_tables_only("$CC $LINE -gline-tables-only calls.c -o app");
    flat_cpp_by_line("$CC $LINE shapes.cpp -fno-rtti -o app");
    flat_cpp_by_probe("$CC $PROBE shapes.cpp -fno-rtti -o app");
    flat_rust(&format!("{RUST} -Zdebug-info-for-profiling"));
    flat_aarch64_by_line("$CC $ARM $LINE calls.c -o app");
    flat_aarch64_by_probe("$CC $ARM $PROBE calls.c -o app");
}

fn flat(build: &str) {
    let case = Case::new(build);
    let (recording, symbols) = (case.recording.without_stacks(), case.run("llvm-nm-22 app"));
    // llvm-profgen gives a call from outside to a function that the linker discarded, whose debug info starts at 0.
    let mut llvms = case.llvms(&recording, "");
    llvms.values.retain(|key, _| symbols.contains(key.scope.split(':').next().unwrap()));
    case.ours(&recording, "").assert_same(&llvms);
}

// The line builds have no discriminators, with which llvm-profgen counts calls twice.
cases! { contexts:
    contexts_c_by_line("$CC calls.c -o app", "");
    contexts_c_by_probe(BY_PROBE, "");
    contexts_c_not_pie("$CC $PROBE -fno-pic -no-pie calls.c -o app", "");
    contexts_cpp_by_line("$CC shapes.cpp -fno-rtti -o app", "");
    contexts_cpp_by_probe("$CC $PROBE shapes.cpp -fno-rtti -o app", "");
    contexts_aarch64_by_line("$CC $ARM calls.c -o app", "");
    contexts_aarch64_by_probe("$CC $ARM $PROBE calls.c -o app", "");
    contexts_with_recursion_kept(BY_PROBE, "--compress-recursion=0");
    contexts_by_line_with_recursion_kept("$CC calls.c -o app", "--compress-recursion=0");
    contexts_cut_short(BY_PROBE, "--csprof-max-context-depth=1");
    contexts_cut_short_by_line("$CC calls.c -o app", "--csprof-max-context-depth=1");
    contexts_cut_before_symbolizing(BY_PROBE, "--csprof-max-unsymbolized-context-depth=1");
    contexts_without_tail_call_frames(BY_PROBE, "--infer-missing-frames=0");
    contexts_with_a_short_tail_call_search(BY_PROBE, "--max-search-depth=1");
}

fn contexts(build: &str, options: &str) {
    let case = Case::new(build);
    let (recording, options) = (case.code().plain_samples(&case.recording), format!("{RAW} {options}"));
    case.ours(&recording, &options).assert_same(&case.llvms(&recording, &options));
}

#[test]
fn contexts_rust() {
    let case = Case::new(RUST);
    let recording = case.code().plain_samples(&case.recording);
    // llvm-profgen confuses closures that are inlined at one place, so only the calls are comparable.
    let [ours, llvms] = [case.ours(&recording, RAW), case.llvms(&recording, RAW)];
    assert!(ours.call_paths().is_superset(&llvms.call_paths()));
    assert!(ours.of(Aspect::Head).filter(|(_, n)| *n > 0).eq(llvms.of(Aspect::Head).filter(|(_, n)| *n > 0)));
}

cases! { preinliner:
    preinliner_by_default(BY_PROBE, "");
    preinliner_on_cpp("$CC $PROBE shapes.cpp -fno-rtti -o app", "");
    preinliner_by_line("$CC calls.c -o app", "");
    preinliner_on_aarch64("$CC $ARM $PROBE calls.c -o app", "");
    preinliner_where_byte_sizes_decide(BY_PROBE, "--sample-profile-hot-inline-threshold=1");
    preinliner_by_record_count(BY_PROBE, "--sample-profile-hot-inline-threshold=1 --use-context-cost-for-preinliner=0");
    preinliner_at_the_size_limit(BY_PROBE, "--sample-profile-inline-limit-min=0 --sample-profile-inline-growth-limit=2");
    preinliner_replaying(BY_PROBE, "--csspgo-replay-preinline");
    merging_cold_contexts_instead(BY_PROBE, "--csspgo-preinliner=0 --profile-summary-hot-count=1500");
}

fn preinliner(build: &str, options: &str) {
    let case = Case::new(build);
    case.write("raw.prof", case.llvms(&case.recording, RAW).text);
    // Not nested, since llvm-profgen's nesting loses call targets.
    let arguments = format!("--binary app --llvm-sample-profile raw.prof --gen-cs-nested-profile=0 {options}");
    case.profile(&arguments).assert_same(&case.llvm_profile(&arguments));
}

#[test]
fn the_whole_pipeline_with_llvms_defaults() {
    let case = Case::new("$CC $PROBE one_line.c -o app");
    let recording = case.code().plain_samples(&case.recording);
    case.ours(&recording, "--inline-policy=llvm").assert_same(&case.llvms(&recording, ""));
}
