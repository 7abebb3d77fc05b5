//! The text of `perf script` and of `perf report -D`.

use crate::recording::Source::PerfScript;
use crate::recording::{BuildId, EventKind, ReadOptions, read_data_accesses};

use super::{Reading, damaged, error_of, on_threads, read, read_from_pipe, try_read, with_file};

const MAP_APP: &str = "PERF_RECORD_MMAP2 71/71: [0x55000(0x3000) @ 0x1000 fe:00 12 0]: r-xp /opt/my app (deleted)\n";
const BRANCHES: &str = " 0x55a0c/0x55a10/P/-/-/0//-  0x55b00/0x55a00/M/-/-/3/CALL/- \n";

fn stacked_sample() -> String {
    format!("\n\tffffffff81000010\n\t           55a1c\n\t           55b05\n{BRANCHES}")
}

fn read_text(text: &str) -> Reading {
    read(PerfScript, text.as_bytes())
}

fn with_pid(text: &str, pid: u32) -> Reading {
    try_read(PerfScript, text.as_bytes(), ReadOptions { pid: Some(pid), ..ReadOptions::default() }).unwrap()
}

#[test]
fn any_combination_of_columns_is_read() {
    for (fields, comm, has_stack) in (0..512).flat_map(|n| [(n, "dd", false), (n, "Web Content", true)]) {
        let has = |bit: u32| fields & 1 << bit != 0;
        let column = |bit: u32, text: String| if has(bit) { text } else { String::new() };
        let task = if has(1) { format!("{:7}/{:<7} ", 71, 72) } else { column(2, format!("{:7} ", 71)) };
        let header = [
            column(0, if has_stack { format!("{comm} ") } else { format!("{comm:>16} ") }),
            task,
            column(3, "[003] ".into()),
            column(4, "   12.000345: ".into()),
            column(5, format!("{:10} ", 10007)),
            column(6, "raw 0x20c4:uppp: ".into()),
        ]
        .concat();
        let object = column(8, " (/opt/my app (deleted))".into());
        let location = |address: u64| format!("{address:16x}{}{object}", column(7, " add int [3] x:".into()));
        let body = if has_stack {
            format!("\n\t{}\n\t{}\n", location(0x55a1c), location(0x55b05))
        } else {
            format!(" {}", location(0x55a1c))
        };
        let sample = format!(
            "{header}{body} 0x55a0c{object}/0x55a10{object}/P/-/-/0//-  0x55b00{object}/0x55a00{object}/M/-/-/3 \n"
        );
        let text = format!("{MAP_APP}{sample}{sample}");

        let reading = read_text(&text);
        assert_eq!(reading.places(), ["/opt/my app+1a1c"; 2], "{text}");
        assert_eq!(reading.samples[1].branches, [(0x55a0c, 0x55a10), (0x55b00, 0x55a00)], "{text}");
        assert_eq!(reading.samples[1].stack, has_stack.then(|| (vec![], vec![0x55a1c, 0x55b05])), "{text}");
        assert_eq!(reading.samples[1].period, if has(5) { 10007 } else { 0 }, "{text}");
        assert_eq!(reading.overview.kind, has(6).then_some(EventKind::Branches), "{text}");
        assert_eq!(with_pid(&text, 5).overview.other_process_samples, if has(1) || has(2) { 2 } else { 0 }, "{text}");
        assert_eq!(with_pid(&text, 71).samples.len(), 2, "{text}");
    }
}

#[test]
fn text_as_people_save_it_reads_like_the_clean_text() {
    let clean = format!("{MAP_APP}{0}3\n{0}", stacked_sample());
    let expected = read_text(&clean);
    assert_eq!(expected.samples[1].stack, Some((vec![0xffff_ffff_8100_0010], vec![0x55a1c, 0x55b05])));
    assert_eq!((expected.samples[1].weight, expected.overview.samples), (3, 4));
    let variants = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("# captured on: Monday\n#\n\n\n{clean}\n\n"),
        clean.replace("55a", "55A").replace("55b", "55B").replace("0x", "0X"),
        clean.replace('\t', "        "),
        clean.replace("\t           ", "  ").replace('\t', "  "),
        clean.replace(" \n", "\n").trim_end().into(),
        clean.replace("55b05\n", "55b05 helper (inlined)\n\t           55b05 main (/opt/my app)\n  main.c:12\n"),
    ];
    for variant in variants {
        assert_eq!(read_text(&variant), expected, "{variant}");
    }
}

