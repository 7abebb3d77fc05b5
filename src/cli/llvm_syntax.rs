//! Rewrites LLVM's ways of spelling arguments into those that clap reads.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;

/// The limit that stops an argument file from including itself without end.
const MAX_RESPONSE_FILES: usize = 1000;

/// llvm-profgen accepts the compiler's options too, without effect. Scripts that share flags pass these.
const IGNORED_PREFIXES: [&str; 4] = ["sample-profile-", "profile-", "print-options", "print-all-options"];

/// Scripts pass these empty when they have no such file.
const OPTIONAL_FILES: [&str; 3] = ["debug-binary", "dwp", "data-access-perftrace"];

/// A command line that clap can read.
pub struct Normalized {
    pub words: Vec<OsString>,
    /// The options that were taken out.
    pub ignored: Vec<String>,
    /// The argument files that were named with `@`.
    pub argument_files: Vec<PathBuf>,
}

/// Expands `@file`, doubles the dash of `-name`, and takes out the options to ignore.
pub fn normalize(words: impl Iterator<Item = OsString>, command: &clap::Command) -> Result<Normalized> {
    let names = command
        .get_arguments()
        .flat_map(|argument| argument.get_long().into_iter().chain(argument.get_all_aliases().into_iter().flatten()));
    let names: Vec<_> = names.chain(["version"]).collect();
    let (mut kept, mut ignored) = (Vec::new(), Vec::new());
    let (words, argument_files) = expand_files(words.collect())?;
    let mut words = words.into_iter().peekable();
    kept.extend(words.next());
    while let Some(word) = words.next() {
        let option = word.as_bytes().strip_prefix(b"--").or(word.as_bytes().strip_prefix(b"-")).unwrap_or_default();
        let name = option.split_once_str("=").map_or(option, |(name, _)| name).to_str_lossy();
        let is_empty = option.split_once_str("=").is_some_and(|(_, value)| value.is_empty());
        if OPTIONAL_FILES.contains(&&*name)
            && (is_empty || (!option.contains(&b'=') && words.next_if(|next| next.is_empty()).is_some()))
        {
            continue;
        }
        if is_empty && command.get_arguments().any(|argument| is_switch(argument, &name)) {
            kept.push(format!("--{name}").into());
        } else if names.contains(&&*name) && word != "-o" {
            kept.push(OsString::from_vec([b"--", option].concat()));
        } else if IGNORED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            // The main job has no positional arguments, so a plain word after it is its value.
            words.next_if(|next| !option.contains(&b'=') && !next.as_bytes().starts_with(b"-"));
            ignored.push(format!("--{name}"));
        } else {
            kept.push(word);
        }
    }
    put_subcommand_first(&mut kept, command);
    if let (Some(subcommand), Some(option)) =
        (kept.get(1).and_then(|word| command.find_subcommand(word)), ignored.first())
    {
        // If this option were ignored, an input that follows it might be dropped too.
        bail!("{option} is not an option of `profgen {}`; check its spelling, or leave it out", subcommand.get_name());
    }
    Ok(Normalized { words: kept, ignored, argument_files })
}

/// clap looks for no subcommand after an option, even one that all commands take.
fn put_subcommand_first(words: &mut [OsString], command: &clap::Command) {
    let position = match words.get(1).map(|word| word.as_bytes()) {
        Some(b"-j" | b"--jobs") => 3,
        Some(word) if word.starts_with(b"-j") || word.starts_with(b"--jobs=") => 2,
        _ => return,
    };
    if words.get(position).is_some_and(|word| command.find_subcommand(word).is_some()) {
        words[1..=position].rotate_right(1);
    }
}

fn is_switch(argument: &clap::Arg, name: &str) -> bool {
    argument.get_long() == Some(name) && argument.is_require_equals_set()
}

fn expand_files(mut pending: Vec<OsString>) -> Result<(Vec<OsString>, Vec<PathBuf>)> {
    let (mut words, mut files) = (Vec::new(), Vec::new());
    pending.reverse();
    while let Some(word) = pending.pop() {
        let Some(path) = word.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path))) else {
            words.push(word);
            continue;
        };
        let name = path.display();
        files.push(path.to_owned());
        ensure!(files.len() <= MAX_RESPONSE_FILES, "the argument file {name} includes itself; take that line out");
        let text = std::fs::read(path)
            .map_err(|error| anyhow!("cannot read the argument file {name}: {error}; check the path"))?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).replace("\r\n", "\n");
        let found = shlex::bytes::split(&text)
            .with_context(|| format!("the argument file {name} has an unclosed quote; close it"))?;
        pending.extend(found.into_iter().rev().map(OsString::from_vec));
    }
    Ok((words, files))
}
