//! Registers loggers with a worker, in front of any that the host has there.
//!
//! Timely flushes them after each step, in no set order. So one more logger, which gets no events,
//! flushes the rest before anything is concluded from them.

use std::any::{TypeId, type_name};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use differential_dataflow::dynamic::pointstamp::PointStamp;
use differential_dataflow::logging::DifferentialEvent;

use super::counts::{AnyCounts, Counts, Progress};
use super::nesting::{Nested, Nesting};
use super::summary::Summary;
use super::worker::State;
use crate::recorder::Recorder;
use crate::timely::process::WeakLogger;
use crate::timely::td::container::CapacityContainerBuilder;
use crate::timely::td::logging::{OperatesSummaryEvent, TimelyEvent, TimelyProgressEvent};
use crate::timely::td::logging_core::Registry;
use crate::timely::td::order::Product;
use crate::timely::td::progress::Timestamp;
use crate::timely::td::progress::reachability::logging::TrackerEvent;
use crate::timely::td::worker::Worker;

type Events<E> = CapacityContainerBuilder<Vec<(Duration, E)>>;
type Flush = Box<dyn Fn()>;

/// The logger of operators, channels, calls and messages. Its flushes are counted.
const EVENTS: &str = "timely";

thread_local! {
    /// The diagnosis of each worker on this thread, of which there is rarely a second.
    static ALL: RefCell<Vec<Weak<Diagnoser>>> = const { RefCell::new(Vec::new()) };
}

/// Tells a thread's workers apart.
pub(crate) fn key_of(worker: &Worker) -> usize {
    Rc::as_ptr(&worker.activations()).addr()
}

/// The two loggers of the counts in scopes of one timestamp.
struct CountLoggers {
    timestamp: TypeId,
    nesting: Nesting,
    counts: Rc<RefCell<dyn AnyCounts>>,
    has_had_events: Rc<Cell<bool>>,
    flush: Flush,
}

/// One worker's loggers. It lives as long as the worker's registry, where the last logger holds it.
pub(super) struct Diagnoser {
    worker_key: usize,
    pub state: Rc<RefCell<State>>,
    flush_events: Flush,
    /// The loggers whose events a new dataflow must see first.
    before_build: Rc<RefCell<Vec<Flush>>>,
    flush_arrangements: Rc<Flush>,
    counts: RefCell<Vec<CountLoggers>>,
    /// How often the logger of timely's events has been flushed since the end of the last step.
    flushes: Rc<Cell<u32>>,
}

impl Diagnoser {
    pub fn of(worker: usize) -> Option<Rc<Self>> {
        let find = |all: &RefCell<Vec<Weak<Self>>>| {
            all.borrow()
                .iter()
                .filter_map(Weak::upgrade)
                .find(|diagnoser| diagnoser.worker_key == worker)
        };
        ALL.try_with(find).ok()?
    }

    /// `None` for a worker that was made without a timer, and so has no loggers.
    pub fn turn_on<T: Timestamp>(recorder: &Recorder, worker: &Worker) -> Option<Rc<Self>> {
        let (key, timer, registry) =
            (key_of(worker), worker.timer()?, &mut *worker.log_register()?);
        let diagnoser = Self::of(key).unwrap_or_else(|| {
            let new = Self::register(registry, key, State::new(recorder, worker, timer));
            ALL.with_borrow_mut(|all| {
                all.retain(|diagnoser| diagnoser.strong_count() > 0);
                all.push(Rc::downgrade(&new));
                for diagnoser in all.iter().filter_map(Weak::upgrade).filter(|_| all.len() > 1) {
                    diagnoser.state.borrow().share_thread();
                }
            });
            new
        });
        let counts = Rc::new(RefCell::new(Counts::<T>::new(worker.peers())));
        if diagnoser.state.borrow_mut().add_timestamp(counts.clone()) {
            diagnoser.listen_to::<T>(registry, counts.clone(), Nesting::default());
            diagnoser.add_usual_scopes::<T>(registry);
            // A dataflow's event does not say its timestamp type. Its operators' summaries do, and
            // they are logged before it.
            diagnoser.listen_to_summaries::<T>(registry, move |event| {
                counts.borrow_mut().built.push(event.id);
                Summary::of(event)
            });
        }
        Some(diagnoser)
    }

