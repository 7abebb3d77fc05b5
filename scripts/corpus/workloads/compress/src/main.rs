//! Brotli: compresses pages, records and prose at several qualities, and expands them again.

#[path = "../../common/workload.rs"]
mod workload;

use std::io::Read;

const LINES: [&str; 3] = [
    "<li class=\"item $\"><a href=\"/$/^\">$ $ and the $</a></li>\n",
    "{\"id\": ^^, \"title\": \"$ $\", \"price\": ^.^},\n",
    "The $ $ of $ $, which $ $ $ $.\n",
];

fn main() {
    let (scale, mut random) = workload::start();
    let mut files = vec![String::new(); 9];
    for (index, text) in files.iter_mut().enumerate() {
        while text.len() < 15_000 * (index + 1) {
            random.expand(text, &[LINES[index % 3]]);
        }
    }
    let mut checksum = 0;
    for quality in [2, 3, 4, 5, 5, 6].repeat(scale as usize) {
        for text in &files {
            let mut packed = Vec::new();
            brotli::CompressorReader::new(text.as_bytes(), 4096, quality, 18).read_to_end(&mut packed).unwrap();
            for _ in 0..3 {
                let mut unpacked = Vec::new();
                brotli::Decompressor::new(&packed[..], 4096).read_to_end(&mut unpacked).unwrap();
                assert_eq!(unpacked, text.as_bytes());
            }
            checksum += packed.len();
        }
    }
    println!("{checksum}");
}
