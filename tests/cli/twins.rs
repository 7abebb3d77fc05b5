//! Of functions that share their code, the one that ran gets the counts. The lines of clones add up.

use crate::support::{Aspect, Case, Event, FLAT, Recording};

cases! { folded:
    by_lld("$LINE", "lld");
    by_gold("$LINE", "gold");
    by_mold("$LINE", "mold");
    by_lld_with_split_dwarf("$LINE -gsplit-dwarf", "lld");
    by_lld_with_probes("$PROBE", "lld");
    by_gold_with_probes("$PROBE", "gold");
    by_mold_with_probes("$PROBE", "mold");
}

fn folded(flags: &str, linker: &str) {
    for callee in ["busy", "pointer"] {
        let compile = format!("$CC {flags} -ffunction-sections -DCALLEE={callee} folded.c");
        let case = Case::new(&format!("{compile} -fuse-ld={linker} -Wl,--icf=all -o app"));
        assert_eq!(case.run("nm app | grep -wE 'idle|busy' | cut -d ' ' -f 1 | uniq | wc -l"), "1\n");
        for options in ["", FLAT] {
            let code = rebuild(&case, options, &format!("{compile} -fprofile-sample-use=app.prof -S -emit-llvm -o -"));
            assert_is_weighted(&code, "busy", &case);
            // The debug info of a direct call tells that it is not for the other.
            assert_eq!(entry_count(&code, "idle") > 0, callee == "pointer", "{}", case.load("app.prof").text);
            assert_eq!(code.contains(", @busy"), callee == "pointer", "the call is not promoted");
        }
        let timer = case.ours(&Recording { events: vec![Event::timer()], ..case.recording.clone() }, "");
        assert!(timer.sum_in("busy", Aspect::Total) > 0, "{}", timer.text);
    }
}

cases! { merged_by_clang:
    merged_and_called_directly("busy");
    merged_and_called_through_a_pointer("pointer");
}

fn merged_by_clang(callee: &str) {
    // Nothing would be left of the twin's own inlinee, not even its name.
    let compile = format!("$CC $LINE -DCALLEE={callee} shared.c");
    let source = "sed 's/^  busy_step(n)/  idle_step(n)/' folded.c > shared.c";
    let case = Case::new(&format!("{source}; {compile} -Xclang -fmerge-functions -o app"));
    case.run("objdump -d app | grep -E 'jmp .*<(idle|busy)>'");
    for options in ["", FLAT] {
        let code = rebuild(&case, options, &format!("{compile} -fprofile-sample-use=app.prof -S -emit-llvm -o -"));
        assert_is_weighted(&code, "busy", &case);
    }
}

#[test]
fn merged_by_rustc() {
    let rustc = "RUSTC_BOOTSTRAP=1 rustc --edition=2024 -O -g -Cforce-frame-pointers=yes merged.rs \
        -Zdebug-info-for-profiling -Zexport-executable-symbols -Ccodegen-units=1";
    let case = Case::new(&format!("{rustc} -o app"));
    assert_eq!(case.run("nm app | grep -wE 'first|second' | cut -d ' ' -f 1 | uniq -c | awk '{print $1}'"), "2\n");
    for options in ["", FLAT] {
        let compile = format!("{rustc} -Zmerge-functions=disabled -Zprofile-sample-use=app.prof --emit=llvm-ir -o -");
        assert_is_weighted(&rebuild(&case, options, &compile), "second", &case);
    }
}

#[test]
fn folded_in_a_build_by_gcc() {
    let compile = "$GCC -fno-ipa-icf -ffunction-sections -DCALLEE=busy folded.c";
    let case = Case::new(&format!("{compile} -fuse-ld=gold -Wl,--icf=all -o app"));
    let profile = case.clean(FLAT);
    assert!(profile.calls_to("busy") > 100 && !profile.text.contains("idle"), "{}", profile.text);
}

#[test]
fn the_lines_of_local_functions_with_one_name_add_up() {
    let case = Case::new("cp locals.c second.c; $CC $LINE -DSECOND -c second.c; $CC $LINE locals.c second.o -o app");
    let profile = case.clean(FLAT);
    let (first_line, calls) = (profile.by_function()[&("helper".into(), "0".into())], profile.calls_to("helper"));
    assert!((first_line as f64 / calls as f64 - 1.0).abs() < 0.1, "{}", profile.text);
}

#[test]
fn the_lines_of_clones_add_up() {
    let case = Case::new("$GCC -fipa-cp-clone clones.c -o app");
    assert_eq!(case.run("nm app | grep -c cloned.constprop"), "2\n");
    let profile = case.clean(FLAT);
    let [cloned, caller] = ["cloned", "round_of"].map(|name| profile.by_function()[&(name.into(), "1".into())] as f64);
    assert!((cloned / caller - 2.0).abs() < 0.2, "{}", profile.text);
}

fn rebuild(case: &Case, options: &str, compile: &str) -> String {
    case.run(&format!("profgen --binary app --perf perf.data {options}; {compile}"))
}

/// The numbers in the profile node of a line of IR.
fn profile_of(code: &str, line: &str) -> Vec<i64> {
    let Some((_, rest)) = line.split_once("!prof ") else { return Vec::new() };
    let node = rest.split([' ', ',']).next().unwrap();
    let content = code.split_once(&format!("\n{node} = ")).unwrap().1.lines().next().unwrap();
    content.split([' ', ',', '}']).filter_map(|word| word.parse().ok()).collect()
}

fn definition<'c>(code: &'c str, function: &str) -> impl Iterator<Item = &'c str> + use<'c> {
    let name = format!("@{function}(");
    let lines = code.lines().skip_while(move |line| !(line.starts_with("define") && line.contains(&name)));
    lines.take_while(|&line| line != "}")
}

fn entry_count(code: &str, function: &str) -> i64 {
    profile_of(code, definition(code, function).next().unwrap()).first().copied().unwrap_or(-1)
}

/// Requires the function to be entered often, and to have a branch that goes one way once in 16 times.
#[track_caller]
fn assert_is_weighted(code: &str, function: &str, case: &Case) {
    let branches = definition(code, function).filter(|line| line.contains(" br i1 "));
    let weights: Vec<_> = branches.map(|line| profile_of(code, line)).collect();
    let is_right = |weights: &Vec<i64>| {
        let [a, b] = weights[..] else { return false };
        let [a, b] = [a, b].map(|weight| f64::from(weight as u32));
        (0.03..0.1).contains(&(a.min(b) / (a + b)))
    };
    let entries = entry_count(code, function);
    assert!(entries > 100 && weights.iter().any(is_right), "{entries} {weights:?}\n{}", case.load("app.prof").text);
}
