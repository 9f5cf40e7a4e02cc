//! Keeps the lifecycles of a file once they are read, since most answers go through all of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::insight::lifecycle::Lifecycle;
use crate::ledger::Timestamp;

/// The memory for all files of a directory. Those that find no room are read each time.
const BYTES: usize = 64 << 20;

/// A lifecycle, and the time from which retention counts.
pub(super) type Stored = (Lifecycle, Timestamp);

/// The bytes that are in use.
#[derive(Clone, Debug, Default)]
pub(super) struct Room(Arc<AtomicUsize>);

/// Every row of one file. Its room is free again once the file is let go.
#[derive(Debug)]
pub(super) struct Remembered {
    rows: Vec<Stored>,
    /// Where each stretch of one run ends.
    ends: Vec<usize>,
    bytes: usize,
    room: Room,
}

impl Remembered {
    /// With room for `count` rows and no texts yet, if there is that much.
    pub fn reserve(room: &Room, count: usize) -> Option<Self> {
        let mut new = Self { rows: Vec::new(), ends: Vec::new(), bytes: 0, room: room.clone() };
        new.grow(count.saturating_mul(size_of::<Stored>()))?;
        new.rows.reserve_exact(count);
        Some(new)
    }

    fn grow(&mut self, bytes: usize) -> Option<()> {
        let more = |used: usize| used.checked_add(bytes).filter(|used| *used <= BYTES);
        self.room.0.fetch_update(Relaxed, Relaxed, more).ok()?;
        self.bytes += bytes;
        Some(())
    }

    /// `None` if its texts find no room.
    pub fn push(&mut self, mut row: Stored) -> Option<()> {
        /// What an allocator adds to the texts of a row.
        const OVERHEAD: usize = 48;
        self.grow(row.0.bytes() - size_of::<Lifecycle>() + OVERHEAD)?;
        if let Some((last, _)) = self.rows.last().filter(|(last, _)| last.key.run == row.0.key.run)
        {
            row.0.key.run = last.key.run.clone();
            self.ends.pop();
        }
        self.rows.push(row);
        self.ends.push(self.rows.len());
        Some(())
    }

    /// The rows, in stretches of one run each.
    pub fn stretches(&self) -> impl Iterator<Item = &[Stored]> {
        let starts = [0].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| &self.rows[*start..*end])
    }
}

impl Drop for Remembered {
    fn drop(&mut self) {
        self.room.0.fetch_sub(self.bytes, Relaxed);
    }
}
