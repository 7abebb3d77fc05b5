//! A built and recorded program in a folder of its own, and commands run there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Code, FLAT, Profile, RAW, Recording};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// What the tests' shell commands can use.
const VARIABLES: [(&str, &str); 6] = [
    (
        "CC",
        "clang-22 -O2 -g -fno-unroll-loops -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -fuse-ld=lld -Wl,--build-id=sha1 -Qunused-arguments",
    ),
    ("GCC", "gcc -O2 -g -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"),
    ("LINE", "-fdebug-info-for-profiling"),
    ("PROBE", "-fpseudo-probe-for-profiling"),
    ("ARM", "--target=aarch64-linux-gnu"),
    ("RECORD", "lbr-record -g --period 307 --limit 800 --recorded-path /opt/app"),
];

pub struct Case {
    folder: TempDir,
    pub recording: Recording,
}

impl Case {
    /// Runs `build` beside a copy of the test programs. It must make `app`, which is recorded as `perf.data`.
    pub fn new(build: &str) -> Case {
        let built = build_once(&format!("{build}\n$RECORD -- ./app"));
        let recording = Recording::parse(&fs::read(built.join("perf.data")).unwrap());
        let case = Case { folder: TempDir::new().unwrap(), recording };
        case.run(&format!("cp -a '{}/.' .", built.display()));
        case
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn save(&self, name: &str, recording: &Recording) {
        self.write(name, recording.to_file());
    }

    pub fn code(&self) -> Code {
        Code::new(self, "app")
    }

    /// The standard output of shell commands that must succeed.
    pub fn run(&self, commands: &str) -> String {
        String::from_utf8_lossy(&succeed(self.folder.path(), commands).stdout).into_owned()
    }

    /// The standard error of shell commands that must succeed.
    pub fn messages(&self, commands: &str) -> String {
        String::from_utf8_lossy(&succeed(self.folder.path(), commands).stderr).into_owned()
    }

    /// Requires exit status 1 and an error that mentions each of `words`, in any letter case.
    #[track_caller]
    pub fn assert_error(&self, commands: &str, words: &[&str]) {
        let output = shell(self.folder.path(), commands);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{commands}\n{stderr}");
        let error = stderr[stderr.find("error: ").unwrap_or_else(|| panic!("no error in: {stderr}"))..].to_lowercase();
        for word in words {
            assert!(error.contains(&word.to_lowercase()), "no `{word}` in: {stderr}");
        }
    }

    pub fn profile(&self, arguments: &str) -> Profile {
        Profile::parse(self.run(&format!("profgen --format=text -o - {arguments}")))
    }

    pub fn llvm_profile(&self, arguments: &str) -> Profile {
        Profile::parse(self.run(&format!("llvm-profgen-22 --format=text -o - {arguments}")))
    }

    /// A profile file as llvm-profdata reads it.
    pub fn load(&self, name: &str) -> Profile {
        Profile::parse(self.run(&format!("llvm-profdata-22 merge --sample --text {name} -o -")))
    }

    /// Our profile of `app` from `recording`.
    pub fn ours(&self, recording: &Recording, options: &str) -> Profile {
        self.save("edited.data", recording);
        self.profile(&format!("--binary app --perf edited.data {options}"))
    }

    pub fn llvms(&self, recording: &Recording, options: &str) -> Profile {
        self.save("edited.data", recording);
        self.llvm_profile(&format!("--binary app --perfdata edited.data {options}"))
    }

    pub fn clean(&self, options: &str) -> Profile {
        self.profile(&format!("--binary app --perf perf.data {options}"))
    }

    /// Requires `recording` to give the flat profile and the contexts of the recording as it was made.
    #[track_caller]
    pub fn assert_same_as_clean(&self, recording: &Recording) {
        for options in [FLAT, RAW] {
            self.ours(recording, options).assert_same(&self.clean(options));
        }
    }

    /// Requires the contexts of a probe build to hold each block's flat count, no more and no less.
    #[track_caller]
    pub fn assert_blocks_sum_to(&self, contexts: &Profile, flat: &Profile) {
        let listing = self.run("llvm-profgen-22 --binary app --show-disassembly-only --show-pseudo-probe -o -");
        let probes = listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let blocks: BTreeSet<_> = probes
            .filter(|words| words.first() == Some(&"[Probe]:") && words.contains(&"Block"))
            .map(|words| (words[2].to_owned(), words[4].to_owned()))
            .collect();
        let [summed, flat] = [contexts, flat].map(|profile| {
            let mut counts = profile.by_function();
            counts.retain(|place, _| blocks.contains(place));
            counts
        });
        assert!(!flat.is_empty());
        assert_eq!(summed, flat);
    }

    /// What `--stats` writes. Every sample must be accounted for.
    pub fn stats(&self, arguments: &str) -> Value {
        self.run(&format!("profgen --stats stats.json -o stats.prof {arguments}"));
        let stats: Value = serde_json::from_slice(&self.read("stats.json")).unwrap();
        for binary in stats["binaries"].as_array().unwrap() {
            let samples = &binary["samples"];
            let unused: u64 = samples["unused"].as_object().unwrap().values().map(|n| n.as_u64().unwrap()).sum();
            assert_eq!(samples["read"], samples["used"].as_u64().unwrap() + unused, "{samples}");
        }
        stats
    }

    /// The `samples` object of `app`'s statistics for `recording`.
    pub fn sample_stats(&self, recording: &Recording, options: &str) -> Value {
        self.save("edited.data", recording);
        self.stats(&format!("--binary app --perf edited.data {options}"))["binaries"][0]["samples"].take()
    }
}

/// Builds are kept between runs, under a hash of all that goes into them.
fn build_once(commands: &str) -> PathBuf {
    let mut sources: Vec<_> =
        fs::read_dir(format!("{ROOT}/tests/programs")).unwrap().map(|e| e.unwrap().path()).collect();
    sources.sort();
    let recorder = ["lbr-record", "lbr_plugin.c"].map(|name| Path::new(ROOT).join("scripts/corpus").join(name));
    let mut hasher = DefaultHasher::new();
    (commands, VARIABLES).hash(&mut hasher);
    sources.iter().chain(&recorder).for_each(|path| fs::read(path).unwrap().hash(&mut hasher));

    let folder = build_folder().with_file_name("tmp").join(format!("program-{:016x}", hasher.finish()));
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let complete = folder.join("complete");
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        fs::create_dir(&folder).unwrap();
        succeed(&folder, &format!("cp '{ROOT}'/tests/programs/* .\n{commands}"));
        File::create(complete).unwrap();
    }
    folder
}

/// Where `profgen` is, above the `deps` of this test. Cargo's variables for it are not set for tests within the crate.
fn build_folder() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

fn succeed(folder: &Path, commands: &str) -> Output {
    let output = shell(folder, commands);
    assert!(output.status.success(), "{commands}\n{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output
}

fn shell(folder: &Path, commands: &str) -> Output {
    let path = format!("{}:{ROOT}/scripts/corpus:{}", build_folder().display(), std::env::var("PATH").unwrap());
    // The time limit turns a hang into a failure.
    Command::new("timeout")
        .args(["300", "bash", "-euo", "pipefail", "-c", commands])
        .current_dir(folder)
        .envs(VARIABLES)
        .env("PATH", path)
        .stdin(Stdio::null())
        .output()
        .unwrap()
}
