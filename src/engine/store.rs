//! The contents of a table or a materialized view, which outlive any replica and feed dataflows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use timely::scheduling::SyncActivator;

use super::row::{Diff, Fallible, Row, Time};
use crate::sync::lock;

pub(super) type Update = (Fallible, Time, Diff);
pub(super) type Contents = Arc<BTreeMap<Fallible, Diff>>;

#[derive(Debug)]
pub(super) struct Store {
    /// A constant is part of its dataflow, not an input to wait for.
    pub is_constant: bool,
    /// The export that writes it, if it is a materialized view's.
    pub written_by: Option<String>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The sum of all updates before `upper`.
    contents: Contents,
    /// Every time before this is complete. `Time::MAX` means that nothing will change again.
    upper: Time,
    feeds: Vec<Weak<Mutex<Feed>>>,
}

/// What one worker of one dataflow has yet to take from a store.
#[derive(Debug)]
pub(super) struct Feed {
    pub snapshot: Option<Contents>,
    pub batches: Vec<Arc<Vec<Update>>>,
    pub upper: Time,
    pub activator: Option<SyncActivator>,
}

impl Store {
    pub fn new(upper: Time, written_by: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            is_constant: false,
            written_by,
            state: Mutex::new(State { upper, ..State::default() }),
        })
    }

    pub fn constant(rows: Vec<Row>) -> Arc<Self> {
        let mut state = State::default();
        state.append(rows.into_iter().map(|row| (Ok(row), 0, 1)).collect(), Time::MAX);
        Arc::new(Self { is_constant: true, written_by: None, state: Mutex::new(state) })
    }

    pub fn upper(&self) -> Time {
        lock(&self.state).upper
    }

    pub fn contents(&self) -> Contents {
        lock(&self.state).contents.clone()
    }

    /// For each of `workers`, the same contents and every update after them.
    pub fn feeds(&self, workers: usize) -> Vec<Arc<Mutex<Feed>>> {
        let mut state = lock(&self.state);
        let feed = || Feed {
            snapshot: Some(state.contents.clone()),
            batches: Vec::new(),
            upper: state.upper,
            activator: None,
        };
        let feeds: Vec<_> = (0..workers).map(|_| Arc::new(Mutex::new(feed()))).collect();
        state.feeds.retain(|feed| feed.strong_count() > 0);
        state.feeds.extend(feeds.iter().map(Arc::downgrade));
        feeds
    }

    /// Adds a table's updates, which are all before `upper`.
    pub fn append(&self, updates: Vec<Update>, upper: Time) {
        lock(&self.state).append(updates, upper);
    }

    /// Takes the output of a view's dataflow that began at `as_of` and is complete before `upper`.
    ///
    /// Replicas compute the same updates, so whichever comes first writes each time. A dataflow
    /// that begins after what is stored replaces the contents with its own snapshot.
    pub fn write(&self, mut updates: Vec<Update>, as_of: Time, upper: Time) {
        let mut state = lock(&self.state);
        let stored = state.upper;
        if upper <= stored {
            return;
        }
        if stored <= as_of {
            updates
                .iter_mut()
                .filter(|update| update.1 <= as_of)
                .for_each(|update| update.1 = stored);
            updates.extend(state.contents.iter().map(|(row, count)| (row.clone(), stored, -count)));
            differential_dataflow::consolidation::consolidate_updates(&mut updates);
        }
        updates.retain(|update| update.1 >= stored);
        state.append(updates, upper);
    }
}

impl State {
    fn append(&mut self, updates: Vec<Update>, upper: Time) {
        for (row, _, diff) in &updates {
            let contents = Arc::make_mut(&mut self.contents);
            let count = contents.entry(row.clone()).or_default();
            *count += diff;
            if *count == 0 {
                contents.remove(row);
            }
        }
        self.upper = upper;
        let batch = Some(Arc::new(updates)).filter(|batch| !batch.is_empty());
        self.feeds.retain(|feed| {
            let Some(feed) = feed.upgrade() else { return false };
            let mut feed = lock(&feed);
            feed.batches.extend(batch.clone());
            feed.upper = upper;
            feed.activator.as_ref().map(SyncActivator::activate);
            true
        });
    }
}
