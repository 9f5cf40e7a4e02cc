//! Carries one worker's records to the ledger's thread, in bounded memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Instant;

use super::gauge::{Gauge, Instants};
use super::places::Annotator;
use super::spec::ExportSpec;
use super::usage::counters::Counters;
use super::watchdog::Vitals;
use crate::ledger::{Observation, Stage};
use crate::sync::lock;

/// A queue this long wakes the ledger's thread, which otherwise looks by itself.
const WAKE_AT: usize = 8192;
/// A queue this long takes no more exports, and so only a few more records for each that it has.
const FULL: usize = 1 << 18;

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
    Details(serde_json::Map<String, serde_json::Value>),
    /// With any of these, the record is no stage.
    Observation(Box<Observation>, Instants, Option<Arc<dyn Annotator>>),
    #[cfg_attr(not(feature = "timely-adapter"), allow(dead_code))]
    Gauge(Arc<dyn Gauge>),
    #[cfg_attr(not(feature = "timely-adapter"), allow(dead_code))]
    Counters {
        counters: Arc<dyn Counters>,
        is_transient: bool,
    },
}

/// Only this worker and the ledger's thread take the lock, the latter just to swap two vectors.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Queue {
    records: Mutex<Vec<Record>>,
    /// Exports that were turned away.
    pub refused: AtomicU64,
    /// Set once the worker is diagnosed.
    pub vitals: OnceLock<Arc<Vitals>>,
}

impl Queue {
    /// Says whether it was taken. A later stage always is.
    #[inline]
    pub fn push(&self, record: Record, reader: &Thread) -> bool {
        let mut records = lock(&self.records);
        if records.len() >= FULL {
            match record.extra.as_deref() {
                Some(Extra::Install(..)) => {
                    self.refused.fetch_add(1, Relaxed);
                    return false;
                }
                Some(Extra::Observation(..) | Extra::Counters { .. }) => return false,
                _ => {}
            }
        }
        records.push(record);
        if records.len() == WAKE_AT {
            drop(records);
            reader.unpark();
        }
        true
    }

    /// Exchanges what it holds for `empty`, which is reused while the worker is busy, and given
    /// back once it is idle.
    pub fn take(&self, mut empty: Vec<Record>) -> Vec<Record> {
        empty.shrink_to(4 * WAKE_AT);
        std::mem::swap(&mut *lock(&self.records), &mut empty);
        if empty.is_empty() {
            empty.shrink_to(64);
        }
        empty
    }
}
