//! Scripts written for llvm-profgen work with only the program's name changed.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, RAW};

/// Every option that needs no file, at the value that changes nothing.
const DEFAULTS: &str = "--kernel=0 --ignore-stack-samples=0 --use-dwarf-correlation=false --load-function-from-symbol
    --format=extbinary --use-md5=0 --populate-profile-symbol-list=0 --extbinary-write-vtable-type-prof=0
    --skip-symbolization=0 --use-offset --use-first-loadable-segment-as-base=0 --fill-zero-for-all-funcs=0
    --update-total-samples=0 --trim-cold-profile=0 --mark-all-context-preinlined=0 --enable-fs-discriminator=0
    --compress-recursion -1 --csprof-max-context-depth=-1 --csprof-max-unsymbolized-context-depth=-1
    --infer-missing-frames=1 --max-search-depth=4294967294 --csprof-merge-cold-context=0
    --csprof-max-cold-context-depth=1 --gen-cs-nested-profile=true --generate-merged-base-profiles=0
    --csspgo-preinliner --use-context-cost-for-preinliner --csspgo-replay-preinline=0
    --csspgo-preinliner-multiplier-for-previous-inlining=100 --sample-profile-hot-inline-threshold=1500
    --sample-profile-cold-inline-threshold=0 --sample-profile-inline-growth-limit=12
    --sample-profile-inline-limit-min=100 --sample-profile-inline-limit-max=50000 --sort-profiled-scc-member
    --profile-summary-cutoff-hot=990000 --profile-summary-cutoff-cold=999999 --profile-summary-contextless=1
    --show-density --profile-density-threshold=50 --profile-density-cutoff-hot=990000 --show-detailed-warning
    --show-mmap-events --show-disassembly-only=0 --disassemble-functions=main --show-source-locations=0
    --show-pseudo-probe=0 --show-canonical-fname --x86-asm-syntax=att --color=0 --sample-profile-inline-size
    --profile-sample-accurate --profile-isfs=0 --profile-symbol-list-cutoff=10 --print-options --print-all-options=0";

cases! { spelled:
    every_option_at_its_default(&format!("--binary app --perfdata perf.data -o out {}", DEFAULTS.replace('\n', " ")));
    with_one_dash("-binary app -perfdata perf.data -output out -csspgo-preinliner");
    with_equals_signs("--binary=app -perfdata=perf.data -o=out");
    with_short_names("--binary app --pd perf.data --o out");
    with_a_short_name_for_scripts("--binary app --ps script --output=out");
    with_empty_values("--binary app --perfdata perf.data -o out --debug-binary= --dwp '' --csspgo-preinliner=");
    with_other_bases("--binary app --perfdata perf.data -o out --sample-profile-hot-inline-threshold=0x5DC --sample-profile-inline-limit-min=0144");
    from_a_file("@arguments");
}

fn spelled(arguments: &str) {
    let case = Case::new(BY_PROBE);
    case.write("arguments", "--binary app\n--perfdata 'perf.data'\n-o \"out\"\n");
    case.run("perf script --show-mmap-events -F ip,brstack > script; profgen --binary app --perf perf.data --inline-policy=llvm");
    case.run(&format!("llvm-profgen-22 {arguments}; rm out; profgen {arguments} --inline-policy=llvm"));
    assert!(case.read("out") == case.read("app.prof"));
}

cases! { same_flat_file:
    the_default_format(BY_LINE, "");
    the_text_format(BY_LINE, "--format=text");
    the_raw_binary_format(BY_LINE, "--format=binary");
    md5_names(BY_LINE, "--use-md5");
    a_symbol_list(BY_LINE, "--populate-profile-symbol-list");
    zeros_for_all_functions(BY_LINE, "--format=text --fill-zero-for-all-funcs");
    updated_totals(BY_LINE, "--format=text --update-total-samples");
    cold_functions_trimmed(BY_LINE, "--format=text --trim-cold-profile --profile-summary-cold-count=5000");
    everything_marked_preinlined(BY_LINE, "--format=text --mark-all-context-preinlined");
    lines_in_spite_of_probes(BY_PROBE, "--format=text --use-dwarf-correlation");
    fs_discriminators("$CC $LINE -mllvm -enable-fs-discriminator calls.c -o app", "");
    unsymbolized(BY_LINE, "--skip-symbolization");
    unsymbolized_without_offsets(BY_LINE, "--skip-symbolization --use-offset=0");
    unsymbolized_from_the_first_segment("$CC $LINE -fno-pic -no-pie calls.c -o app", "--skip-symbolization --use-first-loadable-segment-as-base");
}

