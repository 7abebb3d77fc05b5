//! Makes runs that update one file in place take turns, so that none overwrites what another has added.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::units::printable;

/// A file that is both read and replaced. Its lock ends with this value, or with the process.
pub struct Update<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Update<'a> {
    /// Waits until no other run is updating `output`. Returns `None` if `output` is not among the `inputs`.
    pub fn start<'p>(output: &'a Path, inputs: impl IntoIterator<Item = &'p PathBuf>) -> Option<Self> {
        // Paths are compared, since the inode changes with each update.
        let target = output.canonicalize().ok().filter(|target| output != "-" && target.is_file())?;
        inputs.into_iter().find(|input| input.canonicalize().is_ok_and(|input| input == target))?;
        let mut has_waited = false;
        loop {
            // NFS locks only what is open for writing. An unreadable input is reported where it is read.
            let file = File::options().read(true).write(true).open(output).or_else(|_| File::open(output)).ok()?;
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                if !std::mem::replace(&mut has_waited, true) {
                    let name = printable(&output.to_string_lossy());
                    _ = writeln!(io::stderr(), "note: waiting for another run that updates {name}");
                }
                // Where locks fail, `require_unchanged` still refuses to undo another run's work.
                _ = file.lock();
            }
            // The run before has put a new file in the place of the one that it locked.
            let update = Self { path: output, file };
            if update.is_current() {
                return Some(update);
            }
        }
    }

    /// Call this just before replacing the file, because a program that takes no lock may have replaced it meanwhile.
    pub fn require_unchanged(&self) -> Result<()> {
        ensure!(
            self.is_current(),
            "{} was replaced or removed while this run was adding to it; run again",
            self.path.display()
        );
        Ok(())
    }

    fn is_current(&self) -> bool {
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        identity(self.file.metadata()) == identity(fs::metadata(self.path))
    }
}
