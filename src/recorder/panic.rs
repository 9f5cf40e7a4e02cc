//! Notes a panic's message and place, for the exports that its unwinding drops.

use std::cell::{Cell, RefCell};
use std::sync::Once;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use crate::ledger::PANIC;

/// How long an unwinding thread waits, in all, for its drops to be delivered.
const DELIVERY: Duration = Duration::from_secs(2);
/// A thread that catches its panics does not wait again for this long.
const REST: Duration = Duration::from_secs(10);

thread_local! {
    /// The message and the place of this thread's latest panic.
    static LATEST: RefCell<[Option<String>; 2]> = const { RefCell::new([None, None]) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Puts a hook in front of the process's, which still runs and still decides what a panic does.
pub(super) fn listen() {
    static HOOK: Once = Once::new();
    // Changing the hook during a panic would abort.
    if std::thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        let theirs = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let message = panic.payload_as_str().map(|message| format!("{message:.1000}"));
            let place = panic.location().map(|place| format!("{:.1000}", place.to_string()));
            let _ = LATEST.try_with(|latest| latest.replace([message, place]));
            theirs(panic);
        }));
    });
}

/// The details of a drop by the panic that is unwinding this thread.
pub(super) fn details() -> Map<String, Value> {
    let [message, place] = LATEST.try_with(|latest| latest.borrow().clone()).unwrap_or_default();
    let members = [("cause", Some(PANIC.into())), ("message", message), ("location", place)];
    members.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect()
}

/// Until when this thread may wait for delivery, if it may.
pub(super) fn deadline() -> Option<Instant> {
    let now = Instant::now();
    let current = |deadline: &Cell<Option<Instant>>| {
        let at = deadline.get().filter(|at| now < *at + REST).unwrap_or(now + DELIVERY);
        deadline.set(Some(at));
        at
    };
    DEADLINE.try_with(current).ok().filter(|at| now < *at)
}
