//! Prints explanations on the host's stderr, from a thread of its own: stderr may block.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::destination::Moment;
use super::log;
use crate::insight::watch::Watch;

/// How long stopping waits for the last lines.
const LAST_LINES: Duration = Duration::from_secs(1);
/// From the start of one look to the next is at least this many times what the first took.
const PACE: u32 = 10;

/// The thread has at most one moment at a time, so a blocked stderr holds no more than that.
pub(super) struct Announcer {
    moments: Sender<Moment>,
    /// How long each look took. It closes when the thread ends.
    finished: Receiver<Duration>,
    offered_at: Instant,
    /// `None` until the latest look has finished.
    took: Option<Duration>,
}

impl Announcer {
    /// Returns it with the work of its thread.
    pub fn new() -> (Self, impl FnOnce() + Send) {
        let (moments, inbox) = mpsc::channel::<Moment>();
        let (finish, finished) = mpsc::channel();
        let work = move || {
            let mut watch = Watch::default();
            for moment in inbox {
                let began = Instant::now();
                let messages = watch.look(&moment.records());
                let took = began.elapsed();
                drop(moment);
                for lines in messages {
                    log::lines_to_stderr(&lines);
                }
                let _ = finish.send(took);
            }
        };
        (Self { moments, finished, offered_at: Instant::now(), took: Some(Duration::ZERO) }, work)
    }

    /// Whether it wants an [`Self::offer`]: twice in a tick, unless looks are slow.
    pub fn is_due(&mut self, tick: Duration) -> bool {
        self.took = self.took.or_else(|| self.finished.try_recv().ok());
        self.took.is_some_and(|took| self.offered_at.elapsed() >= (PACE * took).max(tick / 2))
    }

    pub fn offer(&mut self, moment: Moment) {
        self.offered_at = Instant::now();
        self.took = None;
        let _ = self.moments.send(moment);
    }

    /// Has it look at `moment` whatever its pace, and waits until `deadline` for that.
    pub fn say_now(&mut self, moment: Moment, deadline: Instant) {
        let wait = |finished: &Receiver<Duration>| {
            finished.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        };
        if self.took.or_else(|| wait(&self.finished)).is_some() {
            self.offer(moment);
            self.took = wait(&self.finished);
        }
    }

    /// Has it say what became of the exports that it has reported, and waits a little for that.
    pub fn finish(self, last: Moment) {
        let _ = self.moments.send(last);
        drop(self.moments);
        while self.finished.recv_timeout(LAST_LINES).is_ok() {}
    }
}
