//! Tells how much of a vector has been written, from another thread.
//!
//! Its spare room still has whatever was there before, such as pointers to addresses that are in use
//! again. So a new block is stamped at even distances, and it has been written as far as those are gone.

use super::operator::Memory;

/// It is long, since a record may have padding that nobody writes.
pub(super) const STAMP: &[u8; 64] =
    b"hydralog: the room in this block has not been written this far. ";
const MOST: usize = 32;
const LEAST_DISTANCE: usize = 2 * STAMP.len();

/// Where the stamps of a block of this size end. The last is at its end.
pub(super) fn ends(size: usize) -> impl Iterator<Item = usize> {
    let count = (size / LEAST_DISTANCE).min(MOST);
    let inner = move |number| size / count / STAMP.len() * number * STAMP.len();
    (1..=count).map(move |number| if number == count { size } else { inner(number) })
}

/// How many of a block's bytes have surely been written, given that `known` have.
pub(super) fn written(memory: &Memory, (address, size): (usize, usize), known: usize) -> usize {
    let is_gone = |end: &usize| {
        let found = memory.read((address + end - STAMP.len()) as u64, STAMP.len() as u64);
        found.len() == STAMP.len() && found != STAMP
    };
    ends(size).filter(|end| *end > known).take_while(is_gone).last().unwrap_or(known)
}
