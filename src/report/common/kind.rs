//! The kind of a profile, in words.

use crate::profile::{Traits, TreeKind};

/// Such as `by probe, pre-inlined`. A file does not tell whether it is flat: its inlinees may be contexts too.
pub fn kind(tree_kind: TreeKind, traits: Traits) -> String {
    let contexts = if tree_kind == TreeKind::Contexts { ", un-nested contexts" } else { "" };
    let preinlined = if traits.preinlined { ", pre-inlined" } else { "" };
    format!("by {}{contexts}{preinlined}", if traits.probes { "probe" } else { "line" })
}
