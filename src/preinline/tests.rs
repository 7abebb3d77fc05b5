//! Small tries, as text, through the pre-inliner.

use super::*;
use crate::profile::Location;
use crate::profile::tests::{parse, text};

const THRESHOLDS: Thresholds = Thresholds { hot: 10, cold: 1, top: 100 };

fn site(offset: u32) -> Location {
    Location { offset, discriminator: 0 }
}

/// A copy of `name`, inlined at an offset in an earlier instance or out of line.
fn instance(name: &str, call: Option<(u32, u32)>, bytes: Option<u32>) -> Instance {
    let (parent, offset) = call.unzip();
    Instance { parent, site: site(offset.unwrap_or(0)), function: Guid::of(name.as_bytes()), bytes }
}

fn out_of_line<const N: usize>(functions: [(&str, u32); N]) -> [Instance; N] {
    functions.map(|(name, bytes)| instance(name, None, Some(bytes)))
}

/// The contexts that end up inlined.
fn inlined(trie: &str, instances: &[Instance], thresholds: Thresholds, options: Options) -> (Vec<String>, Statistics) {
    let (result, statistics, _) = preinline(parse(trie), instances, &thresholds, &options);
    let contexts =
        |line: &str| Some(line.strip_prefix('[')?.split_once(']')?.0.to_owned()).filter(|it| it.contains('@'));
    (text(&result).lines().filter_map(contexts).collect(), statistics)
}

#[test]
fn recursive_contexts_keep_their_counts() {
    let trie = parse("[f]:10:1\n 1: 10\n[f:1 @ f]:100:2\n 1: 100\n[f:1 @ f:1 @ f]:1000:3\n 1: 1000\n");
    let (result, ..) = preinline(trie, &[], &THRESHOLDS, &Options::default());
    assert_eq!(text(&result), "[f]:1110:6\n 1: 1110\n");
}

#[test]
fn a_target_counts_for_a_context_that_arrives_by_promotion() {
    // Only f's top-level profile saw the calls to a, and only its context under main has the body of a.
    let trie = "[f]:50:1\n 1: 50 a:50\n[main:1 @ f]:1:1\n[main:1 @ f:1 @ a]:1:0\n";
    assert_eq!(inlined(trie, &[], THRESHOLDS, Options::default()).0, ["f:1 @ a"]);
    assert!(inlined(&trie.replace(" a:50", ""), &[], THRESHOLDS, Options::default()).0.is_empty());
}

#[test]
fn sizes_come_from_the_longest_matching_context() {
    let instances = [
        instance("main", None, Some(1)),
        instance("f", None, Some(100)),
        instance("f", Some((0, 1)), Some(30)),
        instance("f", Some((0, 1)), Some(5)),
        instance("f", Some((0, 2)), None),
        instance("g", Some((4, 7)), Some(8)),
        instance("f", Some((0, 3)), Some(0)),
    ];
    let mut sizes = Sizes::new(&instances);
    let mut size =
        |path: &[(&str, u32)]| sizes.of(path.iter().map(|&(name, at)| (Guid::of(name.as_bytes()), site(at))));
    assert_eq!(size(&[("f", 0)]), Some(100));
    assert_eq!(size(&[("f", 1), ("main", 9), ("start", 0)]), Some(35));
    assert_eq!(size(&[("f", 2), ("main", 0)]), Some(100));
    assert_eq!(size(&[("f", 3), ("main", 0)]), Some(0));
    assert_eq!(size(&[("g", 1), ("other", 0)]), Some(8));
    assert_eq!(size(&[("absent", 1), ("main", 0)]), None);
}

#[test]
fn a_function_absent_from_the_binary_is_sized_by_its_records() {
    let trie = "[main]:1:1\n[main:1 @ absent]:3:1\n 1: 1\n 2: 1\n 3: 1\n";
    for (cold_threshold, expected) in [(3, 0), (4, 1)] {
        let options = Options { cold_threshold, ..Options::default() };
        assert_eq!(inlined(trie, &out_of_line([("main", 20)]), THRESHOLDS, options).1.inlined, expected);
    }
}

#[test]
fn of_tied_candidates_the_earlier_site_wins() {
    let trie: String = (1..9).map(|offset| format!("[main:{offset} @ f]:50:50\n")).collect();
    let instances = out_of_line([("main", 5), ("f", 60)]);
    let (contexts, _) = inlined(&format!("[main]:1:1\n{trie}"), &instances, THRESHOLDS, Options::default());
    assert_eq!(contexts, ["main:1 @ f", "main:2 @ f"]);
}

#[test]
fn statistics_name_the_limit_that_stopped_a_function() {
    let trie = "[main]:1:1\n[main:1 @ f]:90:90\n[main:2 @ f]:80:80\n[main:3 @ huge]:99:99\n";
    let stopped = |size| {
        let instances = out_of_line([("main", size), ("f", 60_000), ("huge", 1 << 20)]);
        inlined(trie, &instances, THRESHOLDS, Options::default()).1
    };
    let decided = Statistics { inlined: 1, refused: 1, too_large: 1, ..Statistics::default() };
    assert_eq!(stopped(1), Statistics { stopped_by_minimum: 1, ..decided });
    assert_eq!(stopped(100), Statistics { stopped_by_growth: 1, ..decided });
    assert_eq!(stopped(10_000), Statistics { stopped_by_maximum: 1, ..decided });
}

#[test]
fn thresholds_and_limits_do_not_wrap() {
    let trie = "[main]:1:1\n[main:1 @ f]:500:500\n !Attributes: 1\n";
    let instances = out_of_line([("main", 1 << 16), ("f", 1 << 16)]);
    // The limit is 2^32 before it is capped, and the threshold is a multiple of 2^32.
    let options = Options {
        growth_limit: 1 << 16,
        limit_max: u32::MAX,
        cold_threshold: 1,
        previous_inlining_multiplier: 1 << 31,
        ..Options::default()
    };
    assert_eq!(inlined(trie, &instances, THRESHOLDS, options).1.inlined, 1);
    let cold_above_top = Thresholds { hot: 10, cold: 200, top: 100 };
    let options = Options { previous_inlining_multiplier: 1, ..options };
    assert_eq!(inlined(trie, &instances, cold_above_top, options).1.inlined, 1);
}
