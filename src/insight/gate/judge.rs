//! Judges each look in the light of the earlier ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::look::{Criteria, ExportLook, Look, RunLook};
use crate::insight::text::in_brackets;
use crate::ledger::{EpisodeKey, Timestamp};

/// What one look at the server showed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// How many exports have reached the goal.
    pub ready: usize,
    /// What is not ready and why, a line each. It may hold users' text.
    pub missing: Vec<String>,
    /// Waiting longer cannot help.
    pub(crate) is_hopeless: bool,
    /// How many of the missing lack only a heartbeat.
    pub(super) unheard: usize,
    /// How many of the missing are exports, and not a run or the server.
    pub(super) unready_exports: usize,
    /// The exports that have reached the goal.
    pub(super) passed: Vec<Passed>,
    /// The server's clock.
    pub(super) now: Option<Timestamp>,
}

impl Readiness {
    /// For a look that failed.
    pub(crate) fn unknown(reason: String) -> Self {
        Self { missing: vec![reason], ..Self::default() }
    }

    pub(crate) fn lacks_only_heartbeats(&self) -> bool {
        self.unheard == self.missing.len()
    }
}

/// An episode that has reached the goal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Passed {
    pub key: EpisodeKey,
    /// See [`ExportLook::ready_since`].
    pub ready_since: Option<Timestamp>,
    /// See [`RunLook::all_heard_at`].
    pub heard_at: Option<Timestamp>,
}

/// What is waited for, and what earlier looks have shown of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Judge {
    pub criteria: Criteria,
    /// A named export that has ended may yet come back, in this run or another.
    pub outlasts_restarts: bool,
    /// When the wait began, on the server's clock.
    pub began: Option<Timestamp>,
    /// Runs that had begun before this are passed over.
    pub since: Option<Timestamp>,
    /// For each replica, the latest such run. A server that starts again may have forgotten its age.
    old_runs: BTreeMap<Arc<str>, u64>,
    /// The replicas that have had exports to wait for, and whether each has been lost since.
    is_lost: BTreeMap<Arc<str>, bool>,
    /// For each named export and each replica, the run in which it was first seen.
    first_runs: BTreeMap<String, BTreeMap<Arc<str>, u64>>,
    /// The usual times from the latest look that asked for them.
    usual: BTreeMap<EpisodeKey, String>,
}

impl Judge {
    /// `look` answers [`Self::criteria`].
    pub fn judge(&mut self, look: Look) -> Readiness {
        let Look { now, listening_since, storage_failure, mut runs } = look;
        runs.retain(|run| !self.is_old(run, listening_since));
        if self.criteria.with_usual {
            let exports = runs.iter().flat_map(|run| &run.exports);
            let usual =
                exports.filter_map(|export| Some((export.key.clone(), export.usual.clone()?)));
            self.usual = usual.collect();
        }
        let mut readiness = Readiness { now: Some(now), ..Readiness::default() };
        readiness.missing.extend(storage_failure.map(|failure| format!("the collector {failure}")));
        let is_judged =
            |run: &&RunLook| self.criteria.exports.is_empty() || !run.exports.is_empty();
        for RunLook { replica, troubles, .. } in runs.iter().filter(is_judged) {
            readiness.missing.extend(troubles.iter().map(|clause| format!("{replica} {clause}")));
        }
        if self.criteria.exports.is_empty() {
            self.judge_all(&runs, &mut readiness);
        }
        for name in self.criteria.exports.clone() {
            self.judge_named(&name, &runs, &mut readiness);
        }
        readiness.is_hopeless &= !self.outlasts_restarts;
        readiness
    }

    fn is_old(&mut self, run: &RunLook, listening_since: Option<Timestamp>) -> bool {
        let Some(since) = self.since else { return false };
        // A server that has started since then heard of every run afterwards, however old.
        let first_installed_at = run.first_installed_at.filter(|_| listening_since > Some(since));
        let mut signs = run.began_at.into_iter().chain(first_installed_at);
        if run.first_seen_at < Some(since) || signs.any(|at| at < since) {
            self.old_runs.insert(run.replica.clone(), run.run);
        }
        self.old_runs.get(&run.replica) == Some(&run.run)
    }

