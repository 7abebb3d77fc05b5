//! Times the phases of a job, and tells an observer how far it is.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

/// Callbacks for showing progress.
#[derive(Clone, Copy, Default)]
pub struct Observer<'a> {
    /// Told the name of each phase as it starts.
    pub on_phase: Option<&'a (dyn Fn(&'static str) + Sync)>,
    /// Told how many more bytes of the recordings have been read.
    pub on_input: Option<&'a (dyn Fn(u64) + Sync)>,
}

/// The time that one part of a job took.
#[derive(Clone, Debug, Serialize)]
pub struct Phase {
    /// The name of the phase, such as `symbolize`.
    pub name: &'static str,
    /// The time on the wall clock.
    pub seconds: f64,
    /// The CPU time of all threads of the process.
    pub cpu_seconds: f64,
}

impl Phase {
    /// Runs `work` and times it.
    pub fn time<T>(name: &'static str, work: impl FnOnce() -> T) -> (T, Self) {
        let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_secs_f64();
        let (start, cpu_start) = (Instant::now(), cpu_time());
        let result = work();
        (result, Self { name, seconds: start.elapsed().as_secs_f64(), cpu_seconds: cpu_time() - cpu_start })
    }
}

pub(super) struct Phases<'a> {
    pub observer: Observer<'a>,
    list: Vec<Phase>,
}

impl<'a> Phases<'a> {
    pub fn new(observer: Observer<'a>) -> Self {
        Self { observer, list: Vec::new() }
    }

    /// Runs `work` and times it. The times of phases that share a name are added up.
    pub fn time<T>(&mut self, name: &'static str, work: impl FnOnce() -> T) -> T {
        self.observer.on_phase.inspect(|on_phase| on_phase(name));
        let (result, phase) = Phase::time(name, work);
        match self.list.iter_mut().find(|earlier| earlier.name == name) {
            Some(earlier) => {
                earlier.seconds += phase.seconds;
                earlier.cpu_seconds += phase.cpu_seconds;
            }
            None => self.list.push(phase),
        }
        result
    }

    pub fn into_list(self) -> Vec<Phase> {
        self.list
    }
}
