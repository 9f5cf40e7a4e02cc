//! Real reporters and a ledger, on virtual time: through every fault at once, and one at a time.

mod collector;
mod host;
mod refusals;
mod simulation;
mod transport;

use std::time::Duration;

use crate::ledger::Timestamp;

/// Both the delay and the heartbeat timeout.
const TIMEOUT: Duration = Duration::from_secs(1);

fn start() -> Timestamp {
    Timestamp::from_micros(1_800_000_000_000_000)
}
