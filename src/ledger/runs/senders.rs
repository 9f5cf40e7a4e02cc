//! Takes what a process says of itself: heartbeats, its live state, and goodbye.

use std::time::Duration;

use super::run::{Process, Run, Status};
use crate::ledger::episodes::stage_times::{Presence, WorkerStages};
use crate::ledger::intake::anomalies::AnomalyKind;
use crate::ledger::intake::input::{Heartbeat, Sender};
use crate::ledger::{EndedBy, Episode, Ledger, Limit, Receipt, RunId, Stage, Timestamp, limits};

/// For this long after its successor appears, a run's last requests may still be arriving.
const HANDOVER: Duration = Duration::from_secs(1);

impl Ledger {
    /// Notes that a process spoke.
    fn hear(&mut self, sender: &Sender) -> Option<&mut Process> {
        let now = self.state.now;
        self.due = self.due.min(now.plus(self.state.settings.heartbeat_timeout()));
        if sender.process >= limits::WORKERS || self.open_run(&sender.run).is_none() {
            let (replica, limit) = (&sender.run.replica, self.limit_on(sender));
            let example = format!("process {} of {replica:.256}: {limit}", sender.process);
            self.state.anomalies.note(AnomalyKind::OverLimit, 1, now, example);
            return None;
        }
        let run = self.state.replicas.run(&sender.run)?;
        run.last_seen_at = now;
        let process = run.processes.entry(sender.process).or_default();
        (process.heard_at, process.spoke_at) = (now, now);
        Some(process)
    }

    /// The limit that keeps a process from being heard.
    fn limit_on(&self, sender: &Sender) -> Limit {
        self.state.replicas.check_room(&sender.run).err().unwrap_or(Limit::Workers)
    }

    pub(in crate::ledger) fn heartbeat(&mut self, heartbeat: &Heartbeat) -> Receipt {
        let Heartbeat { sender, workers, shed, sent_at, has_backlog } = heartbeat;
        let mut receipt = Receipt::default();
        let Some(process) = self.hear(sender) else {
            receipt.limits.insert(self.limit_on(sender));
            return receipt;
        };
        // A request that was overtaken may install what later live state has already left out.
        if process.has_overtaken(*sent_at) {
            (process.synced, process.syncing) = (false, None);
        } else {
            process.has_backlog = *has_backlog;
        }
        let is_restarted = process.said_goodbye && *sent_at > process.alive_until;
        process.said_goodbye &= !is_restarted;
        let is_unsynced = !process.synced && process.syncing.is_none();
        let newly_shed = shed.saturating_sub(process.shed);
        process.shed += newly_shed;
        if newly_shed > 0 {
            let example =
                format!("process {} of {} shed {shed}", sender.process, sender.run.replica);
            self.state.anomalies.note(AnomalyKind::Shed, newly_shed, self.state.now, example);
        }
        self.compare_clocks(sender, *sent_at);
        if let Some(run) = self.state.replicas.run(&sender.run).filter(|_| is_restarted) {
            run.ended_by = run.ended_by.and(Some(EndedBy::Silence));
        }
        self.reinstate(&sender.run);
        receipt.name_clash = self.check_name(&sender.run, self.state.now);
        if let Some(run) = self.state.replicas.run(&sender.run) {
            run.workers = run.workers.max(workers.unwrap_or(0).min(limits::WORKERS));
            receipt.resync = is_unsynced && run.status != Status::Over;
        }
        receipt
    }

    /// A run ends as soon as all its processes have said goodbye.
    pub(in crate::ledger) fn goodbye(&mut self, sender: &Sender) {
        let Some(process) = self.hear(sender) else { return };
        process.said_goodbye = true;
        if self.state.replicas.get(&sender.run).is_some_and(Run::has_said_goodbye) {
            self.retire(&sender.run);
        }
    }

    /// Lets a replaced run that still speaks send its live state, once nothing is left of newer
    /// ones. A start with a clock that was ahead would otherwise outrank every later start.
    fn reinstate(&mut self, id: &RunId) {
        let Some(replica) = self.state.replicas.0.get_mut(&id.replica) else { return };
        let after = replica.runs.partition_point(|run| run.id.run <= id.run);
        let Some(run) = after.checked_sub(1).map(|at| &replica.runs[at]) else { return };
        let is_replaced = run.status == Status::Over && run.ended_by != Some(EndedBy::Exit);
        let quiet_since = self.state.now.minus(self.state.settings.heartbeat_timeout());
        let is_gone = |run: &Run| {
            run.holds_nothing() && (run.has_said_goodbye() || run.last_seen_at <= quiet_since)
        };
        if !is_replaced || run.in_process {
            return;
        }
        if replica.runs.range(after..).chain(self.past.runs_after(id)).all(is_gone) {
            replica.runs[after - 1].status = Status::Silent;
            let newer = replica.runs.split_off(after);
            return self.remember_runs(newer);
        }
        let newest = self.state.replicas.newest(&id.replica).filter(|run| self.is_only_kept(run));
        if let Some(newest) = newest.map(|run| run.id.clone()).filter(|newest| **newest != *id) {
            self.dismiss(&newest);
        }
    }

