//! What a recording holds, and which of its programs is worth a profile.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error;
use crate::recording::{self, ReadOptions, Source};
pub use crate::recording::{BuildId, EventInfo, EventKind, Inspection, Object, ObjectKind, ObjectSamples, Overview};

/// Reads the samples of all events in `source`. It needs no binary.
pub fn inspect(source: &Source) -> error::Result<Inspection> {
    Ok(recording::inspect(source, ReadOptions::default())?)
}

impl Inspection {
    /// Whether the samples of the chosen event tell how often code ran.
    pub fn has_usable_samples(&self) -> bool {
        let is_usable =
            |event: &EventInfo| event.has_branch_stacks || (event.branch_filter.is_none() && event.kind.is_even());
        self.overview.events.iter().any(|event| event.chosen && event.samples > 0 && is_usable(event))
    }

    /// The busiest program, or failing that the kernel.
    pub fn binary_to_profile(&self) -> Option<&Path> {
        let files = self.objects.iter().filter(|entry| entry.object.kind == ObjectKind::File);
        let program = files.min_by_key(|entry| Reverse(recording::prominence(&entry.object.path, entry.samples)));
        let has_kernel = || self.objects.iter().any(|entry| matches!(entry.object.kind, ObjectKind::Kernel { .. }));
        let program = program.map(|entry| Path::new(OsStr::from_bytes(&entry.object.path)));
        program.or_else(|| has_kernel().then_some(Path::new("vmlinux")))
    }
}
