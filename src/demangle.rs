//! Function names as people read them.

use std::borrow::Cow;

use bstr::ByteSlice;

/// The readable form of a C++ or Rust symbol, without Rust's hash or `.__uniq.N`. Other names stay as they are.
pub fn demangle(symbol: &[u8]) -> Cow<'_, str> {
    let symbol = &symbol[..symbol.find(".__uniq.").unwrap_or(symbol.len())];
    let text = String::from_utf8_lossy(symbol);
    // Rust's legacy names are valid C++ names too, so Rust has the first say.
    let rust = || rustc_demangle::try_demangle(&text).ok().map(|name| format!("{name:#}"));
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    let is_mangled = symbol.starts_with(b"_Z") || symbol.starts_with(b"_R");
    is_mangled.then(|| rust().or_else(cpp)).flatten().map_or(text, Cow::Owned)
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
