//! How large the profile would be if it were written after an earlier stage.

use anyhow::Result;
use serde::Serialize;

use crate::profile::{self, FinishOptions, Profile, Thresholds, WriteOptions};

/// The size that the profile had at some point of a job.
#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    /// The name of the stage, such as `after pre-inlining`.
    pub name: &'static str,
    /// The number of contexts that have counts of their own.
    pub contexts: usize,
    /// The size of the file, had it been written then.
    pub bytes: usize,
}

impl Stage {
    /// Measures a profile that is nested as `finish` says, but neither merged nor trimmed.
    pub(super) fn unfinished(
        name: &'static str,
        profile: &Profile,
        finish: &FinishOptions,
        options: &WriteOptions,
    ) -> Result<Self> {
        let nothing_is_cold = Thresholds::default();
        let stage = Self::finished(name, &profile::finish(profile.clone(), &nothing_is_cold, finish).0, options)?;
        Ok(Self { contexts: profile.context_count(), ..stage })
    }

    pub(super) fn finished(name: &'static str, profile: &Profile, options: &WriteOptions) -> Result<Self> {
        Ok(Self { name, contexts: profile.context_count(), bytes: profile::encode(profile, options)?.len() })
    }
}
