//! The one rule for which rows a relation shows. Scans and the model test both apply it.

use std::sync::Arc;

use super::stage_times::{Presence, WorkerStages};
use crate::ledger::{Episode, Run, Stage};

impl Run {
    /// Whether `episode`, from the same snapshot, is in the `mz_introspection` relations when
    /// they show this run.
    pub fn shows(&self, episode: &Episode) -> bool {
        self.is_live() && !episode.superseded && Arc::ptr_eq(&self.id, &episode.run)
    }
}

/// A relation with rows for each worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub(crate) enum PerWorker {
    /// `mz_compute_lifecycle_events_per_worker`.
    Lifecycle,
    /// `mz_compute_exports_per_worker`, whose row stands for a worker's `installed`.
    Exports,
    /// `hydralog.episode_events`.
    EpisodeEvents,
}

#[cfg_attr(not(feature = "sql"), allow(dead_code))]
impl PerWorker {
    /// Whether the relation has rows of `episode` while `mz_introspection` shows `run`.
    #[inline]
    pub fn includes(self, run: Option<&Run>, episode: &Episode) -> bool {
        match self {
            Self::EpisodeEvents => true,
            Self::Exports if episode.ended_at().is_some() => false,
            Self::Lifecycle | Self::Exports => run.is_some_and(|run| run.shows(episode)),
        }
    }

    /// The set of stages for which a worker of an included episode may have a row.
    #[inline]
    pub fn stages_of(self, worker: &WorkerStages) -> u8 {
        match self {
            // A worker that left without a `dropped` row would show as an unmarked orphan.
            Self::Lifecycle if worker.presence == Presence::Gone && !worker.has(Stage::Dropped) => {
                0
            }
            Self::Lifecycle | Self::EpisodeEvents => u8::MAX,
            Self::Exports if worker.is_closed() => 0,
            Self::Exports => Stage::Installed.bit(),
        }
    }
}
