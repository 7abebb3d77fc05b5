//! The names that a format would give back changed, to us or to LLVM. No format has a way to escape a character.

use anyhow::{Result, bail};
use bstr::ByteSlice;
use rayon::prelude::*;

use super::text_reader::BYTE_ORDER_MARK;
use super::{Format, WriteOptions, listing};
use crate::collections::NodeId;
use crate::error::ProfileError;
use crate::profile::{Item, Profile, TreeKind};

/// Where text puts a name.
#[derive(Clone, Copy)]
enum Position {
    Function,
    Context,
    Inlinee,
    /// In a list of call targets or vtables.
    Target,
}

pub fn require_lossless(profile: &Profile, options: &WriteOptions) -> Result<()> {
    let names = &profile.names;
    let quoted = |name| format!("{:?}", names.text(name).as_bstr());
    if options.format == Format::Text {
        let positions = [Position::Function, Position::Context, Position::Inlinee, Position::Target];
        let ids: Vec<_> = names.ids().collect();
        let fits: Vec<_> = ids.par_iter().map(|&name| positions.map(|at| fits_text(names.text(name), at))).collect();
        let misfit = |node| {
            let position = match (profile.tree_kind, profile.shape.parent(node)) {
                (TreeKind::Contexts, _) => Position::Context,
                (TreeKind::Nested, NodeId::ROOT) => Position::Function,
                (TreeKind::Nested, _) => Position::Inlinee,
            };
            let targets = profile.bodies.items(node.index()).iter().filter_map(|entry| match entry.item {
                Item::Call(name) | Item::Vtable(name) => Some((name, Position::Target)),
                _ => None,
            });
            let mut uses = [(profile.shape.label(node).name, position)].into_iter().chain(targets);
            uses.find(|&(name, position)| !fits[name.index()][position as usize])
        };
        if fits.as_flattened().contains(&false)
            && let Some((name, _)) = profile.shape.par_nodes().find_map_first(misfit)
        {
            bail!(ProfileError::NameMisreadInText { quoted_name: quoted(name) });
        }
    } else if !(options.md5_names && options.format == Format::ExtBinary) {
        let has_nul = |&name: &_| memchr::memchr(0, names.text(name)).is_some();
        if names.ids().any(|name| has_nul(&name))
            && let Some(name) = listing::used_names(profile, options.vtables, 0).0.into_iter().find(has_nul)
        {
            bail!(ProfileError::NulInName { quoted_name: quoted(name) });
        }
    }
    Ok(())
}

fn fits_text(name: &[u8], position: Position) -> bool {
    let Some(&first) = name.first() else { return false };
    let is_misread = match position {
        Position::Function => matches!(first, b'#' | b'[') || name.starts_with(BYTE_ORDER_MARK),
        // LLVM ends a frame's name at its first colon.
        Position::Context => name.contains(&b':') || name.contains_str(" @ ") || name.starts_with(b"@ "),
        // LLVM takes any digit for the start of a count.
        Position::Inlinee => first.is_ascii_digit() || name.starts_with(b"vtables "),
        Position::Target => first == b':' || name.split_str(":").skip(1).any(starts_with_count),
    };
    !is_misread && !first.is_ascii_whitespace() && memchr::memchr2(b'\n', 0, name).is_none()
}

fn starts_with_count(text: &[u8]) -> bool {
    text.split_once_str(" ").is_some_and(|(word, _)| !word.is_empty() && word.iter().all(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::super::{decode, text_writer};
    use super::*;
    use crate::profile::Names;

    /// Every name that passes comes back as it was, wherever it stands.
    #[test]
    fn text_gives_back_each_name_that_it_takes() {
        let pieces =
            ["a", "1", " ", ":", "#", "[", "]", "@", " @ ", "!", "\n", "\r", "\t", "\0", "vtables ", "\u{feff}"];
        let shapes = [
            "N:1:1\n 1: 1\n",
            "zz:1:1\n 1: N:1\n  1: 1\n",
            "zz:1:1\n 1: 3 N:2 zz:1\n",
            "zz:1:1\n 1: 3\n 1: vtables N:2\n",
            "[N:1 @ zz]:1:1\n 1: 1\n",
            "[zz:1 @ N]:1:1\n 1: 1\n",
        ];
        let options = WriteOptions { format: Format::Text, ..WriteOptions::default() };
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let name: String = (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut profile = decode(shapes[random.usize(..shapes.len())].as_bytes()).unwrap().0;
            // The ids must keep their order.
            let other = if name.as_str() < "zz" { "zz".to_owned() } else { format!("{name}z") };
            profile.names = Names::intern(&[name.as_bytes(), other.as_bytes()][..profile.names.count()]).0;
            if require_lossless(&profile, &options).is_ok() {
                let text = text_writer::write(&profile, None);
                let read = decode(&text).unwrap_or_else(|error| panic!("{name:?}: {error}")).0;
                assert!(read.names.find(name.as_bytes()).is_some(), "{name:?} in {:?}", text.as_bstr());
                assert_eq!(text_writer::write(&read, None).as_bstr(), text.as_bstr());
                taken += 1;
            }
        }
        assert!(taken > 500, "{taken}");
    }
}
