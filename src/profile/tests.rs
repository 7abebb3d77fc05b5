//! Small profiles, as text, through the finishing steps.

use super::*;
use crate::collections::Rows;

pub fn parse(text: &str) -> Profile {
    decode(text.as_bytes()).unwrap().0
}

pub fn text(profile: &Profile) -> String {
    let options = WriteOptions { format: Format::Text, ..WriteOptions::default() };
    String::from_utf8(encode(profile, &options).unwrap()).unwrap()
}

const NOTHING_COLD: Thresholds = Thresholds { hot: 0, cold: 0, top: 0, sum: 0 };

#[test]
fn nesting_keeps_the_other_targets_of_a_record() {
    let trie = parse("[main]:12:1\n 1: 5 a:5 b:3\n 2: 7 a:7\n[main:1 @ a]:5:5\n 1: 5\n[main:2 @ a]:7:7\n 1: 7\n");
    let (nested, _) = finish(trie, &NOTHING_COLD, &FinishOptions::default());
    assert_eq!(text(&nested), "main:12:1\n 1: 0 b:3\n 1: a:5\n  1: 5\n 2: a:7\n  1: 7\n");
}

#[test]
fn nesting_makes_a_function_of_a_context_without_a_caller() {
    let trie = parse("[a]:2:1\n 1: 2\n[main:1 @ a]:5:5\n 1: 5\n[main:1 @ a:2 @ b]:1:1\n 1: 1\n");
    let (nested, _) = finish(trie, &NOTHING_COLD, &FinishOptions::default());
    assert_eq!(text(&nested), "a:8:6\n 1: 7\n 2: b:1\n  1: 1\n");
}

#[test]
fn copies_in_base_profiles_are_marked_and_summarized_once() {
    let trie = parse("[main]:1:1\n 1: 1\n[main:2 @ a]:5:5\n 1: 5\n");
    let options = FinishOptions { merged_base_profiles: true, ..FinishOptions::default() };
    let (nested, _) = finish(trie, &NOTHING_COLD, &options);
    assert_eq!(text(&nested), "main:6:1\n 1: 1\n 2: a:5\n  1: 5\n  !Attributes: 4\na:5:5\n 1: 5\n");
    assert_eq!(summary::Summary::of(&nested, false).sum, 6);
}

#[test]
fn trimming_judges_a_function_with_its_inlinees() {
    let hot = "[main:1 @ a]:900:1\n 1: 900\n !Attributes: 2\n[main]:1:1\n 1: 1\n";
    let cold = "[b]:3:1\n 1: 3\n[b:1 @ a]:4:1\n 1: 4\n !Attributes: 2\n";
    let options = FinishOptions { trim_cold: true, nest: false, ..FinishOptions::default() };
    let (trimmed, losses) = finish(parse(&[hot, cold].concat()), &Thresholds { hot: 100, ..NOTHING_COLD }, &options);
    assert_eq!(text(&trimmed), hot);
    assert_eq!(losses, Losses { trimmed_functions: 1, trimmed_counts: 7, ..Losses::default() });
}

#[test]
fn flat_profiles_lose_cold_and_ambiguous_functions() {
    let flat = parse("a:9:1\n 1: b:1\n  1: 1\n 2: __tls_init:2\n  1: b:2\nb:4:1\n 1: 4\n__cxx_global_var_init.1:9:1\n");
    let options = FinishOptions { trim_cold: true, mark_all_preinlined: true, ..FinishOptions::default() };
    let (trimmed, losses) = finish(flat, &Thresholds { hot: 100, cold: 5, ..NOTHING_COLD }, &options);
    assert_eq!(text(&trimmed), "a:9:1\n 1: b:1\n  1: 1\n  !Attributes: 2\n !Attributes: 2\n");
    assert_eq!((losses.trimmed_functions, losses.trimmed_counts), (1, 4));
}

#[test]
fn ambiguous_functions_are_reported_once() {
    let nested =
        "main:300:1\n 1: 100\n 2: __tls_init:200\n  1: 193\n  2: __tls_init:7\n   1: 7\n__tls_init:50:1\n 1: 50\n";
    let copied = "main:30:1\n 2: __tls_init:30\n  1: 30\n  !Attributes: 4\n__tls_init:30:1\n 1: 30\n";
    let contexts = "[__tls_init]:5:1\n 1: 5\n[__tls_init:1 @ f]:9:1\n 1: 9\n[__tls_init:1 @ __tls_init]:2:1\n 1: 2\n";
    for (source, ambiguous_counts) in [(nested, 250), (copied, 30), (contexts, 7)] {
        let (_, losses) = finish(parse(source), &NOTHING_COLD, &FinishOptions { nest: false, ..Default::default() });
        assert_eq!(losses, Losses { ambiguous_counts, ..Losses::default() });
    }
}