    /// Says whether the run, which was active at `at`, shares its replica's name with another
    /// program: an older run is at work beside a live one.
    pub(crate) fn check_name(&mut self, id: &RunId, at: Timestamp) -> bool {
        let (now, timeout) = (self.state.now, self.state.settings.heartbeat_timeout());
        let Some(replica) = self.state.replicas.0.get_mut(&id.replica) else { return false };
        let index = replica.runs.binary_search_by_key(&id.run, |run| run.id.run);
        let mut runs = replica.runs.iter_mut();
        let Some(newest) = runs.next_back() else { return false };
        let Some(run) = index.ok().and_then(|index| runs.nth(index)) else {
            return newest.clashed_at.is_some_and(|at| now < at.plus(timeout));
        };
        let is_beside = newest.first_seen_at.is_some_and(|since| since.plus(HANDOVER) < at);
        if !is_beside || !newest.is_live() || run.ended_by == Some(EndedBy::Exit) {
            return false;
        }
        newest.clashed_at = Some(now);
        if run.clashed_at.replace(now).is_none() {
            let example = format!(
                "runs {} and {} of the replica \"{}\" report at the same time, and the older reads \
                 as lost; if they are different programs, give each its own name with \
                 Builder::replica or the field replica",
                id.run, newest.id.run, id.replica
            );
            self.state.anomalies.note(AnomalyKind::NameClash, 1, now, example);
        }
        true
    }

    pub(in crate::ledger) fn sync_begin(
        &mut self,
        sender: &Sender,
        worker_ids: &[u32],
        id: Option<u64>,
    ) {
        let Some(process) = self.hear(sender) else { return };
        // A copy that comes late would end whatever has been installed since.
        if id.is_some() && id <= process.sync_id {
            return;
        }
        let ids = worker_ids.iter().filter(|id| **id < limits::WORKERS);
        let mut ids: Vec<_> = ids.map(|id| *id as u16).collect();
        ids.sort_unstable();
        ids.dedup();
        (process.syncing, process.sync_id) = (Some(ids.clone()), id.or(process.sync_id));
        self.recall_open(&sender.run, None);
        self.mark(&sender.run, &ids, Presence::AwaitingResync, |_, worker| {
            worker.has(Stage::Installed)
        });
    }

    pub(in crate::ledger) fn sync_end(
        &mut self,
        sender: &Sender,
        through: Option<u64>,
        id: Option<u64>,
    ) {
        let Some(process) = self.hear(sender) else { return };
        let is_current = id.is_none() || id == process.sync_id;
        let Some(ids) = process.syncing.take_if(|_| is_current) else { return };
        process.synced = true;
        self.recall_open(&sender.run, None);
        self.mark(&sender.run, &ids, Presence::Gone, |episode, worker| {
            let skipped = !worker.has(Stage::Installed)
                && Some(episode.dataflow_id()) <= through
                && Some(worker.id) < episode.declared();
            skipped || worker.presence == Presence::AwaitingResync
        });
        let (now, timeout) = (self.state.now, self.state.settings.heartbeat_timeout());
        let Some(run) = self.state.replicas.run(&sender.run) else { return };
        run.synced_through.extend(through.iter().flat_map(|df| ids.iter().map(|id| (*id, *df))));
        if run.status != Status::Silent {
            return;
        }
        // One that synced and fell silent again must sync again, or nothing would revive the run.
        for process in run.processes.values_mut() {
            process.synced &= now < process.heard_at.plus(timeout);
        }
        if run.processes.values().all(|process| process.synced) {
            let heard_at = run.processes.values().map(|process| process.heard_at).min();
            self.due = self.due.min(heard_at.map_or(now, |at| at.plus(timeout)));
            self.change_status(&sender.run, |run| {
                (run.status, run.ended_by) = (Status::Live, None)
            });
        }
    }

    /// Sets the presence of those of `workers`, given in order, that are open and `chosen`.
    fn mark(
        &mut self,
        id: &RunId,
        workers: &[u16],
        presence: Presence,
        chosen: impl Fn(&Episode, &WorkerStages) -> bool,
    ) {
        let Some(run) = self.state.replicas.run(id) else { return };
        let (id, lost) = (run.id.clone(), !run.is_live());
        for slot in self.store.open_of_run(&id) {
            let episode = self.store.pages.get(slot);
            let is_chosen = |old: &WorkerStages| !old.is_closed() && chosen(episode, old);
            let all = Vec::from_iter(episode.workers_among(workers).filter(is_chosen));
            if !all.is_empty() {
                self.amend(slot, lost, |episode| {
                    for old in &all {
                        episode.update(old, old.with(presence));
                    }
                });
                self.release_if_closed(slot);
            }
        }
    }
}
