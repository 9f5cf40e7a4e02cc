//! The table of the blocks that have been sampled, and the account that each counts in.
//!
//! No header is added to a block: a free looks its address up in a table of marks, and nearly always
//! finds none. Nothing here waits or allocates, so the allocator may call it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use super::account::{Account, Charge};
use super::raw::arc_slot::ArcSlot;

pub(super) const NEIGHBOUR_COUNT: usize = 16;
/// A sample's [neighbours](super::neighbours). Each has a block's address, and above that its size, up to 64 KiB.
pub(super) type Neighbours = [u64; NEIGHBOUR_COUNT];

const MARK_BITS: u32 = 20;
const BUCKET_BITS: u32 = 15;
const WAYS: usize = 8;
/// A block that counts for nothing may have only one of the first ways, so that it crowds out no sample.
const SPARE_WAYS: usize = 2;
/// The address in a way whose block has been freed, until that is vacant.
const LEAVING: usize = 1;

/// A way's state is its block's serial number, shifted past these flags.
const LIVE: u64 = 1;
/// A thread is using its accounts. A free then leaves it to that one to vacate the way.
const BUSY: u64 = 2;
const POINTING: u64 = 4;
const STANDING: u64 = 3 << 3;
const FLAG_BITS: u32 = 5;

/// Why a block counts where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// For whoever allocated it.
    Made,
    /// For an arrangement that is [taken](super::guesses) to hold it.
    Guessed,
    /// For an arrangement that is known to hold it.
    Placed,
    /// The same, and it was made by a merge as part of a record.
    Merged,
}

impl Standing {
    fn bits(self) -> u64 {
        (self as u64) << STANDING.trailing_zeros()
    }
}

struct Way {
    state: AtomicU64,
    size: AtomicUsize,
    weight: AtomicUsize,
    origin: AtomicU32,
    /// It counts for its holder or, with none, for its maker.
    maker: ArcSlot<Account>,
    holder: ArcSlot<Account>,
}

/// For each group of addresses, how many are sampled. Neighbouring blocks have neighbouring marks.
static MARKS: [AtomicU8; 1 << MARK_BITS] = [const { AtomicU8::new(0) }; _];
/// A way belongs to whoever has the block at its address, or is vacant with 0.
static ADDRESSES: [[AtomicUsize; WAYS]; 1 << BUCKET_BITS] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];
/// These go by way first, so that the pages of the later ways are touched only in a large process.
static ENTRIES: [Way; WAYS << BUCKET_BITS] = [const {
    Way {
        state: AtomicU64::new(0),
        size: AtomicUsize::new(0),
        weight: AtomicUsize::new(0),
        origin: AtomicU32::new(0),
        maker: ArcSlot::new(),
        holder: ArcSlot::new(),
    }
}; _];
static NEIGHBOURS: [[AtomicU64; NEIGHBOUR_COUNT]; WAYS << BUCKET_BITS] =
    [const { [const { AtomicU64::new(0) }; _] }; _];
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// How often the table has changed.
pub(super) fn changes() -> u64 {
    CHANGES.load(Relaxed)
}

#[inline(always)]
fn mark_of(address: usize) -> usize {
    (address >> 8 ^ address >> 20) % MARKS.len()
}

/// All the addresses of a mark have one bucket, so its count cannot pass [`WAYS`].
fn bucket_of(address: usize) -> usize {
    ((mark_of(address) as u32).wrapping_mul(0x9e37_79b9) >> (32 - BUCKET_BITS)) as usize
}

#[inline(always)]
pub(super) fn is_marked(address: usize) -> bool {
    MARKS[mark_of(address)].load(Relaxed) != 0
}

/// A block as it was when it was looked up. It may have been freed since.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub address: usize,
    pub size: usize,
    pub weight: usize,
    pub origin: u32,
    /// Its place in `ENTRIES`.
    entry: usize,
    state: u64,
}

/// A block that has just been allocated.
#[derive(Default)]
pub(super) struct NewBlock {
    pub address: usize,
    pub size: usize,
    /// The bytes that it counts for.
    pub weight: usize,
    pub origin: u32,
    pub may_point: bool,
    pub maker: Option<Arc<Account>>,
    pub guessed_holder: Option<Arc<Account>>,
}

