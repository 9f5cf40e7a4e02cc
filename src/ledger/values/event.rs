//! What workers report: the closed vocabulary of stages, and the event that carries one.

use std::fmt;
use std::sync::Arc;

use crate::ledger::{Details, Timestamp};

/// A step in an export's life on one worker, in the order in which steps can happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// The dataflow exists, perhaps suspended.
    Installed,
    /// It may compute.
    Started,
    /// Its frontier passed its as-of.
    Hydrated,
    /// It is hydrated, but not allowed its first write.
    WriteBlocked,
    /// It is allowed to write again.
    WriteUnblocked,
    /// Its output is stored up to the as-of.
    Written,
    /// The host let go of it.
    Dropped,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: [Self; 7] = [
        Self::Installed,
        Self::Started,
        Self::Hydrated,
        Self::WriteBlocked,
        Self::WriteUnblocked,
        Self::Written,
        Self::Dropped,
    ];

    /// The stage's value in the `event` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Installed => "installed",
            Self::Started => "started",
            Self::Hydrated => "hydrated",
            Self::WriteBlocked => "write_blocked",
            Self::WriteUnblocked => "write_unblocked",
            Self::Written => "written",
            Self::Dropped => "dropped",
        }
    }

    /// The stage's value in the `reason` column.
    pub fn reason(self) -> Option<&'static str> {
        (self == Self::WriteBlocked).then_some("read_only")
    }

    /// The stage called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|stage| stage.name() == name)
    }

    /// The stage's bit in a set of stages.
    pub(crate) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The class of exports whose delay and memory budget an episode shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Population {
    /// Long-lived objects, such as indexes and materialized views.
    User,
    /// Queries and subscriptions.
    Transient,
}

impl Population {
    /// Both populations.
    pub const ALL: [Self; 2] = [Self::User, Self::Transient];

    /// The population of `export_id` unless the host says otherwise: `t<digits>` is transient.
    pub fn of(export_id: &str) -> Self {
        match export_id.as_bytes() {
            [b't', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
                Self::Transient
            }
            _ => Self::User,
        }
    }

    /// The population's value in the `population` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Transient => "transient",
        }
    }
}

/// One start of a replica. Of two runs of a replica, the one with the larger number is newer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId {
    /// The replica's name.
    pub replica: Arc<str>,
    /// The run's number.
    pub run: u64,
}

impl RunId {
    /// Run number `run` of `replica`.
    pub fn new(replica: &str, run: u64) -> Self {
        Self { replica: replica.into(), run }
    }
}

/// Run 0 of the replica `default`.
impl Default for RunId {
    fn default() -> Self {
        Self::new("default", 0)
    }
}

/// One worker's report that one episode reached one stage.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The run that the worker belongs to.
    pub run: Arc<RunId>,
    /// The export's id, which later episodes may reuse.
    pub export_id: Arc<str>,
    /// Tells an id's episodes apart; larger is newer, and all workers agree on it.
    pub dataflow_id: u64,
    /// The worker's index in its replica.
    pub worker_id: u32,
    /// The stage reached.
    pub stage: Stage,
    /// When, on the sender's clock.
    pub occurred_at: Timestamp,
    /// How many workers run the episode, if known.
    pub workers: Option<u32>,
    /// A name for people.
    pub name: Option<Arc<str>>,
    /// Overrides [`Population::of`], at installation.
    pub population: Option<Population>,
    /// At installation, facts for all the episode's rows; later, additions for this row.
    pub details: Option<Details>,
}

impl Event {
    /// An event of the default run, with nothing optional set.
    pub fn new(
        export_id: &str,
        dataflow_id: u64,
        worker_id: u32,
        stage: Stage,
        occurred_at: Timestamp,
    ) -> Self {
        Self {
            run: Arc::default(),
            export_id: export_id.into(),
            dataflow_id,
            worker_id,
            stage,
            occurred_at,
            workers: None,
            name: None,
            population: None,
            details: None,
        }
    }
}
