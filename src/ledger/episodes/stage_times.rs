//! Holds the time of each stage on each worker: roomy while it changes, packed once it has ended.

use crate::ledger::intake::anomalies::AnomalyKind;
use crate::ledger::{Stage, Timestamp};

/// Whether a worker still counts as running an episode that it has not dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    #[default]
    Present,
    /// Its process is sending its live state, and has not named this episode yet.
    AwaitingResync,
    /// It moved on to a successor, or its live state left this episode out.
    Gone,
}

/// One worker's part in an episode.
///
/// Every stage in `stages` has the stages it needs, and times never decrease along them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WorkerStages {
    pub id: u16,
    pub presence: Presence,
    stages: u8,
    times: [Timestamp; 7],
}

impl WorkerStages {
    /// A worker that has no rows.
    pub fn absent(id: u16) -> Self {
        Self { id, ..Self::default() }
    }

    #[inline]
    pub fn has(&self, stage: Stage) -> bool {
        self.stages & stage.bit() != 0
    }

    #[inline]
    pub fn at(&self, stage: Stage) -> Option<Timestamp> {
        self.has(stage).then(|| self.times[stage as usize])
    }

    /// The worker's rows among the stages in the set `wanted`, in order.
    #[inline]
    pub fn rows(self, wanted: u8) -> impl Iterator<Item = (Stage, Timestamp)> {
        bits(self.stages & wanted).map(move |index| (Stage::ALL[index], self.times[index]))
    }

    pub fn with(self, presence: Presence) -> Self {
        Self { presence, ..self }
    }

    pub fn row_count(&self) -> u16 {
        self.stages.count_ones() as u16
    }

    /// Whether the episode is over as far as this worker goes.
    pub fn is_closed(&self) -> bool {
        self.has(Stage::Dropped) || self.presence == Presence::Gone
    }

    /// The time at which `stage` would be recorded, or why it cannot be.
    pub fn admit(&self, stage: Stage, at: Timestamp) -> Result<Timestamp, AnomalyKind> {
        let before = self.stages & (stage.bit() - 1);
        let at = before.checked_ilog2().map_or(at, |last| at.max(self.times[last as usize]));
        if let Some(held) = self.at(stage) {
            return Err(if held == at { AnomalyKind::Repeat } else { AnomalyKind::Conflict });
        }
        let blocked = self.has(Stage::WriteBlocked) && !self.has(Stage::WriteUnblocked);
        let due = match stage {
            Stage::Installed => true,
            Stage::Started | Stage::Hydrated | Stage::Dropped => self.has(Stage::Installed),
            Stage::WriteBlocked => self.has(Stage::Hydrated) && !self.has(Stage::Written),
            Stage::WriteUnblocked => blocked,
            Stage::Written => self.has(Stage::Hydrated) && !blocked,
        };
        if due && !self.has(Stage::Dropped) { Ok(at) } else { Err(AnomalyKind::OutOfOrder) }
    }

    /// Records a stage at the time that [`Self::admit`] gave.
    pub fn record(&mut self, stage: Stage, at: Timestamp) {
        if stage == Stage::Hydrated && !self.has(Stage::Started) {
            self.record(Stage::Started, self.times[Stage::Installed as usize]);
        }
        self.stages |= stage.bit();
        self.times[stage as usize] = at;
    }
}

#[inline]
fn bits(mut set: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(index)
    })
}

/// All workers of an episode, ordered by id.
#[derive(Clone, Debug)]
pub(super) enum StageTimes {
    Open(Vec<WorkerStages>),
    /// `[width, shared]`, the workers, then [`PADDING`]. A worker is one `width`-byte offset
    /// from the episode's first instant per stage. If `shared` is not zero, the workers are
    /// `0..n` and all have that set of stages; else each starts with its id and presence (two
    /// bytes) and its own set.
    Packed(Box<[u8]>),
}

/// Lets every offset be read as a whole `u64`, then masked.
const PADDING: usize = 7;
const PRESENCES: [Presence; 3] = [Presence::Present, Presence::AwaitingResync, Presence::Gone];

