//! Recognizes the binary among a process's mappings, and maps runtime addresses into its code.
//!
//! One mapping of the file gives the distance between runtime and link-time addresses, and that places all its
//! segments. So it does not matter that the kernel maps whole pages, or that text was moved onto huge pages.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use foldhash::HashMap;

use crate::binary::{AddressMap, Binary, CodeAddress, Kind, Segment};
use crate::recording::{Mapping, Object, ObjectKind, RuntimeAddress};

/// The page sizes that x86-64 and AArch64 systems use.
const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

/// What the binary can be recognized by.
pub struct Identity<'b, 'a> {
    pub binary: &'b Binary<'a>,
    /// The file name as given, and with links resolved.
    names: Vec<Vec<u8>>,
    /// The link-time addresses of `_text` and `_stext`, for a kernel.
    kernel_anchors: [Option<u64>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileMatch {
    SameBuild,
    /// Only the file name or the address suggests it, so the samples must be checked against the code.
    Plausible,
    OtherBuild,
    Unrelated,
}

/// Runtime addresses that hold consecutive bytes of the binary's code.
#[derive(Clone, Copy)]
pub struct Window {
    start: u64,
    size: u64,
    code: CodeAddress,
    /// The time from which it is mapped.
    pub since: u64,
}

impl Window {
    /// The page that it starts in, if it is the start of the code.
    pub fn load_address(&self) -> Option<u64> {
        (self.code == CodeAddress(0)).then_some(self.start / 4096 * 4096)
    }
}

/// Where a process has one file that is, or may be, the binary.
pub struct Placement {
    pub object: Arc<Object>,
    /// Whether its build id is the binary's.
    pub is_verified: bool,
    pub windows: Vec<Window>,
}

/// Where windows overlap, the last one holds.
#[inline]
pub fn translate(windows: &[Window], address: u64) -> CodeAddress {
    let look_in = |found, window: &Window| {
        let offset = address.wrapping_sub(window.start);
        std::hint::select_unpredictable(
            offset < window.size,
            CodeAddress(window.code.0.wrapping_add(offset as u32)),
            found,
        )
    };
    match windows {
        // The usual case, which then needs no loop.
        [window] => look_in(CodeAddress::OUTSIDE, window),
        _ => windows.iter().fold(CodeAddress::OUTSIDE, look_in),
    }
}

/// Fills `out` with a call stack's frames. A run of those in other objects becomes one.
#[inline]
pub fn translate_frames(windows: &[Window], frames: &[RuntimeAddress], out: &mut Vec<CodeAddress>) {
    out.clear();
    out.extend(frames.iter().map(|frame| translate(windows, frame.get())));
    out.dedup_by(|frame, inner| *frame == CodeAddress::OUTSIDE && *inner == CodeAddress::OUTSIDE);
}

impl<'b, 'a> Identity<'b, 'a> {
    pub fn of(binary: &'b Binary<'a>) -> Self {
        let paths = [Some(binary.path().to_owned()), binary.path().canonicalize().ok()];
        let names = paths.iter().flatten().filter_map(|path| path.file_name()).map(|name| name.as_bytes().to_vec());
        let anchor = |name: &[u8]| (binary.kind == Kind::Kernel).then(|| binary.symbol_address(name)).flatten();
        Self { binary, names: names.collect(), kernel_anchors: [anchor(b"_text"), anchor(b"_stext")] }
    }

    pub fn match_file(&self, object: &Object) -> FileMatch {
        let name = object.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let has_our_name = match (&object.kind, self.binary.kind) {
            (ObjectKind::Kernel { .. }, kind) => kind == Kind::Kernel,
            (ObjectKind::Module, Kind::Module) => self.names.iter().any(|ours| module_name(ours).eq(module_name(name))),
            (ObjectKind::File, _) => self.names.iter().any(|ours| ours == name),
            _ => false,
        };
        match (&object.build_id, self.binary.build_id) {
            (Some(theirs), Some(ours)) if theirs.matches(ours) => FileMatch::SameBuild,
            (Some(_), Some(_)) if has_our_name => FileMatch::OtherBuild,
            _ if has_our_name => FileMatch::Plausible,
            _ => FileMatch::Unrelated,
        }
    }

    /// `space` must be all that a process has mapped.
    pub fn placements(&self, space: &[&Mapping]) -> Vec<Placement> {
        let named = self.named_placements(space);
        if named.is_empty() { self.unnamed_placement(space).into_iter().collect() } else { named }
    }

    /// The placements of the mappings whose build id or file name is the binary's.
    pub fn named_placements(&self, space: &[&Mapping]) -> Vec<Placement> {
        let mut by_object: Vec<(Option<Arc<Object>>, Vec<&Mapping>)> = Vec::new();
        for &mapping in space {
            let unverified = match self.match_file(&mapping.object) {
                FileMatch::SameBuild => None,
                FileMatch::Plausible => Some(Arc::clone(&mapping.object)),
                FileMatch::OtherBuild | FileMatch::Unrelated => continue,
            };
            match by_object.iter_mut().find(|(known, _)| *known == unverified) {
                Some((_, mappings)) => mappings.push(mapping),
                None => by_object.push((unverified, vec![mapping])),
            }
        }
        let place = |(unverified, mappings): (Option<_>, Vec<&Mapping>)| {
            let mut windows: Vec<_> =
                self.loads(&mappings).into_iter().flat_map(|(bias, since)| self.windows(bias, since)).collect();
            if !self.binary.kind.is_patched() {
                // Unmapping is not recorded, so an unloaded library shows only by what was mapped over it.
                let is_other = |other: &&Mapping| {
                    other.object.kind == ObjectKind::File && !mappings.iter().any(|own| own.object == other.object)
                };
                space.iter().copied().filter(is_other).for_each(|other| cut_out(&mut windows, other));
            }
            // A library may be loaded again over a part of its former self.
            windows.sort_by_key(|window| window.since);
            Placement { object: Arc::clone(&mappings[0].object), is_verified: unverified.is_none(), windows }
        };
        by_object.into_iter().map(place).collect()
    }

    /// For when no mapping names the binary: script text without mmap lines, or text that was all moved to
    /// anonymous memory before recording began.
    fn unnamed_placement(&self, space: &[&Mapping]) -> Option<Placement> {
        // If the process has mapped another program or build, its anonymous code is a JIT compiler's.
        let runs_other_program = |mapping: &&Mapping| {
            mapping.object.is_program() || self.match_file(&mapping.object) == FileMatch::OtherBuild
        };
        if space.iter().any(runs_other_program) {
            return None;
        }
        let anonymous = || Arc::new(Object { path: Vec::new(), build_id: None, inode: 0, kind: ObjectKind::Anonymous });
        let (text, _) = self.binary.code.address_map.executable_segments()[0];
        let page = self.binary.code.address_map.preferred_base();
        let bias_if_text = |mapping: &Mapping| match self.binary.kind {
            _ if mapping.object.kind != ObjectKind::Anonymous => None,
            Kind::Fixed => (mapping.start < text.address + text.size && text.address < mapping.end).then_some(0),
            Kind::Movable => {
                let length = (text.address - page + text.size).next_multiple_of(4096);
                (mapping.end - mapping.start == length).then(|| mapping.start.wrapping_sub(page))
            }
            Kind::Kernel | Kind::Module => None,
        };
        let bias = if space.is_empty() { 0 } else { space.iter().copied().find_map(bias_if_text)? };
        Some(Placement { object: anonymous(), is_verified: false, windows: self.windows(bias, 0).collect() })
    }

    /// Each load of the file: its runtime address minus its link-time address, and its time.
    fn loads(&self, mappings: &[&Mapping]) -> Vec<(u64, u64)> {
        let candidates: Vec<_> = mappings.iter().map(|mapping| self.biases(mapping)).collect();
        let mut by_bias: HashMap<u64, Vec<(usize, u64)>> = HashMap::default();
        for (mapping, biases) in candidates.iter().enumerate() {
            biases.iter().for_each(|&(bias, bytes)| by_bias.entry(bias).or_default().push((mapping, bytes)));
        }
        let (mut loads, mut is_explained) = (Vec::new(), vec![false; mappings.len()]);
        for (mapping, biases) in candidates.iter().enumerate() {
            if is_explained[mapping] {
                continue;
            }
            // Small segments share a page of the file, so one mapping can match several. Choose the load address that
            // explains the most mappings, and then the most bytes.
            let agreeing = |bias: u64| by_bias[&bias].iter().copied().filter(|&(other, _)| !is_explained[other]);
            let support = |&bias: &u64| {
                agreeing(bias).fold((0, 0u64), |(count, sum), (_, bytes)| (count + 1, sum.saturating_add(bytes)))
            };
            let Some(bias) = biases.iter().map(|&(bias, _)| bias).max_by_key(support) else { continue };
            loads.push((bias, agreeing(bias).map(|(other, _)| mappings[other].since).fold(u64::MAX, u64::min)));
            by_bias[&bias].iter().for_each(|&(other, _)| is_explained[other] = true);
        }
        loads
    }

    /// The runtime address minus the link-time address, if `mapping` holds the binary's code.
    pub fn bias_of(&self, mapping: &Mapping) -> Option<u64> {
        let is_ours = matches!(self.match_file(&mapping.object), FileMatch::SameBuild | FileMatch::Plausible);
        is_ours.then(|| self.biases(mapping))?.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(bias, _)| bias)
    }

    /// The biases that a mapping may mean, each with the bytes of code that it would cover.
    fn biases(&self, mapping: &Mapping) -> Vec<(u64, u64)> {
        let segments = self.binary.code.address_map.executable_segments();
        let text = segments[0].0.address;
        match (&mapping.object.kind, self.binary.kind) {
            (ObjectKind::Kernel { anchor_symbol }, _) => {
                let [text_symbol, stext_symbol] = self.kernel_anchors;
                let linked = if anchor_symbol == b"_stext" {
                    stext_symbol.or(text_symbol)
                } else {
                    text_symbol.or(stext_symbol)
                };
                // perf puts the anchor's runtime address in the offset field; old versions leave the start at 0.
                let running = if mapping.file_offset >> 63 == 1 { mapping.file_offset } else { mapping.start };
                vec![(running.wrapping_sub(linked.unwrap_or(text)), 0)]
            }
            (_, Kind::Module) => vec![(mapping.start.wrapping_sub(AddressMap::MODULE_BASE), 0)],
            (_, kind) => {
                let segments = segments.iter().map(|(segment, _)| segment);
                // It runs where it was linked, wherever the recorded copy has its code in the file.
                let in_place = |segment: &Segment| overlap(segment, segment.address, mapping.start, mapping);
                match segments.clone().filter_map(in_place).max() {
                    Some(bytes) if kind == Kind::Fixed => vec![(0, bytes)],
                    _ => movable_biases(segments, mapping),
                }
            }
        }
    }

    fn windows(&self, bias: u64, since: u64) -> impl Iterator<Item = Window> {
        let segments = self.binary.code.address_map.executable_segments().iter();
        segments.map(move |&(segment, code)| Window {
            start: segment.address.wrapping_add(bias),
            size: segment.size,
            code,
            since,
        })
    }
}

/// A mapping's offset in the file tells what it holds, unless the recorded copy was rewritten, as by `strip` or
/// `patchelf`. That keeps the build id and the sizes of the segments, but can move them within the file.
fn movable_biases<'s>(segments: impl Iterator<Item = &'s Segment> + Clone, mapping: &Mapping) -> Vec<(u64, u64)> {
    let length = mapping.end - mapping.start;
    let pages = |start: u64, size: u64, page: u64| {
        start / page * page..start.saturating_add(size).div_ceil(page).saturating_mul(page)
    };
    let page_sizes = || {
        PAGE_SIZES.into_iter().filter(|&page| (mapping.start | mapping.end | mapping.file_offset).is_multiple_of(page))
    };
    let holds_mapping = |segment: &Segment| {
        let mut extents = page_sizes().map(|page| pages(segment.file_offset, segment.size, page));
        extents.any(|extent| {
            extent.start <= mapping.file_offset && mapping.file_offset.saturating_add(length) <= extent.end
        })
    };
    let by_length = |segment: &Segment| {
        let mut extents = page_sizes().map(|page| pages(segment.address, segment.size, page));
        let extent = extents.find(|extent| extent.end - extent.start == length)?;
        Some((mapping.start.wrapping_sub(extent.start), segment.size))
    };
    let by_offset = |segment: &Segment| {
        let bytes = overlap(segment, segment.file_offset, mapping.file_offset, mapping)?;
        let running = mapping.start.wrapping_add(segment.file_offset).wrapping_sub(mapping.file_offset);
        Some((running.wrapping_sub(segment.address), bytes))
    };
    let is_explained = segments.clone().any(holds_mapping);
    // If several load addresses are equally good, the last is chosen.
    segments.clone().filter(|_| !is_explained).filter_map(by_length).chain(segments.filter_map(by_offset)).collect()
}

