//! What a client asks through the SQL port, as the argument of `hydralog_answer`.

use serde::{Deserialize, Serialize};

use super::gate::Criteria;
use super::page::Filter;
use crate::ledger::EpisodeKey;

/// Each is answered as JSON, from one snapshot.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    /// A [`Timeline`](super::page::Timeline).
    Timeline(Filter),
    /// One with this episode opened.
    OpenedTimeline(Filter, EpisodeKey),
    /// One with each episode explained.
    ExplainedTimeline(Filter),
    /// A timeline of this episode alone, explained.
    Episode(EpisodeKey),
    /// A [`Look`](super::gate::Look).
    Readiness(Criteria),
}
