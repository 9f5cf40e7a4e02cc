//! An operator whose holdings keep rising.

use super::finding::{Finding, Kind};
use crate::insight::text::{holdings, rough_duration};
use crate::insight::usage::{OperatorUse, Span, size};
use crate::ledger::{OperatorActivity, Rise, add_known};

/// How many periods it must have risen for: half a minute, at the default tick.
const PERIODS: i64 = 3;
const LEAST_RECORDS: u64 = 1_000_000;
const LEAST_BYTES: u64 = 32_000_000;

const COMPACT: &str = "Its merges have removed nothing, and a handle to its trace is kept. Call \
                       set_logical_compaction and set_physical_compaction on that as the input \
                       advances, or drop it. If that is done already, its input only adds records.";
const RETRACT: &str = "Its input adds more records than it retracts, or its frontier has stopped. \
                       Retract what is no longer needed, as with a window.";
const RELEASE: &str = "It keeps what it allocates, or its output piles up unread. Look for state \
                       that is never removed.";

/// Whether one worker's part has risen for long enough, and is more than a wait for a merge.
fn is_lasting(part: &OperatorActivity, rise: &Rise, span: &Span) -> bool {
    let (age, least) = (span.until.micros_since(rise.since), PERIODS * span.micros);
    let Some(merges) = rise.merges else {
        let (then, now) = rise.records.zip(part.records).or(rise.bytes.zip(part.bytes)).unzip();
        return age >= least && now > then.map(|then| then.saturating_add(then / 4));
    };
    // A window's arrangement also rises, to three times its size, until its largest batch is merged.
    // One that truly grows doubles between such merges, so the last lies well within its rise.
    let has_grown = merges.grew_at.is_some_and(|at| span.until.micros_since(at) <= age / 3 * 2);
    let is_unmerged = merges.last_at.is_none_or(|at| span.until.micros_since(at) >= least);
    age >= least && (has_grown || is_unmerged)
}

fn finding(operator: &OperatorUse, span: &Span) -> Option<Finding> {
    let total = &operator.total;
    let rises = operator.workers.iter().filter_map(|(_, part)| Some((part, part.rise.as_deref()?)));
    let lasting = Vec::from_iter(rises.filter(|(part, rise)| is_lasting(part, rise, span)));
    let since = lasting.iter().map(|(_, rise)| rise.since).min()?;
    if total.records < Some(LEAST_RECORDS) && total.bytes < Some(LEAST_BYTES) {
        return None;
    }
    let (mut records, mut bytes) = (None, None);
    for (_, part) in &operator.workers {
        let then = part.rise.as_ref().map_or((part.records, part.bytes), |r| (r.records, r.bytes));
        (records, bytes) = (add_known(records, then.0), add_known(bytes, then.1));
    }
    let merges = || lasting.iter().filter_map(|(_, rise)| rise.merges);
    let removed = merges().map(|merges| merges.removed).fold(0, u64::saturating_add);
    let is_held_back =
        merges().any(|merges| merges.is_shared) && removed <= total.records.unwrap_or(0) / 100;
    let advice = match total.records {
        _ if is_held_back => COMPACT,
        Some(_) => RETRACT,
        None => RELEASE,
    };
    Some(Finding {
        kind: Kind::Growing,
        is_of_hydration: false,
        operator: Some(total.name.clone()),
        worker: operator.sole_worker(span, |part| part.records.unwrap_or(size(part).0)),
        since,
        explanation: format!(
            "{} has grown for {}, from {} to {}.",
            operator.label(),
            rough_duration(span.until.micros_since(since)),
            holdings(records, bytes),
            holdings(total.records, total.bytes),
        ),
        advice: advice.into(),
    })
}

pub(super) fn find(span: &Span) -> Vec<Finding> {
    span.named().filter_map(|operator| finding(operator, span)).collect()
}
