//! The handle through which one worker reports the stages of one export.

use std::time::Instant;

use serde_json::{Map, Value};

use super::Recorder;
use super::queue::{Extra, Record};
use crate::ledger::{Details, Population, Stage};

/// What an export is installed with. A bare id converts into one.
///
/// ```
/// use hydralog::ExportSpec;
///
/// let spec = ExportSpec::new("u7").name("daily_totals").sink().detail("owner", "billing");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ExportSpec {
    pub(super) id: String,
    pub(super) name: Option<String>,
    pub(super) population: Option<Population>,
    pub(super) suspended: bool,
    as_of: Option<String>,
    sink: bool,
    details: Map<String, Value>,
}

impl ExportSpec {
    /// An export with this id, which a later export may reuse.
    pub fn new(id: impl Into<String>) -> Self {
        let (name, population, as_of, details) = Default::default();
        Self { id: id.into(), name, population, suspended: false, as_of, sink: false, details }
    }

    /// Gives it a name for people.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Puts it in `population`, whatever its id suggests.
    pub fn population(mut self, population: Population) -> Self {
        self.population = Some(population);
        self
    }

    /// Sets the `as_of` detail. The timely adapter does this by itself.
    pub fn as_of(mut self, as_of: impl Into<String>) -> Self {
        self.as_of = Some(as_of.into());
        self
    }

    /// Says that it will write its output, so that waiting for `written` waits for it.
    pub fn sink(mut self) -> Self {
        self.sink = true;
        self
    }

    /// Says that the host holds the dataflow back and reports `started` itself, so the timely
    /// adapter does not take its first scheduling for its start.
    pub fn suspended(mut self) -> Self {
        self.suspended = true;
        self
    }

    /// Adds a member to the `details` of all the episode's rows.
    pub fn detail(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.details.insert(key.into(), value.into());
        self
    }

    pub(super) fn details(&self) -> Option<Details> {
        let mut details = self.details.clone();
        details.extend(self.as_of.as_deref().map(|as_of| ("as_of".into(), as_of.into())));
        details.extend(self.sink.then(|| ("sink".into(), true.into())));
        (!details.is_empty()).then(|| Details::new(&details))
    }
}

impl From<&str> for ExportSpec {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<&String> for ExportSpec {
    fn from(id: &String) -> Self {
        Self::new(id)
    }
}

impl From<String> for ExportSpec {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}

/// One worker's part in an export's episode. Reports `dropped` when it goes out of scope, also
/// while a panic unwinds.
///
/// No method waits or panics, and calls may come in any order and any number of times: a stage
/// is reported once, and a write stage that is not yet due is held back until it is.
#[derive(Debug)]
#[must_use = "dropping the handle reports the export as dropped"]
pub struct Export {
    pub(super) recorder: Recorder,
    handle: u64,
    /// The stages reported.
    reported: u8,
    blocked: bool,
    wrote: bool,
}

impl Export {
    pub(super) fn install(recorder: Recorder, spec: ExportSpec, dataflow_id: u64) -> Self {
        let handle = recorder.next_handle();
        let mut export = Self { recorder, handle, reported: 0, blocked: false, wrote: false };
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
        if !self.has_reached(stage) {
            self.reported |= stage.bit();
            self.recorder.push(Record { handle: self.handle, stage, at: Instant::now(), extra });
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

    /// Drops the handle, with `cause` in the details of the `dropped` row.
    pub fn drop_because(mut self, cause: impl Into<String>) {
        self.report(Stage::Dropped, Some(Box::new(Extra::Cause(cause.into()))));
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if !self.has_reached(Stage::Dropped) {
            let cause = std::thread::panicking().then(|| Box::new(Extra::Cause("panic".into())));
            self.report(Stage::Dropped, cause);
        }
    }
}
