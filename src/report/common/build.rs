//! The functions that some binaries have, inlined or not.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::binary::{Binary, DebugOptions, Detail, suffix};
use crate::error::ReportError;
use crate::guid::Guid;
use crate::profile::{NameId, Names, Profile};
use crate::storage::Storage;

#[derive(Default)]
pub struct Build<'a> {
    pub names: HashMap<Guid, &'a [u8]>,
    /// One from each binary that has the function.
    pub checksums: HashMap<Guid, Vec<u64>>,
    /// Those of which some binary has only a symbol, so that their inlinees are unknown.
    pub undescribed: HashSet<Guid>,
    /// Some binary has debug info or probes.
    pub has_inlinees: bool,
    /// The `.dwo` files that were not found, each after its binary.
    pub missing: Vec<[PathBuf; 2]>,
}

impl<'a> Build<'a> {
    /// Under the names that a profile of the kind of `profile` gives them.
    pub fn read(storage: &'a Storage, binaries: &[PathBuf], debug: &DebugOptions, profile: &Profile) -> Result<Self> {
        let mut build = Self::default();
        for path in binaries {
            let binary = Binary::open(storage, path, debug, false)?;
            let mut described = HashSet::default();
            if let Some(probes) = binary.probe_section()?.filter(|_| profile.traits.probes) {
                for (guid, descriptor) in probes.descriptors()? {
                    described.insert(descriptor.name);
                    build.checksums.entry(guid).or_default().push(descriptor.checksum);
                }
            } else {
                let found = binary.functions_at(binary.code.span_starts(), Detail::Scopes)?;
                described.extend(found.functions.iter().flat_map(|function| &function.scopes).map(|scope| scope.name));
                build.missing.extend(found.missing.into_iter().map(|file| [path.clone(), file.path]));
            }
            ensure!(!described.is_empty() || binary.has_symbol_table(), ReportError::Stripped { binary: path.into() });
            let symbols = binary.code.symbols.all().iter().map(|symbol| binary.code.symbols.name(symbol));
            let symbols = symbols.flat_map(|name| [suffix::canonical(name), suffix::stem(name)]);
            let undescribed = with_hashes(symbols.filter(|name| !described.contains(name)).collect());
            build.has_inlinees |= !described.is_empty();
            build.undescribed.extend(undescribed.iter().map(|&(guid, _)| guid));
            build.names.extend(undescribed.into_iter().chain(with_hashes(described.into_iter().collect())));
        }
        Ok(build)
    }

    /// One of a profile's names, spelled out if it is the hash of one in the build.
    pub fn symbol(&self, names: &'a Names, name: NameId) -> &'a [u8] {
        let spelled = names.hashed().and_then(|_| self.names.get(&names.guids()[name.index()]));
        spelled.copied().unwrap_or(names.text(name))
    }
}

fn with_hashes(names: Vec<&[u8]>) -> Vec<(Guid, &[u8])> {
    names.into_par_iter().map(|name| (Guid::of(name), name)).collect()
}
