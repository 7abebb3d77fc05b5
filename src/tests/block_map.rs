//! The block address map, against llvm-readobj's reading of it.

use anyhow::Result;
use serde_json::Value;

use super::support::{BY_LINE, Case};
use crate::binary::{Binary, DebugOptions, MappedFunction};
use crate::storage::Storage;

const MAP: &str = "-fbasic-block-address-map -mllvm -pgo-analysis-map=func-entry-count,bb-freq,br-prob";
const CLANG_19: &str = "clang-19 -O2 --ld-path=ld.lld-22";
const SPLIT: &str = r"printf 'v1\nf biased\nc 0 2\n' > clusters";

cases! { as_readobj:
    clang_22(&format!("$CC {MAP} odds.c -o built"));
    clang_19(&format!("{CLANG_19} {MAP} odds.c -o built"));
    without_analysis("$CC -fbasic-block-address-map odds.c -o built");
    probabilities_alone("$CC -fbasic-block-address-map -mllvm -pgo-analysis-map=br-prob odds.c -o built");
    entry_counts(&format!(r"printf 'biased:900:300\n 1: 300\n' > p; $CC {MAP} -fprofile-sample-use=p odds.c -o built"));
    hashes(&format!("$CC {MAP} -mllvm -emit-bb-hash odds.c -o built"));
    omitted_blocks("$CC -fbasic-block-address-map -mllvm -pgo-analysis-map=func-entry-count -mllvm -basic-block-address-map-skip-bb-entries odds.c -o built");
    several_ranges(&format!("{SPLIT}; $CC {MAP} -fbasic-block-sections=list=clusters odds.c -o built; nm built | grep biased.cold"));
    several_ranges_from_clang_19(&format!("{SPLIT}; {CLANG_19} {MAP} -fbasic-block-sections=list=clusters odds.c -o built"));
    counts_of_a_cluster_file(&format!(r"printf 'v1\nf biased\nc 0 2\ng 0:100,1:90,2:10 1:90 2:10\n' > clusters; $CC {MAP} -fbasic-block-sections=list=clusters -mllvm -pgo-analysis-map-emit-bb-sections-cfg odds.c -o built"));
    landing_pads_and_tables(&format!("$CC --driver-mode=g++ {MAP} switches.cpp -o built"));
    aarch64(&format!("$CC $ARM {MAP} odds.c -o built"));
    fixed_addresses(&format!("$CC {MAP} -no-pie odds.c -o built"));
    a_shared_library_from_gnu_ld(&format!("$CC {MAP} -fuse-ld=bfd -ffunction-sections -shared -fPIC odds.c -o built"));
    rustc("rustc --edition=2024 -O -Cpanic=abort -Cllvm-args=-basic-block-address-map -Cllvm-args=-pgo-analysis-map=func-entry-count,bb-freq,br-prob collatz.rs -o built");
}

fn read(case: &Case, name: &str, options: &DebugOptions) -> Result<Option<Vec<MappedFunction>>> {
    Binary::open(&Storage::default(), &case.path(name), options, false)?.block_map()
}

fn as_readobj(build: &str) {
    let case = Case::new(BY_LINE);
    case.run(build);
    assert_same_as_readobj(&case);
}

