//! A place for an `Arc` that needs no lock, for use inside the allocator.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

/// It is for statics, so it leaks what it holds if it is dropped.
pub(crate) struct ArcSlot<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> ArcSlot<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    pub fn replace(&self, value: Option<Arc<T>>) -> Option<Arc<T>> {
        let new = value.map_or(null_mut(), |value| Arc::into_raw(value).cast_mut());
        let old = self.0.swap(new, AcqRel);
        // SAFETY: A pointer here that is not null came from `into_raw`, and a swap gives it out once.
        (!old.is_null()).then(|| unsafe { Arc::from_raw(old) })
    }
}
