//! One worker's part in a timely export, shared by the host's handle, its operators and the diagnosis.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::td::Bincode;
use super::td::communication::{Pull, Push};
use crate::ledger::{COMPLETED, Population, Stage};
use crate::recorder::{Export, ExportSpec, Recorder};

type Notice = Bincode<u8>;

/// A channel between an export's workers, outside progress tracking. What is sent on it arrives
/// before any progress that its sender makes afterwards.
pub(super) struct Notices {
    pub outgoing: Box<dyn Push<Notice>>,
    pub incoming: Box<dyn Pull<Notice>>,
}

pub(super) struct Handle {
    pub id: Box<str>,
    export: RefCell<Option<Export>>,
    notices: Option<RefCell<Notices>>,
    pub is_transient: bool,
    /// This worker reports the frontier.
    pub is_speaker: bool,
    /// The address of the operator that observes each output.
    pub outputs: RefCell<Vec<Vec<usize>>>,
    /// How many outputs have yet to pass the as-of, and how many have yet to shut down.
    pub unpassed: Cell<usize>,
    pub running: Cell<usize>,
    /// An empty frontier is no hydration: a worker has let go of it, or what it reads was dropped.
    pub is_cut_off: Cell<bool>,
    /// It is cut off because what it reads was dropped or shut off, so no frontier is hydration.
    pub has_lost_import: Cell<bool>,
    /// An output passed the as-of only because it was cut off, so the export never hydrates.
    pub is_spoiled: Cell<bool>,
    /// Once the host has detached, this keeps the handle alive until its outputs shut down.
    pub itself: RefCell<Option<Rc<Self>>>,
}

impl Handle {
    pub fn install(
        recorder: &Recorder,
        spec: ExportSpec,
        dataflow: usize,
        notices: Option<Notices>,
    ) -> Rc<Self> {
        let (outputs, unpassed, running, is_cut_off, has_lost_import, is_spoiled, itself) =
            Default::default();
        let is_transient =
            spec.population.unwrap_or(Population::of(&spec.id)) == Population::Transient;
        let (id, export) = (spec.id.as_str().into(), recorder.install(spec, dataflow as u64));
        let (export, notices) = (RefCell::new(Some(export)), notices.map(RefCell::new));
        Rc::new(Self {
            id,
            export,
            notices,
            is_transient,
            is_speaker: recorder.is_speaker(),
            outputs,
            unpassed,
            running,
            is_cut_off,
            has_lost_import,
            is_spoiled,
            itself,
        })
    }

    /// Does nothing once the export is dropped.
    pub fn with<R>(&self, report: impl FnOnce(&mut Export) -> R) -> Option<R> {
        self.export.try_borrow_mut().ok()?.as_mut().map(report)
    }

    /// `None` once the export is dropped.
    pub fn has_reached(&self, stage: Stage) -> Option<bool> {
        self.with(|export| export.has_reached(stage))
    }

    pub fn is_cut_off(&self) -> bool {
        let has_notice = self
            .notices
            .as_ref()
            .is_some_and(|notices| notices.borrow_mut().incoming.pull().is_some());
        self.is_cut_off.set(self.is_cut_off.get() || has_notice);
        self.is_cut_off.get()
    }

    pub fn lose_import(&self) {
        self.is_cut_off.set(true);
        self.has_lost_import.set(true);
    }

    /// Reports `dropped`. What the host does next may empty the frontier on the other workers.
    pub fn release(&self, cause: Option<String>) {
        let Some(export) = self.export.take() else { return };
        let is_unwinding = std::thread::panicking();
        // After a panic the channels may be broken, and this worker sends no more progress.
        if let Some(notices) =
            self.notices.as_ref().filter(|_| !is_unwinding && !export.has_reached(Stage::Hydrated))
        {
            let pusher = &mut notices.borrow_mut().outgoing;
            pusher.send(0.into());
            pusher.done();
        }
        if let Some(cause) = cause.filter(|_| !is_unwinding) {
            export.drop_because(cause);
        }
    }

    /// Reports `dropped`, for a dataflow that has run to its end.
    pub fn complete(&self) {
        let is_hydrated = self.has_reached(Stage::Hydrated) == Some(true);
        self.release(Some(if is_hydrated { COMPLETED } else { "cut_off" }.into()));
    }
}
