//! The container, sample layouts and the choice of event.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::recording::Source::PerfData;
use crate::recording::{EventKind, ReadOptions, inspect};
use rayon::prelude::*;

use super::{Reading, damaged, error_of, on_threads, read, read_from_pipe, read_source, try_read, with_file};
use crate::tests::support::builder::*;

const CONTEXT_KERNEL: u64 = -128_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;

/// Samples of varying size, whose `ip` counts up through one mapping.
fn long_recording(samples: u64) -> Recording {
    let mut recording = Recording::new(&[Event::new("cycles", CALLCHAIN | BRANCH_STACK)]);
    recording.map(0, 1, [0, 1 << 30, 0], "/app");
    for ip in 1..=samples {
        let (chain, branches) = (vec![ip; ip as usize % 9], vec![[ip, ip + 1, 0]; ip as usize % 33]);
        recording.sample(&Sample { pid: 1, time: ip, ip, chain, branches, ..Sample::default() });
        if ip % 700 == 0 {
            recording.round();
        }
    }
    recording
}

#[test]
fn every_sample_layout_gives_the_same_sample() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let optional = IDENTIFIER | TID | TIME | ADDR | READ | ID | CPU | PERIOD | STREAM_ID | RAW | WEIGHT;
        let fields = IP | CALLCHAIN | BRANCH_STACK | (random.u64(..) & optional);
        let branch_type = BRANCH_ANY | (random.u64(..) & BRANCH_HW_INDEX);
        let event = Event { name: "cycles", fields, read_format: random.u64(..32), branch_type, settings: &[] };
        let events = [event, Event { name: "dummy", ..event }];
        let mut recording = Recording::new(&events[..if fields & (ID | IDENTIFIER) == 0 { 1 } else { 2 }]);
        let chain = vec![CONTEXT_KERNEL, 0xf1, 0xf2, CONTEXT_USER, 0x1010, 0x1020];
        let sample = Sample {
            event: 0,
            pid: 4,
            time: 60,
            ip: 0x1010,
            period: 9,
            chain,
            branches: vec![[1, 2, 0], [3, 4, 2]],
            ..Sample::default()
        };
        recording.map(59, 4, [0x1000, 0x100, 0], "/app").sample(&sample).map(61, 4, [0x1000, 0x100, 0], "/later");

        let reading = read(PerfData, &recording.file());
        assert_eq!(reading.places(), ["/app+10"], "{fields:#x}");
        assert_eq!(reading.samples[0].stack, Some((vec![0xf1, 0xf2], vec![0x1010, 0x1020])));
        assert_eq!(reading.samples[0].branches, [(1, 2), (3, 4)]);
        assert_eq!(reading.samples[0].period, if fields & PERIOD == 0 { FIXED_PERIOD } else { 9 });
    }
}

#[test]
fn registers_and_the_stack_are_found_behind_any_branch_records() {
    const CALL_STACK: u64 = 1 << 11 | BRANCH_HW_INDEX;
    for (more, branch_type) in [(0, 0), (RAW | BRANCH_STACK, BRANCH_ANY), (BRANCH_STACK, CALL_STACK)] {
        let event = Event::new("cycles", CALLCHAIN | USER_REGISTERS | USER_STACK | WEIGHT | more);
        let mut recording = Recording::new(&[Event { branch_type, settings: &[(10, 0x181), (5, 1 << 22)], ..event }]);
        let kernel_thread = Sample { time: 2, branches: vec![[1, 2, 0]], ..Sample::default() };
        recording.sample(&Sample { time: 1, registers: vec![10, 17, 18], stack: vec![5, 6], ..kernel_thread.clone() });
        let reading = read(PerfData, &recording.sample(&kernel_thread).file());
        assert_eq!(reading.samples[0].stack_copy, Some((vec![(0, 10), (7, 17), (8, 18)], words(&[5, 6]))));
        assert_eq!(reading.samples[1].stack_copy, None);
        assert!(reading.overview.notes.is_empty());
    }
}

