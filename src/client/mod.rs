//! Asks a running server, with no DataFusion: a Postgres client, the reports, and the gate.

mod causes;
mod connection;
mod gate;
mod readiness;
pub mod reports;
mod stability;
mod url;
mod why;

pub use connection::{Client, ClientError, Target};
pub use gate::{Gate, GateError, Since};
pub use readiness::{Goal, Readiness};
pub use why::Why;

pub use crate::why::human_duration;
