//! What is known of some episodes, and of all that they wait for.

use std::collections::{BTreeMap, BTreeSet};

use super::key::Key;
use super::row::Row;
use super::source::{KEYS, Rows, Source};
use crate::pg::Table;
use crate::pg::template::{fill, quote};

/// How many exports one answer explains, following dependencies.
pub(super) const EXPORTS: usize = 8;
/// How many earlier hydrations say what is usual.
const EARLIER: usize = 101;

const EPISODES: &str = include_str!("../../sql/why/episodes.sql");
const OPERATORS: &str = include_str!("../../sql/why/operators.sql");
const UNHEARD: &str = include_str!("../../sql/why/unheard.sql");
const BLOCKERS: &str =
    "SELECT * FROM hydralog.blockers WHERE {keys} ORDER BY since, address, worker_id";
const DEPENDENCIES: &str = "SELECT * FROM hydralog.dependencies WHERE {keys}";
const PROFILES: &str = "SELECT * FROM hydralog.profiles WHERE {keys}";
const EXPECTED: &str = "SELECT replica, run, export_id, dataflow_id, expected_hydration_time \
                        FROM hydralog.status WHERE {keys}";

/// The rows that answers are made from. The number of statements does not grow with each episode.
#[derive(Default)]
pub(crate) struct Facts {
    episodes: Rows,
    blockers: Rows,
    operators: Rows,
    dependencies: Rows,
    unheard: Rows,
    profiles: Rows,
    expected: Rows,
    hydrations: BTreeMap<Key, Row>,
    /// For an id that its reader's run never installed, the episode that stands in for it.
    elsewhere: BTreeMap<String, Key>,
}

fn of<'a>(rows: &'a Rows, key: &Key) -> &'a [Row] {
    rows.get(key).map_or(&[], Vec::as_slice)
}

fn lists<'a>(ids: impl Iterator<Item = &'a str>) -> Vec<String> {
    let distinct = Vec::from_iter(BTreeSet::from_iter(ids).into_iter().map(quote));
    distinct.chunks(KEYS).map(|ids| ids.join(", ")).collect()
}

impl Facts {
    /// Reads what is needed to explain each of `keys`, which are distinct.
    pub async fn load<E, F: Future<Output = Result<Table, E>>>(
        source: &Source<impl Fn(String) -> F>,
        keys: &[Key],
    ) -> Result<Self, E> {
        let (mut facts, mut next) = (Self::default(), keys.to_vec());
        for _ in 0..EXPORTS {
            facts.episodes.extend(source.rows_of(EPISODES, &next).await?);
            facts.blockers.extend(source.rows_of(BLOCKERS, &next).await?);
            facts.operators.extend(source.rows_of(OPERATORS, &next).await?);
            facts.dependencies.extend(source.rows_of(DEPENDENCIES, &next).await?);
            facts.unheard.extend(source.rows_of(UNHEARD, &facts.unexplained(&next)).await?);
            for ids in facts.unplaced_ids(&next) {
                for key in source.most_troubled(format!("export_id IN ({ids})"), 1 << 20).await? {
                    facts.elsewhere.entry(key.export_id.clone()).or_insert(key);
                }
            }
            next = facts.awaited_by(&next);
        }
        for ids in lists(keys.iter().map(|key| &*key.export_id)) {
            let sql = fill(include_str!("../../sql/why/earlier.sql"), &[("ids", ids)]);
            facts
                .hydrations
                .extend(source.rows(sql).await?.into_iter().map(|row| (row.key(), row)));
        }
        facts.profiles = source.rows_of(PROFILES, keys).await?;
        facts.operators.extend(source.rows_of(OPERATORS, &facts.previous_of(keys)).await?);
        facts.expected = source.rows_of(EXPECTED, &facts.hydrating_first_time(keys)).await?;
        Ok(facts)
    }

