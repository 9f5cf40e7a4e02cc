//! Registers loggers with a worker, in front of any that the host has there.
//!
//! Timely flushes them after each step, in no set order. So one more logger, which gets no events,
//! flushes the rest before anything is concluded from them.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use differential_dataflow::logging::DifferentialEvent;

use super::counts::Counts;
use super::worker::State;
use crate::recorder::Recorder;
use crate::timely::td::container::CapacityContainerBuilder;
use crate::timely::td::logging::{OperatesSummaryEvent, TimelyEvent, TimelyProgressEvent};
use crate::timely::td::logging_core::{Logger, Registry};
use crate::timely::td::order::Product;
use crate::timely::td::progress::Timestamp;
use crate::timely::td::progress::reachability::logging::TrackerEvent;
use crate::timely::td::worker::Worker;

type Events<E> = CapacityContainerBuilder<Vec<(Duration, E)>>;
type Flush = Box<dyn Fn()>;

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
    has_had_events: Rc<Cell<bool>>,
    flush: Flush,
}

/// One worker's loggers. It lives as long as the worker's registry, where the last logger holds it.
pub(super) struct Diagnoser {
    worker_key: usize,
    pub state: Rc<RefCell<State>>,
    events: Logger<Events<TimelyEvent>>,
    /// The loggers whose events a new dataflow must see first.
    before_build: Rc<RefCell<Vec<Flush>>>,
    arrangements: Logger<Events<DifferentialEvent>>,
    counts: RefCell<Vec<CountLoggers>>,
    /// How often `events` has been flushed since the end of the last step.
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
            let new = Self::register(registry, key, State::new(recorder.vitals(), timer));
            ALL.with_borrow_mut(|all| {
                all.retain(|diagnoser| diagnoser.strong_count() > 0);
                all.push(Rc::downgrade(&new));
            });
            new
        });
        let counts = Rc::new(RefCell::new(Counts::<T>::new(worker.peers())));
        if diagnoser.state.borrow_mut().add_timestamp(counts.clone()) {
            diagnoser.listen_to::<T, T>(registry, &counts, |time| (time, None));
            diagnoser.listen_to::<T, Product<T, u64>>(registry, &counts, |at| {
                (at.outer, Some(at.inner))
            });
            diagnoser.listen_to::<T, Product<T, u32>>(registry, &counts, |at| {
                (at.outer, Some(at.inner.into()))
            });
            diagnoser.listen_to::<T, Product<T, usize>>(registry, &counts, |at| {
                (at.outer, Some(at.inner as u64))
            });
            // A dataflow's event does not say its timestamp type. Its operators' summaries do, and
            // they are logged before it.
            let name = format!("timely/summary/{}", type_name::<T>());
            let summaries = listen(
                registry,
                &name,
                move |batch: &mut Batch<OperatesSummaryEvent<T::Summary>>| {
                    counts
                        .borrow_mut()
                        .built
                        .extend(batch.iter().flatten().map(|(_, event)| event.id));
                },
            );
            diagnoser.before_build.borrow_mut().push(Box::new(move || summaries.flush()));
        }
        Some(diagnoser)
    }

    fn register(registry: &mut Registry, worker_key: usize, state: State) -> Rc<Self> {
        let (state, flushes) = (Rc::new(RefCell::new(state)), Rc::new(Cell::new(0)));
        let listener = state.clone();
        let arrangements = listen(registry, "differential/arrange", move |batch| {
            for (_, event) in batch.iter().flatten() {
                listener.borrow_mut().take_arrangement(event);
            }
        });
        let shares = arrangements.clone();
        let before_build = Rc::new(RefCell::new(vec![Box::new(move || shares.flush()) as Flush]));
        let (listener, count, others) = (state.clone(), flushes.clone(), before_build.clone());
        let events = listen(registry, "timely", move |batch: &mut Batch<TimelyEvent>| {
            let Some(batch) = batch else { return count.set(count.get() + 1) };
            if matches!(batch.last(), Some((_, TimelyEvent::Operates(_)))) {
                for flush in others.borrow().iter() {
                    flush();
                }
            }
            listener.borrow_mut().take(batch);
        });
        let diagnoser = Rc::new(Self {
            worker_key,
            state,
            events,
            before_build,
            arrangements,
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

    /// Follows the scopes with timestamp `I`, which `split` takes to the dataflow's own and a round.
    fn listen_to<T: Timestamp, I: Timestamp>(
        &self,
        registry: &mut Registry,
        counts: &Rc<RefCell<Counts<T>>>,
        split: fn(I) -> (T, Option<u64>),
    ) {
        let name = type_name::<I>();
        let (sums, sent) = (counts.clone(), counts.clone());
        let has_had_events = Rc::new(Cell::new(false));
        let used = has_had_events.clone();
        let reachability = listen(
            registry,
            &format!("timely/reachability/{name}"),
            move |batch: &mut Batch<TrackerEvent<I>>| {
                if let Some(batch) = batch {
                    used.set(true);
                    sums.borrow_mut().take_all_workers(batch, split);
                }
            },
        );
        let progress = listen(
            registry,
            &format!("timely/progress/{name}"),
            move |batch: &mut Batch<TimelyProgressEvent<I>>| {
                if let Some(batch) = batch {
                    sent.borrow_mut().take_progress(batch, split);
                }
            },
        );
        let flush = move || {
            reachability.flush();
            progress.flush();
        };
        self.counts.borrow_mut().push(CountLoggers { has_had_events, flush: Box::new(flush) });
    }

    pub fn flush_events(&self) {
        self.events.flush();
    }

    fn end_step(&self, now: Duration, is_replaced: bool) {
        if self.state.borrow().is_due(now) {
            self.events.flush();
            self.arrangements.flush();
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
fn listen<E: Clone + 'static>(
    registry: &mut Registry,
    name: &str,
    mut action: impl FnMut(&mut Batch<E>) + 'static,
) -> Logger<Events<E>> {
    let theirs = registry.get::<Events<E>>(name);
    let action = move |_: &Duration, batch: &mut Batch<E>| {
        match (&theirs, &batch) {
            (Some(theirs), Some(batch)) => {
                theirs.log_many(batch.iter().map(|(_, event)| event.clone()))
            }
            (Some(theirs), None) => theirs.flush(),
            (None, _) => {}
        }
        action(batch);
    };
    registry.insert::<Events<E>, _>(name, action);
    registry
        .get(name)
        .unwrap_or_else(|| Logger::new(std::time::Instant::now(), Duration::ZERO, |_, _| {}))
}
