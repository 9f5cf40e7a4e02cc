//! A Gantt chart of episodes: as a live page, as one HTML file, or as a trace for Perfetto.
//!
//! Run [`Timeline::sql`] on any source, and give the results to [`Timeline::new`].

mod trace;

use serde::{Deserialize, Serialize};

use crate::events::parse_time;
use crate::ledger::Stage;
use crate::sql::{Table, template};

/// How many episodes a timeline draws unless told otherwise, and at most.
const LIMIT: (usize, usize) = (500, 100_000);

/// Which episodes to draw. An empty field lets all through.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Filter {
    /// Only this replica's.
    pub replica: String,
    /// Only this population's.
    pub population: String,
    /// Only those with this text in their id or name.
    pub text: String,
    /// At most this many: user episodes first, then notable ones, each newest first. Default: 500.
    pub limit: Option<usize>,
}

/// The data behind a chart. Times are microseconds since 1970.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    now: i64,
    replicas: Vec<String>,
    /// How many episodes pass the filter, drawn or not.
    matching: usize,
    episodes: Vec<Bar>,
}

#[derive(Clone, Debug, Serialize)]
struct Bar {
    replica: String,
    /// As text, like `dataflow_id`: JavaScript would round a large number.
    run: String,
    export_id: String,
    dataflow_id: String,
    name: Option<String>,
    population: String,
    stage: String,
    fate: String,
    superseded: bool,
    hydrated_at: Option<i64>,
    details: Option<String>,
    cause: Option<String>,
    /// Each worker's id, and its time for each of [`Stage::ALL`].
    workers: Vec<(u32, [Option<i64>; 7])>,
}

impl Timeline {
    /// The statements whose results make a timeline.
    pub fn sql(filter: &Filter) -> String {
        let values = [
            ("replica", template::quote(&filter.replica)),
            ("population", template::quote(&filter.population)),
            ("text", template::quote(&filter.text)),
            ("limit", filter.limit.unwrap_or(LIMIT.0).min(LIMIT.1).to_string()),
        ];
        template::fill(include_str!("../../sql/timeline.sql"), &values)
    }

    /// The timeline that the results of [`Self::sql`] describe.
    pub fn new(results: &[Table]) -> Self {
        let micros = |cell: &Option<String>| Some(parse_time(cell.as_deref()?).ok()?.micros());
        let text = |cell: &Option<String>| cell.clone().unwrap_or_default();
        let mut timeline = Self::default();
        for row in results.iter().flat_map(|table| &table.rows) {
            match &row[..] {
                [replica, matching, now] => {
                    timeline.replicas.push(text(replica));
                    timeline.matching += text(matching).parse().unwrap_or(0);
                    timeline.now = micros(now).unwrap_or(0);
                }
                [
                    replica,
                    run,
                    id,
                    dataflow,
                    name,
                    population,
                    stage,
                    fate,
                    superseded,
                    hydrated,
                    _,
                    details,
                    worker,
                    event,
                    at,
                    cause,
                ] => {
                    let key = [replica, run, id, dataflow].map(text);
                    if timeline.episodes.last().is_none_or(|b| {
                        [&b.replica, &b.run, &b.export_id, &b.dataflow_id] != key.each_ref()
                    }) {
                        let [replica, run, export_id, dataflow_id] = key;
                        timeline.episodes.push(Bar {
                            replica,
                            run,
                            export_id,
                            dataflow_id,
                            name: name.clone(),
                            population: text(population),
                            stage: text(stage),
                            fate: text(fate),
                            superseded: text(superseded) == "t",
                            hydrated_at: micros(hydrated),
                            details: details.clone(),
                            cause: None,
                            workers: Vec::new(),
                        });
                    }
                    if let (Some(bar), Some(stage)) =
                        (timeline.episodes.last_mut(), Stage::from_name(&text(event)))
                    {
                        bar.add(text(worker).parse().unwrap_or(0), stage, micros(at));
                        bar.cause = bar.cause.take().or(cause.clone());
                    }
                }
                _ => {}
            }
        }
        timeline
    }

    /// How many episodes are drawn, and how many passed the filter.
    pub fn counts(&self) -> (usize, usize) {
        (self.episodes.len(), self.matching)
    }

    /// One HTML file that needs no network.
    pub fn to_html(&self) -> String {
        // With `<` escaped, no text in the data can close its element.
        page(&serde_json::to_string(self).unwrap_or_default().replace('<', "\\u003c"))
    }
}

impl Bar {
    fn add(&mut self, worker: u32, stage: Stage, at: Option<i64>) {
        if self.workers.last().is_none_or(|last| last.0 != worker) {
            self.workers.push((worker, [None; 7]));
        }
        if let Some((_, times)) = self.workers.last_mut() {
            times[stage as usize] = at;
        }
    }
}

/// The page that fetches its data from the server, again and again.
pub(crate) fn live_page() -> String {
    page("null")
}

fn page(data: &str) -> String {
    // The data goes in last, so that nothing in it is taken for a marker.
    include_str!("page/page.html")
        .replace("/* style */", include_str!("page/frame.css"))
        .replace("/* script */", &[include_str!("model.js"), include_str!("page.js")].concat())
        .replace("/* data */", data)
}
