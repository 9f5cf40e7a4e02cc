//! Tracks replicas and their runs, and loses a run that is replaced or falls silent.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::anomalies::AnomalyKind;
use super::input::Sender;
use super::progress::{Presence, WorkerStages};
use super::{Episode, Ledger, RunId, Stage, Timestamp, limits};

/// Whether a run's episodes can be live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Status {
    Live,
    /// Lost until each of its processes has sent its live state.
    Silent,
    /// Lost for good: replaced by a newer run, or retired.
    Over,
}

/// A process that sends heartbeats.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Process {
    heard_at: Timestamp,
    /// Whether it has sent its live state since it appeared or its run fell silent.
    synced: bool,
    /// The workers whose live state is arriving.
    syncing: Option<Vec<u16>>,
    shed: u64,
}

/// What the ledger knows of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub(super) id: Arc<RunId>,
    pub(super) status: Status,
    pub(super) workers: u32,
    pub(super) last_seen_at: Timestamp,
    /// How many of its episodes the ledger holds.
    pub(super) episodes: u64,
    /// The highest dataflow id and the latest time among its episodes that have left.
    pub(super) departed: Option<(u64, Timestamp)>,
    /// For each worker, the dataflow id up to which its live state was complete.
    pub(super) synced_through: BTreeMap<u16, u64>,
    in_process: bool,
    processes: BTreeMap<u32, Process>,
}

impl Run {
    /// The replica and the run's number.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Whether the run is the replica's newest, and has not fallen silent.
    pub fn is_live(&self) -> bool {
        self.status == Status::Live
    }

    /// How many workers it has, as far as the ledger knows.
    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// When the ledger last heard from it, on the ledger's clock.
    pub fn last_seen_at(&self) -> Timestamp {
        self.last_seen_at
    }

    /// Whether `episode`, from the same snapshot, is in the `mz_introspection` relations when
    /// they show this run.
    pub fn shows(&self, episode: &Episode) -> bool {
        self.is_live() && !episode.superseded && Arc::ptr_eq(&self.id, &episode.run)
    }

    pub(super) fn is_syncing(&self, worker: u16) -> bool {
        self.processes.values().flat_map(|p| &p.syncing).any(|workers| workers.contains(&worker))
    }
}

/// The runs of one replica that are live or still have episodes, oldest first. Never empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Replica {
    pub runs: Vec<Run>,
    /// The highest number and the latest time among its runs that are forgotten.
    pub forgotten: Option<(u64, Timestamp)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Replicas(pub BTreeMap<Arc<str>, Replica>);

impl Replicas {
    pub fn run(&mut self, id: &RunId) -> Option<&mut Run> {
        let runs = &mut self.0.get_mut(&*id.replica)?.runs;
        let index = runs.binary_search_by_key(&id.run, |run| run.id.run).ok()?;
        Some(&mut runs[index])
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.values().flat_map(|replica| &replica.runs)
    }

    /// Whether a run could be added without passing a limit.
    pub fn has_room_for(&self, id: &RunId) -> bool {
        (self.0.len() < limits::REPLICAS || self.0.contains_key(&id.replica))
            && id.replica.len() <= limits::ID_BYTES
            && i64::try_from(id.run).is_ok()
    }
}

impl Ledger {
    /// The run called `id`, added if new. A newer run loses the one before it.
    pub(super) fn open_run(&mut self, id: &RunId) -> Option<&mut Run> {
        if self.state.replicas.run(id).is_none() {
            if !self.state.replicas.has_room_for(id) {
                return None;
            }
            let runs = &mut self.state.replicas.0.entry(id.replica.clone()).or_default().runs;
            let index = runs.partition_point(|run| run.id.run < id.run);
            let newest = index == runs.len();
            let replaced = runs.last().filter(|_| newest).map(|run| run.id.clone());
            let run = Run {
                id: Arc::new(id.clone()),
                status: if newest { Status::Live } else { Status::Over },
                workers: 0,
                last_seen_at: self.state.now,
                episodes: 0,
                departed: None,
                synced_through: BTreeMap::new(),
                in_process: false,
                processes: BTreeMap::new(),
            };
            runs.insert(index, run);
            if let Some(replaced) = replaced {
                self.set_status(&replaced, Status::Over);
            }
        }
        self.state.replicas.run(id)
    }

