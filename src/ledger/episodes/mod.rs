//! One episode in memory, and the structures that find it among the others.

pub(super) mod additions;
pub(super) mod episode;
pub(super) mod pages;
pub(super) mod predecessors;
pub(super) mod stage_times;
pub(super) mod store;
pub(super) mod visibility;
