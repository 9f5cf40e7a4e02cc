//! The sizes past which the ledger refuses an event, counting it as `over_limit`.

/// Bytes in an export id or a replica's name.
pub const ID_BYTES: usize = 256;
/// Bytes in an export's name.
pub const NAME_BYTES: usize = 1024;
/// Bytes in an event's `details`, as compact JSON.
pub const DETAILS_BYTES: usize = 16 << 10;
/// Workers in a replica.
pub const WORKERS: u32 = 4096;
/// Replicas held at once.
pub const REPLICAS: usize = 1024;
/// Live episodes held at once, over all replicas. Each may have as many as are still free.
pub const LIVE_EPISODES: u64 = 1_000_000;
