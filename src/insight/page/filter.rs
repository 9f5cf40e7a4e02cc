//! Which episodes a timeline draws, and in what order.

use std::borrow::Borrow;
use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::insight::history::Answer;
use crate::insight::lifecycle::Lifecycle;
use crate::insight::records::Records;
use crate::insight::trouble::Concern;
use crate::ledger::{Health, Snapshot};

/// How many episodes a timeline draws unless told otherwise.
const DEFAULT_LIMIT: usize = 500;
const MAX_LIMIT: usize = 100_000;

/// Which episodes to draw. An empty field lets all through.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Filter {
    /// Only this replica's.
    pub replica: String,
    /// Only this population's.
    pub population: String,
    /// Only those with this text in their id or name.
    pub text: String,
    /// At most this many, the first by [`Self::sort`]. Default: 500.
    pub limit: Option<usize>,
    /// Only those with this `health` in `hydralog.status`, or that are `dropped`, `lost` or
    /// `superseded`. Or `trouble`; `finding`, for those that have one and no successor; or `critical`, for
    /// those on a run's critical path.
    pub health: String,
    /// The order in which they are counted off, and listed.
    pub sort: Sort,
    /// Turns that order round.
    pub reverse: bool,
    /// How many to pass over first.
    pub offset: usize,
    /// Also marks the critical path of each run, which reads all of history.
    pub critical_path: bool,
}

/// An order of episodes. Where it ties, the one installed earlier comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sort {
    /// Those in trouble, then those with a finding, then user episodes, then notable ones; of each, the
    /// slowest first.
    #[default]
    Health,
    /// By export id.
    Export,
    /// By replica, and then by run.
    Replica,
    /// The earliest first.
    Installed,
    /// The slowest to hydrate first. One that has not hydrated counts with its time so far.
    Took,
}

/// An episode, with what it is filtered and sorted by.
pub(super) struct Candidate<Episode = Lifecycle> {
    pub episode: Episode,
    /// Its health or, if it has none, what became of it.
    pub health: &'static str,
    pub is_in_trouble: bool,
    /// It has a finding, and no successor.
    pub has_finding: bool,
    /// Its place in [`Sort::Health`]: the lower, the sooner.
    pub rank: u8,
    /// How long it took to hydrate, or has tried.
    pub took_micros: Option<i64>,
    pub critical_step: Option<u64>,
}

impl<'a> Candidate<&'a Lifecycle> {
    pub fn new(
        episode: &'a Lifecycle,
        critical_step: Option<u64>,
        has_finding: bool,
        snapshot: &Snapshot,
    ) -> Self {
        let slow_micros = snapshot.settings().slow_threshold().as_micros() as i64;
        let is_notable =
            episode.is_live() || episode.hydration_micros().is_none_or(|took| took > slow_micros);
        let (trouble, untroubled) =
            (Concern::trouble_of(episode, snapshot), Concern::Nothing as u8);
        let rank = match trouble {
            Some(concern) => concern as u8,
            None if has_finding => untroubled,
            None if episode.is_user() => untroubled + 1,
            None if is_notable => untroubled + 2,
            None => untroubled + 3,
        };
        let fate = if episode.is_live() { "superseded" } else { episode.fate.name() };
        Self {
            health: episode.health().map_or(fate, Health::name),
            is_in_trouble: trouble.is_some(),
            has_finding,
            rank,
            took_micros: episode.took_micros(snapshot.now()),
            critical_step,
            episode,
        }
    }

    pub fn to_owned(&self) -> Candidate {
        let &Self { episode, health, is_in_trouble, has_finding, rank, took_micros, critical_step } =
            self;
        Candidate {
            episode: episode.clone(),
            health,
            is_in_trouble,
            has_finding,
            rank,
            took_micros,
            critical_step,
        }
    }

    /// The values of [`Filter::health`] under which it is counted.
    pub fn healths(&self) -> impl Iterator<Item = &'static str> {
        let (trouble, finding) =
            (self.is_in_trouble.then_some("trouble"), self.has_finding.then_some("finding"));
        [self.health].into_iter().chain(trouble).chain(finding)
    }
}

