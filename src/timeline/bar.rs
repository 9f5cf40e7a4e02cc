//! One episode of a timeline, and the phases that its workers' times make.

use serde::Serialize;

use super::explanation::Explanation;
use super::filter::UNTROUBLED;
use crate::ledger::Stage;
use crate::why::{Key, Row};

/// What an episode is doing from each stage on.
const PHASES: [&str; 6] =
    ["queued", "hydrating", "hydrated", "write blocked", "writing", "written"];

/// Times are microseconds since 1970. `model.js` has the same fields.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Bar {
    #[serde(flatten)]
    pub key: Key,
    pub name: Option<String>,
    pub population: String,
    stage: String,
    pub fate: String,
    pub superseded: bool,
    hydrated_at: Option<i64>,
    pub details: Option<String>,
    pub cause: Option<String>,
    alive_until: Option<i64>,
    /// Each worker's id, and its time for each of [`Stage::ALL`].
    pub workers: Vec<(u32, [Option<i64>; 7])>,
    /// Where the filter's order puts it.
    place: usize,
    pub health: String,
    /// Its rank in `sql/timeline/judged.sql`.
    trouble: u8,
    is_in_trouble: bool,
    /// How long it took to hydrate, or has tried.
    took: Option<i64>,
    pub installed_at: i64,
    pub run_began_at: i64,
    pub critical_step: Option<u64>,
    /// The workers of its run that have said nothing of it.
    pub silent_workers: Vec<u32>,
    pub phases: Vec<Phase>,
    /// When its last event was.
    last_event_at: i64,
    pub explanation: Option<Explanation>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Phase {
    pub name: &'static str,
    pub from: i64,
    pub to: i64,
}

impl Bar {
    /// From a row of `sql/timeline/page.sql`.
    pub fn new(place: usize, row: &Row) -> Self {
        let text = |column| row.get(column).map(String::from);
        let (trouble, installed_at) =
            (row.number("trouble").unwrap_or(0), row.micros_i64("installed_at").unwrap_or(0));
        Self {
            key: row.key(),
            name: text("name"),
            population: row.text("population").into(),
            stage: row.text("stage").into(),
            fate: row.text("fate").into(),
            superseded: row.text("superseded") == "t",
            hydrated_at: row.micros_i64("hydrated_at"),
            details: text("details"),
            cause: text("cause"),
            alive_until: row.micros_i64("alive_until"),
            workers: Vec::new(),
            place,
            health: row.text("health").into(),
            trouble,
            is_in_trouble: trouble < UNTROUBLED,
            took: row.micros_i64("took").map(|took| took.max(0)),
            installed_at,
            run_began_at: installed_at,
            critical_step: row.number("critical_step"),
            silent_workers: Vec::new(),
            phases: Vec::new(),
            last_event_at: installed_at,
            explanation: None,
        }
    }

    /// Takes a row of `sql/timeline/events.sql`.
    pub fn add_event(&mut self, row: &Row) {
        let (Some(worker), Some(stage), Some(at)) = (
            row.number("worker_id"),
            Stage::from_name(row.text("event")),
            row.micros_i64("occurred_at"),
        ) else {
            return;
        };
        let place = self.place_of(worker).unwrap_or_else(|place| {
            self.workers.insert(place, (worker, [None; 7]));
            place
        });
        self.workers[place].1[stage as usize] = Some(at);
        self.last_event_at = self.last_event_at.max(at);
        self.cause = self.cause.take().or(row.get("cause").map(String::from));
    }

    fn place_of(&self, worker: u32) -> Result<usize, usize> {
        self.workers.binary_search_by_key(&worker, |own| own.0)
    }

    /// Works out the rest, once it has all its events. `run` is a row of `sql/timeline/runs.sql`.
    pub fn finish(&mut self, run: Option<&Row>, now: i64) {
        self.run_began_at =
            run.and_then(|run| run.micros_i64("began_at")).unwrap_or(self.installed_at);
        // Hydrating and being dropped take every worker that it has, whatever the run has.
        if self.hydrated_at.is_none() && self.fate != "dropped" {
            let [first, count] = ["first_worker", "workers"]
                .map(|column| run.and_then(|run| run.number::<u32>(column)).unwrap_or(0));
            let all = first..first.saturating_add(count);
            self.silent_workers = all.filter(|id| self.place_of(*id).is_err()).collect();
        }
        let until = if self.fate == "live" { Some(now) } else { self.alive_until };
        let end = self.last_event_at.max(until.unwrap_or(i64::MIN));
        for (stage, name) in Stage::ALL.into_iter().zip(PHASES) {
            let earliest = self.workers.iter().filter_map(|(_, times)| times[stage as usize]).min();
            // It is past hydrating only when all its workers are.
            let floor = if stage < Stage::Hydrated { Some(i64::MIN) } else { self.hydrated_at };
            let Some(mut from) = earliest.zip(floor).map(|(at, floor)| at.max(floor)) else {
                continue;
            };
            if let Some(before) = self.phases.last_mut() {
                from = from.max(before.from);
                before.to = from;
            }
            self.phases.push(Phase { name, from, to: end.max(from) });
        }
    }
}
