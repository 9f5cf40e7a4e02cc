//! Asks a running server, with no DataFusion: a Postgres client, the reports, and the gate.

mod answers;
mod connection;
mod gate;
pub mod reports;
mod url;

pub use connection::{Client, ClientError, Target};
pub use gate::{Gate, GateError, Since};

pub use crate::insight::gate::{Goal, Readiness};
pub use crate::insight::{Why, human_duration};
