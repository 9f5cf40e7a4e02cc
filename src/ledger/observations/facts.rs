//! The three kinds of fact, and what a fact's type must provide.
//!
//! | kind | while the episode lives | when it ends |
//! |---|---|---|
//! | [`Kind::Stored`] | goes to the event file as it comes, and to the journal at hydration | is stored |
//! | [`Kind::Latest`] | is kept only in files that stay small | its last value is stored |
//! | [`Kind::Series`] | the same, as a [`Series`](crate::ledger::Series) of bounded length | is stored |
//!
//! So a fact that changes all the time costs no more space for that.

use std::hash::Hash;

/// Bytes in a name, an address or a time.
pub(super) const TEXT_BYTES: usize = 100;
/// Bytes in a sentence.
pub(super) const EXPLANATION_BYTES: usize = 4 * TEXT_BYTES;

/// How a fact is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// It settles, and is stored with the episode.
    Stored,
    /// It keeps changing, and only its latest value counts.
    Latest,
    /// It keeps changing, and its course counts.
    Series,
}

/// What a fact is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// Each worker has a value.
    Worker,
    /// All workers' words merge into one value.
    Episode,
}

/// The type of a field of an observation. Its default says nothing.
pub(super) trait Fact: Clone + Default + PartialEq + Hash {
    /// Cuts it down to its limits.
    fn bound(&mut self) {}

    /// The memory that it holds outside itself.
    fn heap_bytes(&self) -> usize;
}

impl Fact for Option<u64> {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Fact for Option<String> {
    fn bound(&mut self) {
        if let Some(text) = self {
            cut(text, EXPLANATION_BYTES);
        }
    }

    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, String::len)
    }
}

pub(super) fn is_absent(fact: &impl Fact) -> bool {
    *fact == Default::default()
}

/// Stores `later` if it is present and differs, and returns whether it did.
pub(super) fn replace<T: PartialEq>(held: &mut Option<T>, later: Option<T>) -> bool {
    let is_change = later.is_some() && later != *held;
    if is_change {
        *held = later;
    }
    is_change
}

/// Stores `later` if it is larger, and returns whether it did.
pub(super) fn largest(held: &mut Option<u64>, later: Option<u64>) -> bool {
    later > *held && replace(held, later)
}

/// Adds the items of `later` to a packed set, and returns whether that changed it.
pub(super) fn extend<Set, Item>(held: &mut Set, later: Set) -> bool
where
    Set: Fact + From<Vec<Item>> + Into<Vec<Item>>,
{
    if is_absent(&later) || later == *held {
        return false;
    }
    let merged = match is_absent(held) {
        true => later,
        false => Vec::from_iter(held.clone().into().into_iter().chain(later.into())).into(),
    };
    std::mem::replace(held, merged) != *held
}

/// The sum of those that are known.
pub(crate) fn add_known(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::saturating_add)
}

/// Shortens `text` to `bytes`, and replaces its control characters with spaces.
pub(in crate::ledger) fn cut(text: &mut String, bytes: usize) {
    text.truncate(text.floor_char_boundary(bytes));
    if text.contains(char::is_control) {
        *text = text.replace(char::is_control, " ");
    }
}
