//! The readers, on constructed recordings.

mod newer_perf;
mod perf_data;
mod processes;
mod public_files;
mod script;
mod spe;

use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use super::support::builder;
use crate::recording::{self, AddressSpace, Object, Overview, ReadOptions, RuntimeAddress, Sample, SampleSink, Source};
use anyhow::Result;

/// `Source::PerfData` or `Source::PerfScript`.
type Format = fn(PathBuf) -> Source;

type Registers = Vec<(u32, u64)>;

/// An owned sample, with the object and file offset that its `ip` maps to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Seen {
    ip: u64,
    weight: u64,
    period: u64,
    /// Kernel frames and user frames.
    stack: Option<(Vec<u64>, Vec<u64>)>,
    branches: Vec<(u64, u64)>,
    sampled_branch: Option<(u64, u64)>,
    /// Registers by number, and the stack's bytes.
    stack_copy: Option<(Registers, Vec<u8>)>,
    place: Option<(Object, u64)>,
}

#[derive(Default)]
struct Recorder(Vec<(u64, Seen)>);

impl SampleSink for Recorder {
    fn sample(&mut self, sample: &Sample<'_>, space: &AddressSpace) {
        let numbers = |frames: &[RuntimeAddress]| frames.iter().map(|frame| frame.get()).collect();
        let ip = sample.ip.get();
        let seen = Seen {
            ip,
            weight: sample.weight,
            period: sample.period,
            stack: sample.has_call_stack.then(|| (numbers(sample.kernel_stack), numbers(sample.user_stack))),
            branches: sample.branches.iter().map(|branch| (branch.from.get(), branch.to.get())).collect(),
            sampled_branch: sample.sampled_branch.map(|branch| (branch.from.get(), branch.to.get())),
            stack_copy: sample.stack_copy.map(|copy| {
                ((0..99).filter_map(|number| Some((number, copy.register(number)?))).collect(), copy.bytes.to_vec())
            }),
            place: (space.mapping_at(sample.ip, sample.time))
                .map(|mapping| ((*mapping.object).clone(), mapping.file_offset.wrapping_add(ip - mapping.start))),
        };
        self.0.push((sample.time, seen));
    }
}

#[derive(Debug, PartialEq)]
struct Reading {
    /// In time order.
    samples: Vec<Seen>,
    overview: Overview,
}

impl Reading {
    fn ips(&self) -> Vec<u64> {
        self.samples.iter().map(|sample| sample.ip).collect()
    }

    /// `path+offset` for each sample, or `?`.
    fn places(&self) -> Vec<String> {
        let describe = |(object, offset): &(Object, u64)| format!("{}+{offset:x}", object.path.escape_ascii());
        self.samples.iter().map(|sample| sample.place.as_ref().map_or("?".into(), describe)).collect()
    }
}

/// Reads a source, and checks that every sample is accounted for.
fn read_source(source: &Source, options: ReadOptions<'_>) -> Result<Reading> {
    let (sinks, overview) = recording::read(source, options, Recorder::default)?;
    let mut samples: Vec<_> = sinks.into_iter().flat_map(|sink| sink.0).collect();
    samples.sort();
    let others = [overview.other_event_samples, overview.other_process_samples, overview.malformed_samples];
    let total = samples.iter().map(|(_, seen)| seen.weight).chain(others).fold(0, u64::saturating_add);
    assert_eq!(total, overview.samples);
    Ok(Reading { samples: samples.into_iter().map(|(_, seen)| seen).collect(), overview })
}

fn with_file<T>(bytes: &[u8], use_path: impl FnOnce(PathBuf) -> T) -> T {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    // `fuzz/seed` starts the fuzzers from these.
    if let Some(folder) = std::env::var_os("PROFGEN_KEEP_RECORDINGS") {
        std::fs::copy(&file, PathBuf::from(folder).join(format!("{:08x}", crc32fast::hash(bytes)))).unwrap();
    }
    use_path(file.path().into())
}

fn try_read(format: Format, bytes: &[u8], options: ReadOptions<'_>) -> Result<Reading> {
    with_file(bytes, |path| read_source(&format(path), options))
}

fn read(format: Format, bytes: &[u8]) -> Reading {
    try_read(format, bytes, ReadOptions::default()).unwrap()
}

fn read_from_pipe(format: Format, bytes: &[u8]) -> Reading {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(bytes));
        let reading = read_source(&format(format!("/dev/fd/{}", reader.as_raw_fd()).into()), ReadOptions::default());
        drop(reader);
        reading.unwrap()
    })
}

fn error_of(format: Format, bytes: &[u8], options: ReadOptions<'_>) -> String {
    format!("{:#}", try_read(format, bytes, options).unwrap_err())
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Overwrites a few bytes, and sometimes cuts off the end.
fn damaged(clean: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = clean.to_vec();
    for _ in 0..random.usize(1..6) {
        let other = clean[random.usize(..clean.len())];
        bytes[random.usize(..clean.len())] = [0, 0xff, random.u8(..), other][random.usize(..4)];
    }
    bytes.truncate(random.usize(..4 * clean.len()));
    bytes
}

#[test]
fn a_file_that_changes_while_it_is_read_is_refused() {
    let mut recording = builder::Recording::plain();
    (0..20_000).for_each(|time| _ = recording.hit(time, 1, 0x1000));
    for new_length in [1000, 10 << 20] {
        let message = with_file(&recording.file(), |path| {
            let file = std::fs::File::options().write(true).open(&path).unwrap();
            let options = ReadOptions { progress: Some(&|_| file.set_len(new_length).unwrap()), ..Default::default() };
            format!("{:#}", read_source(&Source::PerfData(path), options).unwrap_err())
        });
        assert!(message.contains("changed while it was being read"), "{message}");
    }
}

#[test]
fn files_of_the_wrong_kind_are_told_apart() {
    let perf_data = builder::Recording::plain().file();
    let cases: [(Format, &[u8], &str); 12] = [
        (Source::PerfData, b"", "is empty"),
        (Source::PerfScript, b"", "is empty"),
        (Source::PerfData, b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0", "is an ELF file"),
        (Source::PerfScript, b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0", "is an ELF file"),
        (Source::PerfData, b" 0x4005c8/0x4005dc/P/-/-/0\n", "not a perf.data file"),
        (Source::PerfScript, &perf_data, "a perf.data file, not text"),
        (Source::PerfData, b"2ELIFREP\0\0\0\0\0\0\0\x68", "big-endian"),
        (Source::PerfData, &perf_data[..60], "header is damaged or cut short"),
        (Source::PerfData, b"\x1f\x8b\x08\0", "compressed"),
        (Source::PerfScript, b"\xff\xfe \x000\0x\0", "UTF-16"),
        (Source::PerfScript, b" 0x1/0x2\r 0x3/0x4\r", "CR alone"),
        (Source::PerfScript, b"int main() {\n  return 0;\n}\n", "no line of it is a sample"),
    ];
    for (format, bytes, cause) in cases {
        let message = error_of(format, bytes, ReadOptions::default());
        assert!(message.starts_with("cannot read /") && message.contains(cause), "{message}");
    }
}
