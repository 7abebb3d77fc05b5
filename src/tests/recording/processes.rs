//! Address spaces over time, and what they map.

use crate::recording::Source::PerfData;
use crate::recording::{BuildId, ObjectKind, ReadOptions};

use super::{Reading, on_threads, read, read_from_pipe, try_read};
use crate::tests::support::builder::*;

const LOW: [u64; 3] = [0x1000, 0x1000, 0];
const HIGH: [u64; 3] = [0x5000, 0x1000, 0];

fn places(recording: &Recording) -> Vec<String> {
    read(PerfData, &recording.file()).places()
}

#[test]
fn forks_inherit_and_execs_and_reused_pids_start_afresh() {
    let mut recording = Recording::plain();
    recording.map(1, 10, LOW, "/app").map(1, 20, HIGH, "/app").fork(2, 10, 11).fork(3, 10, 10);
    recording.hit(4, 10, 0x1001).hit(5, 20, 0x5002).hit(6, 20, 0x1003).hit(7, 11, 0x1004);
    recording.map(8, 10, HIGH, "/plugin").hit(9, 11, 0x5005).hit(10, 10, 0x5006);
    recording.exec(11, 11).hit(12, 11, 0x1007).fork(13, 20, 11).hit(14, 11, 0x5008);
    assert_eq!(places(&recording), ["/app+1", "/app+2", "?", "/app+4", "?", "/plugin+6", "?", "/app+8"]);

    let one = try_read(PerfData, &recording.file(), ReadOptions { pid: Some(10), ..ReadOptions::default() }).unwrap();
    assert_eq!((one.ips(), one.overview.other_process_samples), (vec![0x1001, 0x5006], 6));
}

#[test]
fn only_code_displaces_a_file() {
    let mut recording = Recording::plain();
    recording.hit(1, 1, 0x1001).map(2, 1, LOW, "/app (deleted)").map(3, 1, [0x800, 0x2000, 0x800], "//anon");
    recording.timed(10, MISC_USER, 4, &mmap2(1, LOW, [0; 24], 1, "/data"));
    recording.hit(5, 1, 0x1402).hit(6, 1, 0x2003).map(7, 1, [0x1400, 0x100, 0x9000], "/lib");
    recording.hit(8, 1, 0x13ff).hit(9, 1, 0x1404).hit(10, 1, 0x1500);
    assert_eq!(places(&recording), ["?", "/app+402", "//anon+2003", "/app+3ff", "/lib+9004", "/app+500"]);
}

#[test]
fn a_mapping_that_comes_after_any_window_still_counts() {
    let mut recording = Recording::plain();
    recording.hit(5, 1, 0x1001).round().hit(6, 1, 0x1002).round().hit(7, 1, 0x1003).round();
    for _ in 0..10 {
        recording.raw(4711, 0, &[0; 60_000]);
    }
    recording.map(0, 1, LOW, "/app");
    let from_file = read(PerfData, &recording.file());
    assert_eq!(
        (from_file.places(), from_file.overview.notes.len()),
        (vec!["/app+1".into(), "/app+2".into(), "/app+3".into()], 0)
    );

    // With one more round, a pipe has let go of the samples.
    let mut hopeless = Recording::plain();
    hopeless.hit(5, 1, 0x1001).round().round();
    hopeless.data.extend(&recording.data[3 * 48..]);
    assert_eq!(places(&hopeless), ["/app+1"]);
    assert!(read_from_pipe(PerfData, &hopeless.stream()).overview.notes[0].contains("save the recording to a file"));
}

/// Random histories, written as perf does from several CPUs' buffers, against a list of pages per process.
#[test]
fn records_out_of_order_give_the_address_spaces_of_their_time() {
    for (seed, has_rounds) in [(1, true), (2, false)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pages = vec![vec![None::<(u64, u64)>; 24]; 6];
        let mut buffers = vec![Recording::plain(); 4];
        let (mut recording, mut expected) = (Recording::plain(), Vec::new());
        for time in 1..30_000 {
            let (pid, other, page) = (random.usize(..6), random.usize(..6), random.usize(..16));
            let cpu = &mut buffers[random.usize(..4)];
            match random.u32(..100) {
                0 => pages[pid] = (cpu.exec(time, pid as u32), vec![None; 24]).1,
                1 => pages[pid] = (cpu.fork(time, other as u32, pid as u32), pages[other].clone()).1,
                2..12 => {
                    let (file, length, first) = (random.u64(..3), random.u64(1..8), random.u64(..3));
                    cpu.map(time, pid as u32, [(page as u64) << 12, length << 12, first << 12], &format!("/{file}"));
                    (0..length).for_each(|index| pages[pid][page + index as usize] = Some((file, first + index)));
                }
                _ => {
                    cpu.hit(time, pid as u32, (page as u64) << 12);
                    expected
                        .push(pages[pid][page].map_or("?".into(), |(file, page)| format!("/{file}+{:x}", page << 12)));
                }
            }
            // The buffers are emptied in turn while the program runs on.
            if time % 500 == 0 {
                let turn = (time / 500 % 4) as usize;
                recording.data.append(&mut buffers[turn].data);
                if has_rounds && turn == 3 {
                    recording.round();
                }
            }
        }
        buffers.iter_mut().for_each(|buffer| recording.data.append(&mut buffer.data));
        assert!(on_threads(3, || places(&recording)) == expected);
        assert!(read_from_pipe(PerfData, &recording.stream()).places() == expected);
    }
}

