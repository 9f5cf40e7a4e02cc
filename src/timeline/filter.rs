//! Which episodes a timeline draws, and the statements that find them.

use serde::Deserialize;

use crate::pg::template::{fill, quote};
use crate::why::Key;

/// How many episodes a timeline draws unless told otherwise, and at most.
const LIMIT: (usize, usize) = (500, 100_000);
/// The ranks of `sql/timeline/judged.sql` that are trouble lie below this.
pub(super) const UNTROUBLED: u8 = 4;

const NO_PATH: &str = "(SELECT ''::text AS replica, 0 AS run, ''::text AS export_id, \
                       0 AS dataflow_id, 0 AS step WHERE false)";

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
    /// At most this many, the first by [`Self::sort`]. Default: 500.
    pub limit: Option<usize>,
    /// Only those with this `health` in `hydralog.status`, or that are `dropped`, `lost` or
    /// `superseded`. Or `trouble`; or `critical`, for those on a run's critical path.
    pub health: String,
    /// The order in which they are counted off, and listed.
    pub sort: Sort,
    /// Turns that order round.
    pub reverse: bool,
    /// How many to pass over first.
    pub offset: usize,
    /// Also marks the critical path of each run, which reads all of history.
    pub critical_path: bool,
    /// Only this episode.
    #[serde(skip)]
    pub(crate) only: Option<Key>,
}

/// An order of episodes. Where it ties, the one installed earlier comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sort {
    /// Those in trouble, then user episodes, then notable ones; of each, the slowest first.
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

impl Filter {
    pub(super) fn counts_sql(&self) -> String {
        self.fill(include_str!("../../sql/timeline/counts.sql"), self.health == "critical")
    }

    pub(super) fn page_sql(&self) -> String {
        let needs_path = self.critical_path || self.health == "critical";
        self.fill(include_str!("../../sql/timeline/page.sql"), needs_path)
    }

    fn fill(&self, template: &str, needs_path: bool) -> String {
        let path = if needs_path { "reports.critical_path" } else { NO_PATH };
        let judged = fill(include_str!("../../sql/timeline/judged.sql"), &[("path", path.into())]);
        let has_health = match &*self.health {
            "" => "true".into(),
            "trouble" => format!("trouble < {UNTROUBLED}"),
            "critical" => "critical_step IS NOT NULL".into(),
            health => format!("health = {}", quote(health)),
        };
        let values = [
            ("judged", judged),
            ("is_chosen", self.is_chosen()),
            ("has_health", has_health),
            ("order", self.order()),
            ("limit", self.limit.unwrap_or(LIMIT.0).min(LIMIT.1).to_string()),
            ("offset", self.offset.min(u32::MAX as usize).to_string()),
        ];
        fill(template, &values)
    }

    fn is_chosen(&self) -> String {
        let given = [
            (&self.replica, "replica = {value}"),
            (&self.population, "population = {value}"),
            (&self.text, "strpos(lower(concat(export_id, ' ', name)), lower({value})) > 0"),
        ];
        let given = given.into_iter().filter(|(value, _)| !value.is_empty());
        let terms = given.map(|(value, term)| fill(term, &[("value", quote(value))]));
        let only = self.only.as_ref().map(|key| Key::among(std::slice::from_ref(key)));
        Vec::from_iter(terms.chain(only).chain(["true".into()])).join(" AND ")
    }

    fn order(&self) -> String {
        let (up, down) = if self.reverse { ("DESC", "ASC") } else { ("ASC", "DESC") };
        match self.sort {
            Sort::Health => format!("trouble {up}, took {down} NULLS LAST"),
            Sort::Export => format!("export_id {up}"),
            Sort::Replica => format!("replica {up}, run {up}"),
            Sort::Installed => format!("installed_at {up}"),
            Sort::Took => format!("took {down} NULLS LAST"),
        }
    }
}
