//! Says in plain words what holds an export back, or where its time went.
//!
//! [`Facts`] are read through SQL, for many episodes at once, and the words come from them alone.

mod answer;
mod durations;
mod facts;
mod key;
mod row;
mod source;
mod words;

#[cfg(feature = "client")]
pub use self::durations::human_duration;
#[cfg(feature = "client")]
pub(crate) use self::durations::interval_micros;
pub(crate) use self::facts::Facts;
pub(crate) use self::key::Key;
pub(crate) use self::row::Row;
pub(crate) use self::source::Source;