#[test]
fn samples_without_branches_are_read() {
    let flat = read_text("           55a1c\n           55a20\n2\n           55a30 main (/app)\n");
    assert_eq!((flat.ips(), flat.overview.samples), (vec![0x55a1c, 0x55a20, 0x55a30], 4));
    assert!(flat.samples.iter().all(|sample| sample.stack.is_none()));

    assert_eq!(
        read_text(&format!("           55a1c\n{MAP_APP}           55a1c\n")).places(),
        ["?", "/opt/my app+1a1c"]
    );

    let stacked =
        read_text("app 7 1.5: 250 cpu-clock: \n\t 55a1c f\n\t 55b05 g\n\napp 7 1.6: 350 cpu-clock: \n\t 55a20 f\n");
    assert_eq!(stacked.samples[0].stack, Some((vec![], vec![0x55a1c, 0x55b05])));
    let overview = stacked.overview;
    assert_eq!(
        (overview.samples, overview.kind, stacked.samples[1].period, overview.cut_short),
        (2, Some(EventKind::Clock), 350, false)
    );
}

#[test]
fn samples_are_whole_wherever_the_blocks_end() {
    type Shape = fn(u64) -> String;
    let shapes: [Shape; 5] = [
        |ip| format!("{ip}\n\n\t{ip:16x}\n\t{:16x}\n{BRANCHES}", ip + 1),
        |ip| format!("{ip}\n  {ip:x}\n  {:x}\n{BRANCHES}", ip + 1),
        |ip| format!("{ip}\n{ip:16x}{BRANCHES}"),
        |ip| format!("{ip}\napp 7 1.5: cycles: \n\t{ip:16x} f\n\t{:16x} g\n\n", ip + 1),
        |ip| format!("{ip}\n{:>16} {:7} {ip:16x} some_function (/usr/bin/app)\n", "app", 7),
    ];
    for (index, shape) in shapes.into_iter().enumerate() {
        let text: String = (1..15_000).map(shape).collect();
        let reading = on_threads(3, || read_from_pipe(PerfScript, text.as_bytes()));
        assert_eq!(reading.samples.len(), 14_999, "{index}");
        for (ip, sample) in (1..).zip(&reading.samples) {
            assert_eq!((sample.ip, sample.weight), (ip, ip), "{index}");
            assert_eq!(sample.stack, [0, 1, 3].contains(&index).then(|| (vec![], vec![ip, ip + 1])));
            assert_eq!(sample.branches.len(), if index < 3 { 2 } else { 0 });
        }
    }
    let addresses: String = (1..40_000).map(|ip| format!("{ip:16x}\n")).collect();
    assert!(read_text(&addresses).ips().into_iter().eq(1..40_000));
}

#[test]
fn text_that_ends_inside_a_sample_invents_nothing() {
    let sample = stacked_sample();
    let in_target = read_text(&sample[..sample.find("a00/M").unwrap()]);
    assert_eq!((&in_target.samples[0].branches[..], in_target.overview.cut_short), (&[(0x55a0c, 0x55a10)][..], true));
    let in_stack = read_text(&format!("{sample}{}", &sample[..sample.find(" 0x").unwrap()]));
    assert_eq!((in_stack.samples[1].branches.len(), in_stack.overview.cut_short), (0, true));
}

#[test]
fn damaged_and_untaken_entries_are_left_out() {
    let reading =
        read_text(" 0x1/0x2/PN/-/-/0 0x3/0x4/P/-/-/0//SPEC_WRONG_PATH 0x5/0x6 0x7/0xzz/P 0x9/0xa\n 0xq/0x2/P\n");
    assert_eq!((&reading.samples[0].branches[..], reading.overview.malformed_samples), (&[(5, 6)][..], 1));
    assert!(reading.overview.notes[0].contains("damaged entry"));
}

#[test]
fn each_process_has_its_own_mappings() {
    let text = "\
        PERF_RECORD_MMAP2 1/1: [0x1000(0x1000) @ 0 <00ff>]: r-xp /one
        PERF_RECORD_MMAP2 1/1: [0x1000(0x1000) @ 0 fe:00 3 0]: r--p /data
        PERF_RECORD_MMAP 2/2: [0x1000(0x1000) @ 0x4000]: x /two
        PERF_RECORD_FORK(3:3):(1:1)
        PERF_RECORD_FORK(1:9):(1:1)
a 1 1.0: cycles: 1001
a 2 1.0: cycles: 1002
a 3 1.0: cycles: 1003
a 9 1.0: cycles: 1004
a 8 1.0: cycles: 1005
a 3 1.0: PERF_RECORD_COMM exec: b:3/3
a 3 1.0: PERF_RECORD_MMAP 3/3: [0x7000(0x1000) @ 0]: x /three
b 3 1.0: cycles: 1006
";
    let reading = read_text(text);
    assert_eq!(reading.places(), ["/one+1", "/two+4002", "/one+3", "/one+4", "/two+4005", "?"]);
    assert_eq!(reading.samples[0].place.as_ref().unwrap().0.build_id, BuildId::new(&[0, 0xff]));
    assert_eq!(with_pid(text, 1).places(), ["/one+1", "/one+4"]);

    let without_pids = format!("{}            1001\n", &text[..text.find("a 1").unwrap()]);
    assert_eq!(read_text(&without_pids).places(), ["/two+4001"]);
    assert_eq!(with_pid(&without_pids, 1).places(), ["/one+1"]);
}

