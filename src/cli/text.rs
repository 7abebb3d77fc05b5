//! What reports are printed with.

use std::io::{self, Write};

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

/// Nothing if the listing is empty.
pub fn listing<T>(title: &str, noun: &str, listing: &Listing<T>, row: impl Fn(&T) -> String) -> Vec<String> {
    if listing.total == 0 {
        return Vec::new();
    }
    let heading = [String::new(), format!("{title}: {}", counted(listing.total as u64, noun))];
    heading.into_iter().chain(listing.top.iter().map(row)).collect()
}
