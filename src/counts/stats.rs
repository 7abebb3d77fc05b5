//! Where the samples went. Every sample is used, or counted under one reason.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::collections::add_saturating;
use crate::error::CountsError;
use crate::recording::{self, EventKind};

/// Why a sample added nothing to the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    /// Of an event other than the chosen one.
    OtherEvent,
    /// Of a process other than the chosen one.
    OtherProcess,
    /// The record could not be parsed.
    Malformed,
    /// Its branch stack is empty, unlike others in its recording.
    NoBranches,
    /// Its instruction, or each of its branches, is outside the binary.
    OtherObject,
    /// In a file with the binary's name and another build id.
    OtherBuild,
    /// Its instruction or its branches are not those of the binary's code.
    CodeMismatch,
}

/// What a sample tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The latest taken branches.
    Branches,
    /// One instruction.
    Timer,
}

/// Where the samples went, as far as one binary is concerned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SampleStats {
    /// The sum of `used` and all of `unused`.
    pub read: u64,
    /// Those that added to the counts.
    pub used: u64,
    /// The others, by reason.
    pub unused: BTreeMap<SkipReason, u64>,
    /// The samples under [`SkipReason::OtherObject`], by the path of the object that they hit.
    pub other_objects: BTreeMap<String, u64>,
    /// The build ids behind [`SkipReason::OtherBuild`].
    pub other_builds: BTreeSet<String>,
    /// Used samples whose call stack was cut short, because the branches or the code contradict it.
    pub broken_stacks: u64,
    /// Many stacks are broken, and code that ran was compiled without frame pointers.
    #[serde(default)]
    pub omits_frame_pointers: bool,
    /// Used timer samples that lie on the instruction that caused their event, and not on a later one.
    #[serde(default)]
    pub precise: u64,
    /// Samples that the kernel dropped. They are not among those read.
    pub lost: u64,
    /// `None` if no sample is used.
    pub method: Option<Method>,
    /// What the used samples measure, if the recordings say.
    pub event: Option<EventKind>,
    /// That event, under a name that is the same on all CPUs.
    pub quantity: Option<String>,
    /// Some recorded file could be told from the binary only by its name, for want of a build id.
    #[serde(skip)]
    pub matched_by_name: bool,
    /// Each recorded path of the binary, with the runtime address of its first page of code.
    #[serde(skip)]
    pub loads: BTreeSet<(String, u64)>,
}

impl SampleStats {
    /// Stands in [`Self::other_objects`] for addresses that no mapping covers.
    pub const UNMAPPED: &str = "[unknown]";

    /// The samples that were left out for `reason`.
    pub fn unused(&self, reason: SkipReason) -> u64 {
        self.unused.get(&reason).copied().unwrap_or(0)
    }

    pub(super) fn leave_out(&mut self, reason: SkipReason, samples: u64) {
        if samples > 0 {
            add_saturating(self.unused.entry(reason).or_default(), samples);
        }
    }

    /// Adds the statistics of the input at `path`. Fails if that input measures something else.
    pub(crate) fn add(&mut self, other: Self, path: &Path) -> Result<()> {
        if let (Some(ours), Some(theirs)) = (self.method, other.method)
            && ours != theirs
        {
            let [ours, theirs] = [ours, theirs].map(|method| match method {
                Method::Branches => "branch records",
                Method::Timer => "timer samples",
            });
            bail!(CountsError::MixedMethods { input: recording::name_of(path).into(), method: theirs, earlier: ours });
        }
        if let (Some(ours), Some(theirs)) = (&self.quantity, &other.quantity)
            && ours != theirs
        {
            bail!(CountsError::MixedEvents {
                input: recording::name_of(path).into(),
                event: theirs.clone(),
                earlier: ours.clone()
            });
        }
        self.method = self.method.or(other.method);
        self.event = self.event.or(other.event);
        self.quantity = self.quantity.take().or(other.quantity);
        self.matched_by_name |= other.matched_by_name;
        self.omits_frame_pointers |= other.omits_frame_pointers;
        add_saturating(&mut self.read, other.read);
        add_saturating(&mut self.used, other.used);
        add_saturating(&mut self.broken_stacks, other.broken_stacks);
        add_saturating(&mut self.precise, other.precise);
        add_saturating(&mut self.lost, other.lost);
        other.unused.into_iter().for_each(|(reason, samples)| self.leave_out(reason, samples));
        for (object, samples) in other.other_objects {
            add_saturating(self.other_objects.entry(object).or_default(), samples);
        }
        self.other_builds.extend(other.other_builds);
        self.loads.extend(other.loads);
        Ok(())
    }
}
