//! Runs the statements that explanations and timelines are made from.

use std::collections::{BTreeMap, BTreeSet};

use super::key::Key;
use super::row::Row;
use crate::pg::Table;
use crate::pg::template::fill;

/// How many episodes one statement names. It then fits the limit on SQL, however long their ids.
pub(super) const KEYS: usize = 400;

/// Each episode's rows, in the order of the result.
pub(crate) type Rows = BTreeMap<Key, Vec<Row>>;

/// Holds a function that runs one statement.
pub(crate) struct Source<Q>(pub Q);

impl<E, F: Future<Output = Result<Table, E>>, Q: Fn(String) -> F> Source<Q> {
    pub async fn rows(&self, sql: String) -> Result<Vec<Row>, E> {
        (self.0)(sql).await.map(Row::all)
    }

    /// The rows that `template` gives for `keys`, which are distinct. Its `{keys}` is a condition.
    pub async fn rows_of(&self, template: &str, keys: &[Key]) -> Result<Rows, E> {
        let mut all = Rows::new();
        for keys in keys.chunks(KEYS) {
            let wanted = BTreeSet::from_iter(keys);
            for row in self.rows(fill(template, &[("keys", Key::among(keys))])).await? {
                let key = row.key();
                if wanted.contains(&key) {
                    all.entry(key).or_default().push(row);
                }
            }
        }
        Ok(all)
    }

    /// Of each id's newest episode that meets `condition`, those in most trouble, worst first.
    pub async fn most_troubled(&self, condition: String, limit: usize) -> Result<Vec<Key>, E> {
        let values = [("condition", condition), ("limit", limit.to_string())];
        let rows = self.rows(fill(include_str!("../../sql/why/choose.sql"), &values)).await?;
        Ok(rows.iter().map(Row::key).collect())
    }
}
