//! Opens a recording: tells its form, reads its header, and finds its records.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::fields::word;
use super::metadata::{FEATURE_DIRECTORY, Metadata, USED_FEATURES};
use crate::error::RecordingError;
use crate::recording::input::{self, Input};

const PIPE_HEADER_SIZE: usize = 16;
const FILE_HEADER_SIZE: u64 = 104;

/// Far above any real list of events or build ids.
const MAX_SECTION_SIZE: u64 = 256 << 20;

pub(super) struct Recording {
    pub input: Input,
    pub metadata: Metadata,
    pub is_directory: bool,
    pub cut_short: bool,
}

pub(super) fn open(path: &Path) -> Result<Recording> {
    let mut file = input::open(path)?;
    let mut directory = path.parent().filter(|_| path.ends_with("data"));
    if file.metadata()?.is_dir() {
        directory = Some(path);
        file = File::open(path.join("data")).context(RecordingError::PlainDirectory)?;
    }
    let mut start = [0; PIPE_HEADER_SIZE];
    let length = input::read_up_to(&file, &mut start)?;
    check_magic(&start[..length])?;

    if word(&start, 1) == Some(PIPE_HEADER_SIZE as u64) {
        let input = Input::rest_of(file, PIPE_HEADER_SIZE as u64)?;
        return Ok(Recording { input, metadata: Metadata::default(), is_directory: false, cut_short: false });
    }
    if !file.metadata()?.is_file() {
        // The build ids and event names of this form come after the samples that need them.
        file = spool(&start, file).context(RecordingError::CannotSpool)?;
    }
    open_file(file, directory)
}

fn check_magic(start: &[u8]) -> Result<()> {
    match start.first_chunk() {
        Some(b"PERFILE2") => ensure!(start.len() == PIPE_HEADER_SIZE, RecordingError::DamagedHeader),
        Some(b"2ELIFREP") => {
            bail!(RecordingError::BigEndian)
        }
        Some(b"PERFFILE") => bail!(RecordingError::ObsoleteFormat),
        _ => match input::describe_foreign_file(start) {
            Some(error) => bail!(error),
            None if !start.contains(&0) => {
                bail!(RecordingError::TextAsPerfData)
            }
            None => bail!(RecordingError::NotPerfData),
        },
    }
    Ok(())
}

fn spool(start: &[u8], mut rest: File) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    copy.write_all(start)?;
    io::copy(&mut rest, &mut copy)?;
    Ok(copy)
}

fn open_file(file: File, directory: Option<&Path>) -> Result<Recording> {
    let length = file.metadata()?.len();
    let mut sections = Sections { file: &file, length, budget: MAX_SECTION_SIZE };
    let header = sections.read(0, FILE_HEADER_SIZE)?.context(RecordingError::DamagedHeader)?;
    let [entry_size, events_offset, events_size, data_offset, data_size, features] =
        [2, 3, 4, 5, 6, 9].map(|index| word(&header, index).unwrap_or(0));

    let mut metadata = Metadata::default();
    let entries = sections.read(events_offset, events_size)?.context(RecordingError::DamagedHeader)?;
    // Each entry is an attribute, then the place of its ids.
    ensure!(
        (64 + 16..=events_size).contains(&entry_size) && data_offset >= FILE_HEADER_SIZE,
        RecordingError::DamagedHeader
    );
    for entry in entries.chunks_exact(entry_size as usize) {
        let (attribute, place) = entry.split_at(entry.len() - 16);
        let ids = sections.read_at(place)?.context(RecordingError::DamagedHeader)?;
        Arc::make_mut(&mut metadata.events).add(attribute, &ids)?;
    }

    // perf writes the size, and the features after the records, only when it ends in good order.
    let data_end = data_offset.saturating_add(data_size);
    let is_complete = data_size > 0 && data_end <= length;
    let cut_short = !is_complete || !read_features(&mut sections, data_end, features, &mut metadata)?;

    let mut parts = vec![(file, data_offset..if is_complete { data_end } else { length })];
    let has_thread_files = match metadata.directory_version {
        None => features & 1 << FEATURE_DIRECTORY != 0 || !is_complete,
        Some(0) => false,
        Some(1) => true,
        Some(version) => bail!(RecordingError::UnknownDirectoryLayout { version }),
    };
    if let Some(directory) = directory.filter(|_| has_thread_files) {
        parts.extend(thread_files(directory)?);
    }
    Ok(Recording { is_directory: parts.len() > 1, input: Input::files(parts)?, metadata, cut_short })
}

/// Returns whether the sections that we use were all there.
fn read_features(sections: &mut Sections<'_>, table: u64, present: u64, metadata: &mut Metadata) -> io::Result<bool> {
    let mut all_there = true;
    for feature in USED_FEATURES.into_iter().filter(|feature| present & 1 << feature != 0) {
        let rank = (present & ((1 << feature) - 1)).count_ones();
        let place = sections.read(table + 16 * u64::from(rank), 16)?;
        match sections.read_at(&place.unwrap_or_default())? {
            Some(section) => metadata.add_feature(feature, &section),
            None => all_there = false,
        }
    }
    Ok(all_there)
}

/// `data.0`, `data.1` and so on, which hold nothing but records.
fn thread_files(directory: &Path) -> Result<Vec<(File, Range<u64>)>> {
    let mut numbered = Vec::new();
    for entry in fs::read_dir(Path::new(".").join(directory))? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        numbered.extend(number.map(|number| (number, entry.path())));
    }
    numbered.sort();
    let open =
        |path: &Path| File::open(path).and_then(|file| file.metadata().map(|metadata| (file, 0..metadata.len())));
    numbered.iter().map(|(_, path)| open(path).with_context(|| input::cannot_read(path))).collect()
}

struct Sections<'a> {
    file: &'a File,
    length: u64,
    /// Bytes that may still be read, so that many entries cannot each claim the whole file.
    budget: u64,
}

impl Sections<'_> {
    /// `None` if the file does not have those bytes.
    fn read(&mut self, offset: u64, size: u64) -> io::Result<Option<Vec<u8>>> {
        if size > self.budget || size > self.length.saturating_sub(offset) {
            return Ok(None);
        }
        self.budget -= size;
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Some(bytes))
    }

    /// `place` holds an offset and a size.
    fn read_at(&mut self, place: &[u8]) -> io::Result<Option<Vec<u8>>> {
        word(place, 0).zip(word(place, 1)).map_or(Ok(None), |(offset, size)| self.read(offset, size))
    }
}
