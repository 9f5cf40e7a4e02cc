//! An operator whose work falls on one worker.

use super::finding::{Finding, Kind, when};
use crate::insight::text::{count, human_duration, records};
use crate::insight::usage::Span;

const LEAST_MICROS: u64 = 500_000;
/// Its busiest worker's part: of two workers, and of more.
const MOST_OF_TWO: f64 = 0.8;
const MOST: f64 = 2.0 / 3.0;
/// It must be this much of all that the worker did, or spreading it would gain little.
const PART_OF_WORKER: f64 = 0.25;
/// The others must have done less than this much of that, on average. Workers that are all busy may
/// only be at different stages.
const OTHERS_AT_MOST: f64 = 0.8;

const ADVICE: &str = "One key has most of its records, or they reach it on one worker. Split that \
                      key or aggregate it in two steps; or exchange the records first.";

/// Whether `micros` of one operator's work make `worker` the one that the others wait for.
fn holds_others_up(span: &Span, worker: u32, micros: u64) -> bool {
    let (mut own, mut others) = (0.0, 0.0);
    for (id, part) in span.operators.iter().flat_map(|operator| &operator.workers) {
        *(if *id == worker { &mut own } else { &mut others }) += part.busy_micros as f64;
    }
    // Another may be about to finish the same work.
    let mut unseen = span.workers.iter().filter(|(id, _)| *id != worker).map(|(_, unseen)| *unseen);
    micros as f64 >= PART_OF_WORKER * own
        && others / (span.workers.len() - 1) as f64 <= OTHERS_AT_MOST * own
        && unseen.all(|unseen| unseen < micros / 2)
}

pub(super) fn find(span: &Span) -> Vec<Finding> {
    // A source's work is where the program has put it.
    let operators = span.named().filter(|operator| operator.total.records_in > 0);
    let findings = operators.filter(|_| span.workers.len() > 1).filter_map(|operator| {
        let total = &operator.total;
        let (worker, most) = operator.workers.iter().max_by_key(|(_, part)| part.busy_micros)?;
        let share = most.busy_micros as f64 / total.busy_micros.max(1) as f64;
        if total.busy_micros < LEAST_MICROS
            || share < if span.workers.len() == 2 { MOST_OF_TWO } else { MOST }
        {
            return None;
        }
        holds_others_up(span, *worker, most.busy_micros).then(|| Finding {
            kind: Kind::Skewed,
            is_of_hydration: span.is_hydration,
            operator: Some(total.name.clone()),
            worker: Some(*worker),
            since: span.since,
            explanation: format!(
                "{} worked for {} {}, {:.0}% of that on worker {worker} of {}, which read {} of its {}.",
                operator.label(),
                human_duration(total.busy_micros),
                when(span, span.since),
                100.0 * share,
                span.workers.len(),
                count(most.records_in),
                records(total.records_in),
            ),
            advice: ADVICE.into(),
        })
    });
    findings.collect()
}
