//! What a mapping maps: a file, the kernel, a module or plain memory.

use std::fmt;

use bstr::ByteSlice;
use serde::{Serialize, Serializer};

pub(super) const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// Something that a process had mapped as code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Object {
    /// Its path, without the " (deleted)" that the kernel appends.
    #[serde(serialize_with = "serialize_as_text")]
    pub path: Vec<u8>,
    /// Its build id, if the recording has it.
    pub build_id: Option<BuildId>,
    /// 0 if unknown.
    pub inode: u64,
    /// Whether it is a file, the kernel or something else.
    pub kind: ObjectKind,
}

/// What an [`Object`] is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ObjectKind {
    /// An executable or a shared library.
    File,
    /// Memory without a lasting file behind it: generated code, or text copied onto huge pages.
    Anonymous,
    /// The kernel itself.
    Kernel {
        /// `_text` or `_stext`, or empty. Its runtime address is the mapping's `file_offset`.
        anchor_symbol: Vec<u8>,
    },
    /// A kernel module.
    Module,
    /// `[vdso]` and the like.
    Other,
}

impl Object {
    /// Classifies a mapping by the name that perf gives it.
    pub(super) fn new(name: &[u8], in_kernel: bool, build_id: Option<BuildId>, inode: u64) -> Self {
        let mut path = name.strip_suffix(b" (deleted)").unwrap_or(name);
        let kind = if let Some(anchor) = path.strip_prefix(KERNEL_NAME) {
            path = KERNEL_NAME;
            ObjectKind::Kernel { anchor_symbol: anchor.to_vec() }
        } else if in_kernel && is_module(path) {
            ObjectKind::Module
        } else if build_id.is_none() && is_anonymous(path) {
            ObjectKind::Anonymous
        } else if in_kernel || path.starts_with(b"[") {
            ObjectKind::Other
        } else {
            ObjectKind::File
        };
        Self { path: path.to_vec(), build_id, inode, kind }
    }

    /// Whether it is a file whose name is not a shared library's.
    pub(crate) fn is_program(&self) -> bool {
        self.kind == ObjectKind::File && !is_library(&self.path)
    }
}

/// Ranks the objects that a user may have meant to profile. A library ranks above a program only if it has far more
/// samples.
pub fn prominence(path: &[u8], samples: u64) -> u64 {
    let is_program = path.starts_with(b"/") && !is_anonymous(path) && !is_library(path);
    samples.saturating_mul(if is_program { 10 } else { 1 })
}

fn is_library(path: &[u8]) -> bool {
    path.ends_with(b".so") || path.contains_str(".so.")
}

/// What holds the code of an object that a recording names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectOrigin {
    /// The file at the recorded path.
    File,
    /// The kernel's vmlinux.
    Kernel,
    /// A kernel module, once it is decompressed.
    CompressedModule,
    /// No file does, as with code that a JIT compiler made.
    Memory,
}

impl ObjectOrigin {
    /// Tells the kind from the name that perf recorded.
    pub fn of(name: &str) -> Self {
        match name.as_bytes() {
            KERNEL_NAME => Self::Kernel,
            path if !path.starts_with(b"/") || is_anonymous(path) => Self::Memory,
            path if is_module(path) && !path.ends_with(b".ko") => Self::CompressedModule,
            _ => Self::File,
        }
    }
}

/// Whether the name of some kernel code is a module's: its path, or `[name]` if perf did not find the file.
pub(super) fn is_module(name: &[u8]) -> bool {
    let is_bracketed = name.starts_with(b"[") && name.ends_with(b"]") && name != KERNEL_NAME;
    is_bracketed || [".ko", ".ko.gz", ".ko.xz", ".ko.zst"].iter().any(|suffix| name.ends_with_str(suffix))
}

fn is_anonymous(path: &[u8]) -> bool {
    const PREFIXES: [&str; 9] =
        ["//anon", "/anon_hugepage", "/memfd:", "/dev/zero", "/dev/hugepages/", "/SYSV", "[heap]", "[stack", "[anon"];
    path.is_empty()
        || PREFIXES.iter().any(|prefix| path.starts_with_str(prefix))
        || path.contains_str("/libhugetlbfs.tmp.")
}

impl Serialize for ObjectKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self {
            Self::File => "file",
            Self::Anonymous => "anonymous",
            Self::Kernel { .. } => "kernel",
            Self::Module => "module",
            Self::Other => "other",
        })
    }
}

fn serialize_as_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

/// A build id as perf stores it: cut to 20 bytes, and by older versions padded to 20 with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BuildId {
    padded: [u8; Self::MAX_LENGTH],
}

impl BuildId {
    pub(super) const MAX_LENGTH: usize = 20;

    /// `None` if `bytes` is empty or all zeros, which is how perf says that it found no id.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let length = bytes.len().min(Self::MAX_LENGTH);
        let mut padded = [0; Self::MAX_LENGTH];
        padded[..length].copy_from_slice(&bytes[..length]);
        padded.iter().any(|&byte| byte != 0).then_some(Self { padded })
    }

    /// Whether this is what perf records for a file whose build-id note holds `elf_note`.
    pub fn matches(&self, elf_note: &[u8]) -> bool {
        Self::new(elf_note) == Some(*self)
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Linkers write whole words, so a word of zeros at the end is padding.
        let used = self.padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        self.padded[..used.next_multiple_of(4)].iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl Serialize for BuildId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
