//! Keeps the last flush off a worker that still has work to do.

use std::cell::RefCell;
use std::thread::JoinHandle;

/// The flushes that a worker's thread waits for when it ends, so that its process does too.
struct Flushes(Vec<JoinHandle<()>>);

impl Drop for Flushes {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|flush| drop(flush.join()));
    }
}

thread_local!(static FLUSHES: RefCell<Option<Flushes>> = const { RefCell::new(None) });

/// Says that the calling thread is a worker, which is joined before its events are looked for.
#[cfg(feature = "timely-adapter")]
pub(crate) fn mark_worker_thread() {
    FLUSHES.with_borrow_mut(|flushes| _ = flushes.get_or_insert_with(|| Flushes(Vec::new())));
}

/// Runs `flush`: at once, or on a worker's thread, beside it.
pub(super) fn finish(flush: Box<dyn FnOnce() + Send>) {
    let mut flush = Some(flush);
    let _ = FLUSHES.try_with(|flushes| {
        if let Some(Flushes(flushes)) = &mut *flushes.borrow_mut() {
            let beside =
                |flush| std::thread::Builder::new().name("hydralog-flush".into()).spawn(flush).ok();
            flushes.extend(flush.take().and_then(beside));
        }
    });
    flush.into_iter().for_each(|flush| flush());
}
