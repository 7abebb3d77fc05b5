//! The recipes of the manual, run as they are written.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{BY_LINE, Case};

const PAGES: [&str; 4] = [
    include_str!("../../docs/recipes.md"),
    include_str!("../../docs/from-llvm-profgen.md"),
    include_str!("../../README.md"),
    include_str!("../../docs/reference/rust.md"),
];
const PROGRAM: &str = include_str!("../../testdata/demo.c");

/// The tools under the names that the pages use. The compilers also tell what they did with the profile.
const TOOLS: &str = r#"
exec >&2
mkdir -p tools
TOOLS=$PWD/tools REAL_PERF=$(command -v perf)
tool() { printf '#!/bin/bash\n%s\n' "$2" > "$TOOLS/$1"; chmod +x "$TOOLS/$1"; }
tool clang 'exec clang-22 -Rpass-analysis=sample-profile "$@"'
tool clang++ 'exec clang++-22 "$@"'
tool llvm-profgen 'exec llvm-profgen-22 "$@"'
tool gcc "exec $(command -v gcc) -fdump-ipa-afdo-details-blocks=afdo.dump \"\$@\""
tool with-ir 'if [[ $* == *--emit=* ]]; then exec "$@" --emit=llvm-ir; fi; exec "$@"'
unset CC RUSTFLAGS CARGO_TARGET_DIR
export REAL_PERF PATH=$TOOLS:$PATH RUSTC_WRAPPER=$TOOLS/with-ir
"#;

/// `app.c`, with static functions, whose names can depend on the directory.
const C_PROJECT: &str = r#"
sed -E "s/: 100;/: $ROUNDS;/; s/^(int compare|void sort)/static &/" "$TOOLS/../demo.c" > app.c
"#;

#[derive(Clone, Copy)]
enum Machine {
    /// Branch records are emulated.
    WithBranches,
    /// The real perf, which is made to refuse `-b` even if this CPU could take it.
    TimerOnly,
}

use Machine::{TimerOnly, WithBranches};

impl Machine {
    /// Sets up `perf`, and the amount of work that gives it enough samples.
    fn setup(self) -> &'static str {
        match self {
            WithBranches => {
                r#"ROUNDS=100; tool perf '[[ $1 = record ]] || exec "$REAL_PERF" "$@"
                                          [[ ${@: -1} = true ]] || exec lbr-record --period 1009 "${@:3}"'"#
            }
            TimerOnly => r#"ROUNDS=2000; tool perf '[[ $2 != -b ]] && exec "$REAL_PERF" "$@"'"#,
        }
    }

    /// Runs `commands` in the new folder `folder`. Returns all that was printed.
    fn run(self, case: &Case, folder: &str, commands: &str) -> String {
        case.messages(&format!("{TOOLS}{}\nmkdir -p {folder}; cd {folder}\n{commands}", self.setup()))
    }
}

fn new_case() -> Case {
    let case = Case::new(BY_LINE);
    case.write("demo.c", PROGRAM);
    case
}

