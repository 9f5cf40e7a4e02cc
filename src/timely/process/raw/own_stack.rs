//! Walks the calling thread's stack.

/// Fills `addresses` with return addresses, innermost first, and gives the part that it filled.
#[inline]
pub(crate) fn walk(addresses: &mut [usize]) -> &[usize] {
    let mut count = 0;
    let take = |frame: &backtrace::Frame| {
        let Some(address) = addresses.get_mut(count) else { return false };
        *address = frame.ip().addr();
        count += 1;
        true
    };
    if cfg!(any(unix, target_pointer_width = "64")) {
        // SAFETY: Only the walker of 32-bit Windows needs the lock that `backtrace::trace` takes. The
        // others are the system's own, which any thread may call. That lock is held while symbols are
        // read, for which a worker must not wait.
        unsafe { backtrace::trace_unsynchronized(take) };
    }
    &addresses[..count]
}
