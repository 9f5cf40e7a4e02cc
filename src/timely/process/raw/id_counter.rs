//! Reads a worker's counter of identifiers without keeping the worker alive.
//!
//! Only a `Worker` can read the counter, and a clone of the host's would keep its dataflows, channels
//! and loggers open after the host had let go of them. So this makes an empty worker, and trades its
//! counter for the clone's.

use std::mem::MaybeUninit;

use crate::timely::td::WorkerConfig;
use crate::timely::td::communication::Allocator;
use crate::timely::td::worker::Worker;

type Word = MaybeUninit<usize>;

pub(crate) struct IdCounter(Worker);

impl IdCounter {
    /// `None` if this release of timely does not keep its counter behind one pointer.
    pub fn of(worker: &Worker) -> Option<Self> {
        let empty =
            || Worker::new(WorkerConfig::default(), Allocator::Thread(Default::default()), None);
        let (mut first, mut second) = (empty(), empty());
        let twin = second.clone();
        twin.new_identifier();
        // A word of `second` that has its twin's count is a pointer that clones share.
        let is_counter = |index: &usize| {
            // SAFETY: The two were made alike, so each word of one is valid in the other, and is put
            // back before either is changed or dropped. `peek_identifier` reads only the counter.
            unsafe {
                swap_word(&mut first, &mut second, *index);
                let counts = (first.peek_identifier(), second.peek_identifier());
                swap_word(&mut first, &mut second, *index);
                counts == (1, 0)
            }
        };
        let index = (0..size_of::<Worker>() / size_of::<Word>()).find(is_counter)?;
        // SAFETY: That word is the whole of one field, as its swap has shown. So this exchanges a field
        // between two values of a type, and each drops what it then has.
        unsafe { swap_word(&mut first, &mut worker.clone(), index) };
        Some(Self(first))
    }

    /// The identifier that the worker will give next.
    #[inline]
    pub fn next(&self) -> usize {
        self.0.peek_identifier()
    }
}

/// # Safety
///
/// `index` must lie within a `Worker`, and each must be valid with the other's word there.
unsafe fn swap_word(a: &mut Worker, b: &mut Worker, index: usize) {
    const { assert!(align_of::<Worker>() >= align_of::<Word>()) };
    let [a, b] = [a, b].map(|worker| std::ptr::from_mut(worker).cast::<Word>());
    // SAFETY: Both are aligned and in bounds. A `Word` may hold padding, and keeps a pointer whole.
    unsafe { a.add(index).swap(b.add(index)) }
}
