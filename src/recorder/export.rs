//! The handle through which one worker reports the stages of one export.

use std::sync::Arc;
use std::time::Instant;

use super::Recorder;
use super::gauge::Instants;
use super::places::Annotator;
use super::queue::{Extra, Record};
use super::spec::ExportSpec;
use crate::ledger::{Observation, Stage};

/// One worker's part in an export's episode. Reports `dropped` when it goes out of scope, also
/// while a panic unwinds, and then with the panic's message and place.
///
/// The process may not outlive a panic, so that drop waits up to two seconds to be delivered.
/// Otherwise no method waits or panics, and calls may come in any order and any number of times: a stage
/// is reported once, and a write stage that is not yet due is held back until it is.
#[derive(Debug)]
#[must_use = "dropping the handle reports the export as dropped"]
pub struct Export {
    pub(crate) recorder: Recorder,
    handle: u64,
    /// The stages reported.
    reported: u8,
    /// The worker's queue was full, so nothing of it is sent.
    is_refused: bool,
    blocked: bool,
    wrote: bool,
}

impl Export {
    pub(super) fn install(recorder: Recorder, spec: ExportSpec, dataflow_id: u64) -> Self {
        let handle = recorder.next_handle();
        let mut export =
            Self { recorder, handle, reported: 0, is_refused: false, blocked: false, wrote: false };
        export.report(Stage::Installed, Some(Box::new(Extra::Install(spec, dataflow_id))));
        export
    }

    /// Whether `stage` has been reported on this worker.
    #[inline]
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.reported & stage.bit() != 0
    }

    #[inline]
    fn report(&mut self, stage: Stage, extra: Option<Box<Extra>>) {
        self.report_at(stage, Instant::now, extra);
    }

    #[inline]
    fn report_at(&mut self, stage: Stage, at: impl FnOnce() -> Instant, extra: Option<Box<Extra>>) {
        if !self.has_reached(stage) {
            self.reported |= stage.bit();
            let record = Record { handle: self.handle, stage, at: at(), extra };
            self.is_refused = self.is_refused || !self.recorder.push(record);
        }
    }

    /// The dataflow may compute.
    #[inline]
    pub fn started(&mut self) {
        self.report(Stage::Started, None);
    }

    /// Its frontier has passed its as-of. Without [`Self::started`], it started when installed.
    #[inline]
    pub fn hydrated(&mut self) {
        self.reported |= Stage::Started.bit();
        self.report(Stage::Hydrated, None);
        if self.blocked || self.wrote {
            self.report_writes();
        }
    }

    /// Its frontier passed `as_of`, which the host did not give, at `at`.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn hydrated_past(&mut self, as_of: &str, at: Instant) {
        let details = [("inferred_as_of".into(), as_of.into())].into_iter().collect();
        self.report_at(Stage::Hydrated, || at, Some(Box::new(Extra::Details(details))));
    }

    /// Gives up the handle, and leaves the export live until recording stops.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn leave_open(mut self) {
        self.reported |= Stage::Dropped.bit();
    }

    /// The sink is not allowed its first write. Call it on the one worker that owns the sink.
    pub fn write_blocked(&mut self) {
        self.blocked = true;
        self.report_writes();
    }

    /// The sink may write. A block lifted before hydration is never reported.
    pub fn write_unblocked(&mut self) {
        self.blocked = false;
        self.report_writes();
    }

    /// The sink's output is stored up to the as-of.
    pub fn written(&mut self) {
        self.wrote = true;
        self.report_writes();
    }

    fn report_writes(&mut self) {
        if !self.has_reached(Stage::Hydrated) || self.has_reached(Stage::Written) {
            return;
        }
        if self.blocked {
            return self.report(Stage::WriteBlocked, None);
        }
        if self.has_reached(Stage::WriteBlocked) {
            self.report(Stage::WriteUnblocked, None);
        }
        if self.wrote {
            self.report(Stage::Written, None);
        }
    }

    /// Says what holds the export back on this worker, what it has cost, or where its frontier is.
    /// Call it as often as is convenient: only changes are sent, and at most once in
    /// `introspection_interval`.
    pub fn observe(&mut self, observation: Observation) {
        self.observe_with(observation, Instants::default(), None);
    }

    pub(crate) fn observe_with(
        &mut self,
        observation: Observation,
        instants: Instants,
        annotator: Option<Arc<dyn Annotator>>,
    ) {
        self.send(Extra::Observation(Box::new(observation), instants, annotator));
    }

    /// Has the ledger's thread read the export's frontier from `gauge`.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn follow(&mut self, gauge: Arc<dyn super::Gauge>) {
        self.send(Extra::Gauge(gauge));
    }

    /// Has the ledger's thread read what the export's dataflow does and holds from `counters`.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn count_with(&mut self, counters: Arc<dyn super::Counters>, is_transient: bool) {
        self.send(Extra::Counters { counters, is_transient });
    }

    fn send(&mut self, extra: Extra) {
        let (handle, extra) = (self.handle, Some(Box::new(extra)));
        self.recorder.push(Record { handle, stage: Stage::Started, at: Instant::now(), extra });
    }

    /// Drops the handle, with `cause` in the details of the `dropped` row.
    pub fn drop_because(mut self, cause: impl Into<String>) {
        let details = [("cause".into(), cause.into().into())].into_iter().collect();
        self.report(Stage::Dropped, Some(Box::new(Extra::Details(details))));
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if self.has_reached(Stage::Dropped) || !std::thread::panicking() {
            return self.report(Stage::Dropped, None);
        }
        self.report(Stage::Dropped, Some(Box::new(Extra::Details(super::panic::details()))));
        if let Some(deadline) = super::panic::deadline() {
            self.recorder.hydralog().deliver(deadline);
        }
    }
}

impl Recorder {
    /// Reports `installed`, and gives the handle for the later stages.
    ///
    /// Every worker must give the same `dataflow_id`, and a larger one each time it reuses an id.
    pub fn install(&self, export: impl Into<ExportSpec>, dataflow_id: u64) -> Export {
        self.note_installed(dataflow_id);
        Export::install(self.clone(), export.into(), dataflow_id)
    }
}
