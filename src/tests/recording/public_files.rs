//! Recordings from real hardware: the test data of google/perf_data_converter and mstange/linux-perf-data.

use std::path::Path;

use crate::recording::{ReadOptions, Source};

use super::read_source;

/// As `perf report --stats` counts them.
const SAMPLE_COUNTS: [(&str, u64); 13] = [
    ("perf.data.branch-4.14", 13),
    ("perf.data.branch_stack_hw_index", 5),
    ("perf.data.callgraph_and_branch-3.4", 923),
    ("perf.data.forkexit-3.8", 10335),
    ("perf.data.group_desc-4.14", 13),
    ("perf.data.hybrid_topology", 7),
    ("perf.data.i686-3.4", 703),
    ("perf.data.intel_pt-4.14", 15),
    ("perf.data.lost_samples-4.4", 191),
    ("perf.data.piped.header_features_aligned-6.12", 9),
    ("perf.data.piped.no_attr_ids-4.14", 7),
    ("perf.data.remmap-3.2", 198),
    ("sleep.compressed.data", 8),
];

#[test]
#[ignore = "needs the folder of public recordings that PROFGEN_PERF_FILES names"]
fn public_recordings_give_their_sample_counts() {
    let folder = std::env::var_os("PROFGEN_PERF_FILES").expect("PROFGEN_PERF_FILES names the folder");
    let count = |name: &str| {
        let overview =
            read_source(&Source::PerfData(Path::new(&folder).join(name)), ReadOptions::default()).unwrap().overview;
        assert_eq!((overview.malformed_samples, overview.cut_short), (0, false), "{name}");
        overview.samples
    };
    for (name, expected) in SAMPLE_COUNTS {
        assert_eq!(count(name), expected, "{name}");
    }
    // perf 6.12 cannot read this one.
    assert!(count("sleep.compressed2.data") > 0);
}
