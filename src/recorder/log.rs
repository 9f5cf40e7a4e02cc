//! Tells people what they must know without asking: a wrong clock, a shared name, a wrong token.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::insight::{printable, printable_lines};
use crate::ledger::{AnomalyKind, Ledger, Timestamp, spell_micros};

/// Each kind of anomaly is logged at most this often.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Warns through `tracing`, or on stderr if nothing listens to that.
#[cfg(any(feature = "report", feature = "timely-adapter"))]
pub(crate) fn warn(message: &str) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!("{}", printable(message));
    } else {
        to_stderr(message);
    }
}

pub(super) fn to_stderr(message: &str) {
    lines_to_stderr(&[message.into()]);
}

/// Writes a message at once, so that the host's own lines do not come between its lines.
pub(super) fn lines_to_stderr(lines: &[String]) {
    let _ = std::io::stderr().write_all(format!("hydralog: {}", printable_lines(lines)).as_bytes());
}

/// When each kind of anomaly was last logged.
#[derive(Default)]
pub(super) struct AnomalyLog(BTreeMap<AnomalyKind, Instant>);

impl AnomalyLog {
    /// Logs the anomalies of `now` that need a person.
    pub fn update(&mut self, ledger: &Ledger, now: Timestamp) {
        use AnomalyKind::*;
        for anomaly in ledger.state.anomalies.0.iter().filter(|anomaly| anomaly.last_seen_at == now)
        {
            let is_due = self.0.get(&anomaly.kind).is_none_or(|at| at.elapsed() > REPEAT_AFTER);
            if is_due && [OverLimit, ClockSkew, NameClash, Unauthorized].contains(&anomaly.kind) {
                self.0.insert(anomaly.kind, Instant::now());
                tracing::warn!("{}: {}", anomaly.kind.name(), printable(&anomaly.example));
            }
        }
    }
}

/// Logs that the ledger's clock has gone from `from` to `to`, if it went back or is now doubted.
pub(super) fn clock_moved(ledger: &Ledger, from: Timestamp, to: Timestamp) {
    let (by, doubted) = (to.micros_since(from), ledger.state.jumps.doubted(to));
    if by < -1_000_000 {
        let by = spell_micros(by);
        tracing::warn!("the clock has gone back by {by}, from {from}; going on from {to}");
    } else if !doubted.is_zero() {
        tracing::warn!(
            "the clock reads {to}, and has moved on by {} that this ledger did not see. If it is \
             wrong, correct it: until the ledger has run for a day, or \
             hydration_history_retention_period is set with ALTER SYSTEM, no history expires for \
             that time",
            spell_micros(doubted.as_micros() as i64)
        );
    }
}
