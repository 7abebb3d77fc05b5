//! The vocabulary of the binary formats.
//!
//! Both start with a magic number and a version, and write integers as unsigned LEB128. The raw format goes on with
//! the summary, the names and the functions. The extensible one has a table of sections.

use anyhow::{Context, Result, bail, ensure};

use crate::profile::Location;

pub const RAW_MAGIC: &[u8] = b"\xff\xe5\xd0\xb1\xf4\xc9\x94\xa8\x53";
pub const EXTENSIBLE_MAGIC: &[u8] = b"\x84\xe4\xd0\xb1\xf4\xc9\x94\xa8\x53";
pub const VERSION: u64 = 103;
/// Version 104 differs from 103 only in allowing more flags.
pub const READABLE_VERSIONS: std::ops::RangeInclusive<u64> = VERSION..=104;

/// Section types.
pub mod section {
    /// No section has this type. It stands for what precedes them all.
    pub const HEADER: u64 = u64::MAX;
    pub const SUMMARY: u64 = 1;
    pub const NAMES: u64 = 2;
    pub const SYMBOL_LIST: u64 = 3;
    pub const OFFSETS: u64 = 4;
    pub const METADATA: u64 = 5;
    pub const CONTEXTS: u64 = 6;
    pub const FUNCTIONS: u64 = 32;
}

/// Section flags. The meaning of the upper half depends on the section's type.
pub mod flag {
    pub const COMPRESSED: u64 = 1;
    /// Its functions have no inlinees.
    pub const FLAT: u64 = 2;

    pub const SUMMARY_PARTIAL: u64 = 0x01 << 32;
    pub const SUMMARY_CONTEXTS: u64 = 0x02 << 32;
    pub const SUMMARY_FLOW_SENSITIVE: u64 = 0x04 << 32;
    pub const SUMMARY_PREINLINED: u64 = 0x10 << 32;
    pub const SUMMARY_VTABLES: u64 = 0x20 << 32;

    pub const NAMES_MD5: u64 = 0x01 << 32;
    pub const NAMES_FIXED_LENGTH: u64 = 0x02 << 32;
    pub const NAMES_UNIQUE_SUFFIXES: u64 = 0x04 << 32;
    pub const NAMES_EYTZINGER: u64 = 0x08 << 32;

    pub const SYMBOL_LIST_MD5: u64 = 0x01 << 32;

    pub const OFFSETS_ORDERED: u64 = 0x01 << 32;
    pub const OFFSETS_EYTZINGER: u64 = 0x02 << 32;

    pub const METADATA_CHECKSUMS: u64 = 0x01 << 32;
    pub const METADATA_ATTRIBUTES: u64 = 0x02 << 32;
}

/// Writes the formats' elements.
pub trait Put {
    fn number(&mut self, number: u64);

    fn size(&mut self, size: usize) {
        self.number(size as u64);
    }

    fn location(&mut self, location: Location) {
        self.number(location.offset.into());
        self.number(location.discriminator.into());
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }
}

/// Reads the formats' elements from the bytes that are left.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn number(&mut self) -> Result<u64> {
        let [byte @ 0..0x80, rest @ ..] = self.0 else { return self.long_number() };
        self.0 = rest;
        Ok((*byte).into())
    }

    fn long_number(&mut self) -> Result<u64> {
        let mut number = 0;
        for (position, &byte) in self.0.iter().enumerate() {
            ensure!(position < 9 || byte <= 1, "a number has more than 64 bits");
            number |= u64::from(byte & 0x7f) << (7 * position);
            if byte < 0x80 {
                self.0 = &self.0[position + 1..];
                return Ok(number);
            }
        }
        bail!("the data ends early")
    }

    #[inline]
    pub fn small_number(&mut self) -> Result<u32> {
        let Ok(number) = self.number()?.try_into() else { bail!("a number has more than 32 bits") };
        Ok(number)
    }

    #[inline]
    pub fn location(&mut self) -> Result<Location> {
        Ok(Location { offset: self.small_number()?, discriminator: self.small_number()? })
    }

    /// Reads an index and looks it up.
    #[inline]
    pub fn element_of<T: Copy>(&mut self, table: &[T]) -> Result<T> {
        let Some(&element) = table.get(self.small_number()? as usize) else { bail!("an index lies outside its table") };
        Ok(element)
    }

    /// Eight bytes, little-endian.
    pub fn word(&mut self) -> Result<u64> {
        let (word, rest) = self.0.split_first_chunk().context("the data ends early")?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    /// Bytes up to a NUL.
    pub fn string(&mut self) -> Result<&'a [u8]> {
        let (string, rest) = self.0.split_at(memchr::memchr(0, self.0).context("a name has no end")?);
        self.0 = &rest[1..];
        Ok(string)
    }

    /// Reads a length and that many elements. The length is not trusted to size an allocation.
    pub fn list<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.number()?).map(|_| element(self)).collect()
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.0.is_empty(), "a section is longer than its contents");
        Ok(())
    }
}
