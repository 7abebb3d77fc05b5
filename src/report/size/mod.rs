//! The size report: what the bytes of a profile are spent on, and what it would save to spend fewer.

mod origin;
pub(super) mod stacks;
pub(super) mod sums;
mod what_if;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

pub use self::origin::{Origin, Outcome};
pub use self::stacks::{Weight, folded};
pub use self::sums::Cost;
use self::sums::{NameSums, Sum, Sums};
pub use self::what_if::Alternative;
use crate::demangle::demangle;
use crate::error::{self, ReportError};
use crate::job::Report;
use crate::profile::{self, Figures, Footprint, Format, NameId, Names, Section, TreeKind};
use crate::report::common::kind::kind;
use crate::report::common::names::namespace;
use crate::storage::Storage;

/// Each depth up to this one has a row of its own. Further rows cover twice as many each.
const SINGLE_DEPTHS: u32 = 4;

/// How much a report holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// List only so many functions and inlinees. Making their names readable takes most of the time.
    pub top: Option<usize>,
    /// Fill [`SizeReport::what_if`], which encodes the profile a dozen times.
    pub what_if: bool,
}

/// `sections` add up to `file_bytes`. So does each of `hotness`, `depths`, `namespaces` and `functions` with
/// `other_functions`, together with `overhead_bytes`.
#[derive(Clone, Debug, Serialize)]
pub struct SizeReport {
    pub file_bytes: u64,
    /// `extbinary`, `binary` or `text`.
    pub format: &'static str,
    pub compressed: bool,
    pub md5_names: bool,
    pub probes: bool,
    pub preinlined: bool,
    /// Contexts are inlinees. Otherwise each is a profile of its own, as in `[main:1 @ work]`.
    pub nested: bool,
    pub figures: Figures,
    /// The length that `functions` has without [`Options::top`].
    pub function_count: usize,
    /// The same as [`Figures::contexts`].
    pub context_count: u64,
    /// The sum of all [`Cost::totals`].
    #[serde(rename = "samples")]
    pub totals: u64,
    pub hot_threshold: u64,
    pub cold_threshold: u64,
    /// What belongs to no function: the header, the summary, the symbol list and the lengths of tables.
    pub overhead_bytes: u64,
    /// Of code that is cold or never ran.
    pub cold_bytes: u64,
    pub cold_share: f64,
    pub sections: Vec<Section>,
    pub hotness: Vec<Group>,
    /// A top-level function has depth 1.
    pub depths: Vec<Group>,
    /// Each context counts for its own function's namespace, wherever it is inlined. The largest are first.
    pub namespaces: Vec<Group>,
    /// Top-level functions with their inlinees, or with all their un-nested contexts. The largest are first.
    pub functions: Vec<Function>,
    /// Those that [`Options::top`] leaves out.
    pub other_functions: Cost,
    /// Functions by what their inlined copies cost, without the inlinees of those. The largest are first.
    pub inlinees: Vec<Function>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_if: Option<Vec<Alternative>>,
    /// Only from [`report_on_job`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binaries: Option<Vec<Origin>>,
    #[serde(skip)]
    pub(super) footprint: Footprint,
}

/// One row of a table.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub cost: Cost,
}

/// What one function costs.
#[derive(Clone, Debug, Serialize)]
pub struct Function {
    /// Demangled.
    pub name: String,
    pub symbol: String,
    #[serde(flatten)]
    pub cost: Cost,
    pub cold_bytes: u64,
}

/// The report on the profile at `path`, which may have any of LLVM's formats.
pub fn report(path: &Path, options: &Options) -> error::Result<SizeReport> {
    let storage = Storage::default();
    let read = || SizeReport::of(storage.read_argument(path)?, options);
    let report = read();
    storage.require_unchanged()?;
    Ok(report.with_context(|| format!("cannot read the profile {}", path.display()))?)
}

/// The report on a profile that `job` made and that was encoded as `bytes`, with how it came about.
pub fn report_on_job(bytes: &[u8], job: &Report, options: &Options) -> error::Result<SizeReport> {
    let report = SizeReport::of(bytes, options)?;
    Ok(SizeReport { binaries: Some(Origin::all(job, &report)), ..report })
}

