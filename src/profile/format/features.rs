//! Refuses, by name, what later releases of LLVM added to the extensible binary format and we cannot read.
//!
//! A section's flags can change its whole layout, and skipping a section would lose it in a merge.

use anyhow::{Result, bail};

use super::binary::{Cursor, READABLE_VERSIONS, flag, section};
use crate::error::ProfileError;

/// `bytes` follow the magic number. Damage is left for the reader to find.
pub(super) fn require_known(bytes: &[u8]) -> Result<()> {
    const COMPOSITE_VERSION: u64 = 105;
    let mut input = Cursor(bytes);
    match input.number() {
        Ok(COMPOSITE_VERSION) => {
            bail!(ProfileError::Composite)
        }
        Ok(version) if version > *READABLE_VERSIONS.end() => {
            bail!(ProfileError::UnknownVersion { version })
        }
        _ => {}
    }
    for _ in 0..input.word().unwrap_or(0) {
        let [Ok(kind), Ok(flags), Ok(_offset), Ok(size)] = [(); 4].map(|()| input.word()) else { break };
        let Some(known) = known_flags(kind) else {
            if size == 0 {
                continue;
            }
            bail!(ProfileError::UnknownSection { kind })
        };
        match (kind, flags & !(known | flag::COMPRESSED | flag::FLAT)) {
            (_, 0) => {}
            (section::NAMES, flag::NAMES_EYTZINGER) | (section::OFFSETS, flag::OFFSETS_EYTZINGER) => {
                bail!(ProfileError::EytzingerTables)
            }
            (section::SYMBOL_LIST, flag::SYMBOL_LIST_MD5) => bail!(ProfileError::HashedSymbolList),
            (_, flags) => bail!(ProfileError::UnknownSectionFlags { kind, flags }),
        }
    }
    Ok(())
}

fn known_flags(kind: u64) -> Option<u64> {
    Some(match kind {
        section::SUMMARY => {
            flag::SUMMARY_PARTIAL
                | flag::SUMMARY_CONTEXTS
                | flag::SUMMARY_FLOW_SENSITIVE
                | flag::SUMMARY_PREINLINED
                | flag::SUMMARY_VTABLES
        }
        section::NAMES => flag::NAMES_MD5 | flag::NAMES_FIXED_LENGTH | flag::NAMES_UNIQUE_SUFFIXES,
        section::OFFSETS => flag::OFFSETS_ORDERED,
        section::METADATA => flag::METADATA_CHECKSUMS | flag::METADATA_ATTRIBUTES,
        section::SYMBOL_LIST | section::CONTEXTS | section::FUNCTIONS => 0,
        _ => return None,
    })
}
