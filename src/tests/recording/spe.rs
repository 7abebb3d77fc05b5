//! Arm SPE: packets, buffers, and which process a sample belongs to.

use crate::recording::Source::PerfData;
use crate::recording::{EventKind, ReadOptions};

use super::{damaged, on_threads, read, read_from_pipe, try_read};
use crate::tests::support::builder::*;
use crate::tests::support::spe_builder::*;

const KERNEL: u64 = 0xffff_8000_0801_0000;
const SWITCH_OUT: u16 = 1 << 13;

fn two_processes() -> Recording {
    let mut recording = spe_recording(&[]);
    recording.map(1, 10, [0x1000, 0x1000, 0], "/a").map(2, 20, [0x1000, 0x1000, 0], "/b");
    recording
}

fn places(recording: &Recording) -> Vec<String> {
    let reading = read(PerfData, &recording.file());
    assert!(read_from_pipe(PerfData, &recording.stream()) == reading);
    reading.places()
}

#[test]
fn each_operation_that_retired_is_a_sample() {
    let operations = [
        Operation::at(0x1000, 40),
        Operation { target: Some(0x1800), ..Operation::at(0x1004, 80) },
        Operation { target: Some(0x100c), events: RETIRED | NOT_TAKEN, ..Operation::at(0x1008, 120) },
        Operation { events: 0, ..Operation::at(0x1010, 160) },
        Operation { target: Some(0x1000), ..Operation::at(KERNEL, 200) },
    ];
    let reading = read(PerfData, &two_processes().trace(10, NOBODY, &records(operations)).file());
    assert_eq!(reading.ips(), [0x1000, 0x1004, 0x1008, KERNEL]);
    let branches: Vec<_> = reading.samples.iter().map(|sample| sample.sampled_branch).collect();
    assert_eq!(branches, [None, Some((0x1004, 0x1800)), None, Some((KERNEL, 0x1000))]);
    let overview = reading.overview;
    assert_eq!((overview.kind, reading.samples[0].period), (Some(EventKind::Operations), FIXED_PERIOD));
    assert_eq!((overview.skipped_operations, overview.notes.len()), (1, 0));
}

#[test]
fn padding_long_headers_and_unknown_packets_change_nothing() {
    let mut random = fastrand::Rng::with_seed(2);
    let operations: Vec<_> = (1..500)
        .map(|n| Operation { target: random.bool().then_some(8 * n), ..Operation::at(0x1000 + 4 * n, 40 * n) })
        .collect();
    let mut noisy = Vec::new();
    for own in operations.iter().flat_map(Operation::packets) {
        let payload = u64::from_le_bytes([[0x71, 0x01, 0xb0, 0x20][random.usize(..4)]; 8]);
        noisy.extend(match random.u8(..8) {
            0 => vec![0; random.usize(..20)],
            1 => packet([0x43, 0x53, 0xb4, 0x9a, 0xc5, 0xfe][random.usize(..6)], payload),
            // An address with the index 8, which is not the instruction's.
            2 => [vec![0x21], packet(0xb0, payload)].concat(),
            3 => vec![0x1f, 0x3f, 0x05],
            4 => [vec![0x23, 0], vec![0x71; (noisy.len() + 2).next_multiple_of(16) - noisy.len() - 2]].concat(),
            _ => Vec::new(),
        });
        noisy.extend((own[0] >= 0x98 && random.bool()).then_some(0x20));
        noisy.extend(own);
    }
    let [clean, noisy] =
        [records(operations), noisy].map(|bytes| read(PerfData, &two_processes().trace(10, 0, &bytes).file()));
    assert_eq!(clean.samples.len(), 499);
    assert_eq!(noisy, clean);
}

#[test]
fn a_record_that_lacks_an_end_costs_only_itself() {
    let [first, second, third] = [1, 2, 3].map(|n| Operation::at(0x1000 + n, 40 * n).record());
    let mut recording = two_processes();
    recording.trace(10, 0, &[&first[..12], &second, &first[..60]].concat()[..136]).trace(10, 0, &third);
    let reading = read(PerfData, &recording.file());
    assert_eq!((reading.ips(), reading.overview.malformed_samples), (vec![0x1002, 0x1003], 2));

    let killed = two_processes().trace(10, 0, &[first, second, third].concat()).unfinished_file();
    let reading = read(PerfData, &killed[..killed.len() - 3]);
    assert_eq!((reading.ips(), reading.overview.cut_short), (vec![0x1001, 0x1002], true));
}

#[test]
fn buffers_of_any_size_read_alike_on_any_number_of_threads() {
    let mut recording = spe_recording(&[]);
    recording.map(0, 10, [0, 1 << 30, 0], "/a");
    let mut numbers = 1..;
    for count in [0, 1, 7000, 3, 250_000, 50] {
        let packets = numbers.by_ref().take(count).flat_map(|n| Operation::at(n, 40 * n).packets());
        recording.trace(10, 0, &packets.flatten().collect::<Vec<_>>()).round();
    }
    let expected = on_threads(1, || read(PerfData, &recording.file()));
    assert!(
        expected.ips().into_iter().eq(1..numbers.start) && expected.samples.iter().all(|seen| seen.place.is_some())
    );
    assert!(on_threads(5, || read_from_pipe(PerfData, &recording.stream())) == expected);
}

#[test]
fn timestamps_decide_which_mapping_holds() {
    let mut recording = two_processes();
    // The mapping is in the buffer of another CPU, which perf reads a round later.
    recording.trace(10, 0, &records([Operation::at(0x1001, 3960), Operation::at(0x1002, 4000)])).round();
    recording.map(4000, 10, [0x1000, 0x1000, 0], "/later").round();
    assert_eq!(places(&recording), ["/a+1", "/later+2"]);
}