    fn judge_all(&mut self, runs: &[RunLook], readiness: &mut Readiness) {
        for run in runs {
            if !run.exports.is_empty() || !run.troubles.is_empty() {
                self.is_lost.insert(run.replica.clone(), false);
            }
            for export in &run.exports {
                self.count(run, export, readiness);
            }
        }
        for RunLook { replica, is_live, has_exited, exports, .. } in runs {
            if self.criteria.replica.is_some() && exports.is_empty() {
                let status = if *is_live { "live" } else { "lost" };
                let line = format!("{replica}: the replica is {status}, with no live user exports");
                readiness.missing.push(line);
            } else if let Some(is_lost) = self.is_lost.get_mut(replica) {
                *is_lost |= !is_live && !has_exited;
            }
        }
        // The others being ready must not pass for one that died during the wait.
        for (replica, _) in self.is_lost.iter().filter(|(_, is_lost)| **is_lost) {
            readiness.missing.push(format!("{replica}: its run was lost"));
        }
        if readiness.ready == 0 && readiness.missing.is_empty() {
            readiness.missing.push(format!("no live user exports{}", self.place()));
        }
    }

    fn judge_named(&mut self, name: &str, runs: &[RunLook], readiness: &mut Readiness) {
        let mut first_runs = self.first_runs.remove(name).unwrap_or_default();
        let all = runs.iter().flat_map(|run| run.exports.iter().map(move |export| (run, export)));
        let mut named = Vec::from_iter(all.filter(|(_, export)| {
            *export.key.export_id == *name || export.name.as_deref() == Some(name)
        }));
        if named.iter().any(|(_, export)| export.is_live) {
            // An ended one then counts only by its id. With no replica named, one whose replica was
            // lost before the wait does not count at all.
            named.retain(|(run, export)| {
                let is_watched = run.is_live
                    || self.criteria.replica.is_some()
                    || first_runs.contains_key(&run.replica);
                export.is_live || (*export.key.export_id == *name && is_watched)
            });
        }
        for RunLook { replica, run, .. } in runs {
            if !self.outlasts_restarts && first_runs.get(replica).is_some_and(|first| first != run)
            {
                readiness.is_hopeless = true;
                readiness.missing.push(format!(
                    "{name} on {replica}: its run was lost, and the replica has started again"
                ));
            }
        }
        if named.is_empty() {
            readiness.missing.push(format!("{name}: not installed{}", self.place()));
        }
        for (run, export) in named {
            first_runs.entry(run.replica.clone()).or_insert(run.run);
            readiness.is_hopeless |= !export.is_live || export.is_dropping;
            self.count(run, export, readiness);
        }
        self.first_runs.insert(name.into(), first_runs);
    }

    fn place(&self) -> String {
        let replica = self.criteria.replica.iter().map(|replica| format!(" on {replica}"));
        replica.chain(self.since.map(|at| format!(" in a run that began since {at}"))).collect()
    }

    /// Adds the export to `readiness`, as ready or as missing.
    fn count(&self, run: &RunLook, export: &ExportLook, readiness: &mut Readiness) {
        let ExportLook { key, name, stage, ready_since, .. } = export;
        let problem = match (&export.shortfall, run.all_heard_at) {
            (Some(shortfall), _) => {
                let usual = self.usual.get(key).filter(|_| export.is_live);
                let parts = [Some(shortfall), usual, export.cause.as_ref()];
                parts.into_iter().flatten().cloned().collect()
            }
            (None, Some(heard)) if self.began.is_none_or(|began| heard <= began) => {
                readiness.unheard += 1;
                format!("{stage}, but not all its processes have been heard since {heard}")
            }
            (None, heard_at) => {
                readiness.passed.push(Passed {
                    key: key.clone(),
                    ready_since: *ready_since,
                    heard_at,
                });
                readiness.ready += 1;
                return;
            }
        };
        readiness.unready_exports += 1;
        let name = in_brackets(name.as_deref());
        readiness.missing.push(format!("{}{name} on {}: {problem}", key.export_id, run.replica));
    }
}
