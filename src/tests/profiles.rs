//! Seeded random profiles through every format and step, against llvm-profdata-22 and llvm-profgen-22.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use crate::context::BinaryFacts;
use crate::preinline::{self, Benefit, Growth, Llvm, Nested, NoInlining, Replay, Request, preinline};
use crate::profile::{
    Budget, FinishOptions, Format, Losses, MergeOptions, Profile, ProfileFile, ThresholdOptions, Thresholds, TreeKind,
    WeightedInput, WriteOptions, decode, encode, finish, fit, merge_files, unmark_preinlined,
};
use crate::report::diff::diff;
use fastrand::Rng;

const NAMES: [&str; 8] = ["main", "a", "ab", "b.__uniq.12", "_ZN1c1dEv", "e::f", "g@plt", "h"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Lines,
    Probes,
    /// No function occurs twice in one context.
    Contexts,
    RecursiveContexts,
}

const KINDS: [Kind; 4] = [Kind::Lines, Kind::Probes, Kind::Contexts, Kind::RecursiveContexts];

/// The text of a profile, unsorted and with repeats.
fn random_text(kind: Kind, seed: u64) -> String {
    let (rng, mut text) = (&mut Rng::with_seed(seed), String::new());
    for _ in 0..rng.usize(1..80) {
        let mut path: Vec<usize> = (0..rng.usize(1..5)).map(|_| rng.usize(..NAMES.len())).collect();
        if kind == Kind::Contexts {
            let mut seen = [false; NAMES.len()];
            path.retain(|&name| !std::mem::replace(&mut seen[name], true));
        }
        let name = path.pop().unwrap();
        let heading = match kind {
            Kind::Lines | Kind::Probes => NAMES[name].to_owned(),
            _ => {
                let callers: String = path.iter().map(|&name| format!("{}:{} @ ", NAMES[name], rng.u8(1..3))).collect();
                format!("[{callers}{}]", NAMES[name])
            }
        };
        writeln!(text, "{heading}:{}:{}", 1 + random_count(rng), random_count(rng)).unwrap();
        random_body(rng, kind, name, 1, &mut text);
    }
    // LLVM misreads colons in the names of a context.
    if text.starts_with('[') { text.replace("::", "_") } else { text }
}

fn random_body(rng: &mut Rng, kind: Kind, name: usize, depth: usize, text: &mut String) {
    let indent = " ".repeat(depth);
    for _ in 0..rng.usize(..5) {
        write!(text, "{indent}{}{}: {}", rng.u8(1..5), ["", "", ".7"][rng.usize(..3)], random_count(rng)).unwrap();
        for target in rng.clone().choose_multiple(NAMES, rng.usize(..3)) {
            write!(text, " {target}:{}", random_count(rng)).unwrap();
        }
        text.push('\n');
    }
    let nested = matches!(kind, Kind::Lines | Kind::Probes);
    for _ in 0..if nested && depth < 4 { rng.usize(..3) } else { 0 } {
        let inlinee = rng.usize(..NAMES.len());
        writeln!(text, "{indent}{}: {}:{}", rng.u8(1..4), NAMES[inlinee], random_count(rng)).unwrap();
        random_body(rng, kind, inlinee, depth + 1, text);
    }
    if kind != Kind::Lines {
        writeln!(text, "{indent}!CFGChecksum: {}", 1000 + name).unwrap();
    }
}

fn random_count(rng: &mut Rng) -> u64 {
    if rng.u8(..5) == 0 { 0 } else { rng.u64(..1 << 30) >> rng.u8(..16) }
}

fn random_profiles(seeds: u64) -> impl Iterator<Item = (Kind, Profile)> {
    (0..seeds).flat_map(|seed| KINDS.map(|kind| (kind, parse(random_text(kind, seed)))))
}

fn parse(bytes: impl AsRef<[u8]>) -> Profile {
    decode(bytes.as_ref()).unwrap().0
}

fn as_format(format: Format) -> WriteOptions {
    WriteOptions { format, ..WriteOptions::default() }
}

fn text(profile: &Profile) -> String {
    String::from_utf8(encode(profile, &as_format(Format::Text)).unwrap()).unwrap()
}

