//! Format version 2: CBOR, in which each field and each variant goes by its number.
//!
//! To add a field, give it the next number, and make it an `Option` or `#[cbor(default)]`: files
//! without it still read, and a release without it skips it. To add a kind of input or record,
//! give it the next number: a release without it refuses the file as newer. Never reuse a number,
//! or change a type. Times are microseconds since 1970.

use minicbor::{Decode, Encode};

/// One frame of the journal: the inputs that the ledger took at one instant.
#[derive(Debug, Encode, Decode)]
pub struct Turn<'a> {
    #[n(0)] pub now: i64,
    #[b(1)] pub inputs: Vec<Input<'a>>,
}

#[derive(Debug, Encode, Decode)]
pub enum Input<'a> {
    #[n(0)] Event {
        #[b(0)] run: RunId<'a>,
        #[b(1)] export_id: &'a str,
        #[n(2)] dataflow_id: u64,
        #[n(3)] worker_id: u32,
        #[n(4)] stage: Stage,
        #[n(5)] occurred_at: i64,
        #[n(6)] workers: Option<u32>,
        #[b(7)] details: Option<&'a str>,
        #[b(8)] name: Option<&'a str>,
        #[n(9)] population: Option<Population>,
    },
    #[n(1)] Heartbeat {
        #[b(0)] sender: Sender<'a>,
        #[n(1)] workers: Option<u32>,
        #[n(2)] shed: u64,
        #[n(3)] sent_at: Option<i64>,
    },
    #[n(2)] SyncBegin {
        #[b(0)] sender: Sender<'a>,
        #[n(1)] worker_ids: Vec<u32>,
        #[n(2)] id: Option<u64>,
    },
    #[n(3)] SyncEnd {
        #[b(0)] sender: Sender<'a>,
        #[n(1)] through: Option<u64>,
        #[n(2)] id: Option<u64>,
    },
    #[n(4)] Announce { #[b(0)] run: RunId<'a>, #[n(1)] workers: u32 },
    #[n(5)] Retire { #[b(0)] run: RunId<'a> },
    #[n(6)] Set { #[b(0)] assignment: Assignment<'a> },
    #[n(7)] Reset { #[b(0)] setting: &'a str },
    #[n(8)] Configure { #[b(0)] assignments: Vec<Assignment<'a>> },
    #[n(9)] CollectorWasDown,
    #[n(10)] Restarted,
    #[n(11)] Goodbye { #[b(0)] sender: Sender<'a> },
    #[n(12)] Narrow { #[b(0)] run: RunId<'a>, #[n(1)] first_worker: u32, #[n(2)] workers: u32 },
    #[n(13)] ClockSet { #[n(0)] from: i64 },
    #[n(14)] Unauthorized { #[n(0)] count: u64 },
    #[n(15)] Observe {
        #[b(0)] run: RunId<'a>,
        #[b(1)] export_id: &'a str,
        #[n(2)] dataflow_id: u64,
        #[n(3)] at: i64,
        #[n(4)] observation: Observation,
    },
    #[n(16)] SilentWorker {
        #[b(0)] run: RunId<'a>,
        #[n(1)] worker_id: u32,
        #[n(2)] since: i64,
        #[n(3)] is_busy: Option<bool>,
        /// As the JSON object that an event file would have.
        #[n(4)] whereabouts: Option<String>,
    },
    #[n(17)] Dismiss { #[b(0)] run: RunId<'a> },
    #[n(18)] Sign {
        #[b(0)] run: RunId<'a>,
        #[n(1)] process: Option<u32>,
        #[n(2)] at: i64,
        #[n(3)] alive_until: Option<i64>,
        #[n(4)] offsets: [Option<i64>; 2],
    },
    #[n(19)] Note {
        #[b(0)] run: RunId<'a>,
        #[n(1)] process: u32,
        #[n(2)] at: Option<i64>,
        #[n(3)] news: News,
    },
}

#[derive(Debug, Encode, Decode)]
pub enum News {
    #[n(0)] Began(#[n(0)] Program),
    #[n(1)] Panicked(#[n(0)] String),
    #[n(2)] LeftOut,
    #[n(3)] Exited,
}

#[derive(Debug, Encode, Decode)]
pub struct Program {
    #[n(0)] pub executable: Option<String>,
    #[n(1)] pub host: Option<String>,
    #[n(2)] pub pid: Option<u32>,
}