#[test]
fn without_task_events_a_forked_process_keeps_its_program() {
    let text = "\
        PERF_RECORD_MMAP 1/1: [0x1000(0x1000) @ 0]: x /server
        PERF_RECORD_MMAP 2/2: [0x5000(0x1000) @ 0]: x /plugin.so
        PERF_RECORD_MMAP 3/3: [0x5000(0x1000) @ 0]: x /tool
a 2 1.0: cycles: 1001
a 2 1.0: cycles: 5002
a 3 1.0: cycles: 1003
";
    assert_eq!(read_text(text).places(), ["/server+1", "/plugin.so+2", "?"]);
}

#[test]
fn events_are_not_added_together() {
    let text = format!("branches: 1\ncycles:u: 2{BRANCHES}cycles:u: 3\n");
    assert_eq!(read_text(&text).ips(), [2, 3]);
    let options = ReadOptions { event: Some("branches"), ..ReadOptions::default() };
    assert_eq!(try_read(PerfScript, text.as_bytes(), options).unwrap().ips(), [1]);
    assert!(error_of(PerfScript, BRANCHES.as_bytes(), options).contains("does not name its events"));
}

#[test]
fn frames_printed_as_file_offsets_become_addresses() {
    let library = "PERF_RECORD_MMAP2 71/71: [0x90000(0x9000) @ 0x1000 fe:00 13 0]: r-xp /lib/libc.so\n";
    let frames = "\t 1a1c\n\t 1b05\n\t 2000\n\t 8000\n\t 2000 start (/lib/libc.so)\n";
    let reading = read_text(&format!("{MAP_APP}{library}{frames}{BRANCHES}"));
    assert_eq!(reading.samples[0].stack, Some((vec![], vec![0x55a1c, 0x55b05, 0x56000, 0x97000, 0x91000])));
    assert!(reading.overview.notes[0].contains("file offsets"));
}

#[test]
fn a_file_offset_goes_to_the_object_that_its_frame_tells_of() {
    let others = "\
        PERF_RECORD_MMAP2 71/71: [0x80000(0x2000) @ 0 00:00 0 0]: r-xp [vdso]
        PERF_RECORD_MMAP2 71/71: [0x90000(0x9000) @ 0x1000 fe:00 13 0]: r-xp /lib/libc.so.6\n";
    for (details, place) in [
        ("__vdso_time+0x10 ([vdso])", "[vdso]+1a1c"),
        ("__GI___libc_malloc+0x10 (inlined)", "/lib/libc.so.6+1a1c"),
        ("work+0x10 (inlined)", "/opt/my app+1a1c"),
        ("Ratio::operator/(int)", "/opt/my app+1a1c"),
    ] {
        let reading = read_text(&format!("{MAP_APP}{others}app 71 1.5: cpu-clock: \n\t 1a1c {details}\n\n"));
        assert_eq!(reading.places(), [place], "{details}");
    }
}

#[test]
fn damage_anywhere_gives_an_error_or_balanced_counts() {
    let clean =
        format!("{MAP_APP}9\na 71/71 [0] 1.0: 5 cycles: {}a 7 1.0: raw 0x1: 55a00 f (/a){BRANCHES}", stacked_sample());
    let mut random = fastrand::Rng::with_seed(3);
    let readable = (0..3000)
        .filter(|_| try_read(PerfScript, &damaged(clean.as_bytes(), &mut random), ReadOptions::default()).is_ok());
    assert!((500..3000).contains(&readable.count()));
}

#[test]
fn data_accesses_are_counted_by_place() {
    let sample = |pid, data| {
        format!(
            "5 0xaa8 [0x30]: PERF_RECORD_SAMPLE(IP, 0x4002): {pid}/72: 0x55010 period: 1 addr: {data}\r\n ... thread: a\n"
        )
    };
    let data = "1 0x98 [0x78]: PERF_RECORD_MMAP2 71/71: [0x60000(0x1000) @ 0x5000 fe:00 12 0]: r--p /opt/my app\n";
    let text = [MAP_APP, data, &sample(71, "0x60008"), &sample(71, "0"), &sample(71, "0x60008"), &sample(9, "0x60008")]
        .concat();
    let accesses = with_file(text.as_bytes(), |path| read_data_accesses(&path, Some(71))).unwrap();
    assert!(accesses.iter().all(|access| access.mapping.as_ref().unwrap().object.path == b"/opt/my app"));
    let counts: Vec<_> = accesses.iter().map(|access| (access.ip, access.data, access.count)).collect();
    assert_eq!(counts, [(0x55010, 0, 1), (0x55010, 0x60008, 2)]);

    let error = with_file(MAP_APP.as_bytes(), |path| read_data_accesses(&path, None)).unwrap_err();
    assert!(format!("{error:#}").contains("no PERF_RECORD_SAMPLE lines"));
}
