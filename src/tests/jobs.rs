//! Whole jobs on the demo, through the library.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tempfile::NamedTempFile;

use crate::job::{self, CompilerFamily, ContextOptions, Generated, Job, Observer, Source};
use crate::policy::{self, Candidate, Host, Policy, Program, Reason, Verdict};
use crate::profile::{Budget, FinishOptions, Format, GcovVersion, WriteOptions, encode, fit};

fn without_input() -> Job {
    Job { binaries: vec!["testdata/demo".into()], ..Job::default() }
}

fn recorded() -> Job {
    Job { recordings: vec![Source::PerfData("testdata/demo.perf.data".into())], ..without_input() }
}

fn generate(job: &Job) -> Generated {
    job::generate(job, Observer::default()).unwrap().0.remove(0)
}

/// The file lasts as long as the first part.
fn file_with(bytes: impl AsRef<[u8]>) -> (NamedTempFile, Option<PathBuf>) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = file.path().to_owned();
    (file, Some(path))
}

fn unsymbolized(job: &Job) -> anyhow::Result<String> {
    Ok(String::from_utf8(job::save_unsymbolized(job, Observer::default())?.0)?)
}

#[test]
fn named_contexts_are_not_taken_for_addresses() {
    let by_line = ContextOptions { ignore_probes: true, ..ContextOptions::default() };
    let text = unsymbolized(&Job { context: by_line, ..recorded() }).unwrap();
    assert!(text.contains("[main:10 @ contains]"));
    let (_file, unsymbolized_profile) = file_with(&text);
    for context in [by_line, ContextOptions::default()] {
        let job = Job { unsymbolized_profile: unsymbolized_profile.clone(), context, ..without_input() };
        assert_eq!(unsymbolized(&job).unwrap(), text);
        assert!(job::save_counts(&job, Observer::default()).unwrap_err().to_string().contains("cannot hold"));
    }

    // The first byte of the code has the same label as the first named context.
    let (_file, unsymbolized_profile) = file_with(text + "[0x780]\n0\n0\n");
    let error = unsymbolized(&Job { unsymbolized_profile, ..without_input() }).unwrap_err();
    assert!(format!("{error:#}").contains("mixes"), "{error:#}");
}

#[derive(Debug)]
struct Onlooker {
    follows_compiler: bool,
    function_sizes: Arc<Mutex<Vec<u32>>>,
}

impl Policy for Onlooker {
    fn name(&self) -> &str {
        "onlooker"
    }

    fn judge(&self, _: &Candidate, _: &Host, program: &Program) -> Verdict {
        *self.function_sizes.lock().unwrap() = program.function_sizes.to_vec();
        Verdict::refuse(Reason { name: "no", meaning: "" })
    }

    fn follows_compiler(&self) -> bool {
        self.follows_compiler
    }
}

#[test]
fn every_policy_is_told_the_sizes_of_functions() {
    let finish = FinishOptions { nest: false, merge_cold_contexts: Some(false), ..FinishOptions::default() };
    let raw = generate(&Job { preinliner: None, finish, ..recorded() });
    let (_file, sample_profile) = file_with(encode(&raw.profile, &raw.write_options).unwrap());
    let sizes = |job: &Job, follows_compiler, byte_sizes| {
        let function_sizes = Arc::default();
        let options = policy::Options::new(Onlooker { follows_compiler, function_sizes: Arc::clone(&function_sizes) });
        generate(&Job { preinliner: Some(policy::Options { byte_sizes, ..options }), ..job.clone() });
        function_sizes.lock().unwrap().clone()
    };
    let expected = sizes(&recorded(), true, true);
    assert!(expected.len() > 2 && expected.is_sorted());
    for job in [recorded(), Job { sample_profile, ..without_input() }] {
        for (follows_compiler, byte_sizes) in [(true, false), (false, true), (false, false)] {
            assert_eq!(sizes(&job, follows_compiler, byte_sizes), expected, "{follows_compiler} {byte_sizes}");
        }
    }
}

#[test]
fn a_profile_is_written_only_for_its_own_compiler() {
    let context =
        ContextOptions { compiler_family: CompilerFamily::Gcc(Some(GcovVersion::V2)), ..ContextOptions::default() };
    let for_gcc = generate(&Job { context, ..recorded() });
    assert!(encode(&for_gcc.profile, &for_gcc.write_options).unwrap().starts_with(b"adcg\x02"));
    assert!(encode(&for_gcc.profile, &WriteOptions::default()).unwrap_err().to_string().contains("made for GCC"));
    assert!(fit(&for_gcc.profile, Budget::of(1 << 20), &WriteOptions::default()).is_err());

    let context = ContextOptions { ignore_stacks: true, ignore_probes: true, ..ContextOptions::default() };
    let for_llvm = generate(&Job { context, ..recorded() });
    let options = WriteOptions { format: Format::Gcc(GcovVersion::V2), ..for_llvm.write_options };
    assert!(encode(&for_llvm.profile, &options).unwrap_err().to_string().contains("made for LLVM"));
}
