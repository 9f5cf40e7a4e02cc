//! Adds to what a gate misses why it is missing, and how long it usually takes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Client, ClientError, Readiness};
use crate::pg::template::{fill, quote};
use crate::why::{human_duration, interval_micros};

/// How many of the missing exports are explained.
const EXPLAINED: usize = 20;
/// The query reads history, so it runs at most this often, and for a tenth of the time.
const INTERVAL: Duration = Duration::from_secs(1);

/// The last answer, by replica and id.
#[derive(Debug, Default)]
pub(super) struct Causes {
    words: BTreeMap<(String, String), String>,
    next_at: Option<Instant>,
}

impl Causes {
    /// Asks again, if that is due.
    pub async fn refresh(
        &mut self,
        client: &Client,
        so_far: &Readiness,
    ) -> Result<(), ClientError> {
        let began = Instant::now();
        if so_far.held.is_empty() || self.next_at.is_some_and(|at| began < at) {
            return Ok(());
        }
        // These stand if the query fails, or is given up.
        (self.words, self.next_at) = (BTreeMap::new(), Some(began + 30 * INTERVAL));
        let ids = Vec::from_iter(so_far.held.iter().take(EXPLAINED).map(|own| quote(&own.2)));
        let sql = fill(include_str!("../../sql/gate_causes.sql"), &[("ids", ids.join(", "))]);
        self.words = client.query(&sql).await?.rows.into_iter().filter_map(describe).collect();
        self.next_at = Some(began + INTERVAL.max(10 * began.elapsed()));
        Ok(())
    }

    pub fn add_to(&self, readiness: &mut Readiness) {
        for (line, replica, id) in std::mem::take(&mut readiness.held) {
            readiness.missing[line].extend(self.words.get(&(replica, id)).map(String::as_str));
        }
    }
}

fn describe(row: Vec<Option<String>>) -> Option<((String, String), String)> {
    let [replica, id, health, expected, cause, operator, worker, explanation] =
        row.try_into().ok()?;
    let mut words = String::new();
    if matches!(health.as_deref(), Some("waiting" | "hydrating")) {
        let expected = expected.as_deref().and_then(interval_micros).map(human_duration);
        words.extend(expected.map(|expected| format!("; it usually takes {expected}")));
    }
    words.extend(cause.map(|cause| format!("; cause: {cause}")));
    words.extend(operator.map(|operator| format!(" at {operator}")));
    words.extend(worker.map(|worker| format!(" on worker {worker}")));
    words.extend(explanation.map(|explanation| format!(" ({explanation})")));
    Some(((replica?, id?), words))
}
