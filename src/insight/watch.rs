//! Decides what a host says unasked: once when an export is held for long or gains a finding, and once
//! when that ends.

use std::collections::{BTreeMap, BTreeSet};

use super::finding_news::FindingNews;
use super::history::Answer;
use super::lifecycle::{Lifecycle, WorkerTimes};
use super::records::Records;
use super::trouble::urgency;
use super::why::{Background, words};
use crate::ledger::{
    Blocker, Cause, Episode, EpisodeKey, Health, Run, Snapshot, Stage, Stall, Timestamp,
};

/// A root cause is reported once it has lasted this many ticks.
const TICKS: u32 = 5;
/// How many exports one look explains. It only counts the rest.
const EXPLAINED: usize = 4;

/// What holds an export back, without the details that change while it does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RootCause {
    /// Something stands still.
    Stall { cause: Cause, operator: Option<String>, address: Option<String> },
    /// A worker has said nothing of it.
    Unheard,
    /// Operators are at work on one time. Which of them is makes no news.
    Work,
    /// A silent worker is at work, and has been seen where. Where that is from look to look makes no news.
    LongCall,
    /// It is lagging or degraded, whatever holds it.
    Behind,
}

impl RootCause {
    fn is_work(&self) -> bool {
        matches!(self, Self::Work | Self::LongCall)
    }
}

/// Changes whenever an export moves on.
#[derive(Debug, Default, PartialEq, Eq)]
struct Progress {
    stage: Option<Stage>,
    advanced_at: Option<Timestamp>,
}

fn progress(episode: &Episode, snapshot: &Snapshot) -> Progress {
    Progress { stage: Some(episode.stage()), advanced_at: snapshot.freshness(episode).advanced_at }
}

/// What has been said of one live export.
#[derive(Debug, Default)]
struct Reported {
    /// The causes that have been reported, and have not all cleared since.
    causes: BTreeSet<RootCause>,
    /// How far it had come when it was last reported.
    progress: Progress,
    /// When one of them was last present.
    last_seen_at: Timestamp,
    /// Set if it was explained, and not only counted, so that its end is worth a line.
    title: Option<String>,
    /// The kinds of long work that have been reported while it was ready. A program whose every
    /// batch is long would otherwise be reported for each.
    work: BTreeSet<RootCause>,
}

/// Remembers what has been said.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    reported: BTreeMap<EpisodeKey, Reported>,
    findings: FindingNews,
}

impl Watch {
    /// What there is to say now. Each message is one or more lines.
    pub fn look(&mut self, records: &Records) -> Vec<Vec<String>> {
        let snapshot = records.snapshot;
        let (mut messages, mut newly_held) = (self.forget_ended(snapshot), Vec::new());
        for (episode, health, since) in snapshot.statuses() {
            let Some(run) = snapshot.run(episode.run()) else { continue };
            let present = root_causes(episode, health, since, run, snapshot);
            let now = run.own_time(snapshot.now());
            let cutoff = now.minus(TICKS * snapshot.settings().interval());
            let lasting = present.iter().filter(|(_, since)| **since <= cutoff);
            let lasting = BTreeSet::from_iter(lasting.map(|(cause, _)| cause.clone()));
            if lasting.is_empty() && !self.reported.contains_key(&episode.key()) {
                continue;
            }
            let reported = self.reported.entry(episode.key()).or_default();
            if reported.is_news(&lasting, health) {
                if health == Health::Ready {
                    reported.work.extend(lasting.iter().filter(|cause| cause.is_work()).cloned());
                }
                reported.causes.extend(lasting);
                reported.progress = progress(episode, snapshot);
                reported.last_seen_at = now;
                newly_held.push(Lifecycle::of(episode, snapshot));
            } else if reported.goes_on(&present, health) {
                reported.last_seen_at = now;
            } else if reported.last_seen_at <= cutoff || reported.is_overtaken(episode, snapshot) {
                reported.causes.clear();
                if let Some(title) = reported.title.take() {
                    let state = words::state(&Lifecycle::of(episode, snapshot), snapshot.now());
                    messages.push(vec![format!("{title} is no longer held back. It {state}.")]);
                }
            }
        }
        let (mut found, cleared) = self.findings.look(snapshot);
        messages.extend(cleared.into_iter().map(|line| vec![line]));
        found.retain(|episode| newly_held.iter().all(|held| held.key != episode.key));
        messages.extend(self.explain_held(newly_held, records));
        let (explanations, counted) = explain_worst(&mut found, records);
        messages.extend(explanations);
        messages.extend(count(&counted, ["has a finding too", "have findings"], snapshot));
        messages
    }

    /// Says what became of each export that was explained, and is no longer live.
    fn forget_ended(&mut self, snapshot: &Snapshot) -> Vec<Vec<String>> {
        let mut messages = Vec::new();
        self.reported.retain(|key, reported| {
            let episode = snapshot.find(key);
            let is_live = episode.is_some_and(|episode| snapshot.health(episode).is_some());
            if let Some(title) = reported.title.as_ref().filter(|_| !is_live) {
                let state = episode.map_or("has ended".into(), |episode| {
                    words::state(&Lifecycle::of(episode, snapshot), snapshot.now())
                });
                messages.push(vec![format!("{title} {state}.")]);
            }
            is_live
        });
        messages
    }

