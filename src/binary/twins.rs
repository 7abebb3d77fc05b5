//! Twins: functions of the source that share one piece of code.
//!
//! Linkers fold identical functions, and compilers merge them, both after the profile has been read. So each twin needs
//! a profile of its own. Each but the first gets a copy of the code at addresses past the binary's, with its symbol and
//! its debug info, and is from then on a function like any other.

use std::ops::Range;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::dwarf::twins::{self, Sought, SourceCall};
use super::symbols::Symbol;
use super::{Binary, Code, CodeAddress, Detail, Flow, Function, suffix};

/// A jump, perhaps after a landing pad and an empty frame.
const MAX_FORWARDER_BYTES: u32 = 20;

/// For each twin's entry address, pairs of names: a function that is inlined in the host, and the one that the twin has
/// in its place. The *host* is the function that keeps the shared code.
pub type RenamedInlinees<'a> = HashMap<CodeAddress, Vec<(&'a [u8], &'a [u8])>>;

/// The functions that share `range`. The first keeps it.
pub struct Twins<'a> {
    pub range: Range<CodeAddress>,
    pub members: Vec<Twin<'a>>,
}

pub struct Twin<'a> {
    pub name: &'a [u8],
    /// The start of its own copy of the code.
    pub entry: CodeAddress,
    /// Whether the compiler, not the linker, merged it. The debug info of calls to it may then name the other function.
    pub is_merged: bool,
    /// The code at its own symbol, if that is only a jump to the shared code.
    pub forwarder: Option<Range<CodeAddress>>,
}

#[derive(Default)]
pub struct Unfolded<'a> {
    /// In address order.
    pub twins: Vec<Twins<'a>>,
    /// By call, the function that the source names, where debug info tells.
    pub callees: HashMap<CodeAddress, &'a [u8]>,
}

impl Twin<'_> {
    pub fn answers_to(&self, name: &[u8]) -> bool {
        are_one_function(self.name, name)
    }
}

/// Code that several names lead to.
struct Shared {
    range: Range<CodeAddress>,
    /// One for each name: those at the code, then the forwarders.
    symbols: Vec<Symbol>,
}

impl<'a> Binary<'a> {
    /// Separates the twins among the functions that start at the sorted `entries`.
    pub fn unfold(&mut self, entries: &[CodeAddress]) -> Result<Unfolded<'a>> {
        // The kernel has many aliases, and is not linked with folding.
        let shared = if self.kind.is_patched() { Vec::new() } else { self.shared_code(entries)? };
        let mut unfolded = Unfolded::default();
        if shared.is_empty() {
            return Ok(unfolded);
        }
        self.unit_cache.keeps = true;
        let code = &self.code;
        let starts: Vec<_> = shared.iter().map(|shared| shared.range.start).collect();
        let hosts = self.functions_at(&starts, Detail::Lines)?.functions;
        let mut sought = Sought::default();
        for Shared { range, symbols } in &shared {
            let names = symbols.iter().map(|symbol| (source_name(code, symbol), range.clone()));
            sought.entry((range.end.0 - range.start.0).into()).or_default().extend(names);
        }
        let calls_shared_code = |&entry: &CodeAddress| {
            code.instructions_from(entry).unwrap_or_default().iter().any(|it| starts.binary_search(&it.target).is_ok())
        };
        let callers: Vec<_> = entries.par_iter().copied().filter(calls_shared_code).collect();
        let found = self.read_dwarf(|elf| twins::describe(self, elf, &sought, &callers))?;
        self.unit_cache.keeps = false;
        unfolded.add_calls(&found.calls, &found.calls, 0);
        let described: HashMap<_, _> =
            found.twins.iter().map(|twin| ((twin.0.ranges[0].start, twin.0.name()), twin)).collect();
        let has_probes = self.probe_section()?.is_some();

