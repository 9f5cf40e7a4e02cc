//! The course of one source's capability, from what the workers announce.
//!
//! Timely lets a worker withhold a move that an earlier hold makes irrelevant. So of a source that is
//! ahead of another worker's, only the first move past that is sure to be here.

use std::collections::BTreeMap;
use std::time::Duration;

use super::any_time::AnyTime;
use crate::timely::td::progress::Timestamp;

/// A time that the source has held on this worker, and since when.
#[derive(Clone)]
pub(super) struct Stay<T> {
    pub time: T,
    pub since: Duration,
}

pub(super) struct Course<T> {
    /// The source's index in its scope.
    pub child: usize,
    /// `None` once it has closed.
    present: Option<Stay<T>>,
    previous: Option<Stay<T>>,
    own_first_time: Option<T>,
    /// By worker, the first time after the minimum. Kept only until the dataflow has hydrated.
    first_times: BTreeMap<usize, T>,
}

/// A [`Course`] on this worker, whatever its timestamp.
pub(super) struct OwnCourse {
    pub present: Option<Stay<AnyTime>>,
    pub previous: Option<Stay<AnyTime>>,
    pub first_time: Option<AnyTime>,
}

impl<T: Timestamp> Course<T> {
    pub fn new(child: usize) -> Self {
        let present = Some(Stay { time: T::minimum(), since: Duration::ZERO });
        Self { child, present, previous: None, own_first_time: None, first_times: BTreeMap::new() }
    }

    /// Takes a change to this worker's capabilities. Those of one announcement come earliest first.
    #[inline]
    pub fn take_own(&mut self, time: &T, change: i64, at: Duration) {
        if change > 0 {
            if self.own_first_time.is_none() && *time != T::minimum() {
                self.own_first_time = Some(time.clone());
            }
            self.present = Some(Stay { time: time.clone(), since: at });
        } else if let Some(left) = self.present.take_if(|present| present.time == *time) {
            self.previous = Some(left);
        }
    }

    /// Takes a capability that some worker has gained.
    pub fn take_gain(&mut self, worker: usize, time: T) {
        if time != T::minimum() {
            self.first_times.entry(worker).or_insert(time);
        }
    }

    pub fn forget_first_times(&mut self) {
        self.first_times.clear();
    }

    pub fn first_times(&self) -> Vec<AnyTime> {
        self.first_times.values().cloned().map(AnyTime::new).collect()
    }

    pub fn own(&self) -> OwnCourse {
        let erase = |stay: &Option<Stay<T>>| {
            stay.clone().map(|Stay { time, since }| Stay { time: AnyTime::new(time), since })
        };
        let first_time = self.own_first_time.clone().map(AnyTime::new);
        OwnCourse { present: erase(&self.present), previous: erase(&self.previous), first_time }
    }
}
