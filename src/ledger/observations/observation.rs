//! What a worker says of an episode besides its stages. Each fact is declared once, here.
//!
//! To add a fact, add a field to [`Observation`], and a column that shows it. Pacing, merging, the
//! event file, the collector's protocol, the journal and history all follow from the declaration.

use std::hash::BuildHasher;
use std::ops::{BitAnd, BitOr, BitOrAssign, Not};

use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::blocker::Blocker;
use super::channels::Channels;
use super::costs::OperatorCost;
use super::dependency::{Dependency, add_by_id};
use super::facts::{Fact, Kind, Scope, extend, is_absent, largest, replace};
use super::frontier::Frontier;
use super::loops::LoopProgress;
use super::memory::ProcessMemory;
use super::sample::Sample;
use super::series::Series;
use super::sites::Sites;
use crate::ledger::Timestamp;

/// Declares [`Observation`]. After each field's type come its [`Kind`], its [`Scope`], and the
/// function that merges a later value into it and returns whether that changed it.
macro_rules! observation {
    ($(#[$meta:meta])* pub struct Observation {$(
        $(#[doc = $doc:literal])*
        pub $name:ident: $type:ty = ($kind:ident, $scope:ident, $merge:expr),
    )*}) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Observation {$(
            $(#[doc = $doc])*
            #[serde(skip_serializing_if = "is_absent")]
            pub $name: $type,
        )*}

        /// Numbers the fields.
        #[expect(non_camel_case_types)]
        enum Field {$($name,)*}

        /// By [`Field`].
        const DECLARED: &[(Kind, Scope)] = &[$((Kind::$kind, Scope::$scope),)*];

        impl Observation {
            /// Takes in a later one, and returns the facts that this changed.
            pub(crate) fn merge(&mut self, later: Self) -> Facts {
                let mut changed = Facts::NONE;
                $(if $merge(&mut self.$name, later.$name) {
                    changed |= Facts::only(Field::$name);
                })*
                changed
            }

            /// Moves these facts out of it.
            pub(crate) fn take(&mut self, facts: Facts) -> Self {
                let mut taken = Self::default();
                $(if facts.has(Field::$name) {
                    std::mem::swap(&mut taken.$name, &mut self.$name);
                })*
                taken
            }

            /// The facts that it has.
            pub(crate) fn present(&self) -> Facts {
                let each = [$((Field::$name, is_absent(&self.$name)),)*];
                let present = each.into_iter().filter(|(_, is_absent)| !is_absent);
                present.fold(Facts::NONE, |all, (field, _)| all | Facts::only(field))
            }

            /// A copy of these facts.
            pub(crate) fn copy(&self, facts: Facts) -> Self {
                Self {$($name: match facts.has(Field::$name) {
                    true => self.$name.clone(),
                    false => Default::default(),
                },)*}
            }

            /// Leaves out each fact that is the same as when `last` last saw it.
            pub(crate) fn drop_repeats(&mut self, last: &mut Fingerprints) {
                $(last.drop_if_repeated(Field::$name, &mut self.$name);)*
            }

            /// Cuts it down to its limits, within which each fact fits a line.
            pub(crate) fn bound(&mut self) {
                $(self.$name.bound();)*
            }

            /// The memory that it holds outside itself.
            pub(crate) fn heap_bytes(&self) -> usize {
                [$(self.$name.heap_bytes(),)*].iter().sum()
            }
        }
    };
}

observation! {
    /// Replaceable facts about an episode on one worker. A part that is left out stays as it was.
    ///
    /// ```
    /// use hydralog::ledger::{Blocker, Cause, Observation};
    ///
    /// let mut blocker = Blocker::new(Cause::Input);
    /// blocker.explanation = Some("partition 3 of the topic has no leader".into());
    /// let mut observation = Observation::default();
    /// observation.blockers = Some(vec![blocker]);
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// let mut export = hydralog.recorder(0, 1).install("orders", 0);
    /// export.observe(observation);
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub struct Observation {
        /// All that holds it back on this worker, up to 16.
        pub blockers: Option<Vec<Blocker>> = (Latest, Worker, replace),
        /// Its operators' totals so far. All but the 64 costliest are summed as `(other)`.
        pub operators: Option<Vec<OperatorCost>> = (Stored, Worker, replace),
        /// The most records that its operators have held at once.
        pub peak_records: Option<u64> = (Stored, Worker, replace),
        /// The resident size of the worker's process, in bytes. The largest is kept.
        pub peak_memory: Option<u64> = (Stored, Episode, largest),
        /// Added to those that are known, up to 64.
        pub depends_on: Vec<Dependency> = (Stored, Episode, add_by_id),
        /// Its output frontier.
        pub frontier: Option<Frontier> = (Latest, Worker, replace),
        /// Why its frontier cannot be followed, and what to do about that. Until it hydrates, its
        /// health is then `unknown`.
        pub unfollowed: Option<String> = (Stored, Episode, replace),
        /// What its operators have done lately, and what they hold now.
        pub activity: Option<Activity> = (Latest, Worker, replace),
        /// The loops that keep running, up to 4.
        pub loops: Option<Vec<LoopProgress>> = (Latest, Worker, replace),
        /// The processes in which it holds more than any other export, up to 16.
        pub processes: Option<Vec<ProcessMemory>> = (Latest, Worker, replace),
        /// Added to those that are known. One worker of each process gives them for all.
        pub samples: Series<Sample> = (Series, Worker, Series::merge),
        /// Its dataflow's graph. They are added to those that are known, by their numbers.
        pub channels: Channels = (Stored, Episode, extend),
        /// The records that this worker has sent on each of those, by its number.
        pub channel_records: Option<Box<[u64]>> = (Latest, Worker, replace),
        /// Where its operators were built. They are added to those that are known, up to 4,096.
        pub sites: Sites = (Stored, Episode, extend),
    }
}

