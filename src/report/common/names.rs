//! Function names in reports: finding one by what the user typed, its namespace, and shorter forms of it.

use std::borrow::Cow;

use crate::demangle::demangle;

const GLOBAL: &str = "(global)";
const ANONYMOUS: &str = "(anonymous namespace)";

/// Whether `typed` is the `readable` name, with or without its return type, its path, its ABI tags, its template
/// arguments and its parameters.
pub fn is_whole_name(typed: &str, readable: &str) -> bool {
    // Few names get past this, so few are taken apart.
    if !typed.split(|letter| !is_in_word(letter)).all(|word| readable.contains(word)) {
        return false;
    }
    let untagged = without_abi_tags(readable);
    [readable, &untagged]
        .into_iter()
        .any(|name| ends_name(typed, name) || ends_name(typed, &without_template_arguments(name)))
}

fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    parts.next().into_iter().chain(parts.map(|part| part.split_once(']').map_or(part, |(_, rest)| rest))).collect()
}

/// Removes the template arguments of the name, but not those within its parameters.
fn without_template_arguments(name: &str) -> String {
    let mut kept = String::new();
    for run in with_levels(name).chunk_by(|a, b| a.1 > 0 && b.1 > 0) {
        match run[0].1 > 0 && kept.ends_with('<') {
            true => kept.push('…'),
            false => kept.extend(run.iter().map(|&(letter, _)| letter)),
        }
    }
    kept.replace("::<…>", "").replace("<…>", "")
}

fn ends_name(typed: &str, readable: &str) -> bool {
    let is_whole = |(start, _)| {
        let (before, after): (&str, &str) = (&readable[..start], &readable[start + typed.len()..]);
        let is_outer = before.matches(['<', '(']).count() == before.matches(['>', ')']).count();
        (before.is_empty() || ((before.ends_with("::") || before.ends_with(' ')) && is_outer))
            && (after.is_empty() || after.starts_with('('))
    };
    !typed.is_empty() && readable.match_indices(typed).any(is_whole)
}

/// The crate, or the outermost C++ namespace or class.
///
/// It is read from the start of the symbol, since demangling every C++ name would take longer than all else.
pub fn namespace(symbol: &[u8]) -> Cow<'_, str> {
    let Some(mut rest) = symbol.strip_prefix(b"_Z") else {
        let Some(path) = symbol.strip_prefix(b"_R") else { return GLOBAL.into() };
        return defining_crate(path).map_or_else(|| first_crate(symbol), String::from_utf8_lossy);
    };
    // A thunk has offsets before the function's name, and a local entity has a `Z`.
    if matches!(rest, [b'T', b'h' | b'v' | b'c', ..]) {
        rest = &rest[rest.iter().position(|&byte| byte == b'N').unwrap_or(0)..];
    }
    let rest = skip(rest, b"Z");
    let scope = rest.strip_prefix(b"N").map(|nested| skip(nested, b"rVKROHL"));
    if matches!(scope.unwrap_or(rest), [b'S', b'a'..=b'z', ..]) {
        return "std".into();
    }
    match scope.and_then(length).and_then(|(length, rest)| rest.get(..length)) {
        None => GLOBAL.into(),
        Some(name) if name.starts_with(b"_$LT$") => first_crate(symbol),
        Some(name) if name.starts_with(b"_GLOBAL__N") => ANONYMOUS.into(),
        Some(name) => String::from_utf8_lossy(name),
    }
}

fn skip<'a>(text: &'a [u8], bytes: &[u8]) -> &'a [u8] {
    &text[text.iter().take_while(|byte| bytes.contains(byte)).count()..]
}

/// The length of an identifier, as in `4wasm`, and what follows it.
fn length(text: &[u8]) -> Option<(usize, &[u8])> {
    let rest = skip(text, b"0123456789");
    Some((str::from_utf8(&text[..text.len() - rest.len()]).ok()?.parse().ok()?, rest))
}

/// The root of a path in Rust's v0 mangling, which starts with one tag for each step that leads away from the root.
fn defining_crate(mut path: &[u8]) -> Option<&[u8]> {
    loop {
        path = match path {
            [b'N', _, rest @ ..] | [b'I' | b'M' | b'X' | b'C', rest @ ..] => rest,
            [b's', disambiguator @ ..] => &disambiguator[memchr::memchr(b'_', disambiguator)? + 1..],
            _ => return length(path).and_then(|(length, rest)| rest.strip_prefix(b"_").unwrap_or(rest).get(..length)),
        };
    }
}