fn assert_same_as_readobj(case: &Case) {
    let listing = case.run("llvm-readobj-22 --bb-addr-map --elf-output-style=JSON built");
    let listing: Value = serde_json::from_str(&listing).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let number = |value: &Value| value.as_u64().unwrap();
    let theirs: Vec<_> = list(&listing[0]["BBAddrMap"]).iter().map(|entry| entry["Function"].clone()).collect();
    let ours = read(case, "built", &DebugOptions::default()).unwrap().unwrap();
    assert!(!ours.is_empty());
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let analysis = &theirs["PGO analyses"];
        assert_eq!((ours.address, ours.entry_count), (number(&theirs["At"]), analysis["FuncEntryCount"].as_u64()));
        let ranges = list(&theirs["BB Ranges"]);
        let blocks: Vec<_> = ranges
            .iter()
            .flat_map(|range| list(&range["BB Entries"]).into_iter().map(|it| (number(&range["Base Address"]), it)))
            .collect();
        assert_eq!(ours.blocks.len(), blocks.len());
        for (position, (block, (base, entry))) in ours.blocks.iter().zip(blocks).enumerate() {
            let start = base + number(&entry["Offset"]);
            let names = ["HasReturn", "HasTailCall", "IsEHPad", "CanFallThrough", "HasIndirectBranch"];
            let flags = (0..).zip(names).map(|(bit, name)| u8::from(entry[name].as_bool().unwrap()) << bit).sum();
            assert_eq!(
                (block.id.into(), block.addresses.clone(), block.flags.0),
                (number(&entry["ID"]), start..start + number(&entry["Size"]), flags)
            );
            let beliefs = &analysis["PGO BB entries"][position];
            assert_eq!(ours.has_frequencies.then_some(block.frequency), beliefs["Frequency"].as_u64());
            assert_eq!(ours.has_probabilities, beliefs["Successors"].is_array());
            let successors = block.successors.iter().map(|it| (it.id.into(), it.probability.into()));
            let listed =
                list(&beliefs["Successors"]).into_iter().map(|it| (number(&it["ID"]), number(&it["Probability"])));
            assert_eq!(successors.collect::<Vec<(u64, u64)>>(), listed.collect::<Vec<_>>());
        }
    }
}

/// Gives `built` a map of these bytes.
fn with_section(bytes: &[u8]) -> Case {
    let case = Case::new(&format!("$CC {MAP} odds.c -o app"));
    case.write("section", bytes);
    case.run("llvm-objcopy-22 --update-section .llvm_bb_addr_map=section app built");
    case
}

const ADDRESS: [u8; 8] = 0x1000u64.to_le_bytes();

cases! { written_by_hand:
    version_3_has_call_offsets(&[&[3, 0x27][..], &ADDRESS, &[1, 7, 2, 2, 3, 5, 4, 8], &[9, 16, 1, 7, 0x80, 1]]);
    version_4_has_hashes(&[&[4, 0x60][..], &ADDRESS, &[1, 7, 2, 1, 3, 4, 1], &[0xee; 8]]);
}

fn written_by_hand(record: &[&[u8]]) {
    assert_same_as_readobj(&with_section(&record.concat().repeat(2)));
}

#[test]
fn in_version_1_the_position_is_the_id() {
    let case = with_section(&[&[1, 0][..], &ADDRESS, &[2, 0, 4, 8, 1, 6, 1]].concat());
    let map = read(&case, "built", &DebugOptions::default()).unwrap().unwrap();
    let blocks: Vec<_> = map[0].blocks.iter().map(|block| (block.id, block.addresses.clone())).collect();
    assert_eq!(blocks, [(0, 0x1000..0x1004), (1, 0x1005..0x100b)]);
}

cases! { refused:
    a_newer_version(&[6, 0, 0], "version 6");
    a_newer_feature(&[5, 7, 1], "feature 0x100");
    a_feature_of_a_later_version(&[2, 0x20], "feature 0x20");
    more_blocks_than_bytes(&[&[2, 0][..], &ADDRESS, &[0xff, 0xff, 0xff, 0xff, 0x0f, 0]].concat(), "damaged");
    more_ranges_than_bytes(&[2, 0x18, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f], "damaged");
}

fn refused(section: &[u8], words: &str) {
    let error = format!("{:#}", read(&with_section(section), "built", &DebugOptions::default()).unwrap_err());
    assert!(error.contains(words) && error.contains("built"), "{error}");
}

#[test]
fn the_map_may_be_in_the_debug_file_alone() {
    let case = Case::new(&format!("$CC {MAP} odds.c -o app"));
    case.run("objcopy --only-keep-debug app app.debug; llvm-objcopy-22 -R .llvm_bb_addr_map --strip-all app bare");
    let with_debug_file = DebugOptions { debug_binary: Some(case.path("app.debug")), ..DebugOptions::default() };
    let whole = read(&case, "app", &DebugOptions::default()).unwrap();
    assert!(whole.is_some());
    assert_eq!(read(&case, "bare", &with_debug_file).unwrap(), whole);
    assert_eq!(read(&case, "bare", &DebugOptions::default()).unwrap(), None);
}
