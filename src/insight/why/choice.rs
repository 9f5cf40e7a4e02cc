//! Chooses what a question is about, and notes what else is in trouble.

use std::collections::BTreeMap;

use super::{runs, words};
use crate::insight::findings::{Kind, current_findings};
use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::records::Records;
use crate::insight::text::{FEW, first_few};
use crate::insight::trouble::{Concern, MostTroubled, urgency};
use crate::ledger::{Episode, EpisodeKey, Run, RunId, Snapshot};

pub(super) enum Subject {
    Episode(EpisodeKey),
    /// A run that is in trouble though none of its episodes is, or that has none.
    Run(RunId),
}

pub(super) struct Choice {
    pub subject: Subject,
    /// The worst few of the episodes that are in trouble, and how many there are in all.
    troubled: Vec<Lifecycle>,
    troubled_count: usize,
    /// The runs that are in trouble; those that are running first, and of the rest the latest.
    troubled_runs: Vec<RunId>,
    /// The gravest finding of each episode that has any.
    findings: BTreeMap<EpisodeKey, Kind>,
}

impl Choice {
    /// `None` if nothing is recorded of this export on this replica.
    pub fn make(
        records: &Records,
        export: Option<&str>,
        replica: Option<&str>,
    ) -> Answer<Option<Self>> {
        let snapshot = records.snapshot;
        let is_asked = |run: &RunId| replica.is_none_or(|name| *name == *run.replica);
        let mut candidates =
            if export.is_some() { MostTroubled::of_one_export() } else { MostTroubled::default() };
        let (mut troubled, mut troubled_count) = (Vec::new(), 0);
        let is_called = |episode: &Episode| {
            export.is_none_or(|name| episode.export_id() == name || episode.name() == Some(name))
        };
        let findings =
            current_findings(records, |episode| is_asked(episode.run()) && is_called(episode))?;
        records.each_lifecycle(&Selection::replica(replica), |episode| {
            if export.is_some_and(|name| !episode.is_called(name))
                || candidates.has_newer_than(&episode.key.run)
            {
                return Ok(());
            }
            let episode =
                Lifecycle { finding: findings.get(&episode.key).copied(), ..episode.clone() };
            candidates.offer(&episode, snapshot);
            if Concern::trouble_of(&episode, snapshot).is_some() {
                troubled_count += 1;
                troubled.push(episode);
                if troubled.len() > 8 * FEW {
                    keep_worst(&mut troubled, snapshot);
                }
            }
            Ok(())
        })?;
        keep_worst(&mut troubled, snapshot);

        let asked = snapshot.newest_runs().filter(|run| export.is_none() && is_asked(run.id()));
        let mut runs = Vec::from_iter(asked);
        runs.sort_by_key(|run| (!run.is_running(), std::cmp::Reverse(run.last_seen_at())));
        let (troubled_runs, well): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| !snapshot.troubles_of(run).is_empty());
        let episode = candidates.choice(snapshot);
        let is_running =
            |episode: &Lifecycle| snapshot.run(&episode.key.run).is_some_and(Run::is_running);
        // The built-in engine's replicas are there, and empty, on every server.
        let empty =
            well.iter().find(|run| run.is_running() && run.episodes == 0 && !run.in_process);
        let run = troubled_runs.first().or(empty.filter(|_| !episode.is_some_and(is_running)));
        let subject = match (episode, run.filter(|_| troubled_count == 0)) {
            (_, Some(run)) => Subject::Run(run.id().clone()),
            (Some(episode), None) => Subject::Episode(episode.key.clone()),
            (None, None) => return Ok(None),
        };
        let troubled_runs = troubled_runs.into_iter().map(|run| run.id().clone()).collect();
        Ok(Some(Self { subject, troubled, troubled_count, troubled_runs, findings }))
    }

    pub fn run(&self) -> &RunId {
        match &self.subject {
            Subject::Episode(key) => &key.run,
            Subject::Run(run) => run,
        }
    }

    /// The lines that name whatever else is in trouble.
    pub fn others(&self, snapshot: &Snapshot) -> Vec<String> {
        let is_subject =
            |key: &EpisodeKey| matches!(&self.subject, Subject::Episode(subject) if subject == key);
        let name = |EpisodeKey { run, export_id, .. }: &EpisodeKey| {
            let place = (run.replica != self.run().replica).then(|| format!(" on {}", run.replica));
            format!("{export_id}{}", place.unwrap_or_default())
        };
        let others = self.troubled.iter().filter(|episode| !is_subject(&episode.key));
        let others =
            others.map(|episode| format!("{} ({})", name(&episode.key), words::briefly(episode)));
        let mut lines = Vec::new();
        // Whenever an episode is in trouble, the subject is one of those.
        if self.troubled_count > 1 {
            lines.push(format!("Also in trouble: {}.", first_few(others, self.troubled_count - 1)));
        }
        let mut found = Vec::from_iter(self.findings.iter().filter(|(key, _)| !is_subject(key)));
        found.sort_by_key(|(_, kind)| **kind);
        if !found.is_empty() {
            let each = found.iter().map(|(key, kind)| format!("{} ({})", name(key), kind.name()));
            lines.push(format!("Also with findings: {}.", first_few(each, found.len())));
        }
        let other_runs = Vec::from_iter(self.troubled_runs.iter().filter(|run| *run != self.run()));
        for run in other_runs.iter().take(FEW).filter_map(|id| snapshot.run(id)) {
            let worst = runs::troubles(&snapshot.troubles_of(run)).into_iter().next();
            lines.extend(worst.map(|clause| format!("Also, {} {clause}.", run.id().replica)));
        }
        if let Some(more @ 1..) = other_runs.len().checked_sub(FEW) {
            lines.push(format!("hydralog.replicas has {more} more in trouble."));
        }
        lines
    }
}

/// Keeps one more than are named, since the subject may be among them.
fn keep_worst(episodes: &mut Vec<Lifecycle>, snapshot: &Snapshot) {
    episodes.sort_by_cached_key(|episode| urgency(episode, snapshot));
    episodes.truncate(FEW + 1);
}
