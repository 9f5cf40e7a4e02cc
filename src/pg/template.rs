//! Fills in the ready-made queries of `sql/`.

const EPISODES: &str = include_str!("../../sql/known_episodes.sql");
const EVENTS: &str = include_str!("../../sql/known_events.sql");

/// `text` as a SQL string literal.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\0', "").replace('\'', "''"))
}

/// Replaces each `{name}` with its SQL, in one pass, so that no value is itself searched for names.
/// `{episodes}` and `{events}` are always known.
pub(crate) fn fill(template: &str, values: &[(&str, String)]) -> String {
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