/// The first frame of a checkpoint.
#[derive(Debug, Encode, Decode)]
pub struct Header {
    #[n(0)] pub generation: u64,
}

/// Each later frame of a checkpoint holds some of these, end to end. Runs come oldest first, and
/// before their episodes.
#[derive(Debug, Encode, Decode)]
pub enum Record<'a> {
    #[n(0)] Ledger {
        #[n(0)] now: i64,
        #[n(1)] ends: u64,
        #[b(2)] configured: Vec<Assignment<'a>>,
        #[b(3)] altered: Vec<Assignment<'a>>,
        /// Each doubted jump of the clock: its size, and until when.
        #[n(4)] #[cbor(default)] jumps: Vec<(i64, i64)>,
    },
    #[n(1)] Retention {
        #[n(0)] population: Population,
        #[n(1)] expired: u64,
        #[n(2)] evicted: u64,
        #[n(3)] hydrations: Histogram,
    },
    #[n(2)] Anomaly {
        #[n(0)] kind: AnomalyKind,
        #[n(1)] count: u64,
        #[n(2)] last_seen_at: i64,
        #[b(3)] example: &'a str,
    },
    #[n(3)] Replica { #[b(0)] name: &'a str, #[n(1)] forgotten: Option<(u64, i64)> },
    #[n(4)] Run {
        #[b(0)] id: RunId<'a>,
        #[n(1)] status: Status,
        #[n(2)] workers: u32,
        #[n(3)] last_seen_at: i64,
        #[n(4)] departed: Option<(u64, i64)>,
        #[n(5)] synced_through: Vec<(u16, u64)>,
        #[n(6)] in_process: bool,
        #[n(7)] processes: Vec<Process>,
        #[n(8)] life: Option<Life>,
        /// It has left the ledger, and is only remembered.
        #[n(9)] #[cbor(default)] is_past: bool,
    },
    #[n(5)] OpenPredecessors {
        #[b(0)] run: RunId<'a>,
        #[b(1)] export_id: &'a str,
        #[n(2)] open: Vec<u64>,
        #[n(3)] newest: Vec<(u16, u64)>,
    },
    #[n(6)] Summary {
        #[b(0)] replica: Option<&'a str>,
        #[n(1)] population: Population,
        #[n(2)] periods: Vec<Period>,
    },
    #[n(7)] Episode {
        #[b(0)] run: RunId<'a>,
        #[b(1)] export_id: &'a str,
        #[n(2)] dataflow_id: u64,
        #[b(3)] name: Option<&'a str>,
        #[b(4)] details: Option<&'a str>,
        #[n(5)] population: Population,
        #[n(6)] superseded: bool,
        #[n(7)] declared_workers: u16,
        /// What the times in `workers` count from.
        #[n(8)] origin: i64,
        #[n(9)] workers: Vec<Worker>,
        #[b(10)] row_details: Vec<RowDetails<'a>>,
        #[n(11)] end: Option<End>,
        #[n(12)] loss: Option<Loss>,
        #[n(13)] place: Option<Place>,
        #[n(14)] observations: Option<Vec<Observation>>,
    },
    #[n(8)] Part {
        #[n(0)] dataset: Dataset,
        #[n(1)] day: i64,
        #[n(2)] generation: u64,
        #[n(3)] number: u32,
        #[n(4)] rows: u64,
        #[n(5)] bytes: u64,
        #[n(6)] checksum: u32,
        #[b(7)] ranges: Vec<(&'a str, i64, i64)>,
        #[n(8)] columns: u32,
    },
    /// The checkpoint is whole.
    #[n(9)] End,
    /// An episode that has left the ledger with all its rows.
    #[n(10)] Finished {
        #[b(0)] run: RunId<'a>,
        #[b(1)] export_id: &'a str,
        #[n(2)] dataflow_id: u64,
        #[n(3)] population: Population,
        #[n(4)] last_event_at: i64,
        #[n(5)] ended_at: i64,
    },
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct RunId<'a> {
    #[b(0)] pub replica: &'a str,
    #[n(1)] pub run: u64,
}

#[derive(Debug, Encode, Decode)]
pub struct Sender<'a> {
    #[b(0)] pub run: RunId<'a>,
    #[n(1)] pub process: u32,
}

/// A setting by its name, and its value in microseconds, bytes or units.
#[derive(Debug, Encode, Decode)]
pub struct Assignment<'a> {
    #[b(0)] pub setting: &'a str,
    #[n(1)] pub value: u64,
}

