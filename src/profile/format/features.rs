//! Refuses, by name, what later releases of LLVM added to the extensible binary format and we cannot read.
//!
//! A section's flags can change its whole layout, and skipping a section would lose it in a merge.

use anyhow::{Result, bail};

use super::binary::{Cursor, READABLE_VERSIONS, flag, section};

const AS_TEXT: &str = "convert it with `llvm-profdata merge --sample --text`, of the LLVM that wrote it";

/// `bytes` follow the magic number. Damage is left for the reader to find.
pub(super) fn require_known(bytes: &[u8]) -> Result<()> {
    const COMPOSITE_VERSION: u64 = 105;
    let mut input = Cursor(bytes);
    match input.number() {
        Ok(COMPOSITE_VERSION) => {
            bail!("it has version 105, for composite profiles, which profgen does not read; {AS_TEXT}")
        }
        Ok(version) if version > *READABLE_VERSIONS.end() => {
            bail!("it has version {version}, which profgen does not read; {AS_TEXT}")
        }
        _ => {}
    }
    for _ in 0..input.word().unwrap_or(0) {
        let [Ok(kind), Ok(flags), Ok(_offset), Ok(size)] = [(); 4].map(|()| input.word()) else { break };
        let Some(known) = known_flags(kind) else {
            if size == 0 {
                continue;
            }
            bail!("it has a section of the unknown type {kind}; {AS_TEXT}")
        };
        let (feature, option) = match (kind, flags & !(known | flag::COMPRESSED | flag::FLAT)) {
            (_, 0) => continue,
            (section::NAMES, flag::NAMES_EYTZINGER) | (section::OFFSETS, flag::OFFSETS_EYTZINGER) => {
                ("indexed tables in the Eytzinger layout", "--md5-indexed-tables")
            }
            (section::SYMBOL_LIST, flag::SYMBOL_LIST_MD5) => ("a symbol list of MD5 hashes", "--md5-prof-sym-list"),
            (_, unknown) => bail!("its section of type {kind} has the unknown flags {unknown:#x}; {AS_TEXT}"),
        };
        bail!("it has {feature}, which profgen does not read; make it again without llvm-profdata's {option}");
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
