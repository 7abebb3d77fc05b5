//! A read-only view of a profile, for users of the library.

use std::borrow::Cow;
use std::fmt;

use super::{Attributes, Body, Entry, Item, Location, Profile, TreeKind};
use crate::collections::NodeId;
use crate::demangle::demangle;

impl Profile {
    /// The top-level profiles. Where contexts are not nested, each is one, and [`Function::callers`] tells them apart.
    ///
    /// ```
    /// let text = "main:700:1\n 1: 100 puts:100\n 2: work:600\n  1: 600\n";
    /// let (profile, _) = profgen::profile::decode(text.as_bytes())?;
    ///
    /// let main = profile.functions().find(|function| function.name() == "main").unwrap();
    /// let record = main.records().next().unwrap();
    /// assert_eq!((record.location.offset, record.count), (1, 100));
    /// assert_eq!(record.call_targets().next().unwrap().symbol, b"puts");
    ///
    /// let (site, work) = main.inlinees().next().unwrap();
    /// assert_eq!((site.offset, work.symbol(), work.counts()), (2, &b"work"[..], 600));
    /// # anyhow::Ok(())
    /// ```
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let candidates = match self.tree_kind {
            TreeKind::Nested => self.shape.children(NodeId::ROOT).len(),
            TreeKind::Contexts => usize::MAX,
        };
        // The root's children come before all other nodes.
        self.shape.nodes().take(candidates).filter_map(|node| Function::at(self, node))
    }

    /// Whether locations are the indices of pseudo probes. Otherwise they are lines.
    pub fn is_by_probe(&self) -> bool {
        self.traits.probes
    }
}

/// One function in one context: a top-level profile, or an inlinee.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    profile: &'a Profile,
    node: NodeId,
    body: Body<'a>,
}

impl<'a> Function<'a> {
    fn at(profile: &'a Profile, node: NodeId) -> Option<Self> {
        Some(Self { profile, node, body: profile.body(node)? })
    }

    /// The name that the compiler looks up. In a profile with MD5 names, it is the hash in decimal.
    pub fn symbol(self) -> &'a [u8] {
        self.profile.names.text(self.profile.shape.label(self.node).name)
    }

    /// The demangled symbol.
    pub fn name(self) -> Cow<'a, str> {
        demangle(self.symbol())
    }

    /// The sum of its own records, without those of its inlinees.
    pub fn counts(self) -> u64 {
        self.body.counts()
    }

    /// The total that the file gives for it, which includes its inlinees.
    pub fn total(self) -> u64 {
        self.body.header.total
    }

    /// How often it was called. The formats keep this only for top-level profiles, so an inlinee has 0.
    pub fn entry_count(self) -> u64 {
        self.body.header.head
    }

    /// The checksum of its control-flow graph, which only profiles by probe have.
    pub fn checksum(self) -> Option<u64> {
        Some(self.body.header.checksum).filter(|&checksum| checksum != 0)
    }

    /// Whether it is an inlinee whose counts are in its function's top-level profile too. To add up a profile's counts,
    /// skip such an inlinee together with the inlinees within it.
    pub fn is_copy(self) -> bool {
        let is_inlinee = self.profile.tree_kind == TreeKind::Nested && self.callers().next().is_some();
        is_inlinee && self.body.header.attributes.contains(Attributes::COPIED_TO_BASE)
    }

    /// Its records, in the order of their locations.
    pub fn records(self) -> impl Iterator<Item = Record<'a>> {
        let places = self.body.entries.chunk_by(|a, b| a.location == b.location);
        places.filter(|place| place[0].item == Item::Record).map(move |place| Record {
            location: place[0].location,
            count: place[0].count,
            profile: self.profile,
            entries: place,
        })
    }

    /// The functions that are inlined into it, each with its call site, in the order of those sites.
    pub fn inlinees(self) -> impl Iterator<Item = (Location, Function<'a>)> {
        let callees = self.profile.callees(self.node).filter(move |_| self.profile.tree_kind == TreeKind::Nested);
        callees.filter_map(move |(frame, node)| Some((frame.site, Self::at(self.profile, node)?)))
    }

    /// Its context, from the innermost caller outwards: the symbol of each caller, and the call site within it.
    pub fn callers(self) -> impl Iterator<Item = (&'a [u8], Location)> {
        let Profile { shape, names, .. } = self.profile;
        let frames = move || shape.ancestry(self.node).map(|node| shape.label(node));
        frames().zip(frames().skip(1)).map(|(callee, caller)| (names.text(caller.name), callee.site))
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Function").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// How often one line or probe ran. A count of 0 means that it did not run, and a missing record that this is unknown.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// The line or probe, within its function.
    pub location: Location,
    /// How often it ran.
    pub count: u64,
    profile: &'a Profile,
    entries: &'a [Entry],
}