fn same_flat_file(build: &str, options: &str) {
    let case = Case::new(build);
    case.save("flat.data", &case.recording.without_stacks());
    let arguments = format!("--binary app --perfdata flat.data {options}");
    case.run(&format!("profgen {arguments} -o ours; llvm-profgen-22 {arguments} -o llvms; diff ours llvms >&2"));
}

#[test]
fn compressed_sections_hold_the_same_profile() {
    let case = Case::new(BY_PROBE);
    case.run("profgen --binary app --perf perf.data; profgen --binary app --perf perf.data --compress-all-sections -o packed");
    case.load("packed").assert_same(&case.load("app.prof"));
    case.load("packed").assert_same(&case.clean(""));
    assert!(case.run("llvm-profdata-22 show --sample --show-sec-info-only packed").contains("compressed"));
}

cases! { round_trip:
    unsymbolized_round_trip_flat_by_line(BY_LINE, FLAT);
    unsymbolized_round_trip_flat_by_probe(BY_PROBE, FLAT);
    unsymbolized_round_trip_contexts_by_line(BY_LINE, RAW);
    unsymbolized_round_trip_contexts_by_probe(BY_PROBE, RAW);
}

fn round_trip(build: &str, options: &str) {
    let case = Case::new(build);
    case.run(&format!("profgen --binary app --perf perf.data --skip-symbolization -o ranges {options}"));
    // The format has no place for attributes.
    let again = case.profile(&format!("--binary app --up ranges {options}")).without(Aspect::Attributes);
    again.assert_same(&case.clean(options).without(Aspect::Attributes));
}

cases! { llvms_unsymbolized:
    llvms_unsymbolized_flat_profile(BY_PROBE, FLAT);
    llvms_unsymbolized_contexts("$CC calls.c -o app", RAW);
}

fn llvms_unsymbolized(build: &str, options: &str) {
    let case = Case::new(build);
    case.run(&format!("llvm-profgen-22 --binary app --perfdata perf.data --skip-symbolization -o ranges {options}"));
    let arguments = format!("--binary app --unsymbolized-profile ranges {options}");
    // We recover from the binary which contexts were inlined; llvm-profgen does not.
    case.profile(&arguments).without(Aspect::Attributes).assert_same(&case.llvm_profile(&arguments));
}

cases! { unsymbolized_contexts:
    unsymbolized_contexts_by_line("$CC calls.c -o app");
    unsymbolized_contexts_by_probe(BY_PROBE);
}

fn unsymbolized_contexts(build: &str) {
    let case = Case::new(build);
    case.save("plain.data", &case.code().plain_samples(&case.recording));
    let arguments = "--binary app --perfdata plain.data --skip-symbolization";
    case.run(&format!("profgen {arguments} -o ours; llvm-profgen-22 {arguments} -o llvms; diff ours llvms >&2"));
}

#[test]
fn vtable_counts() {
    let case = Case::new("$CC $LINE -fno-pic -no-pie shapes.cpp -fno-rtti -o app");
    let code = case.code();
    let call =
        code.instructions.iter().find(|it| it.function.contains("measure") && it.text.starts_with("call")).unwrap();
    let pid = case.recording.pid();
    let mut trace = String::new();
    for (line, loads) in case.run("nm app | grep _ZTV").lines().zip([3, 5]) {
        let slot = u64::from_str_radix(&line[..16], 16).unwrap() + 16;
        let ip = call.address;
        trace +=
            &format!("0 0x1 [0x40]: PERF_RECORD_SAMPLE(IP, 0x4002): {pid}/{pid}: {ip:#x} period: 1 addr: {slot:#x}\n")
                .repeat(loads);
    }
    case.write("trace", trace);
    case.save("flat.data", &case.recording.without_stacks());
    let arguments = "--binary app --perfdata flat.data --data-access-perftrace trace";
    let text = case.profile(arguments).text;
    assert!(text.contains("vtables _ZTV"), "{text}");
    assert_eq!(text, case.llvm_profile(arguments).text);
    let arguments = format!("{arguments} --extbinary-write-vtable-type-prof");
    case.run(&format!("profgen {arguments} -o ours; llvm-profgen-22 {arguments} -o llvms; cmp ours llvms"));
}

