//! Remembers which findings a host has told of, so that each is said once, and once more when it clears.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::findings::finding::Identity;
use super::findings::{Kind, findings_of};
use super::lifecycle::Lifecycle;
use super::usage::label;
use super::why::words;
use crate::ledger::{Episode, EpisodeKey, Population, Run, Snapshot, Timestamp};

/// A finding has cleared once it has been absent for this many ticks. An export that has ended is looked
/// at for as long, since a short one may begin and end between two looks.
const TICKS: u32 = 10;

#[derive(Debug)]
struct Told {
    /// Its kind and its operator, in words.
    words: String,
    absent_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
struct Known {
    /// An episode that changes moves, so its findings are worked out only then.
    version: Weak<Episode>,
    told: BTreeMap<Identity, Told>,
    has_failure: bool,
}

#[derive(Debug, Default)]
pub(super) struct FindingNews(BTreeMap<EpisodeKey, Known>);

impl FindingNews {
    /// Returns the episodes that have gained a finding, and a line for each finding that has cleared.
    pub fn look(&mut self, snapshot: &Snapshot) -> (Vec<Lifecycle>, Vec<String>) {
        let (now, mut before) = (snapshot.now(), std::mem::take(&mut self.0));
        let cutoff = now.minus(TICKS * snapshot.settings().interval());
        let is_watched = |episode: &&Arc<Episode>| {
            let is_user = episode.population() == Population::User;
            episode.diagnosis().is_some()
                && episode.ended_at().is_none_or(|at| is_user && cutoff < at)
                && snapshot.run(episode.run()).is_some_and(Run::is_running)
        };
        let (mut gained, mut cleared) = (Vec::new(), Vec::new());
        for episode in snapshot.shared_episodes().filter(is_watched) {
            let mut known = before.remove(&episode.key()).unwrap_or_default();
            if let Some(kind) = known.update(episode, now) {
                gained.push(Lifecycle { finding: Some(kind), ..Lifecycle::of(episode, snapshot) });
            }
            let has_cleared =
                |_: &_, told: &mut Told| told.absent_since.is_some_and(|at| at <= cutoff);
            for (_, Told { words, .. }) in known.told.extract_if(.., has_cleared) {
                let title = words::title(&Lifecycle::of(episode, snapshot), snapshot);
                cleared.push(format!("{title} no longer has the finding {words}."));
            }
            self.0.insert(episode.key(), known);
        }
        (gained, cleared)
    }
}

impl Known {
    /// Returns the gravest kind of finding that is new.
    fn update(&mut self, episode: &Arc<Episode>, now: Timestamp) -> Option<Kind> {
        if std::mem::replace(&mut self.version, Arc::downgrade(episode)).as_ptr()
            == Arc::as_ptr(episode)
        {
            return None;
        }
        let (mut gained, has_failure) = (None, episode.processes().any(|it| it.failure.is_some()));
        for told in self.told.values_mut() {
            told.absent_since.get_or_insert(now);
        }
        for finding in findings_of(episode) {
            let (kind, operator) = finding.identity();
            let at = finding.operator.as_ref().filter(|_| operator.is_some());
            let at = at.map(|name| format!(" at {}", label(name))).unwrap_or_default();
            let told = Told { words: format!("{}{at}", kind.name()), absent_since: None };
            if self.told.insert((kind, operator), told).is_none() {
                gained = gained.or(Some(kind));
            }
        }
        // A failure is news even if it was foreseen.
        let is_new_failure = !std::mem::replace(&mut self.has_failure, has_failure) && has_failure;
        is_new_failure.then_some(Kind::OutOfMemory).or(gained)
    }
}
