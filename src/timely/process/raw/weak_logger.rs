//! A handle that can flush one of timely's loggers, and does not keep it open.
//!
//! A logger closes when its last clone is dropped, and ours hold the host's. A host that removes its
//! logger from the registry and waits for its stream to end must not find that we have kept a clone.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Duration;

use crate::timely::td::container::CapacityContainerBuilder;
use crate::timely::td::logging_core::{Logger, Registry};

type Events<E> = CapacityContainerBuilder<Vec<(Duration, E)>>;

pub(crate) struct WeakLogger<E: 'static> {
    /// It has no share in the count of clones.
    copy: ManuallyDrop<Logger<Events<E>>>,
    /// False while the logger runs its action, and once it has begun to drop that.
    is_at_rest: Rc<Cell<bool>>,
}

struct Action<F> {
    is_at_rest: Rc<Cell<bool>>,
    run: F,
}

impl<F> Drop for Action<F> {
    fn drop(&mut self) {
        self.is_at_rest.set(false);
    }
}

impl<E: Clone + 'static> WeakLogger<E> {
    /// Registers a logger with this action. Unless it `hears_flushes`, that gets only events.
    pub fn register(
        registry: &mut Registry,
        name: &str,
        hears_flushes: bool,
        run: impl FnMut(&mut Option<Vec<(Duration, E)>>) + 'static,
    ) -> Option<Self> {
        let is_at_rest = Rc::new(Cell::new(true));
        let mut action = Action { is_at_rest: is_at_rest.clone(), run };
        registry.insert::<Events<E>, _>(name, move |_, batch| {
            // Timely flushes every logger at every step, and most have nothing.
            if batch.is_none() && !hears_flushes {
                return;
            }
            // The closure must own all of it, for its `Drop`.
            let action = &mut action;
            action.is_at_rest.set(false);
            (action.run)(batch);
            action.is_at_rest.set(true);
        });
        let logger = registry.get::<Events<E>>(name)?;
        const { assert!(size_of::<Logger<Events<E>>>() == size_of::<Rc<dyn Fn()>>()) };
        // SAFETY: A logger is one `Rc`. The copy is never dropped, and `flush` uses it only while
        // another clone is alive.
        let copy = ManuallyDrop::new(unsafe { std::ptr::read(&logger) });
        Some(Self { copy, is_at_rest })
    }

    /// Does nothing once the logger has closed.
    #[inline]
    pub fn flush(&self) {
        // From the drop of its last clone until it is freed, a logger calls nothing but its action
        // and that action's `Drop`. So if it is at rest, it has a clone.
        if self.is_at_rest.get() {
            Logger::clone(&self.copy).flush();
        }
    }
}
