//! Inputs with random damage, and with counts near 2^64. Each run must end soon, in little memory, with a result or a
//! message. `fuzz/` searches far harder.

use crate::support::{BY_LINE, BY_PROBE, Case, FLAT, RAW};

const COPIES: u64 = 18;
const MAKE: &str = "profgen --binary app --perf perf.data";

const ON_RECORDINGS: &[&str] = &[
    "--binary app --perf $input",
    "inspect $input",
    "graph --binary app --perf $input",
    "explain main --binary app --perf $input",
];
const ON_BINARIES: &[&str] = &[
    "--binary $input --perf perf.data -o out",
    "--binary $input --perfscript timer -o out",
    "--binary $input --show-disassembly-only --show-source-locations --show-pseudo-probe",
    "check app.prof --binary $input --min-density 0 --max-stale 100",
    "graph app.prof --binary $input --function shared",
    "outline app.prof --binary $input",
];
const ON_PROFILES: &[&str] = &[
    "--binary app --llvm-sample-profile $input -o out",
    "report $input --what-if --html page --folded stacks --json",
    "check $input --binary app --min-density 0 --max-stale 100",
    "diff app.prof $input",
    "merge $input --weighted-input 3,$input --nest --max-size 900 -o out",
    "graph $input",
    "outline $input --binary app",
];

cases! { survives:
    a_recording(BY_PROBE, "cp perf.data clean", ON_RECORDINGS);
    a_recording_for_pipes(BY_LINE, "perf inject -b -i perf.data -o - > clean", ON_RECORDINGS);
    script_text(BY_LINE, "perf script --show-mmap-events -F pid,ip,brstack > clean", &["--binary app --perfscript $input"]);
    partial_counts(BY_LINE, &format!("{MAKE} --save-counts clean"), &["--binary app --counts $input"]);
    an_unsymbolized_profile(BY_LINE, &format!("{MAKE} --skip-symbolization -o clean"), &["--binary app --up $input"]);
    a_binary_with_lines(BY_LINE, "cp app clean", ON_BINARIES);
    a_binary_with_probes(BY_PROBE, "cp app clean", ON_BINARIES);
    a_binary_with_packed_sections(BY_LINE, "objcopy --compress-debug-sections=zstd app clean", ON_BINARIES);
    a_binary_for_aarch64("$CC $ARM $LINE calls.c -o app", "cp app clean", ON_BINARIES);
    a_debug_file(BY_LINE, "objcopy --only-keep-debug app clean", &["--binary app --debug-binary $input --perf perf.data"]);
    a_text_profile(BY_PROBE, &format!("{MAKE} {RAW} --format=text -o clean"), ON_PROFILES);
    a_raw_profile(BY_LINE, &format!("{MAKE} {FLAT} --format=binary -o clean"), ON_PROFILES);
    an_extensible_profile(BY_PROBE, &format!("{MAKE} -o clean"), ON_PROFILES);
    a_packed_profile(BY_LINE, &format!("{MAKE} {RAW} --use-md5 --compress-all-sections -o clean"), ON_PROFILES);
}

/// `prepare` makes the file `clean`.
fn survives(build: &str, prepare: &str, commands: &[&str]) {
    let case = small_case(build);
    case.run(prepare);
    let clean = case.read("clean");
    for seed in 0..COPIES {
        case.write(&format!("damaged-{seed}"), damaged(&clean, seed));
    }
    for command in commands {
        assert_eq!(statuses(&case, "clean", command), "0", "{command}");
        statuses(&case, "damaged-*", command);
    }
    assert!(statuses(&case, "damaged-*", commands[0]).contains('1'), "no damage was noticed");
}

/// With few samples, much of the damage falls on headers.
fn small_case(build: &str) -> Case {
    let case = Case::new(build);
    let mut numbers = 0..;
    case.save("perf.data", &case.recording.filtered(|_| numbers.next().unwrap() % 25 == 0));
    case.run(&format!("perf script --show-mmap-events -F ip > timer; {MAKE}"));
    case
}

/// Cuts off the end, or overwrites a few places with bytes that make lengths huge, zero or anything.
fn damaged(clean: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (clean.to_vec(), fastrand::Rng::with_seed(seed));
    if seed.is_multiple_of(6) {
        bytes.truncate(random.usize(..clean.len()));
        return bytes;
    }
    for _ in 0..random.usize(1..8) {
        let reach = if random.u8(..4) == 0 { clean.len().min(512) } else { clean.len() };
        let (start, length) = (random.usize(..reach), 1 << random.u8(..4));
        let value = [0, 0xff, b'9', random.u8(..)][random.usize(..4)];
        bytes[start..clean.len().min(start + length)].fill(value);
    }
    bytes
}

/// The exit status of `command` on each of `inputs`. Fails unless each is 0, or 1 with a message, within 10 s and
/// 4 GiB of address space.
fn statuses(case: &Case, inputs: &str, command: &str) -> String {
    case.run(&format!(
        r#"ulimit -v $((4 << 20))
        # A binary can be known by its name.
        mkdir -p copy; input=copy/app
        for file in {inputs}; do
          cp "$file" $input; status=0
          timeout 10 profgen {command} > printed 2> messages || status=$?
          if [ $status != 0 ] && ! {{ [ $status = 1 ] && grep -q '^error: ' messages; }}; then
            echo "$file gave status $status" | cat - messages >&2
            exit 1
          fi
          printf $status
        done"#
    ))
}

