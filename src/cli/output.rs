//! Writes a file so that a failure leaves the old one intact.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use profgen::profile::{Caveat, Fit};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::TempPath;

use super::signals;
use super::units::output_name;

/// The first bytes of files that must never be overwritten. Debug files are inputs too, but are found only later.
const PRECIOUS: [(&[u8], &str); 3] =
    [(b"\x7fELF", "an ELF file"), (b"PERFILE2", "a recording"), (b"profgen counts ", COUNTS)];
/// A fleet keeps saved counts in place of its recordings, so only other counts may replace them.
const COUNTS: &str = "a file of saved counts";
/// The kernel's own limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;
/// The permissions of a new file, before the umask is applied.
const NEW_FILE_MODE: u32 = 0o666;

/// A profile or a file of counts.
pub struct Written<'a> {
    pub path: &'a Path,
    pub bytes: Vec<u8>,
    /// The positions in the job of the binaries that the file covers.
    pub binaries: Vec<usize>,
    /// What its format could not hold.
    pub caveats: Vec<Caveat>,
    /// How it met `--max-size`.
    pub fit: Option<Fit>,
}

/// A file to be written.
pub struct Destination<'a> {
    pub path: &'a Path,
    /// The inputs of its own kind, which it may update in place.
    pub may_replace: &'a [PathBuf],
    /// It is written by `--save-counts`.
    pub is_counts: bool,
}

impl<'a> Destination<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, may_replace: &[], is_counts: false }
    }
}

/// Refuses, before any work is done, paths that cannot be written or that would destroy an input or each other.
pub fn check(destinations: &[Destination<'_>], inputs: &[&Path], argument_files: &[PathBuf]) -> Result<()> {
    let inputs: Vec<_> = inputs.iter().copied().chain(argument_files.iter().map(PathBuf::as_path)).collect();
    let mut taken = Vec::new();
    for &Destination { path, may_replace, is_counts } in destinations {
        let name = path.display();
        if path != "-" {
            ensure!(!names_folder(path), "cannot write {name}: it is a directory; name a file");
            ensure!(folder_of(path).is_dir(), "cannot write {name}: its directory does not exist; create it first");
        }
        let Some(place) = Place::of(path, "/dev/stdout") else { continue };
        let is_here = |input: &Path| Place::of(input, "/dev/stdin").as_ref() == Some(&place);
        let updated = may_replace.iter().filter(|input| is_here(input)).count();
        ensure!(
            !path.exists() || inputs.iter().filter(|input| is_here(input)).count() == updated,
            "{name} is an input, and would be overwritten; choose another output"
        );
        if let Some(kind) = precious_kind(path).filter(|&kind| !(is_counts && kind == COUNTS)) {
            bail!("{name} is {kind}, and would be overwritten; choose another output");
        }
        ensure!(!taken.contains(&place), "two outputs would be written to {name}; give each its own");
        taken.push(place);
    }
    Ok(())
}

/// The folders that had to be created for an output, innermost first. Those that stay empty are removed again.
pub struct NewFolders<'a>(Vec<&'a Path>);

impl<'a> NewFolders<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        let new = Self(path.ancestors().take_while(|folder| !folder.exists()).collect());
        fs::create_dir_all(path)
            .map_err(|error| anyhow!("cannot create {}: {}; choose another directory", path.display(), error.kind()))?;
        Ok(new)
    }
}

impl Drop for NewFolders<'_> {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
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

fn precious_kind(path: &Path) -> Option<&'static str> {
    // `perf record --threads` puts its header in `data`, and bare records in `data.0` and so on.
    let path = path.canonicalize().ok()?;
    let is_numbered = path.extension().is_some_and(|number| number.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let header = (is_numbered && path.file_stem()? == "data").then(|| path.with_extension(""));
    [path].into_iter().chain(header).filter(|path| path.is_file()).find_map(|path| {
        let mut start = Vec::new();
        File::open(path).ok()?.take(16).read_to_end(&mut start).ok()?;
        PRECIOUS.iter().find(|(magic, _)| start.starts_with(magic)).map(|&(_, kind)| kind)
    })
}

