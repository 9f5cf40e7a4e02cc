//! Format version 1, which is only read: `postcard`, in which fields and variants go by position.
//!
//! These types are the format. Nothing in them may be added, removed or reordered. A map is a list
//! of its entries, and a time is microseconds since 1970.

use std::num::NonZeroU64;

use serde::Deserialize;

/// One frame of the journal.
#[derive(Deserialize)]
pub struct Turn<'a>(pub i64, #[serde(borrow)] pub Vec<Input<'a>>);

#[derive(Deserialize)]
pub enum Input<'a> {
    Event {
        run: RunId<'a>,
        export_id: &'a str,
        dataflow_id: u64,
        worker_id: u32,
        stage: Stage,
        occurred_at: i64,
        workers: Option<u32>,
        name: Option<&'a str>,
        population: Option<Population>,
        details: Option<&'a str>,
    },
    Heartbeat {
        sender: Sender<'a>,
        workers: Option<u32>,
        shed: u64,
    },
    SyncBegin {
        sender: Sender<'a>,
        worker_ids: Vec<u32>,
    },
    SyncEnd {
        sender: Sender<'a>,
        through: Option<u64>,
    },
    Announce {
        run: RunId<'a>,
        workers: u32,
    },
    Retire(RunId<'a>),
    Set(Assignment),
    Reset(Setting),
    Configure(Vec<Assignment>),
    CollectorWasDown,
    Restarted,
}

/// The first frame of a checkpoint: its generation.
pub type Header = u64;

/// The second and last frame of a checkpoint.
#[derive(Deserialize)]
pub struct Checkpoint<'a> {
    #[serde(borrow)]
    pub parts: Vec<Part<'a>>,
    pub now: i64,
    pub configured: Vec<Assignment>,
    pub altered: Vec<Assignment>,
    pub replicas: Vec<Replica<'a>>,
    pub predecessors: Vec<OpenPredecessors<'a>>,
    /// Of user episodes, and of transient ones.
    pub retention: [Retention; 2],
    pub summary: Vec<(Option<&'a str>, Population, Vec<Period>)>,
    pub anomalies: Vec<(AnomalyKind, u64, i64, &'a str)>,
    pub ends: u64,
    pub episodes: Vec<Episode<'a>>,
}

#[derive(Deserialize)]
pub struct Part<'a> {
    pub dataset: Dataset,
    pub day: i64,
    pub generation: u64,
    pub number: u32,
    pub rows: u64,
    pub bytes: u64,
    pub checksum: u32,
    #[serde(borrow)]
    pub ranges: Vec<(&'a str, i64, i64)>,
}

#[derive(Deserialize)]
pub struct Replica<'a> {
    pub name: &'a str,
    pub runs: Vec<Run<'a>>,
    pub forgotten: Option<(u64, i64)>,
}

#[derive(Deserialize)]
pub struct Run<'a> {
    #[serde(borrow)]
    pub id: RunId<'a>,
    pub status: Status,
    pub workers: u32,
    pub last_seen_at: i64,
    _episodes: u64,
    pub departed: Option<(u64, i64)>,
    pub synced_through: Vec<(u16, u64)>,
    pub in_process: bool,
    pub processes: Vec<Process>,
}

#[derive(Deserialize)]
pub struct Process {
    pub number: u32,
    pub heard_at: i64,
    pub synced: bool,
    pub syncing: Option<Vec<u16>>,
    pub shed: u64,
}

#[derive(Deserialize)]
pub struct OpenPredecessors<'a> {
    pub run: RunId<'a>,
    pub export_id: &'a str,
    pub open: Vec<u64>,
    pub newest: Vec<(u16, u64)>,
}

#[derive(Deserialize)]
pub struct Retention {
    /// Live episodes, lingering ones, rows and bytes, which all follow from the episodes.
    _held: [u64; 4],
    pub expired: u64,
    pub evicted: u64,
    pub hydrations: Histogram,
}

#[derive(Deserialize)]
pub struct Histogram(pub [i64; 8], pub i64);

#[derive(Deserialize)]
pub struct Period {
    pub start: i64,
    pub minutes: i64,
    pub ended: i64,
    pub ended_unhydrated: i64,
    pub evicted: i64,
    pub hydrations: Histogram,
}

#[derive(Deserialize)]
pub struct Episode<'a> {
    pub run: RunId<'a>,
    pub export_id: &'a str,
    /// Empty if there is none, as is `details`.
    pub name: &'a str,
    pub details: &'a str,
    pub dataflow_id: u64,
    pub population: Population,
    pub superseded: bool,
    pub declared_workers: u16,
    pub workers: Vec<Worker>,
    pub row_details: Option<Vec<(Stage, &'a str, Vec<u16>)>>,
    pub end: Option<(i64, NonZeroU64)>,
}

#[derive(Deserialize)]
pub struct Worker {
    pub id: u16,
    pub presence: Presence,
    /// A bit for each of [`STAGES`], from the lowest, that says whether its time counts.
    pub stages: u8,
    pub times: [i64; 7],
}

#[derive(Deserialize)]
pub struct RunId<'a>(pub &'a str, pub u64);

#[derive(Deserialize)]
pub struct Sender<'a>(#[serde(borrow)] pub RunId<'a>, pub u32);

#[derive(Deserialize)]
pub struct Assignment(pub Setting, pub u64);

#[derive(Deserialize)]
pub enum Setting {
    ComputeLifecycleRetractionDelay,
    ComputeLifecycleRetractionDelayTransient,
    ComputeLifecycleMemoryBudget,
    ComputeLifecycleMemoryBudgetTransient,
    ComputeLifecycleSlowThreshold,
    IntrospectionInterval,
    ComputeHydrationConcurrency,
    ReplicaHeartbeatTimeout,
    HydrationHistoryRetentionPeriod,
}

#[derive(Clone, Copy, Deserialize)]
pub enum Stage {
    Installed,
    Started,
    Hydrated,
    WriteBlocked,
    WriteUnblocked,
    Written,
    Dropped,
}

pub const STAGES: [Stage; 7] = {
    use Stage::*;
    [Installed, Started, Hydrated, WriteBlocked, WriteUnblocked, Written, Dropped]
};

#[derive(Deserialize)]
pub enum AnomalyKind {
    TimeReversed,
    Repeat,
    Conflict,
    Stale,
    OutOfOrder,
    OverLimit,
    Shed,
}

#[derive(Deserialize)]
pub enum Population {
    User,
    Transient,
}

#[derive(Deserialize)]
pub enum Status {
    Live,
    Silent,
    Over,
}

#[derive(Deserialize)]
pub enum Presence {
    Present,
    AwaitingResync,
    Gone,
}

#[derive(Deserialize)]
pub enum Dataset {
    Episodes,
    Events,
}
