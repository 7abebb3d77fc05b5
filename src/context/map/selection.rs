//! Chooses the functions to map: those that the counts touch, and their namesakes.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashSet;
use rayon::prelude::*;

use crate::binary::{Binary, Code, CodeAddress, Detail, Found, Function, MissingFile, RenamedInlinees, Scope, suffix};
use crate::context::{Input, Options, Stacks};
use crate::counts::Edge;
use crate::profile::TreeKind;

/// How the counts touch a function. Functions of one name are one to the compiler, and share the highest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Touch {
    None,
    /// It is on a call stack.
    Caller,
    /// A branch starts or ends in it.
    Branch,
    /// A range starts in it.
    Executed,
}

pub(super) struct Selection<'a> {
    /// In address order.
    pub functions: Vec<Function<'a>>,
    /// By function.
    pub touches: Vec<Touch>,
    /// Every function's ranges, in address order and not overlapping, each with its function.
    pub ranges: Vec<(Range<CodeAddress>, usize)>,
    pub missing: Vec<MissingFile>,
    pub renamed_inlinees: RenamedInlinees<'a>,
    /// See [`Found::discarded`](crate::binary::Found::discarded).
    pub discarded: Vec<&'a [u8]>,
}

impl<'a> Selection<'a> {
    pub fn of_counts(
        binary: &Binary<'a>,
        input: &Input<'_>,
        options: &Options,
        detail: Detail,
        from_symbols: bool,
    ) -> Result<Self> {
        let (code, counts) = (&binary.code, &input.counts);
        let mut touched = Vec::new();
        for &edge in &counts.edges {
            match edge {
                Edge::Range { first, .. } => touched.push((first, Touch::Executed)),
                Edge::Branch { from, to: CodeAddress::OUTSIDE } => touched.push((from, Touch::Caller)),
                Edge::Branch { from, to } => touched.extend([(from, Touch::Branch), (to, Touch::Branch)]),
            }
        }
        touched.extend(input.vtable_loads.iter().map(|load| (load.instruction, Touch::Caller)));
        match (input.tree_kind(options), &input.stacks) {
            (TreeKind::Nested, _) if options.zero_all_functions => touched.extend(everything(code)),
            (TreeKind::Nested, _) => {}
            (TreeKind::Contexts, Stacks::Calls { .. }) => {
                let calls: HashSet<_> = counts.stacks.nodes().map(|stack| counts.stacks.label(stack)).collect();
                touched.extend(calls.into_iter().map(|call| (call, Touch::Caller)));
            }
            (TreeKind::Contexts, Stacks::Named(contexts)) => {
                let names: HashSet<_> = contexts.iter().flatten().map(|&(_, name)| name).collect();
                let starts = copies_of(code, |stem| names.contains(stem));
                touched.extend(starts.into_iter().map(|start| (start, Touch::Caller)));
            }
        }
        Self::new(binary, touched, detail, from_symbols)
    }

    /// All copies and parts of the functions whose source names are wanted.
    pub fn of_names(binary: &Binary<'a>, is_wanted: impl Fn(&[u8]) -> bool + Sync, detail: Detail) -> Result<Self> {
        let touched = copies_of(&binary.code, is_wanted).into_iter().map(|start| (start, Touch::Caller));
        Self::new(binary, touched.collect(), detail, false)
    }

