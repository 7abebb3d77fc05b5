//! Adds up profile files, and converts between formats.

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rayon::prelude::*;
use serde::Serialize;

use super::budget::uncut::Parts;
use super::transform::merge::{Conflict, kind_conflict, merge_weighted};
use super::transform::nest::nest;
use super::{Caveat, Figures, Format, Losses, Profile, ProfileFile, TreeKind, WriteOptions};
use crate::error::{self, ProfileError};

/// One of the profiles to add up.
#[derive(Clone, Debug)]
pub struct WeightedInput {
    /// A profile in any format.
    pub path: PathBuf,
    /// Every count is multiplied by it.
    pub weight: NonZeroU64,
}

/// How to add up profile files.
#[derive(Clone, Copy, Debug, Default)]
pub struct MergeOptions {
    /// The format that the result will be written in, if it is for LLVM. A sum of GCC's files keeps their format.
    pub format: Format,
    /// Turn un-nested contexts into inlinees first.
    pub nest: bool,
}

/// The sum of some profile files.
pub struct Merged {
    /// For [`encode`](super::encode) or [`fit`](super::fit).
    pub profile: Profile,
    /// These keep what the inputs held besides their profiles.
    pub write_options: WriteOptions,
    /// What the sum could not keep.
    pub report: MergeReport,
}

/// What merging did, and what it could not keep.
#[derive(Clone, Debug, Serialize)]
pub struct MergeReport {
    /// The number of files read.
    pub inputs: usize,
    /// The same as [`Figures::top_level_profiles`].
    pub functions: usize,
    /// Of the sum, before any size budget.
    pub figures: Figures,
    /// The counts of bodies that lost to a hotter version of their function.
    pub conflicting_counts: u64,
    /// The functions with several versions, if any body lost. The most contested is first.
    pub conflicts: Vec<Conflict>,
    /// Each is worth a warning.
    pub caveats: Vec<Caveat>,
}

/// Reads and adds up `inputs`. Of a function with several checksums, the version with the most counts is kept.
pub fn merge_files(inputs: &[WeightedInput], options: MergeOptions) -> error::Result<Merged> {
    let read = |input: &WeightedInput| {
        let mut file = ProfileFile::read_legal(&input.path)?;
        if file.profile.function_count() == 0 {
            return Err(ProfileError::EmptyInput { path: input.path.clone() }.into());
        }
        let uncut = file.uncut_summary();
        if options.nest && file.profile.tree_kind == TreeKind::Contexts {
            file.profile = nest(file.profile, &super::FinishOptions::default(), &mut file.losses);
        }
        Ok((file, uncut))
    };
    let files: Vec<Result<_>> = inputs.par_iter().map(read).collect();
    let (files, uncut): (Vec<_>, Vec<_>) = files.into_iter().collect::<Result<_>>()?;
    let files: Vec<_> = files.into_iter().zip(inputs).map(|(file, input)| (file, input.weight)).collect();
    if !files.iter().any(|(file, _)| file.profile.has_counts()) {
        return Err(ProfileError::NoInputHasCounts.into());
    }
    require_one_kind(&files)?;

    let some_but_not_all = |test: fn(&Profile) -> bool| {
        (1..files.len()).contains(&files.iter().filter(|(file, _)| test(&file.profile)).count())
    };
    let mut caveats: Vec<_> = files.iter().filter_map(|(file, _)| doubt(file)).collect();
    caveats.extend(some_but_not_all(|profile| profile.names.hashed().is_some()).then_some(Caveat::NamesHashed));
    caveats.extend(some_but_not_all(|profile| profile.traits.preinlined).then_some(Caveat::PartlyPreinlined));

    let cut = Parts::of(files.iter().zip(uncut).map(|((file, weight), uncut)| (&file.profile, weight.get(), uncut)));
    // A whole profile leaves nothing out that the partial ones might cover.
    let partial = files.iter().all(|(file, _)| file.partial);
    let (mut parts, mut symbol_list, mut losses) = (Vec::new(), Vec::new(), Losses::default());
    for (file, weight) in files {
        parts.push((file.profile, weight.get()));
        symbol_list.extend(file.symbol_list);
        losses += file.losses;
    }
    let (profile, conflicts) = merge_weighted(parts, &mut losses)?;

    let vtables = profile.has_vtables();
    // The compiler takes a listed function without a profile to be cold, and a cut function has none.
    if cut.is_some() && !std::mem::take(&mut symbol_list).is_empty() {
        caveats.push(Caveat::SymbolListDropped);
    }
    let uncut_summary = cut.map(|parts| parts.summary(&profile));
    let format = profile.traits.gcov_version.map_or(options.format, Format::Gcc);
    let write_options = WriteOptions { format, vtables, symbol_list, partial, uncut_summary, ..Default::default() };
    caveats.extend(profile.shape.nodes().any(|node| profile.total(node) == u64::MAX).then_some(Caveat::Saturated));
    caveats.extend(write_options.caveats(&profile));
    let report = MergeReport {
        inputs: inputs.len(),
        functions: profile.function_count(),
        figures: profile.figures(),
        conflicting_counts: losses.conflicting_counts,
        conflicts,
        caveats,
    };
    Ok(Merged { profile, write_options, report })
}

/// llvm-profdata adds up such files too.
fn doubt(ProfileFile { path, profile, .. }: &ProfileFile) -> Option<Caveat> {
    let path = path.to_string_lossy().into_owned();
    if !profile.has_counts() {
        return Some(Caveat::NoCounts(path));
    }
    profile.shape.par_nodes().any(|node| profile.lacks_checksum(node)).then_some(Caveat::NoChecksum(path))
}

fn require_one_kind(files: &[(ProfileFile, NonZeroU64)]) -> Result<()> {
    let first = &files[0].0;
    for (file, _) in files {
        if let Some(conflict) = kind_conflict(&first.profile, &file.profile) {
            let only_layouts_differ = first.profile.traits.probes == file.profile.traits.probes
                && first.profile.traits.for_gcc == file.profile.traits.for_gcc
                && first.profile.tree_kind != file.profile.tree_kind;
            bail!(ProfileError::InputsOfMixedKinds {
                first: first.path.clone(),
                second: file.path.clone(),
                conflict: conflict.to_string(),
                only_layouts_differ
            });
        }
    }
    Ok(())
}
