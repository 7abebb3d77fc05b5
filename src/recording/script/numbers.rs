//! Numbers in perf's text. Nearly all of that text is hexadecimal, so it is read eight digits at a time.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// The value of the up to 16 hexadecimal digits that `text` starts with, and the text after them.
#[inline(always)]
pub fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    let window = u128::from_le_bytes(text.first_chunk().copied().unwrap_or_else(|| padded(text)));
    let (high, high_length) = eight_digits(window as u64);
    let (low, low_length) = eight_digits((window >> 64) as u64);
    let length = if high_length == 8 { 8 + low_length } else { high_length };
    (length > 0).then(|| ((high << 32 | low) >> (64 - 4 * length), &text[length as usize..]))
}

#[cold]
fn padded(text: &[u8]) -> [u8; 16] {
    let mut window = [0; 16];
    window[..text.len()].copy_from_slice(text);
    window
}

/// Reads eight characters as if all were digits, and counts how many of the first ones are.
#[inline(always)]
fn eight_digits(characters: u64) -> (u64, u32) {
    // Adding to a seven-bit byte carries into its high bit exactly if it has reached the bound.
    let within = |bytes: u64, first: u8, last: u8| {
        (bytes + ONES * u64::from(0x80 - first)) & !(bytes + ONES * u64::from(0x7f - last)) & HIGH_BITS
    };
    let ascii = characters & !HIGH_BITS;
    let letters = within(ascii | (ONES * 0x20), b'a', b'f');
    let digits = (within(ascii, b'0', b'9') | letters) & !characters;

    let nibbles = ((characters & (ONES * 0xf)) + (letters >> 7) * 9).swap_bytes();
    let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let halves = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
    ((halves | halves >> 16) & 0xffff_ffff, (!digits & HIGH_BITS).trailing_zeros() / 8)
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
