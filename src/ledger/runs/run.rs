//! What the ledger knows of each replica, its runs and their processes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::roster::Roster;
use crate::ledger::intake::refusal::Limit;
use crate::ledger::observations::observed::Silence;
use crate::ledger::values::note::Notes;
use crate::ledger::{EndedBy, Program, RunId, Timestamp, limits};

/// Whether a run's episodes can be live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Live,
    /// Lost until each of its processes has sent its live state.
    Silent,
    /// Lost for good if it exited, and else for as long as a newer run is held.
    Over,
}

/// A process that sends heartbeats.
#[derive(Clone, Debug, Default)]
pub(crate) struct Process {
    /// What its silence counts from: when it spoke, or when the ledger could listen again.
    pub heard_at: Timestamp,
    /// Whether it has sent its live state since it appeared or its run fell silent.
    pub synced: bool,
    /// The workers whose live state is arriving, in order.
    pub syncing: Option<Vec<u16>>,
    pub shed: u64,
    /// When it last spoke.
    pub spoke_at: Timestamp,
    /// The same on its own clock, if that is known.
    pub alive_until: Option<Timestamp>,
    /// Its clock less the ledger's, by its latest two heartbeats.
    pub offsets: [Option<i64>; 2],
    /// The highest `sync_id` that it has begun.
    pub sync_id: Option<u64>,
    pub said_goodbye: bool,
    /// By its latest heartbeat.
    pub has_backlog: bool,
}

impl Process {
    /// Whether a heartbeat that was sent at `sent_at` comes after a later one.
    pub fn has_overtaken(&self, sent_at: Option<Timestamp>) -> bool {
        sent_at.is_some() && sent_at < self.alive_until
    }

    /// A heartbeat that is delayed reads as a slow clock, so the larger of two is the better.
    pub fn clock_offset(&self) -> Option<i64> {
        self.offsets[0].max(self.offsets[1])
    }
}

/// What the ledger knows of one run.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) id: Arc<RunId>,
    pub(crate) status: Status,
    pub(crate) workers: u32,
    pub(crate) last_seen_at: Timestamp,
    /// How many of its episodes the ledger holds.
    pub(crate) episodes: u64,
    /// The highest dataflow id and the latest time among its episodes that are not even remembered.
    pub(crate) departed: Option<(u64, Timestamp)>,
    /// For each worker, the dataflow id up to which its live state was complete.
    pub(crate) synced_through: BTreeMap<u16, u64>,
    pub(crate) in_process: bool,
    pub(crate) processes: BTreeMap<u32, Process>,
    /// The highest dataflow id among those of `departed` that were lost, and so may still run.
    pub(crate) departed_lost: Option<u64>,
    pub(crate) ended_by: Option<EndedBy>,
    pub(crate) first_seen_at: Option<Timestamp>,
    /// Its latest sign of life other than a heartbeat, on its own clock.
    pub(crate) alive_until: Option<Timestamp>,
    /// Its latest event's time less that of its arrival. Its clock is at least this far ahead.
    pub(crate) event_offset: Option<i64>,
    /// Set if only `workers` of its workers, from this one, report to this ledger.
    pub(crate) first_worker: Option<u32>,
    /// When it was last found to share its replica's name with another program.
    pub(crate) clashed_at: Option<Timestamp>,
    pub(crate) silent_workers: BTreeMap<u32, Silence>,
    /// When a silence that had degraded its exports ended, on its own clock.
    pub(crate) stepped_again_at: Option<Timestamp>,
    /// The workers whose panic has been counted.
    pub(crate) panicked: BTreeSet<u32>,
    /// An operator has retired it, alive or dead.
    pub(crate) is_dismissed: bool,
    pub(crate) notes: Arc<Notes>,
    pub(crate) roster: Arc<Roster>,
}

impl Run {
    pub(in crate::ledger) fn new(id: &RunId, now: Timestamp) -> Self {
        Self {
            id: Arc::new(id.clone()),
            status: Status::Live,
            workers: 0,
            last_seen_at: now,
            episodes: 0,
            departed: None,
            synced_through: BTreeMap::new(),
            in_process: false,
            processes: BTreeMap::new(),
            departed_lost: None,
            ended_by: None,
            first_seen_at: Some(now),
            alive_until: None,
            event_offset: None,
            first_worker: None,
            clashed_at: None,
            silent_workers: BTreeMap::new(),
            stepped_again_at: None,
            panicked: BTreeSet::new(),
            is_dismissed: false,
            notes: Arc::default(),
            roster: Arc::default(),
        }
    }

