//! Small tries, as text, through the pre-inliner.

use super::*;
use crate::compiler::loader::View;
use crate::context::Instance;
use crate::guid::Guid;
use crate::profile::tests::{parse, text};
use crate::profile::{Location, NameId};

const THRESHOLDS: Thresholds = Thresholds { hot: 10, cold: 1, top: 100, sum: 1000 };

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

fn sized(instances: &[Instance]) -> BinaryFacts {
    BinaryFacts { instances: instances.to_vec(), ..BinaryFacts::default() }
}

/// The contexts that end up inlined.
fn inlined(trie: &str, instances: &[Instance], thresholds: Thresholds, policy: Llvm) -> (Vec<String>, Statistics) {
    let result = preinline(parse(trie), &sized(instances), thresholds, &Options::new(policy), Request::default());
    let contexts =
        |line: &str| Some(line.strip_prefix('[')?.split_once(']')?.0.to_owned()).filter(|it| it.contains('@'));
    (text(&result.profile).lines().filter_map(contexts).collect(), result.statistics)
}

/// `CALLEE REASON` for each decision in the turn of `main`, in the order of judging.
fn verdicts(trie: &str, facts: &BinaryFacts, policy: impl Policy + 'static) -> Vec<String> {
    let decisions = preinline(
        parse(trie),
        facts,
        THRESHOLDS,
        &Options::new(policy),
        Request { explain: true, keep_counts_at_top_level: true },
    )
    .decisions
    .unwrap();
    let name = |name| String::from_utf8_lossy(decisions.names.text(name));
    let turn = decisions.turns.iter().find(|turn| name(turn.function) == "main").unwrap();
    turn.calls.iter().map(|call| format!("{} {}", name(call.frame.name), call.verdict.reason.name)).collect()
}

fn id(trie: &str, name: &str) -> NameId {
    let names = parse(trie).names;
    names.ids().find(|&id| names.text(id) == name.as_bytes()).unwrap()
}

#[test]
fn recursive_contexts_keep_their_counts() {
    let trie = parse("[f]:10:1\n 1: 10\n[f:1 @ f]:100:2\n 1: 100\n[f:1 @ f:1 @ f]:1000:3\n 1: 1000\n");
    let result = preinline(trie, &BinaryFacts::default(), THRESHOLDS, &Options::default(), Request::default());
    assert_eq!(text(&result.profile), "[f]:1110:6\n 1: 1110\n");
}

#[test]
fn a_target_counts_for_a_context_that_arrives_by_promotion() {
    // Only f's top-level profile saw the calls to a, and only its context under main has the body of a.
    let trie = "[f]:50:1\n 1: 50 a:50\n[main:1 @ f]:1:1\n[main:1 @ f:1 @ a]:1:0\n";
    assert_eq!(inlined(trie, &[], THRESHOLDS, Llvm::default()).0, ["f:1 @ a"]);
    assert!(inlined(&trie.replace(" a:50", ""), &[], THRESHOLDS, Llvm::default()).0.is_empty());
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
        let options = Llvm { cold_threshold, ..Llvm::default() };
        assert_eq!(inlined(trie, &out_of_line([("main", 20)]), THRESHOLDS, options).1.inlined, expected);
    }
}

#[test]
fn of_tied_candidates_the_earlier_site_wins() {
    let trie: String = (1..9).map(|offset| format!("[main:{offset} @ f]:50:50\n")).collect();
    let instances = out_of_line([("main", 5), ("f", 60)]);
    let (contexts, _) = inlined(&format!("[main]:1:1\n{trie}"), &instances, THRESHOLDS, Llvm::default());
    assert_eq!(contexts, ["main:1 @ f", "main:2 @ f"]);
}

