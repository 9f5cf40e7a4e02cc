//! The gate for a blue/green deploy. It passes only on positive evidence.

use std::time::{Duration, Instant};

use super::{Client, ClientError, Target};
use crate::insight::gate::{Goal, Judge, Look, Readiness, Stability};
use crate::insight::question::Question;
use crate::ledger::Timestamp;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The least and the most time that one look gets, however much of the timeout is left.
const MIN_LOOK_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_LOOK_TIMEOUT: Duration = Duration::from_secs(30);
/// The usual times come from history, so a look asks for them at most this often, and such looks
/// take at most a tenth of the time.
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// However short the timeout, a run that lacks only a heartbeat gets this long to send one.
const HEARTBEAT_GRACE: Duration = Duration::from_millis(2500);

/// Which runs a [`Gate`] judges: those that began from this time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Since {
    /// The start of the wait.
    Now,
    /// A time on the server's clock.
    At(Timestamp),
}

/// Waits until exports are ready, as `hydralog wait` does. It rides out a restart of the server.
///
/// A run that sends heartbeats passes only once each of its processes has been heard after the
/// wait began.
///
/// ```no_run
/// # async fn deploy() -> Result<(), Box<dyn std::error::Error>> {
/// use hydralog::client::Gate;
///
/// let gate = Gate::new("postgres://127.0.0.1:6875".parse()?).replica("green");
/// let passed = gate.wait(|so_far| eprintln!("waiting for {:?}", so_far.missing)).await?;
/// println!("{} exports are ready", passed.ready);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Gate {
    target: Target,
    judge: Judge,
    since: Option<Since>,
    stability: Option<Stability>,
    timeout: Duration,
}

/// Why a [`Gate`] did not pass.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    /// The server refuses the login, or is not hydralog.
    #[error(transparent)]
    Refused(ClientError),
    /// The time ran out, with this missing.
    #[error("timed out: {}", .0.missing.join("; "))]
    TimedOut(Readiness),
    /// A named export was dropped or its run was lost, so waiting cannot help.
    #[error("gave up: {}", .0.missing.join("; "))]
    GaveUp(Readiness),
}

impl Gate {
    /// A gate for all live user exports that `target` knows, of which there must be one, and for
    /// those that each replica's previous run kept.
    pub fn new(target: Target) -> Self {
        let (judge, timeout) = (Judge::default(), Duration::from_secs(600));
        Self { target, judge, since: None, stability: None, timeout }
    }

    /// Looks only at this replica, or this cluster of the built-in engine.
    pub fn replica(mut self, name: impl Into<String>) -> Self {
        self.judge.criteria.replica = Some(name.into());
        self
    }

    /// Waits for the exports with these ids or names, even if they are not installed yet.
    pub fn exports(mut self, exports: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.judge.criteria.exports.extend(exports.into_iter().map(Into::into));
        self
    }

    /// Does not wait for the exports with these ids, though the previous run kept them.
    pub fn without(mut self, exports: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.judge.criteria.without.extend(exports.into_iter().map(Into::into));
        self
    }

    /// How far each export must have come. Default: [`Goal::Hydrated`].
    pub fn goal(mut self, goal: Goal) -> Self {
        self.judge.criteria.goal = goal;
        self
    }

    /// Passes over older runs, and waits for a newer one to appear. Default: it judges any run.
    pub fn since(self, since: Since) -> Self {
        Self { since: Some(since), ..self }
    }

    /// The most that an export may be behind its inputs and, if that is known, the time of day. One
    /// whose `lag` is unknown does not pass. Default: any that is not known to be behind by more
    /// than `compute_lag_threshold` passes.
    pub fn max_lag(mut self, limit: Duration) -> Self {
        self.judge.criteria.max_lag = Some(limit);
        self
    }

    /// Passes only when it has seen nothing missing for this long, in one run. A restart then
    /// starts the period again, and is no reason to give up. The timeout includes the period.
    pub fn stable_for(mut self, period: Duration) -> Self {
        (self.stability, self.judge.outlasts_restarts) = (Some(Stability::new(period)), true);
        self
    }

    /// How long to wait. With zero it waits only for a heartbeat. Default: 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Looks until nothing is missing, and calls `waiting` before each pause. It needs a tokio
    /// runtime.
    pub async fn wait(
        mut self,
        mut waiting: impl FnMut(&Readiness),
    ) -> Result<Readiness, GateError> {
        let (started, timeout, mut client) = (Instant::now(), self.timeout, None);
        let left = || timeout.saturating_sub(started.elapsed());
        let mut usual_due = started;
        loop {
            let (asked_at, limit) =
                (Instant::now(), left().clamp(MIN_LOOK_TIMEOUT, MAX_LOOK_TIMEOUT));
            self.judge.criteria.with_usual = usual_due <= asked_at;
            let mut readiness =
                match tokio::time::timeout(limit, self.look(&mut client, started)).await {
                    Ok(Ok(look)) => self.judge.judge(look),
                    Ok(Err(error)) if is_lasting(&error) => return Err(GateError::Refused(error)),
                    failed => {
                        client = None;
                        let reason = failed.ok().and_then(Result::err).map(|error| error.message);
                        Readiness::unknown(reason.unwrap_or("the server does not answer".into()))
                    }
                };
            if self.judge.criteria.with_usual && client.is_some() {
                usual_due = asked_at + USUAL_INTERVAL.max(10 * asked_at.elapsed());
            }
            if let Some(stability) = &mut self.stability {
                stability.judge(&mut readiness, Instant::now());
            }
            let grace = HEARTBEAT_GRACE.saturating_sub(started.elapsed());
            let left = if readiness.lacks_only_heartbeats() { left().max(grace) } else { left() };
            if readiness.missing.is_empty() {
                return Ok(readiness);
            } else if readiness.is_hopeless {
                return Err(GateError::GaveUp(readiness));
            } else if left.is_zero() {
                return Err(GateError::TimedOut(readiness));
            }
            waiting(&readiness);
            tokio::time::sleep(POLL_INTERVAL.min(left)).await;
        }
    }

    async fn look(
        &mut self,
        client: &mut Option<Client>,
        started: Instant,
    ) -> Result<Look, ClientError> {
        let client = match client {
            Some(client) => client,
            None => client.insert(self.target.connect().await?),
        };
        let waited = started.elapsed();
        let look: Look = client.ask(&Question::Readiness(self.judge.criteria.clone())).await?;
        let began = *self.judge.began.get_or_insert(look.now.minus(waited));
        self.judge.since = self.since.map(|since| match since {
            Since::Now => began,
            Since::At(at) => at,
        });
        Ok(look)
    }
}

/// Whether the SQLSTATE means wrong credentials, or a server that cannot answer.
fn is_lasting(error: &ClientError) -> bool {
    error.code.as_ref().is_some_and(|code| code.starts_with("28") || code.starts_with("42"))
}