fn every_encoding(kind: Kind) -> Vec<WriteOptions> {
    let mut all = vec![as_format(Format::Text), WriteOptions::default()];
    all.push(WriteOptions { compress: true, vtables: true, symbol_list: vec![b"x".into()], ..WriteOptions::default() });
    all.extend((kind == Kind::Lines).then(|| as_format(Format::Binary)));
    all
}

/// Runs a tool whose arguments name the files `in` and `out`.
fn run(command: &str, input: &[u8]) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("in"), input).unwrap();
    let words: Vec<_> = command.split_whitespace().collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(&directory).output();
    let output = output.unwrap_or_else(|error| panic!("this test needs {}: {error}", words[0]));
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(directory.path().join("out")).unwrap()
}

fn profdata(options: &str, input: &[u8]) -> Vec<u8> {
    run(&format!("llvm-profdata-22 merge --sample {options} in -o out"), input)
}

/// Pre-inlines by numbers of records, so that no binary is needed.
fn generate(profile: Profile, inliner: Option<preinline::Options>, options: FinishOptions) -> Profile {
    let thresholds = Thresholds::of(&profile, &ThresholdOptions::default());
    let profile = match inliner {
        Some(inliner) => {
            preinline(
                profile,
                &BinaryFacts::default(),
                thresholds,
                &preinline::Options { byte_sizes: false, ..inliner },
                Request::default(),
            )
            .profile
        }
        None => profile,
    };
    let (profile, losses) = finish(profile, &thresholds, &options);
    assert_eq!(losses.checksum_conflicts, 0);
    profile
}

#[test]
fn every_format_reads_back() {
    for (kind, profile) in random_profiles(30) {
        for options in every_encoding(kind) {
            assert_eq!(text(&parse(encode(&profile, &options).unwrap())), text(&profile), "{kind:?} {options:?}");
        }
        let hashed = encode(&profile, &WriteOptions { md5_names: true, ..WriteOptions::default() }).unwrap();
        let again = encode(&parse(&hashed), &WriteOptions::default()).unwrap();
        assert_eq!(again.len(), hashed.len());
        assert_eq!(encode(&parse(&again), &WriteOptions::default()).unwrap(), again);
    }
}

#[test]
fn llvm_profdata_reads_ours() {
    for (kind, profile) in random_profiles(3) {
        for options in every_encoding(kind) {
            let theirs = profdata("--text", &encode(&profile, &options).unwrap());
            assert_eq!(String::from_utf8(theirs).unwrap(), text(&profile), "{kind:?} {options:?}");
        }
    }
}

#[test]
fn we_read_llvm_profdata() {
    for (kind, profile) in random_profiles(3) {
        let mut variants = vec!["--extbinary", "--extbinary --compress-all-sections"];
        variants.extend(matches!(kind, Kind::Lines | Kind::Probes).then_some("--extbinary --split-layout"));
        variants.extend((kind == Kind::Lines).then_some("--binary"));
        for variant in variants {
            assert_eq!(
                text(&parse(profdata(variant, text(&profile).as_bytes()))),
                text(&profile),
                "{kind:?} {variant}"
            );
        }
    }
}

#[test]
fn line_profiles_have_llvms_bytes() {
    let profile = parse(random_text(Kind::Lines, 1));
    for (variant, format) in [("--binary", Format::Binary), ("--extbinary", Format::ExtBinary)] {
        assert_eq!(encode(&profile, &as_format(format)).unwrap(), profdata(variant, text(&profile).as_bytes()));
    }
}

#[test]
fn md5_names_survive_being_written_again() {
    for (_, profile) in random_profiles(1) {
        let theirs = profdata("--extbinary --use-md5", text(&profile).as_bytes());
        let rewritten = encode(&parse(&theirs), &WriteOptions::default()).unwrap();
        let ours = encode(&profile, &WriteOptions { md5_names: true, ..WriteOptions::default() }).unwrap();
        assert_eq!(profdata("--text", &rewritten), profdata("--text", &theirs));
        assert_eq!(profdata("--text", &ours), profdata("--text", &theirs));
        assert!(encode(&parse(&ours), &as_format(Format::Text)).unwrap_err().to_string().contains("MD5"));
    }
}