#[test]
fn statistics_name_the_limit_that_stopped_a_function() {
    let trie = "[main]:1:1\n[main:1 @ f]:90:90\n[main:2 @ f]:80:80\n[main:3 @ huge]:99:99\n";
    let stopped = |size| {
        let instances = out_of_line([("main", size), ("f", 60_000), ("huge", 1 << 20)]);
        let statistics = inlined(trie, &instances, THRESHOLDS, Llvm::default()).1;
        assert_eq!((statistics.inlined, statistics.refused), (1, 1));
        statistics.stopped.into_iter().map(|(limit, functions)| (limit.name, functions)).collect::<Vec<_>>()
    };
    assert_eq!(stopped(1), [("minimum-limit", 1)]);
    assert_eq!(stopped(100), [("growth-limit", 1)]);
    assert_eq!(stopped(10_000), [("maximum-limit", 1)]);
}

#[test]
fn thresholds_and_limits_do_not_wrap() {
    let trie = "[main]:1:1\n[main:1 @ f]:500:500\n !Attributes: 1\n";
    let instances = out_of_line([("main", 1 << 16), ("f", 1 << 16)]);
    // The limit is 2^32 before it is capped, and the threshold is a multiple of 2^32.
    let options = Llvm {
        growth: Growth { factor: 1 << 16, max: u32::MAX, ..Growth::default() },
        cold_threshold: 1,
        previous_inlining_multiplier: 1 << 31,
        ..Llvm::default()
    };
    assert_eq!(inlined(trie, &instances, THRESHOLDS, options).1.inlined, 1);
    let cold_above_top = Thresholds { cold: 200, ..THRESHOLDS };
    let options = Llvm { previous_inlining_multiplier: 1, ..options };
    assert_eq!(inlined(trie, &instances, cold_above_top, options).1.inlined, 1);
}

/// The constants that the tests below count on, whatever the defaults are tuned to.
fn benefit() -> Benefit {
    let (growth, cap) = ([2.0, 5.0], [600.0, 6000.0]);
    Benefit { min_share: 0.0, min_score: 0.0001, max_size: 500, growth, cap, ..Benefit::default() }
}

#[test]
fn benefit_takes_the_best_score_first_and_stays_within_the_budget() {
    let trie = "[main]:1:1000\n[main:1 @ wide]:1:900\n[main:2 @ slim]:1:300\n[main:3 @ huge]:1:9000\n\
                [main:4 @ rare]:1:10\n[main:5 @ tiny]:1:2\n[main:6 @ seldom]:1:9\n[main:2 @ slim:1 @ inner]:1:600\n";
    let sizes =
        [("wide", 150), ("slim", 30), ("huge", 501), ("rare", 101), ("tiny", 11), ("seldom", 12), ("inner", 76)];
    let facts = sized(&[&out_of_line(sizes)[..], &out_of_line([("main", 101)])].concat());
    // The budget is 202. `slim` and `inner` cost 94, which leaves `tiny` room only by its allowance.
    let expected = [
        "huge too-large",
        "slim worth-its-size",
        "inner worth-its-size",
        "wide over-budget",
        "seldom cold",
        "tiny tiny",
        "rare low-score",
    ];
    assert_eq!(
        verdicts(trie, &facts, Benefit { call_size: 0, tiny_allowance: 100, ..benefit() })[2],
        "inner over-budget"
    );
    assert_eq!(verdicts(trie, &facts, benefit()), expected);
    assert_eq!(verdicts(trie, &facts, Benefit { tiny_allowance: 0, ..benefit() })[5], "tiny over-budget");
    assert_eq!(verdicts(trie, &facts, Benefit { max_depth: 1, ..benefit() })[2], "inner too-deep");
    assert_eq!(verdicts(trie, &facts, Benefit { max_inlinings: 1, ..benefit() })[2], "inner inlining-limit");
}

#[test]
fn the_budget_of_benefit_follows_the_share_of_small_functions() {
    let budget = |size, small| {
        let function_sizes = &[vec![49; small], vec![50; 8 - small]].concat();
        benefit().budget(size, &Program { thresholds: THRESHOLDS, function_sizes }).unwrap()
    };
    assert_eq!([1, 2, 3, 4, 8].map(|small| budget(100, small)), [200, 200, 350, 500, 500]);
    assert_eq!([2, 3, 4].map(|small| budget(2000, small)), [2200, 3300, 6000]);
    assert_eq!(budget(1, 0), 50);
}

