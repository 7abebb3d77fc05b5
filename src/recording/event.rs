//! What an event measures, and how well it suits a profile.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

/// The name of the one event in script text that has no event column.
pub(super) const UNNAMED: &str = "(unnamed)";

/// Far more events than any recording for a profile has.
pub(super) const MAX_EVENTS: usize = 4096;

/// What an event counts, whatever the CPU calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// CPU cycles.
    Cycles,
    /// Retired instructions.
    Instructions,
    /// `cpu-clock` or `task-clock`.
    Clock,
    /// Branch instructions, taken or not.
    Branches,
    /// Arm SPE: each instruction that runs is as likely to be sampled as any other, with no skid.
    Operations,
    /// Arm SPE that keeps only branch instructions, whether taken or not.
    BranchOperations,
    /// Arm SPE that keeps only loads, stores or both.
    MemoryOperations,
    /// Arm SPE that keeps only operations that were slow, or had some event such as a cache miss.
    FilteredOperations,
    /// Anything else, such as cache misses.
    Other,
}

/// One of a recording's events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EventInfo {
    /// As perf spells it.
    pub name: String,
    /// What it counts.
    pub kind: EventKind,
    /// The number of its samples, in all processes.
    pub samples: u64,
    /// Whether samples have a full history of taken branches.
    pub has_branch_stacks: bool,
    /// If they have branch records that are no such history: the filter, as `perf record -j` spells it.
    pub branch_filter: Option<String>,
    /// Whether samples have call stacks, either walked by frame pointers or as copies of the stack's memory.
    pub has_call_stacks: bool,
    /// Whether this event's samples are the ones that are read.
    pub chosen: bool,
    /// Whether it asks the hardware for samples without skid.
    #[serde(skip)]
    pub(crate) is_precise: bool,
}

/// How well an event suits a profile. The event that ranks highest is read, and events of equal rank are added up.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Suitability {
    has_branch_stacks: bool,
    covers_user_code: bool,
    kind: u8,
    name: Reverse<(String, String)>,
}

impl EventInfo {
    pub(super) fn named(name: String) -> Self {
        // A single `p` asks only for a constant skid, which is one instruction.
        let modifiers = Name::parse(&name).modifiers;
        Self {
            kind: EventKind::from_name(&name),
            is_precise: modifiers.contains('P') || modifiers.matches('p').count() > 1,
            name,
            samples: 0,
            has_branch_stacks: false,
            branch_filter: None,
            has_call_stacks: false,
            chosen: false,
        }
    }

    /// What the event counts, under one name for all its spellings and CPUs. Only equal quantities add up.
    pub fn quantity(&self) -> String {
        let base = Name::parse(&self.name).base.to_ascii_lowercase();
        let name = match self.kind {
            EventKind::Cycles if base.contains("ref") => "ref-cycles",
            EventKind::Cycles => "cycles",
            EventKind::Instructions => "instructions",
            EventKind::Clock => "cpu-clock",
            EventKind::Branches if counts_taken_branches(&base) => "taken branches",
            EventKind::Branches if ALL_BRANCHES.contains(&first_term(&base)) => "branches",
            EventKind::Operations => "SPE operations",
            EventKind::BranchOperations => EventKind::SPE_BRANCHES,
            _ => return raw_code(&base).map_or(base, |code| format!("r{code:x}")),
        };
        name.to_owned()
    }

    /// `None` for an event that must not be read, given the name that the user asked for.
    pub(super) fn suitability(&self, wanted: Option<&str>) -> Option<Suitability> {
        let name = Name::parse(&self.name);
        if name.base == "dummy" || wanted.is_some_and(|wanted| !name.answers_to(&Name::parse(wanted))) {
            return None;
        }
        let kind = match self.kind {
            EventKind::Branches if self.has_branch_stacks => 5 + u8::from(counts_taken_branches(name.base)),
            EventKind::Operations | EventKind::BranchOperations => 5,
            EventKind::Cycles => 4,
            EventKind::Instructions => 3,
            EventKind::Clock => 2,
            // Without a history, these samples fall on branches only.
            EventKind::Branches => 1,
            EventKind::MemoryOperations | EventKind::FilteredOperations | EventKind::Other => 0,
        };
        // A hybrid CPU's cores may differ in precision, but not in the code that they cover.
        let levels: String = "ukh".chars().filter(|&level| name.modifiers.contains(level)).collect();
        Some(Suitability {
            has_branch_stacks: self.has_branch_stacks,
            covers_user_code: levels.is_empty() || levels.contains('u'),
            kind,
            name: Reverse((name.base.to_ascii_lowercase(), levels)),
        })
    }
}

