//! The columns that have one value for each episode.

use super::column::Column;
use super::column::Getter::{Bool, Int, Json, Span, Text, Time};
use crate::ledger::{Episode, Fate};

pub(crate) const REPLICA: Column<Episode> =
    Column::new("replica", Text(|e| Some(&e.run().replica)), "The replica's name.");
pub(crate) const RUN: Column<Episode> =
    Column::new("run", Int(|e| e.run().run), "Which start of the replica; larger is newer.");
pub(crate) const EXPORT_ID: Column<Episode> = Column::new(
    "export_id",
    Text(|e| Some(e.export_id())),
    "The export's id, which may be reused.",
);
pub(crate) const DATAFLOW_ID: Column<Episode> = Column::new(
    "dataflow_id",
    Int(Episode::dataflow_id),
    "Which incarnation of the id; larger is newer.",
);
pub(crate) const NAME: Column<Episode> =
    Column::new("name", Text(Episode::name), "The name that the host gave, if any.");
pub(crate) const POPULATION: Column<Episode> =
    Column::new("population", Text(|e| Some(e.population().name())), "`user` or `transient`.");
pub(crate) const STAGE: Column<Episode> = Column::new(
    "stage",
    Text(|e| Some(e.stage().name())),
    "`installed`, `started`, or once all workers have hydrated, `hydrated` or the last write \
         stage.",
);
pub(crate) const FATE: Column<Episode> = Column::new(
    "fate",
    Text(|e| Some(e.fate().name())),
    "`live`; `dropped` by every worker; or `lost`, if it ended without that.",
);
pub(crate) const SUPERSEDED: Column<Episode> = Column::new(
    "superseded",
    Bool(Episode::is_superseded),
    "Whether its run has installed a newer episode of the id.",
);
pub(crate) const INSTALLED_AT: Column<Episode> = Column::new(
    "installed_at",
    Time(|e| Some(e.installed_at())),
    "When the earliest worker installed it.",
);
pub(crate) const STARTED_AT: Column<Episode> =
    Column::new("started_at", Time(Episode::started_at), "When the earliest worker started it.");
pub(crate) const HYDRATED_AT: Column<Episode> = Column::new(
    "hydrated_at",
    Time(Episode::hydrated_at),
    "When the latest worker hydrated it; NULL until all have.",
);
pub(crate) const WRITTEN_AT: Column<Episode> = Column::new(
    "written_at",
    Time(Episode::written_at),
    "When its output was stored up to the as-of.",
);
pub(crate) const DROPPED_AT: Column<Episode> = Column::new(
    "dropped_at",
    Time(|e| if let Fate::Dropped { at } = e.fate() { Some(at) } else { None }),
    "When the latest worker dropped it; NULL unless the fate is `dropped`.",
);
pub(crate) const QUEUE_TIME: Column<Episode> = Column::new(
    "queue_time",
    Span(|e| Some(e.started_at()?.micros_since(e.installed_at()))),
    "`started_at - installed_at`.",
);
pub(crate) const HYDRATION_TIME: Column<Episode> =
    Column::new("hydration_time", Span(Episode::hydration_micros), "`hydrated_at - started_at`.");
pub(crate) const DETAILS: Column<Episode> =
    Column::new("details", Json(Episode::details), "What was given at installation.");
pub(crate) const ALIVE_UNTIL: Column<Episode> = Column::new(
    "alive_until",
    Time(Episode::alive_until),
    "NULL while it is live; `dropped_at`; or, if it was lost, the last moment at which its run is \
     known to have been alive, on the sender's clock.",
);
pub(crate) const CAUSE: Column<Episode> = Column::new(
    "cause",
    Text(Episode::cause),
    "`panic` if any worker dropped it for that; else, if it was lost, `silence`, `successor` or \
     `exit`; else the cause given with a drop.",
);

/// The columns of `hydralog.episodes`.
pub(crate) static EPISODES: &[Column<Episode>] = &[
    REPLICA,
    RUN,
    EXPORT_ID,
    DATAFLOW_ID,
    NAME,
    POPULATION,
    STAGE,
    FATE,
    SUPERSEDED,
    INSTALLED_AT,
    STARTED_AT,
    HYDRATED_AT,
    WRITTEN_AT,
    DROPPED_AT,
    QUEUE_TIME,
    HYDRATION_TIME,
    DETAILS,
    ALIVE_UNTIL,
    CAUSE,
];
