//! What `PERF_RECORD_AUX` says was lost. The kernel writes one for each piece of a trace, with flags but no counts.

use crate::recording::Overview;

/// The buffer was full, so the hardware stopped until perf had emptied it.
const TRUNCATED: u64 = 1;
/// The piece has gaps.
const PARTIAL: u64 = 4;
/// An operation was picked while the one before was still being followed.
const COLLISION: u64 = 8;

#[derive(Default)]
pub(in super::super) struct Losses {
    pieces: u64,
    incomplete: u64,
    with_collisions: u64,
}

impl Losses {
    pub fn add(&mut self, flags: u64) {
        self.pieces += 1;
        self.incomplete += u64::from(flags & (TRUNCATED | PARTIAL) != 0);
        self.with_collisions += u64::from(flags & COLLISION != 0);
    }

    /// Each flag stands for one lost sample at least.
    pub fn report(&self, overview: &mut Overview) {
        let Self { pieces, incomplete, with_collisions } = *self;
        overview.lost_samples = overview.lost_samples.saturating_add(incomplete + with_collisions);
        overview.notes.extend((incomplete > 0).then(|| {
            format!(
                "Pieces of the trace that lost samples to a full buffer or a gap: {incomplete} of {pieces}; \
                 record with a longer period (-c), or a larger trace buffer (-m ,64M)."
            )
        }));
        overview.notes.extend((with_collisions > 0).then(|| {
            format!(
                "Pieces of the trace that lost samples to collisions: {with_collisions} of {pieces}; \
                 record with a longer period (-c)."
            )
        }));
    }
}
