//! Chooses whether each profile is for GCC or for LLVM, by the compiler that built the sampled code.

use anyhow::Result;

use super::{CompilerFamily, Run};
use crate::binary::Binary;
use crate::compiler::gcc::GcovVersion;
use crate::compiler::{Compiler, Compilers};
use crate::counts::Measured;

impl Run<'_> {
    /// Returns the family for each binary, whose counts are in `counts`. Binaries that share a profile share a family.
    pub(super) fn choose_compiler_families(
        &mut self,
        wanted: CompilerFamily,
        counts: &[Measured],
    ) -> Result<Vec<CompilerFamily>> {
        let job = self.job;
        // Only LLVM's formats hold vtable counts.
        if wanted != CompilerFamily::Automatic || job.data_access_trace.is_some() {
            return Ok(vec![wanted.or_llvm(); counts.len()]);
        }
        let weigh = || self.binaries.iter().zip(counts).map(|(binary, counts)| compilers(binary, counts)).collect();
        let weights: Vec<_> = self.phases.time("symbolize", weigh);
        let family_of = |weights: &[Vec<_>]| match Compilers::weighed(weights.iter().flatten().copied()).main_gcc() {
            Some(release) => CompilerFamily::Gcc(Some(GcovVersion::of_release(release))),
            None => CompilerFamily::Llvm,
        };
        let families = match job.merge {
            true => vec![family_of(&weights); weights.len()],
            false => weights.chunks(1).map(family_of).collect(),
        };
        Ok(families)
    }
}

/// Returns the compilers that built the sampled code, each weighted by the bytes of its code that were executed.
fn compilers(binary: &Binary<'_>, counts: &Measured) -> Vec<(Compiler, f64)> {
    let ranges = counts.ranges().into_iter();
    let ranges = ranges.map(|(first, last, count)| (first, count as f64 * f64::from(last.0 - first.0 + 1)));
    let (addresses, weights): (Vec<_>, Vec<_>) = ranges.unzip();
    // Debug info that cannot be read is reported later, by the stage that needs it.
    let found = binary.compilers_if_gcc(&addresses, &weights).ok().flatten();
    found.unwrap_or_else(|| vec![(Compiler::Unknown, weights.iter().sum())])
}
