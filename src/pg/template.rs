//! Fills in the ready-made queries of `sql/`.

use crate::insight::question::Question;

const EPISODES: &str = include_str!("../../sql/known_episodes.sql");
const EVENTS: &str = include_str!("../../sql/known_events.sql");

macro_rules! reports {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../sql/reports/", $name, ".sql")))),*]
    };
}

/// Each report's name and template. The first is the overview.
pub(crate) const REPORTS: [(&str, &str); 10] = reports![
    "overview",
    "durations",
    "stuck",
    "dropped",
    "reused",
    "replicas",
    "regressions",
    "check",
    "critical_path",
    "memory"
];

/// A report's statement, about one `replica` or all. `regressions` compares it with `against`.
pub(crate) fn fill_report(template: &str, replica: Option<&str>, against: Option<&str>) -> String {
    let is_chosen = replica.map_or("true".into(), |name| format!("replica = {}", quote(name)));
    fill(template, &[("is_chosen", is_chosen), ("against", quote_or_null(against))])
}

pub(crate) fn quote_or_null(text: Option<&str>) -> String {
    text.map_or("NULL".into(), quote)
}

/// The statement whose one value is the answer to `question`, as JSON.
pub(crate) fn answer_sql(question: &Question) -> String {
    let json = serde_json::to_string(question).unwrap_or_default();
    format!("SELECT answer FROM hydralog_answer({})", quote(&json))
}

/// `text` as a SQL string literal.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\0', "").replace('\'', "''"))
}

/// Replaces each `{name}` with its SQL, in one pass, so that no value is itself searched for names.
/// `{episodes}` and `{events}` are always known.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let without_comment =
        |sql: &'static str| sql.split_once('\n').map_or(sql, |(_, rest)| rest.trim_end());
    let known = [("episodes", without_comment(EPISODES)), ("events", without_comment(EVENTS))];
    let values: Vec<_> =
        values.iter().map(|(name, sql)| (*name, sql.as_str())).chain(known).collect();
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let named = piece
            .split_once('}')
            .and_then(|(name, rest)| Some((values.iter().find(|v| v.0 == name)?.1, rest)));
        filled.extend(<[_; 2]>::from(named.unwrap_or(("{", piece))));
    }
    filled
}
