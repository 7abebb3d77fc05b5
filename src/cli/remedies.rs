//! What to do about each of the library's errors, in terms of the command line.

use profgen::error::{
    BinaryError, Cause, CountsError, FileError, JobError, ProfileError, RecordingError, ReportError, Whereabouts,
};
use profgen::job::{Compiler, Compilers, ObjectOrigin};

/// The advice that follows the message. There is none for a limit of profgen's, or for a fault that it cannot name.
pub fn remedy(cause: &Cause) -> Option<String> {
    match cause {
        Cause::File(error) => Some(file(error)),
        Cause::Recording(error) => Some(recording(error)),
        Cause::Binary(error) => binary(error),
        Cause::Counts(error) => Some(counts(error)),
        Cause::Profile(error) => profile(error),
        Cause::Job(error) => Some(job(error)),
        Cause::Report(error) => report(error),
        Cause::Io(_) | Cause::Malformed(_) => None,
    }
}

fn file(error: &FileError) -> String {
    use FileError::*;
    match error {
        Unreadable { .. } => "check the path".into(),
        Changed => "run again once it is complete".into(),
    }
}

fn recording(error: &RecordingError) -> String {
    use RecordingError::*;
    match error {
        Empty => "check that perf ran and wrote its output there".into(),
        IsElf => "pass it as --binary".into(),
        Compressed => "decompress it first, or through a pipe".into(),
        PlainDirectory => "name the perf.data file".into(),
        CannotSpool => "set TMPDIR to a place with room".into(),
        DamagedHeader => "copy the file again, or record again".into(),
        BigEndian => "print it with `perf script` and pass that as --perfscript".into(),
        ObsoleteFormat => "record again with a newer perf".into(),
        TextAsPerfData => "if it is the output of `perf script`, pass it as --perfscript".into(),
        NotPerfData => "pass the file that `perf record` wrote".into(),
        UnknownDirectoryLayout { .. } => {
            "record without `--threads`, or print it with `perf script` and pass that as --perfscript".into()
        }
        TooManyEvents { .. } => "record fewer at a time".into(),
        CompressedRecordTooLong => "record again without `-z`".into(),
        EventsUnnamed => "leave out --event, or add `event` to the fields of `perf script -F`".into(),
        NoSuchEvent { recorded, .. } => format!("pass one of these to --event: {}", recorded.join(", ")),
        DirectoryAsScript => "if `perf record --threads` wrote it, pass it as --perf".into(),
        PerfDataAsScript => "pass it as --perf".into(),
        NotUtf8 => "pass perf's text as UTF-8".into(),
        CarriageReturns => "save it with LF or CRLF".into(),
        NoSampleLines => {
            "pass the output of `perf script --show-mmap-events --show-task-events -F pid,ip,brstack`".into()
        }
        EndlessSample { .. } | TooManyEventNames { .. } => "pass the output of `perf script`".into(),
        SymbolicBranches => "print addresses with `-F ip,brstack`".into(),
        BuildIdPrefixes => {
            "choose a library's with --filter-build-id=ID, or those that have none with --filter-build-id=".into()
        }
        PerfDataAsTrace => "pass the output of `perf report -D`".into(),
        NoDataAccesses => "record with `perf record -d` and pass the output of `perf report -D`".into(),
    }
}

fn binary(error: &BinaryError) -> Option<String> {
    use BinaryError::*;
    Some(match error {
        NotElf { .. } => "give the executable or shared library that was recorded".into(),
        IsRecording { .. } => "give it with --perf".into(),
        IsScript { .. } => "give the executable that it starts".into(),
        Compressed { .. } => "decompress it first".into(),
        CoreDump { .. } => "give the executable that ran".into(),
        UnsupportedClass { .. } | UnsupportedArchitecture { .. } | TooMuchCode { .. } => return None,
        Damaged { .. } => "copy or build it again".into(),
        Truncated { .. } => "copy it again".into(),
        NoSectionHeaders { .. } => "give its debug file with --debug-binary".into(),
        NoCode { .. } => "give the executable that ran with --binary, and its debug file with --debug-binary".into(),
        MovedAfterLinking { .. } => {
            "give the file as it was linked with --binary, which fits recordings of the moved one too".into()
        }
        RewrittenByBolt { .. } => {
            "record the binary from before BOLT, or run llvm-bolt with -update-debug-sections on a build with \
             debug info and record that"
                .into()
        }
        DebugFileOfOtherBuild { .. } | DebugFileOfOtherCode { .. } => "give the debug file of the same build".into(),
        DebugFileMissing { .. } => "put it beside the binary or give it with --debug-binary".into(),
        DwzFileMissing { .. } => "put it beside the debug file or in a --debug-dir".into(),
        DamagedDebugInfo { .. } => "it is damaged, so copy or build the file again".into(),
        DamagedProbes => "rebuild the binary, or use --use-dwarf-correlation".into(),
        DamagedBlockMap => "copy or build the file again".into(),
        UnknownBlockMapVersion { .. } => "build with LLVM 19 to 22, or update profgen".into(),
        UnknownBlockMapFeature { .. } => "build without the option that adds it, or update profgen".into(),
    })
}

