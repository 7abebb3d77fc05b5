//! toml_edit: parses manifests, edits them and prints them again.

#[path = "../../common/workload.rs"]
mod workload;

use toml_edit::{DocumentMut, value};

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "\"$\"", "\"^.^.^\"", "\"$ $ $\" # $ $", "'$/$'", "^", "^.^", "true", "0x^", "2020-05-27T07:32:00Z", "[\"$\", \"$\", \"$\"]",
    "{ version = \"^.^\", features = [\"$\"], optional = false }", "[\n  ^,\n  ^, # $\n]", "\"\"\"\n$ $\\t$\n$ \\u00e9\"\"\"",
];

fn main() {
    let (scale, mut random) = workload::start();
    let mut files = vec![String::new(); 40];
    for text in &mut files {
        for table in 0..3 + random.below(40) {
            random.expand(text, &["\n[$", "\n[$.$", "\n# $ $ $\n[$"]);
            *text += &format!("-{table}]\n");
            for key in 0..random.below(14) {
                random.expand(text, &["$", "$", "$-$", "$.$"]);
                *text += &format!("{key} = ");
                random.expand(text, VALUES);
                text.push('\n');
            }
        }
    }
    let mut checksum = 0;
    for text in files.iter().cycle().take(scale as usize * 800) {
        let mut document: DocumentMut = text.parse().unwrap();
        for table in document.iter_mut().filter_map(|(_, item)| item.as_table_mut()) {
            match random.below(6) {
                0 => table.sort_values(),
                1 => table["revision"] = value(random.below(1000) as i64),
                _ => checksum += table.len(),
            }
        }
        checksum += document.to_string().len();
    }
    println!("{checksum}");
}
