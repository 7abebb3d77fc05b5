//! The sections of an extensible binary file, which are compressed one by one.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use flate2::{Compression, write::ZlibEncoder};
use rayon::prelude::*;

use super::WriteOptions;
use super::binary::{EXTENSIBLE_MAGIC, Put, VERSION, flag, section};
use super::binary_writer::{Writer, summary};
use super::listing;
use crate::profile::summary::Summary;
use crate::profile::{Profile, TreeKind};

const SECTIONS: usize = 7;
/// The magic number, a version of one byte, and the table.
const HEADER_SIZE: u64 = (EXTENSIBLE_MAGIC.len() + 1 + size_of::<u64>() + size_of::<[[u64; 4]; SECTIONS]>()) as u64;

pub struct Sections<'a> {
    writer: Writer<'a>,
    /// The sections, in the file's order.
    sections: [Section; SECTIONS],
}

struct Section {
    kind: u64,
    flags: u64,
    bytes: Vec<u8>,
}

impl<'a> Sections<'a> {
    /// A `given` summary is written in place of the profile's own.
    pub(in crate::profile) fn of(
        profile: &'a Profile,
        options: &WriteOptions,
        given: Option<&Summary>,
    ) -> Result<Self> {
        let writer = Writer::new(profile, options.vtables);
        let (traits, contexts) = (profile.traits, profile.tree_kind == TreeKind::Contexts);
        // LLVM leaves out the marks of copies unless the profile is pre-inlined, but heeds them if they are there.
        let attributes = contexts || traits.preinlined || profile.has_copy_marks();
        let ((summary, metadata), (functions, offsets)) = rayon::join(
            || (summary(profile, given, options.summary_per_context), writer.metadata(traits.probes, attributes)),
            || writer.functions(),
        );
        let summary_flags = when(options.partial, flag::SUMMARY_PARTIAL)
            | when(contexts, flag::SUMMARY_CONTEXTS)
            | when(traits.flow_sensitive, flag::SUMMARY_FLOW_SENSITIVE)
            | when(traits.preinlined, flag::SUMMARY_PREINLINED)
            | when(options.vtables, flag::SUMMARY_VTABLES);
        let metadata_flags =
            when(traits.probes, flag::METADATA_CHECKSUMS) | when(attributes, flag::METADATA_ATTRIBUTES);
        let sections = [
            (section::SUMMARY, summary_flags, summary),
            (section::NAMES, 0, Vec::new()),
            (section::CONTEXTS, 0, writer.context_table()),
            (section::FUNCTIONS, 0, functions),
            (section::SYMBOL_LIST, 0, Vec::new()),
            (section::OFFSETS, when(contexts, flag::OFFSETS_ORDERED), offsets),
            (section::METADATA, metadata_flags, metadata),
        ];
        let mut file = Self { writer, sections: sections.map(|(kind, flags, bytes)| Section { kind, flags, bytes }) };
        file.set_names(options.md5_names, &options.symbol_list);
        if options.compress {
            file.compress_within(u64::MAX)?;
        }
        Ok(file)
    }

    /// Replaces the name table and the symbol list by uncompressed ones.
    pub fn set_names(&mut self, md5: bool, symbol_list: &[Vec<u8>]) {
        let names = &self.writer.profile.names;
        let md5 = md5 || names.hashed().is_some();
        let name_flags = when(md5, flag::NAMES_MD5 | flag::NAMES_FIXED_LENGTH)
            | when(names.any_unique_suffix(self.writer.names.iter().copied()), flag::NAMES_UNIQUE_SUFFIXES);
        for Section { kind, flags, bytes } in &mut self.sections {
            match *kind {
                section::NAMES => (*flags, *bytes) = (name_flags, self.writer.name_table(md5)),
                section::SYMBOL_LIST => (*flags, *bytes) = (0, sorted_strings(symbol_list)),
                _ => {}
            }
        }
    }

    /// Compresses what is not yet compressed. It stops and returns false once the file is sure to exceed `max_bytes`.
    pub fn compress_within(&mut self, max_bytes: u64) -> Result<bool> {
        self.compress_some(|_| true, max_bytes)
    }

    /// The same, as if the sections that [`Self::set_names`] replaces were empty.
    pub fn compress_counts_within(&mut self, max_bytes: u64) -> Result<bool> {
        self.compress_some(|kind| kind != section::NAMES && kind != section::SYMBOL_LIST, max_bytes)
    }

    fn compress_some(&mut self, is_chosen: fn(u64) -> bool, max_bytes: u64) -> Result<bool> {
        let size = AtomicU64::new(HEADER_SIZE);
        let has_room = |more: u64| size.fetch_add(more, Relaxed) + more <= max_bytes;
        let chosen = self.sections.iter_mut().filter(|section| is_chosen(section.kind));
        let (done, plain): (Vec<_>, Vec<_>) = chosen.partition(|section| section.flags & flag::COMPRESSED != 0);
        if has_room(done.iter().map(|section| section.bytes.len() as u64).sum()) {
            plain.into_par_iter().with_max_len(1).try_for_each(|section| section.compress(has_room))?;
        }
        Ok(has_room(0))
    }

    /// The size of the whole file.
    pub fn size(&self) -> u64 {
        HEADER_SIZE + self.sections.iter().map(|section| section.bytes.len() as u64).sum::<u64>()
    }

    pub fn into_file(self) -> Vec<u8> {
        let mut start = EXTENSIBLE_MAGIC.to_vec();
        start.number(VERSION);
        start.extend((SECTIONS as u64).to_le_bytes());
        let mut end = HEADER_SIZE;
        let mut table = self.sections.each_ref().map(|Section { kind, flags, bytes }| {
            end += bytes.len() as u64;
            [*kind, *flags, end - bytes.len() as u64, bytes.len() as u64]
        });
        // Readers go by the table, and need the offsets before the functions.
        table[3..=5].rotate_right(1);
        start.extend(table.iter().flatten().flat_map(|word| word.to_le_bytes()));
        listing::join(start, self.sections.into_iter().map(|section| section.bytes).collect())
    }
}

impl Section {
    /// `has_room` is called for each piece of output. If it returns false, the section may stay uncompressed.
    fn compress(&mut self, has_room: impl Fn(u64) -> bool) -> Result<()> {
        const PIECE_SIZE: usize = 1 << 14;
        let mut out = Vec::new();
        if !self.bytes.is_empty() {
            let (mut encoder, mut told) = (ZlibEncoder::new(Vec::new(), Compression::default()), 0);
            for piece in self.bytes.chunks(PIECE_SIZE) {
                encoder.write_all(piece)?;
                if !has_room(encoder.total_out() - std::mem::replace(&mut told, encoder.total_out())) {
                    return Ok(());
                }
            }
            let packed = encoder.finish()?;
            out.size(self.bytes.len());
            out.size(packed.len());
            out.extend(packed);
            has_room(out.len() as u64 - told);
        }
        (self.flags, self.bytes) = (self.flags | flag::COMPRESSED, out);
        Ok(())
    }
}

fn when(condition: bool, flags: u64) -> u64 {
    if condition { flags } else { 0 }
}

fn sorted_strings(strings: &[Vec<u8>]) -> Vec<u8> {
    let mut strings: Vec<_> = strings.iter().collect();
    strings.par_sort_unstable();
    strings.dedup();
    strings.into_iter().flat_map(|string| string.iter().copied().chain([0])).collect()
}
