//! The operator that a thread is running, which timely says from release 0.32.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

#[cfg(feature = "timely")]
pub(super) use ::timely::scheduling::current::operator_id as current;

#[cfg(not(feature = "timely"))]
pub(super) fn current() -> Option<usize> {
    None
}

/// This process's memory, as Linux offers it. A bad address is only an error.
pub(super) struct Memory(pub File);

impl Memory {
    pub fn open() -> Option<Self> {
        File::open("/proc/self/mem").ok().map(Self)
    }

    /// Up to `bytes` from `address`: fewer if the rest is not mapped.
    pub fn read(&self, address: u64, bytes: u64) -> Vec<u8> {
        let (mut file, mut read) = (&self.0, Vec::with_capacity(bytes as usize));
        let _ = file
            .seek(SeekFrom::Start(address))
            .and_then(|_| file.take(bytes).read_to_end(&mut read));
        read
    }

    fn word(&self, address: usize) -> Option<usize> {
        let bytes = self.read(address as u64, size_of::<usize>() as u64);
        Some(usize::from_ne_bytes(bytes.try_into().ok()?))
    }
}

/// Where timely keeps a thread's current operator, so that another thread can read it while that one
/// is blocked. It holds the id plus one, or zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct OperatorSlot(usize);

impl OperatorSlot {
    /// Timely does not give the address. It lies among the thread's other thread-locals, at the same
    /// distance from ours in every thread.
    #[cfg(feature = "timely")]
    pub fn of_this_thread() -> Option<Self> {
        static DISTANCE: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
        thread_local!(static OURS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
        let ours = OURS.with(|ours| ours.as_ptr().addr());
        let distance = DISTANCE.get_or_init(|| Some(Self::search(ours)?.wrapping_sub(ours)));
        distance.map(|distance| Self(ours.wrapping_add(distance)))
    }

    #[cfg(not(feature = "timely"))]
    pub fn of_this_thread() -> Option<Self> {
        None
    }

    /// The one word near `ours` that follows the current operator through four changes.
    #[cfg(feature = "timely")]
    fn search(ours: usize) -> Option<usize> {
        use ::timely::scheduling::current::enter;
        const PAGE: usize = 4096;
        const PAGES_EACH_WAY: usize = 16;
        const IDS: [usize; 2] = [0x6879_6472, 0x616c_6f67];

        let memory = Memory::open()?;
        let first = (ours / PAGE).checked_sub(PAGES_EACH_WAY)?;
        let (outer, mut found) = (enter(IDS[0]), Vec::new());
        for page in (first..=first + 2 * PAGES_EACH_WAY).map(|page| page * PAGE) {
            let bytes = memory.read(page as u64, PAGE as u64);
            let words = (page..).step_by(size_of::<usize>()).zip(bytes.as_chunks().0);
            let is_id = |(_, word): &(_, &_)| usize::from_ne_bytes(**word) == IDS[0] + 1;
            found.extend(words.filter(is_id).map(|(address, _)| address));
        }
        let mut keep_those_that_follow =
            || found.retain(|address| Self(*address).read(&memory) == Some(current()));
        let inner = enter(IDS[1]);
        keep_those_that_follow();
        drop(inner);
        keep_those_that_follow();
        drop(outer);
        keep_those_that_follow();
        <[usize; 1]>::try_from(found).ok().map(|[address]| address)
    }

    /// The thread's current operator, if that can be read.
    pub fn read(self, memory: &Memory) -> Option<Option<usize>> {
        memory.word(self.0).map(|word| word.checked_sub(1))
    }
}
