//! What an installation is made of: the package, the lone program, completions and manual pages.

use crate::support::{BY_LINE, Case};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Building the archive again would take minutes, so it is only compared with what was built.
#[test]
fn the_package_is_small_and_has_all_sources() {
    let case = Case::new(BY_LINE);
    case.run(&format!(
        "cargo package --quiet --locked --no-verify --allow-dirty --manifest-path '{ROOT}/Cargo.toml' --target-dir out
         tar xf out/package/profgen-*.crate
         diff -r profgen-*/src '{ROOT}/src'
         cargo metadata --locked --format-version 1 --filter-platform host-tuple --manifest-path profgen-*/Cargo.toml > /dev/null
         mv out/package/profgen-*.crate archive"
    ));
    assert!(case.read("archive").len() < 10_000_000);
}

#[test]
fn the_program_runs_alone_with_an_empty_path() {
    let case = Case::new(BY_LINE);
    case.run(
        "cp \"$(command -v profgen)\" alone
         env -i PATH= ./alone --binary app --perf perf.data -o alone.prof
         profgen --binary app --perf perf.data
         cmp app.prof alone.prof",
    );
}

#[test]
fn bash_completes_commands_options_and_values() {
    let case = Case::new(BY_LINE);
    for (words, expected) in
        [("outl", "outline"), ("--use-md", "--use-md5"), ("--format g", "gcc"), ("graph --fu", "--function")]
    {
        let offered = case.run(&format!(
            "source <(profgen completions bash)
             COMP_WORDS=(profgen {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _profgen profgen \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"
             echo \"${{COMPREPLY[*]}}\""
        ));
        assert_eq!(offered.trim(), expected);
    }
    case.run("for shell in zsh fish; do profgen completions $shell | head -c 1; done");
}

#[test]
fn the_manual_has_every_option() {
    let case = Case::new(BY_LINE);
    case.run("profgen man pages/man1");
    for (page, help) in [("profgen", "--help-all"), ("profgen-outline", "outline --help")] {
        let (page, help) = (case.run(&format!("cat pages/man1/{page}.1")), case.run(&format!("profgen {help}")));
        let options: Vec<_> =
            help.lines().filter_map(|line| line.strip_prefix("      --")?.split([' ', '[']).next()).collect();
        assert!(options.len() > 5);
        for option in options {
            assert!(page.contains(&format!("--{option}").replace('-', "\\-")), "no --{option} in: {page}");
        }
    }
    case.assert_error("profgen man app/pages", &["app/pages", "another directory"]);
}

#[test]
fn help_is_a_command_too() {
    let case = Case::new(BY_LINE);
    assert_eq!(case.run("profgen help diff"), case.run("profgen diff --help"));
    assert!(case.run("profgen --help-all").contains("--perfdata"));
    assert_eq!(case.run("profgen help"), case.run("profgen --help-all"));
}

#[test]
fn each_subcommand_describes_itself_as_the_list_does() {
    let case = Case::new(BY_LINE);
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let help = case.run("profgen --help");
    let list = help.split_once("Commands:\n").unwrap().1.split_once("\n  help ").unwrap().0;
    let names: Vec<_> =
        list.lines().filter_map(|line| line[2..].split(' ').next()).filter(|it| !it.is_empty()).collect();
    assert!(names.len() > 9, "{help}");
    for name in names {
        let own = case.run(&format!("profgen help {name}"));
        let description = words(own.split_once("Usage:").unwrap().0);
        assert!(words(list).contains(&format!("{name} {description}")), "{name}: {description}");
    }
}
