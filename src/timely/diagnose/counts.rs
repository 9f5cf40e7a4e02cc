//! Each scope's capabilities and unread messages, as timely's progress tracking counts them.

use std::any::Any;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::any_time::AnyTime;
use super::course::{Course, OwnCourse};
use super::nesting::{Depth, Nesting, Rounds};
use crate::diagnosis::Held;
use crate::timely::frontier::earliest;
use crate::timely::td::progress::Timestamp;

/// Only holds at this many of the earliest times are given.
const TIMES: usize = 64;

/// A port of one of a scope's operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub child: usize,
    pub port: usize,
    pub is_output: bool,
}

/// A source, by its scope's id and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SourcePlace {
    pub scope: usize,
    pub child: usize,
}

/// A time at a place. The fields' order is the order in which counts are kept: earliest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pointstamp<T> {
    time: T,
    rounds: Rounds,
    place: Place,
}

/// How many capabilities or messages there are at a [`Pointstamp`], or a change to that.
#[derive(Clone, Copy)]
struct Count {
    all_workers: i64,
    this_worker: i64,
}

struct Scope<T> {
    /// No count is zero in both its parts.
    counts: BTreeMap<Pointstamp<T>, Count>,
    /// Set once some count has been seen, so that the scope's timestamp can be read.
    depth: Option<Depth>,
    /// Some worker's progress has been heard of.
    has_progress: bool,
    /// Those of its sources, by their index.
    courses: Vec<Course<T>>,
    is_hydrating: bool,
}

impl<T: Timestamp> Scope<T> {
    fn new() -> Self {
        Self {
            counts: BTreeMap::new(),
            depth: None,
            has_progress: false,
            courses: Vec::new(),
            is_hydrating: true,
        }
    }

    #[inline]
    fn position(&self, child: usize) -> Option<usize> {
        self.courses.binary_search_by_key(&child, |course| course.child).ok()
    }

    #[inline]
    fn add(&mut self, place: Place, (time, rounds): (T, Rounds), change: Count) {
        // Operator 0 stands for the enclosing scope, whose counts say the same.
        if place.child == 0 {
            return;
        }
        match self.counts.entry(Pointstamp { time, rounds, place }) {
            Entry::Vacant(entry) => _ = entry.insert(change),
            Entry::Occupied(mut entry) => {
                let count = entry.get_mut();
                count.all_workers += change.all_workers;
                count.this_worker += change.this_worker;
                if count.all_workers == 0 && count.this_worker == 0 {
                    entry.remove();
                }
            }
        }
    }

    /// The positive counts at or before any time of `as_of`, which is sorted.
    fn held<'a>(&'a self, as_of: &'a [T]) -> impl Iterator<Item = (&'a Pointstamp<T>, &'a Count)> {
        // A timestamp's `Ord` extends its partial order, so the search can stop at the last as-of.
        let early = self.counts.iter().take_while(move |(at, _)| Some(&at.time) <= as_of.last());
        early.filter(move |(at, count)| {
            count.all_workers > 0 && as_of.iter().any(|time| at.time.less_equal(time))
        })
    }
}

/// The counts of the dataflows with timestamp `T`.
pub(super) struct Counts<T> {
    scopes: foldhash::HashMap<usize, Scope<T>>,
    /// A scope with a lower id that is not in `scopes` is not followed.
    first_unbuilt: usize,
    /// The operators of this timestamp in the dataflow that is being built.
    pub built: Vec<usize>,
    peers: i64,
    minimum: Vec<T>,
}

impl<T: Timestamp> Counts<T> {
    pub fn new(peers: usize) -> Self {
        let (scopes, first_unbuilt, built) = Default::default();
        Self { scopes, first_unbuilt, built, peers: peers as i64, minimum: vec![T::minimum()] }
    }

    #[inline]
    fn scope(&mut self, id: usize) -> Option<&mut Scope<T>> {
        if id >= self.first_unbuilt {
            Some(self.scopes.entry(id).or_insert_with(Scope::new))
        } else {
            self.scopes.get_mut(&id)
        }
    }

    fn course(&self, source: SourcePlace) -> Option<&Course<T>> {
        let scope = self.scopes.get(&source.scope)?;
        scope.courses.get(scope.position(source.child)?)
    }

    /// The earliest times that are held at the operators, by scope and index, that are `wanted`.
    pub fn frontier(&self, scopes: &[usize], wanted: impl Fn(usize, usize) -> bool) -> Vec<T> {
        let scopes = scopes.iter().filter_map(|id| Some((*id, self.scopes.get(id)?)));
        earliest(scopes.flat_map(|(id, scope)| {
            let wanted = &wanted;
            let held = scope
                .counts
                .iter()
                .filter(move |(at, count)| count.all_workers > 0 && wanted(id, at.place.child));
            held.map(|(at, _)| &at.time)
        }))
    }
}

