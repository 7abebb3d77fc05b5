//! Numbers in arguments, as LLVM spells them.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

/// The limit on threads, which is far above any machine's number of cores.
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

pub fn amount(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && number.is_sign_positive());
    number.ok_or("expected a number that is not negative")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    amount(text).ok().filter(|&share| share <= 1.0).ok_or("expected a share from 0 to 1")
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

/// Parses a size such as `5000`, `200K`, `1.5M` or `64KiB`. `K` is 1000, which keeps a budget under either reading.
pub fn size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let units = [
        ("", 1),
        ("k", 1000),
        ("m", 1_000_000),
        ("g", 1_000_000_000),
        ("ki", 1 << 10),
        ("mi", 1 << 20),
        ("gi", 1 << 30),
    ];
    let unit = units.iter().find(|(name, _)| *name == unit.strip_suffix('b').unwrap_or(unit));
    let number = number.trim().parse::<f64>().ok().filter(|number| number.is_sign_positive());
    let bytes = number.zip(unit).map(|(number, &(_, factor))| (number * f64::from(factor)) as u64);
    bytes.ok_or_else(|| "expected a size in bytes, such as 5000, 200K, 1.5M or 64KiB".to_owned())
}

/// Parses a number from `0` to `100`, with or without `%`, into a share from 0 to 1.
pub fn percentage(text: &str) -> Result<f64, String> {
    growth(text).ok().filter(|&share| share <= 1.0).ok_or_else(|| "expected a percentage from 0 to 100".to_owned())
}

/// Like [`percentage`], with no upper limit.
pub fn growth(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok().filter(|&number| number >= 0.0);
    number.map(|number| number / 100.0).ok_or_else(|| "expected a percentage of 0 or more".to_owned())
}

fn integer(text: &str, range: RangeInclusive<i128>) -> Result<i128, String> {
    let lower = text.to_ascii_lowercase();
    let (sign, magnitude) = lower.strip_prefix('-').map_or((1, &*lower), |magnitude| (-1, magnitude));
    let in_radix = |(prefix, radix)| u64::from_str_radix(magnitude.strip_prefix(prefix)?, radix).ok();
    let magnitude = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)].into_iter().find_map(in_radix);
    let number = magnitude.map(|magnitude| sign * i128::from(magnitude)).filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}
