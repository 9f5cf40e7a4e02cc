//! The small values that both inputs and checkpoints hold, to and from version 2.

use std::sync::Arc;

use super::frames::Unreadable;
use super::v2;
use crate::history::Dataset;
use crate::ledger::{self, saved};

/// Converts an enum with no fields to another, by the names of its variants.
macro_rules! by_name {
    ($from:ty => $to:ty: $($variant:ident),*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value { $(Source::$variant => Self::$variant),* }
            }
        }
    };
    ($one:ty, $other:ty: $($variant:ident),*) => {
        by_name!($one => $other: $($variant),*);
        by_name!($other => $one: $($variant),*);
    };
}
pub(super) use by_name;

by_name!(ledger::Stage, v2::Stage:
    Installed, Started, Hydrated, WriteBlocked, WriteUnblocked, Written, Dropped);
by_name!(ledger::AnomalyKind, v2::AnomalyKind:
    TimeReversed, Repeat, Conflict, Stale, OutOfOrder, OverLimit, Shed, ClockSkew, NameClash,
    Unauthorized);
by_name!(ledger::EndedBy, v2::EndedBy: Exit, Silence, Successor);
by_name!(ledger::Population, v2::Population: User, Transient);
by_name!(saved::Status, v2::Status: Live, Silent, Over);
by_name!(saved::Presence, v2::Presence: Present, AwaitingResync, Gone);
by_name!(Dataset, v2::Dataset: Episodes, Events);

impl<'a> v2::RunId<'a> {
    pub fn of(ledger::RunId { replica, run }: &'a ledger::RunId) -> Self {
        Self { replica, run: *run }
    }

    pub fn restore(self) -> Arc<ledger::RunId> {
        Arc::new(ledger::RunId::new(self.replica, self.run))
    }
}

impl v2::Assignment<'_> {
    pub fn of(ledger::Assignment { setting, value }: &ledger::Assignment) -> Self {
        Self { setting: setting.name(), value: *value }
    }

    pub fn restore(&self) -> Result<ledger::Assignment, Unreadable> {
        Ok(ledger::Assignment { setting: setting(self.setting)?, value: self.value })
    }
}

pub(super) fn setting(name: &str) -> Result<ledger::Setting, Unreadable> {
    ledger::Setting::named(name).map_err(|_| Unreadable::Newer(format!("it has a setting {name}")))
}

/// Converts each item of a list.
pub(super) fn each<A: Into<B>, B>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}