/// The bytes that a segment and a mapping have in common, if they start at these positions.
fn overlap(segment: &Segment, segment_start: u64, mapping_start: u64, mapping: &Mapping) -> Option<u64> {
    let end = segment_start.saturating_add(segment.size).min(mapping_start.saturating_add(mapping.end - mapping.start));
    end.checked_sub(segment_start.max(mapping_start)).filter(|&bytes| bytes > 0)
}

fn cut_out(windows: &mut Vec<Window>, mapping: &Mapping) {
    for index in 0..windows.len() {
        let window = windows[index];
        let end = window.start.saturating_add(window.size);
        if mapping.start < end && window.start < mapping.end {
            windows[index].size = mapping.start.saturating_sub(window.start);
            if mapping.end < end {
                let code = CodeAddress(window.code.0 + (mapping.end - window.start) as u32);
                windows.push(Window { start: mapping.end, size: end - mapping.end, code, ..window });
            }
        }
    }
    windows.retain(|window| window.size > 0);
}

/// `snd_hda` for `snd-hda.ko.xz` and for `[snd_hda]`.
fn module_name(file_name: &[u8]) -> impl Iterator<Item = u8> {
    let name = file_name.iter().skip_while(|&&byte| byte == b'[').take_while(|&&byte| byte != b'.' && byte != b']');
    name.map(|&byte| if byte == b'-' { b'_' } else { byte })
}
