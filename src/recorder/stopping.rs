//! Keeps the last flush off a worker that still has work to do.

use std::cell::RefCell;
use std::thread::JoinHandle;

/// The flushes that a worker's thread waits for when it ends, so that its process does too.
struct Flushes(Vec<JoinHandle<()>>);

impl Drop for Flushes {
    fn drop(&mut self) {
        for flush in self.0.drain(..) {
            let _ = flush.join();
        }
    }
}

thread_local!(static FLUSHES: RefCell<Option<Flushes>> = const { RefCell::new(None) });

/// Says that the calling thread is a worker, which is joined before its events are looked for.
#[cfg(feature = "timely-adapter")]
pub(crate) fn mark_worker_thread() {
    // Windows runs a thread's destructors under a lock that the thread being joined needs to end.
    if !cfg!(windows) {
        FLUSHES.with_borrow_mut(|flushes| _ = flushes.get_or_insert_with(|| Flushes(Vec::new())));
    }
}

/// Runs `flush` at once or, if this thread is a worker, on a new thread that it joins when it ends.
pub(super) fn finish(flush: Box<dyn FnOnce() + Send>) {
    let mut flush = Some(flush);
    let _ = FLUSHES.try_with(|flushes| {
        if let Some(Flushes(flushes)) = &mut *flushes.borrow_mut() {
            let beside =
                |flush| std::thread::Builder::new().name("hydralog-flush".into()).spawn(flush).ok();
            flushes.extend(flush.take().and_then(beside));
        }
    });
    if let Some(flush) = flush {
        flush();
    }
}
