//! Advice on call stacks.

use profgen::job::{BinaryReport, Compiler, Method};

use super::is_notable;
use crate::cli::units::percent;

pub fn warnings(binary: &BinaryReport, is_detailed: bool) -> Vec<String> {
    let stats = &binary.samples;
    let mut lines = Vec::new();
    if is_notable(stats.broken_stacks, stats.used, is_detailed) {
        let effect = match stats.method {
            Some(Method::Timer) => "they tell nothing of callers and indirect calls",
            _ => "their counts are kept under shorter contexts",
        };
        let remedy = match stats.omits_frame_pointers {
            true => format!("build with {}", binary.compilers.advise(Compiler::frame_pointer_flags)),
            false => "record with `--call-graph dwarf`, which needs no frame pointers".to_owned(),
        };
        lines.push(format!(
            "warning: {} of the call stacks are broken, so {effect}; {remedy}",
            percent(stats.broken_stacks, stats.used)
        ));
    }
    lines
}
