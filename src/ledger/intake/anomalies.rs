//! Counts odd input by kind, so that none of it is silent.

use crate::ledger::{Event, Timestamp};

/// A way in which input was odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AnomalyKind {
    /// Accepted at the time of the stage before it, because its own time was earlier.
    TimeReversed,
    /// Ignored: the same event again.
    Repeat,
    /// Refused: the same stage at another time.
    Conflict,
    /// Ignored: an event of an episode that has already left with it.
    Stale,
    /// Refused: a stage whose need is unmet, or one after `dropped`.
    OutOfOrder,
    /// Refused: past one of the [limits](crate::ledger::limits).
    OverLimit,
    /// Never received: an ended episode that a reporter shed while the collector was away.
    Shed,
    /// Accepted, though its sender's clock disagrees with the ledger's, or with another worker's.
    ClockSkew,
    /// Accepted as lost: a run at work beside a newer one of the same replica.
    NameClash,
    /// Never read: a request with events and a wrong token, or none.
    Unauthorized,
}

impl AnomalyKind {
    #[cfg(feature = "server")]
    pub(crate) const ALL: [Self; 10] = [
        Self::TimeReversed,
        Self::Repeat,
        Self::Conflict,
        Self::Stale,
        Self::OutOfOrder,
        Self::OverLimit,
        Self::Shed,
        Self::ClockSkew,
        Self::NameClash,
        Self::Unauthorized,
    ];

    /// The value in the `kind` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::TimeReversed => "time_reversed",
            Self::Repeat => "repeat",
            Self::Conflict => "conflict",
            Self::Stale => "stale",
            Self::OutOfOrder => "out_of_order",
            Self::OverLimit => "over_limit",
            Self::Shed => "shed",
            Self::ClockSkew => "clock_skew",
            Self::NameClash => "name_clash",
            Self::Unauthorized => "unauthorized",
        }
    }
}

/// The tally of one kind of odd input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anomaly {
    /// The kind.
    pub kind: AnomalyKind,
    /// How often it has happened.
    pub count: u64,
    /// When it last happened, on the ledger's clock.
    pub last_seen_at: Timestamp,
    /// The latest case, in words.
    pub example: String,
}

/// One tally for each kind seen, ordered by kind.
#[derive(Clone, Debug, Default)]
pub(crate) struct Anomalies(pub Vec<Anomaly>);

impl Anomalies {
    pub fn note(&mut self, kind: AnomalyKind, count: u64, now: Timestamp, example: String) {
        let mut anomaly = Anomaly { kind, count, last_seen_at: now, example };
        match self.0.binary_search_by_key(&kind, |anomaly| anomaly.kind) {
            Ok(index) => {
                anomaly.count = count.saturating_add(self.0[index].count);
                self.0[index] = anomaly;
            }
            Err(index) => self.0.insert(index, anomaly),
        }
    }

    pub fn count(&self, kind: AnomalyKind) -> u64 {
        self.0.iter().find(|anomaly| anomaly.kind == kind).map_or(0, |anomaly| anomaly.count)
    }

    pub fn note_event(&mut self, kind: AnomalyKind, now: Timestamp, event: &Event) {
        self.note(kind, 1, now, describe(event));
    }
}

pub(crate) fn describe(event: &Event) -> String {
    let Event { stage, export_id, dataflow_id, worker_id, occurred_at, run, .. } = event;
    format!(
        "{stage} of {export_id:.256} (dataflow {dataflow_id}) on worker {worker_id} of {:.256} at \
         {occurred_at}",
        run.replica
    )
}