fn counts(error: &CountsError) -> String {
    use CountsError::*;
    match error {
        FilteredBranches { .. } => {
            "record with `perf record -b`, and `-g` rather than `--call-graph lbr` for call stacks".into()
        }
        FilteredSpe { .. } => "record with `-e arm_spe/branch_filter=1/`, or with no filter".into(),
        UnsuitableEvent { .. } => {
            "record cycles, instructions or cpu-clock, or add -b (for perf script, `-F +brstack`)".into()
        }
        MixedMethods { .. } => "give only the branch records, which tell more".into(),
        MixedEvents { .. } => "record all with one event, or choose it with --event".into(),
        NotSavedCounts { .. } => "give a file written by --save-counts".into(),
        Damaged { .. } => "save the counts again".into(),
        NewerVersion { .. } => "upgrade this one".into(),
        OtherBuild { .. } => "give the binary that they were saved for".into(),
        NotUnsymbolized { .. } => "give a file such as --skip-symbolization writes".into(),
        UnsymbolizedOfOtherCode { .. } => "give the binary that it was made from, and the same --use-offset and \
             --use-first-loadable-segment-as-base"
            .into(),
        UnsymbolizedTooLarge { .. } => {
            "use --save-counts in place of --skip-symbolization, or shorten them with --csprof-max-context-depth".into()
        }
        NameMisreadInText { .. } => "use --save-counts in place of --skip-symbolization".into(),
    }
}

fn profile(error: &ProfileError) -> Option<String> {
    use ProfileError::*;
    const AS_TEXT: &str = "convert it with `llvm-profdata merge --sample --text`, of the LLVM that wrote it";
    Some(match error {
        UnknownFormat => "give what profgen or llvm-profgen wrote".into(),
        UnknownGcovVersion { .. } | OtherGcovVersion => "make it again from the recordings".into(),
        Damaged { .. } | OverlappingSections | NulInName { .. } => "make it again".into(),
        UnpacksTooLarge { .. } => "if it is a real profile, make it again without compression".into(),
        Composite | UnknownVersion { .. } | UnknownSection { .. } | UnknownSectionFlags { .. } => AS_TEXT.into(),
        EytzingerTables => "make it again without llvm-profdata's --md5-indexed-tables".into(),
        HashedSymbolList => "make it again without llvm-profdata's --md5-prof-sym-list".into(),
        LineOffsetTooLarge { .. } => "make it again, or remove that line".into(),
        NoCounts { .. } | BudgetWithoutCounts { .. } => "make it again from a recording".into(),
        EmptyInput { .. } => "copy it or make it again, or leave it out".into(),
        NoInputHasCounts => "make the profiles again from recordings".into(),
        NothingToMerge => return None,
        MixedKinds { .. } => "build and record all binaries alike, or write a profile for each".into(),
        InputsOfMixedKinds { only_layouts_differ, .. } => {
            if *only_layouts_differ { "add --nest" } else { "merge the profiles of each kind separately" }.into()
        }
        MadeForGcc => "leave out --format, or make another of the same recordings with --format=extbinary".into(),
        MadeForLlvm => "make it with --format=gcc".into(),
        HashesNeedExtBinary
        | TooDeepForText { .. }
        | ProbesInRawBinary
        | ContextsInRawBinary
        | NameMisreadInText { .. } => "use --format=extbinary".into(),
        BudgetTooSmall { .. } => "raise --max-size".into(),
    })
}

