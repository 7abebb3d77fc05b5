//! Which file each GCC reads, and the names that it looks up there, as `gcc/auto-profile.cc` defines them.

use bstr::ByteSlice;

use crate::demangle::demangle;

/// What GCC appends to the names of the copies and parts that it makes after reading the profile.
const LATE_SUFFIXES: [&str; 6] = [".constprop.", ".isra.", ".part.", ".lto_priv.", ".cold", ".localalias"];
const NAMESAKE: &str = ".lto_priv.";
/// Between the fields of a packed name. No compiler puts it in a symbol.
const SEPARATOR: u8 = 0x1f;

/// The version of the file. Each GCC reads exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GcovVersion {
    /// Up to GCC 11.
    V1 = 1,
    /// GCC 12 to 15.
    V2 = 2,
    /// From GCC 16.
    V3 = 3,
}

impl GcovVersion {
    /// Whether a name can have a source file.
    pub(crate) fn has_files(self) -> bool {
        self >= Self::V3
    }

    /// Whether GCC itself adds the counts of a call that it did not inline to those of the function.
    pub(crate) fn moves_inlined_counts(self) -> bool {
        self >= Self::V3
    }

    /// What the GCC with this major version reads.
    pub fn of_release(release: u32) -> Self {
        match release {
            ..=11 => Self::V1,
            12..=15 => Self::V2,
            16.. => Self::V3,
        }
    }
}

/// What the discriminator of a location holds, in a profile that is to be written for GCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GccDiscriminator {
    /// What GCC looks up.
    pub base: u16,
    /// The counts of different copies add up.
    pub copy: u16,
    pub role: Role,
}

/// What a record tells of its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Nothing.
    Uncounted,
    /// Only its targets. No others are of use: a direct call on the same line would pass for one of them.
    IndirectBranch,
    /// The line's count.
    Site,
    /// The line's count, unless an inlined call there has a higher one.
    Instruction,
    InlinedCall,
    /// How often the function, which is inlined, was entered.
    Entry,
}

impl GccDiscriminator {
    const ROLES: [Role; 6] = {
        use Role::*;
        [Uncounted, IndirectBranch, Site, Instruction, InlinedCall, Entry]
    };
    const MAX_COPY: u16 = (1 << 13) - 1;

    pub fn pack(self) -> u32 {
        u32::from(self.base) << 16 | u32::from(self.copy.min(Self::MAX_COPY)) << 3 | self.role as u32
    }

    pub fn unpack(bits: u32) -> Self {
        let role = Self::ROLES.get(bits as usize & 7).copied().unwrap_or(Role::Uncounted);
        Self { base: (bits >> 16) as u16, copy: bits as u16 >> 3, role }
    }
}

/// What GCC may need to tell one function from others. A profile for GCC has these as its names, [packed](Self::pack).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionName<'a> {
    /// With the suffixes of clones. It is the plain name if the symbol is unknown.
    pub symbol: &'a [u8],
    /// The source gave it that symbol with `asm("...")`.
    pub is_asm_label: bool,
    /// For a local function, the last part of the path of the file that defines it.
    pub file: &'a [u8],
    /// Where it is defined, if `symbol` is a plain C++ name such as `operator()`, which unrelated functions share.
    pub plain_name_line: Option<u32>,
}

impl<'a> FunctionName<'a> {
    /// `None` if the symbol says it all.
    pub fn pack(self) -> Option<Vec<u8>> {
        (self != Self { symbol: self.symbol, ..Self::default() }).then(|| {
            let line = self.plain_name_line.map(|line| line.to_string()).unwrap_or_default();
            [self.symbol, if self.is_asm_label { b"*" } else { b"" }, self.file, line.as_bytes()].join(&SEPARATOR)
        })
    }

    pub fn unpack(name: &'a [u8]) -> Self {
        let mut fields = name.split(|&byte| byte == SEPARATOR);
        let [symbol, label, file, line] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        let plain_name_line = line.to_str().ok().and_then(|line| line.parse().ok());
        Self { symbol, is_asm_label: !label.is_empty(), file, plain_name_line }
    }

    /// The name of the top-level instance that must take the counts of an inlined copy, which GCC would not find.
    ///
    /// GCC 16 keeps an inlined constructor only under its variant's name, and then asks for it under another.
    pub fn out_of_line_name(self, version: GcovVersion) -> Option<Vec<u8>> {
        (version >= GcovVersion::V3).then(|| base_variant(self.symbol)).flatten()
    }

    /// The name under which GCC looks up the function's counts.
    pub fn looked_up(self, version: GcovVersion) -> Vec<u8> {
        let Self { symbol, is_asm_label, .. } = self;
        // Before version 3 it cuts every name at the first dot, and leaves on a label the star that marks it as one.
        let is_old = version < GcovVersion::V3;
        let name = if is_old {
            symbol.split_once_str(".").map_or(symbol, |(name, _)| name)
        } else {
            without_late_suffixes(symbol)
        };
        [if is_old && is_asm_label { &b"*"[..] } else { b"" }, name].concat()
    }
}

