//! Function names as people read them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use bstr::ByteSlice;

/// A symbol can refer to its own parts, so each few bytes of it can double its readable form.
const MAX_READABLE_BYTES: usize = 64 << 10;

/// The readable form of a C++ or Rust symbol, without Rust's hash or `.__uniq.N`. Other names stay as they are, and
/// so do those that would be too long.
pub fn demangle(symbol: &[u8]) -> Cow<'_, str> {
    let symbol = without_unique_suffix(symbol);
    let text = String::from_utf8_lossy(symbol);
    // Rust's legacy names are valid C++ names too, so Rust has the first say.
    let rust = || {
        let name = rustc_demangle::try_demangle(&text).ok()?;
        Bounded::collect(|out| write!(out, "{name:#}"))
    };
    let cpp = || {
        let name = cpp_demangle::Symbol::new(symbol).ok()?;
        Bounded::collect(|out| name.structured_demangle(out, &Default::default()))
    };
    let is_mangled = symbol.starts_with(b"_Z") || symbol.starts_with(b"_R");
    is_mangled.then(|| rust().or_else(cpp)).flatten().map_or(text, Cow::Owned)
}

/// Text that refuses to grow beyond [`MAX_READABLE_BYTES`].
struct Bounded(String);

impl Bounded {
    fn collect(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut text = Self(String::new());
        write(&mut text).ok().map(|()| text.0)
    }
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.0.len() + more.len() > MAX_READABLE_BYTES { Err(fmt::Error) } else { self.0.write_str(more) }
    }
}

/// Cuts off what `-funique-internal-linkage-names` adds.
pub fn without_unique_suffix(symbol: &[u8]) -> &[u8] {
    &symbol[..symbol.find(".__uniq.").unwrap_or(symbol.len())]
}

/// The newer mangling has a prefix of its own. The older is C++'s, ending in `17h`, sixteen digits of a hash, and `E`.
pub fn is_rust(name: &[u8]) -> bool {
    let ending = name[..name.find(".llvm.").unwrap_or(name.len())].last_chunk::<20>();
    name.starts_with(b"_R") || (name.starts_with(b"_ZN") && ending.is_some_and(|ending| ending.starts_with(b"17h")))
}

#[cfg(test)]
mod tests {
    use super::is_rust;

    #[test]
    fn both_rust_manglings_differ_from_that_of_cxx() {
        assert!(is_rust(b"_RNvCs1234_5crate4main"));
        assert!(is_rust(b"_ZN5crate4main17h0123456789abcdefE"));
        assert!(is_rust(b"_ZN5crate4main17h0123456789abcdefE.llvm.42"));
        assert!(!is_rust(b"_ZN4wasm6Module11getFunctionENS_4NameE"));
        assert!(!is_rust(b"main"));
    }

    #[test]
    fn names_become_readable() {
        for (symbol, readable) in [
            ("main", "main"),
            ("i", "i"),
            ("_ZL4stepi.__uniq.1234", "step(int)"),
            ("_ZN2ns5Shape4areaEv", "ns::Shape::area()"),
            ("_ZN3syn5parse4Peek17h0123456789abcdefE", "syn::parse::Peek"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_Z", "_Z"),
        ] {
            assert_eq!(super::demangle(symbol.as_bytes()), readable);
        }
    }
}
