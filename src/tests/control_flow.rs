//! Control-flow graphs against the ground truth: every branch that a program took must be an arc.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::binary::{Binary, Code, CodeAddress, DebugOptions, Flow};
use crate::cfg::{ArcKind, Exit, Graph, Graphs};
use crate::counts::{self, BinaryCounts, CountOptions, Edge};
use crate::recording::Source;
use crate::storage::Storage;

use super::support::{BY_LINE, Case};

#[derive(Debug, Default)]
struct Findings {
    functions: usize,
    branches: usize,
    /// Link-time addresses of branches and runs of code that the graphs lack.
    missing: Vec<(u64, u64)>,
    tables: usize,
    unresolved: Vec<u64>,
    landing_pads: usize,
    dead_ends: usize,
}

/// The graphs are built without the help of samples.
fn compare(binary: &Path, recording: &Path) -> Findings {
    let storage = Storage::default();
    let binaries = [Binary::open(&storage, binary, &DebugOptions::default(), false).unwrap()];
    let mut totals = [BinaryCounts::default()];
    let options = CountOptions { ignore_stacks: true, ..CountOptions::default() };
    counts::count(&binaries, &[Source::PerfData(recording.to_owned())], options, &mut totals).unwrap();
    let ([total], code, graphs) = (totals, &binaries[0].code, Graphs::new(&binaries[0]));

    let mut by_function = BTreeMap::<CodeAddress, Vec<Edge>>::new();
    for edge in total.counts.finish::<()>().edges {
        if let [Some(start), Some(end)] = edge.ends().map(|address| graphs.function_at(address))
            && start == end
        {
            by_function.entry(start).or_default().push(edge);
        }
    }
    let mut findings = Findings { functions: by_function.len(), ..Findings::default() };
    for (entry, edges) in by_function {
        let graph = graphs.build(entry, &[]);
        graph.check(code).unwrap_or_else(|error| panic!("{:#x}: {error}", code.address_map.link_address(entry)));
        findings.landing_pads += graph.arcs.iter().filter(|arc| arc.kind == ArcKind::Unwind).count();
        let is_call = |address| code.instruction_at(address).unwrap().flow.is_call();
        findings.dead_ends +=
            graph.blocks.iter().filter(|block| block.exit == Exit::NoReturn && is_call(block.last)).count();
        let has_arc = |from, to| graph.arcs_from(from).iter().any(|arc| arc.to == to);
        let (mut tables, mut unresolved) = (BTreeSet::new(), BTreeSet::new());
        for edge in edges {
            let [start, end] = edge.ends();
            let (flow, first, last) =
                (code.instruction_at(start).unwrap().flow, graph.block_at(start), graph.block_at(end));
            let is_present = match edge {
                Edge::Branch { .. }
                    if flow.is_call() || flow == Flow::Return || (flow == Flow::IndirectJump && end == entry) =>
                {
                    continue;
                }
                Edge::Branch { .. } => {
                    findings.branches += 1;
                    first
                        .zip(last)
                        .is_some_and(|(from, to)| has_arc(from, to) && graph.blocks[to as usize].first == end)
                }
                Edge::Range { .. } => {
                    let next = |&block: &u32| {
                        graph.block_at(graph.blocks[block as usize].end).filter(|&to| has_arc(block, to))
                    };
                    last.is_some() && std::iter::successors(first, next).any(|block| Some(block) == last)
                }
            };
            if flow == Flow::IndirectJump && matches!(edge, Edge::Branch { .. }) {
                tables.insert(start);
                unresolved.extend((!is_present).then_some(code.address_map.link_address(start)));
            }
            findings.missing.extend(
                (!is_present).then(|| (code.address_map.link_address(start), code.address_map.link_address(end))),
            );
        }
        findings.tables += tables.len();
        findings.unresolved.extend(unresolved);
    }
    findings
}

cases! { complete:
    clang("$CC switches.cpp -lstdc++");
    clang_without_optimization("$CC -O0 switches.cpp -lstdc++");
    clang_at_a_fixed_address("$CC -fno-pic -no-pie switches.cpp -lstdc++");
    gcc("$GCC switches.cpp -lstdc++");
    gcc_without_optimization("$GCC -O0 switches.cpp -lstdc++");
    aarch64("$CC $ARM -fno-exceptions -x c switches.cpp");
    aarch64_by_gcc("aarch64-linux-gnu-gcc -O2 -x c switches.cpp");
}