    /// Ends the run's open episodes if it is lost, and reopens them if it is live again.
    pub(super) fn set_status(&mut self, id: &RunId, status: Status) {
        let Some(run) = self.state.replicas.run(id) else { return };
        let (id, lost) = (run.id.clone(), status != Status::Live);
        run.status = status;
        if lost {
            run.processes.values_mut().for_each(|process| process.synced = false);
        }
        for slot in self.store.of_run(&id) {
            let episode = self.store.pages.get(slot);
            if episode.end.is_some() != (lost || episode.is_closed()) {
                self.amend(slot, lost, |_| {});
            }
        }
        self.prune(&id.replica);
    }

    /// Remembers just enough of a departed episode to know a late resend of it.
    pub(super) fn forget(&mut self, episode: &Episode) {
        self.state.lineages.remove(episode);
        let Some(run) = self.state.replicas.run(&episode.run) else { return };
        run.episodes -= 1;
        run.departed = raise(run.departed, episode.dataflow_id(), episode.last_event_at());
        if run.episodes == 0 {
            self.prune(&episode.run.replica);
        }
    }

    /// Forgets the replica's lost runs that have no episodes, and then the replica if that was
    /// all. Its newest run stays while any other does, so that no older one can pass for live.
    fn prune(&mut self, name: &Arc<str>) {
        let replicas = &mut self.state.replicas.0;
        let Some(Replica { runs, forgotten }) = replicas.get_mut(name) else { return };
        let spent = |run: &Run| !run.is_live() && run.episodes == 0;
        if runs.iter().all(spent) {
            replicas.remove(name);
            self.state.summary.bound(|name| replicas.contains_key(name));
            return;
        }
        let older = ..runs.len() - 1;
        for run in runs.extract_if(older, |run| spent(run)) {
            let (_, at) = run.departed.unwrap_or((0, Timestamp::MIN));
            *forgotten = raise(*forgotten, run.id.run, at);
        }
    }

    pub(super) fn announce(&mut self, id: &RunId, workers: u32) {
        if let Some(run) = self.open_run(id) {
            run.in_process = true;
            run.workers = run.workers.max(workers.min(limits::WORKERS));
            self.prune(&id.replica);
        }
    }

    /// Notes that a process spoke. A replaced run's processes no longer matter.
    fn hear(&mut self, sender: &Sender) -> Option<(&mut Process, Status)> {
        let now = self.state.now;
        self.due = self.due.min(now.plus(self.state.settings.heartbeat_timeout()));
        if sender.process >= limits::WORKERS || self.open_run(&sender.run).is_none() {
            let example = format!("process {} of {:.256}", sender.process, sender.run.replica);
            self.state.anomalies.note(AnomalyKind::OverLimit, 1, now, example);
            return None;
        }
        if self.state.replicas.run(&sender.run)?.status == Status::Over {
            self.prune(&sender.run.replica);
        }
        let run = self.state.replicas.run(&sender.run)?;
        run.last_seen_at = now;
        let process = run.processes.entry(sender.process).or_default();
        process.heard_at = now;
        Some((process, run.status))
    }

    /// Says whether the ledger wants the sender's live state.
    pub(super) fn heartbeat(&mut self, sender: &Sender, workers: Option<u32>, shed: u64) -> bool {
        let Some((process, status)) = self.hear(sender) else { return false };
        let wanted = !process.synced && process.syncing.is_none() && status != Status::Over;
        let newly_shed = shed.saturating_sub(process.shed);
        process.shed += newly_shed;
        if newly_shed > 0 {
            let example =
                format!("process {} of {} shed {shed}", sender.process, sender.run.replica);
            self.state.anomalies.note(AnomalyKind::Shed, newly_shed, self.state.now, example);
        }
        if let Some(run) = self.state.replicas.run(&sender.run) {
            run.workers = run.workers.max(workers.unwrap_or(0).min(limits::WORKERS));
        }
        wanted
    }

