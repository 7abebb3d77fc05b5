//! The pages of the manual lead to each other, and the source names only pages that exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The files of the project that are text, with their contents.
fn text_files() -> Vec<(PathBuf, String)> {
    let folders = ["docs", "examples", "scripts", "src", "tests"].map(|name| Path::new(ROOT).join(name));
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut pending: Vec<_> = entries(Path::new(ROOT)).filter(|path| path.is_file()).chain(folders).collect();
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(entries(&path).filter(|path| !path.ends_with("target")));
        } else if let Ok(text) = fs::read_to_string(&path) {
            files.push((path, text));
        }
    }
    files
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The lines of a page outside its blocks of code.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

fn links(page: &str) -> impl Iterator<Item = &str> {
    let targets = |line| {
        let after = |start, end| str::split(line, start).skip(1).filter_map(move |rest| rest.split(end).next());
        after("](", ')').chain(after("src=\"", '"'))
    };
    prose(page).flat_map(targets).filter(|target| !target.contains("://"))
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose(page).filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn resolves(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    path.exists() && (anchor.is_empty() || anchors(&fs::read_to_string(path).unwrap()).contains(anchor))
}

#[test]
fn every_link_and_anchor_resolves() {
    let readme = Path::new(ROOT).join("README.md");
    assert!(resolves(&readme, "#limits") && !resolves(&readme, "#nowhere") && !resolves(&readme, "nowhere.md"));

    let mut broken = Vec::new();
    for (path, page) in text_files().iter().filter(|(path, _)| is_page(path)) {
        broken.extend(links(page).filter(|link| !resolves(path, link)).map(|link| format!("{path:?}: {link}")));
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let linked: BTreeSet<_> = links(&readme).map(|link| Path::new(ROOT).join(link)).collect();
    for (path, _) in text_files().iter().filter(|(path, _)| path.starts_with(Path::new(ROOT).join("docs"))) {
        assert!(!is_page(path) || linked.contains(path), "{path:?}");
    }
}

#[test]
fn pages_that_the_source_names_exist() {
    for (path, text) in text_files().iter().filter(|(path, _)| !is_page(path)) {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"/.-#".contains(c));
        for page in words.filter(|word| word.starts_with("docs/") && word.contains(".md")) {
            assert!(resolves(&Path::new(ROOT).join("README.md"), page.trim_end_matches('.')), "{path:?}: {page}");
        }
    }
}

#[test]
fn the_files_that_the_architecture_names_exist() {
    let page = fs::read_to_string(Path::new(ROOT).join("ARCHITECTURE.md")).unwrap();
    let code = prose(&page).flat_map(|line| line.split('`').skip(1).step_by(2));
    let paths: Vec<_> = code.filter(|&code| code != "src/" && (code.ends_with(".rs") || code.ends_with('/'))).collect();
    assert!(paths.len() > 50);
    let missing: Vec<_> = paths.iter().filter(|path| !Path::new(ROOT).join("src").join(path).exists()).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
