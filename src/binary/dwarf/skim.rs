//! Steps over the entries that describe no code, which are most of a unit.

use anyhow::Result;
use gimli::{Abbreviation, Reader as _, Unit, UnitOffset};

use super::Reader;
use crate::binary::leb128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Other,
    /// An out-of-line function that has addresses.
    Subprogram,
    InlinedCall,
    CallSite,
}

#[derive(Clone, Copy)]
struct Shape {
    role: Role,
    has_children: bool,
    /// The bytes of all attributes, where that follows from the abbreviation alone.
    fixed_size: Option<u16>,
}

pub(super) struct Skimmer<'u, 'a> {
    unit: &'u Unit<Reader<'a>>,
    /// By abbreviation code minus one, as far as the codes are consecutive.
    shapes: Vec<Shape>,
}

/// A position among a unit's entries.
pub(super) struct Cursor<'s, 'a> {
    skimmer: &'s Skimmer<'s, 'a>,
    rest: Reader<'a>,
    depth: isize,
}

pub(super) struct Stop {
    pub offset: UnitOffset,
    pub role: Role,
    /// How many levels it lies below the entry where the cursor started.
    pub depth: isize,
    /// The least depth since the last stop. Entries that deep or deeper have ended.
    pub shallowest: isize,
}

impl<'u, 'a> Skimmer<'u, 'a> {
    pub fn new(unit: &'u Unit<Reader<'a>>) -> Self {
        let shapes = (1..).map_while(|code| unit.abbreviations.get(code)).map(|known| shape_of(known, unit)).collect();
        Self { unit, shapes }
    }

    /// A cursor over the entry at `offset` and its descendants.
    pub fn subtree(&self, offset: UnitOffset) -> Result<Cursor<'_, 'a>> {
        Ok(Cursor { skimmer: self, rest: self.unit.header.range_from(offset..)?, depth: 0 })
    }
}

impl Cursor<'_, '_> {
    /// The next entry that has this role or is a subprogram.
    #[inline]
    pub fn next(&mut self, role: Role) -> gimli::Result<Option<Stop>> {
        let Skimmer { unit, shapes } = self.skimmer;
        let mut shallowest = self.depth;
        while !self.rest.is_empty() {
            let offset = UnitOffset(unit.header.length_including_self() - self.rest.len());
            let depth = self.depth;
            let code = leb128::unsigned(&mut self.rest)?;
            let mut found = Role::Other;
            if code == 0 {
                self.depth -= 1;
                shallowest = shallowest.min(self.depth);
            } else {
                let abbreviation = || unit.abbreviations.get(code).ok_or(gimli::Error::InvalidAbbreviationCode(code));
                let shape = match shapes.get(code as usize - 1) {
                    Some(shape) => *shape,
                    None => shape_of(abbreviation()?, unit),
                };
                let size = match shape.fixed_size {
                    Some(size) => usize::from(size),
                    None => {
                        let mut raw =
                            gimli::EntriesRaw::new(self.rest, unit.encoding(), &unit.abbreviations, UnitOffset(0));
                        raw.skip_attributes(abbreviation()?.attributes())?;
                        raw.next_offset().0
                    }
                };
                self.rest.skip(size)?;
                self.depth += isize::from(shape.has_children);
                found = shape.role;
            }
            if self.depth <= 0 {
                self.rest.empty();
            }
            if found == role || found == Role::Subprogram {
                return Ok(Some(Stop { offset, role: found, depth, shallowest }));
            }
        }
        Ok(None)
    }
}

fn shape_of(abbreviation: &Abbreviation, unit: &Unit<Reader<'_>>) -> Shape {
    let attributes = abbreviation.attributes();
    let has_addresses =
        || attributes.iter().any(|spec| matches!(spec.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges));
    let role = match abbreviation.tag() {
        gimli::DW_TAG_subprogram if has_addresses() => Role::Subprogram,
        gimli::DW_TAG_inlined_subroutine => Role::InlinedCall,
        gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => Role::CallSite,
        _ => Role::Other,
    };
    let size: Option<usize> = attributes.iter().map(|spec| spec.size(&unit.header)).sum();
    Shape { role, has_children: abbreviation.has_children(), fixed_size: size.and_then(|size| size.try_into().ok()) }
}