/// `None` if there is no room.
pub(super) fn insert(block: NewBlock) -> Option<Sample> {
    let NewBlock { address, size, weight, origin, may_point, maker, guessed_holder } = block;
    let (bucket, ways) = (bucket_of(address), if weight == 0 { SPARE_WAYS } else { WAYS });
    let take = |way: &AtomicUsize| way.compare_exchange(0, address, Acquire, Relaxed).is_ok();
    let entry = ADDRESSES[bucket][..ways].iter().position(take)? << BUCKET_BITS | bucket;
    if let Some(account) = guessed_holder.as_ref().or(maker.as_ref()) {
        account.add(weight);
    }
    let standing = if guessed_holder.is_some() { Standing::Guessed } else { Standing::Made };
    let flags = standing.bits() | if may_point { LIVE | POINTING } else { LIVE };
    let (way, state) = (&ENTRIES[entry], CHANGES.fetch_add(1, Relaxed) << FLAG_BITS | flags);
    way.size.store(size, Relaxed);
    way.weight.store(weight, Relaxed);
    way.origin.store(origin, Relaxed);
    way.maker.replace(maker);
    way.holder.replace(guessed_holder);
    way.state.store(state, Release);
    MARKS[mark_of(address)].fetch_add(1, Relaxed);
    Some(Sample { address, size, weight, origin, entry, state })
}

fn entry_of(address: usize) -> Option<usize> {
    let bucket = bucket_of(address);
    let way = ADDRESSES[bucket].iter().position(|way| way.load(Relaxed) == address)?;
    Some(way << BUCKET_BITS | bucket)
}

fn address_in(entry: usize) -> &'static AtomicUsize {
    &ADDRESSES[entry % ADDRESSES.len()][entry >> BUCKET_BITS]
}

/// Forgets a block, if it is here. The inner value counts in its account until it is dropped.
pub(super) fn remove(address: usize) -> Option<Option<Charge>> {
    let entry = entry_of(address)?;
    address_in(entry).store(LEAVING, Relaxed);
    MARKS[mark_of(address)].fetch_sub(1, Relaxed);
    CHANGES.fetch_add(1, Relaxed);
    let is_busy = ENTRIES[entry].state.fetch_and(!LIVE, AcqRel) & BUSY != 0;
    Some(if is_busy { None } else { vacate(entry) })
}

fn vacate(entry: usize) -> Option<Charge> {
    let Way { maker, holder, weight, .. } = &ENTRIES[entry];
    let account = holder.replace(None).or(maker.replace(None));
    let charge = account.map(|account| Charge(account, weight.load(Relaxed)));
    address_in(entry).store(0, Release);
    charge
}

pub(super) fn find(address: usize) -> Option<Sample> {
    read(entry_of(address)?).filter(|sample| sample.address == address)
}

pub(super) fn all() -> impl Iterator<Item = Sample> {
    ADDRESSES.iter().enumerate().flat_map(|(bucket, ways)| {
        let taken = ways.iter().enumerate().filter(|(_, address)| address.load(Relaxed) != 0);
        taken.filter_map(move |(way, _)| read(way << BUCKET_BITS | bucket))
    })
}

/// If the way changes meanwhile, the state is that of a block that has gone, and nothing can be done with it.
fn read(entry: usize) -> Option<Sample> {
    let way = &ENTRIES[entry];
    let (state, address) = (way.state.load(Acquire) & !BUSY, address_in(entry).load(Relaxed));
    let [size, weight] = [&way.size, &way.weight].map(|it| it.load(Relaxed));
    let sample = Sample { address, size, weight, origin: way.origin.load(Relaxed), entry, state };
    (state & LIVE != 0 && address > LEAVING).then_some(sample)
}

impl Way {
    /// Only for the thread that has made it busy.
    fn account(&self) -> Option<Arc<Account>> {
        [&self.holder, &self.maker].into_iter().find_map(|slot| {
            let account = slot.replace(None);
            slot.replace(account.clone());
            account
        })
    }
}

