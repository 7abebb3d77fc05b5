//! What cutting leaves behind, on small profiles as text.

use super::*;
use crate::profile::decode;
use crate::profile::tests::{parse, text};

/// Keeps the nodes with a total of at least `least`, at a price of one count for a byte.
fn cut_below(least: u64, profile: &str) -> (String, f64, f64) {
    let profile = parse(profile);
    let mut kept = vec![true];
    kept.extend(profile.shape.nodes().map(|node| profile.total(node) >= least));
    let selection = Selection { kept, price: 1.0, allowance: 1e6 };
    let cut = cut::cut(&profile, &Ranking::of(&profile, true), &selection, false);
    (text(&cut.profile), cut.kept, cut.merged)
}

#[test]
fn an_inlinee_becomes_a_call_and_joins_its_function() {
    let before = "f:600:5\n 1: 500\n 2: 0\n 3: g:100\n  1: 40\n  2: 60\ng:400:200\n 1: 200\n 2: 200\n";
    let after = "f:600:5\n 1: 500\n 2: 0\n 3: 40 g:40\ng:500:240\n 1: 240\n 2: 260\n";
    assert_eq!(cut_below(400, before), (after.to_owned(), 1.0, 0.1));
}

#[test]
fn by_line_a_zero_stands_in_for_an_inlinee_that_never_ran() {
    let (after, kept, _) = cut_below(1, "f:9:1\n 1: 9\n 2: g:0\n  1: 0\n  2: h:0\n   1: 0\n");
    assert_eq!((&*after, kept), ("f:9:1\n 1: 9\n 2: 0\n", 1.0));
}

#[test]
fn by_probe_the_block_speaks_for_its_cold_calls() {
    let before = "f:94:1\n 1: 90\n 2: 2\n 3: 2 h:2\n 4: g:0\n  1: 0\n  !CFGChecksum: 2\n !CFGChecksum: 1\n";
    assert_eq!(cut_below(1, before).0, "f:94:1\n 1: 90\n 2: 2\n !CFGChecksum: 1\n");
}

#[test]
fn only_lukewarm_probes_lose_zeros_and_never_the_first_of_a_run() {
    let body = |count, end| format!("f:{count}:1\n 1: {count}\n 2: 0\n 3: 0\n 4: 0\n 5: 1\n 6: 0\n{end}");
    let checksum = " !CFGChecksum: 1\n";
    assert_eq!(cut_below(1, &body(9, checksum)).0, body(9, checksum).replace(" 3: 0\n 4: 0\n", ""));
    for unchanged in [body(9000, checksum), body(9, "")] {
        assert_eq!(cut_below(1, &unchanged).0, unchanged);
    }
}

#[test]
fn a_dropped_function_leaves_no_zeros() {
    let (after, kept, _) = cut_below(10, "f:99:1\n 1: 99\ng:1:1\n 1: 1\n 2: 0\n");
    assert_eq!((&*after, kept), ("f:99:1\n 1: 99\n", 0.99));
}

#[test]
fn many_cold_contexts_make_one_profile() {
    let contexts: String = (1..=9).map(|site| format!("[f:{site} @ g]:10:10\n 1: 10\n")).collect();
    let (after, kept, _) = cut_below(100, &format!("[f]:900:1\n 1: 900\n{contexts}"));
    assert_eq!((&*after, kept), ("[f]:900:1\n 1: 900\n[g]:90:90\n 1: 90\n", 1.0));
}

#[test]
fn another_version_of_a_function_is_not_merged() {
    let before = "f:600:5\n 1: 500\n 2: g:100\n  1: 100\n  !CFGChecksum: 3\n !CFGChecksum: 1\n\
                  g:400:400\n 1: 400\n !CFGChecksum: 2\n";
    let (after, kept, merged) = cut_below(400, before);
    assert!(after.ends_with("g:400:400\n 1: 400\n !CFGChecksum: 2\n"), "{after}");
    assert_eq!((kept, merged), (0.9, 0.0));
}

#[test]
fn rounding_keeps_order_and_zeros_and_errs_by_an_eighth_at_most() {
    for price in [0.0, 0.5, 3.0, 100.0, f64::MAX] {
        for count in (0..5000).chain([u64::MAX - 1]) {
            let rounded = cut::rounded(count, price);
            assert!(rounded.abs_diff(count) <= count / 8 + count / (1 << 60), "{count} at {price}");
            assert!(rounded <= cut::rounded(count + 1, price), "{count} at {price}");
        }
    }
}

/// Functions of one size, whose counts `count` gives.
fn many_functions(count: impl Fn(u64) -> u64) -> Profile {
    let function = |index| {
        let records: String = (1..9).map(|line| format!(" {line}: {}\n", count(index) + line)).collect();
        format!(
            "function_{:x}:{}:1\n{records}",
            (index + 1u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
            8 * count(index) + 36
        )
    };
    parse(&(0..500).map(function).collect::<String>())
}

#[test]
fn the_hottest_stay_and_the_thresholds_with_them() {
    let profile = many_functions(|index| 1_000_000 / (index + 1));
    let options = WriteOptions { format: Format::Binary, ..WriteOptions::default() };
    let (bytes, fit) = fit(&profile, Budget::of(3000), &options).unwrap();
    let cut = decode(&bytes).unwrap().0;
    let coldest = cut.shape.nodes().map(|node| cut.total(node)).min().unwrap();
    assert_eq!(profile.shape.nodes().filter(|&node| profile.total(node) >= coldest).count(), cut.function_count());
    let sum = |profile: &Profile| Summary::of(profile, false).sum as f64;
    assert!((fit.counts_kept - sum(&cut) / sum(&profile)).abs() < 1e-9);
    // The file starts with the magic number, the version and the sum of all counts.
    assert_eq!(bytes[..14], crate::profile::encode(&profile, &options).unwrap()[..14]);
}

#[test]
fn functions_of_equal_worth_fill_the_budget() {
    let (bytes, fit) = fit(&many_functions(|_| 1000), Budget::of(3000), &WriteOptions::default()).unwrap();
    assert!(fit.is_cut && (2900..=3000).contains(&bytes.len()), "{fit:?}");
}

#[test]
fn each_step_is_taken_only_when_needed() {
    let profile = many_functions(|index| index * index);
    let symbol_list = profile.names.ids().take(50).map(|name| profile.names.text(name).to_vec()).collect();
    let options = WriteOptions { symbol_list, ..WriteOptions::default() };
    let mut max_bytes = u64::MAX;
    for expected in [[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]] {
        let (_, fit) = fit(&profile, Budget::of(max_bytes), &options).unwrap();
        assert_eq!([fit.compressed, fit.lost_names, fit.dropped_symbol_list, fit.is_cut].map(u8::from), expected);
        let (_, exact) = super::fit(&profile, Budget::of(fit.bytes), &options).unwrap();
        assert!(fit.is_cut || Fit { max_bytes, ..exact } == fit);
        max_bytes = fit.bytes - 1;
    }
}
