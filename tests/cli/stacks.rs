//! Call stacks that were taken after the branches, and the advice on those that are broken.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Aspect, BY_LINE, Case, Event, FLAT, Profile, RAW, Recording};

const SMALL_CALLS: &str = "$CC $LINE --driver-mode=g++ small_calls.cpp -o app";
const FLAGS: &str = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

cases! { late:
    virtual_calls_5_branches_late(SMALL_CALLS, 5, 32, 0.85);
    virtual_calls_10_branches_late(SMALL_CALLS, 10, 32, 0.8);
    virtual_calls_12_branches_late_with_16_entries(SMALL_CALLS, 12, 16, 0.7);
    direct_calls_12_branches_late_with_16_entries(BY_LINE, 12, 16, 0.85);
    late_on_aarch64("$CC $ARM $LINE calls.c -o app", 10, 32, 0.85);
}

fn by_context(profile: &Profile) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    profile.of(Aspect::Body).for_each(|(key, count)| *counts.entry(&*key.scope).or_default() += count);
    counts
}

/// At least the share `kept` of the counts must stay in their whole context.
fn late(build: &str, delay: u32, entries: u32, kept: f64) {
    let case = Case::new(build);
    let [truth, late] = [0, delay].map(|delay| {
        case.run(&format!("$RECORD --limit 3000 --depth {entries} --delay {delay} -o late.data -- ./app"));
        case.profile(&format!("--binary app --perf late.data {RAW}"))
    });
    let [truth, late] = [&truth, &late].map(by_context);
    let starts = |context: &str| Vec::from_iter(context.match_indices(" @ ").map(|(at, _)| at + 3).chain([0]));
    let ran: BTreeSet<_> = truth.keys().flat_map(|whole| starts(whole).into_iter().map(|at| &whole[at..])).collect();
    let share = |counts: u64| counts as f64 / truth.values().sum::<u64>() as f64;
    let wrong = share(late.iter().filter(|(context, _)| !ran.contains(*context)).map(|(_, count)| count).sum());
    let right = share(late.iter().map(|(context, &count)| count.min(*truth.get(context).unwrap_or(&0))).sum());
    assert!(wrong < 0.02 && right > kept, "{wrong:.4} never ran, and {right:.4} are whole");
    let messages = case.messages("profgen --binary app --perf late.data");
    assert!(!messages.contains("broken"), "{messages}");
}

#[test]
fn a_late_stack_changes_no_count() {
    let case = Case::new("$CC $PROBE --driver-mode=g++ small_calls.cpp -o app");
    case.run("$RECORD --delay 12 -o late.data -- ./app");
    let [one, three] = [1, 3].map(|jobs| case.profile(&format!("--binary app --perf late.data {RAW} --jobs {jobs}")));
    one.assert_same(&three);
    case.assert_blocks_sum_to(&one, &case.clean(FLAT));
}

/// The recording's samples as a timer's, each with the first `frames` of its stack.
fn timer_samples(case: &Case, frames: usize) -> Recording {
    let code = case.code();
    let samples = case.recording.filtered(|sample| code.at(sample.ip).is_some()).edit_samples(|sample| {
        sample.branches.clear();
        sample.stack.truncate(frames.saturating_add(1));
    });
    Recording { events: vec![Event::timer()], ..samples }
}

fn summary(case: &Case, recording: &Recording) -> String {
    case.save("edited.data", recording);
    case.messages("profgen --binary app --perf edited.data")
}

#[test]
fn a_loop_ahead_of_the_prologue_of_main_breaks_no_stack() {
    let case = Case::new(
        r#"cat > app.c <<END
int puts(const char *);
int main(int argc, char **argv) {
  unsigned x = argc;
  for (int i = 0; i < 300000; i++) x = x * 33 ^ i;
  if (x == 42) puts("found");
}
END
$CC $LINE app.c -o app"#,
    );
    assert!(!case.code().function("main")[0].text.starts_with("push"));
    // The C library leaves no frame pointer, so the walk ends at once.
    for recording in [timer_samples(&case, 1), case.recording.edit_samples(|sample| sample.stack.truncate(2))] {
        let messages = summary(&case, &recording);
        assert!(!messages.contains("broken"), "{messages}");
    }
}

