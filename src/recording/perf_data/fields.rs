//! Little-endian fields, read with bounds checks.

use zerocopy::{FromBytes, Immutable, Unaligned};

/// The bytes not yet read. Each method gives `None` if they run out.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    #[inline]
    pub fn skip_words(&mut self, count: u64) -> Option<()> {
        self.bytes(count.checked_mul(8)?).map(drop)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.bytes(4)?.try_into().ok().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.bytes(8)?.try_into().ok().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn slice<T: FromBytes + Immutable + Unaligned>(&mut self, count: u64) -> Option<&'a [T]> {
        let (slice, rest) = <[T]>::ref_from_prefix_with_elems(self.0, usize::try_from(count).ok()?).ok()?;
        self.0 = rest;
        Some(slice)
    }

    /// A length, then that many bytes of padded text.
    pub fn string(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(String::from_utf8_lossy(until_nul(self.bytes(length.into())?)).into_owned())
    }
}

/// The 64-bit word with the given index.
#[inline]
pub(super) fn word(bytes: &[u8], index: usize) -> Option<u64> {
    Fields(bytes.get(index * 8..)?).u64()
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
