//! Finds the files that hold a stripped binary's debug info, as GDB does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use object::{Object, ObjectSection};

use super::elf::{Elf, Section};
use super::{Binary, DebugOptions};
use crate::error::BinaryError;
use crate::hex::Hex;

/// The separate debug file of `binary`, unless it has its own DWARF or names none.
pub(super) fn find<'a>(binary: &Elf<'a>, options: &DebugOptions) -> Result<Option<Elf<'a>>> {
    let Some(debug) = search(binary, options)? else { return Ok(None) };
    let text = |file: &Elf<'_>| file.file.section_by_name(".text").map(|section| section.address());
    ensure!(
        text(binary).zip(text(&debug)).is_none_or(|(ours, theirs)| ours == theirs),
        BinaryError::MovedAfterLinking { path: binary.path.to_path_buf(), debug_file: debug.path.to_path_buf() }
    );
    Ok(Some(debug))
}

impl Binary<'_> {
    /// Fails if BOLT rewrote the binary and dropped its debug info. No other file describes the new code.
    pub fn require_debug_info_after_bolt(&self) -> Result<()> {
        require_debug_info_after_bolt(&self.elf)
    }
}

fn require_debug_info_after_bolt(binary: &Elf<'_>) -> Result<()> {
    // The note holds BOLT's command line.
    let note = binary.section(".note.bolt_info")?;
    ensure!(
        note.is_empty() || note.contains_str("-update-debug-sections"),
        BinaryError::RewrittenByBolt { path: binary.path.to_path_buf() }
    );
    Ok(())
}

fn search<'a>(binary: &Elf<'a>, options: &DebugOptions) -> Result<Option<Elf<'a>>> {
    if let Some(path) = &options.debug_binary {
        let debug = Elf::open(binary.storage, path)?;
        if !belongs(&debug, binary) {
            require_debug_info_after_bolt(binary)?;
            let (path, debug_file) = (binary.path.to_path_buf(), path.clone());
            bail!(match [binary, &debug].map(|elf| elf.build_id().map(|id| Hex(id).to_string())) {
                [Some(build_id), Some(debug_build_id)] => {
                    BinaryError::DebugFileOfOtherBuild { path, build_id, debug_file, debug_build_id }
                }
                _ => BinaryError::DebugFileOfOtherCode { path, debug_file },
            });
        }
        return Ok(Some(debug));
    }
    if binary.has_dwarf() {
        return Ok(None);
    }

    let link = binary.file.gnu_debuglink().ok().flatten();
    let mut candidates = binary.build_id().map_or_else(Vec::new, |id| by_build_id(id, options));
    if let Some((link, _)) = link {
        for folder in folders_of(&binary.path) {
            candidates.extend([folder.join(as_path(link)), folder.join(".debug").join(as_path(link))]);
            let below_root = folder.strip_prefix("/").unwrap_or(&folder);
            candidates.extend(roots(options).map(|root| root.join(below_root).join(as_path(link))));
        }
        candidates.extend(options.directories.iter().map(|root| root.join(as_path(link))));
    }
    let found = open_each(binary, &candidates).find(|debug| debug.has_dwarf() && belongs(debug, binary));
    let is_needed = !options.symbols_suffice || binary.symbol_count() == 0;
    if let (None, Some((link, _)), true) = (&found, link, is_needed) {
        require_debug_info_after_bolt(binary)?;
        bail!(BinaryError::DebugFileMissing { path: binary.path.to_path_buf(), debug_file: as_path(link).into() });
    }
    Ok(found)
}

/// Whether two files come from one build, by the best evidence that they have.
fn belongs<'a>(debug: &Elf<'a>, binary: &Elf<'a>) -> bool {
    if let (Some(ours), Some(theirs)) = (binary.build_id(), debug.build_id()) {
        return ours == theirs;
    }
    match binary.file.gnu_debuglink().ok().flatten() {
        Some((_, checksum)) if crc32fast::hash(debug.file.data()) == checksum => true,
        // The unstripped original does not match the checksum of the debug link, but equal code shows that it is the
        // same build.
        Some(_) => debug.holds_code() && has_same_code(debug, binary),
        None => has_same_code(debug, binary),
    }
}

