//! Keeps a worker's operators where the thread that looks at a silent worker can find them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::ledger::Whereabouts;
use crate::recorder::Recorder;
use crate::sync::lock;
use crate::timely::diagnose::directory::Directory;
use crate::timely::diagnose::plan::Plan;
use crate::timely::process::{Holdings, Site, Sites, WorkerThread, is_tracking, name_later};
use crate::timely::td::worker::Worker;

#[derive(Default)]
struct Shared {
    /// By their dataflow's id.
    directories: Mutex<BTreeMap<usize, Arc<Directory>>>,
    /// Another worker runs on the same thread, and an operator's id does not say whose it is.
    shares_thread: AtomicBool,
}

impl Shared {
    fn describe(&self, operator: usize) -> Option<Whereabouts> {
        let directory = lock(&self.directories).range(..=operator).next_back()?.1.clone();
        directory.describe(operator).filter(|_| !self.shares_thread.load(Relaxed))
    }
}

pub(super) struct Operators {
    shared: Arc<Shared>,
    sites: Option<Rc<Sites>>,
    /// What its arrangements' records point to can be followed.
    may_survey: bool,
}

impl Operators {
    pub fn new(recorder: &Recorder, worker: &Worker) -> Self {
        let shared = Arc::new(Shared::default());
        if recorder.looks_at_workers() {
            let theirs = shared.clone();
            let thread = WorkerThread::new(Box::new(move |operator| theirs.describe(operator)));
            let _ = recorder.vitals().examiner.set(Arc::new(thread));
        }
        let may_survey = cfg!(target_os = "linux") && is_tracking() && recorder.looks_at_workers();
        Self { shared, sites: Sites::of(worker), may_survey }
    }

    pub fn share_thread(&self) {
        self.shared.shares_thread.store(true, Relaxed);
    }

    /// Where each of a new dataflow's operators was built; nothing without `Tracking`.
    pub fn claim_sites(&self, plan: &Plan) -> Vec<Option<Arc<Site>>> {
        let ids = || Vec::from_iter(plan.operators.iter().map(|operator| operator.id));
        self.sites.as_ref().map(|sites| sites.claim(&ids())).unwrap_or_default()
    }

    /// Starts to count each one's bytes; nothing if they cannot be known.
    pub fn count_bytes(&self, plan: &Plan) -> Vec<Holdings> {
        let is_surveyed = self.may_survey && plan.may_have_pointers();
        let operators = plan.operators.iter().filter(|_| !self.shared.shares_thread.load(Relaxed));
        operators.map_while(|operator| Holdings::of(operator.id, is_surveyed)).collect()
    }

    pub fn insert(&self, dataflow: usize, directory: Arc<Directory>) {
        name_later(directory.sites.iter().flatten());
        lock(&self.shared.directories).insert(dataflow, directory);
    }

    pub fn remove(&self, dataflow: usize) {
        let _directory = lock(&self.shared.directories).remove(&dataflow);
    }
}