    pub(super) fn sync_begin(&mut self, sender: &Sender, worker_ids: &[u32]) {
        let Some((process, _)) = self.hear(sender) else { return };
        let ids = worker_ids.iter().filter(|id| **id < limits::WORKERS);
        let mut ids: Vec<_> = ids.map(|id| *id as u16).collect();
        ids.sort_unstable();
        ids.dedup();
        process.syncing = Some(ids.clone());
        self.mark(&sender.run, &ids, Presence::Doubted, |_, worker| worker.has(Stage::Installed));
    }

    pub(super) fn sync_end(&mut self, sender: &Sender, through: Option<u64>) {
        let Some((process, status)) = self.hear(sender) else { return };
        let Some(ids) = process.syncing.take() else { return };
        process.synced = true;
        self.mark(&sender.run, &ids, Presence::Gone, |episode, worker| {
            let skipped = !worker.has(Stage::Installed)
                && Some(episode.dataflow_id()) <= through
                && Some(worker.id) < episode.declared();
            skipped || worker.presence == Presence::Doubted
        });
        let timeout = self.state.settings.heartbeat_timeout();
        let Some(run) = self.state.replicas.run(&sender.run) else { return };
        run.synced_through.extend(through.iter().flat_map(|df| ids.iter().map(|id| (*id, *df))));
        let is_back = |p: &Process| p.synced && self.state.now < p.heard_at.plus(timeout);
        if status == Status::Silent && run.processes.values().all(is_back) {
            self.set_status(&sender.run, Status::Live);
            self.due = self.state.now;
        } else if status == Status::Silent {
            // One that synced and fell silent again must sync again, or nothing would revive the
            // run.
            let stale =
                run.processes.values_mut().filter(|p| p.heard_at.plus(timeout) <= self.state.now);
            stale.for_each(|process| process.synced = false);
        }
    }

    /// Sets the presence of those of the given workers that are open and `chosen`.
    fn mark(
        &mut self,
        id: &RunId,
        workers: &[u16],
        presence: Presence,
        chosen: impl Fn(&Episode, &WorkerStages) -> bool,
    ) {
        let Some(run) = self.state.replicas.run(id) else { return };
        let (id, lost) = (run.id.clone(), !run.is_live());
        for slot in self.store.of_run(&id) {
            for worker in workers {
                let episode = self.store.pages.get(slot);
                if episode.is_closed() {
                    break;
                }
                let old = episode.worker(*worker);
                if !old.is_closed() && chosen(episode, &old) {
                    self.amend(slot, lost, |episode| episode.update(&old, old.with(presence)));
                }
            }
        }
    }

    /// Restarts every process's silence, and after a restart loses the runs that died with us.
    pub(super) fn excuse_silence(&mut self, now: Timestamp, restarted: bool) {
        let mut gone = Vec::new();
        for run in self.state.replicas.0.values_mut().flat_map(|replica| &mut replica.runs) {
            if run.is_live() {
                run.processes.values_mut().for_each(|p| p.heard_at = p.heard_at.max(now));
            }
            gone.extend((restarted && run.in_process && run.is_live()).then(|| run.id.clone()));
        }
        self.advance(now);
        gone.iter().for_each(|id| self.set_status(id, Status::Over));
    }

    /// The live run that will be the next to fall silent, and when.
    pub(super) fn next_silence(&self) -> Option<(Timestamp, Arc<RunId>)> {
        let timeout = self.state.settings.heartbeat_timeout();
        let live = self.state.replicas.runs().filter(|run| run.is_live());
        let heard = live.flat_map(|run| run.processes.values().map(|p| (p.heard_at, &run.id)));
        heard.min().map(|(at, id)| (at.plus(timeout), id.clone()))
    }
}

fn raise(highest: Option<(u64, Timestamp)>, id: u64, at: Timestamp) -> Option<(u64, Timestamp)> {
    Some(highest.map_or((id, at), |highest| (highest.0.max(id), highest.1.max(at))))
}
