//! Counts saved per recording add up to the bytes of one run over all.

use crate::support::{BY_LINE, BY_PROBE, Case, FLAT, Recording};

cases! { add_up:
    flat_by_line(BY_LINE, FLAT, |_| {});
    flat_by_probe(BY_PROBE, FLAT, |_| {});
    contexts_by_line(BY_LINE, "", |_| {});
    contexts_by_probe(BY_PROBE, "", |_| {});
    at_different_periods(BY_PROBE, "", |parts| (parts[0].events[0].period, parts[2].events[0].period) = (1009, 211));
    with_and_without_stacks(BY_PROBE, "", |parts| parts[0] = parts[0].without_stacks());
    at_different_addresses(BY_LINE, "", |parts| parts[1] = parts[1].moved(0x10_0000));
}

fn add_up(build: &str, options: &str, vary: fn(&mut [Recording; 3])) {
    let case = Case::new(build);
    let mut parts = case.recording.split();
    vary(&mut parts);
    let profgen = format!("profgen --binary app {options}");
    for (name, part) in ["a", "b", "c"].into_iter().zip(&parts) {
        case.save(name, part);
        case.run(&format!("{profgen} --perf {name} --save-counts {name}.counts"));
    }
    assert!(!case.path("app.prof").exists());
    case.run(&format!(
        "{profgen} --perf a --perf b --perf c; {profgen} --counts c.counts --counts a.counts --save-counts ca.counts"
    ));
    for inputs in [
        "--counts a.counts --counts b.counts --counts c.counts",
        "--counts b.counts --counts ca.counts",
        "--counts ca.counts --perf b",
    ] {
        case.run(&format!("{profgen} {inputs} -o sum.prof"));
        assert!(case.read("sum.prof") == case.read("app.prof"), "{inputs}");
    }
}

cases! { another_build:
    counts_of_another_build_are_refused("");
    counts_of_another_build_without_ids_are_refused("-Wl,--build-id=none");
}

fn another_build(flags: &str) {
    let case = Case::new(&format!("$CC $LINE {flags} calls.c -o app"));
    case.run(&format!(
        "profgen --binary app --perf perf.data --save-counts old.counts; $CC $LINE {flags} -Os calls.c -o app"
    ));
    case.assert_error("profgen --binary app --counts old.counts", &["old.counts", "build"]);
}

#[test]
fn counts_cut_short_are_refused() {
    let case = Case::new(BY_PROBE);
    case.run("profgen --binary app --perf perf.data --save-counts all.counts; head -c -9 all.counts > cut.counts");
    case.assert_error("profgen --binary app --counts cut.counts", &["cut.counts", "cut short"]);
    case.run("head -c 15 all.counts > start.counts; sed '1s/1$/2/' all.counts > newer.counts");
    case.assert_error("profgen --binary app --counts start.counts", &["start.counts", "cut short"]);
    case.assert_error("profgen --binary app --counts newer.counts", &["newer.counts", "upgrade"]);
}

#[test]
fn periods_that_do_not_divide_and_unknown_ones_add_up_in_any_grouping() {
    let case = Case::new("$CC $PROBE calls.c -o app");
    case.run("lbr-record -g --period 431 --limit 500 --recorded-path /opt/app -o slow.data -- ./app");
    case.run("perf script -f -i perf.data --show-mmap-events -F ip,brstack > untimed.txt");
    case.run("profgen --binary app --perf slow.data --perfscript untimed.txt --save-counts two.counts");
    for options in ["", "--ignore-stack-samples"] {
        let whole =
            case.profile(&format!("--binary app --perf slow.data --perfscript untimed.txt --perf perf.data {options}"));
        case.profile(&format!("--binary app --counts two.counts --perf perf.data {options}")).assert_same(&whole);
    }
}

#[test]
fn counting_call_stacks_needs_symbols_but_no_debug_info() {
    let case = Case::new(BY_LINE);
    case.run("mkdir bare linked; strip app -o bare/app; objcopy -g --add-gnu-debuglink=calls.c app linked/app");
    let save = "profgen --perf perf.data --save-counts saved";
    case.assert_error(&format!("{save} --binary bare/app"), &["bare/app", "symbols", "--debug-binary"]);
    for (binary, options) in [("bare/app", FLAT), ("bare/app --debug-binary app", ""), ("linked/app", "")] {
        case.run(&format!("{save} --binary {binary} {options}"));
        case.profile("--binary app --counts saved").assert_same(&case.clean(options));
    }
}

#[test]
fn counts_without_samples_are_not_saved() {
    let case = Case::new(BY_LINE);
    case.save("idle.data", &case.recording.without_samples());
    case.assert_error("profgen --binary app --perf idle.data --save-counts saved", &["idle.data", "samples"]);
}

#[test]
fn runs_that_update_one_file_at_once_all_add_to_it() {
    let case = Case::new(BY_LINE);
    case.run("profgen --binary app --perf perf.data --save-counts sum; ln -s sum link");
    case.write("one.prof", "f:1:1\n 1: 1\n");
    case.run("cp one.prof sum.prof");
    let commands = [
        "profgen --binary app --counts sum --perf perf.data --save-counts {}",
        "profgen merge sum.prof one.prof -o sum.prof",
    ];
    for command in commands {
        case.run(&format!("printf '%s\\n' sum link ./sum sum link sum | xargs -P6 -I{{}} {command}"));
    }
    let read = |input: &str| case.stats(&format!("--binary app {input}"))["binaries"][0]["samples"]["read"].as_u64();
    assert_eq!(read("--counts sum"), read("--perf perf.data").map(|once| 7 * once));
    assert_eq!(case.run("profgen merge sum.prof --format=text -o -"), "f:7:7\n 1: 7\n");
}

#[test]
fn an_update_does_not_undo_a_replacement_that_took_no_lock() {
    let case = Case::new(BY_LINE);
    case.run("profgen --binary app --perf perf.data --save-counts sum; cp sum new; cp sum expected; mkfifo pipe");
    // Opening the pipe waits until the run has started to read.
    let replace = "{ exec 3> pipe; mv new sum; cat perf.data >&3; } &";
    let update = "profgen --binary app --counts sum --perf pipe --save-counts sum";
    case.assert_error(&format!("{replace} {update}"), &["sum was replaced", "run again"]);
    case.run("cmp sum expected");
}
