//! What workers and clients tell the controller.

/// What workers tell the controller. They never take its lock.
pub(super) enum Notice {
    /// One worker has hydrated the export with this key.
    Hydrated(u64),
    /// A worker of the replica with this id has died.
    Panicked(u64),
    /// A store has advanced.
    Written,
    /// The client of the transient export with this key has let go of it.
    Abandoned(u64, &'static str),
}
