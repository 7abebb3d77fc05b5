//! The size report as one web page that needs no other file.
//!
//! The page is `page.html` with its style, its scripts and its data, which the scripts turn into elements. Long lists
//! are given column by column, and refer to names by their position.

mod decisions;

use rayon::prelude::*;
use serde::Serialize;

use self::decisions::DecisionColumns;
use super::size::SizeReport;
use super::size::stacks::{NAME_WIDTH, stacks};
use super::size::sums::{Hotness, NameSums, Sums};
use crate::demangle::demangle;
use crate::error;
use crate::job::Report;
use crate::profile::Footprint;
use crate::report::common::names::{label, shorten};

const SCRIPTS: [&str; 8] = [
    include_str!("common.js"),
    include_str!("tables.js"),
    include_str!("overview.js"),
    include_str!("flame.js"),
    include_str!("budgets.js"),
    include_str!("decisions.js"),
    include_str!("functions.js"),
    include_str!("main.js"),
];

/// The page for `report`, whose lists of functions it does not use.
///
/// With [`SizeReport::what_if`] it has the curve of size against counts kept. With the report of a `job` that had
/// [`Job::explain`](crate::job::Job::explain) set, it has the pre-inliner's decisions.
pub fn html(title: &str, report: &SizeReport, job: Option<&Report>) -> error::Result<String> {
    let (footprint, binaries) = (&report.footprint, job.iter().flat_map(|job| &job.binaries));
    let decisions: Vec<_> = binaries.filter_map(|binary| binary.decisions.as_ref()).collect();
    let mut symbols: Vec<_> = footprint.names.ids().map(|name| footprint.names.text(name)).collect();
    let decisions = DecisionColumns::of(&decisions, &mut symbols);
    let (names, stacks) = rayon::join(|| NameColumns::of(&symbols), || StackColumns::of(footprint));
    let data = Data {
        title,
        kind: report.kind(),
        report,
        names,
        stacks,
        decisions,
        functions: FunctionColumns::of(&Sums::of(footprint).names),
    };
    // In a script element only `<` can begin markup, and in JSON it occurs only within strings.
    let data = serde_json::to_string(&data).map_err(std::io::Error::from)?.replace('<', "\\u003c");
    Ok(format!(include_str!("page.html"), style = include_str!("style.css"), script = SCRIPTS.join("\n"), data = data))
}

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    kind: String,
    report: &'a SizeReport,
    names: NameColumns,
    stacks: StackColumns,
    decisions: Option<DecisionColumns>,
    functions: FunctionColumns,
}

#[derive(Serialize)]
struct NameColumns {
    symbols: Vec<String>,
    readable: Vec<String>,
    labels: Vec<String>,
}

impl NameColumns {
    fn of(symbols: &[&[u8]]) -> Self {
        let forms = |symbol: &&[u8]| {
            let name = demangle(symbol);
            (String::from_utf8_lossy(symbol).into_owned(), (shorten(&name, NAME_WIDTH), label(&name)))
        };
        let (symbols, (readable, labels)) = symbols.par_iter().map(forms).unzip();
        Self { symbols, readable, labels }
    }
}

#[derive(Serialize)]
struct StackColumns {
    parents: Vec<usize>,
    names: Vec<usize>,
    counts: Vec<u64>,
    bytes: Vec<u64>,
    peaks: Vec<u64>,
    hotness: Vec<u8>,
}

impl StackColumns {
    fn of(footprint: &Footprint) -> Self {
        let stacks = &stacks(footprint);
        Self {
            parents: column(stacks, |stack| stack.parent),
            names: column(stacks, |stack| stack.name.index()),
            counts: column(stacks, |stack| stack.counts),
            bytes: column(stacks, |stack| stack.bytes),
            peaks: column(stacks, |stack| stack.peak),
            hotness: column(stacks, |stack| Hotness::of(stack.peak, &footprint.thresholds) as u8),
        }
    }
}

/// By name.
#[derive(Serialize)]
struct FunctionColumns {
    counts: Vec<u64>,
    bytes: Vec<u64>,
    cold_bytes: Vec<u64>,
    contexts: Vec<u64>,
    copies: Vec<u64>,
    copy_bytes: Vec<u64>,
}

impl FunctionColumns {
    fn of(sums: &[NameSums]) -> Self {
        Self {
            counts: column(sums, |sums| sums.function.cost.counts),
            bytes: column(sums, |sums| sums.function.cost.bytes),
            cold_bytes: column(sums, |sums| sums.function.cold_bytes),
            contexts: column(sums, |sums| sums.function.cost.contexts),
            copies: column(sums, |sums| sums.inlined.cost.contexts),
            copy_bytes: column(sums, |sums| sums.inlined.cost.bytes),
        }
    }
}

fn column<R, T>(rows: &[R], value: impl Fn(&R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}