/// The symbol that a function had when GCC read the profile.
pub fn without_late_suffixes(symbol: &[u8]) -> &[u8] {
    let is_late = |&dot: &usize| LATE_SUFFIXES.iter().any(|suffix| symbol[dot..].starts_with_str(suffix));
    &symbol[..memchr::memchr_iter(b'.', symbol).find(is_late).unwrap_or(symbol.len())]
}

/// How a profile that is as in GCC's file spells a name that has a source file there.
pub fn with_file(name: &[u8], file: &[u8]) -> Vec<u8> {
    if file.is_empty() {
        return name.to_vec();
    }
    let is_number = |(_, number): &(_, &[u8])| !number.is_empty() && number.iter().all(u8::is_ascii_digit);
    [name.rsplit_once_str(NAMESAKE).filter(is_number).map_or(name, |(name, _)| name), b";", file].concat()
}

/// The name and the file that [`with_file`] joined.
pub fn split_file(name: &[u8]) -> (&[u8], &[u8]) {
    name.split_once_str(";").filter(|(_, file)| !file.is_empty()).unwrap_or((name, b""))
}

/// The symbol of a name in GCC's file.
pub fn symbol_in(name: &[u8]) -> &[u8] {
    split_file(name.strip_prefix(b"*").unwrap_or(name)).0
}

/// Version 3 has one file for each distinct name, so local functions of one name need a suffix that GCC takes off.
pub fn numbered_namesake(name: &[u8], number: usize) -> Vec<u8> {
    [name, NAMESAKE.as_bytes(), number.to_string().as_bytes()].concat()
}

/// Whether a symbol is the rest of a function, which GCC split off in order to inline the start.
pub fn is_part(symbol: &[u8]) -> bool {
    symbol.contains_str(".part.") && !symbol.ends_with(b".cold")
}

/// Whether a symbol is one variant of a constructor or destructor. Inlined, all variants go by another name.
pub fn is_variant(symbol: &[u8]) -> bool {
    variant_digit(symbol, b"0123").is_some()
}

/// For the name of an inlined constructor or destructor, the symbol of the variant that has the body.
fn base_variant(name: &[u8]) -> Option<Vec<u8>> {
    variant_digit(name, b"4").map(|digit| [&name[..digit], b"2", &name[digit + 1..]].concat())
}

/// Where one of `digits` numbers a variant. The same letters can be part of a name, where they show when demangled.
fn variant_digit(symbol: &[u8], digits: &[u8]) -> Option<usize> {
    let is_code = |code: &[u8]| matches!(code, [b'C' | b'D', digit, b'E' | b'I' | b'B'] if digits.contains(digit));
    let is_hidden = |&digit: &usize| {
        let other = [&symbol[..digit], if symbol[digit] == b'2' { b"1" } else { b"2" }, &symbol[digit + 1..]].concat();
        demangle(&other) == demangle(symbol)
    };
    symbol.windows(3).enumerate().filter(|(_, code)| is_code(code)).map(|(start, _)| start + 1).find(is_hidden)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_are_told_from_names_that_look_like_them() {
        assert_eq!(base_variant(b"_ZN3MD4C4Ej").unwrap(), b"_ZN3MD4C2Ej");
        assert_eq!(base_variant(b"_ZN1AD4Ev").unwrap(), b"_ZN1AD2Ev");
        assert_eq!(base_variant(b"_ZN4hash3MD4Ev"), None);
        assert!(is_variant(b"_ZN1AC2Ej") && is_variant(b"_ZN1AD0Ev") && !is_variant(b"_ZN4hash3MD2Ev"));
    }

    #[test]
    fn names_lose_the_suffixes_that_gcc_does_not_look_up() {
        for (symbol, is_asm_label, until_15, from_16) in [
            ("f.part.0.constprop.1.isra.0", false, "f", "f"),
            ("f.lto_priv.0", false, "f", "f"),
            ("f._omp_fn.0", false, "f", "f._omp_fn.0"),
            ("nested.0.isra.0", false, "nested", "nested.0"),
            ("label.part.0", true, "*label", "label"),
        ] {
            let name = FunctionName { symbol: symbol.as_bytes(), is_asm_label, file: b"a.c", plain_name_line: Some(7) };
            assert_eq!(FunctionName::unpack(&name.pack().unwrap()), name);
            assert_eq!(name.looked_up(GcovVersion::V2), until_15.as_bytes());
            assert_eq!(name.looked_up(GcovVersion::V3), from_16.as_bytes());
        }
    }
}