#[test]
fn nested_caps_each_chain_by_the_code_that_ran() {
    let trie = "[main]:1:1\n[main:1 @ a]:1:90\n 1: 90\n 2: 0\n[main:1 @ a:1 @ b]:1:80\n 1: 80\n[main:2 @ b]:1:70\n 1: 70\n\
                [main:3 @ a]:1:60\n 1: 60\n 2: 60\n[main:4 @ fail]:1:50\n 1: 50\n";
    let shares = [("a", 1, 0.1), ("a", 2, 0.9), ("b", 1, 1.0)];
    let facts = BinaryFacts {
        byte_shares: shares.into_iter().map(|(name, line, share)| ((id(trie, name), site(line)), share)).collect(),
        never_returning: [id(trie, "fail")].into_iter().collect(),
        ..sized(&out_of_line([("main", 1), ("a", 400), ("b", 70), ("fail", 1)]))
    };
    let policy = Nested { min_share: 0.0, max_cost: 100, max_depth: 2 };
    let expected = ["a fits-chain", "b too-costly", "b fits-chain", "a too-costly", "fail never-returns"];
    assert_eq!(verdicts(trie, &facts, policy), expected);
    assert_eq!(verdicts(trie, &facts, Nested { max_cost: 110, ..policy })[1], "b fits-chain");
    assert_eq!(verdicts(trie, &facts, Nested { max_cost: 110, max_depth: 1, ..policy })[1], "b too-deep");
}

/// A policy from outside, which has only to judge.
#[derive(Debug)]
struct Below(u64);

impl Policy for Below {
    fn name(&self) -> &str {
        "below"
    }

    fn judge(&self, candidate: &Candidate, _: &Host, _: &Program) -> Verdict {
        match candidate.size < self.0 {
            true => Verdict::inline(Reason { name: "yes", meaning: "" }, 0),
            false => Verdict::refuse(Reason { name: "no", meaning: "" }),
        }
    }
}

#[test]
fn a_policy_is_shown_only_what_the_compiler_can_decide_either_way() {
    let trie = "[main]:1:1\n 7: 9 lost:9\n[main:1 @ f]:1:99\n[main:1 @ f:1 @ wrapper]:1:0\n 1: 98\n !Attributes: 1\n\
                [main:2 @ target]:1:97\n[main:3 @ foreign]:1:96\n[main:4 @ before]:1:0\n 1: 1\n !Attributes: 1\n";
    // The call to `before` is cold, so its own turn comes before that of `main`.
    let mut instances = out_of_line([("main", 1), ("target", 1), ("foreign", 1), ("before", 999), ("f", 5)]).to_vec();
    instances.extend([instance("wrapper", Some((4, 1)), None), instance("inner", Some((5, 1)), Some(10))]);
    let foreign = id(trie, "foreign");
    let facts = BinaryFacts {
        indirect_calls: [(id(trie, "main"), site(2))].into_iter().collect(),
        views: Some(Box::new(move |_, callee| if callee == foreign { View::Never } else { View::Always })),
        ..sized(&instances)
    };
    let foregone = ["before inlined-before", "foreign other-unit", "lost no-context", "target indirect"];
    // The foregone verdicts come first, in no order that means anything.
    let verdicts = |limit| {
        let mut verdicts = verdicts(trie, &facts, Below(limit));
        verdicts[..foregone.len()].sort();
        verdicts
    };
    assert_eq!(verdicts(16), [&foregone[..], &["f yes", "wrapper inlined-before"]].concat());
    // The size of `f` includes that of its inlinees.
    assert_eq!(verdicts(15), [&foregone[..], &["f no"]].concat());
}
