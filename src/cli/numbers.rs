//! Numbers in arguments, as LLVM spells them.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

/// Far more than any machine has cores.
const MAX_THREADS: i128 = 4096;

pub fn unsigned(text: &str) -> Result<u32, String> {
    integer(text, 0..=u32::MAX.into()).map(|number| number as u32)
}

pub fn signed(text: &str) -> Result<i32, String> {
    integer(text, i32::MIN.into()..=i32::MAX.into()).map(|number| number as i32)
}

pub fn count(text: &str) -> Result<u64, String> {
    integer(text, 0..=u64::MAX.into()).map(|number| number as u64)
}

pub fn positive(text: &str) -> Result<NonZeroUsize, String> {
    integer(text, 1..=u32::MAX.into()).map(|number| NonZeroUsize::new(number as usize).expect("at least 1"))
}

pub fn threads(text: &str) -> Result<usize, String> {
    integer(text, 1..=MAX_THREADS).map(|number| number as usize)
}

/// A negative number means no limit.
pub fn limit(text: &str) -> Result<usize, String> {
    let number = integer(text, i32::MIN.into()..=u64::MAX.into());
    Ok(number.map_err(|_| "expected a number, or -1 for no limit")?.try_into().unwrap_or(usize::MAX))
}

pub fn size_limit(text: &str) -> Result<u32, String> {
    limit(text).map(|number| number.try_into().unwrap_or(u32::MAX))
}

fn integer(text: &str, range: RangeInclusive<i128>) -> Result<i128, String> {
    let lower = text.to_ascii_lowercase();
    let (sign, magnitude) = lower.strip_prefix('-').map_or((1, &*lower), |magnitude| (-1, magnitude));
    let in_radix = |(prefix, radix)| u64::from_str_radix(magnitude.strip_prefix(prefix)?, radix).ok();
    let magnitude = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)].into_iter().find_map(in_radix);
    let number = magnitude.map(|magnitude| sign * i128::from(magnitude)).filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}
