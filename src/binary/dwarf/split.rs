//! Split DWARF: the unit behind a skeleton, from a `.dwp` package or a `.dwo` file.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gimli::{DwarfPackage, SectionId};

use super::Reader;
use super::units::{self, UnitIn, Units};
use crate::binary::debug_file::{as_path, open_each, places_for};
use crate::binary::elf::Elf;
use crate::binary::{Binary, DebugOptions};

pub(super) struct SplitFiles<'b, 'a> {
    package: Option<DwarfPackage<Reader<'a>>>,
    binary: &'b Elf<'a>,
    options: &'b DebugOptions,
}

impl<'b, 'a> SplitFiles<'b, 'a> {
    pub fn open(binary: &'b Binary<'a>, debug: &Elf<'a>) -> Result<Self> {
        let elf = match &binary.options.dwp {
            Some(path) => Some(Elf::open(debug.storage, path)?),
            None => {
                let paths = [&binary.elf.path, &debug.path].into_iter();
                let paths = paths.flat_map(|path| [Some(path.clone()), path.canonicalize().ok()]).flatten();
                let paths: Vec<_> = paths.map(|path| path.with_added_extension("dwp")).collect();
                open_each(debug, &paths).next()
            }
        };
        let load = |elf: Elf<'a>| {
            let package = DwarfPackage::load(
                |section| units::read_section(&elf, section.dwo_name()),
                units::read_section(&elf, None)?,
            );
            package.with_context(|| format!("cannot read {}", elf.path.display()))
        };
        Ok(Self { package: elf.map(load).transpose()?, binary: &binary.elf, options: &binary.options })
    }

    /// The file that holds the skeleton's unit, and that unit's index. A file from another build does not count.
    pub fn find(&self, skeleton: UnitIn<'_, 'a>) -> Result<Option<(Units<'a>, usize)>> {
        let parent = &skeleton.file.dwarf;
        let adopt = |dwarf| -> Result<_> {
            let mut units = Units::new(dwarf)?;
            Ok(units.adopt(skeleton.unit)?.map(|index| (units, index)))
        };
        if let (Some(package), Some(id)) = (&self.package, skeleton.unit.dwo_id)
            && let Some(dwarf) = package.find_cu(id, parent)?
        {
            return adopt(dwarf);
        }
        let mut places = vec![file_name(skeleton)?];
        places.extend(places_for(&stated_name(skeleton)?, &self.binary.path, self.options));
        for elf in open_each(self.binary, &places) {
            let mut dwarf = units::load(&elf, SectionId::dwo_name)?;
            dwarf.make_dwo(parent);
            if let Some(found) = adopt(dwarf).with_context(|| format!("cannot read {}", elf.path.display()))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// Where the compiler wrote the skeleton's `.dwo` file.
pub(super) fn file_name(skeleton: UnitIn<'_, '_>) -> Result<PathBuf> {
    let folder = as_path(skeleton.unit.comp_dir.map_or(&[], |folder| folder.slice()));
    Ok(folder.join(stated_name(skeleton)?))
}

fn stated_name(skeleton: UnitIn<'_, '_>) -> Result<PathBuf> {
    let name = skeleton.unit.dwo_name()?.context("a skeleton unit names no .dwo file")?;
    Ok(as_path(skeleton.file.dwarf.attr_string(skeleton.unit, name)?.slice()).to_owned())
}