#[derive(Debug, Default, Encode, Decode)]
pub struct Process {
    #[n(0)] pub number: u32,
    #[n(1)] pub heard_at: i64,
    #[n(2)] pub synced: bool,
    #[n(3)] pub syncing: Option<Vec<u16>>,
    #[n(4)] pub shed: u64,
    #[n(5)] pub spoke_at: Option<i64>,
    #[n(6)] pub alive_until: Option<i64>,
    #[n(7)] #[cbor(default)] pub offsets: [Option<i64>; 2],
    #[n(8)] pub sync_id: Option<u64>,
    #[n(9)] #[cbor(default)] pub said_goodbye: bool,
}

/// How a run began, went on and ended.
#[derive(Debug, Default, Encode, Decode)]
pub struct Life {
    #[n(0)] pub departed_lost: Option<u64>,
    #[n(1)] pub ended_by: Option<EndedBy>,
    #[n(2)] pub first_seen_at: Option<i64>,
    #[n(3)] pub alive_until: Option<i64>,
    #[n(4)] pub event_offset: Option<i64>,
    #[n(5)] pub first_worker: Option<u32>,
    #[n(6)] pub clashed_at: Option<i64>,
    #[n(7)] #[cbor(default)] pub panicked: Vec<u32>,
    #[n(8)] #[cbor(default)] pub is_dismissed: bool,
    #[n(9)] pub notes: Option<Box<Notes>>,
    #[n(10)] pub roster: Option<Box<Roster>>,
}

#[derive(Debug, Encode, Decode)]
pub struct Notes {
    #[n(0)] pub program: Option<(u32, Program)>,
    #[n(1)] pub began_at: Option<i64>,
    #[n(2)] pub last_panic: Option<(i64, String)>,
    #[n(3)] pub has_left_out: bool,
    #[n(4)] pub exited_at: Option<i64>,
}

#[derive(Debug, Encode, Decode)]
pub struct Roster {
    /// Each one's id, why it is awaited, and whether it is installed.
    #[n(0)] pub awaited: Vec<(String, Reason, bool)>,
    #[n(1)] pub began_at: Option<i64>,
    #[n(2)] pub has_hydrated_any: bool,
    #[n(3)] pub last_drops: Vec<Kept>,
    #[n(4)] pub last_drop_at: Option<i64>,
    #[n(5)] pub earlier_drops: u32,
    #[n(6)] pub kept: Option<Vec<Kept>>,
    #[n(7)] pub earlier_failures: u32,
    #[n(8)] pub earlier_micros: i64,
}