    /// Timely reads the clock for every logger at every step, so each type here has a cost.
    fn add_usual_scopes<T: Timestamp>(&self, registry: &mut Registry) {
        self.add_scope::<Product<T, u64>>(registry);
        self.add_scope::<Product<T, u32>>(registry);
        self.add_scope::<Product<T, u16>>(registry);
        self.add_scope::<Product<T, usize>>(registry);
        self.add_scope::<Product<T, PointStamp<u64>>>(registry);
        self.add_scope::<Product<T, PointStamp<usize>>>(registry);
        // Differential's `iterate` counts in `u64`, and its graph algorithms in `usize`.
        self.add_scope::<Product<Product<T, u64>, u64>>(registry);
        self.add_scope::<Product<Product<Product<T, u64>, u64>, u64>>(registry);
        self.add_scope::<Product<Product<T, usize>, usize>>(registry);
    }

    /// Follows the scopes with timestamp `S`, and says whether it can: it must follow those around them.
    pub fn add_scope<S: Nested>(&self, registry: &mut Registry) -> bool {
        let all = self.counts.borrow();
        let with = |timestamp| all.iter().filter(move |loggers| loggers.timestamp == timestamp);
        let is_known = |outer: &CountLoggers| {
            with(TypeId::of::<S>()).any(|loggers| Rc::ptr_eq(&loggers.counts, &outer.counts))
        };
        let new = with(TypeId::of::<S::Outer>()).filter(|outer| !is_known(outer));
        let new = Vec::from_iter(
            new.filter_map(|outer| Some((outer.counts.clone(), outer.nesting.around::<S>()?))),
        );
        let is_followed = !new.is_empty() || with(TypeId::of::<S>()).next().is_some();
        drop(all);
        for (counts, nesting) in new {
            if nesting.depth.is_dynamic {
                self.listen_to_summaries::<S>(registry, Summary::of_dynamic::<S>);
            }
            self.listen_to::<S>(registry, counts, nesting);
        }
        is_followed
    }

    fn listen_to_summaries<S: Timestamp>(
        &self,
        registry: &mut Registry,
        read: impl Fn(&OperatesSummaryEvent<S::Summary>) -> Summary + 'static,
    ) {
        let (name, state) = (format!("timely/summary/{}", type_name::<S>()), self.state.clone());
        let flush = listen(registry, &name, move |batch: &mut Batch<OperatesSummaryEvent<_>>| {
            for (_, event) in batch.iter().flatten() {
                let summary = read(event);
                state.borrow_mut().take_summary(event.id, summary);
            }
        });
        self.before_build.borrow_mut().push(flush);
    }

    fn register(registry: &mut Registry, worker_key: usize, state: State) -> Rc<Self> {
        let (state, flushes) = (Rc::new(RefCell::new(state)), Rc::new(Cell::new(0)));
        let listener = state.clone();
        let flush_arrangements = Rc::new(listen(
            registry,
            "differential/arrange",
            move |batch: &mut Batch<DifferentialEvent>| {
                if let Some(batch) = batch {
                    listener.borrow_mut().take_arrangements(batch);
                }
            },
        ));
        let (flush_shares, flush_batches) =
            (flush_arrangements.clone(), flush_arrangements.clone());
        let before_build = Rc::new(RefCell::new(vec![Box::new(move || flush_shares()) as Flush]));
        let (listener, count, others) = (state.clone(), flushes.clone(), before_build.clone());
        let flush_events = listen(registry, EVENTS, move |batch: &mut Batch<TimelyEvent>| {
            let Some(batch) = batch else { return count.set(count.get() + 1) };
            if matches!(batch.last(), Some((_, TimelyEvent::Operates(_)))) {
                for flush in others.borrow().iter() {
                    flush();
                }
            } else if batch.len() == batch.capacity() {
                // In the middle of a step, what a join writes must not be ahead of the batches that it reads.
                flush_batches();
            }
            listener.borrow_mut().take(batch);
        });
        let diagnoser = Rc::new(Self {
            worker_key,
            state,
            flush_events,
            before_build,
            flush_arrangements,
            counts: Default::default(),
            flushes,
        });
        let (listener, mut unflushed) = (diagnoser.clone(), 0u32);
        registry.insert::<Events<()>, _>("hydralog/step", move |now, _| {
            // Timely flushes our logger of events in each step, unless the host has replaced it.
            unflushed = if listener.flushes.get() == 0 { unflushed.saturating_add(1) } else { 0 };
            listener.end_step(*now, unflushed > 2);
            listener.flushes.set(0);
        });
        diagnoser
    }

