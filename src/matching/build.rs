//! The functions that some binaries contain, inlined or not, under the names that a profile gives them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::binary::{Binary, CodeAddress, DebugOptions, Detail, suffix};
use crate::compiler::gcc;
use crate::context;
use crate::error::ReportError;
use crate::guid::Guid;
use crate::profile::{NameId, Names, Profile};
use crate::storage::Storage;

/// What one or more binaries contain.
#[derive(Default)]
pub struct Build<'a> {
    functions: HashMap<Guid, Function<'a>>,
    has_checksums: bool,
    describes_any: bool,
    /// The `.dwo` files that were not found, each after its binary.
    pub missing: Vec<[PathBuf; 2]>,
}

#[derive(Default)]
pub(super) struct Function<'a> {
    symbol: &'a [u8],
    /// One from each binary that has probes for it.
    checksums: Vec<u64>,
    /// Some binary has debug info or probes for it.
    pub is_described: bool,
    /// Some binary has only a symbol for it, and so does not tell what was inlined there.
    pub hides_inlinees: bool,
}

impl Function<'_> {
    /// Whether counts with this checksum can be of the function. A profile by line has 0, which fits any version.
    pub fn accepts(&self, checksum: u64) -> bool {
        checksum == 0 || self.checksums.is_empty() || self.checksums.contains(&checksum)
    }
}

impl<'a> Build<'a> {
    /// Reads all functions of the `binaries`: from their probes if `profile` is by probe, and else from their debug info.
    pub fn read(storage: &'a Storage, binaries: &[PathBuf], debug: &DebugOptions, profile: &Profile) -> Result<Self> {
        let mut build = Self::default();
        for path in binaries {
            let binary = Binary::open(storage, path, debug, false)?;
            let is_described = build.add(&binary, binary.code.span_starts(), profile)?;
            ensure!(is_described || binary.has_symbol_table(), ReportError::Stripped { binary: path.into() });
        }
        Ok(build)
    }

    /// Like [`Self::read`] for one binary, but reads the debug info of only the functions that `profile` names.
    pub(super) fn around(binary: &Binary<'a>, profile: &Profile) -> Result<Self> {
        let mut named: HashSet<_> = profile.names.guids().iter().copied().collect();
        let gcc_names = profile.names.ids().filter(|_| profile.traits.for_gcc).map(|name| profile.names.text(name));
        named.extend(gcc_names.map(|name| Guid::of(suffix::stem(gcc::symbol_in(name)))));
        let symbols = &binary.code.symbols;
        let is_named = |name| named.contains(&Guid::of(suffix::stem(name)));
        let starts: Vec<_> =
            symbols.all().par_iter().filter(|it| is_named(symbols.name(it))).map(|it| it.address).collect();
        let mut build = Self::default();
        build.add(binary, &starts, profile)?;
        Ok(build)
    }

    /// Adds all symbols and probes of `binary`, and the debug info at the sorted `starts`. Returns whether it found any
    /// probes or debug info.
    fn add(&mut self, binary: &Binary<'a>, starts: &[CodeAddress], profile: &Profile) -> Result<bool> {
        let mut described = HashSet::default();
        if let Some(probes) = binary.probe_section()?.filter(|_| profile.traits.probes) {
            for (guid, descriptor) in probes.descriptors()? {
                described.insert(descriptor.name);
                self.entry(guid, descriptor.name).checksums.push(descriptor.checksum);
                self.has_checksums = true;
            }
        } else {
            let found = binary.functions_at(starts, Detail::Scopes)?;
            described.extend(found.functions.iter().flat_map(|function| &function.scopes).map(|scope| scope.name));
            self.missing.extend(found.missing.into_iter().map(|file| [binary.path().to_owned(), file.path]));
        }
        if let Some(version) = profile.traits.gcov_version {
            let known = context::names_for_gcc(binary, starts, version)?;
            let names = profile.names.ids().map(|name| profile.names.text(name));
            described.extend(
                names.filter(|name| known.contains(gcc::split_file(name).0)).map(|name| binary.keep(name.to_vec())),
            );
        }
        let symbols = binary.code.symbols.all().iter().map(|symbol| binary.code.symbols.name(symbol));
        let symbols = symbols.flat_map(|name| [suffix::canonical(name), suffix::stem(name)]);
        for (guid, symbol) in with_hashes(symbols.filter(|name| !described.contains(name)).collect()) {
            self.entry(guid, symbol).hides_inlinees = true;
        }
        let is_described = !described.is_empty();
        for (guid, symbol) in with_hashes(described.into_iter().collect()) {
            self.entry(guid, symbol).is_described = true;
        }
        self.describes_any |= is_described;
        Ok(is_described)
    }

    fn entry(&mut self, guid: Guid, symbol: &'a [u8]) -> &mut Function<'a> {
        self.functions.entry(guid).or_insert_with(|| Function { symbol, ..Function::default() })
    }

    pub(super) fn function(&self, guid: Guid) -> Option<&Function<'a>> {
        self.functions.get(&guid)
    }

    /// The names of all functions, in no particular order.
    pub(super) fn symbols(&self) -> impl ParallelIterator<Item = &'a [u8]> + use<'a> {
        self.functions.values().map(|function| function.symbol).collect::<Vec<_>>().into_par_iter()
    }

    /// Whether some binary has debug info or probes.
    pub(super) fn describes_any(&self) -> bool {
        self.describes_any
    }

    /// Whether it was read from probes, which alone have checksums.
    pub fn has_checksums(&self) -> bool {
        self.has_checksums
    }

    /// One of a profile's names, spelled out if it is the hash of a name in the build.
    pub fn symbol(&self, names: &'a Names, name: NameId) -> &'a [u8] {
        let function = names.hashed().and_then(|_| self.function(names.guids()[name.index()]));
        function.map_or(names.text(name), |function| function.symbol)
    }
}

fn with_hashes(names: Vec<&[u8]>) -> Vec<(Guid, &[u8])> {
    names.into_par_iter().map(|name| (Guid::of(name), name)).collect()
}
