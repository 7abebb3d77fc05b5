//! How much of the sampled code the binary describes, and what it leaves out.

use std::cmp::Reverse;
use std::path::PathBuf;

use foldhash::HashMap;

use super::Portion;
use super::selection::Selection;
use crate::binary::{Code, CodeAddress};
use crate::compiler::Compilers;
use crate::counts::{Counts, Edge};

/// Below this share of described code, a profile would be as good as empty.
const MIN_USABLE_SHARE: f64 = 0.02;

/// How much of the sampled code the binary describes.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// What has no debug info or probes, with its share of the executed bytes, largest first.
    pub gaps: Vec<(Gap, f64)>,
    /// Those that built the described code and will build it again, by executed bytes.
    pub compilers: Compilers,
}

/// Sampled code that has no debug info or probes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gap {
    /// The code of this symbol, which is empty if there is none.
    Symbol(String),
    /// The code described by a `.dwo` file that was not found.
    MissingFile(PathBuf),
}

impl std::fmt::Display for Gap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Symbol(name) if name.is_empty() => write!(formatter, "code without a symbol"),
            Self::Symbol(name) => write!(formatter, "{name}"),
            Self::MissingFile(path) => write!(formatter, "the missing {}", path.display()),
        }
    }
}

impl Coverage {
    pub(super) fn of(code: &Code<'_>, counts: &Counts, selection: &Selection<'_>, portions: &[Portion<'_>]) -> Self {
        let (mut all, mut by_start) = (0.0, Vec::<(CodeAddress, f64, bool)>::new());
        let mut missing: Vec<_> =
            selection.missing.iter().flat_map(|file| file.ranges.iter().map(move |range| (range, file))).collect();
        missing.sort_by_key(|(range, _)| range.start);
        let missing_at = |address| {
            let (range, file) = missing[missing.partition_point(|(range, _)| range.start <= address).checked_sub(1)?];
            range.contains(&address).then_some(file)
        };

        let mut current = CodeAddress(0)..CodeAddress(0);
        for (&edge, &count) in counts.edges.iter().zip(counts.flat()) {
            let Edge::Range { first, last } = edge else { break };
            if !current.contains(&first) {
                current = code.span_at(first).map_or(first..first, |span| code.span_range(span));
                let is_described =
                    selection.function_at(first).is_some_and(|function| !portions[function].points.is_empty());
                by_start.push((first, 0.0, is_described && missing_at(first).is_none()));
            }
            let bytes = count as f64 * f64::from(last.0 - first.0 + 1);
            all += bytes;
            by_start.last_mut().expect("just pushed").1 += bytes;
        }

        let compiler_at = |address| {
            let unit = selection.functions[selection.function_at(address)?].unit;
            unit.map_or(Some(Default::default()), |unit| (!unit.is_precompiled).then_some(unit.compiler))
        };
        let described = by_start.iter().filter(|&&(.., is_described)| is_described);
        let compilers =
            Compilers::weighed(described.filter_map(|&(address, bytes, _)| Some((compiler_at(address)?, bytes))));

        let mut gaps: HashMap<Gap, f64> = HashMap::default();
        for (address, bytes, _) in by_start.into_iter().filter(|&(_, bytes, is_described)| !is_described && bytes > 0.0)
        {
            let symbol =
                || code.span_at(address).and_then(|span| code.symbols.names_at(code.span_range(span).start).next());
            let gap = match missing_at(address) {
                Some(file) => Gap::MissingFile(file.path.clone()),
                None => Gap::Symbol(String::from_utf8_lossy(symbol().unwrap_or_default()).into_owned()),
            };
            *gaps.entry(gap).or_default() += bytes / all;
        }
        let mut gaps: Vec<_> = gaps.into_iter().collect();
        gaps.sort_by_cached_key(|(gap, share)| (Reverse(share.to_bits()), gap.clone()));
        Self { gaps, compilers }
    }

    /// The share of the executed bytes that the profile lacks.
    pub fn undescribed_share(&self) -> f64 {
        self.gaps.iter().fold(0.0, |sum, (_, share)| sum + share)
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.undescribed_share() <= 1.0 - MIN_USABLE_SHARE
    }
}