#[test]
fn vtable_counts_of_a_copy_whose_segments_moved_in_the_file() {
    let case = Case::new("$CC $LINE shapes.cpp -fno-rtti -o app");
    let (code, mapping, pid) = (case.code(), case.recording.mapping("app"), case.recording.pid());
    let is_call = |text: &str| text.starts_with("call");
    let ip = code.instructions.iter().find(|it| it.function.contains("measure") && is_call(&it.text)).unwrap().address;
    let slot = code.bias + u64::from_str_radix(&case.run("nm app | grep _ZTV")[..16], 16).unwrap() + 16;
    case.save("flat.data", &case.recording.without_stacks());
    let [as_linked, moved] = [0, 0x20_0000].map(|distance| {
        let (start, length, offset) = (mapping.start, mapping.length, mapping.offset + distance);
        case.write(
            "trace",
            format!(
                "PERF_RECORD_MMAP2 {pid}/{pid}: [{start:#x}({length:#x}) @ {offset:#x} fe:00 12 0]: r-xp /opt/app
                 PERF_RECORD_SAMPLE(IP, 0x4002): {pid}/{pid}: {ip:#x} period: 1 addr: {slot:#x}"
            ),
        );
        case.profile("--binary app --perfdata flat.data --data-access-perftrace trace").text
    });
    assert!(as_linked.contains("vtables _ZTV"), "{as_linked}");
    assert_eq!(moved, as_linked);
}

cases! { disassembly:
    disassembly_of_everything(BY_LINE, "");
    disassembly_of_named_functions(BY_LINE, "--disassemble-functions=shared,main");
    disassembly_with_source_locations(BY_LINE, "--disassemble-functions=shared,main --show-source-locations");
    disassembly_with_probes(BY_PROBE, "--disassemble-functions=shared,main --show-pseudo-probe");
    disassembly_on_aarch64("$CC $ARM $LINE calls.c -o app", "--disassemble-functions=shared --show-source-locations");
}

/// The same labels, addresses, source locations and probes. Disassemblers spell instructions differently.
fn disassembly(build: &str, options: &str) {
    let case = Case::new(build);
    let [ours, llvms] = ["profgen", "llvm-profgen-22"].map(|tool| {
        let listing = case.run(&format!("{tool} --binary app --show-disassembly-only -o unused {options}"));
        let is_address = |word: &str| word.strip_suffix(':').is_some_and(|hex| u64::from_str_radix(hex, 16).is_ok());
        let is_frame = |word: &&str| ["shared:", "main:", "mix:"].iter().any(|name| word.starts_with(name));
        let essentials = listing.lines().filter_map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            match *words.first()? {
                address if is_address(address) => {
                    Some(format!("{address} {:?}", words.into_iter().filter(is_frame).collect::<Vec<_>>()))
                }
                first if first.starts_with('<') || first == "[Probe]:" => Some(words.join(" ")),
                _ => None,
            }
        });
        essentials.collect::<Vec<_>>()
    });
    assert!(llvms.len() > 10);
    assert_eq!(ours, llvms);
}

#[test]
fn disassembly_in_either_syntax() {
    let case = Case::new(BY_LINE);
    let list = |options| {
        case.run(&format!("profgen --binary app --show-disassembly-only --disassemble-functions=tiny {options}"))
    };
    assert!(list("").contains("%rbp"));
    let intel = list("--x86-asm-syntax=intel");
    assert!(intel.contains("rbp") && !intel.contains('%'), "{intel}");
}

#[test]
fn messages_that_scripts_look_for() {
    let case = Case::new(BY_LINE);
    case.save("flat.data", &case.recording.without_stacks());
    let arguments = "--binary app --perfdata flat.data -o out --show-density";
    assert_eq!(case.run(&format!("profgen {arguments}")), case.run(&format!("llvm-profgen-22 {arguments}")));
    let mappings = case.run("profgen --binary app --perf perf.data --show-mmap-events");
    assert!(
        mappings.contains(&format!("Mmap: Binary /opt/app loaded at {:#x}", case.recording.mapping("app").start)),
        "{mappings}"
    );
}

