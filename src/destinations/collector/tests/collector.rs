//! A collector on virtual time, which checks the rules after everything that it does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::TIMEOUT;
use crate::events::protocol::{self, Reply};
use crate::ledger::tests::model::View;
use crate::ledger::*;

/// A run, an export id and a dataflow id.
pub type Key = (u64, String, u64);
type Rows = BTreeSet<(u32, Stage, Timestamp)>;

fn key(episode: &Episode) -> Key {
    (episode.run().run, episode.export_id().into(), episode.dataflow_id())
}

#[derive(Default)]
pub struct Collector {
    pub ledger: Ledger,
    /// The episodes that have left the ledger and not returned.
    stored: BTreeMap<Key, Arc<Episode>>,
    /// The rows of every request that it has answered.
    acknowledged: BTreeMap<Key, Rows>,
    /// When each process of each run last spoke, or the collector last started.
    pub heard: BTreeMap<(u64, u32), Timestamp>,
    pub returns: u64,
    /// A data directory that is given the same inputs.
    #[cfg(feature = "sql")]
    pub twin: Option<crate::history::tests::Twin>,
}

impl Collector {
    pub fn start(&mut self, now: Timestamp) {
        let settings = [
            ("compute_lifecycle_retraction_delay", "1s"),
            ("compute_lifecycle_retraction_delay_transient", "1s"),
            ("compute_lifecycle_memory_budget", "64kB"),
            ("compute_lifecycle_slow_threshold", "0"),
            ("replica_heartbeat_timeout", "1s"),
        ];
        let settings = settings.map(|(name, value)| Assignment::parse(name, value).unwrap());
        #[cfg(feature = "sql")]
        self.twin.iter_mut().for_each(|twin| twin.restart_and_compare(&self.ledger));
        self.ledger.take_departures();
        self.heard.values_mut().for_each(|at| *at = now);
        self.apply(now, &[Input::Restarted, Input::Configure(settings.into())]);
    }

    pub fn post(&mut self, now: Timestamp, body: &str) -> Reply {
        let inputs = protocol::read(body).unwrap();
        let mut new = 0;
        for input in &inputs {
            match input {
                Input::Event(event) => {
                    let key = (event.run.run, event.export_id.to_string(), event.dataflow_id);
                    let row = (event.worker_id, event.stage, event.occurred_at);
                    new += u64::from(self.acknowledged.entry(key).or_default().insert(row));
                }
                Input::Heartbeat(Heartbeat { sender, .. })
                | Input::SyncBegin { sender, .. }
                | Input::SyncEnd { sender, .. }
                | Input::Goodbye(sender) => {
                    _ = self.heard.insert((sender.run.run, sender.process), now)
                }
                _ => {}
            }
        }
        let receipt = self.apply(now, &inputs);
        assert_eq!(
            (receipt.accepted, receipt.refused),
            (new, 0),
            "accepted and refused, of\n{body}"
        );
        Reply::new(receipt, self.ledger.settings(), "r")
    }

    pub fn apply(&mut self, now: Timestamp, inputs: &[Input]) -> Receipt {
        let mut receipt = Receipt::default();
        inputs.iter().for_each(|input| receipt += self.ledger.apply(now, input));
        self.ledger.advance(now);
        #[cfg(feature = "sql")]
        self.twin.iter_mut().for_each(|twin| twin.apply(now, inputs));
        let (departures, snapshot) = (self.ledger.take_departures(), self.ledger.snapshot());
        let is_quiet = departures.is_empty() && receipt.accepted == 0;
        let may_be_early = snapshot.retention(Population::User).evicted > 0;
        for departure in departures {
            match departure {
                Departure::Left(episode) => {
                    let is_due = episode.ended_at().unwrap().plus(TIMEOUT) <= now;
                    assert!(is_due || may_be_early, "R5: {episode:?} left early");
                    let earlier = self.stored.insert(key(&episode), episode);
                    assert!(earlier.is_none(), "{earlier:?} is stored twice");
                }
                Departure::Returned(episode) => {
                    self.returns += 1;
                    self.stored.remove(&key(&episode));
                }
            }
        }
        self.check_runs(&snapshot);
        if !is_quiet || inputs.len() > 1 {
            assert_eq!(View::of(&snapshot).violation(), None);
            self.check_history(&snapshot);
        }
        receipt
    }

    fn check_runs(&self, snapshot: &Snapshot) {
        let (now, newest) = (snapshot.now(), snapshot.newest_run("r").map(Run::id));
        for run in snapshot.runs() {
            assert_eq!(run.is_live(), run.ended_by().is_none());
            let mut processes = self.heard.iter().filter(|(process, _)| process.0 == run.id().run);
            let is_heard = processes.all(|(_, at)| now < at.plus(TIMEOUT));
            assert!(!run.is_live() || Some(run.id()) == newest && is_heard, "R9: {run:?} is live");
        }
        for episode in snapshot.episodes() {
            let is_in_live_run = snapshot.runs().any(|r| r.is_live() && r.id() == episode.run());
            match episode.ended_at() {
                None => assert!(is_in_live_run, "R9: {episode:?} is live"),
                Some(at) => {
                    let is_last = Some(episode.run()) == newest && !is_in_live_run;
                    let is_kept = is_last && episode.population() == Population::User;
                    assert!(is_kept || now < at.plus(TIMEOUT), "R5: {episode:?} stays too long");
                }
            }
        }
        assert!(snapshot.retention(Population::User).bytes <= 64 << 10, "R8");
    }

    /// History has each episode once, with exactly the rows acknowledged, and so does the summary.
    fn check_history(&self, snapshot: &Snapshot) {
        let mut all: Vec<_> =
            snapshot.episodes().chain(self.stored.values().map(|e| &**e)).collect();
        all.sort_by_key(|e| (e.run().run, e.export_id(), e.dataflow_id()));
        assert_eq!(all.len(), self.acknowledged.len(), "episodes in history");
        for (episode, (key, rows)) in all.iter().zip(&self.acknowledged) {
            assert!(episode.rows().eq(rows.iter().copied()), "R7: {key:?} has {episode:?}");
            let is_lost = episode.fate() == Fate::Lost;
            assert_eq!(episode.cause().is_some(), is_lost, "{episode:?}");
            assert!(episode.alive_until() <= Some(snapshot.now()), "{episode:?}");
        }
        let ended = all.iter().filter(|episode| episode.fate() != Fate::Live);
        let counted =
            snapshot.summary().map(|(.., period)| (period.ended, period.ended_unhydrated));
        assert_eq!(
            counted
                .fold((0, 0), |sum, counts| (sum.0 + counts.0 as usize, sum.1 + counts.1 as usize)),
            (
                ended.clone().count(),
                ended.filter(|episode| episode.hydrated_at().is_none()).count()
            )
        );
    }

    pub fn statuses(&self) -> BTreeMap<Key, Health> {
        self.ledger.snapshot().statuses().map(|row| (key(row.0), row.1)).collect()
    }

    #[cfg(feature = "sql")]
    pub fn compare_twin(&mut self) {
        if let Some(twin) = &mut self.twin {
            twin.restart_and_compare(&self.ledger);
            twin.compare_history(self.stored.values().map(|episode| &**episode));
        }
    }
}
