//! What workers say of an episode besides its stages, and how that is merged and kept.
//!
//! `observation.rs` declares each fact once, with its kind and its rule for merging.

pub(super) mod activity;
pub(super) mod blocker;
pub(super) mod channels;
pub(super) mod costs;
pub(super) mod dependency;
pub(super) mod diagnosis;
pub(super) mod facts;
pub(super) mod frontier;
mod labels;
#[cfg(feature = "sql")]
pub(super) mod live;
pub(super) mod loops;
pub(super) mod memory;
pub(super) mod observation;
pub(super) mod observed;
pub(super) mod observing;
pub(super) mod operator_name;
mod packed;
pub(super) mod places;
pub(super) mod sample;
pub(super) mod series;
pub(super) mod sites;
pub(super) mod whereabouts;
