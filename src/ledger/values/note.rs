//! What a run's processes say of themselves: which program they are, and how they ended.

use std::sync::Arc;

use super::event::RunId;
use super::time::Timestamp;

/// Bytes of a panic's message, and of its place.
pub(in crate::ledger) const PANIC_BYTES: usize = 200;

/// The operating-system process that a run is, or the first of its several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Program {
    /// Its executable's file name.
    pub executable: Option<String>,
    /// The name of its machine.
    pub host: Option<String>,
    /// Its process id.
    pub pid: Option<u32>,
}

/// What follows "it panicked", such as ` at src/main.rs:7:5: no such key`. Empty if neither part is known.
pub(crate) fn describe_panic(location: Option<&str>, message: Option<&str>) -> String {
    let place = location.map(|place| format!(" at {place:.PANIC_BYTES$}"));
    let message = message.map(|message| format!(": {message:.PANIC_BYTES$}"));
    place.into_iter().chain(message).collect()
}

/// One thing that a process says of itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Note {
    pub run: Arc<RunId>,
    /// Tells the run's processes apart.
    pub process: u32,
    /// On its own clock.
    pub at: Option<Timestamp>,
    pub news: News,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum News {
    Began(Program),
    /// One of its threads has panicked, as [`describe_panic`] puts it. It may live on.
    Panicked(String),
    /// An export of it was refused, or could not be sent.
    LeftOut,
    Exited,
}

/// What a run's notes add up to. Times are on the sender's clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Notes {
    /// With its number, the lowest that has spoken.
    pub program: Option<(u32, Program)>,
    pub began_at: Option<Timestamp>,
    pub last_panic: Option<(Timestamp, String)>,
    pub has_left_out: bool,
    pub exited_at: Option<Timestamp>,
}
