//! What workers say of an episode besides its stages, and how that is merged and kept.

pub(super) mod costs;
pub(super) mod diagnosis;
pub(super) mod frontier;
pub(super) mod observation;
pub(super) mod observing;
