//! A progress bar, on a terminal and only for runs that last.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use profgen::job::Job;

const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

pub struct Progress {
    bar: ProgressBar,
    /// The thread that draws, which ends when the sender is dropped.
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn new(job: &Job) -> Self {
        let bar = ProgressBar::hidden();
        let painter = std::io::stderr().is_terminal().then(|| {
            let size = |path| std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
            let total: Option<u64> = job.recordings.iter().map(|source| size(source.path())).sum();
            let template = match total.filter(|&total| total > 0).inspect(|&total| bar.set_length(total)) {
                Some(_) => "{spinner} {msg:14} [{bar:30}] {bytes} of {total_bytes}, {elapsed}",
                None => "{spinner} {msg:14} {bytes}, {elapsed}",
            };
            bar.set_style(ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> "));
            let (bar, (stop, stopped)) = (bar.clone(), mpsc::channel());
            let paint = move || {
                if stopped.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                        bar.tick();
                    }
                    bar.finish_and_clear();
                }
            };
            (stop, thread::spawn(paint))
        });
        Self { bar, painter }
    }

    pub fn start(&self, phase: &'static str) {
        self.bar.set_message(phase);
    }

    pub fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.painter.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
