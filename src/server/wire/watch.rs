//! Watches a statement from another thread, since its own may be too busy to look up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify};

use super::link::{Inbound, Parting};
use crate::dialect::guards::allowance::Interrupt;

/// A statement that ends sooner need not hand its socket over to be watched.
const HANGUP_DELAY: Duration = Duration::from_millis(10);

/// How long a statement that only reads may go on once its client has parted in good order. The
/// client may have closed only its own half, and a later statement may change something.
const READ_AFTER_PARTING: Duration = Duration::from_secs(10);

/// Why a statement was stopped.
pub(super) enum Stop {
    Cancel,
    Timeout,
    /// Its client has gone, or the server is stopping.
    Hangup,
}

/// What can stop one session's statements.
pub(super) struct Watch {
    pub io: Handle,
    pub inbound: Arc<Mutex<Inbound>>,
    pub cancel: Arc<Notify>,
    pub interrupt: Interrupt,
    /// Set while the statement is one that changes something.
    pub is_changing: Arc<AtomicBool>,
}

/// Interrupts a statement when it is dropped, unless that has ended first.
struct Trigger {
    /// Set by whichever comes first.
    is_settled: Arc<AtomicBool>,
    interrupt: Interrupt,
}

impl Drop for Trigger {
    fn drop(&mut self) {
        if !self.is_settled.swap(true, SeqCst) {
            self.interrupt.set(true);
        }
    }
}

impl Watch {
    /// Runs `work` until it ends or is stopped. Either way it is no longer running by then.
    pub async fn run<T, E>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<T, E>, Stop> {
        let is_settled = Arc::new(AtomicBool::new(false));
        let trigger = Trigger { is_settled: is_settled.clone(), interrupt: self.interrupt.clone() };
        let (canceled, inbound) = (self.cancel.clone().notified_owned(), self.inbound.clone());
        let is_changing = self.is_changing.clone();
        let mut watcher = self.io.spawn(async move {
            let _trigger = trigger;
            let closed = async {
                tokio::time::sleep(HANGUP_DELAY).await;
                if inbound.lock().await.closed().await == Parting::Orderly {
                    tokio::time::sleep(READ_AFTER_PARTING).await;
                    if is_changing.load(SeqCst) {
                        std::future::pending().await
                    }
                }
            };
            tokio::select! {
                () = canceled => Stop::Cancel,
                () = tokio::time::sleep(timeout) => Stop::Timeout,
                () = closed => Stop::Hangup,
            }
        });
        let outcome = tokio::select! {
            biased;
            stop = &mut watcher => Err(stop.unwrap_or(Stop::Hangup)),
            result = work => Ok(result),
        };
        let outcome = match outcome {
            // What has succeeded stands, though it was about to be stopped.
            Ok(result) if is_settled.swap(true, SeqCst) => match (watcher.await, result) {
                (_, Ok(done)) => Ok(Ok(done)),
                (stop, Err(_)) => Err(stop.unwrap_or(Stop::Hangup)),
            },
            other => {
                watcher.abort();
                other
            }
        };
        self.interrupt.set(false);
        outcome
    }
}