/// The shell blocks under a heading.
fn recipe(heading: &str) -> String {
    let mut sections = PAGES.iter().flat_map(|page| page.split("\n## "));
    let section = sections.find_map(|section| section.strip_prefix(&format!("{heading}\n"))).unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

/// Follows a recipe in `first`. Then follows it in `other/second` with the profile from `first`, as a later CI job would.
/// Returns what was printed each time.
fn follow_twice(machine: Machine, case: &Case, project: &str, recipe: &str) -> [String; 2] {
    let first = machine.run(case, "first", &format!("{project}\n{recipe}"));
    assert_eq!(first.contains("from timer samples"), matches!(machine, TimerOnly), "{first}");
    let borrow = "perf() { :; }; profgen() { cp ../../first/app.prof . || cp ../../first/app.afdo .; }";
    [first, machine.run(case, "other/second", &format!("{project}\n{borrow}\n{recipe}"))]
}

/// Whether the profile from `first` has the names of the program in `other/second`.
fn is_fresh(case: &Case, program: &str) -> Value {
    let check = format!("profgen check first/app.prof --binary other/second/{program} --json || true");
    serde_json::from_str::<Value>(&case.run(&check)).unwrap()["fresh"].take()
}

/// Like many, it gives the compiler absolute paths.
const MAKEFILE: &str =
    r"printf 'app: $(CURDIR)/app.c\n\t$(CC) $(CFLAGS) -c $<\n\t$(CC) $(LDFLAGS) app.o -o app\n' > Makefile";
const CMAKE_LISTS: &str =
    r"printf 'cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app app.c)\n' > CMakeLists.txt";

cases! { with_clang:
    clang_with_branches(WithBranches, "clang", "", "app");
    make_with_branches(WithBranches, "clang with Make", MAKEFILE, "app");
    cmake_with_branches(WithBranches, "clang with CMake", CMAKE_LISTS, "build/app");
}

#[test]
#[ignore = "needs a working `perf record`"]
fn clang_with_a_timer() {
    with_clang(TimerOnly, "clang", "", "app");
}

#[test]
#[ignore = "needs a working `perf record`"]
fn make_with_a_timer() {
    with_clang(TimerOnly, "clang with Make", MAKEFILE, "app");
}

#[test]
#[ignore = "needs a working `perf record`"]
fn cmake_with_a_timer() {
    with_clang(TimerOnly, "clang with CMake", CMAKE_LISTS, "build/app");
}

#[test]
#[ignore = "needs a working `perf record`"]
fn readme() {
    with_clang(TimerOnly, "Optimizing a program", "", "app");
}

fn with_clang(machine: Machine, heading: &str, build_files: &str, program: &str) {
    let case = new_case();
    let [first, second] = follow_twice(machine, &case, &format!("{C_PROJECT}{build_files}"), &recipe(heading));
    let applied = |printed: &str| -> Vec<u64> {
        let remarks = printed.split("remark: Applied ").skip(1);
        remarks.map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect()
    };
    assert!(applied(&first).iter().filter(|&&count| count > 100).count() > 10, "{first}");
    assert_eq!(applied(&first), applied(&second));
    assert_eq!(is_fresh(&case, program), true);
    case.run(&format!("first/{program} 1; other/second/{program} 1"));
}

#[test]
fn without_the_prefix_map_another_directory_makes_the_profile_stale() {
    let case = new_case();
    let recipe = recipe("clang with Make").replace("-ffile-prefix-map=$PWD=.", "");
    follow_twice(WithBranches, &case, &format!("{C_PROJECT}{MAKEFILE}"), &recipe);
    assert_eq!(is_fresh(&case, "app"), false);
}

#[test]
fn gcc_with_branches() {
    with_gcc(WithBranches);
}

#[test]
#[ignore = "needs a working `perf record`"]
fn gcc_with_a_timer() {
    with_gcc(TimerOnly);
}

fn with_gcc(machine: Machine) {
    let case = new_case();
    follow_twice(machine, &case, C_PROJECT, &recipe("GCC"));
    for folder in ["first", "other/second"] {
        let dump = case.run(&format!("{folder}/app 1; cat {folder}/afdo.dump"));
        let is_hot = |rest: &str| {
            rest.split_once(" (auto FDO)").is_some_and(|(count, _)| count.parse::<u64>().is_ok_and(|it| it > 100))
        };
        assert!(dump.split(", count ").filter(|rest| is_hot(rest)).count() > 10, "{dump}");
    }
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
fn main() { println!("{}", (1..'$((ROUNDS * 200))').map(longest).sum::<u64>()); }' > src/main.rs
"#;

#[test]
fn cargo_with_branches() {
    with_cargo(WithBranches);
}

#[test]
#[ignore = "needs a working `perf record`"]
fn cargo_with_a_timer() {
    with_cargo(TimerOnly);
}

#[test]
fn cargo_with_probes() {
    let project = format!("{CARGO_PROJECT}\necho 'fn main() {{}}' > build.rs");
    let [messages, _] = follow_with_cargo(WithBranches, &new_case(), &project, "Pseudo probes");
    assert!(messages.contains("profile by probe"), "{messages}");
}

/// Requires that rustc applies the profile in both crates and in both directories.
fn follow_with_cargo(machine: Machine, case: &Case, project: &str, heading: &str) -> [String; 2] {
    let messages = follow_twice(machine, case, project, &recipe(heading));
    assert_eq!(is_fresh(case, "target/release/app"), true);
    for folder in ["first", "other/second"] {
        let code = case.run(&format!("cat $(grep -l ProfileSummary {folder}/target/release/deps/*.ll)"));
        let entries = code.split("!\"function_entry_count\", i64 ").skip(1);
        let is_hot = |rest: &&str| rest.split([',', '}']).next().unwrap().parse::<i64>().unwrap() > 10;
        assert!(entries.filter(is_hot).count() >= 2, "`steps` and `longest` have counts: {code}");
    }
    messages
}

fn with_cargo(machine: Machine) {
    let case = new_case();
    follow_with_cargo(machine, &case, CARGO_PROJECT, "Cargo");
    let names = |folder: &str| -> BTreeSet<String> {
        let names =
            case.run(&format!("nm -j {folder}/target/release/app | grep -E '7collatz5steps|3app(7longest|4main)'"));
        names.lines().map(str::to_owned).collect()
    };
    assert_eq!(names("first").len(), 3);
    assert_eq!(names("first"), names("other/second"));
    machine.run(&case, "first", "RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_DEBUG=2 cargo build --release");
    assert!(names("first").is_disjoint(&names("other/second")), "another setting gives other names");
}

#[test]
fn from_llvm_profgen() {
    let before = "clang -O2 -g -fdebug-info-for-profiling app.c -o app; perf record -b ./app";
    let after = "cmp <(llvm-profdata-22 show --sample old.prof) <(llvm-profdata-22 show --sample app.prof)";
    let commands = format!("{C_PROJECT}{before}\n{}{after}", recipe("Compare the two once"));
    WithBranches.run(&new_case(), "first", &commands);
}

#[test]
#[ignore = "needs a working `perf record`"]
fn fleet() {
    let before = "clang -O2 -g -fpseudo-probe-for-profiling -fno-omit-frame-pointer app.c -o app
                  perf record -e cpu-clock:u -g -o other.data ./app
                  profgen --binary app --perf other.data --save-counts \"other host's.counts\"
                  ./app 1000000 & PID=$! DURATION=1
                  trap 'kill $PID' EXIT";
    let after = "profgen --binary app --perf perf.data --perf other.data -o whole.prof; cmp app.prof whole.prof";
    TimerOnly.run(&new_case(), "first", &format!("{C_PROJECT}{before}\n{}{after}", recipe("A fleet")));
}

#[test]
fn no_recipe_is_left_out() {
    let tested = include_str!("recipes.rs");
    for section in PAGES.iter().flat_map(|page| page.split("\n## ").skip(1)).filter(|it| it.contains("```sh")) {
        let heading = section.lines().next().unwrap();
        assert!(tested.contains(&format!("\"{heading}\"")), "{heading}");
    }
}
