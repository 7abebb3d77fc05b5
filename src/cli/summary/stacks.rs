//! Advice on call stacks.

use profgen::job::{BinaryReport, Compiler, Method};

use super::is_notable;
use crate::cli::units::percent;

pub fn warnings(binary: &BinaryReport, is_detailed: bool) -> Vec<String> {
    let account = &binary.samples;
    let mut lines = Vec::new();
    if is_notable(account.broken_stacks, account.used, is_detailed) {
        let effect = match account.method {
            Some(Method::Timer) => "they tell nothing of callers and indirect calls",
            _ => "their counts are kept under shorter contexts",
        };
        lines.push(format!(
            "warning: {} of the call stacks are broken, so {effect}; build with {}",
            percent(account.broken_stacks, account.used),
            binary.compilers.advise(Compiler::frame_pointer_flags)
        ));
    }
    lines
}
