//! `profgen outline`, on planted repeats and beside the compiler's outliner.

use serde_json::{Value, json};

use crate::support::{Case, FLAT};

/// `PLANT` is in three functions that never run, a cold block of one that does, and a hot loop. `SPLIT` has a use of the
/// stack pointer in its middle, and `ENTERED` a jump's target, so no part of either is long enough to pay.
const PLANTED: &str = r##"cat > planted.c <<'END'
volatile int never;
long table[8];
#ifdef __aarch64__
#define PLANT asm volatile("adrp x9, table; add x9, x9, :lo12:table; mov x10, #77; eor x10, x10, x9; str x10, [x9]" ::: "x9", "x10");
#define SPLIT asm volatile("mov x9, #1; mov x10, sp; mov x9, #2" ::: "x9", "x10");
#define ENTERED asm volatile("cbz x9, 1f; mov x9, #3; 1: mov x9, #4; cbz x9, 1b" ::: "x9");
#else
#define PLANT asm volatile("lea table(%%rip), %%r9; mov $77, %%r10; xor %%r9, %%r10; not %%r10; mov %%r10, (%%r9)" ::: "r9", "r10");
#define SPLIT asm volatile("mov $1, %%ecx; mov %%rsp, %%r10; mov $2, %%ecx" ::: "rcx", "r10");
#define ENTERED asm volatile("jz 1f; mov $3, %%ecx; 1: mov $4, %%ecx; jrcxz 1b" ::: "rcx");
#endif
void first(void) { PLANT }
void second(void) { PLANT }
void third(void) { PLANT }
void split(void) { SPLIT ENTERED SPLIT ENTERED SPLIT ENTERED SPLIT ENTERED }
int main(void) {
  for (int i = 0; i < 400000; i++) {
    PLANT
    if (never)
      { PLANT }
  }
}
END
"##;

fn outline(case: &Case, arguments: &str) -> Value {
    serde_json::from_str(&case.run(&format!("profgen outline --binary app --json --places -1 {arguments}"))).unwrap()
}

cases! { planted:
    planted_by_recording("$LINE", "", "--perf perf.data", 23, 4 * (23 - 5) - (23 + 1));
    planted_by_flat_lines("$LINE", FLAT, "app.prof", 23, 48);
    planted_by_probe_contexts("$PROBE", "", "app.prof", 23, 48);
    planted_on_aarch64("$LINE $ARM", FLAT, "app.prof", 20, 4 * (20 - 4) - (20 + 4));
}

fn planted(flags: &str, options: &str, source: &str, bytes: u64, saving: u64) {
    let case = Case::new(&format!(
        "{PLANTED}$CC {flags} -fomit-frame-pointer -momit-leaf-frame-pointer -Wl,--no-relax planted.c -o app"
    ));
    case.run(&format!("profgen --binary app --perf perf.data {options}"));
    let report = outline(&case, source);
    let best = &report["sequences"][0];
    assert_eq!(
        json!([best["bytes"], best["occurrences"], best["saved_bytes"]]),
        json!([bytes, 4, saving]),
        "{report:#}"
    );
    let places = best["places"].as_array().unwrap().iter().map(|place| json!([place["function"], place["source"]]));
    assert_eq!(
        places.collect::<Value>(),
        json!([
            ["first", "planted.c:12"],
            ["second", "planted.c:13"],
            ["third", "planted.c:14"],
            ["main", "planted.c:20"]
        ])
    );
    assert!(!report.to_string().contains("\"split\""), "{report:#}");

    let everywhere = outline(&case, &format!("{source} --cold-count 1000000000"));
    assert_eq!(everywhere["sequences"][0]["occurrences"], 5, "{everywhere:#}");
    assert_eq!(outline(&case, &format!("{source} --jobs 1")), report);

    let text = case.run(&format!("profgen outline --binary app {source}"));
    for expected in [&format!("1. Saves {saving} bytes"), "0x4d", "planted.c:13  in second", "and 1 other place\n"] {
        assert!(text.contains(expected), "no `{expected}` in: {text}");
    }
}

cases! { undescribed:
    hot_code_without_lines_is_not_cold("$LINE");
    hot_code_without_probes_is_not_cold("$PROBE");
}

/// A profile has no counts for such code, however often it ran.
fn undescribed(flags: &str) {
    let case = Case::new(&format!(
        "{PLANTED}$CC -g0 -Dmain=unused -c planted.c
         echo 'void first(void); int main(void) {{ for (int i = 0; i < 300000; i++) first(); }}' > caller.c
         $CC {flags} caller.c planted.o -o app"
    ));
    case.run("profgen --binary app --perf perf.data");
    let lists = |source, function| outline(&case, source).to_string().contains(&format!("\"{function}\""));
    assert!(!lists("app.prof", "first") && !lists("app.prof", "second"));
    assert!(!lists("--perf perf.data", "first") && lists("--perf perf.data", "second"));
}

/// The compiler also moves calls and returns, and pays for saving the link register. These repeats are followed by a
/// call to a different function each time, so neither matters.
#[test]
fn the_saving_is_near_that_of_clangs_outliner() {
    let mut source = "volatile long slots[64];\n".to_owned();
    for function in 0..40 {
        let step =
            |step| format!("slots[{step}] = slots[{}] * {} + slots[{}];", step + 1, 3 + function % 4, function % 4);
        let steps: String = (0..3 + function % 4).map(step).collect();
        source +=
            &format!("void g{function}(void); int f{function}(void) {{ {steps} g{function}(); return {function}; }}\n");
    }
    let case = Case::new(&format!(
        "echo '{source}' > cold.c
         for n in $(seq 0 39); do echo \"void g$n(void) {{}}\"; done > callees.c
         for mode in outline no-outline; do $CC $ARM -Oz -m$mode -c cold.c -o $mode.o; done
         $CC $ARM $LINE calls.c callees.c no-outline.o -o app"
    ));
    let text_bytes = |object: &str| -> f64 {
        case.run(&format!("llvm-size-22 -A {object} | awk '/^.text/ {{ sum += $2 }} END {{ print sum }}'"))
            .trim()
            .parse()
            .unwrap()
    };
    let theirs = text_bytes("no-outline.o") - text_bytes("outline.o");
    let ours = outline(&case, "--perf perf.data")["saved_bytes"].as_f64().unwrap();
    assert!(theirs > 1000.0 && (0.85..1.15).contains(&(ours / theirs)), "{ours} bytes, and clang saves {theirs}");
}

#[test]
fn a_stale_profile_or_a_stripped_binary_is_refused() {
    let case = Case::new(&format!("{PLANTED}$CC $PROBE planted.c -o app"));
    case.run("profgen --binary app --perf perf.data; strip app -o stripped");
    case.run("sed -i 's/if (never)/if (never \\&\\& i)/' planted.c; $CC $PROBE planted.c -o changed");
    case.assert_error(
        "profgen outline --binary changed app.prof",
        &["app.prof", "changed", "binary that was profiled"],
    );
    case.assert_error("profgen outline --binary stripped --perf perf.data", &["stripped", "--debug-binary"]);
    case.assert_error("profgen outline --binary app", &["<PROFILE>"]);
}
