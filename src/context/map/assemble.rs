//! Joins the functions' portions into one map, with interned names.

use rayon::prelude::*;

use super::selection::{Selection, Touch};
use super::{CountPoint, Extent, Portion, Scope};
use crate::binary::CodeAddress;
use crate::collections::Groups;
use crate::profile::{Location, NameId, Names};

/// Numbers names by where they lie in the binary. That spares comparing the text of most repeats, since the
/// linker has merged equal strings.
#[derive(Default)]
pub(super) struct NamesByPlace<'a> {
    numbers: foldhash::HashMap<(usize, usize), u32>,
    pub names: Vec<&'a [u8]>,
}

impl<'a> NamesByPlace<'a> {
    #[inline]
    pub fn number(&mut self, name: &'a [u8]) -> u32 {
        *self.numbers.entry((name.as_ptr().addr(), name.len())).or_insert_with(|| {
            self.names.push(name);
            self.names.len() as u32 - 1
        })
    }
}

/// The fields of a [`CodeMap`](super::CodeMap) that come from the portions.
pub(super) struct Assembled {
    pub names: Names,
    pub input_names: Vec<NameId>,
    pub scopes: Vec<Scope>,
    pub zero_sets: Groups<Location>,
    pub checksums: Vec<u64>,
    pub points: Vec<CountPoint>,
    pub addresses: Vec<CodeAddress>,
    pub extents: Vec<Extent>,
}

pub(super) fn assemble<'a>(selection: &Selection<'a>, portions: &[Portion<'a>], input_names: &[&'a [u8]]) -> Assembled {
    let mut first_scopes = Vec::with_capacity(portions.len());
    let scope_count = portions.iter().fold(0, |count, portion| {
        first_scopes.push(count as u32);
        count + portion.scopes.len()
    });

    let join_scopes = || {
        let mut by_place = NamesByPlace::default();
        let input_names: Vec<_> = input_names.iter().map(|name| by_place.number(name)).collect();
        let (mut function_names, mut scope_names) = (Vec::new(), Vec::with_capacity(scope_count));
        for (function, portion) in selection.functions.iter().zip(portions) {
            function_names.push((by_place.number(function.name()), portion.callee.map(|name| by_place.number(name))));
            scope_names.extend(portion.scopes.iter().map(|scope| by_place.number(scope.name)));
        }
        let (names, ids) = Names::intern(&by_place.names);
        let id = |number: u32| ids[number as usize];

        let (mut scopes, mut checksums) = (Vec::with_capacity(scope_count), vec![0; names.count()]);
        for ((portion, &(host, _)), &first) in portions.iter().zip(&function_names).zip(&first_scopes) {
            let names = scope_names[first as usize..].iter().map(|&name| id(name));
            names.clone().zip(&portion.checksums).for_each(|(name, &checksum)| checksums[name.index()] = checksum);
            scopes.extend(portion.scopes.iter().zip(names).map(|(scope, name)| Scope {
                name,
                parent: scope.parent.map(|parent| first + parent),
                site: scope.site,
                is_inlined: scope.is_inlined,
                is_detached: scope.is_detached,
                host: id(host),
            }));
        }
        let function_names: Vec<_> =
            function_names.into_iter().map(|(name, callee)| (id(name), callee.map(id))).collect();
        (names, input_names.into_iter().map(id).collect(), function_names, scopes, checksums)
    };
    let join_points = || {
        let mut zero_sets = Groups::default();
        portions.iter().for_each(|portion| zero_sets.append(&portion.zero_sets));
        let count = portions.iter().map(|portion| portion.points.len()).sum();
        let (mut points, mut addresses) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let add_range = |(range, function): &(std::ops::Range<_>, usize)| {
            let (all, first) = (&portions[*function].points, points.len() as u32);
            let position = |bound| all.partition_point(|&(address, _)| address < bound);
            let inside = &all[position(range.start)..position(range.end)];
            addresses.extend(inside.iter().map(|&(address, _)| address));
            points.extend(
                inside.iter().map(|&(_, point)| CountPoint { scope: first_scopes[*function] + point.scope, ..point }),
            );
            first..points.len() as u32
        };
        let point_ranges: Vec<_> = selection.ranges.iter().map(add_range).collect();
        (zero_sets, points, addresses, point_ranges)
    };
    let ((names, input_names, function_names, scopes, checksums), (zero_sets, points, addresses, point_ranges)) =
        rayon::join(join_scopes, join_points);

    let extents = selection.ranges.par_iter().zip(point_ranges).map(|((range, number), points)| {
        let (function, callee) = function_names[*number];
        let is_entry = range.start == selection.functions[*number].ranges[0].start;
        let is_executed = selection.touches[*number] == Touch::Executed;
        Extent { range: range.clone(), function, callee: callee.filter(|_| is_entry), is_executed, points }
    });
    Assembled { names, input_names, scopes, zero_sets, checksums, points, addresses, extents: extents.collect() }
}
