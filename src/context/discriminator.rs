//! How LLVM and GCC pack several numbers into a DWARF discriminator.

use crate::binary::{Binary, Function, Scope};
use crate::profile::{GcovVersion, Location};

/// How a line and its discriminator become a profile's location.
#[derive(Clone, Copy, Debug)]
pub struct Keying {
    /// The whole discriminator counts, and holds no duplication factor.
    pub flow_sensitive: bool,
    pub duplication_factors: bool,
}

impl Keying {
    pub fn of(binary: &Binary<'_>, duplication_factors: bool) -> Self {
        Self { flow_sensitive: binary.has_flow_sensitive_discriminators(), duplication_factors }
    }

    pub fn location(self, line: u32, declaration_line: u32, discriminator: u32) -> Location {
        let discriminator = if self.flow_sensitive { discriminator } else { base(discriminator) };
        Location { offset: line_offset(line, declaration_line), discriminator }
    }

    /// Where a context names the call on `line`. A call probe goes by its index alone.
    pub fn call_site(self, by_probe: bool, line: u32, declaration_line: u32, discriminator: u32) -> Location {
        match by_probe {
            true => Location { offset: probe_index(discriminator), discriminator: 0 },
            false => self.location(line, declaration_line, discriminator),
        }
    }

    /// Where in its parent a scope of `function` was inlined.
    pub fn site_of_scope(self, by_probe: bool, function: &Function<'_>, scope: &Scope<'_>) -> Location {
        scope.parent.map_or_else(Location::default, |parent| {
            let declaration_line = function.scopes[parent as usize].declaration_line;
            self.call_site(by_probe, scope.call_line, declaration_line, scope.call_discriminator)
        })
    }

    /// How many executions of the source line one execution of the instruction stands for.
    pub fn duplication_factor(self, discriminator: u32) -> u16 {
        if self.flow_sensitive || !self.duplication_factors || is_probe(discriminator) {
            return 1;
        }
        component(component(discriminator).1).0.max(1) as u16
    }
}

/// What a discriminator means to the GCC that will read the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GccKeying {
    /// GCC 12 and older write discriminators, but look up lines alone.
    Lines,
    Whole,
    /// From GCC 16: 8 bits of base, 7 of duplication factor, and 11 that number the copies of the code.
    Hierarchical,
}

impl GccKeying {
    /// For code that the GCC `release` built. Another compiler's discriminators would not be the reader's.
    pub fn new(release: Option<u32>, chosen: Option<GcovVersion>) -> Self {
        match release.filter(|&release| chosen.is_none_or(|chosen| chosen == GcovVersion::of_release(release))) {
            None | Some(..=12) => Self::Lines,
            Some(13..=15) => Self::Whole,
            Some(16..) => Self::Hierarchical,
        }
    }

    /// What GCC looks up.
    pub fn location(self, line: u32, declaration_line: u32, discriminator: u32) -> Location {
        let discriminator = match self {
            Self::Lines => 0,
            Self::Whole => discriminator & 0xffff,
            Self::Hierarchical => discriminator & 0xff,
        };
        Location { offset: line_offset(line, declaration_line), discriminator }
    }

    /// Which copy of the code it is in.
    pub fn copy(self, discriminator: u32) -> u16 {
        if self == Self::Hierarchical { (discriminator >> 15 & 0x7ff) as u16 } else { 0 }
    }

    pub fn duplication_factor(self, discriminator: u32) -> u16 {
        if self == Self::Hierarchical { (discriminator as u16 >> 8 & 0x7f).max(1) } else { 1 }
    }
}

pub fn line_offset(line: u32, declaration_line: u32) -> u32 {
    line.wrapping_sub(declaration_line) & 0xffff
}

/// The index of the call probe that a call's discriminator carries.
pub fn probe_index(discriminator: u32) -> u32 {
    discriminator >> 3 & if has_original_base(discriminator) { 0x1fff } else { 0xffff }
}

fn base(discriminator: u32) -> u32 {
    match (is_probe(discriminator), has_original_base(discriminator)) {
        (true, true) => discriminator >> 16 & 7,
        (true, false) => probe_index(discriminator),
        (false, _) => component(discriminator).0,
    }
}

pub fn is_probe(discriminator: u32) -> bool {
    discriminator & 7 == 7 && discriminator != 7
}

fn has_original_base(discriminator: u32) -> bool {
    discriminator & 1 << 28 != 0
}

/// The lowest component, which is 1, 7 or 14 bits wide, and the bits after it.
fn component(bits: u32) -> (u32, u32) {
    match (bits & 1, bits & 0x40) {
        (1, _) => (0, bits >> 1),
        (_, 0) => (bits >> 1 & 0x1f, bits >> 7),
        _ => (bits >> 1 & 0x1f | (bits >> 7 & 0x7f) << 5, bits >> 14),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_are_unpacked() {
        let keying = Keying { flow_sensitive: false, duplication_factors: true };
        for (discriminator, expected) in
            [(0, (0, 1)), (18, (9, 1)), (0x11, (0, 4)), (0xc2, (33, 1)), (455_082_031, (0, 1))]
        {
            assert_eq!((base(discriminator), keying.duplication_factor(discriminator)), expected, "{discriminator}");
        }
        assert_eq!(probe_index(455_082_031), 5);
    }

    #[test]
    fn each_gcc_keeps_what_it_looks_up() {
        // Base 3, in copy 5 of a loop that was unrolled 4 times.
        let unrolled = 5 << 15 | 4 << 8 | 3;
        for (release, chosen, discriminator, (base, copy, factor)) in [
            (Some(12), None, 3, (0, 0, 1)),
            (Some(13), None, 0x403, (0x403, 0, 1)),
            (Some(16), None, unrolled, (3, 5, 4)),
            (Some(16), Some(GcovVersion::V2), unrolled, (0, 0, 1)),
            (None, Some(GcovVersion::V3), 3, (0, 0, 1)),
        ] {
            let keying = GccKeying::new(release, chosen);
            assert_eq!(keying.location(9, 2, discriminator), Location { offset: 7, discriminator: base });
            assert_eq!((keying.copy(discriminator), keying.duplication_factor(discriminator)), (copy, factor));
        }
    }
}