#[test]
fn md5_names_keep_the_unique_suffix_flag() {
    let flags = |bytes: &[u8]| {
        let shown = run("llvm-profdata-22 show --sample --show-sec-info-only in -o out", bytes);
        String::from_utf8(shown).unwrap().lines().find(|line| line.starts_with("NameTable")).unwrap().to_owned()
    };
    let md5 = WriteOptions { md5_names: true, ..WriteOptions::default() };
    let unique = encode(&parse("f.__uniq.1:1:0\n 1: 1\n"), &md5).unwrap();
    assert!(flags(&unique).contains("uniq"));
    assert!(flags(&encode(&parse(unique), &md5).unwrap()).contains("uniq"));
    assert!(!flags(&encode(&parse("f:1:0\n 1: 1\n"), &md5).unwrap()).contains("uniq"));
}

#[test]
fn symbol_lists_reach_llvm() {
    let options = WriteOptions { symbol_list: vec![b"z".into(), b"y".into(), b"z".into()], ..WriteOptions::default() };
    let bytes = encode(&parse("f:1:0\n 1: 1\n"), &options).unwrap();
    assert!(run("llvm-profdata-22 show --sample --show-prof-sym-list in -o out", &bytes).ends_with(b"=\ny\nz\n"));
}

#[test]
fn vtables_are_written_once() {
    let source = "f:9:1\n 1: 5 g:5\n 1: vtables _ZTV1A:3 _ZTV1B:2 \n 7: vtables _ZTV1C:1 \n 1: h:4\n  2: 4\n";
    assert_eq!(text(&parse(source)), source);
    let ours = encode(&parse(source), &WriteOptions { vtables: true, ..WriteOptions::default() }).unwrap();
    let theirs = profdata("--extbinary --extbinary-write-vtable-type-prof", source.as_bytes());
    assert_eq!(ours, theirs);
    assert_eq!(text(&parse(theirs)), source);
}

#[test]
fn text_reads_as_editors_save_it() {
    let clean = random_text(Kind::Probes, 5);
    let saved = format!("\u{feff}# note\r\n\r\n{}", clean.replace('\n', " \r\n\r\n"));
    assert_eq!(text(&parse(saved.trim_end())), text(&parse(clean)));
}

#[test]
fn bad_text_is_reported_by_line() {
    let many = "f:1:1\n 1: 1\n".repeat(20_000);
    for bad in ["f:1", " 1 2", " 1: 2 g", "   1: 2", "\t1: 2", " !What", "[f]:1:1", " 1: 99999999999999999999"] {
        let error = decode(format!("{many}{bad}\n{many}also bad\n").as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with("line 40001 "), "{bad}: {error}");
    }
}

#[test]
fn large_files_give_the_same_bytes_on_any_number_of_threads() {
    let source: String = (0..1500).map(|seed| random_text(Kind::RecursiveContexts, seed)).collect();
    assert!(source.len() > 5 << 20);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, source).unwrap();
    let [one, five] = [1, 5].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let contexts =
                parse(encode(&ProfileFile::read(file.path()).unwrap().profile, &WriteOptions::default()).unwrap());
            text(&generate(contexts, Some(preinline::Options::default()), FinishOptions::default()))
        })
    });
    assert!(one == five);
}

#[test]
fn damage_never_panics_and_cuts_are_noticed() {
    let mut rng = Rng::with_seed(1);
    for (kind, profile) in random_profiles(2) {
        for options in every_encoding(kind) {
            let bytes = encode(&profile, &options).unwrap();
            for _ in 0..25 {
                let cut = decode(&bytes[..rng.usize(1..bytes.len())]);
                assert!(cut.is_err() || options.format == Format::Text);
                let mut damaged = bytes.clone();
                let reach = if rng.bool() { bytes.len().min(400) } else { bytes.len() };
                damaged[rng.usize(..reach)] = rng.u8(..);
                if let Ok((mut profile, _)) = decode(&damaged) {
                    let thresholds = Thresholds::of(&profile, &ThresholdOptions::default());
                    if profile.tree_kind == TreeKind::Contexts {
                        let (options, request) =
                            (preinline::Options::default(), Request { explain: true, keep_counts_at_top_level: false });
                        profile = preinline(profile, &BinaryFacts::default(), thresholds, &options, request).profile;
                    }
                    let profile = finish(profile, &thresholds, &FinishOptions::default()).0;
                    parse(encode(&profile, &WriteOptions::default()).unwrap());
                }
            }
        }
    }
}