    pub fn new(
        binary: &Binary<'a>,
        mut touched: Vec<(CodeAddress, Touch)>,
        detail: Detail,
        from_symbols: bool,
    ) -> Result<Self> {
        let code = &binary.code;
        touched.par_sort_unstable_by_key(|&(address, _)| address);
        let mut addresses: Vec<_> =
            touched.iter().map(|&(address, _)| address).filter(|&address| address != CodeAddress::OUTSIDE).collect();
        addresses.dedup();
        addresses.extend(namesakes(code, &addresses));
        // A twin may need the probes of another.
        addresses.extend(code.copies().iter().flat_map(|&(copy, original)| [copy, original]));
        // Mostly two sorted runs, which the stable sort merges.
        addresses.sort();

        let Found { functions, missing, discarded } = binary.functions_at(&addresses, detail)?;
        let mut selection = Self {
            functions,
            touches: Vec::new(),
            ranges: Vec::new(),
            missing,
            renamed_inlinees: binary.renamed_inlinees.clone(),
            discarded,
        };
        selection.index_ranges();
        if from_symbols {
            addresses.retain(|&address| selection.function_at(address).is_none());
            let mut extra: Vec<_> =
                addresses.into_iter().filter_map(|address| function_from_symbol(code, address)).collect();
            extra.dedup_by_key(|function| function.ranges[0].start);
            selection.functions.extend(extra);
            selection.functions.sort_by_key(|function| function.ranges[0].start);
            selection.index_ranges();
        }

        let mut by_name = foldhash::HashMap::default();
        for (range, function) in &selection.ranges {
            let inside = &touched[touched.partition_point(|&(address, _)| address < range.start)..];
            let touches = inside.iter().take_while(|&&(address, _)| address < range.end).map(|&(_, touch)| touch);
            let touch = by_name.entry(selection.functions[*function].name()).or_insert(Touch::None);
            *touch = touches.fold(*touch, Touch::max);
        }
        let touch_of = |function: &Function<'_>| by_name.get(function.name()).copied().unwrap_or(Touch::None);
        selection.touches = selection.functions.iter().map(touch_of).collect();
        Ok(selection)
    }

    pub fn function_at(&self, address: CodeAddress) -> Option<usize> {
        let (range, function) =
            &self.ranges[self.ranges.partition_point(|(range, _)| range.start <= address).checked_sub(1)?];
        (address < range.end).then_some(*function)
    }

    fn index_ranges(&mut self) {
        let functions = self.functions.iter().enumerate();
        self.ranges = functions
            .flat_map(|(index, function)| function.ranges.iter().map(move |range| (range.clone(), index)))
            .collect();
        self.ranges.sort_by_key(|(range, _)| range.start);
        self.ranges.dedup_by(|(next, _), (previous, _)| {
            let is_repeat = next.start == previous.start;
            previous.end = if is_repeat { previous.end } else { previous.end.min(next.start) };
            is_repeat
        });
    }
}

/// The names of all functions in the binary, sampled or not.
pub fn function_names(binary: &Binary<'_>, by_probe: bool, options: &Options) -> Result<Vec<Vec<u8>>> {
    let from_symbols = by_probe && options.functions_from_symbols;
    let all = Selection::new(binary, everything(&binary.code).collect(), Detail::Ranges, from_symbols)?;
    Ok(all.functions.iter().map(|function| function.name().to_vec()).collect())
}

fn everything(code: &Code<'_>) -> impl Iterator<Item = (CodeAddress, Touch)> {
    code.span_starts().iter().map(|&start| (start, Touch::Executed))
}

/// The starts of all copies and parts of the functions at the sorted `addresses`.
fn namesakes(code: &Code<'_>, mut addresses: &[CodeAddress]) -> Vec<CodeAddress> {
    let mut stems = HashSet::default();
    while let Some((&address, rest)) = addresses.split_first() {
        addresses = rest;
        if let Some(range) = code.span_at(address).map(|span| code.span_range(span)) {
            stems.extend(code.symbols.names_at(range.start).map(suffix::stem));
            addresses = &rest[rest.partition_point(|&next| next < range.end)..];
        }
    }
    copies_of(code, |stem| stems.contains(stem))
}

/// The starts of all copies and parts of the functions whose source names are wanted.
pub(super) fn copies_of(code: &Code<'_>, is_wanted: impl Fn(&[u8]) -> bool + Sync) -> Vec<CodeAddress> {
    let symbols = code.symbols.all().par_iter().with_min_len(2048);
    symbols.filter(|symbol| is_wanted(suffix::stem(code.symbols.name(symbol)))).map(|symbol| symbol.address).collect()
}

fn function_from_symbol<'a>(code: &Code<'a>, address: CodeAddress) -> Option<Function<'a>> {
    let start = code.span_range(code.span_at(address)?).start;
    let symbol = code.symbols.at(start).iter().find(|symbol| address.0 - start.0 < symbol.function_size)?;
    let name = suffix::stem(code.symbols.name(symbol));
    Some(Function {
        ranges: vec![start..CodeAddress(start.0.saturating_add(symbol.function_size))],
        is_coroutine_part: false,
        unit: None,

        scopes: vec![Scope {
            name,
            declaration_line: 0,
            parent: None,
            foreign_unit: None,
            call_line: 0,
            call_discriminator: 0,
        }],
        declarations: Vec::new(),
        instructions: Vec::new(),
        statements: Vec::new(),
    })
}