impl<'a> Record<'a> {
    /// The functions that were called from here without being inlined.
    pub fn call_targets(self) -> impl Iterator<Item = CallTarget<'a>> {
        self.entries.iter().filter_map(move |entry| match entry.item {
            Item::Call(callee) => Some(CallTarget { symbol: self.profile.names.text(callee), count: entry.count }),
            Item::Record | Item::Vtable(_) | Item::Zeros(_) => None,
        })
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Record");
        fields.field("location", &self.location).field("count", &self.count).finish_non_exhaustive()
    }
}

/// A function that a record calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallTarget<'a> {
    /// The callee, spelled as [`Function::symbol`] is.
    pub symbol: &'a [u8],
    /// How often it was called from there.
    pub count: u64,
}

#[cfg(test)]
mod tests {
    use bstr::ByteSlice;

    use super::*;
    use crate::profile::tests::parse;

    /// All that the view shows of `function`, on one line.
    fn describe(function: Function<'_>) -> String {
        let mut words = vec![format!("{}:{}:{}", function.name(), function.total(), function.entry_count())];
        words.extend(function.checksum().map(|checksum| format!("#{checksum}")));
        words.extend(function.is_copy().then(|| "copy".to_owned()));
        words.extend(function.callers().map(|(caller, site)| format!("<{}:{site}", caller.as_bstr())));
        for record in function.records() {
            words.push(format!("{}={}", record.location, record.count));
            words.extend(record.call_targets().map(|it| format!("{}*{}", it.symbol.as_bstr(), it.count)));
        }
        words.extend(function.inlinees().map(|(site, inlinee)| format!("{site}=({})", describe(inlinee))));
        words.join(" ")
    }

    fn view(text: &str) -> Vec<String> {
        let mut functions: Vec<_> = parse(text).functions().map(describe).collect();
        functions.sort();
        functions
    }

    #[test]
    fn a_nested_profile_shows_records_targets_and_inlinees() {
        let main =
            "main:90:1\n 1: 0\n 2.3: 30 a:10 b:20\n 4: _Z1fv:60\n  1: 50\n  2: g:10\n   1: 10\n  !Attributes: 4\n";
        let inlinee = "f():60:0 copy <main:4 1=50 2=(g:10:0 <_Z1fv:2 <main:4 1=10)";
        assert_eq!(
            view(&format!("{main}_Z1fv:50:7\n 1: 50\n")),
            ["f():50:7 1=50".to_owned(), format!("main:90:1 1=0 2.3=30 a*10 b*20 4=({inlinee})")]
        );
    }

    #[test]
    fn each_un_nested_context_is_a_function_with_callers() {
        let text = "[main:1 @ f:2 @ g]:5:2\n 1: 5\n !CFGChecksum: 9\n[main]:3:1\n 1: 3\n !CFGChecksum: 8\n";
        assert_eq!(view(text), ["g:5:2 #9 <f:2 <main:1 1=5", "main:3:1 #8 1=3"]);
    }
}