#[test]
fn a_profile_may_be_100_000_deep() {
    let callers: String = (0..100_000).map(|depth| format!("f{depth}:1 @ ")).collect();
    let source = format!("[{callers}leaf]:5:50\n 1: 5\n");
    let mut chain = parse(encode(&parse(&source), &WriteOptions::default()).unwrap());
    assert!(text(&chain) == source);

    // With a body in every caller, all are inlined into the first.
    let header = chain.body(chain.shape.nodes().last().unwrap()).map(|body| body.header);
    chain.shape.nodes().for_each(|node| *chain.bodies.header_mut(node.index()) = header);
    let inliner = preinline::Options::new(Llvm::default());
    let nested = generate(chain, Some(inliner), FinishOptions::default());
    for format in [Format::Binary, Format::ExtBinary] {
        let again = parse(encode(&nested, &as_format(format)).unwrap());
        assert_eq!((again.function_count(), again.context_count()), (1, 100_001));
    }
}

#[test]
fn chosen_calls_are_copies_of_counts_that_the_callee_keeps() {
    for seed in 0..300 {
        let mut trie = parse(random_text(Kind::RecursiveContexts, seed));
        for node in trie.shape.nodes().skip(seed as usize % 3).step_by(3) {
            trie.bodies.header_mut(node.index()).iter_mut().for_each(|header| header.attributes.0 = 1);
        }
        let thresholds = Thresholds::of(&trie, &ThresholdOptions::default());
        let options = preinline::Options::new(Nested { max_cost: seed as u32 % 23, ..Nested::default() });
        let request = Request { explain: false, keep_counts_at_top_level: true };
        let result = preinline(trie.clone(), &BinaryFacts::default(), thresholds, &options, request).profile;
        let sums = |profile: &Profile| {
            let (mut sums, copies) = (std::collections::BTreeMap::new(), profile.copies());
            for node in profile.shape.nodes().filter(|node| !copies[node.index()]) {
                for record in profile.body(node).into_iter().flat_map(|body| body.records()) {
                    *sums.entry((profile.shape.label(node).name, record.location)).or_insert(0) += record.count;
                }
            }
            sums
        };
        assert_eq!(sums(&result), sums(&trie), "{seed}");
        // What is no copy was inlined in the recorded binary.
        let copies = result.copies();
        let nested =
            result.shape.nodes().filter(|&node| result.has_body(result.shape.parent(node)) && !copies[node.index()]);
        assert!(nested.filter_map(|node| result.body(node)).all(|body| body.header.attributes.0 & 1 == 1), "{seed}");
    }
}

#[test]
fn the_preinliner_loses_no_count() {
    let by_function = FinishOptions { merge_cold_contexts: Some(true), nest: false, ..FinishOptions::default() };
    let flatten =
        |profile| text(&finish(profile, &Thresholds { hot: u64::MAX, ..Thresholds::default() }, &by_function).0);
    for seed in 0..300 {
        let mut trie = parse(random_text(Kind::RecursiveContexts, seed));
        for node in trie.shape.nodes().skip(seed as usize % 3).step_by(2) {
            trie.bodies.header_mut(node.index()).iter_mut().for_each(|header| header.attributes.0 = 1);
        }
        let thresholds = Thresholds::of(&trie, &ThresholdOptions::default());
        let growth = Growth { factor: seed as u32 % 9, min: 0, ..Growth::default() };
        let options = match seed % 5 {
            0 => preinline::Options::new(Benefit { max_inlinings: seed as u32 % 7, ..Benefit::default() }),
            1 => preinline::Options::new(Nested { max_cost: seed as u32 % 11, ..Nested::default() }),
            2 => preinline::Options::new(NoInlining),
            _ => preinline::Options::new(Llvm { growth, ..Llvm::default() }),
        };
        let [plain, explained] = [false, true].map(|explain| {
            preinline(
                trie.clone(),
                &BinaryFacts::default(),
                thresholds,
                &options,
                Request { explain, keep_counts_at_top_level: false },
            )
        });
        assert_eq!(plain.losses, Losses::default());
        assert_eq!(
            plain.statistics.inlined as usize,
            ["2", "3"]
                .map(|bits| text(&plain.profile).matches(&format!("!Attributes: {bits}")).count())
                .iter()
                .sum::<usize>()
        );
        assert_eq!((text(&plain.profile), &plain.statistics), (text(&explained.profile), &explained.statistics));
        let calls = explained.decisions.unwrap().turns.into_iter().flat_map(|turn| turn.calls);
        assert_eq!(calls.filter(|call| call.verdict.inline).count() as u64, plain.statistics.inlined);
        assert_eq!(flatten(plain.profile), flatten(trie), "seed {seed}");
    }
}