    fn explain_held(&mut self, mut held: Vec<Lifecycle>, records: &Records) -> Vec<Vec<String>> {
        let (mut messages, counted) = explain_worst(&mut held, records);
        for episode in &held {
            self.reported.entry(episode.key.clone()).or_default().title =
                Some(words::title(episode, records.snapshot));
        }
        messages.extend(count(&counted, ["is held back too", "are held back"], records.snapshot));
        messages
    }
}

/// Explains the worst few of `episodes`, and takes the rest out of it.
fn explain_worst(
    episodes: &mut Vec<Lifecycle>,
    records: &Records,
) -> (Vec<Vec<String>>, Vec<Lifecycle>) {
    if episodes.is_empty() {
        return Default::default();
    }
    episodes.sort_by_cached_key(|episode| urgency(episode, records.snapshot));
    let rest = episodes.split_off(episodes.len().min(EXPLAINED));
    let keys = Vec::from_iter(episodes.iter().map(|episode| episode.key.clone()));
    let read = |records: &Records| -> Answer<Vec<_>> {
        let background = Background::read(records, &keys)?;
        Ok(keys.iter().filter_map(|key| background.explain(key)).collect())
    };
    // History only adds the usual time, so a file that cannot be read must not hide the cause.
    let without_history = Records::new(records.snapshot, None);
    (read(records).or_else(|_| read(&without_history)).unwrap_or_default(), rest)
}

/// The message for the episodes that are not explained, with what is said of one and of several.
fn count(
    rest: &[Lifecycle],
    [one, several]: [&str; 2],
    snapshot: &Snapshot,
) -> Option<Vec<String>> {
    match rest {
        [] => None,
        [only] => Some(vec![format!("{} {one}.", words::title(only, snapshot))]),
        more => Some(vec![format!("{} more exports {several}.", more.len())]),
    }
}

impl Reported {
    fn is_news(&self, lasting: &BTreeSet<RootCause>, health: Health) -> bool {
        lasting.iter().any(|cause| match cause {
            RootCause::Behind => self.causes.is_empty(),
            // A long call that was reported has said as much.
            RootCause::Work if self.causes.union(&self.work).any(RootCause::is_work) => false,
            work if work.is_work() && health == Health::Ready => !self.work.contains(work),
            other => !self.causes.contains(other),
        })
    }

    /// Whether what was reported is still so.
    fn goes_on(&self, present: &BTreeMap<RootCause, Timestamp>, health: Health) -> bool {
        // While it hydrates, the work goes from one operator to the next with gaps between.
        let is_at_work = health == Health::Hydrating && self.causes.iter().any(RootCause::is_work);
        is_at_work
            || present.contains_key(&RootCause::Behind)
            || self.causes.iter().any(|cause| present.contains_key(cause))
    }

    /// Whether it has moved on. Without that, a cause may only be out of sight for a moment.
    fn is_overtaken(&self, episode: &Episode, snapshot: &Snapshot) -> bool {
        progress(episode, snapshot) != self.progress
    }
}

/// What holds a live episode now, each with since when on its run's clock.
fn root_causes(
    episode: &Episode,
    health: Health,
    since: Timestamp,
    run: &Run,
    snapshot: &Snapshot,
) -> BTreeMap<RootCause, Timestamp> {
    let mut causes = BTreeMap::new();
    let blockers = snapshot.blockers(episode);
    if matches!(health, Health::Lagging | Health::Degraded) {
        causes.insert(RootCause::Behind, since);
    } else if blockers.is_empty()
        && health == Health::Hydrating
        && WorkerTimes::of(episode).at(Stage::Installed).count() < run.workers_of(episode).len()
    {
        causes.insert(RootCause::Unheard, since);
    }
    // Nothing has held it for longer than its frontier has stood.
    let moved_at = snapshot.freshness(episode).advanced_at.unwrap_or(episode.installed_at());
    let has_stopped = || snapshot.stall(episode) == Some(Stall::Standing);
    for (worker, blocker) in blockers {
        let since = blocker.since.map_or(moved_at, |since| since.max(moved_at));
        let is_busy = worker.is_some_and(|worker| run.is_silent_and_busy(worker));
        let Blocker { cause, operator, address, stack, .. } = blocker;
        let root = match cause {
            _ if cause.is_work() => RootCause::Work,
            _ if cause.is_silence() && is_busy && (operator.is_some() || stack.is_some()) => {
                RootCause::LongCall
            }
            _ if cause.is_silence() && is_busy => RootCause::Work,
            // This is how an idle program looks.
            Cause::WorkerSilent if health == Health::Ready && operator.is_none() => continue,
            _ if cause.is_wait() && health == Health::Ready && !has_stopped() => continue,
            _ => RootCause::Stall { cause, operator, address },
        };
        let earliest = causes.entry(root).or_insert(since);
        *earliest = since.min(*earliest);
    }
    causes
}
