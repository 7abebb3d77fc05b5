//! Explains a word that belongs to no option of the main job, which clap takes for a misplaced subcommand.

use std::ffi::OsString;

use anyhow::anyhow;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command};

/// Says what was probably meant, if `error` is about such a word among `words`.
pub fn explain(error: clap::Error, words: &[OsString], command: &Command) -> anyhow::Error {
    let word = error.get(ContextKind::InvalidSubcommand).filter(|_| error.kind() == ErrorKind::ArgumentConflict);
    let Some(word) = word.map(ToString::to_string) else { return error.into() };
    if command.find_subcommand(&word).is_some() {
        return anyhow!("the command `{word}` comes after an option; write `profgen {word}` first");
    }
    let mut before = words.iter().rev().map(|it| it.to_string_lossy()).skip_while(|it| *it != word);
    let option = before.find(|it| it.starts_with('-')).unwrap_or_default();
    let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
    let is_named =
        |it: &&Arg| it.get_long() == Some(name) || it.get_all_aliases().is_some_and(|all| all.contains(&name));
    let remedy = match command.get_arguments().find(is_named) {
        Some(switch) if switch.is_require_equals_set() && ["0", "1", "false", "true"].contains(&&*word) => {
            return anyhow!("`{word}` belongs to no option; write --{name}={word}");
        }
        Some(list) if matches!(list.get_action(), ArgAction::Append) && name != "binary" => {
            format!("repeat --{name} for each value")
        }
        _ => "give each recording with --perf, and each binary with --binary".to_owned(),
    };
    anyhow!("`{word}` belongs to no option; {remedy}, or quote a name that has spaces")
}
