//! The code map: what the sampled code stands for in the source.
//!
//! Lines and probes meet here. Either gives *count points*, the places where executions are counted, each in a *scope*, which is
//! a function or one inlined copy of it.

mod assemble;
mod bound;
mod bounds;
mod by_line;
mod by_probe;
mod call_sites;
mod calls;
mod coverage;
mod facts;
mod for_gcc;
mod gcc_bounds;
mod gcc_lines;
mod inlinable;
mod points;
mod representative;
mod selection;
mod sizes;

use std::ops::Range;

use anyhow::Result;
use foldhash::HashSet;

pub use bound::Bound;
pub use bounds::{Bounds, bounds_in_code};
pub use call_sites::call_sites;
pub use calls::CallSite;
pub use coverage::{Coverage, Gap};
pub use facts::{WantedFacts, facts_of_counts, facts_of_flat_profile, facts_of_profile, facts_of_symbols};
pub use gcc_bounds::names_for_gcc;
pub use points::{CodeMark, FunctionPoints, MarkedScope, points_of};
pub use selection::function_names;

use super::discriminator::Keying;
use super::{CompilerFamily, Input, Instance, Options, Purpose, Stacks};
use crate::binary::{Binary, Code, CodeAddress, Detail};
use crate::collections::Groups;
use crate::compiler::gcc;
use crate::profile::{Frame, Location, NameId, Names, TreeKind};
use assemble::Assembled;
use inlinable::Inlinable;
use selection::Selection;

/// Past this, lines are tried, and taken if they describe over twice as much.
const MAX_SHARE_WITHOUT_PROBES: f64 = 0.5;

pub struct CodeMap {
    pub by_probe: bool,
    pub(super) flow_sensitive: bool,
    pub coverage: Coverage,
    /// The sizes of the functions in each place that they were inlined. Empty for a flat profile.
    sizes: Vec<Instance>,
    pub(super) purpose: Purpose,
    pub(super) inlinable: Inlinable,
    /// The functions that the source may call by another name.
    aliased: HashSet<NameId>,
    pub(super) names: Names,
    /// The ids of the names in the input's named contexts, in order.
    pub(super) input_names: Vec<NameId>,
    /// By vtable load of the input: its instruction, and the vtable.
    pub(super) vtables: Vec<(CodeAddress, NameId)>,
    /// Those of one function are adjacent, in preorder.
    pub(super) scopes: Vec<Scope>,
    /// By scope: a number for the copy of a function that it lies in, or [`Self::PART`]. The lines of copies add up.
    pub(super) copies: Vec<u32>,
    /// By scope, the locations of all its probes or lines. Empty if contexts get no zeros.
    pub(super) zero_sets: Groups<Location>,
    /// With probes: by name.
    pub(super) checksums: Vec<u64>,
    /// In address order.
    pub(super) points: Vec<CountPoint>,
    /// By point.
    pub(super) addresses: Vec<CodeAddress>,
    /// In address order.
    pub(super) extents: Vec<Extent>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Scope<Name = NameId> {
    pub name: Name,
    /// The scope that it was inlined into, and where.
    pub parent: Option<u32>,
    pub site: Location,
    pub is_inlined: bool,
    /// It or an ancestor was inlined at an unknown site, so its callers are unknown too.
    pub is_detached: bool,
    /// The function whose code it lies in.
    pub host: Name,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CountPoint {
    pub scope: u32,
    pub location: Location,
    pub kind: PointKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PointKind {
    Instruction {
        bytes: u8,
        duplication_factor: u16,
        /// It stands for its line; see [`representative`].
        is_representative: bool,
    },
    /// The block probe with index 1.
    EntryProbe,
    BlockProbe,
    CallProbe,
}

/// One contiguous part of a function's code.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    pub range: Range<CodeAddress>,
    pub function: NameId,
    /// The name for a call to its first instruction; `None` if calls do not enter here.
    pub callee: Option<NameId>,
    /// Whether a range of this function ran, so that its other points are known not to have.
    pub is_executed: bool,
    pub points: Range<u32>,
}

/// One function's share of the map, with its names still borrowed.
#[derive(Default)]
struct Portion<'a> {
    scopes: Vec<Scope<&'a [u8]>>,
    /// In address order.
    points: Vec<(CodeAddress, CountPoint)>,
    /// By scope, or empty.
    zero_sets: Groups<Location>,
    checksums: Vec<u64>,
    callee: Option<&'a [u8]>,
}

pub(super) fn build<'a>(
    binary: &Binary<'a>,
    input: &Input<'a>,
    options: &Options,
    purpose: Purpose,
) -> Result<CodeMap> {
    let mut with_probes = None;
    if let Some(section) =
        binary.probe_section()?.filter(|_| !options.ignore_probes && options.compiler_family == CompilerFamily::Llvm)
    {
        let map = build_with(binary, input, options, purpose, Some(section))?;
        if map.coverage.undescribed_share() <= MAX_SHARE_WITHOUT_PROBES {
            return Ok(map);
        }
        // Only some library was built with probes.
        with_probes = Some(map);
    }
    let map = build_with(binary, input, options, purpose, None)?;
    let has_most =
        |probes: &CodeMap| 2.0 * (1.0 - probes.coverage.undescribed_share()) >= 1.0 - map.coverage.undescribed_share();
    Ok(with_probes.filter(has_most).unwrap_or(map))
}

