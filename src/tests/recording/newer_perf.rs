//! Layouts that later versions of perf and the kernel added, and their known faults.

use crate::recording::ReadOptions;
use crate::recording::Source::PerfData;

use super::{error_of, read, read_from_pipe, read_source};
use crate::tests::support::builder::*;

fn with_stack_copy(more_fields: u64, branch_type: u64) -> Event {
    let event = Event::new("cycles", USER_REGISTERS | USER_STACK | more_fields);
    Event { branch_type, settings: &[(10, 1 << 7)], ..event }
}

/// A sample whose stack holds the one word 5.
fn add_sample(recording: &mut Recording, event: u64, before_stack: &[u64]) {
    let start = [100 + event, 0x1000, pair(1, 1), 1 + event];
    recording.raw(9, MISC_USER, &words(&[&start, before_stack, &[8, 5, 8]].concat()));
}

#[test]
fn branch_counters_are_in_the_samples_of_a_whole_group() {
    const COUNTERS: u64 = 1 << 19;
    let events = [0, 0, COUNTERS, 0].map(|counters| with_stack_copy(BRANCH_STACK, BRANCH_ANY | counters));
    let (mut recording, mut piped) = (Recording::new(&events), Recording::new(&events));
    // One group with an empty name, of the two events from index 1 on.
    let groups = words(&[pair(1, 8), 0, pair(1, 2)]);
    piped.raw(80, 0, &[words(&[17]), groups.clone()].concat());
    for (event, counters) in (0..).zip([&[][..], &[3], &[3], &[]]) {
        let fields = [&[1, 0x10, 0x20, 0], counters, &[2, 17]].concat();
        add_sample(&mut recording, event, &fields);
        add_sample(&mut piped, event, &fields);
    }
    let file = recording.file_with(Some((17, groups)));
    for reading in [read(PerfData, &file), read_from_pipe(PerfData, &piped.stream())] {
        let copies: Vec<_> = reading.samples.into_iter().map(|sample| sample.stack_copy).collect();
        assert_eq!(copies, vec![Some((vec![(7, 17)], words(&[5]))); 4]);
    }
}

#[test]
fn the_stack_is_found_behind_simd_registers() {
    for simd in [vec![0; 4], [&[3, 2, 2, 1][..], &[9; 8]].concat()] {
        let mut recording = Recording::new(&[with_stack_copy(0, 0)]);
        add_sample(&mut recording, 0, &[&[2 | 4, 17], &simd[..]].concat());
        assert_eq!(read(PerfData, &recording.file()).samples[0].stack_copy, Some((vec![(7, 17)], words(&[5]))));
    }
}

#[test]
fn a_compressed_record_whose_size_overflowed_is_explained() {
    for (length, size) in [(65_519, 0), (65_528, 8), (70_001, 4488)] {
        let mut recording = Recording::plain();
        recording.hit(1, 1, 1).compress(83, 1000);
        recording.data.extend(words(&[size << 48 | 83, length]));
        recording.data.extend(vec![9; length as usize]);
        let reading = read(PerfData, &recording.file());
        assert_eq!((reading.ips(), reading.overview.cut_short), (vec![1], true));
        assert!(reading.overview.notes[1].ends_with("record again without `-z`."), "{length}");
    }
    let without_samples = Recording::plain().raw(83, 0, &[]).file();
    assert!(error_of(PerfData, &without_samples, ReadOptions::default()).contains("too long for its size field"));
}

#[test]
fn compressed_records_of_asynchronous_writing_lack_their_length() {
    let packed = Recording::plain().hit(1, 1, 1).hit(2, 1, 2).compress(81, 1000).data[8..].to_vec();
    for leftover in [0, 3, 0x1234_5678_9abc_def1, u64::MAX] {
        let file = Recording::plain().raw(83, 0, &[&words(&[leftover])[..], &packed].concat()).file();
        let reading = read(PerfData, &file);
        assert_eq!((reading.ips(), reading.overview.cut_short), (vec![1, 2], false));
    }
}

#[test]
fn a_directory_is_read_as_its_version_says() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("data.0"), &Recording::plain().hit(2, 1, 2).data).unwrap();
    let read_version = |version| {
        let header = Recording::plain().hit(1, 1, 1).file_with(Some((24, words(&[version]))));
        std::fs::write(directory.path().join("data"), header).unwrap();
        read_source(&PerfData(directory.path().into()), ReadOptions::default()).map(|reading| reading.ips())
    };
    assert_eq!(read_version(0).unwrap(), [1]);
    assert_eq!(read_version(1).unwrap(), [1, 2]);
    assert!(format!("{:#}", read_version(2).unwrap_err()).contains("unknown layout 2"));
}