#[test]
fn deferred_frames_are_joined_to_their_samples() {
    const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
    const LOST: u64 = 77;
    let mut recording = Recording::new(&[Event { settings: &[(5, 3 << 38)], ..Event::new("cycles", CALLCHAIN) }]);
    let mut random = fastrand::Rng::with_seed(4);
    // Each cookie has two samples and one record of frames, in any order and blocks apart.
    let mut steps: Vec<u64> = (3..30_000).filter(|&step| step != 3 * LOST).collect();
    steps.chunks_mut(9000).for_each(|nearby| random.shuffle(nearby));
    for step in steps {
        let cookie = step / 3;
        let chain = vec![CONTEXT_KERNEL, 0xf1, CONTEXT_USER_DEFERRED, cookie];
        match step % 3 {
            0 => recording.timed(22, MISC_USER, step, &words(&[cookie, 2, cookie + 1, cookie + 2])),
            _ => recording.sample(&Sample { time: step, ip: cookie, chain, ..Sample::default() }),
        };
    }
    let reading = read(PerfData, &recording.file());
    assert_eq!(reading.samples.len(), 2 * 9999);
    for sample in &reading.samples {
        let frames = if sample.ip == LOST { vec![] } else { vec![sample.ip + 1, sample.ip + 2] };
        assert_eq!(sample.stack, Some((vec![0xf1], frames)));
    }
    assert_eq!(reading.overview.notes, ["Samples whose deferred user frames were not found: 2."]);
    assert!(read_from_pipe(PerfData, &recording.compress(83, 5000).stream()) == reading);
}

#[test]
fn files_pipes_and_compression_read_alike_on_any_number_of_threads() {
    let recording = long_recording(4000);
    let expected = read(PerfData, &recording.file());
    assert_eq!(expected.places(), (1..=4000).map(|ip| format!("/app+{ip:x}")).collect::<Vec<_>>());
    assert_eq!((expected.overview.architecture.as_deref(), expected.overview.cut_short), (Some("x86_64"), false));

    let forms = [
        recording.file(),
        recording.stream(),
        recording.clone().compress(81, 999).file(),
        recording.clone().compress(83, 1 << 20).stream(),
    ];
    for (bytes, threads) in forms.iter().zip([1, 7, 2, 3]) {
        assert!(on_threads(threads, || read(PerfData, bytes)) == expected);
        assert!(on_threads(8 - threads, || read_from_pipe(PerfData, bytes)) == expected);
    }
}

#[test]
fn many_files_can_be_read_in_parallel_with_progress() {
    let recording = long_recording(2000);
    let done = AtomicU64::new(0);
    let progress = |bytes| _ = done.fetch_add(bytes, Ordering::Relaxed);
    let options = ReadOptions { progress: Some(&progress), ..ReadOptions::default() };
    let total: usize = with_file(&recording.file(), |path| {
        let count = |_| read_source(&PerfData(path.clone()), options).unwrap().samples.len();
        on_threads(4, || (0..12).into_par_iter().map(count).sum())
    });
    assert_eq!((total, done.into_inner()), (12 * 2000, 12 * recording.data.len() as u64));
}

#[test]
fn a_directory_is_read_with_the_mappings_of_all_its_files() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(directory.path().join(name), bytes).unwrap();
    let mut header = Recording::plain();
    header.is_directory = true;
    write("data", &header.map(0, 1, [0x1000, 0x100, 0], "/app").file());
    write("data.0", &Recording::plain().hit(10, 1, 0x1001).hit(30, 1, 0x2002).compress(81, 50).data);
    write("data.1", &[]);
    write(
        "data.2",
        &Recording::plain().map(20, 1, [0x2000, 0x100, 0], "/lib").hit(40, 1, 0x2003).compress(81, 50).data,
    );
    for path in [directory.path().to_owned(), directory.path().join("data")] {
        let reading = read_source(&PerfData(path), ReadOptions::default()).unwrap();
        assert_eq!(reading.places(), ["/app+1", "/lib+2", "/lib+3"]);
        assert!(!reading.overview.cut_short);
    }
}