        let mut moves = HashMap::default();
        for Shared { range, symbols } in shared {
            let host = hosts.binary_search_by_key(&range.start, |host| host.ranges[0].start).ok().map(|at| &hosts[at]);
            let named: Vec<_> = symbols.iter().map(|symbol| (symbol, source_name(&self.code, symbol))).collect();
            let own = named.iter().find(|(_, name)| host.is_some_and(|host| are_one_function(host.name(), name)));
            let own = own.or(named.first().filter(|(symbol, _)| symbol.address == range.start));
            let Some(host_name) = own.map(|own| own.1).or(host.map(Function::name)) else { continue };
            let host_calls = described.get(&(range.start, host_name)).map_or(&[][..], |(_, calls)| calls);
            unfolded.add_calls(host_calls, host_calls, 0);

            let mut members = vec![Twin { name: host_name, entry: range.start, is_merged: false, forwarder: None }];
            for &(symbol, name) in named.iter().filter(|(_, name)| *name != host_name) {
                let description = described.get(&(range.start, name));
                let forwarder = (symbol.address != range.start).then(|| code_of(symbol));
                // A second name without debug info of its own is an alias, unless the compiler merges by aliases.
                let is_local = !symbol.is_global && own.is_some_and(|(own, _)| !own.is_global);
                let is_merged = host.and_then(|host| host.unit).map_or(has_probes, |unit| {
                    forwarder.is_some()
                        || unit.compiler.is_rustc()
                        || (unit.compiler.gcc_release().is_some() && is_local)
                });
                let Some(entry) = (description.is_some() || is_merged).then(|| self.code.add_copy(&range)).flatten()
                else {
                    continue;
                };
                let shift = entry.0 - range.start.0;
                description.into_iter().for_each(|(_, calls)| unfolded.add_calls(host_calls, calls, shift));
                let function = host.map(|host| complete(description.map(|it| &it.0), host, name));
                if let Some((host, twin)) = host.zip(function.as_ref()).filter(|(host, twin)| inline_alike(host, twin))
                {
                    let names = host.scopes.iter().zip(&twin.scopes).skip(1).map(|(a, b)| (a.name, b.name));
                    self.renamed_inlinees.insert(entry, names.filter(|(a, b)| a != b).collect());
                }
                self.copies.extend(function.map(|function| shifted(function, &range, shift)));
                moves.entry(symbol.address).or_insert_with(Vec::new).push((name, entry, range.end.0 - range.start.0));
                members.push(Twin { name, entry, is_merged: description.is_none(), forwarder });
            }
            unfolded.twins.extend((members.len() > 1).then_some(Twins { range, members }));
        }
        self.code.index_copies();
        self.code.symbols.move_functions(|address, name| {
            let is_its = |twin: &&(&[u8], _, _)| are_one_function(twin.0, suffix::stem(name));
            moves.get(&address)?.iter().find(is_its).map(|&(_, entry, size)| (entry, size))
        });
        Ok(unfolded)
    }

    fn shared_code(&self, entries: &[CodeAddress]) -> Result<Vec<Shared>> {
        let code = &self.code;
        let mut forwarders: Vec<_> = code
            .symbols
            .all()
            .par_iter()
            .with_min_len(4096)
            .filter_map(|symbol| {
                let target = forwarded_to(code, symbol).filter(|target| entries.binary_search(target).is_ok())?;
                Some((target, *symbol))
            })
            .collect();
        if !forwarders.is_empty() {
            // With debug info, it is a function of the source that calls another.
            let addresses: Vec<_> = forwarders.iter().map(|(_, symbol)| symbol.address).collect();
            let undescribed = self.read_dwarf(|elf| twins::undescribed(self, elf, &addresses))?;
            forwarders.retain(|(_, symbol)| undescribed.binary_search(&symbol.address).is_ok());
            forwarders.sort_by_key(|&(target, _)| target);
        }
        let at = |&entry: &CodeAddress| {
            let own = code.symbols.at(entry);
            let rest = &forwarders[forwarders.partition_point(|&(target, _)| target < entry)..];
            let forwarders = rest.iter().take_while(|&&(target, _)| target == entry).map(|(_, symbol)| symbol);
            let symbols = distinct_functions(code, own.iter().chain(forwarders));
            let span = code.span_range(code.span_at(entry)?);
            let end = own.iter().map(|symbol| code_of(symbol).end).max().map_or(span.end, |end| end.min(span.end));
            (symbols.len() > 1 && entry < end).then_some(Shared { range: entry..end, symbols })
        };
        let mut shared: Vec<_> = entries.par_iter().filter_map(at).collect();

        // clang makes a destructor an alias of its base's. That alone is no reason to look through all debug info.
        let are_destructors = |symbols: &[Symbol]| {
            symbols.iter().all(|symbol| matches!(source_name(code, symbol), [.., b'D', b'1' | b'2', b'E', b'v']))
        };
        let mut all = code.symbols.all().chunk_by(|a, b| a.address == b.address).filter(|aliases| aliases.len() > 1);
        let shows_folding = |aliases: &[Symbol]| {
            let symbols = distinct_functions(code, aliases.iter());
            symbols.len() > 1 && !are_destructors(&symbols)
        };
        if shared.iter().all(|shared| are_destructors(&shared.symbols))
            && (shared.is_empty() || !all.any(shows_folding))
        {
            shared.clear();
        }
        Ok(shared)
    }
}

