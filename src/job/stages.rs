//! How large the profile would be if it were written after an earlier stage.

use anyhow::Result;
use serde::Serialize;

use crate::profile::{self, FinishOptions, Profile, Thresholds, WriteOptions};

#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub name: &'static str,
    pub contexts: usize,
    pub bytes: usize,
}

impl Stage {
    /// Of a profile that is nested as `finish` says, but neither merged nor trimmed.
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