#[test]
fn random_contexts_end_as_in_llvm_profgen() {
    let inliner = preinline::Options::new(Llvm::default());
    let growth = Growth { factor: 2, min: 9, ..Growth::default() };
    let plain = FinishOptions { nest: false, ..FinishOptions::default() };
    let cases = [
        ("", Some(inliner.clone()), plain),
        ("--sort-profiled-scc-member=0", Some(preinline::Options { sort_scc_members: false, ..inliner }), plain),
        ("--csspgo-replay-preinline", Some(preinline::Options::new(Replay::default())), plain),
        (
            "--sample-profile-hot-inline-threshold=1 --sample-profile-inline-limit-min=9 \
             --sample-profile-inline-growth-limit=2",
            Some(preinline::Options::new(Llvm { hot_threshold: 1, growth, ..Llvm::default() })),
            plain,
        ),
        ("--csspgo-preinliner=0", None, plain),
        (
            "--csspgo-preinliner=0 --trim-cold-profile --csprof-max-cold-context-depth=2",
            None,
            FinishOptions { trim_cold: true, max_cold_context_depth: 2, ..plain },
        ),
    ];
    for seed in 0..10 {
        let mut trie = parse(random_text(Kind::Contexts, seed) + &random_text(Kind::Contexts, seed + 100));
        for node in trie.shape.nodes().step_by(2) {
            trie.bodies.header_mut(node.index()).iter_mut().for_each(|header| header.attributes.0 = 1);
        }
        for (flags, inliner, options) in cases.clone() {
            let command = format!(
                "llvm-profgen-22 --binary /bin/true --llvm-sample-profile in -o out --format=text \
                 --use-context-cost-for-preinliner=0 --gen-cs-nested-profile=0 {flags}"
            );
            let theirs = String::from_utf8(run(&command, text(&trie).as_bytes())).unwrap();
            assert_eq!(text(&generate(trie.clone(), inliner, options)), theirs, "seed {seed} {flags}");
        }
    }
}

#[test]
fn every_budget_is_met_or_refused() {
    let mut cuts = 0;
    for (kind, profile) in random_profiles(4) {
        for options in every_encoding(kind) {
            let whole = encode(&profile, &options).unwrap();
            for max_bytes in [0, 1, 2, 4, 6, 7, 8].map(|eighths| whole.len() as u64 * eighths / 8) {
                let (bytes, fit) = fit(&profile, Budget::of(max_bytes), &options).unwrap_or_else(|error| {
                    // The message names a budget that works.
                    let message = error.to_string();
                    let least = message.split(['s', ';']).find_map(|part| part.trim().parse().ok()).expect(&message);
                    assert!(least > max_bytes, "{message}");
                    fit(&profile, Budget::of(least), &options).unwrap()
                });
                assert!(bytes.len() as u64 == fit.bytes && fit.bytes <= fit.max_bytes, "{kind:?} {fit:?}");
                assert!(parse(&bytes).has_counts() && fit.counts_kept > 0.0 && fit.counts_kept < 1.0 + 1e-9);
                assert!(fit.max_bytes < whole.len() as u64 || bytes == whole);
                if fit.is_cut && max_bytes == whole.len() as u64 / 4 {
                    assert!(parse(profdata("--extbinary", &bytes)).has_counts());
                    cuts += 1;
                }
            }
        }
    }
    assert!(cuts > 20);
}