/// Of `<T as Trait>::method`, that is the type's crate, or the trait's if the type has none.
fn first_crate(symbol: &[u8]) -> Cow<'static, str> {
    let name = demangle(symbol);
    let Some((start, _)) = name.split_once("::") else { return GLOBAL.into() };
    match start.rsplit(|letter| !is_in_word(letter)).next() {
        None | Some("") => GLOBAL.into(),
        Some(name) => name.to_owned().into(),
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Text from a file, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// At most `width` characters of a readable name. Template arguments and parameters go first, from the inside out.
pub fn shorten(name: &str, width: usize) -> String {
    if name.chars().count() <= width {
        return name.to_owned();
    }
    let letters = with_levels(name);
    let outlines = (0..=MAX_LEVEL).map(|level| outline(&letters, level));
    outlines.take_while(|outline| outline.chars().count() <= width).last().unwrap_or_else(|| {
        let outline: Vec<_> = outline(&letters, 0).chars().collect();
        ['…'].iter().chain(&outline[outline.len() + 1 - width.max(1)..]).collect()
    })
}

/// The function with its type or module, and no more: `vector::push_back`.
pub fn label(name: &str) -> String {
    let outline = outline(&with_levels(name), 0);
    let bare = ["::<…>", "<…>", "(anonymous namespace)::"].iter().fold(outline, |bare, cut| bare.replace(cut, ""));
    let bare = bare.replace("operator()", "operator\0").replace("(…)", "").replace("()", "").replace('\0', "()");
    // In `<Type as Trait>::method`, the type says more.
    let bare = match bare.split_once(" as ").and_then(|(start, rest)| Some((start, rest.split_once(">::")?.1))) {
        Some((start, method)) => format!("{start}::{method}"),
        None => bare,
    };
    let parts: Vec<_> = bare.trim_end_matches(" const").split("::").collect();
    let closures = parts.iter().rev().take(2).filter(|part| part.starts_with('{')).count();
    let last = &parts[parts.len().saturating_sub(2 + closures.min(1))..];
    match last {
        // What precedes a space is a return type.
        [scope, rest @ ..] if !rest.is_empty() => {
            let scope = scope.rsplit(' ').next().unwrap_or(scope).trim_matches(['<', '>']);
            format!("{scope}::{}", rest.join("::"))
        }
        _ => last.concat(),
    }
}

/// Brackets nested more deeply than this are never worth their room.
const MAX_LEVEL: usize = 4;

/// Each character, with the number of argument lists around it.
fn with_levels(name: &str) -> Vec<(char, usize)> {
    // For each open bracket, whether it holds arguments, unlike those of `<T as Trait>` or `(anonymous namespace)`.
    let (mut open, mut level, mut letters) = (Vec::new(), 0, Vec::new());
    for (at, letter) in name.char_indices() {
        let before = &name[..at];
        let is_operator = |signs: &[&str]| signs.iter().any(|sign| before.ends_with(sign));
        let own_level = level;
        match letter {
            '<' if is_operator(&["operator", "operator<"]) => {}
            '>' if is_operator(&["-", "operator", "operator>", "operator<="]) => {}
            '<' | '(' => {
                let follows_name = before.ends_with(|last| is_in_word(last) || "<>=)]+-*!".contains(last));
                let holds_arguments =
                    follows_name || (letter == '<' && before.ends_with("::") && !name[at..].starts_with("<impl "));
                open.push(holds_arguments);
                level += usize::from(holds_arguments);
            }
            '>' | ')' => level -= usize::from(open.pop() == Some(true)),
            _ => {}
        }
        letters.push((letter, level.min(own_level)));
    }
    letters
}

/// The characters up to `level`, with `…` for each run of deeper ones.
fn outline(letters: &[(char, usize)], level: usize) -> String {
    let runs = letters.chunk_by(|a, b| a.1 > level && b.1 > level);
    runs.map(|run| if run[0].1 > level { '…' } else { run[0].0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces() {
        for (symbol, expected) in [
            ("main", GLOBAL),
            ("_ZL4stepi.__uniq.1234", GLOBAL),
            ("_ZN2ns5Shape4areaEv", "ns"),
            ("_ZNKSt6vectorIiSaIiEE5emptyEv", "std"),
            ("_ZSt4moveIRiEONSt16remove_referenceIT_E4typeEOS2_", "std"),
            ("_ZNSaIiED2Ev", "std"),
            ("_ZZN4wasm4Pass3runEvENKUlvE_clEv", "wasm"),
            ("_ZThn16_N4wasm4PassD1Ev", "wasm"),
            ("_ZN12_GLOBAL__N_11fEv", ANONYMOUS),
            ("_ZN3syn5parse4Peek17h0123456789abcdefE", "syn"),
            ("_ZN39_$LT$T$u20$as$u20$syn..token..Token$GT$4peek17h0123456789abcdefE", "syn"),
            ("_RNvCs1234_7mycrate3foo", "mycrate"),
            ("_RNvMs_NtNtCs1234_4core3ptr7mut_ptrOh3add", "core"),
            ("_RNCNvCs1234_7___rustc3foo0B3_", "__rustc"),
            ("_RNvYhNtCs1234_3syn5Token4peek", "syn"),
            ("_ZN99999999999999999999999x", GLOBAL),
        ] {
            assert_eq!(namespace(symbol.as_bytes()), expected, "{symbol}");
        }
    }

    #[test]
    fn arguments_go_from_the_inside_out() {
        let name = "void std::vector<std::pair<int, long>>::push_back(std::pair<int, long> const&)";
        assert_eq!(shorten(name, 80), name);
        assert_eq!(shorten(name, 70), "void std::vector<std::pair<…>>::push_back(std::pair<…> const&)");
        assert_eq!(shorten(name, 40), "void std::vector<…>::push_back(…)");
        assert_eq!(shorten(name, 15), "…::push_back(…)");
    }

    #[test]
    fn whole_names() {
        for (typed, readable, is_whole) in [
            ("ns::mix", "long ns::mix<long>(long)", true),
            ("mix<long>", "long ns::mix<long>(long)", true),
            ("mix<int>", "long ns::mix<long>(long)", false),
            ("vector::push_back", "std::vector<std::pair<int, long>>::push_back(int const&)", true),
            ("vector", "std::vector<int>::push_back(int const&)", false),
            ("vector", "std::vector<int> make<int>(std::vector<int>)", false),
            ("ns::mix(long)", "long ns::mix<long>(long)", true),
            ("ns::mix(int)", "long ns::mix<long, int>(long)", false),
            ("sum(std::vector<int>)", "int sum<int>(std::vector<int>)", true),
            ("name", "ns::name[abi:cxx11]()", true),
            ("name[abi:cxx11]", "ns::name[abi:cxx11]<int>()", true),
            ("Foo", "ns::Foo[abi:v2]::get(int)", false),
            ("Foo::get", "ns::Foo[abi:v2]::get(int)", true),
            ("Foo<int>::get(int)", "ns::Foo[abi:v2]<int>::get(int)", true),
            ("syn::parse", "syn::parse::<syn::Expr>", true),
        ] {
            assert_eq!(is_whole_name(typed, readable), is_whole, "{typed} in {readable}");
        }
    }

    #[test]
    fn labels() {
        for (name, expected) in [
            ("main", "main"),
            ("step(int)", "step"),
            ("void std::vector<std::pair<int, long>>::push_back<int>(int const&)", "vector::push_back"),
            ("bool wasm::operator<(wasm::Name const&, wasm::Name const&)", "wasm::operator<"),
            ("std::less<int>::operator()(int const&, int const&) const", "less::operator()"),
            ("std::unique_ptr<int>::operator->() const", "unique_ptr::operator->"),
            ("wasm::(anonymous namespace)::run()", "wasm::run"),
            ("<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "Vec::drop"),
            ("<syn::Expr>::parse::<T>", "Expr::parse"),
            ("syn::Expr::parse::{{closure}}", "Expr::parse::{{closure}}"),
        ] {
            assert_eq!(label(name), expected);
        }
    }
}
