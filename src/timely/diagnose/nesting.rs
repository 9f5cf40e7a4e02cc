//! Splits a nested scope's timestamp into the dataflow's own time, and the rounds of its loops.

use std::any::Any;
use std::io;

use serde::Serialize;
use serde_json::ser::Formatter;
use smallvec::SmallVec;

use crate::timely::td::order::Product;
use crate::timely::td::progress::Timestamp;

/// Outermost first.
pub(super) type Rounds = SmallVec<[u64; 2]>;

/// The timestamp of a nested scope, for [`Recorder::diagnose_scope`](crate::Recorder::diagnose_scope).
/// Every `Product` and every pair is one.
pub trait Nested: Timestamp {
    /// The timestamp of the scope around it.
    type Outer: Timestamp;
    /// What it adds to that. Its integers, in the order in which they are serialized, are its rounds.
    type Counter: Serialize;

    /// Its two parts.
    fn parts(&self) -> (&Self::Outer, &Self::Counter);
}

impl<O: Timestamp, C: Timestamp> Nested for Product<O, C> {
    type Outer = O;
    type Counter = C;

    fn parts(&self) -> (&O, &C) {
        (&self.outer, &self.inner)
    }
}

impl<O: Timestamp, C: Timestamp> Nested for (O, C) {
    type Outer = O;
    type Counter = C;

    fn parts(&self) -> (&O, &C) {
        (&self.0, &self.1)
    }
}

/// Takes the integers of a counter, each counted from its type's minimum, as timely's loops are.
struct Integers<'a>(&'a mut Rounds);

macro_rules! take_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline]
        fn $method<W: ?Sized + io::Write>(&mut self, _: &mut W, value: $integer) -> io::Result<()> {
            self.0.push(u128::from(value.abs_diff(<$integer>::MIN)).min(u64::MAX.into()) as u64);
            Ok(())
        }
    )*};
}

impl Formatter for Integers<'_> {
    take_integers!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_u128: u128);
    take_integers!(write_i8: i8, write_i16: i16, write_i32: i32, write_i64: i64, write_i128: i128);
}

/// Gives the outer time of `time`, which is an `S`, and puts its rounds in front of `rounds`.
fn peel<'a, S: Nested>(time: &'a dyn Any, rounds: &mut Rounds) -> Option<&'a dyn Any> {
    let ((outer, counter), inner) = (time.downcast_ref::<S>()?.parts(), rounds.len());
    counter
        .serialize(&mut serde_json::Serializer::with_formatter(io::sink(), Integers(rounds)))
        .ok()?;
    rounds.rotate_left(inner);
    Some(outer)
}

type Peel = for<'a> fn(&'a dyn Any, &mut Rounds) -> Option<&'a dyn Any>;

/// How many rounds the times of a scope have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Depth {
    pub fixed: usize,
    /// Any number more may follow, as in a `PointStamp`.
    pub is_dynamic: bool,
}

/// One type of timestamp. The default is the dataflow's own.
#[derive(Clone, Default)]
pub(super) struct Nesting {
    /// Innermost first.
    layers: Vec<Peel>,
    pub depth: Depth,
}

impl Nesting {
    /// That of `S`, whose outer timestamp has this one. `None` if rounds would follow a varying number.
    pub fn around<S: Nested>(&self) -> Option<Self> {
        let mut first = Rounds::new();
        peel::<S>(&S::minimum(), &mut first).filter(|_| !self.depth.is_dynamic)?;
        let depth = Depth { fixed: self.depth.fixed + first.len(), is_dynamic: first.is_empty() };
        Some(Self { layers: [&[peel::<S> as Peel], &self.layers[..]].concat(), depth })
    }

    #[inline]
    pub fn split<T: Timestamp>(&self, mut time: &dyn Any) -> Option<(T, Rounds)> {
        let mut rounds = Rounds::new();
        for peel in &self.layers {
            time = peel(time, &mut rounds)?;
        }
        Some((time.downcast_ref::<T>()?.clone(), rounds))
    }
}