fn complete(build: &str) {
    let case = Case::new(&format!("{build} -o app"));
    let findings = compare(&case.path("app"), &case.path("perf.data"));
    assert!(findings.missing.is_empty() && findings.tables >= 2 && findings.dead_ends > 0, "{findings:x?}");
    assert_eq!(findings.landing_pads > 0, build.contains("-lstdc++"), "{findings:x?}");
}

#[test]
fn rust() {
    let case = Case::new("rustc -O -g collatz.rs -o app");
    let findings = compare(&case.path("app"), &case.path("perf.data"));
    assert!(findings.missing.is_empty() && findings.branches > 0, "{findings:x?}");
}

/// Runs `check` on the graph of a function in the file `out`, which `build` makes.
fn with_graph(build: &str, function: &str, check: impl FnOnce(&Code<'_>, Graph)) {
    let (case, storage) = (Case::new(BY_LINE), Storage::default());
    case.run(build);
    let binary = Binary::open(&storage, &case.path("out"), &DebugOptions::default(), false).unwrap();
    check(&binary.code, Graphs::new(&binary).build(entry_of(&binary.code, function), &[]));
}

fn entry_of(code: &Code<'_>, function: &str) -> CodeAddress {
    code.symbols.all().iter().find(|symbol| code.symbols.name(symbol) == function.as_bytes()).unwrap().address
}

cases! { two_tables:
    a_table_ends_at_the_next("");
    a_table_ends_at_the_next_on_aarch64("$ARM");
    a_table_ends_at_the_next_on_aarch64_without_relaxation("$ARM -Wl,--no-relax");
}

fn two_tables(flags: &str) {
    with_graph(&format!("$CC {flags} -nostdlib -Wl,-e,choose two_tables.c -o out"), "choose", |_, graph| {
        let jumps = graph.arcs.chunk_by(|a, b| a.from == b.from).filter(|arcs| arcs[0].kind == ArcKind::Table);
        assert_eq!(jumps.map(<[_]>::len).collect::<Vec<_>>(), [15, 20]);
    });
}

cases! { module:
    branches_in_a_module_are_relocated("", "call own; jle imported; js rare; jmp __x86_return_thunk; rest: ret", Exit::Return);
    branches_in_a_module_are_relocated_on_aarch64("$ARM", "bl own; b.le imported; b.mi rare; b thunk; rest: ret", Exit::TailCall);
}

fn module(flags: &str, body: &str, last: Exit) {
    let source = format!(".globl own; f: {body}; own: ret; .section .text.unlikely, \"ax\"; nop; rare: ret");
    with_graph(&format!("echo '{source}' | $CC {flags} -c -x assembler - -o out"), "f", |code, graph| {
        let entry = entry_of(code, "f");
        let targets: Vec<_> = code.instructions_from(entry).unwrap().iter().map(|branch| branch.target).collect();
        let [own, rare] = ["own", "rare"].map(|name| entry_of(code, name));
        assert_eq!(targets, [own, CodeAddress::OUTSIDE, rare, CodeAddress::OUTSIDE]);
        let exits: Vec<_> = graph.blocks.iter().map(|block| block.exit).collect();
        assert_eq!(exits, [Exit::TailCall, Exit::TailCall, last]);
    });
}

#[test]
fn gathered_landing_pads_belong_to_their_function() {
    let source = r#"void run(); extern "C" void f() { try { run(); } catch (int) {} try { run(); } catch (...) {} }"#;
    let build = format!("echo '{source}' | $CC -fPIC -shared -fbasic-block-sections=all -x c++ - -o out");
    with_graph(&build, "f", |code, graph| {
        let mut pads = graph.arcs.iter().filter(|arc| arc.kind == ArcKind::Unwind);
        let part = code.span_at(entry_of(code, "f.eh"));
        assert!(pads.any(|arc| code.span_at(graph.blocks[arc.to as usize].first) == part), "{graph:?}");
    });
}

/// `docs/reference/control-flow.md` shows how to run it.
#[test]
#[ignore = "needs corpus cases"]
fn corpus() {
    let (mut all, mut failed) = (0, 0);
    for case in std::env::var("CASES").expect("lines of BINARY RECORDING").lines() {
        let (binary, recording) = case.split_once(' ').expect("a binary and a recording");
        let Findings { functions, branches, missing, tables, unresolved, .. } =
            compare(binary.as_ref(), recording.as_ref());
        println!(
            "{binary}: {functions} functions, {branches} branches, {} missing {:x?}",
            missing.len(),
            &missing[..missing.len().min(4)]
        );
        println!("  {tables} jump tables, unresolved: {unresolved:x?}");
        (all, failed) = (all + tables, failed + unresolved.len());
    }
    assert!(100 * failed <= all);
}
