//! What a written profile does not keep, and what is doubtful about its inputs.

use std::fmt;

use serde::Serialize;

use super::{Format, Profile, WriteOptions};

/// Something that the inputs say and the result does not, or that an input lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    /// The input at this path has only zeros.
    NoCounts(String),
    /// The input at this path has a function with probes and no checksum, as text that is cut short does.
    NoChecksum(String),
    /// Some inputs have MD5 hashes in place of names, so all names in the result are hashes.
    NamesHashed,
    /// Only some inputs are pre-inlined, but the whole result is marked as pre-inlined.
    PartlyPreinlined,
    /// A count has reached 2^64 - 1.
    Saturated,
    /// The format has no room for the symbol list.
    SymbolListLost,
    /// Some input was cut, and the symbol list of another would mark what it lost as cold.
    SymbolListDropped,
    /// The format cannot mark a profile as partial.
    PartialFlagLost,
    /// The format cannot mark discriminators as flow-sensitive.
    FlowSensitiveFlagLost,
    /// The format has no room for the pre-inliner's decisions.
    InlineDecisionsLost,
    /// The format cannot mark inlinees whose counts are in a top-level profile too.
    CopyMarksLost,
    /// The format has no room for vtable counts.
    VtablesLost,
    /// The profile was cut, and the compiler will not read its summary from this format.
    ThresholdsLost,
}

impl Caveat {
    /// Whether an input may be damaged.
    pub fn is_of_an_input(&self) -> bool {
        matches!(self, Self::NoCounts(_) | Self::NoChecksum(_))
    }
}

impl WriteOptions {
    /// What writing `profile` in this format loses.
    pub fn caveats(&self, profile: &Profile) -> Vec<Caveat> {
        let (is_plain, is_raw) = (self.format != Format::ExtBinary, self.format == Format::Binary);
        // Only LLVM has a use for a symbol list.
        let is_for_llvm = !matches!(self.format, Format::Gcc(_));
        let all = [
            (is_plain && is_for_llvm && !self.symbol_list.is_empty(), Caveat::SymbolListLost),
            (is_plain && self.partial, Caveat::PartialFlagLost),
            (is_plain && profile.traits.flow_sensitive, Caveat::FlowSensitiveFlagLost),
            (is_raw && profile.traits.preinlined, Caveat::InlineDecisionsLost),
            (is_raw && profile.has_copy_marks(), Caveat::CopyMarksLost),
            (is_raw && profile.has_vtables(), Caveat::VtablesLost),
            (self.format == Format::Text && self.uncut_summary.is_some(), Caveat::ThresholdsLost),
        ];
        all.into_iter().filter_map(|(is_lost, caveat)| is_lost.then_some(caveat)).collect()
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lost = |what| format!("this format cannot hold {what}");
        formatter.write_str(&match self {
            Self::NoCounts(path) => format!("{path} has no counts"),
            Self::NoChecksum(path) => {
                format!("{path} has probes without a checksum, so it may be cut short")
            }
            Self::NamesHashed => "some inputs have MD5 hashes in place of names, so the result has too".to_owned(),
            Self::PartlyPreinlined => {
                "only some inputs are pre-inlined; the compiler will read the whole result as pre-inlined".to_owned()
            }
            Self::Saturated => "some counts overflowed, and stay at 2^64 - 1".to_owned(),
            Self::SymbolListLost => lost("the symbol list"),
            Self::SymbolListDropped => "left out the symbol list, which would mark the functions that a budget cut \
                from some inputs as cold"
                .to_owned(),
            Self::PartialFlagLost => lost("the mark of a partial profile"),
            Self::FlowSensitiveFlagLost => lost("the mark of flow-sensitive discriminators"),
            Self::InlineDecisionsLost => lost("the pre-inliner's decisions"),
            Self::CopyMarksLost => lost("the marks of inlinees that are copied to top-level profiles"),
            Self::VtablesLost => lost("vtable counts"),
            Self::ThresholdsLost => lost("the thresholds for hot and cold code of a profile that was cut"),
        })
    }
}