/// Contents that are ready to take their place.
pub struct Output<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    /// The file to replace, with links followed. `None` for standard output, a pipe or a device.
    target: Option<PathBuf>,
    /// The bytes in a file without a name, of which not even a killed run leaves a trace. Not all file systems can.
    unnamed: Option<File>,
}

impl<'a> Output<'a> {
    pub fn stage(path: &'a Path, bytes: &'a [u8]) -> Result<Self> {
        // `/dev/stdout` may lead to a file, but one that the shell holds open.
        let is_open = |link: &PathBuf| {
            folder_of(link).canonicalize().is_ok_and(|folder| folder.starts_with("/proc") && folder.ends_with("fd"))
        };
        let follow = |link: &PathBuf| fs::read_link(link).ok().map(|next| folder_of(link).join(next));
        let links: Vec<_> = std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).collect();
        let is_stream =
            path == "-" || links.iter().any(is_open) || fs::metadata(path).is_ok_and(|file| !file.is_file());
        let target = links.last().filter(|_| !is_stream).cloned();
        let unnamed = target.as_deref().and_then(|target| {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(folder_of(target), flags, Mode::from(NEW_FILE_MODE)).ok()?);
            Some(fill(&file, target, bytes).map(|()| file))
        });
        Ok(Self { path, bytes, target, unnamed: unnamed.transpose().map_err(|error| cannot_write(path, &error))? })
    }

    /// Streams go first: writing to one can still fail or block, and then no old file has been replaced.
    pub fn commit_all(outputs: Vec<Self>) -> Result<()> {
        for stream in outputs.iter().filter(|output| output.target.is_none()) {
            match stream.write_stream() {
                // Its reader has seen enough, as `head` does, and nothing else was asked for.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe && outputs.len() == 1 => bail!(error),
                written => written.map_err(|error| cannot_write(stream.path, &error))?,
            }
        }
        signals::uninterrupted(|| {
            let mut ready = Vec::new();
            for (output, target) in outputs.iter().filter_map(|output| Some((output, output.target.as_deref()?))) {
                let beside = output.put_beside(target).map_err(|error| cannot_write(output.path, &error))?;
                ready.push((beside, target, output.path));
            }
            ready.into_iter().try_for_each(|(beside, target, path)| {
                beside.persist(target).map_err(|failure| cannot_write(path, &failure.error))
            })
        })
    }

    fn write_stream(&self) -> io::Result<()> {
        if self.path == "-" {
            return io::stdout().write_all(self.bytes).and_then(|()| io::stdout().flush());
        }
        File::options().append(true).open(self.path)?.write_all(self.bytes)
    }

    /// Puts the contents under a temporary name in the folder of `target`.
    fn put_beside(&self, target: &Path) -> io::Result<TempPath> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".profgen").permissions(Permissions::from_mode(NEW_FILE_MODE));
        if let Some(file) = &self.unnamed {
            let source = format!("/proc/self/fd/{}", file.as_raw_fd());
            let link = |name: &Path| Ok(rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            // The unnamed file can be linked only through `/proc`. If that fails, the contents are written again.
            if let Ok(linked) = builder.make_in(folder_of(target), link) {
                return Ok(linked.into_temp_path());
            }
        }
        let file = builder.tempfile_in(folder_of(target))?;
        fill(file.as_file(), target, self.bytes)?;
        // This path is taken on network file systems, which report a full disk only at this point.
        file.as_file().sync_data()?;
        Ok(file.into_temp_path())
    }
}

/// Writes the file that will replace `target`, and gives it the same permissions.
fn fill(mut file: &File, target: &Path, bytes: &[u8]) -> io::Result<()> {
    if let Ok(old) = fs::metadata(target) {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(bytes)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

pub fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    use io::ErrorKind::{BrokenPipe, FileTooLarge, NotFound, QuotaExceeded, StorageFull};
    let (name, kind) = (output_name(path), error.kind());
    match kind {
        BrokenPipe => anyhow!("cannot write {name}: {kind}; check the program that reads it"),
        StorageFull | QuotaExceeded | FileTooLarge => {
            anyhow!("cannot write {name}: {kind}; make room or write elsewhere")
        }
        NotFound => anyhow!("cannot write {name}: its directory is gone or takes no new files; write elsewhere"),
        _ => anyhow!("cannot write {name}: {kind}; write elsewhere"),
    }
}