/// Compares the places of the code sections, and their bytes where `debug` has kept them.
fn has_same_code<'a>(debug: &Elf<'a>, binary: &Elf<'a>) -> bool {
    let headers = if binary.has_sections() { binary } else { debug };
    let is_same = |((here, ours), (there, theirs)): ((u64, Section<'a, '_>), (u64, Section<'a, '_>))| {
        (here, ours.size()) == (there, theirs.size())
            && (theirs.file_range().is_none() || theirs.data().ok() == binary.loaded_bytes(&ours))
    };
    headers.code_sections().count() == debug.code_sections().count()
        && headers.code_sections().zip(debug.code_sections()).all(is_same)
}

/// The file into which dwz moved what `debug` shares with others; `Err` holds its name if it is missing.
pub(super) fn find_supplement<'a>(debug: &Elf<'a>, options: &DebugOptions) -> Result<Option<Elf<'a>>, PathBuf> {
    let (link, id) = match debug.file.gnu_debugaltlink().ok().flatten() {
        Some((link, id)) => (link, Some(id)),
        None => match supplement_section(debug) {
            Some((false, link, _)) => (link, None),
            _ => return Ok(None),
        },
    };
    let link = as_path(link);
    let mut candidates = places_for(link, &debug.path, options);
    candidates.extend(id.into_iter().flat_map(|id| by_build_id(id, options)));
    let checksum = |file: &Elf<'a>| supplement_section(file).map(|(.., checksum)| checksum);
    let found = open_each(debug, &candidates).find(|supplement| match id {
        Some(_) => supplement.build_id() == id,
        None => checksum(supplement) == checksum(debug),
    });
    found.map(Some).ok_or_else(|| link.to_owned())
}

/// DWARF 5's `.debug_sup`, after its version: whether this is the supplement, that file's name, and its checksum.
fn supplement_section<'a>(file: &Elf<'a>) -> Option<(bool, &'a [u8], &'a [u8])> {
    let [_, _, is_supplement, rest @ ..] = file.file.section_by_name(".debug_sup")?.data().ok()? else { return None };
    let (name, checksum) = rest.split_at(memchr::memchr(0, rest)?);
    Some((*is_supplement != 0, name, checksum))
}

/// Where a file that `referrer` names may be, now that either may have been moved.
pub(super) fn places_for(name: &Path, referrer: &Path, options: &DebugOptions) -> Vec<PathBuf> {
    let mut places = vec![name.to_owned()];
    for folder in folders_of(referrer).into_iter().chain(options.directories.iter().cloned()) {
        places.push(folder.join(name));
        places.extend(name.file_name().map(|file_name| folder.join(file_name)));
    }
    places
}

pub(super) fn open_each<'a>(beside: &Elf<'a>, paths: &[PathBuf]) -> impl Iterator<Item = Elf<'a>> {
    paths.iter().filter(|path| path.is_file()).filter_map(|path| Elf::open(beside.storage, path).ok())
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn by_build_id(id: &[u8], options: &DebugOptions) -> Vec<PathBuf> {
    let Some((first, rest)) = id.split_at_checked(1) else { return Vec::new() };
    let entry = format!(".build-id/{}/{}", Hex(first), Hex(rest));
    let mut paths: Vec<_> = roots(options).map(|root| root.join(format!("{entry}.debug"))).collect();
    if let Some(home) = std::env::home_dir() {
        // The caches of perf and of debuginfod's clients.
        paths.extend(["debug", "elf"].map(|file| home.join(".debug").join(&entry).join(file)));
        paths.push(home.join(format!(".cache/debuginfod_client/{}/debuginfo", Hex(id))));
    }
    paths
}

fn roots(options: &DebugOptions) -> impl Iterator<Item = &Path> {
    options.directories.iter().map(PathBuf::as_path).chain([Path::new("/usr/lib/debug")])
}

/// The folder of a path as given, and with links resolved.
fn folders_of(path: &Path) -> Vec<PathBuf> {
    let paths = [Some(path.to_owned()), path.canonicalize().ok()];
    paths.iter().flatten().filter_map(|path| path.parent()).map(Path::to_owned).collect()
}
