//! Prints reports as JSON, or as lines and tables.

use std::io::{self, Write};
use std::iter::once;

use anyhow::Result;
use profgen::report::Listing;
use serde::Serialize;

use super::units::{counted, text_of};

/// Prints `result` as JSON, or as the lines that describe it.
pub fn print<T: Serialize>(json: bool, result: &T, describe: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
    Ok(io::stdout().write_all(render(json, result, describe)?.as_bytes())?)
}

pub fn render<T: Serialize>(json: bool, result: &T, describe: impl FnOnce(&T) -> Vec<String>) -> Result<String> {
    Ok(match json {
        true => serde_json::to_string_pretty(result)? + "\n",
        false => text_of(&describe(result)),
    })
}

/// The alignment of a column, and its minimum width.
#[derive(Clone, Copy)]
pub enum Column {
    Left(usize),
    Right(usize),
}

/// Returns a blank line, the `heading` and the rows. Without rows it returns nothing.
///
/// Columns widen to fit. The last is not padded if it is left-aligned, so that is the place for names of any length.
pub fn table<const N: usize>(
    columns: [Column; N],
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = once(heading.map(str::to_owned)).chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).fold(0, usize::max));
    let cell = |(at, text): (usize, &String)| match columns[at] {
        Column::Left(_) if at == N - 1 => text.clone(),
        Column::Left(least) => format!("{text:<0$}", widths[at].max(least)),
        Column::Right(least) => format!("{text:>0$}", widths[at].max(least)),
    };
    let lines = rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  "));
    if rows.len() > 1 { once(String::new()).chain(lines).collect() } else { Vec::new() }
}

/// Returns no lines if the listing is empty.
pub fn listing<T>(title: &str, noun: &str, listing: &Listing<T>, row: impl Fn(&T) -> String) -> Vec<String> {
    if listing.total == 0 {
        return Vec::new();
    }
    let heading = [String::new(), format!("{title}: {}", counted(listing.total as u64, noun))];
    heading.into_iter().chain(listing.top.iter().map(row)).collect()
}