cases! { in_a_loop_without_a_frame:
    a_frameless_loop_below_an_indirect_call("$CC");
    a_frameless_loop_below_an_indirect_call_on_aarch64("$CC $ARM");
}

/// The loop outlasts the branch records, and the walk skips `middle`, so its first frame is the indirect call in `main`.
fn in_a_loop_without_a_frame(compile: &str) {
    let case = Case::new(&format!(
        r"cat > app.c <<END
volatile unsigned sink;
__attribute__((noinline)) void spin(unsigned n) {{ while (n--) sink = sink * 33 ^ n; }}
__attribute__((noinline)) void middle(unsigned n) {{ spin(n); sink = 0; }}
void (*volatile step)(unsigned) = middle;
int main(void) {{ for (int i = 0; i < 500; i++) step(2000 + i); }}
END
{compile} $LINE -momit-leaf-frame-pointer app.c -o app"
    ));
    // The recorder knows the true stack, and leaves out the caller only on a function's first instruction.
    let spin = case.code().function("spin").iter().map(|it| it.address).collect::<Vec<_>>();
    let walked = case.recording.edit_samples(|sample| {
        if spin[1..].contains(&sample.ip) {
            sample.stack.remove(1);
        }
    });
    let profile = case.ours(&walked, RAW);
    let contexts: Vec<_> = by_context(&profile).into_keys().filter(|context| context.contains("@ spin")).collect();
    assert!(!contexts.is_empty() && contexts.iter().all(|context| context.contains("middle")), "{contexts:?}");
}

#[test]
fn frame_pointers_count_though_the_unwind_tables_do_not_mention_them() {
    // As in Go's tables, the frame's base is given from the stack pointer, and the frame pointer has no rule.
    let case = Case::new(
        r"$CC $LINE -S calls.c
sed -i '/cfi_offset %rbp/d; /cfi_def_cfa_register/d' calls.s
clang-22 -fuse-ld=lld calls.s -o app",
    );
    // Go also ends each stack with a return address that follows no call.
    let code = case.code();
    let samples = timer_samples(&case, usize::MAX).edit_samples(|sample| {
        let inside = sample.stack[1..].iter().take_while(|&&frame| code.at(frame).is_some()).count();
        sample.stack.truncate(1 + inside);
        sample.stack.push(code.function("tiny")[3].address);
    });
    let messages = summary(&case, &samples);
    assert!(!messages.contains("broken"), "{messages}");
}

#[test]
fn flags_that_were_given_are_not_advised() {
    let case = Case::new(BY_LINE);
    let messages = summary(&case, &timer_samples(&case, 1));
    assert!(messages.contains("--call-graph dwarf") && !messages.contains(FLAGS), "{messages}");
}

#[test]
#[ignore = "needs a working `perf record`"]
fn each_remedy_for_broken_stacks_works() {
    let case = Case::new(BY_LINE);
    let run = |flags: &str, call_graph: &str| {
        case.messages(&format!(
            "clang-22 -O2 -g $LINE {flags} -fuse-ld=lld --driver-mode=g++ small_calls.cpp -o app
            perf record -q -N -e cpu-clock:u -c 500000 --call-graph {call_graph} -o real.data ./app 400000
            profgen --binary app --perf real.data"
        ))
    };
    let before = run("", "fp");
    assert!(before.contains("broken") && before.contains(FLAGS), "{before}");
    for after in [run(FLAGS, "fp"), run("", "dwarf")] {
        assert!(!after.contains("broken"), "{after}");
    }
}