impl SizeReport {
    fn of(bytes: &[u8], options: &Options) -> Result<Self> {
        let footprint = profile::measure(bytes)?;
        ensure!(footprint.parts.len() > 1, ReportError::NoFunctions);
        let sums = Sums::of(&footprint);
        let [hot, warm, mut cold, never_ran] = sums.hotness;
        let hotness = [("hot", hot), ("warm", warm), ("cold", cold), ("never ran", never_ran)];
        cold += never_ran;
        let whole: Cost = sums.hotness.into_iter().sum();
        let largest = |pick| largest(&footprint.names, &sums.names, pick, options.top);
        let (namespaces, (functions, inlinees)) = rayon::join(
            || namespaces(&footprint.names, &sums.names),
            || (largest(|sums| sums.function), largest(|sums| sums.inlined)),
        );
        let file_bytes = bytes.len() as u64;
        Ok(Self {
            file_bytes,
            format: match footprint.format {
                Format::Text => "text",
                Format::Binary => "binary",
                Format::Gcc(_) => "gcc",
                Format::ExtBinary => "extbinary",
            },
            compressed: footprint.sections.iter().any(|section| section.uncompressed_bytes.is_some()),
            md5_names: footprint.names.hashed().is_some(),
            probes: footprint.traits.probes,
            preinlined: footprint.traits.preinlined,
            nested: footprint.tree_kind == TreeKind::Nested,
            function_count: sums.names.iter().filter(|sums| sums.function.is_listed()).count(),
            context_count: whole.contexts,
            figures: footprint.figures,
            totals: whole.totals,
            hot_threshold: footprint.thresholds.hot,
            cold_threshold: footprint.thresholds.cold,
            overhead_bytes: footprint.parts[0].bytes,
            cold_bytes: cold.bytes,
            cold_share: cold.bytes as f64 / file_bytes as f64,
            sections: footprint.sections.clone(),
            hotness: hotness.map(|(name, cost)| Group { name: name.to_owned(), cost }).to_vec(),
            depths: depths(&sums.depths),
            namespaces,
            other_functions: whole.without(functions.iter().map(|function| function.cost).sum()),
            functions,
            inlinees,
            what_if: options.what_if.then(|| what_if::alternatives(bytes)).transpose()?,
            binaries: None,
            footprint,
        })
    }

    /// Such as `by probe, pre-inlined, extbinary, compressed`.
    pub fn kind(&self) -> String {
        let compressed = if self.compressed { ", compressed" } else { "" };
        let names = if self.md5_names { ", MD5 names" } else { "" };
        format!("{}, {}{compressed}{names}", kind(self.footprint.tree_kind, self.footprint.traits), self.format)
    }
}

fn largest(names: &Names, sums: &[NameSums], pick: fn(&NameSums) -> Sum, top: Option<usize>) -> Vec<Function> {
    let listed = names.ids().zip(sums.iter().map(pick)).filter(|(_, sum)| sum.is_listed());
    let mut order: Vec<_> = listed.map(|(name, sum)| (Reverse(sum.cost.bytes), name)).collect();
    if let Some(top) = top.filter(|&top| top < order.len()) {
        order.select_nth_unstable(top);
        order.truncate(top);
    }
    order.sort_unstable();
    let function = |(_, name): (_, NameId)| {
        let Sum { cost, cold_bytes } = pick(&sums[name.index()]);
        let symbol = String::from_utf8_lossy(names.text(name)).into_owned();
        Function { name: demangle(names.text(name)).into_owned(), symbol, cost, cold_bytes }
    };
    order.into_par_iter().map(function).collect()
}

fn namespaces(names: &Names, sums: &[NameSums]) -> Vec<Group> {
    let mut costs: HashMap<Cow<str>, Cost> = HashMap::default();
    for (name, sums) in names.ids().zip(sums).filter(|(_, sums)| !sums.own.is_empty()) {
        let namespace = if names.hashed().is_some() { "(hashed)".into() } else { namespace(names.text(name)) };
        *costs.entry(namespace).or_default() += sums.own;
    }
    let mut groups: Vec<_> = costs.into_iter().map(|(name, cost)| Group { name: name.into_owned(), cost }).collect();
    groups.sort_unstable_by(|a, b| b.cost.bytes.cmp(&a.cost.bytes).then_with(|| a.name.cmp(&b.name)));
    groups
}

fn depths(costs: &[Cost]) -> Vec<Group> {
    let costs: Vec<_> = (1u32..).zip(costs).collect();
    let row = |depth: u32| if depth <= SINGLE_DEPTHS { depth } else { depth.next_power_of_two() };
    let group = |run: &[(u32, &Cost)]| {
        let (first, last, cost) = (run[0].0, run[run.len() - 1].0, run.iter().map(|depth| *depth.1).sum());
        Group { name: if first == last { first.to_string() } else { format!("{first}-{last}") }, cost }
    };
    costs.chunk_by(|a, b| row(a.0) == row(b.0)).map(group).collect()
}
