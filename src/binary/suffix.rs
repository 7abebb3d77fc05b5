//! The suffixes that compilers add to the names of copies and parts of a function.

use bstr::ByteSlice;

/// Parts into which a coroutine is split after the compiler has read the profile.
const COROUTINE_PARTS: [&[u8]; 3] = [b".cleanup", b".destroy", b".resume"];
/// Separately placed blocks, which are jumped to and never called. clang gathers landing pads under `.eh`.
const SPLIT_PARTS: [&[u8]; 4] = [b".cold", b".warm", b".__part.", b".eh"];
/// ThinLTO adds this to a local function that another module refers to.
const PROMOTED: [&[u8]; 1] = [b".llvm."];
const RENAMED: [&[u8]; 2] = [b".llvm.", b".part."];
const CLONES: [&[u8]; 6] = [b".isra.", b".constprop.", b".lto_priv.", b".localalias", b".specialized.", b".noalloc"];

/// The name under which the compiler looks a function up. `.__uniq.N` stays.
pub fn canonical(name: &[u8]) -> &[u8] {
    strip(name, &RENAMED)
}

/// The name of the source function that a symbol is a copy or a part of.
pub fn stem(name: &[u8]) -> &[u8] {
    earlier_names(name).last().unwrap_or(name)
}

/// The names that a symbol had before each of its suffixes was added, the latest first.
/// Passes add their suffixes in any order, and some more than once.
pub fn earlier_names(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    fn earlier<'a>(&name: &&'a [u8]) -> Option<&'a [u8]> {
        memchr::memrchr(b'.', name)?;
        let others = [&SPLIT_PARTS[..], &RENAMED, &CLONES].into_iter().flatten();
        coroutine_of(name).or_else(|| others.map(|suffix| strip(name, &[suffix])).find(|rest| rest.len() < name.len()))
    }
    std::iter::successors(earlier(&name), earlier)
}

/// The name that a function of the debug info had when LLVM read the profile, and whether it is a coroutine's part.
///
/// Debug info keeps that name, except that a part is named after the coroutine's symbol, with all its suffixes.
pub fn before_coroutine_split(name: &[u8]) -> (&[u8], bool) {
    let name = strip(name, &PROMOTED);
    coroutine_of(name).map_or((name, false), |coroutine| (stem(coroutine), true))
}

/// The coroutine that `name` is a part of, without the number by which full LTO tells local functions apart.
fn coroutine_of(name: &[u8]) -> Option<&[u8]> {
    let coroutine = COROUTINE_PARTS.iter().find_map(|part| name.strip_suffix(*part))?;
    Some(match coroutine.rsplit_once_str(".") {
        Some((rest, number)) if number.iter().all(u8::is_ascii_digit) && ends_in_name(rest) => rest,
        _ => coroutine,
    })
}

/// Whether a number after `name` would stand alone, and not belong to a suffix such as `.llvm.N`.
fn ends_in_name(name: &[u8]) -> bool {
    name.rsplit_once_str(".").is_none_or(|(_, last)| last.iter().all(u8::is_ascii_digit))
}

pub fn is_split_part(name: &[u8]) -> bool {
    without_split_part(name).len() < name.len()
}

pub fn without_split_part(name: &[u8]) -> &[u8] {
    strip(name, &SPLIT_PARTS)
}

/// Removes each suffix in turn if it comes last. One that ends in a dot takes the number after it along.
fn strip<'a>(name: &'a [u8], suffixes: &[&[u8]]) -> &'a [u8] {
    let Some(mut last_dot) = memchr::memrchr(b'.', name) else { return name };
    let mut name = name;
    for suffix in suffixes {
        let end = if suffix.ends_with(b".") { last_dot + 1 } else { name.len() };
        if let Some(rest) = name[..end].strip_suffix(*suffix) {
            name = rest;
            let Some(dot) = memchr::memrchr(b'.', name) else { break };
            last_dot = dot;
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coroutines_parts_go_by_its_source_name() {
        for source in ["f", "f.__uniq.12"] {
            for before in ["", ".llvm.7", ".3", ".specialized.1", ".llvm.7.specialized.1"] {
                for part in [".resume", ".destroy", ".cleanup", ".resume.llvm.8"] {
                    let name = format!("{source}{before}{part}");
                    assert_eq!(before_coroutine_split(name.as_bytes()), (source.as_bytes(), true), "{name}");
                    assert_eq!(stem(format!("{name}.cold").as_bytes()), source.as_bytes(), "{name}");
                }
            }
        }
        let wrapper = &b"f.__await_suspend_wrapper__init"[..];
        assert_eq!(before_coroutine_split(wrapper), (wrapper, false));
    }

    #[test]
    fn suffixes_come_off() {
        for (name, expected_canonical, expected_stem) in [
            ("f.part.0.llvm.7", "f", "f"),
            ("f.llvm.7.cold", "f.llvm.7.cold", "f"),
            ("f.__uniq.12.llvm.7", "f.__uniq.12", "f.__uniq.12"),
            ("f.constprop.0.isra.0", "f.constprop.0.isra.0", "f"),
            ("f.part.0.constprop.0", "f.part.0.constprop.0", "f"),
            ("f.isra.0.constprop.1.isra.0", "f.isra.0.constprop.1.isra.0", "f"),
            ("f.resume", "f.resume", "f"),
            ("f.resume.llvm.7", "f.resume", "f"),
            ("f.cold.1", "f.cold.1", "f.cold.1"),
            ("core..fmt..Write", "core..fmt..Write", "core..fmt..Write"),
        ] {
            assert_eq!(canonical(name.as_bytes()), expected_canonical.as_bytes(), "{name}");
            assert_eq!(stem(name.as_bytes()), expected_stem.as_bytes(), "{name}");
        }
    }
}