cases! { saturates:
    huge_weights_by_line(BY_LINE, "ip,brstack");
    huge_weights_by_probe(BY_PROBE, "ip,brstack");
    huge_weights_of_timer_samples(BY_LINE, "ip");
}

/// Each sample stands for 2^63 equal ones. Counts that wrapped would be 0, and a debug build would panic.
fn saturates(build: &str, fields: &str) {
    let case = small_case(build);
    let text = case.run(&format!("perf script --show-mmap-events -F {fields}"));
    let mut previous = "";
    let weighted = |line| {
        let follows_sample = !std::mem::replace(&mut previous, line).starts_with('\t');
        match follows_sample && line.starts_with('\t') {
            true => format!("{}\n{line}\n", 1u64 << 63),
            false => format!("{line}\n"),
        }
    };
    case.write("huge", text.lines().map(weighted).collect::<String>());
    case.run("profgen --binary app --perfscript huge --perfscript huge --save-counts counts");
    let profile = case.run("profgen --binary app --counts counts --counts counts --format=text -o -");
    let totals = profile.lines().filter(|line| !line.starts_with(' ')).map(|line| line.split(':').nth(1).unwrap());
    assert!(totals.map(|total| total.parse::<u64>().unwrap()).max() >= Some(1 << 63), "{profile}");
    case.write("clean", profile);
    if fields.contains("brstack") {
        assert_eq!(statuses(&case, "huge", "explain main --binary app --perfscript $input"), "0");
    }
    for command in ON_PROFILES.iter().chain(&["--binary app --counts counts --format=gcc --gcov-version=2"]) {
        // To `check`, a saturated count is a finding.
        assert_eq!(
            statuses(&case, "clean", command),
            if command.starts_with("check") { "1" } else { "0" },
            "{command}"
        );
    }
}

#[test]
fn a_profile_too_deep_for_text_still_has_a_binary_form() {
    let case = small_case(BY_LINE);
    // In the raw format: the version, a summary, the name `f`, and then `f` inlined into itself again and again.
    let start = b"\xff\xe5\xd0\xb1\xf4\xc9\x94\xa8\x53\x67\x01\x01\x01\x01\x01\x00\x01f\0\x01\x00";
    let (body, inlinee) = ([9, 1, 1, 0, 9, 0], [1, 2, 0, 0]);
    case.write("chain", [&start[..], &[&body[..], &inlinee].concat().repeat(100_000), &body, &[0]].concat());
    assert_eq!(statuses(&case, "chain", "merge $input -o out"), "0");
    case.assert_error("profgen merge chain --format=text -o out", &["deep", "extbinary"]);
}

#[test]
fn a_lack_of_memory_is_an_error() {
    let case = small_case(BY_LINE);
    case.run("seq 4000000 | sed 's/.*/f&:1:1/' > wide; cp app.prof old");
    case.assert_error("ulimit -v 250000; profgen merge -j1 wide -o app.prof", &["more memory", "ulimit"]);
    assert_eq!(case.read("app.prof"), case.read("old"));
}

#[test]
fn an_object_whose_code_sections_are_out_of_order() {
    let case = small_case(BY_LINE);
    case.run("$CC -ffunction-sections -c calls.c; objcopy --change-section-vma .text=0x100000 calls.o object");
    assert_eq!(statuses(&case, "object", "--binary $input --show-disassembly-only"), "0");
}

#[test]
fn a_sample_deeper_than_perf_can_record_is_malformed() {
    let case = small_case(BY_LINE);
    case.write("deep", case.run("cat timer") + "\n" + &"\t            1234\n".repeat(8193));
    assert_eq!(case.stats("--binary app --perfscript deep")["binaries"][0]["samples"]["unused"]["malformed"], 1);
}

#[test]
fn partial_counts_deeper_than_any_sample_are_refused() {
    let case = small_case(BY_LINE);
    let number = |bytes: &mut Vec<u8>, number: usize| _ = gimli::leb128::write::unsigned(bytes, number as u64).unwrap();
    let saved = case.run(&format!("{MAKE} --save-counts - | tail -n +2 | zstd -d"));
    let mut values = serde_json::Deserializer::from_str(&saved[saved.find("{\"build").unwrap()..]).into_iter();
    let header: serde_json::Value = values.next().unwrap().unwrap();
    // No edges and no tallies, and each stack hangs below the one before.
    let (mut plain, mut body) = (Vec::new(), vec![0, 0]);
    (0..20_001).flat_map(|parent| [parent, 0, 0]).for_each(|field| number(&mut body, field));
    for field in [header.to_string().as_bytes(), &[0, 0], &body] {
        number(&mut plain, field.len());
        plain.extend(field);
    }
    case.write("plain", plain);
    case.run("{ echo profgen counts 1; zstd < plain; } > saved");
    case.assert_error("profgen --binary app --counts saved", &["saved", "calls deep"]);
}
