//! Which policy the options select, and what the compiler gets from each.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, RAW};

const APP: &str = "--binary app --perf perf.data";
/// Without `noinline`, and with no inlining in the recorded build, so that every call is the policy's to decide.
const FREE: &str =
    "sed 's/__attribute__((noinline))//' calls.c > free.c; $CC $PROBE -mllvm -inline-threshold=-9999 free.c";

#[test]
fn options_select_the_policy() {
    let case = Case::new(BY_PROBE);
    case.run(&format!("profgen {APP} {RAW} -o raw.prof"));
    for (arguments, policy) in [
        (APP.to_owned(), "nested"),
        (format!("{APP} --nested-max-depth 1"), "nested"),
        (format!("{APP} --nested-max-cost 100 --sort-profiled-scc-member=0"), "nested"),
        (format!("{APP} --sort-profiled-scc-member=0"), "llvm"),
        (format!("{APP} --inline-policy benefit --benefit-max-size 9"), "benefit"),
        (format!("{APP} --inline-policy=none"), "none"),
        (format!("{APP} --inline-policy=replay --sample-profile-inline-limit-max=9"), "replay"),
        (format!("{APP} --csspgo-replay-preinline"), "replay"),
        (format!("{APP} --csspgo-preinliner"), "llvm"),
        (format!("{APP} --sample-profile-hot-inline-threshold=1500"), "llvm"),
        ("--binary app --llvm-sample-profile raw.prof".to_owned(), "llvm"),
        ("--binary app --llvm-sample-profile raw.prof --inline-policy=nested".to_owned(), "nested"),
    ] {
        assert_eq!(case.stats(&arguments)["binaries"][0]["preinliner"]["policy"], policy, "{arguments}");
    }
}

#[test]
fn an_option_that_the_policy_would_ignore_is_an_error() {
    let case = Case::new(BY_PROBE);
    for (policy, option) in [
        ("", "--benefit-max-size"),
        ("--inline-policy=llvm", "--nested-max-cost"),
        ("--inline-policy=benefit", "--sample-profile-inline-limit-max"),
        ("--inline-policy=replay", "--sample-profile-hot-inline-threshold"),
        ("--inline-policy=none", "--sort-profiled-scc-member"),
        ("--sample-profile-inline-limit-min=1", "--nested-max-depth"),
    ] {
        case.assert_error(&format!("profgen {APP} {policy} {option}=1"), &[option, "ignore", "--inline-policy"]);
    }
    case.assert_error(&format!("profgen {APP} --inline-policy=nested --csspgo-preinliner=0"), &["only one"]);
    case.assert_error(&format!("profgen {APP} --nested-min-share=nan"), &["--nested-min-share"]);
    for (option, value) in [("min-share", "5"), ("many-small", "50"), ("min-score", "nan"), ("max-cap", "-1")] {
        let command = format!("profgen {APP} --inline-policy=benefit --benefit-{option}={value}");
        case.assert_error(&command, &[option, "expected"]);
    }
}

#[test]
fn every_policy_keeps_each_blocks_count() {
    let case = Case::new(BY_PROBE);
    for policy in ["nested", "benefit", "llvm", "replay", "none"] {
        let profile = case.clean(&format!("--inline-policy={policy}"));
        case.assert_blocks_sum_to(&profile, &case.clean(FLAT));
        assert_eq!(profile.call_paths().iter().any(|path| path.contains(' ')), policy != "none", "{policy}");
    }
}