fn job(error: &JobError) -> String {
    use JobError::*;
    match error {
        NoBinary => "name the recorded program with --binary".into(),
        NoInput => "name a recording with --perf".into(),
        ProfileAmongInputs => "give --unsymbolized-profile or --llvm-sample-profile alone".into(),
        InputNotForGcc => {
            "with --format=gcc, give recordings alone, without --llvm-sample-profile and --data-access-perftrace".into()
        }
        EventWithoutRecordings => "use --event where they are counted".into(),
        ProcessOfSavedCounts => "leave out --pid, or use it with --save-counts, where the recordings are read".into(),
        BuildIdForSeveralBinaries => "with --filter-build-id, give --binary once".into(),
        StandardInputTwice => "give the other inputs as files".into(),
        FileForSeveralBinaries => "give --binary once, or use --debug-dir in place of --debug-binary and --dwp".into(),
        NeedsOneBinary { .. } => "give --binary once".into(),
        ProfileHasNoAddresses => "give recordings in place of the profile".into(),
        CannotSaveCounts => "give --save-counts only recordings and other saved counts".into(),
        RepeatedBinary { .. } => "give it once".into(),
        OtherBuildId { .. } | OtherCode { .. } => "give the binary that was recorded, or record this one".into(),
        NoSamples { instead, .. } => no_samples(instead),
        NoSymbolsForStacks { .. } => {
            "give the unstripped binary or --debug-binary, or add --ignore-stack-samples".into()
        }
        SizesUnknown { .. } => "give the binary that was profiled, or measure functions in records with \
             --use-context-cost-for-preinliner=0"
            .into(),
        SplitDebugInfoMissing { binary, .. } => format!(
            "restore the .dwo files, put {}.dwp beside the binary, or give the package with --dwp",
            binary.display()
        ),
        NoDebugInfo { compilers, .. } => format!(
            "build it with {} and do not strip it, or give its debug file with --debug-binary, which takes one binary at a time",
            compilers.advise(Compiler::debug_info_flags)
        ),
        VtablesNeedFlatLines => "add --ignore-stack-samples and --use-dwarf-correlation".into(),
        EmptyProfile { was_trimmed, .. } => if *was_trimmed {
            "trimming removed all, so lower the thresholds or leave out --trim-cold-profile"
        } else {
            "too few samples fell in code with debug info, so record for longer"
        }
        .into(),
        GcovVersionUnknown { .. } => {
            "leave out --format=gcc, or give --gcov-version (1 up to GCC 11, 2 for 12 to 15, 3 from 16)".into()
        }
        MixedGcovVersions => "give -o a directory, or --gcov-version".into(),
        CannotShareProfile { .. } => {
            "give -o a directory, to write a profile for each, or build and record all binaries alike".into()
        }
    }
}

fn report(error: &ReportError) -> Option<String> {
    use ReportError::*;
    Some(match error {
        NoPreinliner => "leave out --csspgo-preinliner=0".into(),
        NoContexts { .. } => {
            "record with call stacks (perf record -g), and for timer samples give --timer-contexts. An existing \
             profile must have its contexts un-nested, as from --csspgo-preinliner=0 --gen-cs-nested-profile=0"
                .into()
        }
        NoSampledFunction { .. } => "check that it ran, or try a shorter part of the name".into(),
        NoSuchFunction { .. } => "check the name, or if it is always inlined, name a caller".into(),
        AmbiguousFunction { examples, .. } => format!("give one's address: {}", examples.join(", ")),
        NoGraph { .. } => "--show-disassembly-only lists it".into(),
        NoCounts | NoFunctions => "make it again from a recording".into(),
        Stripped { .. } => "give the binary before stripping, or --debug-binary".into(),
        NoSymbols { .. } => "give the unstripped binary, or --debug-binary".into(),
        TooManyInstructions { .. } => return None,
        ProfileOfOtherBinary { .. } => "give the binary that was profiled, with its debug info".into(),
        Incomparable { .. } => "give two profiles of one kind".into(),
        StalenessUnknown { .. } => "restore the .dwo files, or give the package with --dwp".into(),
        NoBlockMap { compilers, .. } => no_block_map(compilers),
        NoSampleInBlockMap { compilers, .. } => {
            format!("record a longer run, or build all of it with {}", compilers.block_map_advice())
        }
        AuditOfGccProfile => "give the one that the binary was built with".into(),
        AuditOfOtherProfile => "give the one that it was built with".into(),
    })
}

fn no_samples(instead: &Whereabouts) -> String {
    use Whereabouts::*;
    match instead {
        Unknown => "`profgen inspect` shows what was recorded".into(),
        OutsideUnsymbolizedProfile => "give the binary and the address options that it was made with".into(),
        NoneRecorded => "record for longer or with a shorter period".into(),
        OtherProcesses { .. } | UnmappedInProcess { .. } => "check --pid".into(),
        Unmapped => "keep perf's mmap records (for perf script, --show-mmap-events)".into(),
        OtherNames { .. } => "give one of those, or this binary under its recorded name".into(),
        OtherFile { object } | OutsideFiles { object } => match file_to_give(ObjectOrigin::of(object)) {
            Some(file) => format!("give {file} with --binary, or record this program"),
            None => "record this program".into(),
        },
    }
}

/// What to give as the binary for a recorded object that was just named, if any file holds its code.
pub fn file_to_give(object: ObjectOrigin) -> Option<&'static str> {
    match object {
        ObjectOrigin::File => Some("that"),
        ObjectOrigin::Kernel => Some("the kernel's vmlinux"),
        ObjectOrigin::CompressedModule => Some("a decompressed copy"),
        ObjectOrigin::Memory => None,
    }
}

fn no_block_map(compilers: &Compilers) -> String {
    let flags = compilers.block_map_advice();
    match compilers.main_gcc() {
        Some(_) => format!("GCC, which built it, writes none, so build it with clang and {flags}"),
        None => format!("build it again with {flags}"),
    }
}
