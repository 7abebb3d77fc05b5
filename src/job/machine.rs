//! The job that ends with machine-level counts instead of a sample profile.

use anyhow::Result;

use super::{Inputs, Job, Observer, Run};
use crate::counts::Measured;
use crate::flow;
use crate::machine::MachineProfile;
use crate::storage::Storage;

/// Counts the inputs of a job that has one binary, and passes the result to `consume`. The result borrows the mapped
/// binary, which is why it cannot be returned.
pub(crate) fn with_machine_profile<T>(
    job: &Job,
    consume: impl FnOnce(&MachineProfile<'_, '_>) -> Result<T>,
) -> Result<T> {
    let (addresses, storage) = (Inputs::of(job)?.addresses()?, Storage::default());
    let mut run = Run::start(job, &job.debug, &storage, Observer::default())?;
    let (measured, stats) = run.read(addresses)?.0.totals.remove(0).finish();
    let binary = &run.binaries[0];
    let profile = match measured {
        Measured::Executions(counts) => MachineProfile::from_branch_records(binary, &counts),
        Measured::Time(time) => {
            let options = flow::Options { keep_contexts: Some(false), estimate_unknown: false, keep_flows: true };
            MachineProfile::from_inference(binary, flow::infer(binary, &time, &stats, options))
        }
    };
    let result = consume(&profile);
    storage.require_unchanged().and(result)
}
