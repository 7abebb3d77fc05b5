//! The names in a file for GCC.

use crate::compiler::gcc::{self, FunctionName, GcovVersion};
use crate::profile::{NameId, Names, Profile};

pub(super) struct GccNames {
    pub names: Names,
    /// By the profile's name: the one in a call, be it inlined or not.
    pub ids: Vec<NameId>,
    /// The same for its top-level instance, which differs if that needs a file.
    pub top_level_ids: Vec<NameId>,
    /// By the profile's name: whether GCC would lose the counts of an inlined copy.
    pub stays_a_call: Vec<bool>,
}

impl GccNames {
    /// `functions` are the profile's names.
    pub fn of(profile: &Profile, functions: &[FunctionName<'_>], version: GcovVersion) -> Self {
        let name = |function: &FunctionName<'_>| match function.out_of_line_name(version) {
            Some(name) => (name, true),
            None => (function.looked_up(version), false),
        };
        let (mut texts, stays_a_call): (Vec<_>, _) = functions.iter().map(name).unzip();
        let namesakes = if version.has_files() { namesakes(profile, functions, &texts) } else { Vec::new() };
        for &function in &namesakes {
            texts.push(gcc::with_file(&texts[function], functions[function].file));
        }
        let (names, mut ids) = Names::intern(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let with_files = ids.split_off(functions.len());
        let mut top_level_ids = ids.clone();
        namesakes.into_iter().zip(with_files).for_each(|(function, id)| top_level_ids[function] = id);
        Self { names, ids, top_level_ids, stays_a_call }
    }
}

/// The local functions whose name is also used in another file.
/// The others are better off without a file, since they then match in one that was renamed.
fn namesakes(profile: &Profile, functions: &[FunctionName<'_>], texts: &[Vec<u8>]) -> Vec<usize> {
    // The names include local functions that did not run, but also the bare name of each.
    let mut is_function: Vec<_> = functions.iter().map(|function| !function.file.is_empty()).collect();
    profile.shape.nodes().for_each(|node| is_function[profile.shape.label(node).name.index()] = true);
    // GCC finds a plain C++ name through its call.
    let has_symbol = |&index: &usize| is_function[index] && functions[index].plain_name_line.is_none();
    let mut sorted: Vec<_> = (0..functions.len()).filter(has_symbol).collect();
    sorted.sort_by_key(|&index| (&texts[index], functions[index].file));
    let mut found = Vec::new();
    for same_name in sorted.chunk_by(|&a, &b| texts[a] == texts[b]) {
        if same_name.iter().any(|&index| functions[index].file != functions[same_name[0]].file) {
            found.extend(same_name.iter().filter(|&&index| !functions[index].file.is_empty()));
        }
    }
    found
}
