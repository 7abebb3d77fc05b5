//! A recursive type whose destructor is compiled, and never runs.
#![no_main]

use std::hint::black_box;

#[expect(dead_code)]
enum Tree {
    Leaf(String),
    Pair(Box<Tree>, Box<Tree>),
}

#[unsafe(no_mangle)]
extern "C" fn main(arguments: i32) -> i32 {
    let leaf = || Box::new(Tree::Leaf(String::new()));
    let tree = black_box(Tree::Pair(leaf(), leaf()));
    let sum = work(black_box(200_000));
    if arguments > 5 { drop(tree) } else { std::mem::forget(tree) }
    (sum == 1).into()
}

#[inline(never)]
fn work(limit: u64) -> u64 {
    (0..limit).map(black_box).sum()
}