    /// The replica and the run's number.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Whether the run is the replica's newest, and has neither exited nor fallen silent.
    pub fn is_live(&self) -> bool {
        self.status == Status::Live
    }

    /// Why it is not live. `None` if it is, or if a release that did not say why stored it.
    pub fn ended_by(&self) -> Option<EndedBy> {
        self.ended_by
    }

    /// Which process it is, if it has said.
    pub fn program(&self) -> Option<&Program> {
        self.notes.program.as_ref().map(|(_, program)| program)
    }

    /// Whether it is live, and has not said in an event file that it exited.
    pub(crate) fn is_running(&self) -> bool {
        self.is_live() && self.notes.exited_at.is_none()
    }

    /// Whether anything but its events says that it is there.
    pub(crate) fn gives_signs_of_life(&self) -> bool {
        self.in_process || !self.processes.is_empty() || self.program().is_some()
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.ended_by == Some(EndedBy::Exit) || self.notes.exited_at.is_some()
    }

    /// Whether it fell silent, or exited after a panic.
    pub(crate) fn is_dead(&self) -> bool {
        self.ended_by == Some(EndedBy::Silence) || self.has_exited() && !self.panicked.is_empty()
    }

    /// Whether it has ended, and stays for as long as it is its replica's newest.
    pub(in crate::ledger) fn is_kept(&self) -> bool {
        !self.is_live() && !self.is_dismissed
    }

    /// When it began, as far as is known, on its own clock.
    pub(crate) fn began_at(&self) -> Option<Timestamp> {
        self.notes.began_at.into_iter().chain(self.roster.began_at).min()
    }

    /// Whether it ought to have this user export, and has not hydrated it.
    pub(crate) fn awaits(&self, lasting_id: &str) -> bool {
        self.roster.awaited.contains_key(lasting_id)
    }

    /// Whether some process of it has said that it has more to send.
    pub(crate) fn is_partly_known(&self) -> bool {
        self.processes.values().any(|process| process.syncing.is_some() || process.has_backlog)
    }

    /// How many workers it has, as far as the ledger knows.
    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// The lowest id among [`Self::workers`]: 0, unless the rest of a cluster reports elsewhere.
    pub fn first_worker(&self) -> u32 {
        self.first_worker.unwrap_or(0)
    }

    /// Whether the worker has stopped stepping, and is using a core.
    pub(crate) fn is_silent_and_busy(&self, worker: u32) -> bool {
        self.silent_workers.get(&worker).is_some_and(|silence| silence.is_busy == Some(true))
    }

    /// When the ledger first heard of it, on the ledger's clock.
    pub fn first_seen_at(&self) -> Option<Timestamp> {
        self.first_seen_at
    }

    /// When the ledger last heard from it, on the ledger's clock.
    pub fn last_seen_at(&self) -> Timestamp {
        self.last_seen_at
    }

    /// The oldest of its processes' latest heartbeats, on the ledger's clock.
    pub fn all_heard_at(&self) -> Option<Timestamp> {
        self.processes.values().map(|process| process.spoke_at).min()
    }

    /// Microseconds by which a process's clock is ahead of the ledger's, for the one furthest off.
    pub fn clock_offset_micros(&self) -> Option<i64> {
        self.processes.values().filter_map(Process::clock_offset).max_by_key(|offset| offset.abs())
    }

    /// What its clock reads when the ledger's reads `now`.
    pub(crate) fn own_time(&self, now: Timestamp) -> Timestamp {
        let now = now.micros().saturating_add(self.clock_offset_micros().unwrap_or(0));
        self.alive_until.unwrap_or(Timestamp::MIN).max(now.into())
    }

    /// The last moment at which all of it is known to have been alive, on its own clock.
    pub(crate) fn alive_until(&self) -> Option<Timestamp> {
        let heartbeats = self.processes.values().map(|process| process.alive_until).min().flatten();
        // An event does not say which process sent it.
        heartbeats.max(self.alive_until.filter(|_| self.processes.len() < 2))
    }

