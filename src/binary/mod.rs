//! The profiled ELF file: its instructions, inline frames and pseudo probes, each decoded only where asked.

mod address_map;
mod arch;
mod block_map;
mod call_frames;
mod code;
mod debug_file;
mod dwarf;
mod elf;
mod image;
mod landing_pads;
mod leb128;
mod probes;
pub mod suffix;
mod symbols;
mod twins;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use bstr::ByteSlice;
use object::{Object, ObjectSection};

pub use address_map::{AddressMap, CodeAddress, Segment};
pub use arch::effect::{Effect, Operand, Operation, Operator, Register, Relation, Scaled};
pub use arch::{Cost, Flow, Instruction, Syntax};
pub use block_map::{BlockFlags, MappedBlock, MappedFunction};
pub use call_frames::{CallFrames, FrameRule};
pub use code::{Code, SpanId};
pub use dwarf::{
    CompileUnit, Declaration, Detail, Found, Function, Language, MissingFile, Scope, SourceFrame, SourceInstruction,
};
pub use image::{Image, Pointee};
pub use probes::{Anchor, Descriptor, Probe, ProbeInstance, ProbeKind, ProbeRecord, ProbeSection, RecordId};
pub use symbols::Symbols;
pub use twins::{RenamedInlinees, Twins, Unfolded};

use crate::compiler::{Compiler, Compilers};
use crate::error::BinaryError;
use crate::storage::Storage;
use arch::Architecture;
use elf::Elf;

/// Where to look for debug info that is not in the binary.
#[derive(Clone, Debug, Default)]
pub struct DebugOptions {
    /// The file with the DWARF and, if the binary is stripped, the symbols.
    pub debug_binary: Option<PathBuf>,
    /// The split-DWARF package; `<binary>.dwp` by default.
    pub dwp: Option<PathBuf>,
    /// Searched by build id and debuglink, before the system's directories.
    pub directories: Vec<PathBuf>,
    /// No debug info will be read, so a binary that has its symbols can do without its debug file.
    pub symbols_suffice: bool,
}

/// How a file gets into memory, which decides how its mappings are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An executable that runs at the addresses it was linked for.
    Fixed,
    /// A position-independent executable or a shared library.
    Movable,
    Kernel,
    Module,
}

impl Kind {
    /// Whether the running text differs from the file: static keys, alternatives, ftrace and thunks patch it.
    pub fn is_patched(self) -> bool {
        matches!(self, Self::Kernel | Self::Module)
    }
}

pub struct Binary<'a> {
    pub kind: Kind,
    pub build_id: Option<&'a [u8]>,
    pub code: Code<'a>,
    pub renamed_inlinees: RenamedInlinees<'a>,
    /// The debug info of the [twins] that have a copy of their code, in address order.
    copies: Vec<Function<'a>>,
    elf: Elf<'a>,
    /// The separate file with the debug info, if there is one.
    debug_elf: Option<Elf<'a>>,
    options: DebugOptions,
    call_frames: OnceLock<CallFrames<'a>>,
    unit_cache: dwarf::UnitCache,
}

impl<'a> Binary<'a> {
    /// Opens an ELF file and finds its debug file. `is_kernel` overrides the guess made from its addresses.
    pub fn open(storage: &'a Storage, path: &Path, options: &DebugOptions, is_kernel: bool) -> Result<Self> {
        let elf = Elf::open(storage, path)?;
        let architecture = Architecture::of(elf.file.architecture(), path)?;
        let address_map = AddressMap::of(&elf)?;
        let debug_elf = debug_file::find(&elf, options)?;
        let with_symbols = debug_elf.as_ref().filter(|debug| debug.symbol_count() > elf.symbol_count());
        let symbols = Symbols::of(with_symbols.unwrap_or(&elf), &address_map);
        let kind = match elf.file.kind() {
            object::ObjectKind::Relocatable => Kind::Module,
            object::ObjectKind::Core => bail!(BinaryError::CoreDump { path: path.into() }),
            _ if is_kernel || address_map.preferred_base() >> 63 == 1 => Kind::Kernel,
            object::ObjectKind::Executable => Kind::Fixed,
            _ => Kind::Movable,
        };
        let Some(headers) = [&elf].into_iter().chain(&debug_elf).find(|file| file.has_sections()) else {
            bail!(BinaryError::NoSectionHeaders { path: path.into() })
        };
        let code = Code::new(&elf, headers, architecture, address_map, symbols, kind.is_patched())?;
        let mut binary = Self {
            kind,
            build_id: elf.build_id(),
            code,
            renamed_inlinees: RenamedInlinees::default(),
            copies: Vec::new(),
            elf,
            debug_elf,
            options: options.clone(),
            call_frames: OnceLock::new(),
            unit_cache: dwarf::UnitCache::default(),
        };
        // The kernel keeps its local symbols. Its only code without symbols is what it patches into other functions.
        if !kind.is_patched() && binary.code.lacks_symbols() {
            let entries = binary.call_frames().function_starts();
            binary.code.add_functions(&entries);
        }
        Ok(binary)
    }

