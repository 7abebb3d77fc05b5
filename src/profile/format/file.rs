//! A profile file with all that it holds besides the profile.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::draft::assemble;
use super::text_reader::BYTE_ORDER_MARK;
use super::{Format, Section, parse};
use crate::demangle::demangle;
use crate::error::{self, ProfileError};
use crate::profile::summary::Summary;
use crate::profile::{Losses, Profile};
use crate::storage::Storage;

/// A profile, with all else that its file holds.
#[derive(Clone, Debug)]
pub struct ProfileFile {
    /// Where it was read from.
    pub path: PathBuf,
    /// Functions and records that the file repeats are added up.
    pub profile: Profile,
    /// What was dropped because the file lists a function with several checksums.
    pub losses: Losses,
    /// The format that the file's contents show.
    pub format: Format,
    /// The size of the file.
    pub bytes: u64,
    /// The parts of the file, including its header.
    pub sections: Vec<Section>,
    /// See [`WriteOptions::symbol_list`](super::WriteOptions::symbol_list).
    pub symbol_list: Vec<Vec<u8>>,
    /// See [`WriteOptions::partial`](super::WriteOptions::partial).
    pub partial: bool,
    /// The sum of all counts according to the summary, which text has only if it was cut. A size budget leaves it
    /// as it was.
    pub stated_counts: Option<u64>,
    pub(crate) stated_summary: Option<Summary>,
    /// The file is text, and starts with a byte order mark.
    pub has_byte_order_mark: bool,
}

impl ProfileFile {
    /// Reads a file, a pipe or `-` in any format. Text repeats each context's callers and runs to gigabytes, so only a
    /// little of a file is resident at a time.
    pub fn read(path: &Path) -> error::Result<Self> {
        let storage = Storage::default();
        let read = || Self::parse(path, storage.read_argument(path)?, |piece| storage.release(piece));
        let file = read();
        storage.require_unchanged()?;
        Ok(file.with_context(|| format!("cannot read the profile {}", path.display()))?)
    }

    /// Like [`Self::read`], for a profile that will be written again. It refuses what the compiler would.
    pub(crate) fn read_legal(path: &Path) -> Result<Self> {
        let file = Self::read(path)?;
        let Profile { shape, names, .. } = &file.profile;
        if let Some(node) = shape.par_nodes().find_first(|&node| file.profile.has_illegal_offset(node)) {
            bail!(ProfileError::LineOffsetTooLarge {
                path: path.into(),
                function: demangle(names.text(shape.label(node).name)).to_string()
            });
        }
        Ok(file)
    }

    /// Reads a file's contents from memory. The result has an empty path.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        Self::parse(Path::new(""), bytes, |_| {})
    }

    fn parse(path: &Path, bytes: &[u8], release: impl Fn(&[u8]) + Sync) -> Result<Self> {
        let mut parsed = parse(bytes, release)?;
        let (format, sections) = (parsed.format, parsed.extents.iter().map(Section::of).collect());
        let extras = std::mem::take(&mut parsed.extras);
        let symbols = extras.symbol_list.split(|&byte| byte == 0).filter(|symbol| !symbol.is_empty());
        let (profile, losses) = assemble(parsed);
        Ok(Self {
            path: path.to_owned(),
            profile,
            losses,
            format,
            bytes: bytes.len() as u64,
            sections,
            symbol_list: symbols.map(<[u8]>::to_vec).collect(),
            partial: extras.partial,
            stated_counts: extras.summary.map(|summary| summary.sum),
            stated_summary: extras.summary,
            has_byte_order_mark: bytes.starts_with(BYTE_ORDER_MARK),
        })
    }
}
