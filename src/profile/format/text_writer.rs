//! Writes the text format.

use super::listing::{self, Step};
use super::text_reader::CUT_MARK;
use crate::collections::NodeId;
use crate::profile::summary::Summary;
use crate::profile::{Header, Location, NameId, Profile, TreeKind};

pub fn write(profile: &Profile, uncut: Option<&Summary>) -> Vec<u8> {
    let functions = listing::by_total(profile, &listing::by_name(profile));
    let pieces = listing::in_pieces(&functions, |functions| {
        let mut writer = Writer { profile, text: Vec::new(), targets: Vec::new(), path: Vec::new() };
        for &(top, _) in functions {
            listing::walk(profile, top, |step, depth| match step {
                Step::Enter(node) => {
                    writer.heading(node, depth);
                    writer.records(node, depth + 1);
                }
                Step::Leave(node) => writer.metadata(node, depth + 1),
            });
        }
        writer.text
    });
    let mark =
        uncut.map(|summary| summary.brief().iter().fold(CUT_MARK.to_owned(), |line, it| format!("{line} {it}")) + "\n");
    listing::join(mark.unwrap_or_default().into_bytes(), pieces)
}

struct Writer<'a> {
    profile: &'a Profile,
    text: Vec<u8>,
    targets: Vec<(NameId, u64)>,
    path: Vec<NodeId>,
}

impl Writer<'_> {
    fn heading(&mut self, node: NodeId, depth: usize) {
        let (frame, header) = (self.profile.shape.label(node), self.header(node));
        if depth > 0 {
            self.indent(depth).location(frame.site).put(": ").name(frame.name).put(":").number(header.total).put("\n");
            return;
        }
        match self.profile.tree_kind {
            TreeKind::Nested => self.name(frame.name),
            TreeKind::Contexts => self.context(node),
        };
        self.put(":").number(header.total).put(":").number(header.head).put("\n");
    }

    fn context(&mut self, node: NodeId) -> &mut Self {
        let shape = &self.profile.shape;
        self.path.extend(shape.ancestry(node));
        while let Some(node) = self.path.pop() {
            let frame = shape.label(node);
            if shape.parent(node) == NodeId::ROOT {
                self.put("[").name(frame.name);
            } else {
                self.put(":").location(frame.site).put(" @ ").name(frame.name);
            }
        }
        self.put("]")
    }

    fn records(&mut self, node: NodeId, depth: usize) {
        let mut targets = std::mem::take(&mut self.targets);
        for place in listing::places(self.profile, node) {
            if let Some(count) = place.count() {
                self.indent(depth).location(place.location()).put(": ").number(count);
                place.targets(&mut targets);
                for &(name, count) in &targets {
                    self.put(" ").name(name).put(":").number(count);
                }
                self.put("\n");
            }
            if place.has_vtables() {
                self.indent(depth).location(place.location()).put(": vtables ");
                for (name, count) in place.vtables() {
                    self.name(name).put(":").number(count).put(" ");
                }
                self.put("\n");
            }
        }
        self.targets = targets;
    }

    fn metadata(&mut self, node: NodeId, depth: usize) {
        let header = self.header(node);
        if self.profile.traits.probes {
            self.indent(depth).put("!CFGChecksum: ").number(header.checksum).put("\n");
        }
        if header.attributes.0 != 0 {
            self.indent(depth).put("!Attributes: ").number(header.attributes.0.into()).put("\n");
        }
    }

    fn header(&self, node: NodeId) -> Header {
        self.profile.bodies.header(node.index()).unwrap_or_default()
    }

    fn location(&mut self, location: Location) -> &mut Self {
        self.number(location.offset.into());
        if location.discriminator == 0 { self } else { self.put(".").number(location.discriminator.into()) }
    }

    fn name(&mut self, name: NameId) -> &mut Self {
        self.text.extend_from_slice(self.profile.names.text(name));
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    fn indent(&mut self, depth: usize) -> &mut Self {
        self.text.resize(self.text.len() + depth, b' ');
        self
    }

    #[inline]
    fn put(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }
}
