//! Every count reaches the compiler, also where the binary misleads about what it will inline.

use crate::support::{Aspect, Case, FLAT};

const BUILD: &str = "cp guesses.cpp other.cpp
    $CC $FLAGS $USE -fno-exceptions -DOTHER -c other.cpp; ${STRIP-:} other.o
    $CC $FLAGS $USE -fno-exceptions -c guesses.cpp
    $CC $FLAGS $USE ${LINK-} guesses.o other.o -o app";
const PRINT_UNIT: &str = "$CC $FLAGS -fprofile-sample-use=$PROFILE -fno-exceptions -S -emit-llvm -o -";

cases! { nothing_is_lost:
    by_line("FLAGS=$LINE");
    by_probe("FLAGS=$PROBE");
    thin_lto_by_line("FLAGS=\"$LINE -flto=thin\"");
    thin_lto_by_probe("FLAGS=\"$PROBE -flto=thin\"");
    position_independent_calls("FLAGS=\"$LINE -fPIC -fsemantic-interposition\"");
    aliases_that_the_linker_dropped("FLAGS=\"$LINE -ffunction-sections\" LINK=-Wl,--gc-sections");
    a_unit_without_readable_debug_info("FLAGS=$PROBE STRIP=\"llvm-objcopy-22 --strip-debug\"");
}

fn nothing_is_lost(settings: &str) {
    let case = Case::new(&format!("export {settings} USE=\n{BUILD}"));
    for options in ["", FLAT] {
        check(&case, settings, options);
    }
}

cases! { second_round:
    promoted_calls_by_line("FLAGS=$LINE");
    promoted_calls_by_probe("FLAGS=\"$PROBE -flto=thin\"");
}

/// The recorded binary was built with a profile, which turned the call through a pointer into a direct one.
fn second_round(settings: &str) {
    let case = Case::new(&format!("export {settings} USE=\n{BUILD}"));
    case.run(&format!(
        "profgen --binary app --perf perf.data -o first.prof
        export {settings} USE=-fprofile-sample-use=first.prof\n{BUILD}\n$RECORD -- ./app"
    ));
    assert!(case.run("llvm-objdump-22 -d app").lines().any(|line| line.contains("call") && line.contains("handler")));
    check(&case, settings, "");
}

fn check(case: &Case, settings: &str, options: &str) {
    let print_code = match settings.contains("-flto") {
        true => format!("USE=-fprofile-sample-use=$PROFILE LINK=-Wl,--save-temps; {BUILD}; llvm-link-22 -S *.4.opt.bc"),
        false => format!("{PRINT_UNIT} guesses.cpp; {PRINT_UNIT} -DOTHER guesses.cpp"),
    };
    let report = case.run(&format!(
        "export {settings}
        profgen --binary app --perf perf.data {options}
        profgen --binary app --perf perf.data {FLAT} --inline-policy=llvm -o flat.prof
        mkdir -p again; cp guesses.cpp again; cd again
        {}/scripts/lost-counts --odds --flat ../flat.prof ../app.prof '{print_code}' | tee /dev/stderr",
        env!("CARGO_MANIFEST_DIR")
    ));
    let branches: u32 = report.split(' ').find_map(|word| word.parse().ok()).unwrap();
    assert!(branches >= 9, "{report}");
}

/// `visit` is inlined into two callers, and so its own profile sums both. Only below `main` is `walk` nested in it, and
/// there its loop never runs.
#[test]
fn a_call_that_is_nested_for_some_callers_alone_gets_the_counts_of_all() {
    let case = Case::new(
        r#"echo 'void walk(int); void visit(int depth) { walk(depth); __asm__ volatile("nop"); }' > visit.c
        echo 'void visit(int);
            __attribute__((noinline)) void walk(int depth) {
              for (int child = 0; child < depth; child++) visit(depth - 1);
            }
            int main(int argc, char **argv) {
              for (int i = 0; i < 8000; i++) { visit(argc - 1); walk(argc + 2); }
            }' > walk.c
        $CC $PROBE -flto=thin visit.c walk.c -o app"#,
    );
    let profile = case.clean("");
    let of_visit = |aspect| profile.of(aspect).filter(|(key, _)| key.scope.split(':').next() == Some("visit"));
    assert!(of_visit(Aspect::Total).all(|(key, _)| key.scope == "visit"), "{}", profile.text);
    let [calls, entries] = [Aspect::Target, Aspect::Head].map(|aspect| of_visit(aspect).map(|it| it.1).sum::<u64>());
    assert!(entries > 1000 && calls.abs_diff(entries) < entries / 10, "{}", profile.text);
}

/// The hot copy of `step` has no test for null left, and the copy that has one never ran.
#[test]
fn the_script_tells_a_folded_branch_from_a_lost_context() {
    let case = Case::new(
        r#"echo 'volatile unsigned sink;
            INLINE void step(unsigned *x) {
              if (!x) return;
              if (*x % 5 == 0) __asm__ volatile("nop; nop");
              sink = *x;
            }
            int main(int argc, char **argv) {
              for (unsigned i = 0; i < 200000u * argc; i++) { unsigned x = sink + 1; step(&x); }
            }' > step.c
        $CC $PROBE -DINLINE= step.c -o app"#,
    );
    let script = format!("profgen --binary app --perf perf.data; {}/scripts/lost-counts", env!("CARGO_MANIFEST_DIR"));
    let compile = "$CC $PROBE -fprofile-sample-use=$PROFILE -S -emit-llvm step.c -o -";
    case.run(&format!("{script} app.prof '{compile} -DINLINE='"));
    // The recorded build inlined it, so nothing tells of this.
    let declined = "-DINLINE=__attribute__\\(\\(noinline\\)\\) -mllvm -sample-profile-merge-inlinee=false";
    let report = case.run(&format!("{script} app.prof '{compile} {declined}' || echo failed"));
    assert!(report.contains("step, line 4: has a weight of 0") && report.ends_with("failed\n"), "{report}");
}