fn build_with<'a>(
    binary: &Binary<'a>,
    input: &Input<'a>,
    options: &Options,
    purpose: Purpose,
    probes: Option<crate::binary::ProbeSection<'a>>,
) -> Result<CodeMap> {
    let has_contexts = input.tree_kind(options) == TreeKind::Contexts;
    let detail = match (probes, has_contexts) {
        (None, _) => Detail::Lines,
        (Some(_), true) => Detail::Scopes,
        (Some(_), false) => Detail::Ranges,
    };
    let from_symbols = probes.is_some() && options.functions_from_symbols;
    let ((selection, keying), records) = rayon::join(
        || {
            (
                Selection::of_counts(binary, input, options, detail, from_symbols),
                Keying::of(binary, options.duplication_factors),
            )
        },
        || probes.map(|section| section.records()).transpose(),
    );
    let (selection, records) = (selection?, records?);
    let probes = probes.zip(records.as_deref());
    let (portions, sizes) = rayon::join(
        || match probes {
            Some((section, records)) => by_probe::portions(&binary.code, &selection, section, records),
            None if let CompilerFamily::Gcc(chosen) = options.compiler_family => {
                Ok(for_gcc::portions(binary, &input.counts, &selection, chosen))
            }
            None => Ok(by_line::portions(&selection, keying)),
        },
        || if has_contexts { sizes::instances(&binary.code, &selection, keying, probes) } else { Vec::new() },
    );

    let mut input_names: Vec<_> = match &input.stacks {
        Stacks::Calls { .. } => Vec::new(),
        Stacks::Named(contexts) => contexts.iter().flatten().map(|&(_, name)| name).collect(),
    };
    let first_vtable = input_names.len();
    input_names.extend(input.vtable_loads.iter().map(|load| load.vtable));
    let (mut portions, by_probe) = (portions?, probes.is_some());
    if lines_add_up(purpose, by_probe) {
        by_line::add_zero_sets(&mut portions);
    }
    let (assembled, coverage) = rayon::join(
        || assemble::assemble(&selection, &portions, &input_names),
        || Coverage::of(&binary.code, &input.counts, &selection, &portions),
    );
    let Assembled { names, mut input_names, scopes, zero_sets, checksums, points, addresses, extents } = assembled;
    let vtables =
        input.vtable_loads.iter().map(|load| load.instruction).zip(input_names.drain(first_vtable..)).collect();
    let inlinable = match purpose {
        Purpose::AsSampled => Inlinable::default(),
        Purpose::Preinliner | Purpose::FollowsCompiler => Inlinable::of(&binary.code, &selection.functions, &names),
    };
    let aliased = match options.compiler_family == CompilerFamily::Llvm
        && coverage.compilers.notable().any(|it| !it.is_rustc())
    {
        true => calls::aliased(&binary.code, &names, &selection.discarded),
        false => HashSet::default(),
    };
    let mut map = CodeMap {
        by_probe,
        flow_sensitive: keying.flow_sensitive,
        coverage,
        sizes,
        purpose,
        inlinable,
        aliased,
        names,
        input_names,
        vtables,
        scopes,
        copies: copies(&binary.code, &selection, &portions),
        zero_sets,
        checksums,
        points,
        addresses,
        extents,
    };
    if map.lines_add_up() {
        representative::choose_representatives(&binary.code, &mut map, &input.counts);
    }
    Ok(map)
}

