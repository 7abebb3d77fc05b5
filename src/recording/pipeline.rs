//! Reads, frames and decodes an input on all threads of the rayon pool.
//!
//! No thread has a fixed role. Each takes the most urgent job there is: framing, which is serial, then decoding a
//! chunk that it has read, and so has in its cache, then reading a block, then decoding any chunk. A worker only ever
//! waits for a read or a framing step that is already running, so it does not matter how many threads join in.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use anyhow::{Error, Result, ensure};

use super::input::{Block, Input};
use crate::error::FileError;

/// How many chunks may wait for each worker, so that it is likely to find one of its own.
const CHUNKS_PER_WORKER: usize = 4;

/// Cuts a stream of blocks into chunks that can be decoded independently.
pub(super) trait Framer: Send {
    type Chunk: Send;

    /// Takes the next block, or `None` at the end. It is called only after `next_chunk` has returned `None`.
    fn feed(&mut self, block: Option<Block>) -> Result<()>;

    fn next_chunk(&mut self) -> Option<Self::Chunk>;

    /// The block that holds a chunk's bytes, if one does.
    fn block_of(chunk: &Self::Chunk) -> Option<&Block>;
}

/// Returns the state of each worker that decoded a chunk.
pub(super) fn run<F: Framer, W: Send>(
    input: &Input,
    framer: &mut F,
    progress: Option<&(dyn Fn(u64) + Sync)>,
    new_worker: impl Fn() -> W + Sync,
    decode: impl Fn(&mut W, F::Chunk) -> Result<()> + Sync,
) -> Result<Vec<W>> {
    let worker_count = input.block_count().unwrap_or(u64::MAX).clamp(1, rayon::current_num_threads() as u64) as usize;
    let state = State {
        framer: Some(framer),
        framer_is_dry: true,
        framer_saw_end: false,
        next_to_read: 0,
        next_to_frame: 0,
        reads_running: 0,
        input_ended: false,
        blocks: BTreeMap::new(),
        chunks: VecDeque::new(),
        sleepers: 0,
        stopped: false,
        error: None,
    };
    let pipeline = Pipeline { input, progress, worker_count, state: Mutex::new(state), changed: Condvar::new() };
    let mut workers: Vec<Option<W>> = (0..worker_count).map(|_| None).collect();
    let work = |worker: &mut Option<W>| pipeline.work(|chunk| decode(worker.get_or_insert_with(&new_worker), chunk));
    let (own, others) = workers.split_at_mut(1);
    rayon::in_place_scope(|scope| {
        for worker in others {
            scope.spawn(|_| work(worker));
        }
        work(&mut own[0]);
    });
    ensure!(!input.has_changed(), FileError::Changed);
    let error = pipeline.lock().error.take();
    error.map_or_else(|| Ok(workers.into_iter().flatten().collect()), Err)
}

struct Pipeline<'a, F: Framer> {
    input: &'a Input,
    progress: Option<&'a (dyn Fn(u64) + Sync)>,
    worker_count: usize,
    state: Mutex<State<'a, F>>,
    changed: Condvar,
}

struct State<'a, F: Framer> {
    /// `None` while a worker is framing.
    framer: Option<&'a mut F>,
    framer_is_dry: bool,
    framer_saw_end: bool,
    next_to_read: u64,
    next_to_frame: u64,
    reads_running: usize,
    input_ended: bool,
    /// Read but not yet framed, by number. `None` marks the end.
    blocks: BTreeMap<u64, Option<Block>>,
    chunks: VecDeque<F::Chunk>,
    sleepers: usize,
    stopped: bool,
    error: Option<Error>,
}

enum Job<'a, F: Framer> {
    /// Holds the block to give the framer first, if the framer has used up its input.
    Frame(&'a mut F, Option<Option<Block>>),
    Decode(F::Chunk),
    Read(u64),
}

impl<'a, F: Framer> Pipeline<'a, F> {
    fn work(&self, mut decode: impl FnMut(F::Chunk) -> Result<()>) {
        let _stop_on_panic = StopOnPanic(self);
        let thread = thread::current().id();
        let mut state = self.lock();
        while !state.stopped {
            let Some(job) = self.take_job(&mut state, thread) else {
                if state.framer_saw_end && state.framer_is_dry {
                    break;
                }
                state.sleepers += 1;
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleepers -= 1;
                continue;
            };
            // Each worker that finds a job wakes one more, so that sleeping workers wake only while there is work.
            if state.sleepers > 0 {
                self.changed.notify_one();
            }
            drop(state);
            state = self.do_job(job, &mut decode).unwrap_or_else(|error| {
                let mut state = self.lock();
                state.stopped = true;
                state.error.get_or_insert(error);
                state
            });
        }
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn take_job(&self, state: &mut State<'a, F>, thread: ThreadId) -> Option<Job<'a, F>> {
        let wants_chunks = state.chunks.len() < CHUNKS_PER_WORKER * self.worker_count;
        let has_material =
            !state.framer_is_dry || (!state.framer_saw_end && state.blocks.contains_key(&state.next_to_frame));
        if has_material
            && wants_chunks
            && let Some(framer) = state.framer.take()
        {
            let food = if state.framer_is_dry { state.blocks.remove(&state.next_to_frame) } else { None };
            state.next_to_frame += u64::from(food.is_some());
            return Some(Job::Frame(framer, food));
        }
        let is_own = |chunk| F::block_of(chunk).and_then(|block| block.filled_by).is_none_or(|filler| filler == thread);
        if let Some(position) = state.chunks.iter().position(is_own) {
            return state.chunks.remove(position).map(Job::Decode);
        }
        let has_room = state.next_to_read - state.next_to_frame < 2 * self.worker_count as u64;
        let pipe_is_busy = self.input.block_count().is_none() && state.reads_running > 0;
        if wants_chunks && has_room && !pipe_is_busy && !state.input_ended {
            state.reads_running += 1;
            state.next_to_read += 1;
            return Some(Job::Read(state.next_to_read - 1));
        }
        state.chunks.pop_front().map(Job::Decode)
    }

    /// Releases the lock while it does the job, and takes it again before it returns.
    fn do_job(
        &self,
        job: Job<'a, F>,
        decode: &mut impl FnMut(F::Chunk) -> Result<()>,
    ) -> Result<MutexGuard<'_, State<'a, F>>> {
        match job {
            Job::Frame(framer, food) => {
                let is_end = matches!(food, Some(None));
                if let Some(block) = food {
                    framer.feed(block)?;
                }
                let chunk = framer.next_chunk();
                let mut state = self.lock();
                state.framer = Some(framer);
                state.framer_saw_end |= is_end;
                state.framer_is_dry = chunk.is_none();
                state.chunks.extend(chunk);
                Ok(state)
            }
            Job::Decode(chunk) => decode(chunk).map(|()| self.lock()),
            Job::Read(number) => {
                let block = self.input.read(number)?;
                if let (Some(progress), Some(block)) = (self.progress, &block) {
                    progress(block.len() as u64);
                }
                let mut state = self.lock();
                state.reads_running -= 1;
                state.input_ended |= block.is_none();
                state.blocks.insert(number, block);
                Ok(state)
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<'a, F>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps the other workers from waiting for a job that will never finish.
struct StopOnPanic<'p, 'a, F: Framer>(&'p Pipeline<'a, F>);

impl<F: Framer> Drop for StopOnPanic<'_, '_, F> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.lock().stopped = true;
            self.0.changed.notify_all();
        }
    }
}
