//! Plays a recording into a ledger, with the ledger's clock following the events.

use std::collections::HashMap;

use super::Recording;
use super::endings::{self, run_of, time_of};
use crate::ledger::{
    Assignment, EVENT_TOLERANCE, Input, Ledger, News, Population, Receipt, Timestamp,
};

/// How to replay a recording.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    at: Option<Timestamp>,
    today: Option<Timestamp>,
    keep_all: bool,
    settings: Vec<Assignment>,
}

/// The outcome of a replay.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replayed {
    /// The ledger, with its clock where the replay stopped.
    pub ledger: Ledger,
    /// What became of the events up to there.
    pub receipt: Receipt,
    /// How many episodes have left by then.
    pub departed: u64,
}

impl Replay {
    /// Stops the clock at `at` and leaves later events out. The default is the last event.
    #[must_use]
    pub fn at(mut self, at: Option<Timestamp>) -> Self {
        self.at = at;
        self
    }

    /// Gives the present time. An event dated well after it counts as `clock_skew`, and does not
    /// move the clock.
    #[must_use]
    pub fn today(mut self, now: Timestamp) -> Self {
        self.today = Some(now);
        self
    }

    /// Turns expiry and budgets off.
    #[must_use]
    pub fn keep_all(mut self, keep_all: bool) -> Self {
        self.keep_all = keep_all;
        self
    }

    /// Replays under these settings instead of the defaults.
    #[must_use]
    pub fn settings(mut self, settings: Vec<Assignment>) -> Self {
        self.settings = settings;
        self
    }

    /// Replays a recording, whose events may come in any order. A run whose host has neither
    /// exited nor is known to be running ends as lost.
    pub fn play(
        self,
        Recording { mut events, mut writers, mut observations, .. }: Recording,
    ) -> Replayed {
        events.sort_by_key(|event| {
            (event.occurred_at, event.run.run, event.dataflow_id, event.stage)
        });
        observations.sort_by_key(time_of);
        endings::settle(&mut writers, &mut observations, &events);
        let credible = self.today.map_or(Timestamp::MAX, |now| now.plus(EVENT_TOLERANCE));
        let mut times = events.iter().map(|event| event.occurred_at);
        let last = times.clone().rfind(|at| *at <= credible).or(times.next_back());
        let is_beginning = |input: &&Input| matches!(input, Input::Note(note) if matches!(note.news, News::Began(_)));
        let beginnings = observations.iter().filter(is_beginning).map(time_of);
        let last = last.max(beginnings.filter(|at| *at <= credible).max());
        // With expiry on, a later clock would only make episodes leave.
        let running = writers.iter().filter(|writer| self.keep_all && !writer.was_killed);
        let last = last.max(running.map(|writer| writer.alive_until.min(credible)).max());
        let (at, until) = (self.at.or(last).unwrap_or_default(), self.at.unwrap_or(Timestamp::MAX));
        let mut ledger = if self.keep_all { Ledger::keeping_all() } else { Ledger::new() };
        ledger.ignore_shares(true);
        #[cfg(feature = "sql")]
        ledger.take_departures();
        ledger.apply(Timestamp::MIN, &Input::Configure(self.settings));
        // A run was whole until the first of its writers died.
        let mut alive = HashMap::new();
        for writer in &writers {
            let run = alive.entry(&writer.run).or_insert(until);
            *run = writer.alive_until.min(*run);
        }
        let mut observations =
            observations.iter().take_while(|input| time_of(input) <= until).peekable();
        let mut observe_before = |ledger: &mut Ledger, time| {
            while let Some(input) = observations.next_if(|input| time_of(input) < time) {
                ledger.apply(time_of(input).min(at), input);
                if let Some(run) = run_of(input) {
                    let sign = alive.get(&**run).copied().unwrap_or(Timestamp::MIN);
                    ledger.note_alive(run, time_of(input).min(credible).max(sign));
                }
            }
        };
        let mut receipt = Receipt::default();
        for event in events.iter().take_while(|event| event.occurred_at <= until) {
            observe_before(&mut ledger, event.occurred_at);
            let now = event.occurred_at.min(at);
            receipt += ledger.record(now, event);
            // The ledger cannot see this itself while its clock follows the events.
            if let Some(today) = self.today.filter(|_| now > credible) {
                ledger.note_future(event, today);
            }
            if let Some(sign) = alive.get(&*event.run) {
                ledger.note_alive(&event.run, *sign);
            }
        }
        observe_before(&mut ledger, Timestamp::MAX);
        ledger.advance(at);
        for writer in writers.iter().filter(|writer| !writer.was_killed) {
            ledger.check_name(&writer.run, writer.alive_until.min(until));
        }
        for writer in writers.iter().filter(|w| w.was_killed && w.alive_until <= until) {
            ledger.note_killed(&writer.run);
        }
        ledger.ignore_shares(self.keep_all);
        let snapshot = ledger.snapshot();
        let left = Population::ALL.map(|population| snapshot.retention(population));
        Replayed { ledger, receipt, departed: left.iter().map(|r| r.expired + r.evicted).sum() }
    }
}
