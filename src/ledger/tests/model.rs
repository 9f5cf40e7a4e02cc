//! The rules as checks on what a reader sees, and slow, plain models of a ledger to compare with.

use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::*;

/// Export, worker, dataflow, stage and time.
pub type Row = (String, u32, u64, Stage, i64);

/// What a reader sees.
#[derive(Debug, Default, PartialEq)]
pub struct View {
    pub lifecycle: Vec<Row>,
    pub exports: BTreeSet<(String, u32, u64)>,
    /// Every episode's fate and number of rows.
    pub episodes: BTreeMap<(String, u64), (&'static str, usize)>,
}

impl View {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut view = Self::default();
        for episode in snapshot.episodes() {
            let (id, dataflow) = (episode.export_id().to_owned(), episode.dataflow_id());
            view.episodes
                .insert((id.clone(), dataflow), (episode.fate().name(), episode.rows().count()));
            let rows = |relation: PerWorker| {
                let included = snapshot.runs().any(|run| relation.includes(Some(run), episode));
                let id = &id;
                episode.workers().filter(move |_| included).flat_map(move |worker| {
                    worker.rows(relation.stages_of(&worker)).map(move |(stage, at)| {
                        (id.clone(), worker.id.into(), dataflow, stage, at.micros())
                    })
                })
            };
            view.lifecycle.extend(rows(PerWorker::Lifecycle));
            view.exports.extend(rows(PerWorker::Exports).map(|row: Row| (row.0, row.1, row.2)));
        }
        view.lifecycle.sort();
        view
    }

    /// The first of R1 to R4 that does not hold.
    pub fn violation(&self) -> Option<&'static str> {
        let rows = &self.lifecycle;
        let any_pair = |bad: &dyn Fn(&Row, &Row) -> bool| {
            (0..rows.len()).any(|a| {
                (0..rows.len()).any(|b| a != b && rows[a].0 == rows[b].0 && bad(&rows[a], &rows[b]))
            })
        };
        let has = |id: &str, worker, stage| {
            rows.iter().any(|row| (&*row.0, row.1, row.3) == (id, worker, stage))
        };
        let needs = |stage| match stage {
            Stage::Installed | Stage::Started | Stage::Dropped => Stage::Installed,
            Stage::Hydrated => Stage::Started,
            Stage::WriteBlocked | Stage::Written => Stage::Hydrated,
            Stage::WriteUnblocked => Stage::WriteBlocked,
        };
        let is_exported = |row: &Row| self.exports.contains(&(row.0.clone(), row.1, row.2));
        let rules = [
            ("R1", any_pair(&|a, b| (a.1, a.3) == (b.1, b.3))),
            ("R2", any_pair(&|a, b| a.2 != b.2)),
            (
                "R3",
                any_pair(&|a, b| a.1 == b.1 && a.3 < b.3 && a.4 > b.4)
                    || rows.iter().any(|r| !has(&r.0, r.1, needs(r.3))),
            ),
            (
                "R4",
                rows.iter().any(|r| is_exported(r) == has(&r.0, r.1, Stage::Dropped))
                    || self.exports.iter().any(|x| !has(&x.0, x.1, Stage::Installed)),
            ),
        ];
        rules.into_iter().find(|rule| rule.1).map(|rule| rule.0)
    }
}

/// What happens to an older episode's rows when its id is installed again.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    /// They stay until their delay runs out.
    Never,
    /// Those of the installing worker leave.
    PerWorker,
    AllWorkers,
}

#[derive(Clone, Default)]
struct Held {
    times: BTreeMap<(u32, Stage), i64>,
    superseded: bool,
    ended: Option<i64>,
}

/// A ledger for workers whose own streams are in order, apart from repeats and gaps.
#[derive(Clone)]
pub struct Model {
    flush: Flush,
    workers: u32,
    pub delay: i64,
    episodes: BTreeMap<(String, u64), Held>,
    /// The newest dataflow that each worker has installed under each id.
    newest: BTreeMap<(String, u32), u64>,
    departed: BTreeSet<(String, u64)>,
    pub ends: i64,
}

impl Model {
    pub fn new(flush: Flush, workers: u32, delay: i64) -> Self {
        let (episodes, newest, departed) = Default::default();
        Self { flush, workers, delay, episodes, newest, departed, ends: 0 }
    }

    /// R5: an episode leaves whole, exactly at its end plus the delay.
    pub fn advance(&mut self, now: i64) {
        let left = self
            .episodes
            .extract_if(.., |_, held| held.ended.is_some_and(|end| end + self.delay <= now));
        self.departed.extend(left.map(|(key, _)| key));
    }

    pub fn record(&mut self, now: i64, event: &Event) {
        self.advance(now);
        let (id, worker) = (event.export_id.to_string(), event.worker_id);
        let key = (id.clone(), event.dataflow_id);
        if self.departed.contains(&key) {
            return;
        }
        let times = &mut self.episodes.entry(key).or_default().times;
        if event.stage == Stage::Hydrated {
            let installed = times[&(worker, Stage::Installed)];
            times.entry((worker, Stage::Started)).or_insert(installed);
        }
        times.entry((worker, event.stage)).or_insert(event.occurred_at.micros());
        let newest = self.newest.entry((id.clone(), worker)).or_default();
        *newest = event.dataflow_id.max(*newest);
        let current = self.episodes.keys().filter(|key| key.0 == id).map(|key| key.1).max();
        for ((_, dataflow), held) in self.episodes.iter_mut().filter(|(key, _)| key.0 == id) {
            held.superseded |= Some(*dataflow) < current;
            let is_done = |w| {
                held.times.contains_key(&(w, Stage::Dropped))
                    || self.newest.get(&(id.clone(), w)) > Some(dataflow)
            };
            if held.ended.is_none() && (0..self.workers).all(is_done) {
                (held.ended, self.ends) = (Some(now), self.ends + 1);
            }
        }
    }

    pub fn view(&self) -> View {
        let mut view = View::default();
        for ((id, dataflow), held) in &self.episodes {
            let dropped = |worker| held.times.contains_key(&(worker, Stage::Dropped));
            let fate = held.ended.map_or("live", |_| {
                if (0..self.workers).all(dropped) { "dropped" } else { "lost" }
            });
            view.episodes.insert((id.clone(), *dataflow), (fate, held.times.len()));
            for ((worker, stage), at) in &held.times {
                let flushed = match self.flush {
                    Flush::Never => false,
                    Flush::PerWorker => self.newest[&(id.clone(), *worker)] > *dataflow,
                    Flush::AllWorkers => held.superseded,
                };
                if !flushed {
                    view.lifecycle.push((id.clone(), *worker, *dataflow, *stage, *at));
                    view.exports
                        .extend((!dropped(*worker)).then(|| (id.clone(), *worker, *dataflow)));
                }
            }
        }
        view.lifecycle.sort();
        view
    }
}