/// Changes to counts, whatever their timestamp: each an operator's index, a port, a time and a change.
pub(super) trait Updates {
    fn each(&self, take: &mut dyn FnMut(usize, usize, &dyn Any, i64));
}

impl<S: Any> Updates for Vec<(usize, usize, S, i64)> {
    fn each(&self, take: &mut dyn FnMut(usize, usize, &dyn Any, i64)) {
        for (child, port, time, change) in self {
            take(*child, *port, time, *change);
        }
    }
}

/// Whose progress is heard of, in which scope, and when.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    pub scope: usize,
    pub worker: usize,
    /// This worker is sending it.
    pub is_own: bool,
    pub at: Duration,
}

/// A time that is held at a port of an operator.
pub(super) struct PortHold {
    /// The scope's id.
    pub scope: usize,
    pub place: Place,
    pub time: AnyTime,
    pub rounds: Vec<u64>,
    pub held: Held,
}

#[derive(Clone, Copy, Default)]
pub(super) struct SourceHolds {
    pub anywhere: bool,
    pub here: bool,
}

/// [`Counts`], whatever their timestamp. An `as_of` is a `Vec` of times; one of another type stands
/// for the minimum.
pub(super) trait AnyCounts: Any {
    /// Takes changes to the sums over all workers, at outputs or at inputs.
    fn take_sums(
        &mut self,
        scope: usize,
        nesting: &Nesting,
        is_output: bool,
        updates: &dyn Updates,
    );
    /// Takes what a worker has told the others of its capabilities.
    fn take_progress(&mut self, news: Progress, nesting: &Nesting, updates: &dyn Updates);
    /// Forgets the operators that have been built up to `last_id`, and says whether `operator` was one.
    fn take_built(&mut self, operator: Option<usize>, last_id: usize) -> bool;
    /// A dataflow has been built with these scopes, and with no id from `first_unbuilt` on. It is
    /// followed if its `sources` are given, which are in order.
    fn add_dataflow(
        &mut self,
        scopes: &[usize],
        first_unbuilt: usize,
        sources: Option<&[SourcePlace]>,
    );
    /// Their dataflow has hydrated, so its sources' first times are no longer wanted.
    fn note_hydrated(&mut self, scopes: &[usize]);
    fn has_progress(&self, scopes: &[usize]) -> bool;
    /// Each worker's first time after the minimum, for those that have come to one.
    fn first_times(&self, source: SourcePlace) -> Vec<AnyTime>;
    fn own_course(&self, source: SourcePlace) -> Option<OwnCourse>;
    /// Whether the source holds a time at or before `as_of`: on any worker, and on this one.
    fn source_holds(&self, source: SourcePlace, as_of: &dyn Any) -> SourceHolds;
    /// Each place in the scope that holds any time.
    fn held_places(&self, scope: usize) -> Vec<Place>;
    fn forget(&mut self, scopes: &[usize]);
    /// `None` unless the scope's timestamp can be read.
    fn depth(&self, scope: usize) -> Option<Depth>;
    fn is_open(&self, scope: usize) -> bool {
        self.depth(scope).is_some()
    }
    /// Whether a `wanted` place in the scope holds a time at or before `as_of`.
    fn holds_any(&self, scope: usize, as_of: &dyn Any, wanted: &dyn Fn(Place) -> bool) -> bool;
    /// The holds in these scopes at or before `as_of`.
    fn holds(&self, scopes: &[usize], as_of: &dyn Any) -> Vec<PortHold>;
}

impl<T: Timestamp> AnyCounts for Counts<T> {
    fn take_sums(
        &mut self,
        scope: usize,
        nesting: &Nesting,
        is_output: bool,
        updates: &dyn Updates,
    ) {
        let peers = self.peers;
        let Some(scope) = self.scope(scope) else { return };
        // Each worker starts with the same capabilities, which none of them announces.
        let mut is_initial = scope.depth.replace(nesting.depth).is_none() && is_output;
        if is_initial {
            updates.each(&mut |child, _, _, _| is_initial &= child > 0);
        }
        updates.each(&mut |child, port, time, change| {
            if let Some(time) = nesting.split(time) {
                let this_worker = if is_initial { change / peers } else { 0 };
                scope.add(
                    Place { child, port, is_output },
                    time,
                    Count { all_workers: change, this_worker },
                );
            }
        });
    }