fn copies(code: &Code<'_>, selection: &Selection<'_>, portions: &[Portion<'_>]) -> Vec<u32> {
    let copies = (0..).zip(&selection.functions).zip(portions).flat_map(|((number, function), portion)| {
        let is_part = function.is_coroutine_part || code.symbols.names_at(function.ranges[0].start).any(gcc::is_part);
        std::iter::repeat_n(if is_part { CodeMap::PART } else { number }, portion.scopes.len())
    });
    copies.collect()
}

fn lines_add_up(purpose: Purpose, by_probe: bool) -> bool {
    purpose == Purpose::FollowsCompiler && !by_probe
}

impl CodeMap {
    /// In [`Self::copies`]: code that was split off a function. One execution of a line may pass through both.
    pub(super) const PART: u32 = u32::MAX;

    /// Whether contexts by line add up to what a flat profile says: lines that did not run have a zero, each line is
    /// counted by one instruction, and only an inlined call is inferred from its callee's counts. llvm-profgen's do not.
    #[inline]
    pub(super) fn lines_add_up(&self) -> bool {
        lines_add_up(self.purpose, self.by_probe)
    }

    /// Whether these are contexts by line that will be pre-inlined.
    pub(super) fn will_nest_lines(&self) -> bool {
        self.purpose != Purpose::AsSampled && !self.by_probe
    }

    /// The points of the instructions from `first` to `last`.
    pub(super) fn points_in(&self, first: CodeAddress, last: CodeAddress) -> Range<u32> {
        let start = self.addresses.partition_point(|&address| address < first);
        start as u32..(start + self.addresses[start..].iter().take_while(|&&address| address <= last).count()) as u32
    }

    /// The point that stands for a call or branch at `address`: its instruction, or its call probe.
    pub(super) fn call_point(&self, address: CodeAddress) -> Option<u32> {
        let is_call = |kind| matches!(kind, PointKind::Instruction { .. } | PointKind::CallProbe);
        self.points_in(address, address).find(|&point| is_call(self.points[point as usize].kind))
    }

    /// Where a context names the call at `point`. A call probe goes by its index alone.
    #[inline]
    pub(super) fn site_of(&self, point: CountPoint) -> Location {
        if self.by_probe { Location { discriminator: 0, ..point.location } } else { point.location }
    }

    fn call_site(&self, point: u32) -> CallSite {
        let point = self.points[point as usize];
        (self.scopes[point.scope as usize].name, self.site_of(point))
    }

    /// Each with its caller.
    pub(super) fn inlined_calls(&self) -> HashSet<(NameId, Frame)> {
        let call = |&Scope { name, site, parent, .. }| Some((self.scopes[parent? as usize].name, Frame { site, name }));
        self.scopes.iter().filter_map(call).collect()
    }

    pub(super) fn extent_at(&self, address: CodeAddress) -> Option<&Extent> {
        let extent =
            &self.extents[self.extents.partition_point(|extent| extent.range.start <= address).checked_sub(1)?];
        (address < extent.range.end).then_some(extent)
    }
}