#[test]
fn a_recording_that_is_cut_short_gives_what_is_there() {
    let mut recording = Recording::plain();
    recording.hit(1, 1, 1).hit(2, 1, 2).hit(3, 1, 3);
    let (killed, stream) = (recording.unfinished_file(), recording.stream());
    let cases: [(&[u8], usize); 5] = [
        (&killed, 3),
        (&killed[..killed.len() - 1], 2),
        (&recording.file()[..killed.len() + 20], 3),
        (&recording.file()[..killed.len() - 41], 1),
        (&stream[..stream.len() - 35], 2),
    ];
    for (bytes, count) in cases {
        let reading = read(PerfData, bytes);
        assert_eq!(reading.ips(), [1, 2, 3][..count]);
        assert_eq!((reading.overview.cut_short, reading.overview.kind), (true, Some(EventKind::Cycles)));
    }
}

#[test]
fn foreign_and_bad_records_are_passed_over_and_counted() {
    let mut recording = Recording::new(&[Event::new("cycles", CALLCHAIN), Event::new("dummy", 0)]);
    recording.hit(1, 1, 1).raw(4711, 0, &[9; 24]).raw(71, 0, &words(&[600_000, 0, 0, 0, 0]));
    recording.data.extend(vec![9; 600_000]);
    recording.raw(9, MISC_USER, &words(&[999, 5, 1, 2, 0])).raw(9, MISC_USER, &words(&[100, 5, 1, 2, u64::MAX]));
    recording.timed(2, 0, 3, &words(&[100, 12])).timed(13, 0, 3, &words(&[12])).hit(4, 1, 2);
    recording.data.extend([0; 8]);
    let reading = read(PerfData, &recording.hit(5, 1, 3).file());
    assert_eq!(reading.ips(), [1, 2]);
    let overview = reading.overview;
    assert_eq!((overview.malformed_samples, overview.lost_samples, overview.cut_short), (2, 12, true));
    assert!(overview.notes[0].contains("damaged") && overview.notes[1].contains("hardware trace"));
}

#[test]
fn damage_anywhere_gives_an_error_or_balanced_counts() {
    let mut recording = long_recording(12);
    recording.fork(5, 1, 2).map(6, 2, [4, 4, 0], "//anon").map_kernel([1 << 63, 99, 1 << 63], "[kernel.kallsyms]_text");
    recording.build_ids = build_id_record(MISC_USER, &[7; 20], "/app");
    let mut random = fastrand::Rng::with_seed(2);
    for clean in [recording.file(), recording.stream(), recording.compress(83, 700).file()] {
        let readable =
            (0..1000).filter(|_| try_read(PerfData, &damaged(&clean, &mut random), ReadOptions::default()).is_ok());
        assert!((500..1000).contains(&readable.count()));
    }
}

/// Gives each event in `sampled` one sample, whose `ip` is its index.
fn events_recording(events: &[Event], sampled: &[usize]) -> Recording {
    let mut recording = Recording::new(events);
    for (time, &event) in (1..).zip(sampled) {
        recording.sample(&Sample { event, time, ip: event as u64, branches: vec![[1, 2, 0]], ..Sample::default() });
    }
    recording
}

#[test]
fn the_most_suitable_event_with_samples_is_chosen() {
    let events = [
        Event::new("dummy:u", 0),
        Event::new("cache-misses", 0),
        Event::new("cycles:k", 0),
        Event::new("cpu_core/cycles:ppp/", 0),
        Event::new("cpu_atom/cycles:pp/", 0),
        Event::new("instructions", BRANCH_STACK),
        Event::new("cycles:u", BRANCH_STACK),
        Event::new("branches:u", BRANCH_STACK),
        Event::new("br_inst_retired.near_taken:upp", BRANCH_STACK),
    ];
    let cases: [(&[usize], &[u64]); 7] = [
        (&[1, 5, 6, 7, 8, 7], &[8]),
        (&[7, 6, 5], &[7]),
        (&[3, 5, 6], &[6]),
        (&[3, 5, 4], &[5]),
        (&[1, 3, 2, 4], &[3, 4]),
        (&[0, 1], &[1]),
        (&[0], &[]),
    ];
    for (sampled, expected) in cases {
        assert_eq!(read_from_pipe(PerfData, &events_recording(&events, sampled).stream()).ips(), expected);
    }

    let file = events_recording(&events, &[1, 2, 3, 4, 8]).file();
    let named = |event| ReadOptions { event: Some(event), ..ReadOptions::default() };
    for (name, expected) in
        [("cache-misses", &[1][..]), ("cycles", &[3, 4]), ("cycles:k", &[2]), ("cpu_atom/cycles/", &[4])]
    {
        assert_eq!(try_read(PerfData, &file, named(name)).unwrap().ips(), expected);
    }
    assert!(error_of(PerfData, &file, named("cyc")).contains("no event `cyc`"));
}