impl Sample {
    /// A later block has a greater one.
    pub fn serial(&self) -> u64 {
        self.state >> FLAG_BITS
    }

    pub fn standing(&self) -> Standing {
        use Standing::*;
        [Made, Guessed, Placed, Merged]
            [((self.state & STANDING) >> STANDING.trailing_zeros()) as usize]
    }

    /// Its holder is known.
    pub fn is_placed(&self) -> bool {
        matches!(self.standing(), Standing::Placed | Standing::Merged)
    }

    /// It may be a vector of records that point to other blocks.
    pub fn may_point(&self) -> bool {
        self.state & POINTING != 0
    }

    pub fn is_live(&self) -> bool {
        read(self.entry).is_some_and(|now| now.serial() == self.serial())
    }

    pub fn neighbours(&self) -> Neighbours {
        NEIGHBOURS[self.entry].each_ref().map(|neighbour| neighbour.load(Relaxed))
    }

    /// Sets them from the `first` on.
    pub fn set_neighbours(&self, first: usize, neighbours: impl Iterator<Item = u64>) {
        if self.is_live() {
            for (slot, neighbour) in NEIGHBOURS[self.entry][first..].iter().zip(neighbours) {
                slot.store(neighbour, Relaxed);
            }
        }
    }

    /// `None` if it has none, has changed, or is busy.
    pub fn account(&self) -> Option<Arc<Account>> {
        self.exclusively(Way::account)?
    }

    /// Moves it to a holder, or back to its maker, and says whether it did: not if it has changed, or is busy.
    pub fn give(&self, holder: Option<&Arc<Account>>, standing: Standing) -> bool {
        let moved = self.exclusively(|way| {
            let weight = way.weight.load(Relaxed);
            drop(way.account().map(|earlier| Charge(earlier, weight)));
            way.holder.replace(holder.cloned());
            way.account().inspect(|account| account.add(weight));
            way.state.fetch_xor(self.standing().bits() ^ standing.bits(), Relaxed);
            CHANGES.fetch_add(1, Relaxed);
        });
        moved.is_some()
    }

    fn exclusively<T>(&self, work: impl FnOnce(&Way) -> T) -> Option<T> {
        let way = &ENTRIES[self.entry];
        way.state.compare_exchange(self.state, self.state | BUSY, Acquire, Relaxed).ok()?;
        let result = work(way);
        if way.state.fetch_and(!BUSY, AcqRel) & LIVE == 0 {
            drop(vacate(self.entry));
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No block of this process has such an address.
    const NOWHERE: usize = usize::MAX / 2;

    fn made(address: usize, weight: usize, maker: &Arc<Account>) -> Sample {
        insert(NewBlock { address, weight, maker: Some(maker.clone()), ..Default::default() })
            .unwrap()
    }

    #[test]
    fn a_block_that_is_freed_while_it_is_moved_counts_nowhere_afterwards() {
        let (address, account) = (NOWHERE, Arc::<Account>::default());
        let again = made(address, 500, &account).exclusively(|_| {
            assert!(matches!(remove(address), Some(None)) && remove(address).is_none());
            made(address, 70, &account)
        });
        assert_eq!(account.now(), 70);
        assert_eq!(find(address).unwrap().serial(), again.unwrap().serial());
        drop(remove(address));
        assert_eq!((account.now(), Arc::strong_count(&account)), (0, 1));
    }

    #[test]
    fn a_later_block_at_the_same_address_is_not_moved_for_an_earlier_one() {
        let (address, [maker, holder]) = (NOWHERE + 4096, <[Arc<Account>; 2]>::default());
        let earlier = made(address, 500, &maker);
        drop(remove(address));
        let later = made(address, 70, &maker);
        assert!(!earlier.give(Some(&holder), Standing::Placed));
        assert_eq!([maker.now(), holder.now()], [70, 0]);
        assert!(later.give(Some(&holder), Standing::Placed) && find(address).unwrap().is_placed());
        assert_eq!([maker.now(), holder.now()], [0, 70]);
        drop(remove(address));
        assert_eq!([maker.now(), holder.now()], [0, 0]);
    }
}
