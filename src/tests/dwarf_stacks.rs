//! `--call-graph dwarf`, against libgcc's unwinder on a program that samples itself.

use std::collections::BTreeMap;

use crate::binary::{Binary, DebugOptions};
use crate::collections::NodeId;
use crate::counts::{self, BinaryCounts, CountOptions, Edge};
use crate::job::{self, Job, Observer};
use crate::profile::FinishOptions;
use crate::profile::tests::text;
use crate::recording::Source;
use crate::storage::Storage;

use super::support::builder::{self, BRANCH_STACK, CALLCHAIN, Event, USER_REGISTERS, USER_STACK};
use super::support::{Case, Code, Profile};

/// Counts by call instructions, innermost first, and edge.
type Contexts = BTreeMap<(Vec<u32>, Edge), u64>;

const X86: &str = "$CC $PROBE";
const ARM: &str = "$CC $ARM $PROBE";
const NO_FRAME_POINTERS: &str = "-fomit-frame-pointer -momit-leaf-frame-pointer";

cases! { unwinds_as_libgcc_does:
    with_frame_pointers(X86, "");
    without_frame_pointers(X86, NO_FRAME_POINTERS);
    aarch64(ARM, "-momit-leaf-frame-pointer");
    aarch64_with_signed_return_addresses(ARM, "-mbranch-protection=pac-ret");
    aarch64_built_by_gcc("aarch64-linux-gnu-gcc -O2 -g", "");
}

fn unwinds_as_libgcc_does(compiler: &str, flags: &str) {
    let run = Run::new(compiler, flags);
    let is_inside = |sample: &builder::Sample| run.code.at(sample.ip).is_some();
    let inside = run.samples.iter().filter(|sample| is_inside(sample));
    let timed: Vec<_> = inside.clone().cloned().collect();
    let depths =
        |contexts: Contexts| contexts.iter().map(|((calls, _), count)| calls.len() as u64 * count).sum::<u64>();
    let callers =
        |sample: &builder::Sample| sample.chain[1..].iter().take_while(|&&pc| run.code.at(pc).is_some()).count();
    assert_eq!(depths(run.contexts(&timed, true)), timed.iter().map(callers).sum::<usize>() as u64);

    let inside: Vec<_> = inside.filter_map(|sample| run.with_last_call(sample)).collect();
    assert!(inside.len() > 50, "{}", inside.len());
    assert_eq!(run.contexts(&inside, true), run.contexts(&inside, false));

    let outside = run.samples.iter().filter(|sample| !is_inside(sample));
    let outside: Vec<_> = outside.filter_map(|sample| run.with_last_call(sample)).collect();
    let (found, expected) = (run.contexts(&outside, true), run.contexts(&outside, false));
    let agreed: u64 = expected.iter().map(|(key, &count)| count.min(found.get(key).copied().unwrap_or(0))).sum();
    assert!(
        outside.len() > 50 && agreed as usize * 100 >= outside.len() * 95,
        "{agreed} of {}: {found:?}, not {expected:?}",
        outside.len()
    );
}

#[test]
fn stack_copies_give_a_profile_with_contexts() {
    let run = Run::new(X86, NO_FRAME_POINTERS);
    run.save(&run.samples, true);
    let job = Job {
        binaries: vec![run.case.path("app")],
        recordings: vec![Source::PerfData(run.case.path("stacks.data"))],
        timer_contexts: Some(true),
        preinliner: None,
        finish: FinishOptions { merge_cold_contexts: Some(false), nest: false, ..FinishOptions::default() },
        ..Job::default()
    };
    let (generated, _) = job::generate(&job, Observer::default()).unwrap();
    let paths = Profile::parse(text(&generated[0].profile)).call_paths();
    assert!(paths.iter().any(|path| path.starts_with("main work from_") && path.ends_with(" shared")), "{paths:?}");
}

#[test]
fn a_stack_of_junk_gives_the_samples_without_their_callers() {
    let mut run = Run::new(X86, "");
    let mut random = fastrand::Rng::with_seed(5);
    for sample in &mut run.samples {
        let choices = [0, u64::MAX, sample.ip, sample.registers[1], sample.registers[2], sample.chain[1]];
        sample.stack.iter_mut().for_each(|word| *word = choices[random.usize(..choices.len())]);
        sample.registers[random.usize(1..3)] = choices[random.usize(..choices.len())];
    }
    let inside = run.samples.iter().filter(|sample| run.code.at(sample.ip).is_some()).count() as u64;
    assert_eq!(run.contexts(&run.samples, true).values().sum::<u64>(), inside);
}

struct Run {
    case: Case,
    /// At the addresses of this run.
    code: Code,
    start: u64,
    /// Each with both a stack copy and its true frames.
    samples: Vec<builder::Sample>,
}

