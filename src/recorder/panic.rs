//! Notes a panic's message and place, and sees that they leave the process even if nothing unwinds.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, Once, Weak};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::paths::shorten_path;
use crate::ledger::{Details, PANIC, describe_panic};
use crate::sync::lock;

/// How long an unwinding thread waits, in all, for its drops to be delivered.
const DELIVERY: Duration = Duration::from_secs(2);
/// A thread that catches its panics does not wait again for this long.
const REST: Duration = Duration::from_secs(10);
/// How long a worker waits for the note of a panic that may yet be caught. The next hook may exit.
const NOTE_DELIVERY: Duration = Duration::from_millis(100);

/// A panic, as the hook reports it.
pub(super) struct Report {
    pub thread: ThreadId,
    pub words: String,
    /// If nothing will unwind, the details of the drops that it stands for.
    pub fatal: Option<Details>,
}

/// What hears of panics.
pub(super) trait Listener: Send + Sync {
    /// Records the panic, and waits until `deadline` for that to leave the process.
    fn report(self: Arc<Self>, report: Report, deadline: Instant);
}

static LISTENERS: Mutex<Vec<Weak<dyn Listener>>> = Mutex::new(Vec::new());

thread_local! {
    /// Set on a thread that has made a recorder: from when its next panic is worth a note.
    static NOTE_DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The message and the place of this thread's latest panic.
    static LATEST: RefCell<[Option<String>; 2]> = const { RefCell::new([None, None]) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Puts a hook in front of the process's, which still runs and still decides what a panic does.
/// The calling thread is taken for a worker.
pub(super) fn listen(listener: Weak<dyn Listener>) {
    static HOOK: Once = Once::new();
    let _ = NOTE_DUE.try_with(|due| due.set(due.get().or(Some(Instant::now()))));
    let mut listeners = lock(&LISTENERS);
    listeners.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&listener));
    listeners.push(listener);
    drop(listeners);
    // Changing the hook during a panic would abort.
    if std::thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        let theirs = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let message = panic.payload_as_str().map(|message| format!("{message:.1000}"));
            let place =
                panic.location().map(|place| format!("{:.1000}", shorten_path(&place.to_string())));
            let _ = LATEST.try_with(|latest| latest.replace([message, place]));
            report(cfg!(panic = "abort"));
            theirs(panic);
        }));
    });
}

/// Tells the listeners of this thread's latest panic, if it `is_fatal` or is a worker's.
fn report(is_fatal: bool) {
    let (thread, now) = (std::thread::current(), Instant::now());
    let take_turn = |due: &Cell<Option<Instant>>| {
        due.get().filter(|due| *due <= now).inspect(|_| due.set(Some(now + REST))).is_some()
    };
    // One of hydralog's own threads may hold what delivery needs.
    let is_own = thread.name().is_some_and(|name| name.starts_with("hydralog-"));
    if is_own || !(is_fatal || NOTE_DUE.try_with(take_turn) == Ok(true)) {
        return;
    }
    let [message, place] = LATEST.try_with(|latest| latest.borrow().clone()).unwrap_or_default();
    let listeners = Vec::from_iter(lock(&LISTENERS).iter().filter_map(Weak::upgrade));
    for listener in listeners {
        let words = describe_panic(place.as_deref(), message.as_deref());
        let fatal = is_fatal.then(|| Details::new(&details()));
        let deadline = now + if is_fatal { DELIVERY } else { NOTE_DELIVERY };
        listener.report(Report { thread: thread.id(), words, fatal }, deadline);
    }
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
