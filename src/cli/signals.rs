//! What signals may not do: end the program without a word, or half-way through replacing files.

use std::ffi::{c_int, c_void};
use std::io::{Cursor, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::ByteSlice;
use rustix::fs::{Mode, OFlags};

/// Room for the longest path and the words around it.
const LINE_BYTES: usize = 2 * libc::PATH_MAX as usize;

/// Makes it an error like any other when a mapped file shrinks or its disk fails. Both come as `SIGBUS`.
pub fn report_bus_errors() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_bus_error as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGBUS, &raw const action, std::ptr::null_mut());
    }
}

/// This and all that it calls keep to what is safe in a signal handler: plain system calls and buffers on the stack.
extern "C" fn on_bus_error(_: c_int, information: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid structure, which for this signal holds an address.
    let address = unsafe { (*information).si_addr() }.addr();
    let mut line = [0; LINE_BYTES];
    let file = file_mapped_at(address, &mut line).unwrap_or(b"an input").as_bstr();
    fail_at_once(format_args!("{file} shrank or its disk failed while it was being read; run again"));
}

/// For where no error can be returned. It allocates nothing and takes no lock.
#[cold]
pub fn fail_at_once(message: std::fmt::Arguments<'_>) -> ! {
    static IS_FAILING: AtomicBool = AtomicBool::new(false);
    // Of several threads, the first prints its message and ends the process, while the others wait.
    while IS_FAILING.swap(true, Ordering::Relaxed) {
        // SAFETY: it only sleeps.
        unsafe { libc::pause() };
    }
    let mut text = Cursor::new([0; LINE_BYTES]);
    _ = writeln!(text, "error: {message}");
    // SAFETY: the buffer holds that many bytes. `_exit` runs no destructor beside the other threads.
    unsafe {
        libc::write(libc::STDERR_FILENO, text.get_ref().as_ptr().cast(), text.position() as usize);
        libc::_exit(1)
    }
}

/// Only the kernel knows all mapped files. A line of its table is `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
fn file_mapped_at(address: usize, line: &mut [u8]) -> Option<&[u8]> {
    let table = rustix::fs::open(c"/proc/self/maps", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let holds_address = |line: &[u8]| {
        let (start, end) = line.split_once_str(" ")?.0.to_str().ok()?.split_once('-')?;
        Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&address))
    };
    let (mut block, mut length) = ([0; 512], 0);
    loop {
        let count = rustix::io::read(&table, &mut block).ok().filter(|&count| count > 0)?;
        for &byte in &block[..count] {
            if byte != b'\n' {
                *line.get_mut(length)? = byte;
                length += 1;
            } else if holds_address(&line[..length])? {
                return line[..length].find("/").map(|start| &line[start..length]);
            } else {
                length = 0;
            }
        }
    }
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
