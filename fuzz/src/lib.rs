//! What the fuzz targets share. Each hands its input to a whole job, so the later stages see what a parser lets by.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};

use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection};
use profgen::job::{self, Job, Observer, Source};
use profgen::profile::{self, Format, Profile, WriteOptions};
use rustix::fs::{MemfdFlags, memfd_create};

/// A file in memory.
pub struct Input(File);

impl Input {
    pub fn new(bytes: &[u8]) -> Self {
        let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(bytes).unwrap();
        Self(file)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// A program that `fuzz/seed` built and recorded.
pub struct Fixture(PathBuf);

impl Fixture {
    pub fn named(name: &str) -> Self {
        Self(Self::folder().join(name))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        fs::read_dir(Self::folder()).expect("run fuzz/seed first").map(|entry| Self(entry.unwrap().path()))
    }

    fn folder() -> &'static Path {
        static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"));
        &FOLDER
    }

    pub fn binary(&self) -> PathBuf {
        self.0.join("app")
    }

    pub fn recordings(&self) -> Vec<Source> {
        let [branches, timer, dwarf] = ["perf.data", "timer.script", "dwarf.data"].map(|name| self.0.join(name));
        let all = [Source::PerfData(branches), Source::PerfScript(timer), Source::PerfData(dwarf)];
        all.into_iter().filter(|source| source.path().exists()).collect()
    }

    /// A job for the program, with no other input yet.
    pub fn job(&self) -> Job {
        Job { binaries: vec![self.binary()], ..Job::default() }
    }
}

/// The program with lines or the one with probes. Both have the same code and the same build id.
pub fn by_line_or_probe(input: &[u8]) -> Fixture {
    Fixture::named(if input.len().is_multiple_of(2) { "line" } else { "probe" })
}

/// A refusal is as good as a profile. Findings are panics, overflows, hangs and running out of memory.
pub fn run(job: &Job) {
    use_one_thread();
    if let Ok((profiles, _)) = job::generate(job, Observer::default()) {
        for generated in profiles {
            _ = profile::encode(&generated.profile, &generated.write_options);
        }
    }
}

/// Reads a profile, writes it in each format, and pre-inlines it.
pub fn run_on_profile(bytes: &[u8]) {
    use_one_thread();
    let Ok((profile, _)) = profile::decode(bytes) else { return };
    write_in_each_format(&profile);
    let input = Input::new(bytes);
    run(&Job { sample_profile: Some(input.path()), ..by_line_or_probe(bytes).job() });
}

/// Appends `contents` to an ELF file, and points the header of the section `name` at them.
pub fn replace_section(binary: &mut Vec<u8>, name: &str, contents: &[u8]) {
    type Header = SectionHeader64<LittleEndian>;
    let index = ElfFile64::<LittleEndian>::parse(&binary[..]).unwrap().section_by_name(name).unwrap().index().0;
    let table = FileHeader64::<LittleEndian>::parse(&binary[..]).unwrap().e_shoff(LittleEndian) as usize;
    let place = table + index * size_of::<Header>() + std::mem::offset_of!(Header, sh_offset);
    let offset_and_size = [binary.len() as u64, contents.len() as u64].map(u64::to_le_bytes);
    binary[place..][..16].copy_from_slice(offset_and_size.as_flattened());
    binary.extend(contents);
}

fn write_in_each_format(profile: &Profile) {
    for format in [Format::Text, Format::Binary, Format::ExtBinary] {
        _ = profile::encode(profile, &WriteOptions { format, vtables: true, ..WriteOptions::default() });
    }
}

pub fn use_one_thread() {
    static START: Once = Once::new();
    START.call_once(|| rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap());
}