/// Two random profiles of `kind`, as the files `a` and `b`.
fn two_files(kind: Kind, seed: u64) -> (tempfile::TempDir, [PathBuf; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    for (path, seed) in paths.iter().zip(2 * seed..) {
        std::fs::write(path, encode(&parse(random_text(kind, seed)), &WriteOptions::default()).unwrap()).unwrap();
    }
    (folder, paths)
}

#[test]
fn weighted_sums_are_those_of_llvm_profdata() {
    for (kind, seed) in (0..5).flat_map(|seed| KINDS.map(|kind| (kind, seed))) {
        let (_folder, [a, b]) = two_files(kind, seed);
        let inputs = [(&a, 1), (&b, 7)]
            .map(|(path, weight)| WeightedInput { path: path.clone(), weight: weight.try_into().unwrap() });
        let ours = merge_files(&inputs, MergeOptions::default()).unwrap().profile;
        let theirs = profdata(&format!("--extbinary --weighted-input=7,{}", b.display()), &std::fs::read(a).unwrap());
        assert_eq!(text(&ours), text(&parse(theirs)), "{kind:?} {seed}");
    }
}

#[test]
fn overlaps_are_those_of_llvm_profdata() {
    for (kind, seed) in (0..5).flat_map(|seed| KINDS.map(|kind| (kind, seed))) {
        let (_folder, paths) = two_files(kind, seed);
        let command = format!("llvm-profdata-22 overlap --sample {} {} -o out", paths[0].display(), paths[1].display());
        let theirs = String::from_utf8(run(&command, b"")).unwrap();
        let ours = diff(paths.map(|path| ProfileFile::read(&path).unwrap()), 0).unwrap().overlap;
        for (name, share) in [("profile similarity", ours.similarity), ("sample overlap", ours.sample_overlap)] {
            assert!(theirs.contains(&format!("{name}: {:.3}%", 100.0 * share)), "{kind:?} {seed} {ours:?} {theirs}");
        }
    }
}

#[test]
fn a_copied_inlinee_is_no_hotter_than_a_called_function() {
    let called = "main:10:1\n 1: 10\nf:30:1\n 1: 30\n";
    let copied = "main:40:1\n 1: 10\n 2: f:30\n  1: 30\n  !Attributes: 6\nf:30:1\n 1: 30\n";
    let changes = diff([called, copied].map(|text| ProfileFile::decode(text.as_bytes()).unwrap()), 10).unwrap();
    assert_eq!((changes.function_overlap, changes.after.figures.counts), (1.0, 40));
    assert_eq!((changes.hotter.total, changes.newly_inlined.total), (0, 1));
}

#[test]
fn a_budget_counts_unnested_contexts_that_are_yet_to_be_copied() {
    let lines: String = (1..40).map(|line| format!(" {line}: 1\n")).collect();
    let source = format!("[main]:1:1\n 1: 1\n[main:1 @ f]:960:1\n 1: 960\n !Attributes: 6\n[cold]:39:1\n{lines}");
    let (_, fit) = fit(&parse(source), Budget::of(100), &as_format(Format::Text)).unwrap();
    assert!(fit.is_cut && (0.95..0.97).contains(&fit.counts_kept), "{fit:?}");
}

#[test]
fn copies_stay_marked_in_a_profile_that_is_not_preinlined() {
    let source = "main:40:1\n 1: 10\n 2: f:30\n  1: 30\n  !Attributes: 4\nf:30:1\n 1: 30\n";
    let bytes = encode(&parse(source), &WriteOptions::default()).unwrap();
    assert_eq!(text(&parse(&bytes)), source);
    assert_eq!(profdata("--text", &bytes), source.as_bytes());

    let mut preinlined = parse(source.replace("Attributes: 4", "Attributes: 7"));
    unmark_preinlined(&mut preinlined);
    assert_eq!(encode(&preinlined, &WriteOptions::default()).unwrap(), bytes);
}

#[test]
fn later_versions_flags_and_sections_are_read_or_refused_by_name() {
    const VERSION: usize = 9;
    let file = encode(&parse("main:5:1\n 1: 5\n"), &WriteOptions::default()).unwrap();
    // The table has names, offsets and the symbol list in its rows 1, 3 and 5.
    let [kind, own_flags] = [0, 12].map(|field| move |row: usize| VERSION + 9 + 32 * row + field);
    let with = |position: usize, byte: u8| {
        let mut edited = file.clone();
        edited[position] = byte;
        decode(&edited).map(|(profile, _)| text(&profile)).unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(with(VERSION, 104), with(VERSION, 103));
    for (position, byte, words) in [
        (VERSION, 105, "composite"),
        (VERSION, 106, "version 106"),
        (own_flags(1), 0x0b, "Eytzinger"),
        (own_flags(3), 0x02, "Eytzinger"),
        (own_flags(5), 0x01, "symbol list of MD5 hashes"),
        (own_flags(0), 0x40, "unknown flags 0x4000000000"),
        (kind(4), 33, "unknown type 33"),
    ] {
        assert!(with(position, byte).contains(words), "{}", with(position, byte));
    }
}
