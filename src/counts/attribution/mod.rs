//! Decides which file each sample belongs to, and whether that file is the binary.

pub mod code_match;
pub mod counter;
mod file_counts;
