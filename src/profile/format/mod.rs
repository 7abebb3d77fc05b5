//! LLVM's three file formats for sample profiles, and GCC's.

mod allowance;
mod binary;
mod binary_reader;
mod binary_writer;
mod draft;
mod features;
mod file;
mod footprint;
mod gcc;
mod gcc_instances;
mod gcc_names;
mod gcc_reader;
mod listing;
mod sections;
mod spelling;
mod tally;
mod text_reader;
mod text_writer;

use anyhow::{Result, anyhow, bail, ensure};

pub use file::ProfileFile;
pub use footprint::{Footprint, Section};
pub use gcc::GcovVersion;
pub(super) use gcc_instances::as_in_gcc_file;
pub(super) use sections::Sections;

use self::draft::{Contents, Parsed, assemble};
use super::summary::Summary;
use super::{Losses, Profile, TreeKind};
use crate::error::{self, ProfileError};

/// The format of a profile file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// LLVM's text format.
    Text,
    /// The raw binary format, which has no room for contexts, checksums or attributes.
    Binary,
    /// LLVM's extensible binary format, which can hold everything.
    #[default]
    ExtBinary,
    /// For `gcc -fauto-profile`. The profile must have been made for GCC.
    Gcc(GcovVersion),
}

/// All but `format` concern only [`Format::ExtBinary`].
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// The extensible one by default.
    pub format: Format,
    /// Write hashes in place of names.
    pub md5_names: bool,
    /// Compress each section with zlib.
    pub compress: bool,
    /// Keep vtable counts. Text always has them.
    pub vtables: bool,
    /// The functions of the binary, in any order. The compiler takes those without a profile to be cold.
    pub symbol_list: Vec<Vec<u8>>,
    /// Tells the compiler that the profile covers only part of the program.
    pub partial: bool,
    /// In the summary of un-nested contexts, count each separately.
    pub summary_per_context: bool,
    /// Written in place of the profile's own, in a format that has one. See [`ProfileFile::uncut_summary`].
    pub uncut_summary: Option<Summary>,
}

/// Indentation makes the size of text quadratic in the depth.
const MAX_TEXT_DEPTH: usize = 10_000;

/// The contents of a profile file.
pub fn encode(profile: &Profile, options: &WriteOptions) -> error::Result<Vec<u8>> {
    Ok(encode_with_summary(profile, options, options.uncut_summary.as_ref())?)
}

/// A `summary` is written in place of the profile's own.
pub(super) fn encode_with_summary(
    profile: &Profile,
    options: &WriteOptions,
    summary: Option<&Summary>,
) -> Result<Vec<u8>> {
    match (profile.traits.for_gcc, matches!(options.format, Format::Gcc(_))) {
        (true, false) => bail!(ProfileError::MadeForGcc),
        (false, true) => bail!(ProfileError::MadeForLlvm),
        _ => {}
    }
    // The compiler would take the hashes for names, and find no function.
    ensure!(options.format == Format::ExtBinary || profile.names.hashed().is_none(), ProfileError::HashesNeedExtBinary);
    spelling::require_lossless(profile, options)?;
    match options.format {
        Format::Text => {
            // The last node is among the deepest.
            let depth = profile.shape.nodes().next_back().map_or(0, |last| profile.shape.ancestry(last).count());
            ensure!(
                profile.tree_kind == TreeKind::Contexts || depth <= MAX_TEXT_DEPTH,
                ProfileError::TooDeepForText { depth, limit: MAX_TEXT_DEPTH }
            );
            Ok(text_writer::write(profile, summary))
        }
        Format::Binary => {
            ensure!(!profile.traits.probes, ProfileError::ProbesInRawBinary);
            ensure!(profile.tree_kind == TreeKind::Nested, ProfileError::ContextsInRawBinary);
            Ok(binary_writer::write_raw(profile, summary))
        }
        Format::Gcc(version) => {
            ensure!(profile.traits.gcov_version.is_none_or(|own| own == version), ProfileError::OtherGcovVersion);
            Ok(gcc::write(profile, version, summary))
        }
        Format::ExtBinary => Ok(Sections::of(profile, options, summary)?.into_file()),
    }
}

/// Reads a profile in any format. Repeated functions and records add up. A symbol list is not kept.
pub fn decode(bytes: &[u8]) -> error::Result<(Profile, Losses)> {
    Ok(parse(bytes, |_| {}).map(assemble)?)
}

/// Tells what each byte of a profile file is spent on.
pub fn measure(bytes: &[u8]) -> Result<Footprint> {
    Footprint::of(parse(bytes, |_| {})?, bytes.len())
}

fn parse<C: Contents>(bytes: &[u8], release: impl Fn(&[u8]) + Sync) -> Result<Parsed<C>> {
    let as_damage = |error: anyhow::Error| match error.is::<ProfileError>() {
        true => error,
        false => anyhow!(ProfileError::Damaged { detail: format!("{error:#}") }),
    };
    if let Some(rest) = bytes.strip_prefix(binary::RAW_MAGIC) {
        binary_reader::read_raw(rest).map_err(as_damage)
    } else if let Some(rest) = bytes.strip_prefix(binary::EXTENSIBLE_MAGIC) {
        features::require_known(rest)?;
        binary_reader::read_extensible(bytes).map_err(as_damage)
    } else if let Some(number) = gcc::stated_version(bytes) {
        let known = [GcovVersion::V1, GcovVersion::V2, GcovVersion::V3].into_iter().find(|&it| it as u8 == number);
        gcc_reader::read(bytes, known.ok_or(ProfileError::UnknownGcovVersion { version: number })?).map_err(as_damage)
    } else {
        text_reader::read(bytes, release)
    }
}