impl EventKind {
    /// The quantity that samples of single branches count.
    pub(crate) const SPE_BRANCHES: &str = "SPE branches";

    /// Whether samples are spread so that they tell how often code ran, even without a branch history.
    pub fn is_even(self) -> bool {
        matches!(self, Self::Cycles | Self::Instructions | Self::Clock | Self::Operations | Self::BranchOperations)
    }

    fn from_name(name: &str) -> Self {
        let base = Name::parse(name).base.to_ascii_lowercase();
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| base.starts_with(prefix));
        if is_any(&["cycles", "cpu-cycles", "cpu_cycles", "ref-cycles", "cpu_clk_unhalted", "ls_not_halted_cyc"]) {
            Self::Cycles
        } else if is_any(&["instructions", "inst_retired", "ex_ret_instr"]) {
            Self::Instructions
        } else if is_any(&["cpu-clock", "task-clock"]) {
            Self::Clock
        } else if counts_taken_branches(&base)
            || base == PRINTED_SPE_BRANCHES
            || (is_any(&["branches", "branch-instructions", "br_inst_retired", "br_retired", "ex_ret_brn"])
                && !base.contains("misp"))
        {
            Self::Branches
        } else {
            Self::Other
        }
    }
}

/// What `perf script` calls the Arm SPE samples of branches.
const PRINTED_SPE_BRANCHES: &str = "branch";

/// The events for all retired branches.
const ALL_BRANCHES: [&str; 6] = [
    "branches",
    "branch-instructions",
    "br_inst_retired.all_branches",
    "br_inst_retired.any",
    "br_retired",
    "ex_ret_brn",
];

/// Intel's, AMD's and Arm's events for retired taken branches, as perf and libpfm name them, and by number.
fn counts_taken_branches(base: &str) -> bool {
    let base = base.to_ascii_lowercase();
    let names = [
        "br_inst_retired.near_taken",
        "br_inst_retired.taken",
        "ex_ret_brn_tkn",
        "retired_taken_branch_instructions",
        "branch-brs",
        "br_taken_retired",
    ];
    names.contains(&&*first_term(&base).replace(':', "."))
        || first_term(&base) == "event=0xc4"
        || matches!(raw_code(&base), Some(0x20c4 | 0xc4))
}

fn first_term(base: &str) -> &str {
    base.split(',').next().unwrap_or_default()
}

/// The number in `r20c4`, or in `raw 0x20c4`, which is what perf calls an event that has no name.
fn raw_code(base: &str) -> Option<u64> {
    let digits = ["raw 0x", "r0x", "r"].iter().find_map(|prefix| first_term(base).strip_prefix(prefix))?;
    u64::from_str_radix(digits, 16).ok()
}

/// `base:modifiers` or `pmu/base/modifiers`.
struct Name<'a> {
    pmu: &'a str,
    base: &'a str,
    modifiers: &'a str,
}

impl<'a> Name<'a> {
    fn parse(name: &'a str) -> Self {
        let (pmu, body, suffix) = match name.splitn(3, '/').collect::<Vec<_>>()[..] {
            // `cycles/period=1000/u` has terms, but no PMU.
            [base, terms, suffix] if terms.is_empty() || Self::is_setting(terms) || base.starts_with("arm_spe") => {
                ("", base, suffix)
            }
            [pmu, body, suffix] => (pmu, body, suffix),
            _ => ("", name, ""),
        };
        match body.rsplit_once(':') {
            Some((base, modifiers)) if modifiers.chars().all(|letter| "ukhIGHpPSDWebR".contains(letter)) => {
                Self { pmu, base, modifiers }
            }
            _ => Self { pmu, base: body, modifiers: suffix.trim_start_matches(':') },
        }
    }

    fn is_setting(terms: &str) -> bool {
        ["period=", "freq=", "call-graph=", "branch_type="].iter().any(|setting| terms.starts_with(setting))
    }

    /// The user may leave out the PMU and the modifiers.
    fn answers_to(&self, wanted: &Name<'_>) -> bool {
        self.base.eq_ignore_ascii_case(wanted.base)
            && (wanted.pmu.is_empty() || wanted.pmu == self.pmu)
            && wanted.modifiers.chars().all(|letter| self.modifiers.contains(letter))
    }
}
