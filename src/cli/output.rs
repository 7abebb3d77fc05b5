//! Writes a file so that a failure leaves the old one intact.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use profgen::job::Job;
use tempfile::NamedTempFile;

/// A file to be written.
pub struct Destination<'a> {
    pub path: &'a Path,
    /// The inputs of its own kind, which it may update in place.
    pub may_replace: &'a [PathBuf],
}

/// Refuses, before any work is done, paths that cannot be written or that would destroy an input or each other.
pub fn check(destinations: &[Destination<'_>], job: &Job) -> Result<()> {
    let mut taken = Vec::new();
    for &Destination { path, may_replace } in destinations {
        let name = path.display();
        if path != "-" {
            ensure!(!names_folder(path), "cannot write {name}: it is a directory; name a file");
            ensure!(folder_of(path).is_dir(), "cannot write {name}: its directory does not exist; create it first");
        }
        let Some(place) = Place::of(path, "/dev/stdout") else { continue };
        let is_here = |input: &Path| Place::of(input, "/dev/stdin").as_ref() == Some(&place);
        let updated = may_replace.iter().filter(|input| is_here(input)).count();
        ensure!(
            !path.exists() || job.input_paths().filter(|input| is_here(input)).count() == updated,
            "{name} is an input, and would be overwritten; choose another output"
        );
        // Debug files are inputs too, but are found only later.
        ensure!(!is_elf_file(path), "{name} is an ELF file, and would be overwritten; choose another output");
        ensure!(!taken.contains(&place), "two outputs would be written to {name}; give each its own");
        taken.push(place);
    }
    Ok(())
}

pub fn names_folder(path: &Path) -> bool {
    path != "-" && (path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/"))
}

/// Where a path leads, however it is spelled.
#[derive(PartialEq)]
enum Place {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Place {
    /// `stream` is what `-` stands for. `None` for a device, such as a terminal, which loses nothing by being shared.
    fn of(path: &Path, stream: &str) -> Option<Self> {
        match fs::metadata(if path == "-" { Path::new(stream) } else { path }) {
            Ok(file) if file.file_type().is_char_device() => None,
            Ok(file) => Some(Self::Existing { device: file.dev(), inode: file.ino() }),
            Err(_) => Some(Self::New(folder_of(path).canonicalize().ok()?.join(path.file_name()?))),
        }
    }
}

fn is_elf_file(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

/// Contents that are ready to take their place.
pub struct Output<'a> {
    path: &'a Path,
    state: State<'a>,
}

enum State<'a> {
    /// Written beside the file that it will replace.
    Staged(NamedTempFile, PathBuf),
    /// For standard output, a pipe or a device, which cannot be replaced.
    Held(&'a [u8]),
}

impl<'a> Output<'a> {
    pub fn stage(path: &'a Path, bytes: &'a [u8]) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        // `/dev/stdout` may lead to a file, but one that the shell holds open.
        let is_stream =
            path == "-" || path.starts_with("/proc") || path.starts_with("/dev/fd") || path == "/dev/stdout";
        if is_stream || existing.as_ref().is_some_and(|file| !file.is_file()) {
            return Ok(Self { path, state: State::Held(bytes) });
        }
        let stage = || {
            // A link stays a link.
            let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            let mut builder = tempfile::Builder::new();
            let mut file = builder
                .prefix(".profgen")
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder_of(&target))?;
            existing.map(|old| file.as_file().set_permissions(old.permissions())).transpose()?;
            file.as_file_mut().write_all(bytes)?;
            Ok(State::Staged(file, target))
        };
        Ok(Self { path, state: stage().map_err(|error| cannot_write(path, &error))? })
    }

    /// Streams go first: writing to one can still fail, and then no old file has been replaced.
    pub fn commit_all(mut outputs: Vec<Self>) -> Result<()> {
        outputs.sort_by_key(|output| matches!(output.state, State::Staged(..)));
        outputs.into_iter().try_for_each(Self::commit)
    }

    fn commit(self) -> Result<()> {
        match self.state {
            State::Staged(file, target) => file.persist(target).map(drop).map_err(|failure| failure.error),
            State::Held(bytes) if self.path == "-" => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            State::Held(bytes) => {
                File::options().append(true).open(self.path).and_then(|mut file| file.write_all(bytes))
            }
        }
        .map_err(|error| cannot_write(self.path, &error))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {}; make room or choose another path", path.display(), error.kind())
}
