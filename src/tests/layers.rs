//! Data flows one way, so a module imports only from the layers before its own.

use std::fs;
use std::path::Path;

const LAYERS: [&[&str]; 12] = [
    &["collections", "demangle", "guid", "hex"],
    &["compiler"],
    &["error"],
    &["storage"],
    &["binary", "profile", "recording"],
    &["cfg"],
    &["counts"],
    &["context", "flow"],
    &["machine", "matching", "preinline"],
    &["job", "policy"],
    &["report"],
    &["cli", "lib", "main", "tests"],
];

const CLI_LAYERS: [&[&str]; 7] = [
    &["caveats", "llvm_syntax", "numbers", "progress", "remedies", "signals", "stray_word", "units"],
    &["allocator", "budget", "lock", "output", "text"],
    &["size_report", "stats"],
    &["arguments"],
    &["commands", "summary"],
    &["generate"],
    &["mod"],
];

#[test]
fn imports_follow_the_flow_of_data() {
    check("src", "crate::", &LAYERS);
}

#[test]
fn the_command_line_has_layers_too() {
    check("src/cli", "crate::cli::", &CLI_LAYERS);
}

/// `prefix` is the path of `folder` in the crate. The last layer may import anything.
fn check(folder: &str, prefix: &str, layers: &[&[&str]]) {
    let layer = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut pending = vec![source.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let relative = path.strip_prefix(&source).unwrap();
        let module = relative.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let own = layer(module).unwrap_or_else(|| panic!("give {module} a layer"));
        if own == layers.len() - 1 {
            continue;
        }
        let upwards = "super::".repeat(relative.iter().count() - usize::from(relative.ends_with("mod.rs")));
        let text = fs::read_to_string(&path).unwrap();
        let code = text.lines().take_while(|&line| line != "mod tests {");
        for line in code.filter(|line| !line.trim_start().starts_with("//")) {
            for imported in [prefix, &upwards].into_iter().flat_map(|start| line.split(start).skip(1)).flat_map(modules)
            {
                let is_earlier = layer(imported).is_some_and(|other| other < own);
                assert!(imported == module || is_earlier, "{}: {line}", path.display());
            }
        }
    }
}

/// The modules at the start of `a::b` or `{a, b::c}`. A list that goes on in the next line gives an empty name.
fn modules(path: &str) -> impl Iterator<Item = &str> {
    let paths = path.strip_prefix('{').map_or(vec![path], |list| list.split(", ").collect());
    paths.into_iter().filter_map(|path| path.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next())
}
