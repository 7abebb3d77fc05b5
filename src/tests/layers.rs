//! Data flows one way, so a module imports only from the layers before its own.

use std::fs;
use std::path::Path;

const LAYERS: [&[&str]; 8] = [
    &["collections", "demangle", "guid", "hex", "storage"],
    &["binary", "profile", "recording"],
    &["counts"],
    &["context", "flow"],
    &["preinline"],
    &["job", "policy"],
    &["report"],
    &["cli", "lib", "main", "tests"],
];

#[test]
fn imports_follow_the_flow_of_data() {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut pending = vec![source.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let top = path.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        let own = layer(module).unwrap_or_else(|| panic!("give {module} a layer"));
        if own == LAYERS.len() - 1 {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            let words = line.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
            for path_in_crate in words.filter_map(|word| word.strip_prefix("crate::")) {
                // `crate::{a, b}` gives no name, and so is refused too.
                let imported = path_in_crate.split("::").next().unwrap();
                let is_earlier = layer(imported).is_some_and(|other| other < own);
                assert!(imported == module || is_earlier, "{}: {line}", path.display());
            }
        }
    }
}
