//! Opens runs, ends one that exits, is replaced or falls silent, and lets go of those that hold
//! nothing.

use std::sync::Arc;

use super::roster::Kept;
use super::run::{Replica, Run, Status, raise};
use crate::ledger::episodes::additions::Loss;
use crate::ledger::{EndedBy, Ledger, Population, RunId, Timestamp, limits};

impl Ledger {
    /// The run called `id`, brought back or added if it is not held. A newer run ends the one
    /// before it.
    pub(in crate::ledger) fn open_run(&mut self, id: &RunId) -> Option<&mut Run> {
        if self.state.replicas.get(id).is_none() {
            self.make_room_for(id);
            self.state.replicas.check_room(id).ok()?;
            self.add_run(id);
        }
        self.state.replicas.run(id)
    }

    fn add_run(&mut self, id: &RunId) {
        let now = self.state.now;
        let remembered = self.past.take_run(id);
        // One that has only been refused is remembered too.
        let is_new = remembered.as_ref().is_none_or(|run| {
            run.is_live() && run.workers == 0 && run.processes.is_empty() && run.program().is_none()
        });
        let mut run = remembered.unwrap_or_else(|| Run::new(id, now));
        run.bring_down_to(now);
        run.last_seen_at = now;
        if let Some(before) = self.past.run_before(id) {
            replace(before);
        }
        let runs = &mut self.state.replicas.0.entry(id.replica.clone()).or_default().runs;
        let index = runs.partition_point(|run| run.id.run < id.run);
        let replaced = runs.back().filter(|_| index == runs.len()).map(|run| run.id.clone());
        if index < runs.len() {
            replace(&mut run);
        }
        self.to_prune.push(run.id.clone());
        runs.insert(index, run);
        self.state.replicas.count(id, |tally| tally.runs_begun += u64::from(is_new));
        if let Some(replaced) = replaced {
            self.change_status(&replaced, replace);
            self.review_kept(&replaced);
            if is_new {
                self.hand_on_roster(&replaced, id);
            }
        }
    }

    /// A run that was retired leaves its successor owing nothing.
    fn hand_on_roster(&mut self, from: &RunId, to: &RunId) -> Option<()> {
        let earlier = self.state.replicas.run(from)?;
        let roster = earlier.roster.for_successor(earlier.alive_until().unwrap_or(Timestamp::MIN));
        earlier.roster = Arc::new(earlier.roster.emptied());
        if !earlier.is_dismissed {
            self.state.replicas.run(to)?.roster = Arc::new(roster);
        }
        Some(())
    }

    /// Notes which exports the run has kept up to its end.
    pub(super) fn close_roster(&mut self, id: &Arc<RunId>) -> Option<()> {
        let open = self.store.open_of_run(id).into_iter().map(|slot| self.store.pages.get(slot));
        let current = open.filter(|open| open.population() == Population::User && !open.superseded);
        let kept = current.map(|episode| Kept::of(episode)).collect();
        let run = self.state.replicas.run(id)?;
        let (at, has_exited) = (run.alive_until().unwrap_or(Timestamp::MIN), run.has_exited());
        Arc::make_mut(&mut run.roster).end(kept, at, has_exited);
        Some(())
    }

    /// Ends a run for good.
    pub(in crate::ledger) fn retire(&mut self, id: &RunId) {
        self.change_status(id, |run| {
            (run.status, run.ended_by) = (Status::Over, Some(EndedBy::Exit))
        });
    }

    /// Ends a run if it is live. One that has died keeps its reason, but pages nobody any more.
    pub(in crate::ledger) fn dismiss(&mut self, id: &RunId) {
        let Some(run) = self.state.replicas.run(id) else { return };
        run.is_dismissed = true;
        self.to_prune.push(run.id.clone());
        if run.is_live() {
            self.retire(id);
        }
        self.review_kept(id);
    }

    /// Ends a live run that has stopped speaking.
    pub(in crate::ledger) fn lose(&mut self, id: &RunId) {
        self.change_status(id, |run| {
            let quietest = run.processes.values().min_by_key(|process| process.heard_at);
            (run.status, run.ended_by) = match quietest {
                _ if !run.is_live() => (run.status, run.ended_by),
                Some(process) if process.said_goodbye => (Status::Over, Some(EndedBy::Exit)),
                Some(_) => (Status::Silent, Some(EndedBy::Silence)),
                None => (Status::Over, Some(EndedBy::Silence)),
            };
        });
    }

    /// Then ends the run's open episodes if it is not live, and reopens them if it is.
    pub(super) fn change_status(&mut self, id: &RunId, change: impl FnOnce(&mut Run)) {
        let Some(run) = self.state.replicas.run(id) else { return };
        let (before, was_live) = (run.ended_by, run.is_live());
        if run.in_process && run.is_live() {
            run.alive_until = Some(self.state.now);
        }
        change(run);
        run.is_dismissed &= !run.is_live();
        let (id, lost, is_new_cause) = (run.id.clone(), !run.is_live(), run.ended_by != before);
        if lost {
            for process in run.processes.values_mut() {
                process.synced = false;
            }
        }
        let loss = Loss { by: run.ended_by, alive_until: run.alive_until() };
        if let Some(by) = loss.by.filter(|_| was_live && lost) {
            self.state.replicas.count(&id, |tally| tally.runs_ended[by as usize] += 1);
        }
        if was_live && lost {
            self.close_roster(&id);
        } else if let Some(run) = self.state.replicas.run(&id).filter(|_| !was_live && !lost) {
            Arc::make_mut(&mut run.roster).kept = None;
            self.review_kept(&id);
        }
        for slot in self.store.open_of_run(&id) {
            if is_new_cause || self.store.pages.get(slot).end.is_some() != lost {
                self.amend(slot, lost, |episode| episode.set_loss(Some(loss)));
            }
        }
        self.to_prune.push(id);
    }

