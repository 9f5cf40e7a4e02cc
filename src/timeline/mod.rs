//! A Gantt chart of episodes: as a live page, as one HTML file, or as a trace for Perfetto.
//!
//! [`Timeline::load`] reads one from any source, and [`Timeline::explain`] adds why each episode
//! is as it is. For one round trip, run [`Timeline::sql`] and give the results to [`Timeline::new`].

mod bar;
mod explanation;
mod filter;
mod html;
mod trace;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::bar::Bar;
use self::explanation::Explanation;
use self::filter::UNTROUBLED;
pub use self::filter::{Filter, Sort};
#[cfg(feature = "server")]
pub(crate) use self::html::live_page;
use crate::pg::Table;
use crate::pg::template::fill;
use crate::why::{Facts, Key, Row, Source};

const RUNS: &str = include_str!("../../sql/timeline/runs.sql");
const EVENTS: &str = include_str!("../../sql/timeline/events.sql");
/// How many episodes' facts are held at once.
const EXPLAINED_TOGETHER: usize = 2000;

/// The data behind a chart. Times are microseconds since 1970.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    now: i64,
    replicas: BTreeSet<String>,
    /// How many episodes pass the filter, drawn or not.
    matching: usize,
    /// How many would pass with each value of the filter's `health`.
    healths: BTreeMap<String, usize>,
    /// In the order of their installation.
    episodes: Vec<Bar>,
}

impl Timeline {
    /// Reads the episodes that `filter` chooses, and the events of those alone. `query` runs one
    /// statement.
    ///
    /// ```no_run
    /// # use hydralog::client::{Client, ClientError};
    /// use hydralog::timeline::{Filter, Timeline};
    ///
    /// # async fn draw(client: &Client) -> Result<String, ClientError> {
    /// let query = |sql: String| async move { client.query(&sql).await };
    /// let timeline = Timeline::load(&Filter::default(), query).await?.explain(query).await?;
    /// # Ok(timeline.to_html()) }
    /// ```
    pub async fn load<E, F: Future<Output = Result<Table, E>>>(
        filter: &Filter,
        query: impl Fn(String) -> F,
    ) -> Result<Self, E> {
        let source = Source(query);
        let page = source.rows(filter.page_sql()).await?;
        let counts = match filter.only {
            Some(_) => Vec::new(),
            None => source.rows(filter.counts_sql()).await?,
        };
        let mut missing = Vec::from_iter(page.iter().map(Row::key));
        let runs = BTreeSet::from_iter(missing.iter().map(|key| key.run.to_string()));
        let runs = match runs.len() {
            1..=1000 => format!("run IN ({})", Vec::from_iter(runs).join(", ")),
            count => (count > 0).to_string(),
        };
        let runs = source.rows(fill(RUNS, &[("is_chosen", runs)])).await?;
        // An episode that leaves the ledger meanwhile is found in history.
        let mut events = Vec::new();
        for relation in ["hydralog.episode_events", "hydralog.history_events"] {
            let sql = fill(EVENTS, &[("relation", relation.into())]);
            let found = source.rows_of(&sql, &missing).await?;
            missing.retain(|key| !found.contains_key(key));
            events.extend(found.into_values().flatten());
        }
        Ok(Self::assemble(&counts, &page, &runs, &events))
    }

    /// Adds to each episode the answer of `hydralog why`, its dependencies, its costliest
    /// operators and its earlier hydrations.
    pub async fn explain<E, F: Future<Output = Result<Table, E>>>(
        mut self,
        query: impl Fn(String) -> F,
    ) -> Result<Self, E> {
        let source = Source(query);
        for bars in self.episodes.chunks_mut(EXPLAINED_TOGETHER) {
            let keys: Vec<Key> = bars.iter().map(|bar| bar.key.clone()).collect();
            let facts = Facts::load(&source, &keys).await?;
            bars.iter_mut().for_each(|bar| bar.explanation = Explanation::new(&facts, &bar.key));
        }
        Ok(self)
    }

    /// The statements whose results make a timeline. They read every event that is known.
    pub fn sql(filter: &Filter) -> String {
        let page = filter.page_sql();
        let is_shown = format!(
            "EXISTS (SELECT 1 FROM ({page}) AS s WHERE s.replica = v.replica AND s.run = v.run \
             AND s.export_id = v.export_id AND s.dataflow_id = v.dataflow_id)"
        );
        let events = fill(EVENTS, &[("relation", fill("{events}", &[])), ("keys", is_shown)]);
        let runs = fill(RUNS, &[("is_chosen", "true".into())]);
        [filter.counts_sql(), page, runs, events].join(";\n")
    }

    /// The timeline that the results of [`Self::sql`] describe.
    pub fn new(results: &[Table]) -> Self {
        let [counts, page, runs, events] = ["matching", "took", "began_at", "event"].map(|name| {
            let table = results.iter().find(|table| table.columns.iter().any(|own| own.0 == name));
            Row::all(table.cloned().unwrap_or_default())
        });
        Self::assemble(&counts, &page, &runs, &events)
    }

    fn assemble(counts: &[Row], page: &[Row], runs: &[Row], events: &[Row]) -> Self {
        let now = page.iter().chain(counts).find_map(|row| row.micros_i64("now")).unwrap_or(0);
        let mut timeline = Self { now, ..Self::default() };
        for row in counts {
            timeline.replicas.insert(row.text("replica").into());
            timeline.matching += row.number("matching").unwrap_or(0);
            let trouble = (row.number("trouble") < Some(UNTROUBLED)).then_some("trouble");
            for health in [row.text("health")].into_iter().chain(trouble) {
                *timeline.healths.entry(health.into()).or_default() +=
                    row.number("chosen").unwrap_or(0);
            }
        }
        let bars = page.iter().enumerate().map(|(place, row)| (row.key(), Bar::new(place, row)));
        let mut bars = BTreeMap::from_iter(bars);
        for row in events {
            bars.entry(row.key()).and_modify(|bar| bar.add_event(row));
        }
        let runs = runs.iter().map(|row| ((row.text("replica"), row.key().run), row));
        let runs = BTreeMap::from_iter(runs);
        // One with no events has expired since the page was read.
        for mut bar in bars.into_values().filter(|bar| !bar.workers.is_empty()) {
            bar.finish(runs.get(&(&*bar.key.replica, bar.key.run)).copied(), now);
            timeline.episodes.push(bar);
        }
        timeline.episodes.sort_by_cached_key(|bar| {
            (bar.installed_at, bar.key.replica.clone(), bar.key.run, bar.key.dataflow_id)
        });
        timeline
    }

    /// How many episodes are drawn, and how many passed the filter.
    pub fn counts(&self) -> (usize, usize) {
        (self.episodes.len(), self.matching)
    }
}
