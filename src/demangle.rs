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

#[cfg(test)]
mod tests {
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
