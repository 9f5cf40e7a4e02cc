//! Charges a merge's copies to their arrangement as they are made, before a survey has found them.
//!
//! Merges can copy faster than a [survey](super::survey) reads. But they copy at few *origins*: one
//! worker, inside one operator, at one depth of its stack. So where nearly all that has come from an
//! origin has proved to be a merge's, the rest is taken to be. Other code may share an origin, and
//! then the next survey takes the guess back.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;

use super::account::Account;
use super::blocks::{self, Sample, Standing};

/// Small batches, and the last of each vector that has been written, are not surveyed. So a tenth
/// of an origin's bytes may be unproved, and this many more.
const UNPROVED_BYTES: usize = 2 << 20;

/// Each has an origin, and below that the id of the arrangement's operator.
static GUESSES: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; _];

/// A hash, which is never 0.
pub(super) fn origin(worker: u64, operator: Option<usize>, stack: usize, align: usize) -> u32 {
    let hash = foldhash::quality::FixedState::default().hash_one((worker, operator, stack, align));
    (hash as u32).max(1)
}

fn slot(origin: u32) -> usize {
    origin as usize % GUESSES.len()
}

/// The id of the operator that is taken to hold a new block. It neither waits nor allocates.
pub(super) fn holder(origin: u32) -> Option<usize> {
    let guess = GUESSES[slot(origin)].load(Relaxed);
    (guess >> 32 == u64::from(origin)).then_some(guess as u32 as usize)
}

/// What has come from one origin, and is still there.
#[derive(Default)]
struct Evidence {
    merged_bytes: usize,
    other_bytes: usize,
    latest_merged: Option<Sample>,
}

impl Evidence {
    fn holder(&self) -> Option<Arc<Account>> {
        let is_proved = self.other_bytes <= self.merged_bytes / 10 + UNPROVED_BYTES;
        let holder = self.latest_merged.filter(|_| is_proved)?.account();
        holder.filter(|holder| holder.has_surveyed_arrangement())
    }
}

/// Guesses afresh, after a survey that has covered the blocks before the serial number `surveyed`.
pub(super) fn revise(surveyed: u64) {
    let (samples, mut origins) = (Vec::from_iter(blocks::all()), HashMap::<_, Evidence>::default());
    for sample in samples.iter().filter(|sample| sample.serial() < surveyed) {
        let evidence = origins.entry(sample.origin).or_default();
        if sample.standing() != Standing::Merged {
            evidence.other_bytes += sample.weight;
            continue;
        }
        evidence.merged_bytes += sample.weight;
        if evidence.latest_merged.is_none_or(|latest| latest.serial() < sample.serial()) {
            evidence.latest_merged = Some(*sample);
        }
    }
    let holders = origins.iter().filter_map(|(origin, it)| Some((*origin, it.holder()?)));
    let (holders, mut guesses) = (HashMap::from_iter(holders), vec![0; GUESSES.len()]);
    for (origin, holder) in &holders {
        if let Ok(operator) = u32::try_from(holder.operator) {
            guesses[slot(*origin)] = u64::from(*origin) << 32 | u64::from(operator);
        }
    }
    GUESSES.iter().zip(guesses).for_each(|(slot, guess)| slot.store(guess, Relaxed));
    for sample in samples {
        match (sample.standing(), holders.get(&sample.origin)) {
            (Standing::Made, Some(holder)) => sample.give(Some(holder), Standing::Guessed),
            (Standing::Guessed, None) => sample.give(None, Standing::Made),
            _ => false,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::blocks::NewBlock;
    use super::*;

    const MB: usize = 1_000_000;

    #[test]
    fn a_guess_stands_only_while_nearly_all_from_its_origin_is_proved() {
        let (join, arrangement) = (Arc::<Account>::default(), Arc::new(Account::of_arrangement(7)));
        let (origin, mut addresses) = (origin(0, Some(9), 0, 1), (usize::MAX / 4..).step_by(4096));
        let mut make = |weight| {
            let (address, maker) = (addresses.next().unwrap(), Some(join.clone()));
            blocks::insert(NewBlock { address, weight, origin, maker, ..Default::default() })
                .unwrap()
        };
        let after_revising = |surveyed| {
            revise(surveyed);
            (holder(origin), [&join, &arrangement].map(|it| it.now() as usize / MB))
        };
        let proved = make(100 * MB);
        make(5 * MB);
        assert_eq!(after_revising(u64::MAX), (None, [105, 0]));
        proved.give(Some(&arrangement), Standing::Merged);
        assert_eq!(after_revising(u64::MAX), (Some(7), [0, 105]));

        // What is newer than the survey tells nothing, until the next has missed it.
        let other = make(50 * MB);
        assert_eq!(after_revising(other.serial()), (Some(7), [0, 155]));
        assert_eq!(after_revising(u64::MAX), (None, [55, 100]));

        drop(blocks::remove(other.address));
        assert_eq!(after_revising(u64::MAX), (Some(7), [0, 105]));
        arrangement.close();
        assert_eq!(after_revising(u64::MAX).0, None);
    }
}
