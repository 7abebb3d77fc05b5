//! The `profgen` command.

mod cli;

fn main() {
    let status = cli::main();
    // The allocator's exit handler would hand its memory back page by page, which the kernel does at once.
    // SAFETY: all output is written and flushed, and nothing else has work to do at exit.
    unsafe { libc::_exit(status) }
}
