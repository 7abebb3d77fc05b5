//! Numbers and words in perf's text. Nearly all of that text is hexadecimal, so it is read sixteen characters at a time.

use wide::bytemuck::cast;
use wide::{i16x8, u8x16};

/// The value of the up to 16 hexadecimal digits that `text` starts with, and the text after them.
#[inline(always)]
pub fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    let characters = window(text);
    let lower_case = characters | u8x16::splat(0x20);
    let letters = at_most(lower_case - u8x16::splat(b'a'), 5);
    let digits = at_most(characters - u8x16::splat(b'0'), 9) | letters;
    let length = digits.to_bitmask().trailing_ones() as usize;

    // All sixteen are converted, and the surplus is shifted out.
    let pairs: i16x8 = cast((characters + (letters & u8x16::splat(9))) & u8x16::splat(0xf));
    let bytes = (pairs << 4 | pairs >> 8) & i16x8::splat(0xff);
    let [packed, _]: [[u8; 8]; 2] = cast(u8x16::narrow_i16x8(bytes, bytes));
    (length > 0).then(|| (u64::from_be_bytes(packed) >> (64 - 4 * length), &text[length..]))
}

/// The number of bytes before the first space or control character. Words are too short for `memchr` to pay.
#[inline(always)]
pub fn word_length(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        let blanks = at_most(window(&text[length..]), b' ').to_bitmask();
        if blanks != 0 {
            return length + blanks.trailing_zeros() as usize;
        }
        length += 16;
    }
}

/// The number of spaces and tabs that `text` starts with.
#[inline(always)]
pub fn indent(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        let characters = window(&text[length..]);
        let blanks = characters.simd_eq(u8x16::splat(b' ')) | characters.simd_eq(u8x16::splat(b'\t'));
        let count = blanks.to_bitmask().trailing_ones() as usize;
        if count < 16 {
            return length + count;
        }
        length += 16;
    }
}

/// The first sixteen bytes, with zeros past the end.
#[inline(always)]
fn window(text: &[u8]) -> u8x16 {
    text.first_chunk().map_or_else(|| padded(text), |&bytes| u8x16::from_array(bytes))
}

#[cold]
fn padded(text: &[u8]) -> u8x16 {
    let mut bytes = [0; 16];
    bytes[..text.len()].copy_from_slice(text);
    u8x16::from_array(bytes)
}

#[inline(always)]
fn at_most(values: u8x16, bound: u8) -> u8x16 {
    values.min(u8x16::splat(bound)).simd_eq(values)
}

/// The text after a leading `0x`.
#[inline(always)]
pub fn strip_0x(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'0', b'x' | b'X', digits @ ..] => Some(digits),
        _ => None,
    }
}

/// A whole word of hexadecimal digits, with or without `0x`.
pub fn hex(word: &[u8]) -> Option<u64> {
    leading_hex(strip_0x(word).unwrap_or(word)).filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
}

/// A whole word of decimal digits. Saturates.
pub fn decimal(word: &[u8]) -> Option<u64> {
    let append = |value: u64, digit: &u8| {
        digit.is_ascii_digit().then(|| value.saturating_mul(10).saturating_add(u64::from(digit - b'0')))
    };
    word.iter().try_fold(0, append).filter(|_| !word.is_empty())
}

/// A pid or tid. perf prints -1 for none.
pub fn task_id(word: &[u8]) -> Option<u32> {
    if word == b"-1" { Some(u32::MAX) } else { decimal(word)?.try_into().ok() }
}

#[cfg(test)]
mod tests {
    use super::leading_hex;

    #[test]
    fn hex_agrees_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut character =
            || if random.u8(..12) == 0 { random.u8(..) } else { b"0123456789abcdefABCDEF"[random.usize(..22)] };
        for round in 0..20_000 {
            let text: Vec<u8> = (0..round % 24).map(|_| character()).collect();
            let (digits, rest) =
                text.split_at(text.iter().take(16).take_while(|byte| byte.is_ascii_hexdigit()).count());
            let expected = u64::from_str_radix(str::from_utf8(digits).unwrap(), 16).ok();
            assert_eq!(leading_hex(&text), expected.map(|value| (value, rest)), "{text:?}");
        }
    }
}
