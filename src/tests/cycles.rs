//! Modules that lie side by side import each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;

#[test]
fn no_modules_import_each_other() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut files, mut pending) = (Vec::new(), vec![source.clone()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if let Some(name) = path.strip_prefix(&source).unwrap().to_str().unwrap().strip_suffix(".rs") {
            files.push((name.trim_end_matches("/mod").replace('/', "::"), fs::read_to_string(&path).unwrap()));
        }
    }
    assert_eq!(cycles(&files), [""; 0]);
}

#[test]
fn a_cycle_is_found_however_its_imports_are_spelled() {
    let files = [
        ("a::one", "use super::{\n    Shared,\n    two::{X, Y},\n};"),
        ("a::two", ""),
        ("a::two::inner", "fn f() { crate::a::three::g() }"),
        ("a::three", "use super::super::a::one;"),
        ("a::four", "use super::one::Z;"),
    ];
    let mut files = files.map(|(module, text)| (module.to_owned(), text.to_owned()));
    assert_eq!(cycles(&files), ["a::one, a::three, a::two"]);
    files[3].1 = "// See super::one.".to_owned();
    assert_eq!(cycles(&files), [""; 0]);
}

/// `files` are the paths of modules, each with its text. A module stands for all the modules inside it.
fn cycles(files: &[(String, String)]) -> Vec<String> {
    let mut graph = DiGraph::<&str, ()>::new();
    let modules: BTreeMap<_, _> = files.iter().map(|(module, _)| (module.as_str(), graph.add_node(module))).collect();
    for (module, text) in files {
        let own: Vec<_> = module.split("::").collect();
        let lines = text.lines().take_while(|&line| line != "mod tests {");
        let code: Vec<_> = lines.map(|line| line.split("//").next().unwrap()).collect();
        for path in paths_in(&code.join(" ")) {
            let mut target = own.clone();
            for name in path.split("::") {
                match name {
                    "crate" => target.clear(),
                    "super" => _ = target.pop(),
                    _ => target.push(name),
                }
            }
            let common = own.iter().zip(&target).take_while(|(a, b)| a == b).count();
            let [from, to] = [&own, &target].map(|path| modules.get(&*path.get(..=common)?.join("::")));
            if let Some((&from, &to)) = from.zip(to) {
                graph.add_edge(from, to, ());
            }
        }
    }
    let cycles = tarjan_scc(&graph).into_iter().filter(|members| members.len() > 1);
    let names = cycles.map(|members| members.into_iter().map(|member| graph[member]).collect::<BTreeSet<_>>());
    names.map(|names| Vec::from_iter(names).join(", ")).collect()
}

/// The paths that start with `crate` or `super`, with lists in braces multiplied out.
fn paths_in(code: &str) -> Vec<String> {
    let (mut paths, mut path, mut prefixes) = (Vec::new(), String::new(), Vec::new());
    for letter in code.chars().chain([';']) {
        match letter {
            '{' if path.ends_with("::") => prefixes.push(path.clone()),
            _ if letter.is_alphanumeric() || letter == '_' || letter == ':' => path.push(letter),
            _ => {
                if letter == '}' {
                    prefixes.pop();
                }
                paths.push(std::mem::replace(&mut path, prefixes.last().cloned().unwrap_or_default()));
            }
        }
    }
    paths.retain(|path| path.starts_with("crate::") || path.starts_with("super::"));
    paths
}