    fn take_progress(&mut self, news: Progress, nesting: &Nesting, updates: &dyn Updates) {
        let Some(scope) = self.scope(news.scope) else { return };
        scope.has_progress = true;
        if !news.is_own && !scope.is_hydrating {
            return;
        }
        updates.each(&mut |child, port, time, change| {
            let Some((time, rounds)) = nesting.split::<T>(time) else { return };
            if let Some(index) = scope.position(child) {
                if news.is_own {
                    scope.courses[index].take_own(&time, change, news.at);
                }
                if scope.is_hydrating && change > 0 {
                    scope.courses[index].take_gain(news.worker, time.clone());
                }
            }
            if news.is_own {
                let place = Place { child, port, is_output: true };
                scope.add(place, (time, rounds), Count { all_workers: 0, this_worker: change });
            }
        });
    }

    fn take_built(&mut self, operator: Option<usize>, last_id: usize) -> bool {
        let was_built = operator.is_some_and(|id| self.built.contains(&id));
        self.built.retain(|id| *id > last_id);
        was_built
    }

    fn add_dataflow(
        &mut self,
        scopes: &[usize],
        first_unbuilt: usize,
        sources: Option<&[SourcePlace]>,
    ) {
        self.first_unbuilt = self.first_unbuilt.max(first_unbuilt);
        let Some(sources) = sources else { return self.forget(scopes) };
        for id in scopes {
            let inside = sources.iter().filter(|source| source.scope == *id);
            self.scopes.entry(*id).or_insert_with(Scope::new).courses =
                inside.map(|source| Course::new(source.child)).collect();
        }
    }

    fn note_hydrated(&mut self, scopes: &[usize]) {
        for id in scopes {
            if let Some(scope) = self.scopes.get_mut(id) {
                scope.is_hydrating = false;
                scope.courses.iter_mut().for_each(Course::forget_first_times);
            }
        }
    }

    fn has_progress(&self, scopes: &[usize]) -> bool {
        scopes.iter().filter_map(|id| self.scopes.get(id)).any(|scope| scope.has_progress)
    }

    fn first_times(&self, source: SourcePlace) -> Vec<AnyTime> {
        self.course(source).map(Course::first_times).unwrap_or_default()
    }

    fn own_course(&self, source: SourcePlace) -> Option<OwnCourse> {
        self.course(source).map(Course::own)
    }

    fn source_holds(&self, source: SourcePlace, as_of: &dyn Any) -> SourceHolds {
        let as_of = as_of.downcast_ref().unwrap_or(&self.minimum);
        let held = self.scopes.get(&source.scope).into_iter().flat_map(|scope| scope.held(as_of));
        let mut holds = SourceHolds::default();
        for (_, count) in held.filter(|(at, _)| at.place.child == source.child) {
            holds = SourceHolds { anywhere: true, here: holds.here || count.this_worker > 0 };
        }
        holds
    }

    fn held_places(&self, scope: usize) -> Vec<Place> {
        let counts = self.scopes.get(&scope).into_iter().flat_map(|scope| &scope.counts);
        counts.filter(|(_, count)| count.all_workers > 0).map(|(at, _)| at.place).collect()
    }

    fn forget(&mut self, scopes: &[usize]) {
        for id in scopes {
            self.scopes.remove(id);
        }
    }

    fn depth(&self, scope: usize) -> Option<Depth> {
        self.scopes.get(&scope)?.depth
    }

    fn holds_any(&self, scope: usize, as_of: &dyn Any, wanted: &dyn Fn(Place) -> bool) -> bool {
        let as_of = as_of.downcast_ref().unwrap_or(&self.minimum);
        self.scopes
            .get(&scope)
            .is_some_and(|scope| scope.held(as_of).any(|(at, _)| wanted(at.place)))
    }

    fn holds(&self, scopes: &[usize], as_of: &dyn Any) -> Vec<PortHold> {
        let as_of = as_of.downcast_ref().unwrap_or(&self.minimum);
        let scopes = || scopes.iter().filter_map(|id| Some((*id, self.scopes.get(id)?)));
        let held = || {
            scopes()
                .flat_map(|(id, scope)| scope.held(as_of).map(move |(at, count)| (id, at, count)))
        };
        let times: BTreeSet<_> = held().map(|(_, at, _)| &at.time).collect();
        let times: BTreeMap<_, _> =
            times.into_iter().take(TIMES).map(|time| (time, AnyTime::new(time.clone()))).collect();
        let holds = held().filter_map(|(scope, Pointstamp { time, rounds, place }, count)| {
            let is_own = count.this_worker > 0;
            let held = if place.is_output {
                Held::Capability { is_own }
            } else {
                Held::Message { records: count.all_workers.unsigned_abs() }
            };
            Some(PortHold {
                scope,
                place: *place,
                time: times.get(time)?.clone(),
                rounds: rounds.to_vec(),
                held,
            })
        });
        holds.collect()
    }
}
