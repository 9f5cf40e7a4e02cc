//! Keeps what answers have read of a file, within one limit for all files.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::insight::cohort::Cohort;
use crate::insight::history::Selection;
use crate::insight::lifecycle::Lifecycle;
use crate::ledger::Timestamp;
use crate::sync::lock;

/// The memory for all files of a directory. Those that find no room are read each time.
const BYTES: usize = 64 << 20;
/// What an allocator adds to the texts of a row.
const OVERHEAD: usize = 48;

/// A lifecycle, and the time from which retention counts.
pub(super) type Stored = (Lifecycle, Timestamp);

/// The bytes that are in use.
#[derive(Clone, Debug, Default)]
pub(super) struct Room(Arc<AtomicUsize>);

impl Room {
    /// `None` if there is not that much.
    pub fn lease(&self, bytes: usize) -> Option<Lease> {
        let mut lease = Lease { bytes: 0, room: self.clone() };
        lease.grow(bytes).map(|()| lease)
    }
}

/// Some of the room, until this is dropped.
#[derive(Debug)]
pub(super) struct Lease {
    bytes: usize,
    room: Room,
}

impl Lease {
    pub fn grow(&mut self, bytes: usize) -> Option<()> {
        let more = |used: usize| used.checked_add(bytes).filter(|used| *used <= BYTES);
        self.room.0.fetch_update(Relaxed, Relaxed, more).ok()?;
        self.bytes += bytes;
        Some(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.room.0.fetch_sub(self.bytes, Relaxed);
    }
}

/// Every lifecycle of one file, since most answers go through all of them.
#[derive(Debug)]
pub(super) struct Lifecycles {
    episodes: Vec<Lifecycle>,
    /// For each of `episodes`.
    ended_at: Vec<Timestamp>,
    /// The places of each cohort, and when it began.
    cohorts: Vec<(Range<usize>, Timestamp)>,
    _lease: Lease,
}

impl Lifecycles {
    /// The room for a row without its texts.
    pub const ROW_BYTES: usize = size_of::<Stored>();

    /// The room for its texts.
    pub fn text_bytes(episode: &Lifecycle) -> usize {
        episode.bytes() - size_of::<Lifecycle>() + OVERHEAD
    }

    /// `lease` has room for `rows`. It is `None` if their cohorts find none.
    pub fn new(mut rows: Vec<Stored>, mut lease: Lease) -> Option<Self> {
        rows.sort_unstable_by(|(a, _), (b, _)| Cohort::order(a).cmp(&Cohort::order(b)));
        let ended_at = rows.iter().map(|(_, ended_at)| *ended_at).collect();
        let mut episodes = Vec::from_iter(rows.into_iter().map(|(episode, _)| episode));
        let (mut cohorts, mut start) = (Vec::new(), 0);
        for alike in episodes.chunk_by_mut(Cohort::are_alike) {
            let (run, mut began_at) = (alike[0].key.run.clone(), Timestamp::MAX);
            for episode in &mut *alike {
                episode.key.run = run.clone();
                began_at = began_at.min(episode.installed_at);
            }
            cohorts.push((start..start + alike.len(), began_at));
            start += alike.len();
        }
        lease.grow(size_of_val(&cohorts[..]) + OVERHEAD * cohorts.len())?;
        Some(Self { episodes, ended_at, cohorts, _lease: lease })
    }

    /// Each cohort, with the time from which retention counts for each of its episodes.
    pub fn cohorts(&self) -> impl Iterator<Item = (Cohort<'_>, &[Timestamp])> {
        self.cohorts.iter().map(|(places, began_at)| {
            let cohort = Cohort { episodes: &self.episodes[places.clone()], began_at: *began_at };
            (cohort, &self.ended_at[places.clone()])
        })
    }
}

/// The rows that one selection found in a file. An open page asks for the same again and again.
#[derive(Debug)]
pub(super) struct LastRead<Row>(Mutex<Option<Found<Row>>>);

#[derive(Debug)]
struct Found<Row> {
    selection: Arc<Selection>,
    rows: Arc<Vec<Row>>,
    _lease: Lease,
}

impl<Row> Default for LastRead<Row> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Row> LastRead<Row> {
    /// So that these leave the room to lifecycles, which save more.
    pub const MOST_BYTES: usize = 256 << 10;

    pub fn get(&self, selection: &Selection) -> Option<Arc<Vec<Row>>> {
        let found = lock(&self.0);
        found
            .as_ref()
            .filter(|found| *found.selection == *selection)
            .map(|found| found.rows.clone())
    }

    pub fn set(&self, selection: Arc<Selection>, rows: Vec<Row>, lease: Lease) {
        *lock(&self.0) = Some(Found { selection, rows: Arc::new(rows), _lease: lease });
    }
}
