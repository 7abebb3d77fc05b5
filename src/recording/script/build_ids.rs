//! Aggregated text that has no mappings, but says whose each link-time address is: `BUILDID:0xADDRESS`.
//!
//! The addresses of the main program have no build id. Such text is rewritten in place as plain text of one object.

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::numbers::{hex, strip_0x};
use crate::error::RecordingError;

/// Stands for the addresses of all other objects. No code lies there.
const ELSEWHERE: &[u8] = b"1";

/// Fails if text that begins with `start` has build ids before its addresses.
pub(super) fn require_none(start: &[u8]) -> Result<()> {
    const SNIFFED_BYTES: usize = 64 << 10;
    let lines = start[..start.len().min(SNIFFED_BYTES)].lines().filter(|line| is_of_sample(line));
    let mut parts = lines.flat_map(|line| line.split(|&byte| byte == b'/' || byte.is_ascii_whitespace()));
    ensure!(!parts.any(|part| part.contains_str(":0x") && address(part).is_some()), RecordingError::BuildIdPrefixes);
    Ok(())
}

/// Keeps the addresses that have the build id `wanted`, in whole `lines`.
pub(super) fn select(lines: &mut [u8], wanted: &str) {
    let mut plain = Vec::new();
    for line in lines.split_mut(|&byte| byte == b'\n').filter(|line| is_of_sample(line)) {
        let chosen = |part| {
            let (id, digits) = address(part)?;
            Some(if id.eq_ignore_ascii_case(wanted.as_bytes()) { digits } else { ELSEWHERE })
        };
        plain.clear();
        if let Some(frame) = chosen(line.trim_ascii()) {
            plain.extend([b"\t", frame].concat());
        } else {
            for word in line.split_inclusive(u8::is_ascii_whitespace) {
                let mut parts = word.trim_ascii_end().split(|&byte| byte == b'/');
                let ends = [(); 2].map(|()| parts.next().unwrap_or_default());
                match ends.map(|end| chosen(end).filter(|_| end.contains_str("0x"))) {
                    [Some(from), Some(to)] => {
                        let flags = &word[ends[0].len() + 1 + ends[1].len()..];
                        plain.extend([b"0x", from, b"/0x", to, flags].concat());
                    }
                    _ => plain.extend(word),
                }
            }
        }
        // The rewritten text is never longer than the original.
        plain.resize(line.len(), b' ');
        line.copy_from_slice(&plain);
    }
}

/// Frames and branches are indented, and the count of a sample is not.
fn is_of_sample(line: &[u8]) -> bool {
    (line.first().is_some_and(u8::is_ascii_whitespace) || line.contains_str("/"))
        && !line.contains_str(super::task_records::PREFIX)
        && !line.starts_with(b"#")
}

/// The build id, which may be empty, and the digits of the address.
fn address(part: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, address) = part.split_once_str(":").unwrap_or((b"", part));
    (id.iter().all(u8::is_ascii_hexdigit) && hex(address).is_some()).then(|| (id, strip_0x(address).unwrap_or(address)))
}
