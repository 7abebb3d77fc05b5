//! The last stage, if the job asks for it: merges the profiles of several binaries into one.

use anyhow::{Result, ensure};

use super::{Generated, Run};
use crate::error::JobError;
use crate::profile::{self, Losses, WriteOptions};

impl Run<'_> {
    /// Each part comes with whether the pre-inliner ran on it.
    pub(super) fn merge(&mut self, parts: Vec<(Generated, bool)>) -> Result<(Generated, Losses)> {
        let binaries: Vec<_> = parts.iter().flat_map(|(part, _)| &part.binaries).copied().collect();
        // A whole file is marked as pre-inlined or not. A part that was left unmarked on purpose would lose counts to it.
        let must_unmark = parts.iter().any(|(part, was_preinlined)| *was_preinlined && !part.profile.traits.preinlined);
        let (profiles, options): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|(part, _)| (part.profile, part.write_options)).unzip();
        let (format, vtables) = (options[0].format, options.iter().any(|options| options.vtables));
        ensure!(options.iter().all(|options| options.format == format), JobError::MixedGcovVersions);
        let merged = self.phases.time("merge profiles", || profile::merge(profiles));
        let (mut profile, losses) =
            merged.map_err(|conflict| JobError::CannotShareProfile { conflict: conflict.to_string() })?;
        if must_unmark {
            profile::unmark_preinlined(&mut profile);
        }
        let symbol_list = options.into_iter().flat_map(|options| options.symbol_list).collect();
        let write_options = WriteOptions { format, vtables, symbol_list, ..WriteOptions::default() };
        Ok((Generated { profile, write_options, binaries }, losses))
    }
}
