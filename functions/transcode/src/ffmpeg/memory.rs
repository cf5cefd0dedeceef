//! How a worker's native libraries get memory, and what happens when there is none.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{c_int, c_void};

static IS_WORKER: AtomicBool = AtomicBool::new(false);

pub(super) fn init() {
    IS_WORKER.store(true, Relaxed);
    // Every segment opens new encoders. By default malloc would hand their buffers back to the kernel each time, and
    // then take a page fault for every 4 kB of the next ones.
    // SAFETY: `mallopt` only sets thresholds, under malloc's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives the memory that malloc has kept back to the kernel.
pub fn release_memory() {
    // SAFETY: it touches only memory that is already free.
    unsafe { libc::malloc_trim(0) };
}

/// Ends the process without running the libraries' destructors, which would crash a running encoder.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: nothing runs after it.
    unsafe { libc::_exit(code) }
}

/// Replaces the C library's function of this name, which FFmpeg allocates with.
///
/// FFmpeg's decoders report a failed allocation as invalid data. A good file would then be refused, or cached with
/// frozen frames. So the worker ends instead, as it does when Rust's own allocator fails, and the job is tried again.
///
/// # Safety
///
/// `block` must be valid for a write.
#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: `memalign` takes any arguments, and `free` takes what it returns.
    let allocated = unsafe { libc::memalign(alignment, size) };
    if !allocated.is_null() {
        // SAFETY: the caller has promised this.
        unsafe { *block = allocated };
        return 0;
    }
    if IS_WORKER.load(Relaxed) {
        // The logger would allocate.
        std::io::stderr().write_all(b"a worker ran out of memory\n").ok();
        exit_now(1);
    }
    libc::ENOMEM
}