impl Run {
    fn new(compiler: &str, flags: &str) -> Self {
        let case = Case::new(&format!(
            "{compiler} {flags} -Dmain=work -c calls.c; {compiler} {flags} snapshots.c calls.o -o app"
        ));
        // Signatures are costly to emulate with the architecture's own cipher.
        let emulator = "qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/aarch64-linux-gnu";
        let output =
            case.run(&format!("{} ./app sample", if case.recording.arch == "aarch64" { emulator } else { "" }));
        let numbers = |line: &str| line.split_whitespace().map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
        let lines: Vec<Vec<u64>> = output.lines().map(numbers).collect();

        let mut code = case.code();
        let distance = lines[0][0].wrapping_sub(code.function("main")[0].address);
        code.instructions.iter_mut().for_each(|it| it.address = it.address.wrapping_add(distance));
        code.bias = code.bias.wrapping_add(distance);
        let sample = |[registers, stack, frames]: &[Vec<u64>; 3]| {
            let ip = registers[3];
            // The signal handler's frames come first. libgcc gives up in code that has no unwind tables.
            let chain =
                Some(frames[frames.iter().position(|&pc| pc == ip)?..].to_vec()).filter(|chain| chain.len() > 1)?;
            let (registers, stack) = (registers.clone(), stack.clone());
            Some(builder::Sample { time: 1, pid: 1, ip, chain, registers, stack, ..builder::Sample::default() })
        };
        let samples = lines[1..].as_chunks().0.iter().filter_map(sample).collect();
        Self { start: case.recording.mapping("app").start.wrapping_add(distance), case, code, samples }
    }

    /// The sample with a branch record of the innermost call in the program, if that is direct.
    fn with_last_call(&self, sample: &builder::Sample) -> Option<builder::Sample> {
        let all = &self.code.instructions;
        let return_address = *sample.chain[1..].iter().find(|&&pc| self.code.at(pc).is_some())?;
        let call = &all[all.partition_point(|it| it.address < return_address) - 1];
        let (operation, callee) = call.text.strip_suffix('>')?.split_once(" <").filter(|_| !call.text.contains('*'))?;
        let target = u64::from_str_radix(operation.split_once("0x")?.1, 16).ok()?.wrapping_add(self.code.bias);
        let is_innermost = self.code.at(sample.ip).map_or(callee.ends_with("@plt"), |leaf| leaf.function == callee);
        is_innermost.then(|| builder::Sample { branches: vec![[call.address, target, 0]], ..sample.clone() })
    }

    fn save(&self, samples: &[builder::Sample], as_copies: bool) {
        let settings = if self.case.recording.arch == "aarch64" { &[(10, 0xf << 29)] } else { &[(10, 0xf << 5)] };
        let copies = if as_copies { USER_REGISTERS | USER_STACK } else { 0 };
        let branches = if samples[0].branches.is_empty() { 0 } else { BRANCH_STACK };
        let event = Event { settings, ..Event::new("cycles", CALLCHAIN | copies | branches) };
        let mut recording = builder::Recording::new(&[event]);
        recording.architecture = self.case.recording.arch.clone().leak();
        let mapping = self.case.recording.mapping("app");
        for page in samples
            .iter()
            .flat_map(|sample| &sample.chain)
            .map(|pc| pc & !0xfff)
            .collect::<std::collections::BTreeSet<_>>()
        {
            recording.map(0, 1, [page, 0x1000, 0], "//anon");
        }
        recording.map(0, 1, [self.start, mapping.length, mapping.offset], "/opt/app");
        for sample in samples {
            recording.sample(&builder::Sample {
                chain: if as_copies { Vec::new() } else { sample.chain.clone() },
                ..sample.clone()
            });
        }
        self.case.write("stacks.data", recording.file());
    }

    fn contexts(&self, samples: &[builder::Sample], as_copies: bool) -> Contexts {
        self.save(samples, as_copies);
        let storage = Storage::default();
        let binary = Binary::open(&storage, &self.case.path("app"), &DebugOptions::default(), false).unwrap();
        let mut totals = [BinaryCounts::default()];
        let sources = [Source::PerfData(self.case.path("stacks.data"))];
        counts::count(&[binary], &sources, CountOptions::default(), &mut totals).unwrap();
        let [total] = totals;
        let counts = total.counts.finish().in_samples();

        let mut contexts = Contexts::new();
        for stack in (0..counts.stacks.node_count()).map(NodeId::new) {
            let outer = std::iter::successors(Some(stack), |&node| Some(counts.stacks.parent(node)));
            let calls = outer.take_while(|&node| node != NodeId::ROOT && !counts.is_stackless(node));
            let calls: Vec<_> = calls.map(|node| counts.stacks.label(node).0).collect();
            for tally in counts.under(stack) {
                *contexts.entry((calls.clone(), counts.edges[tally.edge as usize])).or_default() += tally.count;
            }
        }
        contexts
    }
}
