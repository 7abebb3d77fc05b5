//! pulldown-cmark: parses Markdown and renders it as HTML.

#[path = "../../common/workload.rs"]
mod workload;

use pulldown_cmark::{Options, Parser, html};

#[rustfmt::skip]
const BLOCKS: &[&str] = &[
    "\n\n", "\n\n", "\n\n", "\n\n# $ $\n\n", "\n\n> $\n> ", "\n* ", "\n- [x] $\n  - ", "\n\n1. $ $\n2. ", "\n\n[$]: /$/$\n\n",
    "\n\n```rust\nlet $ = $(^);\n$.push(&$);\n```\n\n", "\n\n| $ | $ |\n|:--|---|\n| *$* | ^ |\n| $ | ^ |\n\n", "\n\n<!-- $ -->\n\n",
];
#[rustfmt::skip]
const SPANS: &[&str] = &[
    "_$ $_ ", "**$** ", "`$<T>` ", "[$](https://example.org/$ \"$\") ", "[$] ", "&lt; ", "~~$~~ ", "<kbd>$</kbd> ", "![$]($.png) ",
    "'naïve' -- ", "$_$ ",
];

fn main() {
    let (scale, mut random) = workload::start();
    let mut documents = vec![String::new(); 40];
    for text in &mut documents {
        for _ in 0..20 + random.below(200) {
            random.expand(text, BLOCKS);
            for _ in 0..=random.below(14) {
                let patterns = if random.below(4) == 0 { SPANS } else { &["$ $ $ ", "$ $, ", "$ $ $. ", "$ $\n"] };
                random.expand(text, patterns);
            }
        }
    }
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS | Options::ENABLE_SMART_PUNCTUATION;
    let mut checksum = 0;
    for text in documents.iter().cycle().take(scale as usize * 800) {
        let mut page = String::new();
        html::push_html(&mut page, Parser::new_ext(text, options));
        checksum += page.len();
    }
    println!("{checksum}");
}