impl Observation {
    pub(crate) fn is_empty(&self) -> bool {
        self.present() == Facts::NONE
    }

    /// Two parts that merge into it again; `None` if it cannot be divided.
    pub(crate) fn halves(&self) -> Option<[Self; 2]> {
        let mut rest = self.clone();
        let mut each = (0..DECLARED.len()).map(|field| rest.take(Facts(1 << field)));
        let first = each.find(|fact| !fact.is_empty())?;
        if !rest.is_empty() {
            return Some([first, rest]);
        }
        if let Some(halves) = halves(first.channels.into()) {
            return Some(halves.map(|half| Self { channels: half.into(), ..Self::default() }));
        }
        if let Some(halves) = halves(first.sites.into()) {
            return Some(halves.map(|half| Self { sites: half.into(), ..Self::default() }));
        }
        Some(first.samples.halves()?.map(|samples| Self { samples, ..Self::default() }))
    }

    /// Dates what its sender did not: as in `earlier` if they are the
    /// same there, and else `at`.
    pub(super) fn fill_in_dates(&mut self, earlier: &Self, at: Timestamp) {
        if let Some(activity) = &mut self.activity {
            activity.until.get_or_insert(at);
        }
        for process in self.processes.iter_mut().flatten() {
            process.at.get_or_insert(at);
        }
        for progress in self.loops.iter_mut().flatten() {
            let same = earlier.loops.iter().flatten().find(|old| old.name == progress.name);
            progress.since = progress.since.or(same.and_then(|old| old.since)).or(Some(at));
        }
        for blocker in self.blockers.iter_mut().flatten() {
            let same = earlier.blockers.iter().flatten().find(|old| old.is_same_as(blocker));
            blocker.since = blocker.since.or(same.and_then(|old| old.since)).or(Some(at));
        }
        if let Some(frontier) = &mut self.frontier {
            let same = earlier.frontier.as_ref().filter(|old| old.time == frontier.time);
            let advanced_at = same.and_then(|old| old.advanced_at);
            frontier.advanced_at = frontier.advanced_at.or(advanced_at).or(Some(at));
        }
    }
}

fn halves<T>(mut items: Vec<T>) -> Option<[Vec<T>; 2]> {
    (items.len() > 1).then(|| [items.split_off(items.len() / 2), items])
}

/// A set of the fields of an [`Observation`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Facts(u32);

impl Facts {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u32::MAX);
    pub const BLOCKERS: Self = Self::only(Field::blockers);
    pub const OPERATORS: Self = Self::only(Field::operators);
    pub const ACTIVITY: Self = Self::only(Field::activity);
    pub const PROCESSES: Self = Self::only(Field::processes);
    pub const CHANNEL_RECORDS: Self = Self::only(Field::channel_records);
    pub const SAMPLES: Self = Self::only(Field::samples);
    /// Its dataflow's channels and sites, which are large.
    pub const GRAPH: Self = Self::only(Field::channels).and(Self::only(Field::sites));
    /// Those that name operators, and give their places.
    pub const PLACED: Self =
        Self::BLOCKERS.and(Self::OPERATORS).and(Self::ACTIVITY).and(Self::only(Field::loops));
    /// Those that say whether an export is ready.
    pub const READINESS: Self = Self::BLOCKERS.and(Self::only(Field::frontier));
    /// Those about its memory and its work, over all its life.
    pub const USAGE: Self = Self::ACTIVITY
        .and(Self::only(Field::loops))
        .and(Self::PROCESSES)
        .and(Self::SAMPLES)
        .and(Self::GRAPH)
        .and(Self::CHANNEL_RECORDS);
    /// All but those, and the blockers.
    pub const PROFILE: Self = Self(!Self::USAGE.and(Self::BLOCKERS).0);

    const fn only(field: Field) -> Self {
        Self(1 << field as u32)
    }

    const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn has(self, field: Field) -> bool {
        self.overlaps(Self::only(field))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    fn declared(is_wanted: impl Fn(Kind, Scope) -> bool) -> Self {
        let wanted = (0..).zip(DECLARED).filter(|(_, (kind, scope))| is_wanted(*kind, *scope));
        Self(wanted.map(|(field, _): (u32, _)| 1 << field).sum())
    }

    pub(super) fn of_kind(wanted: Kind) -> Self {
        Self::declared(|kind, _| kind == wanted)
    }

    pub(super) fn of_scope(wanted: Scope) -> Self {
        Self::declared(|_, scope| scope == wanted)
    }

    /// The facts of a live episode that keep changing, and so go into no file that only grows.
    /// What held it before it hydrated is part of the record of its hydration.
    pub fn changing(is_hydrated: bool) -> Self {
        let changing = !Self::of_kind(Kind::Stored);
        if is_hydrated { changing } else { changing & !Self::BLOCKERS }
    }
}

impl Not for Facts {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl BitAnd for Facts {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Facts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Facts {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A hash of the latest value of each fact.
#[derive(Debug, Default)]
pub(crate) struct Fingerprints([u64; DECLARED.len()]);

impl Fingerprints {
    fn drop_if_repeated(&mut self, field: Field, fact: &mut impl Fact) {
        if !is_absent(fact) {
            let hash = foldhash::fast::FixedState::default().hash_one(&*fact);
            if std::mem::replace(&mut self.0[field as usize], hash) == hash {
                std::mem::take(fact);
            }
        }
    }
}
