//! Numbers and paths as messages show them.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use indicatif::HumanCount as Count;
pub use profgen::report::printable;

/// Formats a number with separators, as in `2,048`.
pub fn number(count: u64) -> String {
    Count(count).to_string()
}

/// A count with its noun: `1 sample`, `2,048 samples`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

pub fn percent(part: u64, whole: u64) -> String {
    share(part as f64 / whole.max(1) as f64)
}

/// A number from 0 to 1 as a percentage.
pub fn share(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Like [`share`], but never rounds up to 100%, which would hide a loss.
pub fn kept_share(kept: f64) -> String {
    share(if kept < 1.0 { kept.min(0.999) } else { 1.0 })
}

/// The advice to raise the samples by `factor`. It rounds up, so that following it is enough.
pub fn times_as_many(factor: f64) -> String {
    format!("record at least {:.1} times as many samples", (10.0 * factor).ceil() / 10.0)
}

/// A path as one word of a shell command, in printable characters.
pub fn quoted(path: &Path) -> String {
    let bytes = match path.as_os_str().as_bytes() {
        // Without the prefix, the path would be taken for an option or an argument file.
        bytes @ ([b'-', _, ..] | [b'@', ..]) => [b"./", bytes].concat(),
        bytes => bytes.to_vec(),
    };
    match str::from_utf8(&bytes).ok().filter(|text| !text.contains(char::is_control)) {
        Some(text) => shlex::try_quote(text).unwrap_or_default().into_owned(),
        None => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// An input as messages name it.
pub fn input_name(path: &Path) -> Cow<'_, str> {
    if path == "-" { "standard input".into() } else { path.to_string_lossy() }
}

/// An output as messages name it.
pub fn output_name(path: &Path) -> Cow<'_, str> {
    if path == "-" { "standard output".into() } else { path.to_string_lossy() }
}

/// Joins `lines`, each made [`printable`].
pub fn text_of(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}
