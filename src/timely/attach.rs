//! Gives a timely worker its recorder, and has the processes of a cluster agree on their run.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::td::dataflow::operators::vec::Broadcast;
use super::td::dataflow::operators::{Inspect, ToStream};
use super::td::worker::Worker;

use crate::ledger::RunId;
use crate::recorder::{Hydralog, Recorder, Replica, WorkerIdentity};
use crate::sync::lock;

/// How long `attach` waits to hear the run's number from worker 0.
const AGREEMENT_WAIT: Duration = Duration::from_secs(2);

/// The name of the dataflow that `attach` adds.
pub(super) const OWN_DATAFLOW: &str = "hydralog: agree on the run";

thread_local! {
    /// How many dataflows `attach` has added to this thread's worker.
    pub(super) static OWN_DATAFLOWS: Cell<usize> = const { Cell::new(0) };
}

impl Hydralog {
    /// The recorder for a timely worker, in the host's own replica.
    ///
    /// Call it on every worker, before building dataflows. Each `timely::execute` is a new run.
    pub fn attach(&self, worker: &mut Worker) -> Recorder {
        let identity = WorkerIdentity {
            thread: std::thread::current().id(),
            timer: worker.timer(),
            peers: worker.peers(),
        };
        let run = {
            let (mut attached, mut run) = (lock(&self.0.attached), lock(&self.0.run));
            // The first worker of a larger `execute` may have an index that the last one lacked.
            let is_resized =
                attached.values().next().is_some_and(|any| any.peers != identity.peers);
            if is_resized
                || attached.get(&worker.index()).is_some_and(|earlier| *earlier != identity)
            {
                attached.clear();
                *run = run.next();
            }
            attached.insert(worker.index(), identity);
            run.clone()
        };
        Replica { hydralog: self.clone(), run }.attach(worker)
    }
}

impl Replica {
    /// The recorder for a timely worker of this replica. Call it on every worker.
    ///
    /// The workers may be in several processes, so worker 0 tells the rest the run's number, through
    /// a short dataflow. If events leave this process, this waits up to two seconds for that.
    pub fn attach(&self, worker: &mut Worker) -> Recorder {
        let (index, peers) = (worker.index() as u32, worker.peers() as u32);
        lock(&self.run.local_workers).attach(index, peers);
        // `execute_directly` runs on its caller's thread, which reads the events afterwards.
        if std::thread::current().name().is_some_and(|name| name.starts_with("timely:work")) {
            crate::recorder::mark_worker_thread();
        }
        if peers == 1 {
            return self.recorder(index, peers);
        }
        OWN_DATAFLOWS.set(OWN_DATAFLOWS.get() + 1);
        let (slot, proposal) = (self.run.clone(), (index == 0).then(|| self.run.fix_number().run));
        let heard = Rc::new(Cell::new(false));
        let hear = heard.clone();
        worker.dataflow_named::<(), _, _>(OWN_DATAFLOW, |scope| {
            proposal.to_stream(scope).container::<Vec<u64>>().broadcast().inspect(move |run| {
                let _ = slot.agreed.set(Arc::new(RunId::new(&slot.proposal.replica, *run)));
                hear.set(true);
            });
        });
        if !self.hydralog.has_destinations() {
            return self.recorder(index, peers);
        }
        let deadline = Instant::now() + AGREEMENT_WAIT;
        while !heard.get() && Instant::now() < deadline {
            worker.step_or_park(Some(Duration::from_millis(10)));
        }
        self.recorder_awaiting_number(index, peers)
    }
}
