//! The relations whose rows come from episodes.

use super::Relations;
use super::scan::Scan;
use crate::columns::episodes::EPISODES;
use crate::columns::events::{Wanted, cells};
use crate::columns::layout::Layout;
use crate::history::Dataset;
use crate::ledger::PerWorker;

pub(super) fn define_ledger(relations: &mut Relations) {
    let mut add = |name, kind: PerWorker, description| {
        let layout = Layout::Workers(cells(kind), kind, Wanted::ALL);
        relations.add(name, description, layout.headings(), Scan::Ledger(layout));
    };
    add(
        "mz_introspection.mz_compute_lifecycle_events_per_worker",
        PerWorker::Lifecycle,
        "The stages that the current incarnation of each export has reached, at most once each for \
         each worker. An orphan row, whose export and worker are not in \
         `mz_compute_exports_per_worker`, is expected exactly when that export has a `dropped` row \
         on that worker: the export is gone, and its rows linger until the retraction delay runs \
         out or its id is installed again.",
    );
    add(
        "mz_introspection.mz_compute_exports_per_worker",
        PerWorker::Exports,
        "The exports that each worker has installed and not dropped.",
    );
    add(
        "hydralog.episode_events",
        PerWorker::EpisodeEvents,
        "The lifecycle rows of every episode in `hydralog.episodes`.",
    );
    let layout = Layout::Episodes(EPISODES);
    let description = "One row for each live or lingering incarnation of an export, superseded and \
                       lost ones included, in all replicas.";
    relations.add("episodes", description, layout.headings(), Scan::Ledger(layout));
}

pub(super) fn define_history(relations: &mut Relations) {
    let mut add = |name, dataset: Dataset, description| {
        relations.add(name, description, dataset.headings(), Scan::History(dataset));
    };
    add(
        "history",
        Dataset::Episodes,
        "Every user episode and every notable transient one, live or ended, exactly once. With a \
         data directory it reaches back `hydration_history_retention_period`; without, only as far \
         as `hydralog.episodes`.",
    );
    add(
        "history_events",
        Dataset::Events,
        "The lifecycle rows of every episode in `hydralog.history`.",
    );
}
