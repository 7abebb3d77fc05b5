//! Chooses whether each profile is for GCC or for LLVM, by the compiler that built the sampled code.

use anyhow::{Result, ensure};

use super::{CompilerFamily, ContextOptions, Run};
use crate::binary::Binary;
use crate::compiler::gcc::GcovVersion;
use crate::compiler::{Compiler, Compilers};
use crate::counts::{Counts, Edge};
use crate::error::JobError;

impl Run<'_> {
    /// The job's options, with the reader of the binary at `index`.
    pub(super) fn context_options(&self, index: usize) -> ContextOptions {
        ContextOptions { compiler_family: self.compiler_families[index], ..self.job.context }
    }

    /// `counts` are by binary. Binaries that share a file share its reader.
    pub(super) fn choose_compiler_families(&mut self, counts: &[Counts]) -> Result<()> {
        let job = self.job;
        if !job.chooses_compiler_family || job.data_access_trace.is_some() {
            return Ok(());
        }
        let weigh = || self.binaries.iter().zip(counts).map(|(binary, counts)| compilers(binary, counts)).collect();
        let weights: Vec<_> = self.phases.time("symbolize", weigh);
        let reader_of = |weights: &[Vec<_>]| match Compilers::weighed(weights.iter().flatten().copied()).main_gcc() {
            Some(release) => CompilerFamily::Gcc(Some(GcovVersion::of_release(release))),
            None => CompilerFamily::Llvm,
        };
        self.compiler_families = match job.merge {
            true => vec![reader_of(&weights); weights.len()],
            false => weights.chunks(1).map(reader_of).collect(),
        };
        ensure!(
            job.measure_stages.is_none()
                || self.compiler_families.iter().all(|&compiler_family| compiler_family == CompilerFamily::Llvm),
            JobError::StagesForGcc
        );
        Ok(())
    }
}

/// Those that built the sampled code, each with some of the executed bytes.
fn compilers(binary: &Binary<'_>, counts: &Counts) -> Vec<(Compiler, f64)> {
    let ranges = counts.edges.iter().zip(counts.flat()).map_while(|(&edge, &count)| match edge {
        Edge::Range { first, last } => Some((first, count as f64 * f64::from(last.0 - first.0 + 1))),
        Edge::Branch { .. } => None,
    });
    let (addresses, weights): (Vec<_>, Vec<_>) = ranges.unzip();
    // Debug info that cannot be read is reported when it is needed in earnest.
    let found = binary.compilers_if_gcc(&addresses, &weights).ok().flatten();
    found.unwrap_or_else(|| vec![(Compiler::Unknown, weights.iter().sum())])
}