    /// Follows the scopes with timestamp `S`.
    fn listen_to<S: Timestamp>(
        &self,
        registry: &mut Registry,
        counts: Rc<RefCell<dyn AnyCounts>>,
        nesting: Nesting,
    ) {
        let (name, has_had_events) = (type_name::<S>(), Rc::new(Cell::new(false)));
        let (sums, layers, used) = (counts.clone(), nesting.clone(), has_had_events.clone());
        let take_sums = move |batch: &mut Batch<TrackerEvent<S>>| {
            let Some(batch) = batch else { return };
            used.set(true);
            let mut sums = sums.borrow_mut();
            for (_, event) in batch {
                match event {
                    TrackerEvent::SourceUpdate(event) => {
                        sums.take_sums(event.tracker_id, &layers, true, &event.updates)
                    }
                    TrackerEvent::TargetUpdate(event) => {
                        sums.take_sums(event.tracker_id, &layers, false, &event.updates)
                    }
                }
            }
        };
        let (sent, layers) = (counts.clone(), nesting.clone());
        let take_progress = move |batch: &mut Batch<TimelyProgressEvent<S>>| {
            for (at, event) in batch.iter().flatten() {
                let news = Progress {
                    scope: event.identifier,
                    worker: event.source,
                    is_own: event.is_send,
                    at: *at,
                };
                sent.borrow_mut().take_progress(news, &layers, &event.internal);
            }
        };
        let flush_sums = listen(registry, &format!("timely/reachability/{name}"), take_sums);
        let flush_progress = listen(registry, &format!("timely/progress/{name}"), take_progress);
        let flush = Box::new(move || {
            flush_sums();
            flush_progress();
        });
        let timestamp = TypeId::of::<S>();
        self.counts.borrow_mut().push(CountLoggers {
            timestamp,
            nesting,
            counts,
            has_had_events,
            flush,
        });
    }

    pub fn flush_events(&self) {
        (self.flush_events)();
    }

    fn end_step(&self, now: Duration, is_replaced: bool) {
        if self.state.borrow().is_due(now) {
            (self.flush_events)();
            (self.flush_arrangements)();
            let has_new = self.state.borrow().has_new_dataflows();
            for loggers in self.counts.borrow().iter() {
                if has_new || loggers.has_had_events.get() {
                    (loggers.flush)();
                }
            }
        }
        self.state.borrow_mut().end_step(now, is_replaced);
    }
}

type Batch<E> = Option<Vec<(Duration, E)>>;

/// Registers a logger that passes its events to the one that had the name, and then to `action`.
/// What it returns flushes that, and does not keep it open.
fn listen<E: Clone + 'static>(
    registry: &mut Registry,
    name: &str,
    mut action: impl FnMut(&mut Batch<E>) + 'static,
) -> Flush {
    let theirs = registry.get::<Events<E>>(name);
    let hears_flushes = theirs.is_some() || name == EVENTS;
    let action = move |batch: &mut Batch<E>| {
        match (&theirs, &batch) {
            (Some(theirs), Some(batch)) => {
                theirs.log_many(batch.iter().map(|(_, event)| event.clone()))
            }
            (Some(theirs), None) => theirs.flush(),
            (None, _) => {}
        }
        action(batch);
    };
    let logger = WeakLogger::register(registry, name, hears_flushes, action);
    Box::new(move || {
        if let Some(logger) = &logger {
            logger.flush();
        }
    })
}
