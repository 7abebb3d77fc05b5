//! Writes a file so that a failure leaves the old one intact.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use profgen::job::Job;
use tempfile::NamedTempFile;

/// Refuses, before any work is done, a path that cannot be written or that would destroy an input.
pub fn check(path: &Path, job: &Job) -> Result<()> {
    let name = path.display();
    ensure!(
        path == "-" || folder_of(path).is_dir(),
        "cannot write {name}: its directory does not exist; create it first"
    );
    let identity =
        |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
    let Some(existing) = identity(path) else { return Ok(()) };
    // Counts and profiles may be updated in place.
    let is_updated = |input: &Path| job.partial_counts.iter().chain(&job.sample_profile).any(|path| path == input);
    let mut inputs = job.input_paths().filter(|input| !is_updated(input));
    ensure!(
        inputs.all(|input| identity(input) != Some(existing)),
        "{name} is an input, and would be overwritten; choose another output"
    );
    Ok(())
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

    pub fn commit(self) -> Result<()> {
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
