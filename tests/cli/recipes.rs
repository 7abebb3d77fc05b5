//! The commands of `docs/recipes.md`, run as they are written.

use std::collections::BTreeSet;

use crate::support::{BY_LINE, Case};

const PAGE: &str = include_str!("../../docs/recipes.md");
const PROGRAM: &str = include_str!("../../testdata/demo.c");

/// The tools under the names that the page uses. The compilers also tell what they did with the profile, and `perf`
/// keeps the program that it recorded and emulates branch records.
const TOOLS: &str = r#"
mkdir -p tools project
tool() { printf '#!/bin/bash\n%s\n' "$2" > "tools/$1"; chmod +x "tools/$1"; }
tool clang 'exec clang-22 -Rpass-analysis=sample-profile "$@"'
tool clang++ 'exec clang++-22 "$@"'
tool llvm-profgen 'exec llvm-profgen-22 "$@"'
tool gcc "exec $(command -v gcc) -fdump-ipa-afdo-details-blocks=afdo.dump \"\$@\""
tool with-ir 'if [[ $* == *--emit=* ]]; then exec "$@" --emit=llvm-ir; fi; exec "$@"'
tool perf 'if [ "$1 $2" = "record -b" ]; then cp "${@: -1}" recorded; exec lbr-record --period 1009 "${@:3}"; fi
           exec '"$(command -v perf)"' "$@"'
unset CC RUSTFLAGS CARGO_TARGET_DIR
export PATH=$PWD/tools:$PATH RUSTC_WRAPPER=$PWD/tools/with-ir
cd project
"#;

/// The shell blocks under a heading.
fn recipe(heading: &str) -> String {
    let section = PAGE.split("\n## ").find_map(|section| section.strip_prefix(&format!("{heading}\n"))).unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

/// Runs a recipe between `before` and `after`, in a folder that has `app.c`. Returns all that was printed.
fn follow(heading: &str, before: &str, after: &str) -> (Case, String) {
    let case = Case::new(BY_LINE);
    case.write("demo.c", PROGRAM);
    let printed = case.messages(&format!("exec >&2\n{TOOLS}cp ../demo.c app.c\n{before}\n{}{after}", recipe(heading)));
    (case, printed)
}

cases! { with_clang:
    make("clang with Make", "echo 'app: app.o' > Makefile", "./app");
    cmake(
        "clang with CMake",
        "printf 'cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app app.c)\n' > CMakeLists.txt",
        "build/app",
    );
}

#[test]
#[ignore = "needs a working `perf record`"]
fn cloud_vm() {
    with_clang("A cloud VM without branch records", "sed -i 's/: 100;/: 2000;/' app.c", "./app");
}

fn with_clang(heading: &str, before: &str, program: &str) {
    let (_, printed) = follow(heading, before, &format!("{program} 1"));
    let counts =
        printed.split("remark: Applied ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap());
    assert!(counts.filter(|&count| count > 100).count() > 10, "{printed}");
}

#[test]
fn gcc() {
    let (case, _) = follow("GCC", "", "./app 1");
    let dump = case.run("cat project/afdo.dump");
    let is_hot = |rest: &str| {
        rest.split_once(" (auto FDO)").is_some_and(|(count, _)| count.parse::<u64>().is_ok_and(|it| it > 100))
    };
    assert!(dump.split(", count ").filter(|rest| is_hot(rest)).count() > 10, "{dump}");
}

const CARGO_PROJECT: &str = r#"
cargo init --quiet --vcs none --name app
cargo new --quiet --vcs none --lib collatz
cargo add --quiet --offline --path collatz
echo '#[inline(never)] pub fn steps(mut n: u64) -> u64 {
  let mut steps = 0;
  while n > 1 { n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 }; steps += 1; }
  steps
}' > collatz/src/lib.rs
echo '#[inline(never)] fn longest(from: u64) -> u64 { (from..from + 4).map(collatz::steps).max().unwrap() }
fn main() { println!("{}", (1..20_000).map(longest).sum::<u64>()); }' > src/main.rs
"#;

#[test]
fn cargo() {
    let after = "cp target/release/app rebuilt; cat $(grep -l ProfileSummary target/release/deps/*.ll) > code.ll
                 CARGO_PROFILE_RELEASE_DEBUG=2 cargo build --release";
    let (case, _) = follow("Cargo", CARGO_PROJECT, after);
    let names = |binary: &str| -> BTreeSet<String> {
        let names = case.run(&format!("nm -j project/{binary} | grep -E '7collatz5steps|3app(7longest|4main)'"));
        names.lines().map(str::to_owned).collect()
    };
    assert_eq!(names("recorded").len(), 3);
    assert_eq!(names("recorded"), names("rebuilt"));
    assert!(names("recorded").is_disjoint(&names("target/release/app")), "another setting gives other names");

    let code = case.run("cat project/code.ll");
    let entries = code.split("!\"function_entry_count\", i64 ").skip(1);
    let is_hot = |rest: &&str| rest.split([',', '}']).next().unwrap().parse::<i64>().unwrap() > 10;
    assert!(entries.filter(is_hot).count() >= 2, "`steps` and `longest` have counts: {code}");
}

#[test]
fn from_llvm_profgen() {
    let before = "clang -O2 -g -fdebug-info-for-profiling app.c -o app; perf record -b ./app";
    follow(
        "Moving from llvm-profgen",
        before,
        "cmp <(llvm-profdata-22 show --sample old.prof) <(llvm-profdata-22 show --sample app.prof)",
    );
}

#[test]
#[ignore = "needs a working `perf record`"]
fn fleet() {
    let before = "clang -O2 -g -fpseudo-probe-for-profiling -fno-omit-frame-pointer app.c -o app
                  perf record -e cpu-clock:u -g -o other.data ./app 2000
                  profgen --binary app --perf other.data --save-counts \"other host's.counts\"
                  ./app 1000000 & PID=$! DURATION=1
                  trap 'kill $PID' EXIT";
    let after = "profgen --binary app --perf perf.data --perf other.data -o whole.prof; cmp app.prof whole.prof";
    follow("A fleet", before, after);
}

#[test]
fn no_recipe_is_left_out() {
    let tested = include_str!("recipes.rs");
    for section in PAGE.split("\n## ").filter(|section| section.contains("```")) {
        let heading = section.lines().next().unwrap();
        assert!(tested.contains(&format!("\"{heading}\"")), "{heading}");
    }
}