    /// Brings its times on the ledger's clock down to `now`, after that clock has gone back.
    pub(super) fn bring_down_to(&mut self, now: Timestamp) {
        let processes =
            self.processes.values_mut().flat_map(|p| [&mut p.heard_at, &mut p.spoke_at]);
        let of_run = self.first_seen_at.iter_mut().chain(&mut self.clashed_at);
        for at in of_run.chain([&mut self.last_seen_at]).chain(processes) {
            *at = now.min(*at);
        }
    }

    pub(in crate::ledger) fn is_syncing(&self, worker: u16) -> bool {
        let mut lists = self.processes.values().flat_map(|process| &process.syncing);
        lists.any(|workers| workers.binary_search(&worker).is_ok())
    }

    /// Whether all its processes have said goodbye.
    pub(super) fn has_said_goodbye(&self) -> bool {
        !self.processes.is_empty() && self.processes.values().all(|process| process.said_goodbye)
    }

    /// Whether it has no episodes, and nothing says that it is still there.
    pub(in crate::ledger) fn holds_nothing(&self) -> bool {
        self.episodes == 0 && !(self.is_running() && self.gives_signs_of_life())
    }
}

/// The runs of one replica that are held, oldest first. Never empty; only the last can be live.
#[derive(Clone, Debug, Default)]
pub(crate) struct Replica {
    pub runs: VecDeque<Run>,
    /// The highest number and the latest time among its runs that are not even remembered.
    pub forgotten: Option<(u64, Timestamp)>,
    pub tally: Tally,
    pub live: Live,
}

/// A number of live episodes, and the memory that they hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Live {
    pub episodes: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Replicas(pub BTreeMap<Arc<str>, Replica>);

impl Replicas {
    pub fn get(&self, id: &RunId) -> Option<&Run> {
        let runs = &self.0.get(&*id.replica)?.runs;
        runs.get(runs.binary_search_by_key(&id.run, |run| run.id.run).ok()?)
    }

    pub fn run(&mut self, id: &RunId) -> Option<&mut Run> {
        let runs = &mut self.0.get_mut(&*id.replica)?.runs;
        let index = runs.binary_search_by_key(&id.run, |run| run.id.run).ok()?;
        Some(&mut runs[index])
    }

    pub fn count(&mut self, id: &RunId, count: impl FnOnce(&mut Tally)) {
        if let Some(replica) = self.0.get_mut(&*id.replica) {
            count(&mut replica.tally);
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.values().flat_map(|replica| &replica.runs)
    }

    pub fn newest(&self, replica: &str) -> Option<&Run> {
        self.0.get(replica)?.runs.back()
    }

    pub fn newest_runs(&self) -> impl Iterator<Item = &Run> {
        self.0.values().filter_map(|replica| replica.runs.back())
    }

    pub fn live_runs(&self) -> impl Iterator<Item = &Run> {
        self.newest_runs().filter(|run| run.is_live())
    }

    pub fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.0.values_mut().flat_map(|replica| &mut replica.runs)
    }

    /// An error if the run cannot be added.
    pub fn check_room(&self, id: &RunId) -> Result<(), Limit> {
        if id.replica.len() > limits::ID_BYTES {
            Err(Limit::IdBytes)
        } else if i64::try_from(id.run).is_err() {
            Err(Limit::Number)
        } else if self.0.len() >= limits::REPLICAS && !self.0.contains_key(&id.replica) {
            Err(Limit::Replicas)
        } else {
            Ok(())
        }
    }
}

/// `highest`, raised to take in `id` and `at`.
pub(in crate::ledger) fn raise(highest: &mut Option<(u64, Timestamp)>, id: u64, at: Timestamp) {
    *highest = Some(highest.map_or((id, at), |highest| (highest.0.max(id), highest.1.max(at))));
}

/// What has befallen a replica since the ledger's process started. None of it is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub runs_begun: u64,
    /// In the order of [`EndedBy::ALL`].
    pub runs_ended: [u64; EndedBy::ALL.len()],
    /// One for each worker of each run that has panicked.
    pub panics: u64,
    /// The episodes that ended before they hydrated, by population.
    pub unhydrated: [u64; 2],
}