impl<'a> Unfolded<'a> {
    /// Adds the `calls` of a function whose code lies `shift` past its host's. Without addresses, they go by order.
    fn add_calls(&mut self, of_host: &[SourceCall<'a>], calls: &[SourceCall<'a>], shift: u32) {
        for (position, call) in calls.iter().enumerate().filter(|(_, call)| !call.callee.is_empty()) {
            let address =
                call.address.or_else(|| of_host.get(position).filter(|_| of_host.len() == calls.len())?.address);
            self.callees.extend(address.map(|address| (CodeAddress(address.0.wrapping_add(shift)), call.callee)));
        }
    }
}

fn code_of(symbol: &Symbol) -> Range<CodeAddress> {
    symbol.address..CodeAddress(symbol.address.0.saturating_add(symbol.function_size))
}

fn source_name<'a>(code: &Code<'a>, symbol: &Symbol) -> &'a [u8] {
    suffix::stem(code.symbols.name(symbol))
}

/// One symbol for each function. Of a constructor's two names the second is taken, which has the debug info.
fn distinct_functions<'s>(code: &Code<'_>, symbols: impl Iterator<Item = &'s Symbol>) -> Vec<Symbol> {
    let mut symbols: Vec<_> = symbols.filter(|symbol| symbol.function_size > 0).copied().collect();
    if symbols.len() > 1 {
        symbols.retain(|symbol| !suffix::is_split_part(code.symbols.name(symbol)));
        let all: HashSet<_> = symbols.iter().map(|symbol| source_name(code, symbol)).collect();
        let has_base_variant = |name: &[u8]| {
            let mut digits = (1..name.len()).filter(|&at| matches!(name[at - 1..=at], [b'C' | b'D', b'1']));
            name.starts_with(b"_Z") && digits.any(|at| all.contains(&[&name[..at], b"2", &name[at + 1..]].concat()[..]))
        };
        let mut seen = HashSet::default();
        symbols.retain(|symbol| !has_base_variant(source_name(code, symbol)) && seen.insert(source_name(code, symbol)));
    }
    symbols
}

/// Whether the names are equal, or those of two variants of one C++ constructor or destructor.
fn are_one_function(a: &[u8], b: &[u8]) -> bool {
    let Some(at) = a.iter().zip(b).position(|(a, b)| a != b) else { return a.len() == b.len() };
    let is_variant = |name: &[u8]| matches!(name[..=at], [b'_', b'Z', .., b'C' | b'D', b'1' | b'2' | b'4']);
    is_variant(a) && is_variant(b) && a[at + 1..] == b[at + 1..]
}

