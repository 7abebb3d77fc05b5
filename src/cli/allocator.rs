//! Makes a lack of memory an error like any other. Rust's own answer is to abort, with a core dump.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

use super::signals::fail_at_once;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

// SAFETY: each method passes its caller's guarantees on to mimalloc, and returns what that gave, or not at all.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        granted(unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        granted(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        granted(unsafe { MiMalloc.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

#[inline]
fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        fail_at_once(format_args!(
            "the inputs need more memory than this process may have; raise `ulimit -v`, or give fewer at once \
             (a recording needs less with --ignore-stack-samples)"
        ));
    }
    block
}