impl StageTimes {
    /// `base` is the episode's first instant, here and in the other methods.
    #[inline]
    pub fn workers(&self, base: Timestamp) -> Workers<'_> {
        match self {
            Self::Open(workers) => Workers::Open(workers.iter()),
            Self::Packed(bytes) => Workers::Packed {
                width: usize::from(bytes[0]),
                shared: bytes[1],
                rest: &bytes[2..],
                next_id: 0,
                base,
            },
        }
    }

    #[cfg(feature = "sql")]
    #[inline]
    pub fn grid(&self, base: Timestamp) -> Option<Grid<'_>> {
        let Self::Packed(bytes) = self else { return None };
        let (&[width, stages], offsets) = bytes.split_first_chunk()?;
        let width = usize::from(width);
        let stride = width * stages.count_ones() as usize;
        (stages != 0).then_some(Grid { stages, width, stride, offsets, base: base.micros() })
    }

    pub fn worker(&self, id: u16, base: Timestamp) -> WorkerStages {
        let found = match self {
            Self::Open(workers) => position(workers, id).ok().map(|index| workers[index]),
            Self::Packed(_) => self.workers(base).find(|worker| worker.id == id),
        };
        found.unwrap_or(WorkerStages::absent(id))
    }

    pub fn put(&mut self, worker: WorkerStages, base: Timestamp) {
        if let Self::Packed(_) = self {
            *self = Self::Open(self.workers(base).collect());
        }
        if let Self::Open(workers) = self {
            match position(workers, worker.id) {
                Ok(index) => workers[index] = worker,
                Err(index) => workers.insert(index, worker),
            }
        }
    }

    pub fn pack(&mut self, base: Timestamp) {
        let Self::Open(workers) = self else { return };
        let offsets = |w: &WorkerStages| w.rows(u8::MAX).map(|(_, at)| at.micros_since(base));
        let span = workers.iter().flat_map(offsets).max().unwrap_or(0);
        let width = span.max(1).ilog2() as usize / 8 + 1;
        let first = workers.first().map_or(0, |worker| worker.stages);
        let alike = workers.iter().enumerate().all(|(index, worker)| {
            (usize::from(worker.id), worker.stages, worker.presence)
                == (index, first, Presence::Present)
        });
        let shared = if alike { first } else { 0 };
        let mut bytes = Vec::with_capacity(2 + workers.len() * (3 + 7 * width) + 8);
        bytes.extend([width as u8, shared]);
        for worker in workers.iter() {
            if shared == 0 {
                bytes.extend((worker.id << 2 | worker.presence as u16).to_le_bytes());
                bytes.push(worker.stages);
            }
            for offset in offsets(worker) {
                bytes.extend(offset.to_le_bytes());
                bytes.truncate(bytes.len() + width - 8);
            }
        }
        bytes.extend([0; PADDING]);
        // A fresh allocation: an allocator may keep the whole block when asked to shrink one.
        *self = Self::Packed(bytes.as_slice().into());
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Open(workers) => workers.capacity() * size_of::<WorkerStages>(),
            Self::Packed(bytes) => bytes.len(),
        }
    }
}

fn position(workers: &[WorkerStages], id: u16) -> Result<usize, usize> {
    match workers.get(usize::from(id)) {
        Some(worker) if worker.id == id => Ok(usize::from(id)),
        _ => workers.binary_search_by_key(&id, |worker| worker.id),
    }
}

/// The times of an ended episode whose workers `0..n` all have the same stages, as most do.
/// A scan reads just the cells that it wants from here, without unpacking a worker.
#[cfg(feature = "sql")]
pub(crate) struct Grid<'a> {
    pub stages: u8,
    width: usize,
    /// Bytes from one worker's offsets to the next's.
    stride: usize,
    offsets: &'a [u8],
    base: i64,
}

#[cfg(feature = "sql")]
impl Grid<'_> {
    /// For each of `workers`, the time in microseconds of `stage`, which is one of `self.stages`.
    #[inline]
    pub fn column(&self, stage: Stage, workers: u16) -> impl Iterator<Item = i64> {
        let first = self.width * (self.stages & (stage.bit() - 1)).count_ones() as usize;
        let mask = u64::MAX >> (64 - 8 * self.width);
        (0..usize::from(workers)).map(move |worker| {
            let bytes = self.offsets[first + worker * self.stride..].first_chunk().copied();
            self.base + (u64::from_le_bytes(bytes.unwrap_or_default()) & mask) as i64
        })
    }
}

/// Iterates over the workers of an episode.
pub(crate) enum Workers<'a> {
    Open(std::slice::Iter<'a, WorkerStages>),
    Packed { width: usize, shared: u8, rest: &'a [u8], next_id: u16, base: Timestamp },
}

impl Iterator for Workers<'_> {
    type Item = WorkerStages;

    #[inline]
    fn next(&mut self) -> Option<WorkerStages> {
        match self {
            Self::Open(workers) => workers.next().copied(),
            Self::Packed { rest, .. } if rest.len() <= PADDING => None,
            Self::Packed { width, shared, rest, next_id, base } => {
                let mut worker =
                    WorkerStages { id: *next_id, stages: *shared, ..Default::default() };
                *next_id += 1;
                if *shared == 0 {
                    let head = u16::from_le_bytes([rest[0], rest[1]]);
                    worker.id = head >> 2;
                    worker.presence = PRESENCES[usize::from(head & 3)];
                    worker.stages = rest[2];
                    *rest = &rest[3..];
                }
                let mask = u64::MAX >> (64 - 8 * *width);
                for index in bits(worker.stages) {
                    let offset = u64::from_le_bytes(*rest.first_chunk()?) & mask;
                    worker.times[index] = Timestamp::from_micros(base.micros() + offset as i64);
                    *rest = &rest[*width..];
                }
                Some(worker)
            }
        }
    }
}
