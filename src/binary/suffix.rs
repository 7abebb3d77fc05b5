//! The suffixes that compilers add to the names of copies and parts of a function.

/// Parts into which a coroutine is split after the compiler has read the profile.
const COROUTINE_PARTS: [&[u8]; 3] = [b".cleanup", b".destroy", b".resume"];
/// Separately placed blocks, which are jumped to and never called. clang gathers landing pads under `.eh`.
const SPLIT_PARTS: [&[u8]; 4] = [b".cold", b".warm", b".__part.", b".eh"];
const RENAMED: [&[u8]; 2] = [b".llvm.", b".part."];
const CLONES: [&[u8]; 3] = [b".isra.", b".constprop.", b".lto_priv."];

/// The name under which the compiler looks a function up. `.__uniq.N` stays.
pub fn canonical(name: &[u8]) -> &[u8] {
    strip(name, &RENAMED)
}

/// The name of the source function that a symbol is a copy or a part of.
pub fn stem(mut name: &[u8]) -> &[u8] {
    // Passes add their suffixes in any order, and some more than once.
    loop {
        let shorter = [&COROUTINE_PARTS[..], &SPLIT_PARTS, &RENAMED, &CLONES].into_iter().fold(name, strip);
        if shorter.len() == name.len() {
            return name;
        }
        name = shorter;
    }
}

pub fn without_coroutine_part(name: &[u8]) -> &[u8] {
    COROUTINE_PARTS.iter().find_map(|part| name.strip_suffix(*part)).unwrap_or(name)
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
