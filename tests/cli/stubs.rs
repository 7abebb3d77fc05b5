//! Thunks, veneers and the PLT do not hide where a call leads.

use crate::support::{Aspect, Case, Event, FLAT, Profile, RAW, Recording};

/// Writes thunks for all registers, as the kernel has them with and without retpolines.
fn external_thunks(body: &str) -> String {
    format!(
        r"for r in rax rcx rdx rsi rdi r8 r9 r10 r11; do
            echo .globl __x86_indirect_thunk_$r; echo __x86_indirect_thunk_$r:; echo '{body}' | sed s/REG/%$r/
        done > thunks.s
        echo '.globl __x86_return_thunk; __x86_return_thunk: ret; int3' >> thunks.s"
    )
}

const RETPOLINE: &str = "call 1f; int3; 1: mov REG, (%rsp); jmp __x86_return_thunk";

cases! { through_thunks:
    clangs_retpolines("", "$CC $LINE -mretpoline", true);
    clangs_retpolines_by_probe("", "$CC $PROBE -mretpoline", true);
    external_retpolines(RETPOLINE, "$CC $LINE -mretpoline-external-thunk -mfunction-return=thunk-extern thunks.s", true);
    external_thunks_that_only_jump("lfence; jmp *REG", "$CC $LINE -mretpoline-external-thunk thunks.s", true);
    gccs_thunks("", "$GCC -mindirect-branch=thunk -mfunction-return=thunk", false);
    gccs_inline_thunks("", "$GCC -mindirect-branch=thunk-inline -mfunction-return=thunk-inline", false);
    gccs_external_thunks("call 1f; int3; 1: mov REG, (%rsp); ret", "$GCC -mindirect-branch=thunk-extern -mfunction-return=thunk-extern thunks.s", false);
    clangs_blr_thunks("", "$CC $ARM $LINE -mharden-sls=all", true);
    gccs_blr_thunks("", "aarch64-linux-gnu-$GCC -mharden-sls=all", false);
}

fn through_thunks(thunk: &str, compile: &str, is_clang: bool) {
    let case = Case::new(&format!("{}\n{compile} callbacks.c -o app", external_thunks(thunk)));
    let profile = case.clean(FLAT);
    let [usual, rare, last] = ["usual", "rare", "last"].map(|name| profile.calls_to(name) as f64);
    assert!(rare > 20.0 && (usual / rare - 3.0).abs() < 0.6, "{}", profile.text);
    assert!(((usual + rare) / last - 1.0).abs() < 0.2, "{}", profile.text);
    assert!(profile.calls_to("pass_on") > 20 && !profile.text.contains("thunk"), "{}", profile.text);

    let contexts = case.clean(RAW);
    assert_mostly_under(&contexts, "usual", "dispatch");
    if is_clang {
        for options in ["", FLAT] {
            case.run(&format!("profgen --binary app --perf perf.data {options}"));
            let compile = compile.replace("thunks.s", "");
            let code = case.run(&format!("{compile} callbacks.c -fprofile-sample-use=app.prof -S -emit-llvm -o -"));
            assert!(code.contains(", @usual") && code.contains(", @last"), "no promoted calls with `{options}`");
        }
    }

    let timer = case.ours(&as_timer(&case), "");
    assert!(timer.calls_to("usual") > 0 && !timer.text.contains("thunk"), "{}", timer.text);
}

#[test]
fn functions_that_are_only_named_like_stubs_keep_their_counts() {
    let names = ["emit_return_thunk", "is_safe_ret", "__pyx_force_thunk"];
    let case = Case::new(
        r"cat > app.c <<END
volatile unsigned sink;
#define TIMES_8(x) x x x x x x x x
__attribute__((noinline)) void emit_return_thunk(unsigned n) { sink = n; }
__attribute__((noinline)) void is_safe_ret(unsigned n) { sink = 3 * n; }
__attribute__((noinline)) void __pyx_force_thunk(unsigned n) { TIMES_8(TIMES_8(sink = n;)) }
int main(void) {
  for (unsigned i = 0; i < 50000; i++) emit_return_thunk(i), is_safe_ret(i), __pyx_force_thunk(i);
}
END
$CC $LINE app.c -o app",
    );
    let profile = case.clean(FLAT);
    for name in names {
        assert!(profile.calls_to(name) > 20 && profile.sum_in(name, Aspect::Body) > 20, "{name}: {}", profile.text);
    }
}

fn as_timer(case: &Case) -> Recording {
    Recording { events: vec![Event::timer()], ..case.recording.clone() }
}

#[track_caller]
fn assert_mostly_under(contexts: &Profile, callee: &str, caller: &str) {
    let totals = || contexts.of(Aspect::Total).filter(|(key, _)| key.function() == callee);
    let all: u64 = totals().map(|(_, count)| count).sum();
    let under: u64 = totals().filter(|(key, _)| key.scope.contains(caller)).map(|(_, count)| count).sum();
    assert!(all > 0 && under * 10 > all * 9, "{}", contexts.text);
}

cases! { through_the_plt:
    a_plt_that_leads_back("$CC");
    a_plt_with_retpolines("$CC -Wl,-z,retpolineplt");
    a_plt_that_is_bound_at_once("$CC -fuse-ld=bfd -Wl,-z,now,-z,ibtplt");
    a_plt_on_aarch64("$CC $ARM");
}

fn through_the_plt(compile: &str) {
    let case = Case::new(&format!(
        "{compile} $LINE -fPIC -shared -Dmain=run callbacks.c -o libwork.so
        echo 'int run(void); int main(void) {{ run(); }}' | {compile} -x c - -L. -lwork -Wl,-rpath,'$ORIGIN' -o app"
    ));
    let profile = case.profile(&format!("--binary libwork.so --perf perf.data {FLAT}"));
    assert!(profile.calls_to("dispatch") > 20 && profile.calls_to("pass_on") > 20, "{}", profile.text);
    assert_mostly_under(&case.profile(&format!("--binary libwork.so --perf perf.data {RAW}")), "dispatch", "run");
}

cases! { through_veneers:
    llds_veneers("-fuse-ld=lld");
    llds_absolute_veneers("-fuse-ld=lld -no-pie");
    gnu_lds_veneers("-fuse-ld=bfd");
}

fn through_veneers(flags: &str) {
    let case = Case::new(&format!(
        r#"sed 's/^\(.*void dispatch\)/__attribute__((section("far"))) \1/' callbacks.c > far.c
        $CC $ARM $LINE {flags} -Wl,-Ttext=0x800000,--section-start=far=0x20000000 far.c -o app"#
    ));
    case.run("llvm-nm-22 app | grep -E 'Thunk_dispatch|dispatch_veneer'");
    let profile = case.clean(FLAT);
    assert!(profile.calls_to("dispatch") > 20, "{}", profile.text);
    assert_mostly_under(&case.clean(RAW), "dispatch", "main");
}
