//! Charges an arrangement with what its records point to, such as strings.
//!
//! Those are allocated by whoever made the records, and again by whoever merges their batches, which is
//! mostly a reader. So a thread of ours reads each vector of a new batch, as far as it has been
//! [written](super::stamps), and looks for the addresses of samples, or of their
//! [neighbours](super::neighbours) that lead to them. Workers do not wait for it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, Once, TryLockError};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::account::Account;
use super::blocks::{self, Sample, Standing};
use super::operator::Memory;
use super::vectors::VECTOR;
use super::{guesses, neighbours, stamps};
use crate::recorder::wait_for_last_word;
use crate::sync::lock;

/// The pause after a survey that found something, and the longest after one that did not.
const PAUSES: Range<Duration> = Duration::from_millis(50)..Duration::from_secs(1);
/// The pause is also at least this many times as long as the survey was.
const REST: u32 = 10;
const READ_BYTES: usize = 64 << 10;

static SURVEYOR: LazyLock<Mutex<Surveyor>> = LazyLock::new(Mutex::default);

/// From now on the account is also charged with what the records in its batches point to.
pub(crate) fn note_arrangement(account: &Account) {
    if account.is_surveyed {
        account.note_surveyed_arrangement();
        start();
    }
}

/// Starts the thread, unless it runs.
fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // Without either, bytes stay with whoever allocated them.
        if Memory::open().is_some() && crate::recorder::spawn("hydralog-bytes", watch).is_ok() {
            crate::recorder::before_flushes(catch_up);
        }
    });
}

fn watch() {
    let mut pause = PAUSES.start;
    loop {
        std::thread::sleep(pause);
        wait_for_last_word();
        let mut surveyor = lock(&SURVEYOR);
        let began = Instant::now();
        pause = if surveyor.survey(None) { PAUSES.start } else { PAUSES.end.min(2 * pause) };
        pause = pause.max(REST * began.elapsed());
    }
}

/// The second survey reads those vectors inside records that the first has placed.
fn catch_up(deadline: Instant) {
    let mut surveyor = loop {
        match SURVEYOR.try_lock() {
            Ok(surveyor) => break surveyor,
            // The thread's own survey has no deadline.
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return,
        }
    };
    if surveyor.survey(Some(deadline)) {
        surveyor.survey(Some(deadline));
    }
}

/// A part of one of an arrangement's vectors that has been written, and not yet read.
struct Stretch {
    vector: Sample,
    bytes: Range<usize>,
    holder: Arc<Account>,
}

impl Stretch {
    /// Moves a sample that it points to into its holder's account, and says whether it did.
    ///
    /// A merge's vectors are placed, and have only records. Any other is that of a new batch, whose
    /// records were there before it; or it is a buffer, which may refer to another arrangement's vectors.
    fn take(&self, sample: &Sample) -> bool {
        let is_of_arrangement = || sample.account().is_some_and(|it| it.has_surveyed_arrangement());
        let standing = match (self.vector.is_placed(), sample.serial() > self.vector.serial()) {
            (true, true) => Standing::Merged,
            (true, _) => Standing::Placed,
            (false, false) if sample.size < VECTOR || !is_of_arrangement() => Standing::Placed,
            (false, _) => return false,
        };
        sample.give(Some(&self.holder), standing)
    }
}

#[derive(Default)]
struct Surveyor {
    changes: u64,
    /// How far each vector has been read, by its serial number and whether it was placed.
    read: HashMap<(u64, bool), usize>,
    /// The blocks that led to each sample that is not placed, by its serial number.
    parents: HashMap<u64, Vec<usize>>,
}

impl Surveyor {
    /// Returns whether it placed anything. What it has no time for is left to the next.
    fn survey(&mut self, deadline: Option<Instant>) -> bool {
        let changes = blocks::changes();
        let Some(memory) = (changes != self.changes).then(Memory::open).flatten() else {
            return false;
        };
        let search = Search { stretches: self.unread(&memory), memory, deadline };
        let has_placed = !search.stretches.is_empty() && self.place_samples(&search);
        if !search.is_late() {
            let read = |it: &Stretch| ((it.vector.serial(), it.vector.is_placed()), it.bytes.end);
            self.read.extend(search.stretches.iter().map(read));
            self.changes = changes;
            guesses::revise(changes);
        }
        has_placed
    }

