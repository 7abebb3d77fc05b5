//! What to do about each of the library's caveats, in terms of the command line.

use profgen::profile::Caveat;

/// The caveat, followed by its remedy if it has one.
pub fn describe(caveat: &Caveat) -> String {
    use Caveat::*;
    let remedy = match caveat {
        NamesHashed | PartlyPreinlined => return caveat.to_string(),
        NoCounts(_) => "make it again, or leave it out",
        NoChecksum(_) => "copy it or make it again",
        Saturated => "use smaller weights",
        SymbolListDropped => "merge whole profiles, and give --max-size then",
        SymbolListLost
        | PartialFlagLost
        | FlowSensitiveFlagLost
        | InlineDecisionsLost
        | CopyMarksLost
        | VtablesLost
        | ThresholdsLost => "--format=extbinary can",
    };
    format!("{caveat}; {remedy}")
}

pub fn warning(caveat: &Caveat) -> String {
    format!("warning: {}", describe(caveat))
}