/// The function that this one jumps to, if it does nothing else. clang leaves such a one of a function that it merges.
fn forwarded_to(code: &Code<'_>, symbol: &Symbol) -> Option<CodeAddress> {
    if !(1..=MAX_FORWARDER_BYTES).contains(&symbol.function_size) {
        return None;
    }
    let span = code.span_range(code.span_at(symbol.address)?);
    let bytes = code.bytes(symbol.address..code_of(symbol).end.min(span.end));
    let rest = code.architecture.without_empty_frame(bytes);
    let start = CodeAddress(symbol.address.0 + (bytes.len() - rest.len()) as u32);
    let &jump = code.architecture.decode(rest, start, &code.address_map).first().filter(|it| it.flow == Flow::Jump)?;
    // A jump to a part or a clone of the same function, such as `f.cold`, does not make a twin.
    let name = code.symbols.name(symbol);
    let is_related = |other: &[u8]| other.strip_prefix(name).is_some_and(|rest| rest.starts_with_str("."));
    (!code.is_in_stub(symbol.address) && !code.symbols.names_at(jump.target).any(is_related)).then_some(jump.target)
}

/// A twin's debug info, with what it lacks taken from its host's.
fn complete<'a>(own: Option<&Function<'a>>, host: &Function<'a>, name: &'a [u8]) -> Function<'a> {
    let like_host = || {
        let mut function = host.clone();
        function.scopes[0].name = name;
        function
    };
    let Some(mut twin) = own.filter(|own| own.instructions.len() == host.instructions.len()).cloned() else {
        return like_host();
    };
    let has_same_tree = inline_alike(&twin, host);
    let has_lines = twin.instructions.iter().any(|instruction| instruction.line != 0);
    let has_scopes = twin.instructions.iter().any(|instruction| instruction.scope != 0);
    if !has_lines && !has_same_tree {
        return like_host();
    }
    if !has_scopes && twin.scopes.len() > 1 {
        twin.statements.clear();
    }
    for (instruction, hosts) in twin.instructions.iter_mut().zip(&host.instructions) {
        if has_same_tree && !has_scopes {
            instruction.scope = hosts.scope;
        } else if !has_scopes {
            let above = (0..).zip(&twin.scopes).filter(|(_, scope)| scope.declaration_line <= instruction.line);
            instruction.scope = above.max_by_key(|(_, scope)| scope.declaration_line).map_or(0, |(number, _)| number);
        }
        if !has_lines && hosts.line != 0 {
            let [first, hosts_first] =
                [&twin.scopes, &host.scopes].map(|all| all[hosts.scope as usize].declaration_line);
            instruction.line = hosts.line.wrapping_sub(hosts_first).wrapping_add(first);
            instruction.discriminator = hosts.discriminator;
        }
    }
    twin
}

/// Whether their trees of inlined calls have the same shape.
fn inline_alike(a: &Function<'_>, b: &Function<'_>) -> bool {
    a.scopes.iter().map(|scope| scope.parent).eq(b.scopes.iter().map(|scope| scope.parent))
}

/// The part of `function` in `range`, moved up by `shift`.
fn shifted<'a>(mut function: Function<'a>, range: &Range<CodeAddress>, shift: u32) -> Function<'a> {
    function.instructions.retain(|instruction| range.contains(&instruction.address));
    function.instructions.iter_mut().for_each(|instruction| instruction.address.0 += shift);
    function.statements.retain(|statement| range.contains(&statement.address));
    function.statements.iter_mut().for_each(|statement| statement.address.0 += shift);
    function.ranges = vec![CodeAddress(range.start.0 + shift)..CodeAddress(range.end.0 + shift)];
    function
}
