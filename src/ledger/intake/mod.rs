//! Takes inputs: folds an event into its episode, or refuses it and counts why.

pub(super) mod anomalies;
pub(super) mod fold;
pub(super) mod input;
pub(super) mod refusal;
pub(super) mod shares;
