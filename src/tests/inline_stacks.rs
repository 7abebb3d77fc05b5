//! Our inline stacks, against those that `addr2line` reads from the same debug info.

use super::support::{BY_LINE, Case};
use crate::binary::{Binary, DebugOptions, Detail, SourceFrame, suffix};
use crate::demangle::demangle;
use crate::storage::Storage;

cases! { as_addr2line:
    c_from_clang("$CC $LINE calls.c -o built");
    cxx_from_clang("$CC --driver-mode=g++ -std=c++20 coroutine.cpp -o built");
    c_from_gcc("$GCC calls.c -o built");
    rust("rustc --edition=2024 -O -g -Cpanic=abort collatz.rs -o built");
    split_dwarf("$CC -gsplit-dwarf -c calls.c; $CC calls.o -o built");
    split_dwarf_4_from_gcc("$GCC -gdwarf-4 -gsplit-dwarf -c calls.c; $GCC calls.o -o built");
    a_dwarf_package("$CC -gsplit-dwarf -c calls.c; $CC calls.o -o built; llvm-dwp-22 -e built -o built.dwp; rm calls.dwo");
    shared_by_dwz("$GCC calls.c -o built; cp built sibling; dwz -m common.debug built sibling; test -f common.debug");
    a_debug_file("$CC calls.c -o built; objcopy --only-keep-debug built built.debug; strip built; objcopy --add-gnu-debuglink=built.debug built");
}

fn as_addr2line(build: &str) {
    let (case, storage) = (Case::new(BY_LINE), Storage::default());
    case.run(build);
    let binary = Binary::open(&storage, &case.path("built"), &DebugOptions::default(), false).unwrap();
    let functions = binary.functions_at(binary.code.span_starts(), Detail::Lines).unwrap().functions;
    let instructions = || functions.iter().flat_map(|it| it.instructions.iter().map(move |each| (it, each)));
    let addresses: Vec<_> = instructions().map(|(_, instruction)| instruction.address).collect();
    let mut inlined = 0;
    for ((function, instruction), frames) in instructions().zip(binary.source_frames(&addresses).unwrap()) {
        let innermost = (&function.scopes[instruction.scope as usize], instruction.line);
        let ours = std::iter::successors(Some(innermost), |(scope, _)| {
            Some((&function.scopes[scope.parent? as usize], scope.call_line))
        });
        let ours: Vec<_> = ours.map(|(scope, line)| (demangle(scope.name).into_owned(), line)).collect();
        // In a profile, the parts of a coroutine go by its name.
        let name =
            |frame: &SourceFrame| demangle(suffix::before_coroutine_split(frame.function.as_bytes()).0).into_owned();
        let theirs: Vec<_> = frames.iter().map(|frame| (name(frame), frame.line.unwrap_or(0))).collect();
        assert_eq!(ours, theirs, "{:#x}", binary.code.address_map.link_address(instruction.address));
        assert!(frames.iter().all(|frame| frame.line.is_none() || frame.file.is_some()));
        let own_file = frames.iter().filter_map(|it| it.file.as_deref()).find(|file| file.contains("calls.c"));
        assert!(own_file.is_none_or(|file| file == "calls.c"), "{own_file:?}");
        inlined += usize::from(frames.len() > 1);
    }
    assert!(inlined > 0);
}

#[test]
fn very_deep_inlining_gives_lines_without_frames() {
    let (case, storage) = (Case::new(BY_LINE), Storage::default());
    let calls =
        (1..=1500).map(|n| format!("static inline __attribute__((always_inline)) void f{n}() {{ f{}(); }}\n", n - 1));
    let first = "volatile int sink; static inline void f0() { sink++; }\n";
    case.write("deep.c", format!("{first}{}int main() {{ f1500(); }}", calls.collect::<String>()));
    case.run("$CC deep.c -o built");
    let binary = Binary::open(&storage, &case.path("built"), &DebugOptions::default(), false).unwrap();
    let main = binary.functions_at(binary.code.span_starts(), Detail::Lines).unwrap().functions.remove(0);
    let deepest = main.instructions.iter().max_by_key(|instruction| instruction.scope).unwrap();
    assert!(deepest.scope > 1500);
    let frames = binary.source_frames(&[deepest.address]).unwrap().remove(0);
    assert_eq!(frames.iter().map(|frame| frame.place()).collect::<Vec<_>>(), [Some("deep.c:1".to_owned())]);
}