#[test]
fn the_hottest_checksum_wins() {
    let stale = "f:50:1\n 1: 40\n 2: g:10\n  1: 10\n  !CFGChecksum: 7\n !CFGChecksum: 1\n";
    let fresh = "f:30:1\n 1: 30\n !CFGChecksum: 2\n";
    for parts in [[stale, fresh, fresh], [fresh, stale, fresh]] {
        for (merged, losses) in [merge(parts.map(parse).into()).unwrap(), decode(parts.concat().as_bytes()).unwrap()] {
            assert_eq!(text(&merged), "f:60:2\n 1: 60\n !CFGChecksum: 2\n");
            assert_eq!(losses, Losses { checksum_conflicts: 1, conflicting_counts: 50, ..Losses::default() });
        }
    }
}

#[test]
fn merging_unites_names_and_refuses_unlike_profiles() {
    let (first, second) = ("z:5:1\n 1: 5 m:5\n", "z:2:1\n 1: 2 a:1 m:1\n");
    let (merged, _) = merge(vec![parse(first), parse(second)]).unwrap();
    assert_eq!(text(&merged), "z:7:2\n 1: 7 m:6 a:1\n");

    let md5 = WriteOptions { md5_names: true, ..WriteOptions::default() };
    let hashed = |profile: &Profile| decode(&encode(profile, &md5).unwrap()).unwrap().0;
    let (mixed, _) = merge(vec![hashed(&parse(first)), parse(second)]).unwrap();
    assert_eq!(encode(&mixed, &md5).unwrap(), encode(&hashed(&merged), &md5).unwrap());

    assert!(merge(vec![parse(first), parse("[z]:1:1\n")]).is_err());
    assert!(merge(vec![parse(first), parse("z:1:1\n !CFGChecksum: 1\n")]).is_err());
}

#[test]
fn sets_of_zeros_are_spelled_out() {
    let mut trie = parse("[a:1 @ f]:5:0\n 1: 5\n[b:1 @ f]:2:0\n 3: 2\n");
    let locations = [1, 2, 3].map(|offset| Location { offset, discriminator: 0 });
    let zeros = Entry { location: locations[0], item: Item::Zeros(trie.zero_sets.push(locations) as u32), count: 0 };
    let with_zeros = |(): &mut (), node, entries: &mut Vec<Entry>| {
        let header = (*trie.bodies.header(node))?;
        entries.extend(trie.bodies.items(node).iter().chain([&zeros]));
        settle(entries);
        Some(header)
    };
    trie.bodies = Rows::build(trie.shape.node_count(), || (), with_zeros);
    let (unnested, _) = finish(trie.clone(), &NOTHING_COLD, &FinishOptions { nest: false, ..Default::default() });
    assert_eq!(text(&unnested), "[a:1 @ f]:5:0\n 1: 5\n 2: 0\n 3: 0\n[b:1 @ f]:2:0\n 1: 0\n 2: 0\n 3: 2\n");
    for hot in [0, 100] {
        let (nested, _) = finish(trie.clone(), &Thresholds { hot, ..NOTHING_COLD }, &FinishOptions::default());
        assert_eq!(text(&nested), "f:7:0\n 1: 5\n 2: 0\n 3: 2\n");
    }
}

#[test]
fn huge_counts_and_cutoffs_do_not_overflow() {
    let max = u64::MAX;
    let profile = parse(&format!("f:{max}:{max}\n 1: {max}\n 2: {max}\n 3: {}\n", max / 1000).repeat(2));
    assert!(text(&profile).starts_with(&format!("f:{max}:{max}\n 1: {max}\n")));
    let thresholds = Thresholds::of(&profile, &ThresholdOptions { cold_cutoff: 2_000_000, ..Default::default() });
    assert_eq!(thresholds, Thresholds { hot: max, cold: max / 1000 * 2, top: max, sum: max });
}

#[test]
fn density_is_that_of_the_sparsest_hot_function() {
    let profile = parse("a:900:1\n 1: 600\n 2: b:300\n  1: 300\n  2: 0\nb:95:1\n 1: 95\n 2: 0\nc:5:1\n 1: 5\n");
    assert_eq!([500_000, 990_000, 999_999].map(|cutoff| density(&profile, cutoff)), [300.0, 47.5, 5.0]);
    assert_eq!(density(&parse("a:0:0\n 1: 0\n"), 990_000), 0.0);
}

#[test]
fn a_caller_is_as_dense_with_a_copy_as_with_the_counts_moved() {
    let caller = "a:930:1\n 1: 30\n 2: 0\n 3: b:900\n  1: 900\n";
    let copied = parse(&format!("{caller}  !Attributes: 4\nb:900:1\n 1: 900\n"));
    assert_eq!([density(&parse(caller), 990_000), density(&copied, 990_000)], [310.0, 310.0]);
    // The copy adds nothing to the caller's share, so `b` alone holds 95% of the counts.
    assert_eq!(density(&copied, 950_000), 900.0);
}
