//! Why `watch_all` cannot follow a dataflow, and what the host can do about each reason.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::ledger::Observation;
use crate::recorder::warn;

/// The id of the one export that stands for all the dataflows that are not even seen.
pub(super) const UNSEEN: &str = "unseen-dataflows";

#[derive(Clone, Copy)]
pub(super) enum Unfollowed<'a> {
    /// It is not of the types named.
    Timestamp(&'a str),
    NoTimer,
    NoRoot,
    TimelyLoggerReplaced,
    ProgressLoggerReplaced,
    /// The scope with this label.
    HiddenScope(&'a str),
}

impl Unfollowed<'_> {
    fn words(self) -> String {
        match self {
            Self::Timestamp(watched) => format!(
                "its timestamp type is not {watched}, or a logger \"timely/summary/...\" was \
                 replaced. Call watch_all with the dataflow's own type too; an inferred one is often \
                 i32 or usize"
            ),
            Self::NoTimer => "its worker was made with no timer, and so has no loggers. Give \
                              Worker::new the timer Some(Instant::now())"
                .into(),
            Self::NoRoot => {
                "it was begun before watch_all, or built with no logger. Call watch_all \
                             before worker.dataflow, and use timely::execute_directly in place of \
                             timely::example"
                    .into()
            }
            Self::TimelyLoggerReplaced => "the program has replaced the logger \"timely\", so no \
                                           later dataflow is seen. Register it before watch_all or \
                                           diagnose"
                .into(),
            Self::ProgressLoggerReplaced => "the program has replaced a logger of timely's \
                                             reachability or progress. Register it before watch_all"
                .into(),
            Self::HiddenScope(scope) => format!(
                "the times in its scope {scope:.100} cannot be read, and no output shows how far \
                 that has come. Have its results leave the scope, or call diagnose_scope with \
                 its timestamp"
            ),
        }
    }

    /// Warns, once in the process for each kind of reason, and gives the observation that says why.
    pub fn announce(self) -> Observation {
        static WARNED: AtomicU32 = AtomicU32::new(0);
        let kind = match self {
            Self::Timestamp(_) => 1,
            Self::NoTimer => 2,
            Self::NoRoot => 4,
            Self::TimelyLoggerReplaced => 8,
            Self::ProgressLoggerReplaced => 16,
            Self::HiddenScope(_) => 32,
        };
        let words = self.words();
        if WARNED.fetch_or(kind, Relaxed) & kind == 0 {
            warn(&format!("a dataflow cannot be followed, so its health is unknown: {words}."));
        }
        Observation { unfollowed: Some(words), ..Default::default() }
    }
}