#[test]
fn contexts_by_line_add_up_to_the_flat_profile() {
    let case = Case::new(BY_LINE);
    // Few samples, so that most contexts see only a part of each line.
    let [sparse, ..] = case.recording.split::<8>();
    let (contexts, flat) = (case.ours(&sparse, "--nested-max-cost=0"), case.ours(&sparse, FLAT));
    for function in ["shared", "descend", "from_left", "tiny"] {
        assert_eq!(contexts.calls_to(function), flat.calls_to(function), "{function}");
        let [ours, expected] = [&contexts, &flat].map(|profile| profile.sum_in(function, Aspect::Body) as f64);
        // A line with a call has the count of that call, which may lie below the line's by the noise of sampling.
        let noise = if function == "tiny" || function == "shared" { 0.0 } else { 3.0 * expected.sqrt() };
        assert!((expected - noise..=expected).contains(&ours), "{function}: {ours} against {expected}");
    }
    // The line that calls `never_runs`.
    let never = contexts.of(Aspect::Body).find(|(key, _)| key.scope == "main" && key.place.starts_with("15"));
    assert_eq!(never.map(|(_, count)| count), Some(0), "{}", contexts.text);
}

cases! { honoured:
    clang_inlines_all_that_nested_keeps("nested");
    clang_inlines_all_that_benefit_keeps("benefit");
}

fn honoured(policy: &str) {
    let case = Case::new(&format!("{FREE} -o app"));
    case.run(&format!("profgen {APP} --inline-policy={policy}"));
    let remarks = case.messages(&format!("{FREE} -fprofile-sample-use=app.prof -Rpass=sample-profile-inline -c"));
    let paths = case.load("app.prof").call_paths();
    let kept: Vec<_> =
        paths.iter().filter_map(|path| Some((path.split_once(' ')?.0, path.rsplit_once(' ')?.1))).collect();
    assert!(kept.len() >= 3, "{paths:?}");
    for (host, callee) in kept {
        assert!(remarks.contains(&format!("'{callee}' inlined into '{host}'")), "{callee} in {host}:\n{remarks}");
    }
}

#[test]
fn a_policy_with_nothing_to_decide_is_pointed_out() {
    let case = Case::new(BY_PROBE);
    for (options, is_idle) in [(FLAT, true), ("", false)] {
        let messages = case.messages(&format!("profgen {APP} --inline-policy=benefit {options}"));
        assert_eq!(messages.contains("--inline-policy has no effect"), is_idle, "{messages}");
    }
    let messages = case.messages("profgen --binary app --llvm-sample-profile app.prof --inline-policy=none");
    assert!(messages.contains("no effect, as the profile is pre-inlined already"), "{messages}");
}

#[test]
fn a_c_library_does_not_mark_a_rust_programs_profile_as_preinlined() {
    let case = Case::new(
        r#"$CC $LINE -fPIC -shared -Dmain=run calls.c -o libcalls.so
        echo 'unsafe extern "C" { safe fn run(count: i32, words: *const *const u8) -> i32; }
            #[inline(never)] fn spin(n: u64) -> u64 { (0..n).map(std::hint::black_box).sum() }
            fn main() { spin(20_000); run(1, [c"app".as_ptr().cast(), std::ptr::null()].as_ptr()); }' > mixed.rs
        rustc --edition=2024 -O -g -Cforce-frame-pointers=yes mixed.rs -L. -lcalls -Clink-arg=-Wl,-rpath,'$ORIGIN' -o app"#,
    );
    let is_marked = |binaries: &str| {
        case.run(&format!("profgen {binaries} --perf perf.data -o all.prof"));
        case.run("llvm-profdata-22 show --sample --show-sec-info-only all.prof").contains("preInlined")
    };
    assert!(is_marked("--binary libcalls.so"));
    assert!(!is_marked("--binary libcalls.so --binary app"));
    let messages = case.messages("profgen --binary app --binary libcalls.so --perf perf.data --format=text -o text");
    assert!(messages.contains("profile-sample-use=/") && messages.contains("without a symbol list"), "{messages}");
    let profile = case.load("all.prof");
    assert!(profile.text.contains("4spin") && profile.text.contains("from_left"), "{}", profile.text);
    assert!(profile.of(Aspect::Attributes).all(|(_, bits)| bits == 4), "{}", profile.text);
}
