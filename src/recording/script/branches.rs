//! The `brstack` column: `0xFROM/0xTO/P/-/-/0/...`, each address perhaps followed by its `(object)`.

use bstr::ByteSlice;

use super::numbers::{leading_hex, strip_0x, word_length};
use crate::recording::{BranchEntry, RuntimeAddress};

/// Where the first entry of `line` starts.
pub(super) fn find(line: &[u8]) -> Option<usize> {
    let starts_word = |start: usize| start == 0 || line[start - 1].is_ascii_whitespace();
    let candidates = memchr::memchr2_iter(b'x', b'X', line).filter_map(|index| index.checked_sub(1));
    // The columns before the branches have few words that start with `0x`.
    let words = candidates.filter(|&start| line[start] == b'0' && starts_word(start));
    words.take(8).find(|&start| addresses(&line[start..]).is_some())
}

/// Appends the taken branches of `text`, up to the first word that is no entry: other columns may follow.
/// Returns that word and all after it.
pub(super) fn parse<'a>(mut text: &'a [u8], branches: &mut Vec<BranchEntry>) -> &'a [u8] {
    while let Some((from, to, rest)) = addresses(text) {
        // The end of an entry is found separately from its addresses, so that the CPU can start on the next entry
        // early.
        let flags_start = text.len() - rest.len();
        let mut end = word_length(text);
        if end < flags_start {
            std::hint::cold_path();
            end = flags_start + word_length(rest);
        }
        // After the prediction, `N` marks a branch that was not taken; `SPEC_WRONG_PATH` one that never retired.
        if !matches!(text[flags_start..end], [b'/', _, b'N', ..] | [.., b'G', b'_', b'P', b'A', b'T', b'H']) {
            let (from, to) = (RuntimeAddress::new(from), RuntimeAddress::new(to));
            branches.push(BranchEntry { from, to, ..BranchEntry::default() });
        }
        text = text[end..].trim_ascii_start();
    }
    text
}

#[inline(always)]
fn addresses(text: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (from, [b'/', rest @ ..]) = address(text)? else { return None };
    let (to, rest) = address(rest)?;
    rest.first().is_none_or(|&next| next == b'/' || next.is_ascii_whitespace()).then_some((from, to, rest))
}

#[inline(always)]
fn address(text: &[u8]) -> Option<(u64, &[u8])> {
    let (value, rest) = leading_hex(strip_0x(text)?)?;
    match rest {
        [b'/', ..] => Some((value, rest)),
        [b'(', ..] | [b' ', b'(', ..] => Some((value, skip_object(rest)?)),
        _ => Some((value, rest)),
    }
}

/// Paths may hold spaces and parentheses, as in `(/bin/app (deleted))/0x...`.
fn skip_object(mut text: &[u8]) -> Option<&[u8]> {
    loop {
        text = &text[text.find_byte(b')')? + 1..];
        match text {
            [] | [b'/', b'0', b'x' | b'X', ..] | [b'/', b'P' | b'M' | b'-', b'/' | b'N', ..] => return Some(text),
            _ => {}
        }
    }
}