    /// Those that are most to be trusted come first.
    fn unread(&mut self, memory: &Memory) -> Vec<Stretch> {
        let (earlier, mut stretches) = (std::mem::take(&mut self.read), Vec::new());
        // A short block may be a node of any structure, all of which it would lead to.
        let is_trusted = |it: &Sample| it.size >= VECTOR || it.standing() != Standing::Guessed;
        for vector in blocks::all().filter(Sample::may_point).filter(is_trusted) {
            let key = (vector.serial(), vector.is_placed());
            let start = earlier.get(&key).copied().unwrap_or(0);
            self.read.insert(key, start);
            if start < vector.size
                && let Some(holder) = vector.account().filter(|it| it.has_surveyed_arrangement())
            {
                let bytes = start..stamps::written(memory, (vector.address, vector.size), start);
                stretches.extend((!bytes.is_empty()).then_some(Stretch { vector, bytes, holder }));
            }
        }
        stretches.sort_by_key(|it| Reverse((it.vector.is_placed(), it.vector.serial())));
        stretches
    }

    /// The samples are listed after the stretches, so they include all that those point to.
    fn place_samples(&mut self, search: &Search) -> bool {
        let counts = |sample: &Sample| sample.weight > 0 || sample.size >= VECTOR;
        let mut samples = Vec::from_iter(blocks::all().filter(|it| !it.is_placed() && counts(it)));
        let (count, mut earlier) = (samples.len(), std::mem::take(&mut self.parents));
        let known = samples.iter().filter_map(|sample| earlier.remove_entry(&sample.serial()));
        self.parents = known.collect();

        let own = samples.iter().map(|sample| sample.address);
        let found = search.find(own.chain(self.parents.values().flatten().copied()).collect());
        samples.retain(|sample| {
            let mut parents = self.parents.get(&sample.serial()).into_iter().flatten();
            // A parent may have been freed since, and its address be another block's.
            let is_still = |parent: &&usize| search.parents(sample).contains(parent);
            let by_parent =
                || found.get(parents.find(|it| found.contains_key(it) && is_still(it))?);
            !found.get(&sample.address).or_else(by_parent).is_some_and(|it| it.take(sample))
        });
        let mut placed = count - samples.len();

        // Parents are dear to find, so that is done once, and only for what no vector points to.
        samples.retain(|sample| !self.parents.contains_key(&sample.serial()));
        let in_time = samples.iter().take_while(|_| !search.is_late());
        let parents = Vec::from_iter(in_time.map(|sample| search.parents(sample)));
        let found = search.find(parents.iter().flatten().copied().collect());
        for (sample, parents) in samples.iter().zip(parents) {
            let stretch = parents.iter().find_map(|parent| found.get(parent));
            placed += usize::from(stretch.is_some_and(|stretch| stretch.take(sample)));
            self.parents.insert(sample.serial(), parents);
        }
        placed > 0
    }
}

/// One survey's reading.
struct Search {
    memory: Memory,
    stretches: Vec<Stretch>,
    deadline: Option<Instant>,
}

fn words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word))
}

impl Search {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The first stretch that has each of these addresses.
    fn find(&self, mut wanted: HashSet<usize>) -> HashMap<usize, &Stretch> {
        let mut found = HashMap::default();
        let Some((&least, &most)) = wanted.iter().min().zip(wanted.iter().max()) else {
            return found;
        };
        for stretch @ Stretch { vector, bytes, .. } in &self.stretches {
            for start in bytes.clone().step_by(READ_BYTES) {
                let length = READ_BYTES.min(bytes.end - start);
                let read = self.memory.read((vector.address + start) as u64, length as u64);
                // Once it has been freed, its memory may be anybody's.
                if !vector.is_live() || self.is_late() {
                    break;
                }
                for word in words(&read).filter(|word| (least..=most).contains(word)) {
                    if wanted.contains(&word) {
                        wanted.remove(&word);
                        found.insert(word, stretch);
                    }
                }
            }
        }
        found
    }

    /// The addresses of those of its neighbours that point to it, or to another of them that does.
    fn parents(&self, sample: &Sample) -> Vec<usize> {
        let read = |(address, size)| (address, self.memory.read(address as u64, size as u64));
        let blocks = HashSet::from_iter(neighbours::blocks(sample.neighbours()));
        let mut others = Vec::from_iter(blocks.into_iter().map(read));
        let (mut chain, mut next) = (vec![sample.address], 0);
        while let Some(&child) = chain.get(next) {
            let parents = others.extract_if(.., |(_, bytes)| words(bytes).any(|it| it == child));
            chain.extend(parents.map(|(address, _)| address));
            next += 1;
        }
        chain.split_off(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_does_not_wait_past_its_deadline_for_a_survey_that_is_under_way() {
        let (_under_way, (sender, returned)) = (lock(&SURVEYOR), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            catch_up(Instant::now() + Duration::from_millis(10));
            sender.send(())
        });
        assert_eq!(returned.recv_timeout(Duration::from_secs(30)), Ok(()));
    }
}