    pub fn path(&self) -> &Path {
        &self.elf.path
    }

    /// The functions whose debug info covers one of the sorted `addresses`, in address order.
    pub fn functions_at(&self, addresses: &[CodeAddress], detail: Detail) -> Result<Found<'a>> {
        let mut found = self.read_dwarf(|elf| dwarf::functions_at(self, elf, addresses, detail))?;
        let is_wanted = |copy: &&Function<'_>| {
            let next = addresses.get(addresses.partition_point(|&address| address < copy.ranges[0].start));
            next.is_some_and(|address| copy.ranges[0].contains(address))
        };
        found.functions.extend(self.copies.iter().filter(is_wanted).cloned());
        Ok(found)
    }

    fn read_dwarf<T>(&self, read: impl FnOnce(&Elf<'a>) -> Result<T>) -> Result<T> {
        let elf = self.debug_elf.as_ref().unwrap_or(&self.elf);
        read(elf).map_err(|error| match error.is::<gimli::Error>() {
            true => BinaryError::DamagedDebugInfo { path: elf.path.to_path_buf(), detail: format!("{error:#}") }.into(),
            false => error.context(format!("cannot read the debug info of {}", elf.path.display())),
        })
    }

    /// The pseudo-probe sections, if the binary was built with probes.
    pub fn probe_section(&self) -> Result<Option<ProbeSection<'a>>> {
        for elf in self.files() {
            let (records, descriptors) = (elf.section(".pseudo_probe")?, elf.section(".pseudo_probe_desc")?);
            if !records.is_empty() && !descriptors.is_empty() {
                return Ok(Some(ProbeSection { records, descriptors }));
            }
        }
        Ok(None)
    }

    pub fn has_symbol_table(&self) -> bool {
        self.files().any(|elf| elf.symbol_count() > 0)
    }

    /// The link-time address and the bytes of a section that is loaded.
    fn loaded_section(&self, name: &str) -> Option<(u64, &'a [u8])> {
        let section = self.files().find(|elf| elf.has_sections())?.file.section_by_name(name)?;
        Some((section.address(), self.elf.loaded_bytes(&section)?))
    }

    /// The link-time address of the symbol with this name, in any section.
    pub fn symbol_address(&self, name: &[u8]) -> Option<u64> {
        self.files().find_map(|elf| elf.symbol_address(name))
    }

    /// The vtables of C++ classes, as sorted link-time address ranges with their symbol names.
    pub fn vtables(&self) -> Vec<(std::ops::Range<u64>, &'a [u8])> {
        let mut vtables: Vec<_> = self.files().flat_map(|elf| elf.symbols_starting_with(b"_ZTV")).collect();
        vtables.sort_unstable_by_key(|(range, name)| (range.start, *name));
        vtables
    }

    /// Whether line discriminators are flow-sensitive, which the compiler announces with a symbol.
    pub fn has_flow_sensitive_discriminators(&self) -> bool {
        self.symbol_address(b"__llvm_fs_discriminator__").is_some()
    }

    /// Gives back the pages of the files. They are read again if they are needed again.
    pub fn release(&self) {
        self.unit_cache.clear();
        self.files().for_each(|elf| elf.storage.release(elf.file.data()));
    }

    /// Keeps a name that the files do not spell out, for as long as those that they do.
    pub fn keep(&self, name: Vec<u8>) -> &'a [u8] {
        self.elf.storage.keep(name)
    }

    /// Indexed on first use.
    pub fn call_frames(&self) -> &CallFrames<'a> {
        self.call_frames.get_or_init(|| CallFrames::of(self))
    }

    /// The compilers that signed the `.comment` section, for when the debug info does not tell.
    pub fn signed_compilers(&self) -> Compilers {
        let comment = self.files().find_map(|elf| elf.section(".comment").ok().filter(|text| !text.is_empty()));
        let mut signed: Vec<_> = comment.unwrap_or_default().split_str("\0").map(Compiler::of_signature).collect();
        // GCC signs the C library's start-up files, which nearly every program has.
        let has_llvm = signed.iter().any(|compiler| matches!(compiler, Compiler::Clang(_) | Compiler::Rustc(_)));
        signed.retain(|&compiler| compiler != Compiler::Unknown && !(has_llvm && compiler.gcc_release().is_some()));
        Compilers::weighed(signed.into_iter().map(|compiler| (compiler, 1.0)))
    }

    /// The binary, then its debug file.
    fn files(&self) -> impl Iterator<Item = &Elf<'a>> {
        std::iter::once(&self.elf).chain(&self.debug_elf)
    }
}