#[test]
fn the_short_help_is_short_and_the_long_help_is_complete() {
    let case = Case::new(BY_LINE);
    let short = case.run("profgen --help");
    assert!(short.contains("--perf") && short.lines().count() < 60, "{short}");
    for option in ["--help-hidden", "--help-list-hidden"] {
        assert!(case.run(&format!("profgen {option}")).contains("--sample-profile-inline-limit-max"));
    }
    assert!(case.run("profgen --help-list; profgen -h").contains("--binary"));
    assert!(case.run("profgen --version").contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_negative_cold_threshold_inlines_no_cold_call() {
    let case = Case::new(BY_PROBE);
    let options = "--profile-summary-cold-count=0xffffffff --sample-profile-cold-inline-threshold=-1";
    let decided = &case.stats(&format!("--binary app --perf perf.data {options}"))["binaries"][0]["preinliner"];
    assert!(
        decided["inlined"] == 0 && decided["refused"] != 0 && decided["reasons"]["cold"] == decided["refused"],
        "{decided}"
    );
}

#[test]
fn a_sample_profile_keeps_all_that_its_file_held() {
    let case = Case::new(BY_LINE);
    let source = "main:9:1\n 1: 9\n 1: vtables _ZTV1A:3 \n";
    case.write("source", source);
    case.run(
        "echo unsampled > list
        llvm-profdata-22 merge --sample --extbinary --extbinary-write-vtable-type-prof --gen-partial-profile \
            --prof-sym-list=list source -o before
        cp before after; profgen --binary app --llvm-sample-profile after -o after; cmp before after",
    );
    let messages = case.messages("profgen --binary app --llvm-sample-profile before --format=binary -o raw");
    assert!(["symbol list", "partial", "vtable"].iter().all(|lost| messages.contains(lost)), "{messages}");
}

#[test]
fn the_main_job_says_what_its_format_loses() {
    let case = Case::new(BY_LINE);
    for (format, is_lost) in [("binary", true), ("text", false), ("extbinary", false)] {
        let messages = case.messages(&format!("profgen --binary app --perf perf.data --format={format}"));
        assert_eq!(messages.contains("cannot hold the pre-inliner's decisions"), is_lost, "{messages}");
    }
}

#[test]
fn offsets_that_llvm_refuses_are_not_passed_on() {
    let case = Case::new(BY_LINE);
    for line in ["OFFSET: 5", "OFFSET.1: 5", "OFFSET: f:5"] {
        let [good, bad] =
            ["65535", "65536"].map(|offset| format!("f:9:1\n 1: 4\n {}\n", line.replace("OFFSET", offset)));
        case.write("good", &good);
        case.write("bad", bad);
        for command in ["profgen merge -o out", "profgen --binary app -o out --llvm-sample-profile"] {
            case.assert_error(&format!("{command} bad"), &["bad", "above 65535, in f"]);
            case.run(&format!("{command} good"));
            assert_eq!(case.load("out").text, good);
        }
    }
}

#[test]
fn options_from_after_llvm_22() {
    let case = Case::new(BY_LINE);
    let needless = "--perf-binary /bin/false --target-triple=x86_64-linux-gnu --page-size=65536 --warn-not-symbolized";
    case.clean(&format!("{needless} --spe-branch-profile --basic-events")).assert_same(&case.clean(""));
    let messages = case.messages("profgen --binary app --perfdata perf.data -time-profgen");
    assert!(messages.contains("s of CPU) to count samples"), "{messages}");
    case.assert_error("profgen --binary app --etm trace.bin", &["ETM", "perf inject"]);
}

#[test]
fn addresses_are_chosen_by_the_build_id_before_them() {
    let case = Case::new("$CC $LINE -static calls.c -o app");
    let text = |prefix: &str, weight: u32| -> String {
        let sample = |sample: &crate::support::Sample| {
            let frames: String = sample.stack[1..].iter().map(|frame| format!("\t{prefix}{frame:#x}\n")).collect();
            let entry = |(from, to): &(u64, u64)| format!(" {prefix}{from:#x}/{prefix}{to:#x}/P/-/-/0 ");
            format!("{weight}\n{frames}{}\n", sample.branches.iter().map(entry).collect::<String>())
        };
        case.recording.samples().map(sample).collect()
    };
    case.write("all.txt", [text("aabb:", 1), text("", 2), text("ccdd:", 3)].concat());
    let calls = case.clean(FLAT).calls_to("from_left");
    for (id, weight) in [("AABB", 1), ("", 2), ("ccdd", 3)] {
        let profile = case.profile(&format!("--binary app --perfscript all.txt --filter-build-id={id} {FLAT}"));
        assert_eq!(profile.calls_to("from_left"), weight * calls, "{id}");
    }
    let contexts = case.profile(&format!("--binary app --perfscript all.txt --filter-build-id aabb {RAW}"));
    assert_eq!(contexts.call_paths(), case.clean(RAW).call_paths());
    case.assert_error("profgen --binary app --perfscript all.txt", &["all.txt", "--filter-build-id"]);
}
