//! Carries one worker's records to the ledger's thread, and turns them into events there.

use std::sync::{Arc, Mutex};
use std::thread::Thread;
use std::time::Instant;

use super::clock::Clock;
use super::export::ExportSpec;
use super::replica::RunSlot;
use crate::ledger::{Details, Event, Input, RunId, Stage};
use crate::sync::lock;

/// A queue this long wakes the ledger's thread, which otherwise looks by itself.
const WAKE_AT: usize = 8192;

/// A stage as the worker notes it: no text is copied and no time converted on the worker.
#[derive(Debug)]
pub(super) struct Record {
    /// Tells the worker's handles apart.
    pub handle: u64,
    pub stage: Stage,
    pub at: Instant,
    pub extra: Option<Box<Extra>>,
}

#[derive(Debug)]
pub(super) enum Extra {
    Install(ExportSpec, u64),
    Cause(String),
}

/// Only this worker and the ledger's thread take the lock, the latter just to swap two vectors.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Queue(Mutex<Vec<Record>>);

impl Queue {
    #[inline]
    pub fn push(&self, record: Record, reader: &Thread) {
        let mut records = lock(&self.0);
        records.push(record);
        if records.len() == WAKE_AT {
            drop(records);
            reader.unpark();
        }
    }
}

/// The reading end of a worker's queue.
#[derive(Debug)]
pub(super) struct Drain {
    queue: Arc<Queue>,
    pub run: Arc<RunSlot>,
    pub worker_id: u32,
    pub workers: u32,
    pub announced: bool,
    spare: Vec<Record>,
    /// The export and dataflow id of each handle that is not yet dropped.
    open: foldhash::HashMap<u64, (Arc<str>, u64)>,
}

impl Drain {
    pub fn new(queue: Arc<Queue>, run: Arc<RunSlot>, worker_id: u32, workers: u32) -> Self {
        let (spare, open) = Default::default();
        Self { queue, run, worker_id, workers, announced: false, spare, open }
    }

    /// Whether nothing can ever be pushed again.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.queue) == 1
    }

    /// Moves everything recorded so far to `out`.
    pub fn take(&mut self, run: &Arc<RunId>, clock: &Clock, out: &mut Vec<Input>) {
        let mut records = std::mem::take(&mut self.spare);
        std::mem::swap(&mut *lock(&self.queue.0), &mut records);
        // The buffer is reused while the worker is busy, and given back once it is idle.
        let keep = if records.is_empty() { 64 } else { 4 * WAKE_AT };
        out.extend(records.drain(..).filter_map(|r| self.event(r, run, clock)).map(Input::Event));
        records.shrink_to(keep);
        self.spare = records;
    }

    fn event(&mut self, record: Record, run: &Arc<RunId>, clock: &Clock) -> Option<Event> {
        let (mut name, mut population, mut details) = (None, None, None);
        match record.extra.map(|extra| *extra) {
            Some(Extra::Install(spec, dataflow_id)) => {
                details = spec.details();
                (name, population) = (spec.name.map(Arc::from), spec.population);
                self.open.insert(record.handle, (spec.id.into(), dataflow_id));
            }
            Some(Extra::Cause(cause)) => {
                details =
                    Some(Details::new(&[("cause".into(), cause.into())].into_iter().collect()));
            }
            None => {}
        }
        let (export_id, dataflow_id) = match record.stage {
            Stage::Dropped => self.open.remove(&record.handle)?,
            _ => self.open.get(&record.handle)?.clone(),
        };
        Some(Event {
            run: run.clone(),
            export_id,
            dataflow_id,
            worker_id: self.worker_id,
            stage: record.stage,
            occurred_at: clock.at(record.at),
            workers: Some(self.workers),
            name,
            population,
            details,
        })
    }
}