impl Filter {
    pub(super) fn needs_critical_path(&self) -> bool {
        self.critical_path || self.health == "critical"
    }

    /// Whether the episode passes all but [`Self::health`]. `text` is [`Self::text`] in lower case.
    pub(super) fn admits(&self, episode: &Lifecycle, text: &str) -> bool {
        let name = episode.name.as_deref().unwrap_or_default();
        let has_text = || format!("{} {name}", episode.key.export_id).to_lowercase().contains(text);
        (self.replica.is_empty() || *self.replica == *episode.key.run.replica)
            && (self.population.is_empty() || self.population == episode.population.name())
            && (text.is_empty() || has_text())
    }

    pub(super) fn admits_health(&self, candidate: &Candidate<&Lifecycle>) -> bool {
        match &*self.health {
            "" => true,
            "critical" => candidate.critical_step.is_some(),
            wanted => candidate.healths().any(|health| health == wanted),
        }
    }

    /// Whether it puts the episodes of a [cohort](crate::insight::cohort::Cohort) in their own order.
    pub(super) fn has_slowest_first(&self) -> bool {
        matches!(self.sort, Sort::Health | Sort::Took) && !self.reverse
    }

    /// How many candidates are passed over or drawn.
    fn needed(&self) -> usize {
        self.offset.saturating_add(self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT))
    }

    fn compare(&self, a: &Candidate<impl Borrow<Lifecycle>>, b: &Candidate) -> Ordering {
        let a_episode = a.episode.borrow();
        let directed = |order: Ordering| if self.reverse { order.reverse() } else { order };
        // One with no time comes last in either direction.
        let slowest_first = || {
            let [a, b] = [a.took_micros, b.took_micros];
            a.is_none().cmp(&b.is_none()).then(directed(b.cmp(&a)))
        };
        let (a_key, b_key) = (&a_episode.key, &b.episode.key);
        let by_installation = a_episode.installed_at.cmp(&b.episode.installed_at);
        let chosen = match self.sort {
            Sort::Health => directed(a.rank.cmp(&b.rank)).then_with(slowest_first),
            Sort::Export => directed(a_key.export_id.cmp(&b_key.export_id)),
            Sort::Replica => directed(a_key.run.cmp(&b_key.run)),
            Sort::Installed => directed(by_installation),
            Sort::Took => slowest_first(),
        };
        chosen.then(by_installation).then_with(|| {
            (&a_key.run, a_key.dataflow_id, &a_key.export_id).cmp(&(
                &b_key.run,
                b_key.dataflow_id,
                &b_key.export_id,
            ))
        })
    }
}

/// Keeps, of the candidates that it is offered, little more than those that are passed over or drawn.
pub(super) struct Leaders<'a> {
    filter: &'a Filter,
    held: Vec<Candidate>,
    /// Whether `held` has been cut, and so begins with as many as are needed, in order.
    was_cut: bool,
}

impl<'a> Leaders<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        Self { filter, held: Vec::new(), was_cut: false }
    }

    /// Says whether the candidate may yet be drawn.
    pub fn offer(&mut self, candidate: &Candidate<&Lifecycle>, records: &Records) -> Answer<bool> {
        let needed = self.filter.needed();
        if self.was_cut {
            let last = needed.checked_sub(1).map(|place| &self.held[place]);
            if last.is_none_or(|last| self.filter.compare(candidate, last).is_ge()) {
                return Ok(false);
            }
        } else {
            records.charge(candidate.episode.bytes())?;
        }
        self.held.push(candidate.to_owned());
        if self.held.len() >= needed.saturating_mul(2) {
            self.cut();
        }
        Ok(true)
    }

    fn cut(&mut self) {
        self.held.sort_by(|a, b| self.filter.compare(a, b));
        self.held.truncate(self.filter.needed());
        self.was_cut = true;
    }

    /// Those that are drawn, in order.
    pub fn into_page(mut self) -> Vec<Candidate> {
        self.cut();
        self.held.split_off(self.filter.offset.min(self.held.len()))
    }
}