#[derive(Debug, Encode, Decode)]
pub enum Reason { #[n(0)] Kept, #[n(1)] KeptUnhydrated, #[n(2)] Panicked(#[n(0)] String) }

#[derive(Debug, Encode, Decode)]
pub struct Kept {
    #[n(0)] pub id: String,
    #[n(1)] pub installed_at: i64,
    #[n(2)] pub is_hydrated: bool,
}

/// Also what the columns `blockers` and `profile` of history's files hold, as an array.
#[derive(Debug, Encode, Decode)]
pub struct Observation {
    #[n(0)] pub worker_id: Option<u32>,
    #[n(1)] pub blockers: Option<Vec<Blocker>>,
    #[n(2)] pub operators: Option<Vec<OperatorCost>>,
    #[n(3)] pub peak_records: Option<u64>,
    #[n(4)] pub peak_memory: Option<u64>,
    #[n(5)] pub depends_on: Vec<(String, Option<u64>)>,
    #[n(6)] pub frontier: Option<Frontier>,
    /// Every other fact, as the JSON object that an event file would have.
    #[n(7)] pub further: Option<String>,
}

/// Reads one field of an [`Observation`], and skips the others.
#[derive(Debug, Decode)]
pub struct Dependencies {
    #[n(5)] pub depends_on: Vec<(String, Option<u64>)>,
}

#[derive(Debug, Encode, Decode)]
pub struct Frontier {
    #[n(0)] pub time: String,
    #[n(1)] pub advanced_at: Option<i64>,
    #[n(2)] pub wallclock: Option<i64>,
    #[n(3)] pub inputs_passed_at: Option<i64>,
    #[n(4)] pub is_caught_up: bool,
    #[n(5)] pub guessed_unit: Option<String>,
    #[n(6)] pub is_stale: Option<bool>,
}

#[derive(Debug, Encode, Decode)]
pub struct Blocker {
    #[n(0)] pub cause: Cause,
    #[n(1)] pub operator: Option<String>,
    #[n(2)] pub address: Option<String>,
    #[n(3)] pub time: Option<String>,
    #[n(4)] pub since: Option<i64>,
    #[n(5)] pub explanation: Option<String>,
    #[n(6)] pub is_shared: bool,
    #[n(7)] pub location: Option<String>,
    #[n(8)] pub stack: Option<String>,
    #[n(9)] pub context: Option<String>,
}

#[derive(Debug, Encode, Decode)]
pub struct OperatorCost {
    #[n(0)] pub operator_id: Option<u64>,
    #[n(1)] pub operator: String,
    #[n(2)] pub address: Option<String>,
    #[n(3)] pub busy_micros: u64,
    #[n(4)] pub longest_step_micros: u64,
    #[n(5)] pub records_in: u64,
    #[n(6)] pub peak_records: Option<u64>,
    #[n(7)] pub location: Option<String>,
    #[n(8)] pub records_out: Option<u64>,
    #[n(9)] pub peak_bytes: Option<u64>,
    #[n(10)] pub context: Option<String>,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Cause {
    #[n(0)] Queued,
    #[n(1)] Input,
    #[n(2)] Dependency,
    #[n(3)] Capability,
    #[n(4)] Computing,
    #[n(5)] Iterating,
    #[n(6)] WriteBlocked,
    #[n(7)] WorkerSilent,
    #[n(8)] WorkerGone,
    #[n(9)] Unread,
    #[n(10)] Starved,
    #[n(11)] Unknown,
}

#[derive(Debug, Encode, Decode)]
pub struct Loss {
    #[n(0)] pub by: Option<EndedBy>,
    #[n(1)] pub alive_until: Option<i64>,
}

#[derive(Debug, Encode, Decode)]
pub struct Histogram {
    #[n(0)] pub counts: [i64; 8],
    #[n(1)] pub total_micros: i64,
}

#[derive(Debug, Encode, Decode)]
pub struct Period {
    #[n(0)] pub start: i64,
    #[n(1)] pub minutes: i64,
    #[n(2)] pub ended: i64,
    #[n(3)] pub ended_unhydrated: i64,
    #[n(4)] pub evicted: i64,
    #[n(5)] pub hydrations: Histogram,
}

#[derive(Debug, Encode, Decode)]
pub struct Worker {
    #[n(0)] pub id: u16,
    #[n(1)] pub presence: Presence,
    #[n(2)] pub stages: Vec<(Stage, i64)>,
}

/// The `details` of these workers' rows for one stage, where they differ from the episode's.
#[derive(Debug, Encode, Decode)]
pub struct RowDetails<'a> {
    #[n(0)] pub stage: Stage,
    #[b(1)] pub details: &'a str,
    #[n(2)] pub workers: Vec<u16>,
}

#[derive(Debug, Encode, Decode)]
pub struct End {
    #[n(0)] pub at: i64,
    #[n(1)] pub sequence: std::num::NonZeroU64,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Stage {
    #[n(0)] Installed,
    #[n(1)] Started,
    #[n(2)] Hydrated,
    #[n(3)] WriteBlocked,
    #[n(4)] WriteUnblocked,
    #[n(5)] Written,
    #[n(6)] Dropped,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum AnomalyKind {
    #[n(0)] TimeReversed,
    #[n(1)] Repeat,
    #[n(2)] Conflict,
    #[n(3)] Stale,
    #[n(4)] OutOfOrder,
    #[n(5)] OverLimit,
    #[n(6)] Shed,
    #[n(7)] ClockSkew,
    #[n(8)] NameClash,
    #[n(9)] Unauthorized,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum EndedBy { #[n(0)] Exit, #[n(1)] Silence, #[n(2)] Successor }

/// Where an episode that has left the ledger once is now.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub enum Place { #[n(0)] Returned, #[n(1)] Past }

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Population { #[n(0)] User, #[n(1)] Transient }

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Status { #[n(0)] Live, #[n(1)] Silent, #[n(2)] Over }

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Presence { #[n(0)] Present, #[n(1)] AwaitingResync, #[n(2)] Gone }

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Dataset { #[n(0)] Episodes, #[n(1)] Events }