#[test]
fn filtered_branch_records_are_no_history() {
    for (branch_type, filter) in [(1 << 11 | 1, "stack"), (1 << 4 | 1 << 5, "any_call,any_ret"), (1 << 10, "cond")] {
        let event = Event { branch_type, ..Event::new("cycles", BRANCH_STACK) };
        let Reading { samples, overview } = read(PerfData, &events_recording(&[event], &[0]).file());
        assert_eq!(samples[0].branches, []);
        assert_eq!(
            (overview.events[0].has_branch_stacks, overview.events[0].branch_filter.as_deref()),
            (false, Some(filter))
        );
    }
}

#[test]
fn branches_that_were_not_taken_are_dropped() {
    let branches = vec![[1, 2, 1 << 33], [3, 4, 3 << 24], [5, 6, 1 << 24], [7, 8, 2 << 24]];
    let file =
        Recording::new(&[Event::new("cycles", BRANCH_STACK)]).sample(&Sample { branches, ..Sample::default() }).file();
    assert_eq!(read(PerfData, &file).samples[0].branches, [(3, 4), (7, 8)]);
}

#[test]
fn inspection_counts_the_objects_of_all_events() {
    let mut recording = Recording::new(&[Event::new("cycles", 0), Event::new("cache-misses", 0)]);
    recording.build_ids = build_id_record(MISC_USER, &[0xab; 8], "/lib");
    recording.map(0, 0, [0x10, 0x10, 0], "/app").map(0, 0, [0x20, 0x10, 0], "/lib");
    for (event, ip) in [(0, 0x10), (1, 0x20), (0, 0x21), (0, 0x99)] {
        recording.sample(&Sample { event, ip, time: 1, ..Sample::default() });
    }
    let inspection = with_file(&recording.file(), |path| inspect(&PerfData(path), ReadOptions::default())).unwrap();
    let json = serde_json::to_value(inspection).unwrap();
    assert_eq!([&json["samples"], &json["other_event_samples"], &json["unmapped_samples"]], [4, 1, 1]);
    let expected = serde_json::json!([
        {"path": "/lib", "build_id": "abababababababab", "inode": 0, "kind": "file", "samples": 2},
        {"path": "/app", "build_id": null, "inode": 0, "kind": "file", "samples": 1},
    ]);
    assert_eq!(json["objects"], expected);
}

#[test]
fn a_sample_without_branches_may_lack_its_hardware_index() {
    let event = Event { branch_type: BRANCH_ANY | BRANCH_HW_INDEX, ..Event::new("cycles", BRANCH_STACK) };
    let file = Recording::new(&[event]).raw(9, MISC_USER, &words(&[100, 0x1234, pair(1, 1), 5, 0])).file();
    assert_eq!(read(PerfData, &file).ips(), [0x1234]);
}

#[test]
fn a_record_left_in_the_compressor_is_lost_but_cuts_nothing_short() {
    let mut recording = Recording::plain();
    recording.hit(1, 1, 1).hit(2, 1, 2).data.pop();
    let reading = read(PerfData, &recording.compress(81, 1000).file());
    assert_eq!((reading.ips(), reading.overview.cut_short, reading.overview.lost_samples), (vec![1], false, 1));
}