    /// Those of `keys` that have not hydrated, though nothing is known to hold them.
    fn unexplained(&self, keys: &[Key]) -> Vec<Key> {
        let is_open = |e: &Row| e.get("hydration_time").is_none() && e.text("fate") != "dropped";
        let free = keys.iter().filter(|key| self.blockers(key).is_empty());
        free.filter(|key| self.episode(key).is_some_and(is_open)).cloned().collect()
    }

    fn unplaced_ids(&self, keys: &[Key]) -> Vec<String> {
        let all = keys.iter().flat_map(|key| of(&self.dependencies, key));
        let unplaced = all.filter(|on| on.get("on_dataflow_id").is_none());
        lists(unplaced.map(|on| on.text("on_export_id")))
    }

    /// What `keys` wait for, and has not been read.
    fn awaited_by(&self, keys: &[Key]) -> Vec<Key> {
        let waits = |key: &&Key| self.blockers(key).iter().any(|b| b.text("cause") == "dependency");
        let all = keys.iter().filter(waits).flat_map(|key| self.dependencies(key));
        let new = all.filter_map(|own| own.1).filter(|key| !self.episodes.contains_key(key));
        BTreeSet::from_iter(new).into_iter().collect()
    }

    /// The hydration before each of `keys`, unless its operators have been read.
    fn previous_of(&self, keys: &[Key]) -> Vec<Key> {
        let previous = keys.iter().filter_map(|key| self.earlier(key).next()).map(Row::key);
        let new = previous.filter(|key| !self.episodes.contains_key(key));
        BTreeSet::from_iter(new).into_iter().collect()
    }

    fn hydrating_first_time(&self, keys: &[Key]) -> Vec<Key> {
        let is_hydrating = |e: &Row| e.get("health").is_some() && e.get("hydration_time").is_none();
        let first = keys.iter().filter(|key| self.earlier(key).next().is_none());
        first.filter(|key| self.episode(key).is_some_and(is_hydrating)).cloned().collect()
    }

    pub(super) fn episode(&self, key: &Key) -> Option<&Row> {
        of(&self.episodes, key).first()
    }

    pub(super) fn blockers(&self, key: &Key) -> &[Row] {
        of(&self.blockers, key)
    }

    /// The workers that have said nothing of it, if it has no blockers.
    pub(super) fn unheard_workers(&self, key: &Key) -> Vec<&str> {
        of(&self.unheard, key).iter().map(|row| row.text("worker_id")).collect()
    }

    pub(super) fn profile(&self, key: &Key) -> Option<&Row> {
        of(&self.profiles, key).first()
    }

    /// Its operators, costliest first, with the columns of `sql/why/operators.sql`.
    pub fn operators(&self, key: &Key) -> &[Row] {
        of(&self.operators, key)
    }

    /// Each id that it reads, with the episode if one is known.
    pub fn dependencies(&self, key: &Key) -> impl Iterator<Item = (&str, Option<Key>)> {
        of(&self.dependencies, key).iter().map(|on| {
            let id = on.text("on_export_id");
            let in_run = |dataflow_id| Key { export_id: id.into(), dataflow_id, ..on.key() };
            (
                id,
                on.number("on_dataflow_id").map(in_run).or_else(|| self.elsewhere.get(id).cloned()),
            )
        })
    }

    /// The earlier hydrations of its id on its replica, latest first.
    pub fn earlier(&self, key: &Key) -> impl Iterator<Item = &Row> {
        self.hydrations.range(key.earliest()..key.clone()).rev().map(|own| own.1)
    }

    /// The median of the earlier hydrations, or else what other replicas lead one to expect.
    pub(super) fn usual_micros(&self, key: &Key) -> Option<i128> {
        let times = self.earlier(key).take(EARLIER).filter_map(|row| row.micros("hydration_time"));
        let mut times = Vec::from_iter(times);
        times.sort_unstable();
        match times.get(times.len() / 2) {
            Some(upper) => Some((upper + times[(times.len() - 1) / 2]) / 2),
            None => of(&self.expected, key).first()?.micros("expected_hydration_time"),
        }
    }
}