#[test]
fn without_timestamps_a_buffer_sees_the_mappings_written_before_it() {
    let timeless = |address| records([Operation { time: None, ..Operation::at(address, 0) }]);
    let mut recording = two_processes();
    recording.trace(20, NOBODY, &timeless(0x1001)).map(50, 20, [0x1000, 0x1000, 0], "/later");
    assert_eq!(places(recording.trace(20, NOBODY, &timeless(0x1002))), ["/b+1", "/later+2"]);
}

#[test]
fn context_packets_name_threads() {
    let mut recording = two_processes();
    recording.timed(7, 0, 3, &words(&[pair(10, 10), pair(11, 10), 3])).timed(3, 0, 0, &words(&[pair(20, 21), 0x62]));
    let operations = (1..).zip([10, 11, 20, 21, 30]);
    let operations =
        operations.map(|(n, thread)| Operation { context: Some(thread), ..Operation::at(0x1000 + n, 40 * n) });
    assert_eq!(places(recording.trace(NOBODY, 1, &records(operations))), ["/a+1", "/a+2", "/b+3", "/b+4", "?"]);
    let only = try_read(PerfData, &recording.file(), ReadOptions { pid: Some(20), ..ReadOptions::default() }).unwrap();
    assert_eq!((only.ips(), only.overview.other_process_samples), (vec![0x1003, 0x1004], 3));
}

#[test]
fn switch_records_tell_what_each_cpu_ran() {
    // The second is an id from outside the pid namespace that perf ran in.
    for context in [None, Some(4711)] {
        let mut recording = two_processes();
        let hits =
            |times: &[u64]| records(times.iter().map(|&n| Operation { context, ..Operation::at(0x1000 + n, 400 * n) }));
        recording.running = (10, 0);
        recording.timed(12, 0, 100, &words(&[pair(10, 10)])).timed(15, SWITCH_OUT, 1000, &words(&[pair(20, 21)]));
        recording.trace(NOBODY, 0, &hits(&[1, 3])).trace(NOBODY, 1, &hits(&[2, 4]));
        recording.running = (20, 1);
        recording.timed(14, 0, 100, &[]).timed(14, SWITCH_OUT, 900, &[]);
        recording.running = (10, 1);
        recording.timed(14, 0, 1000, &[]);
        assert_eq!(places(&recording), ["/a+1", "/b+2", "/b+3", "/a+4"]);
    }
    let unknown = read(PerfData, &two_processes().trace(NOBODY, 0, &records([Operation::at(0x1000, 40)])).file());
    assert!(unknown.places() == ["?"] && unknown.overview.notes[0].contains("--switch-events"));
}

#[test]
fn the_kind_says_what_the_filters_kept() {
    let cases: [(&[_], _, &[u64]); 6] = [
        (&[(1, 0x10001), (7, RETIRED as u64)], EventKind::Operations, &[1, 2]),
        (&[BRANCH_FILTER], EventKind::BranchOperations, &[2]),
        (&[BRANCH_FILTER, LOAD_FILTER], EventKind::BranchOperations, &[2]),
        (&[LOAD_FILTER], EventKind::MemoryOperations, &[1, 2]),
        (&[BRANCH_FILTER, (7, 0x80)], EventKind::FilteredOperations, &[1, 2]),
        (&[(8, 30)], EventKind::FilteredOperations, &[1, 2]),
    ];
    let payload = records([Operation::at(1, 40), Operation { target: Some(9), ..Operation::at(2, 80) }]);
    for (settings, kind, ips) in cases {
        let options = ReadOptions { event: Some("arm_spe_0"), ..ReadOptions::default() };
        let reading = try_read(PerfData, &spe_recording(settings).trace(1, 0, &payload).file(), options).unwrap();
        assert_eq!((reading.overview.kind, &reading.ips()[..]), (Some(kind), ips));
    }
}

#[test]
fn the_description_of_perf_6_13_is_understood() {
    let mut recording = spe_recording(&[]);
    recording.data.clear();
    recording.raw(70, 0, &words(&[4, 2, 3, 12, 0])).trace(1, 0, &records([Operation::at(4, 40)]));
    assert_eq!(read(PerfData, &recording.file()).ips(), [4]);
}

#[test]
fn damage_anywhere_gives_an_error_or_balanced_counts() {
    let mut recording = two_processes();
    recording.timed(12, 0, 9, &words(&[pair(10, 10)])).trace(
        NOBODY,
        3,
        &records((1..9).map(|n| Operation::at(n, 40 * n))),
    );
    let mut random = fastrand::Rng::with_seed(3);
    let is_readable =
        |_: &u32| try_read(PerfData, &damaged(&recording.stream(), &mut random), ReadOptions::default()).is_ok();
    assert!((0..1000).filter(is_readable).count() > 900);
}

#[test]
fn what_the_kernel_says_was_lost_is_counted() {
    let mut recording = two_processes();
    for flags in [0, 1, 2, 4, 8, 9] {
        recording.timed(11, 0, 5, &words(&[0, 64, flags]));
    }
    let overview = read(PerfData, &recording.trace(10, 0, &Operation::at(0x1000, 40).record()).file()).overview;
    assert_eq!(overview.lost_samples, 5);
    let notes = overview.notes.concat();
    assert!(notes.contains("gap: 3 of 6") && notes.contains("collisions: 2 of 6"), "{notes}");
}
