//! Variable-length numbers, for the loops that skim whole sections.

use gimli::{EndianSlice, LittleEndian, Reader};

/// Most numbers are one byte, and gimli's reader is not inlined.
#[inline]
pub(super) fn unsigned(bytes: &mut EndianSlice<'_, LittleEndian>) -> gimli::Result<u64> {
    match bytes.slice() {
        [byte @ ..0x80, rest @ ..] => {
            *bytes = EndianSlice::new(rest, LittleEndian);
            Ok((*byte).into())
        }
        _ => {
            // A copy, so that the caller's position can stay in registers.
            let mut longer = *bytes;
            let number = longer.read_uleb128();
            *bytes = longer;
            number
        }
    }
}
