//! What signals may not do: end the program without a word, or half-way through replacing files.

use std::ffi::{c_int, c_void};
use std::io::Write;

use bstr::ByteSlice;

/// Makes it an error like any other when a mapped file shrinks or its disk fails. Both come as `SIGBUS`.
pub fn report_bus_errors() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_bus_error as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGBUS, &raw const action, std::ptr::null_mut());
    }
}

/// The signal comes from this thread's own read of an input, and so never from inside the allocator.
extern "C" fn on_bus_error(_: c_int, information: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid structure, which for this signal holds an address.
    let address = unsafe { (*information).si_addr() }.addr();
    let file = file_mapped_at(address).unwrap_or_else(|| "an input".to_owned());
    fail_at_once(format_args!("{file} shrank or its disk failed while it was being read; run again"));
}

/// For where no error can be returned. It allocates nothing.
#[cold]
pub fn fail_at_once(message: std::fmt::Arguments<'_>) -> ! {
    // The lock is kept, so that of several threads only one speaks.
    let mut messages = std::io::stderr().lock();
    _ = writeln!(messages, "error: {message}");
    // SAFETY: it ends the process, and runs no destructor beside the other threads.
    unsafe { libc::_exit(1) }
}

/// A line of the table is `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
fn file_mapped_at(address: usize) -> Option<String> {
    std::fs::read("/proc/self/maps").ok()?.lines().find_map(|line| {
        let line = line.to_str_lossy();
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&address).then_some(line[line.find('/')?..].to_owned())
    })
}

/// Makes a write beyond `ulimit -f` fail like any other.
pub fn report_size_limits() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Runs `work` to its end, whether or not the user or the system asks the program to stop meanwhile.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
    // SAFETY: no handler is installed, and what is put back is what was there.
    let set = |signal, action| unsafe { libc::signal(signal, action) };
    let before = signals.map(|signal| (signal, set(signal, libc::SIG_IGN)));
    let result = work();
    before.into_iter().for_each(|(signal, action)| _ = set(signal, action));
    result
}