    /// Moves the runs that hold nothing into the past, and lets go of a replica if that was all.
    /// Its newest run stays while any other does, so that no older one can pass for live.
    #[inline]
    pub(in crate::ledger) fn prune(&mut self) {
        while let Some(id) = self.to_prune.pop() {
            let replicas = &mut self.state.replicas.0;
            let Some(Replica { runs, .. }) = replicas.get_mut(&id.replica) else { continue };
            let at = runs.binary_search_by_key(&id.run, |run| run.id.run).ok();
            let at = at.filter(|at| at + 1 < runs.len() && runs[*at].holds_nothing());
            let mut spent = Vec::from_iter(at.and_then(|at| runs.remove(at)));
            if runs.len() == 1 && runs[0].holds_nothing() && !runs[0].is_kept() {
                spent.extend(runs.pop_back());
                replicas.remove(&id.replica);
                self.state.summary.bound(|name| replicas.contains_key(name));
            }
            self.remember_runs(spent);
        }
    }

    pub(super) fn remember_runs(&mut self, runs: impl IntoIterator<Item = Run>) {
        for old in runs.into_iter().flat_map(|run| self.past.add_run(run)) {
            if let Some(replica) = self.state.replicas.0.get_mut(&old.id.replica) {
                raise(
                    &mut replica.forgotten,
                    old.id.run,
                    old.alive_until.unwrap_or(Timestamp::MIN),
                );
            }
        }
    }

    pub(in crate::ledger) fn announce(&mut self, id: &RunId, workers: u32) {
        if let Some(run) = self.open_run(id) {
            run.in_process = true;
            if run.first_worker.is_none() {
                run.workers = run.workers.max(workers.min(limits::WORKERS));
            }
        }
    }

    /// Judges the run's episodes by these of its workers alone.
    pub(in crate::ledger) fn narrow(&mut self, id: &RunId, first_worker: u32, workers: u32) {
        let Some(run) = self.state.replicas.run(id) else { return };
        (run.first_worker, run.workers) = (Some(first_worker), workers.min(limits::WORKERS));
        let (id, lost, workers) = (run.id.clone(), !run.is_live(), run.workers as u16);
        for slot in self.store.of_run(&id) {
            self.amend(slot, lost, |episode| episode.declared = workers);
            self.release_if_closed(slot);
        }
    }

    /// Notes that the run was alive at `at`, on its own clock.
    #[cfg(any(test, feature = "replay"))]
    pub(crate) fn note_alive(&mut self, id: &RunId, at: Timestamp) {
        if let Some(run) = self.state.replicas.run(id) {
            run.alive_until = run.alive_until.max(Some(at));
        }
    }

    /// Restarts every process's silence.
    pub(in crate::ledger) fn excuse_silence(&mut self, now: Timestamp) {
        let live = self.state.replicas.runs_mut().filter(|run| run.is_live());
        for process in live.flat_map(|run| run.processes.values_mut()) {
            process.heard_at = process.heard_at.max(now);
        }
    }

    /// The ledger's process has started again at `now`, so its own runs have died.
    pub(in crate::ledger) fn restart(&mut self, now: Timestamp) {
        let in_process = self.state.replicas.runs().filter(|run| run.in_process && run.is_live());
        let (in_process, stopped_at) =
            (Vec::from_iter(in_process.map(|run| run.id.clone())), self.state.now);
        // What a replay of the journal has counted was counted before, by the last process.
        for replica in self.state.replicas.0.values_mut() {
            replica.tally = Default::default();
        }
        self.resume_clock(now);
        self.state.listening_since = Some(now);
        self.excuse_silence(now);
        self.advance(now);
        for id in in_process {
            self.change_status(&id, |run| {
                (run.status, run.ended_by) = (Status::Over, Some(EndedBy::Silence));
                run.alive_until = Some(stopped_at.max(run.last_seen_at));
            });
        }
        self.to_prune.extend(self.state.replicas.runs().map(|run| run.id.clone()));
    }

    /// The live run that will be the next to fall silent, and when.
    pub(in crate::ledger) fn next_silence(&self) -> Option<(Timestamp, Arc<RunId>)> {
        let timeout = self.state.settings.heartbeat_timeout();
        self.heard_at().min().map(|(at, id)| (at.plus(timeout), id.clone()))
    }

    /// How far towards `now` the clock may move while what arrived after `read_through` is unread:
    /// to just before a process would fall silent whose heartbeat may be among that.
    pub(crate) fn safe_time(&self, read_through: Timestamp, now: Timestamp) -> Timestamp {
        if now < self.due {
            return now;
        }
        let timeout = self.state.settings.heartbeat_timeout();
        let deadlines = self.heard_at().map(|(at, _)| at.plus(timeout));
        let first = deadlines.filter(|at| *at > read_through).min();
        first.map_or(now, |at| now.min(Timestamp::from_micros(at.micros() - 1)))
    }

    /// When each process of each live run was last heard.
    fn heard_at(&self) -> impl Iterator<Item = (Timestamp, &Arc<RunId>)> {
        let live = self.state.replicas.live_runs();
        live.flat_map(|run| run.processes.values().map(|process| (process.heard_at, &run.id)))
    }
}

/// Ends a run that has a successor. One that had ended keeps its reason.
fn replace(run: &mut Run) {
    if run.is_live() {
        run.ended_by = Some(if run.has_exited() { EndedBy::Exit } else { EndedBy::Successor });
    }
    run.status = Status::Over;
}