#[test]
fn the_kernel_and_its_modules_are_in_every_process() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    let mut recording = Recording::plain();
    recording.build_ids = build_id_record(MISC_KERNEL, &[7; 20], "/boot/vmlinux");
    recording
        .map_kernel([0, u64::MAX, TEXT], "[kernel.kallsyms]_stext")
        .map_kernel([TEXT + 0x9000, 0x100, 0], "/lib/e1000.ko");
    let reading = read(PerfData, &recording.hit(1, 8, TEXT).hit(2, 9, TEXT + 0x9001).hit(3, 9, 0x1000).file());
    assert_eq!(reading.places(), ["[kernel.kallsyms]+ffffffff81000000", "/lib/e1000.ko+1", "?"]);
    let [kernel, module] = [0, 1].map(|index| reading.samples[index].place.clone().unwrap().0);
    assert_eq!(
        (kernel.kind, kernel.build_id),
        (ObjectKind::Kernel { anchor_symbol: b"_stext".into() }, BuildId::new(&[7; 20]))
    );
    assert_eq!((module.kind, module.build_id), (ObjectKind::Module, None));
}

fn build_ids(reading: &Reading) -> Vec<Option<BuildId>> {
    reading.samples.iter().map(|sample| sample.place.as_ref().unwrap().0.build_id).collect()
}

#[test]
fn build_ids_come_in_every_length_and_place() {
    let mut recording = Recording::plain();
    let listed: [(u16, &[u8], &str); 6] = [
        (0, &[1; 20], "/0"),
        (0, &[2; 16], "/1"),
        (1 << 15, &[3; 8], "/2"),
        (1 << 15, &[], "/3"),
        (0, &[4], "/4"),
        (0, &[5], "/4"),
    ];
    recording.build_ids = listed.map(|(misc, id, path)| build_id_record(misc | MISC_USER, id, path)).concat();
    for time in 0..5 {
        recording.map(time, 1, LOW, &format!("/{time}")).hit(time, 1, 0x1000);
    }
    // The second is a device's major number under a stray flag, so the listed id holds.
    for (time, length) in [(9, 20u32), (10, 254)] {
        let mut identity = [6; 24];
        identity[..4].copy_from_slice(&length.to_le_bytes());
        recording.timed(10, MISC_USER | 1 << 14, time, &mmap2(1, LOW, identity, 5, "/0")).hit(time, 1, 0x1000);
    }

    let ids = build_ids(&read(PerfData, &recording.file()));
    let notes: [&[u8]; 7] = [&[1; 32], &[2; 16], &[3; 8], &[], &[], &[6; 20], &[1; 32]];
    assert_eq!(ids.len(), notes.len());
    for (id, note) in ids.iter().zip(notes) {
        assert!(id.map_or(note.is_empty(), |id| id.matches(note) && !id.matches(&note[..4])), "{id:?}");
    }
    assert_eq!(ids[1].unwrap().to_string(), "02".repeat(16));
}

#[test]
fn a_build_id_in_the_stream_applies_to_an_earlier_mapping() {
    let mut recording = Recording::plain();
    recording.map(1, 1, LOW, "/app").map(1, 1, HIGH, "/lib").hit(2, 1, 0x1000).round().round();
    for _ in 0..10 {
        recording.raw(4711, 0, &[0; 60_000]);
    }
    recording.data.extend(build_id_record(MISC_USER, &[8; 20], "/lib"));
    let stream = recording.hit(3, 1, 0x5000).stream();
    for reading in [read(PerfData, &stream), read_from_pipe(PerfData, &stream)] {
        assert_eq!(build_ids(&reading), [None, BuildId::new(&[8; 20])]);
    }
}

/// Enough short processes for the first to be forgotten. Process 2 has lost its first thread, and 3 has ended.
fn many_processes() -> Recording {
    let mut recording = Recording::plain();
    let exit = |recording: &mut Recording, time, pid| {
        _ = recording.timed(4, 0, time, &words(&[pair(pid, 1), pair(pid, 1), time]))
    };
    recording.map(1, 1, LOW, "/shell").map(1, 2, LOW, "/daemon").map(1, 3, LOW, "/early").fork(2, 2, 2);
    exit(&mut recording, 5, 2);
    exit(&mut recording, 5, 3);
    for pid in 10..40_000 {
        let time = 10 * u64::from(pid);
        recording.exec(time, pid).map(time + 1, pid, HIGH, "/tool").hit(time + 2, pid, 0x5000);
        exit(&mut recording, time + 3, pid);
        if pid % 100 == 0 {
            recording.round();
        }
    }
    recording
}

#[test]
fn only_processes_that_have_ended_are_forgotten() {
    let mut recording = many_processes();
    recording.data.extend(build_id_record(MISC_USER, &[8; 20], "/shell"));
    recording.hit(500_000, 1, 0x1001).hit(500_001, 2, 0x1002).hit(500_002, 3, 0x1003);
    let mut reading = read_from_pipe(PerfData, &recording.stream());
    let places = reading.places();
    let (tools, last) = places.split_at(places.len() - 3);
    assert!(tools.iter().all(|place| place == "/tool+0") && reading.overview.notes.is_empty());
    assert_eq!(last, ["/shell+1", "/daemon+2", "?"]);
    reading.samples.truncate(tools.len() + 1);
    assert_eq!(build_ids(&reading)[tools.len()], BuildId::new(&[8; 20]));
}

#[test]
fn a_sample_from_a_forgotten_time_has_the_file_read_again() {
    let mut recording = many_processes();
    let places = places(recording.hit(3, 3, 0x1003));
    assert!(places[0] == "/early+3" && places[1..].iter().all(|place| place == "/tool+0"));
    assert!(read_from_pipe(PerfData, &recording.stream()).overview.notes[0].contains("save the recording to a file"));
}
