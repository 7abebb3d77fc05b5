//! What the debug info says of a function's declaration, beyond its name and line. Only GCC asks for it.

use anyhow::Result;
use gimli::{AttributeValue, UnitOffset};

use super::origin::{MAX_REFERENCES, follow};
use super::producer::Language;
use super::units::UnitIn;

#[derive(Clone, Copy, Debug, Default)]
pub struct Declaration<'a> {
    /// A number that all copies of a function in one unit share. It differs from run to run.
    pub id: (usize, usize),
    /// Of the unit that declares it, if that states one.
    pub language: Option<Language>,
    /// Its linkage name is not its plain name.
    pub is_renamed: bool,
    pub has_linkage_name: bool,
    pub is_local: bool,
    /// The last part of its file's path, if it states one.
    pub file: &'a [u8],
    /// If it has no declaration line of its own, the first line that its class or the members of that class state.
    pub(super) class_line: Option<u32>,
}

/// Follows abstract origins and specifications from the entry at `offset`. A split unit's files are the `skeleton`'s.
pub(super) fn read<'u, 'a>(
    mut unit: UnitIn<'u, 'a>,
    mut offset: UnitOffset,
    skeleton: UnitIn<'u, 'a>,
) -> Result<Declaration<'a>> {
    let (mut name, mut linkage_name, mut file, mut object) = (None, None, None, None);
    let (mut is_external, mut has_line) = (false, false);
    for _ in 0..MAX_REFERENCES {
        let entry = unit.unit.entry(offset)?;
        let text = |attribute| Some(unit.file.dwarf.attr_string(unit.unit, entry.attr_value(attribute)?).ok()?.slice());
        name = name.or_else(|| text(gimli::DW_AT_name));
        linkage_name =
            linkage_name.or_else(|| text(gimli::DW_AT_linkage_name)).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        file = file.or(entry.attr_value(gimli::DW_AT_decl_file).map(|file| (unit, file)));
        object = object.or(entry.attr_value(gimli::DW_AT_object_pointer).map(|object| (unit, object)));
        is_external |= entry.attr(gimli::DW_AT_external).is_some();
        has_line |= entry.attr(gimli::DW_AT_decl_line).is_some();
        let reference = entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        let Some(next) = reference.map(|reference| follow(unit, reference)).transpose()?.flatten() else { break };
        (unit, offset) = next;
    }
    let file = file.and_then(|(unit, file)| {
        let AttributeValue::FileIndex(index) = file else { return None };
        file_name(if unit.unit.line_program.is_some() { unit } else { skeleton }, index)
    });
    let root = unit.unit.entry(unit.unit.header.root_offset())?;
    Ok(Declaration {
        id: (std::ptr::from_ref(unit.unit).addr(), offset.0),
        language: root.attr_value(gimli::DW_AT_language).map(|language| Language::of(Some(language))),
        is_renamed: linkage_name.is_some() && linkage_name != name,
        has_linkage_name: linkage_name.is_some(),
        is_local: !is_external,
        file: file.unwrap_or_default(),
        class_line: object.filter(|_| !has_line).and_then(|(unit, object)| class_line(unit, object)),
    })
}

pub(super) fn file_name<'a>(unit: UnitIn<'_, 'a>, index: u64) -> Option<&'a [u8]> {
    let path = unit.unit.line_program.as_ref()?.header().file(index)?.path_name();
    unit.file.dwarf.attr_string(unit.unit, path).ok()?.slice().rsplit(|&byte| byte == b'/').next()
}

/// Follows the parameter `this` to its type, and that through pointers and qualifiers to the class.
fn class_line<'a>(mut unit: UnitIn<'_, 'a>, mut reference: AttributeValue<super::Reader<'a>>) -> Option<u32> {
    for _ in 0..MAX_REFERENCES {
        let offset;
        (unit, offset) = follow(unit, reference).ok()??;
        let entry = unit.unit.entry(offset).ok()?;
        if matches!(entry.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type) {
            // A lambda's class is declared where its captures end, and its members where they are captured.
            let mut tree = unit.unit.entries_tree(Some(offset)).ok()?;
            let (mut first, mut children) = (line_of(&entry)?, tree.root().ok()?.children());
            while let Some(child) = children.next().ok()? {
                let member = Some(child.entry()).filter(|child| child.tag() == gimli::DW_TAG_member);
                first = member.and_then(line_of).map_or(first, |line| line.min(first));
            }
            return Some(first);
        }
        reference = entry.attr_value(gimli::DW_AT_type).or(entry.attr_value(gimli::DW_AT_abstract_origin))?;
    }
    None
}

fn line_of(entry: &gimli::DebuggingInformationEntry<super::Reader<'_>>) -> Option<u32> {
    entry.attr(gimli::DW_AT_decl_line)?.udata_value().map(|line| line as u32).filter(|&line| line > 0)
}
