//! A process that has run out of memory, or is about to.

use super::finding::{Finding, Kind};
use crate::insight::text::{holdings, human_bytes, rough_duration};
use crate::insight::usage::{Ending, Usage, label, size};
use crate::ledger::{Climb, ProcessMemory};

const SECOND: i64 = 1_000_000;
/// How far ahead the limit is foreseen.
const HORIZON: i64 = 600 * SECOND;
/// While a process has used under half of its limit, it must have climbed for this long since hydration.
/// Any load climbs for a while.
const LONG_CLIMB: i64 = 30 * SECOND;
/// A process that ends this full was near its limit.
const NEAR: f64 = 0.85;

const ADVICE: &str = "Make that operator hold less, or give the process more memory. `hydralog \
                      report memory` lists the other holders.";
const ADVICE_OUTSIDE: &str = "Most of it lies outside operators: in the program's own data, in input \
                              that it has not sent, or with the allocator.";

const ADVICE_UNKNOWN: &str = "Records are counted only in arrangements. Use Tracking as the allocator \
                              to see which operator has the bytes.";

/// If the limit is within the horizon: what the process gains in a second, and the microseconds left.
fn forecast(process: &ProcessMemory, usage: &Usage) -> Option<(u64, i64)> {
    let (Climb { since, resident, bytes_per_second: mut rate }, at) =
        process.climb.zip(process.at)?;
    if process.fullness()? < 0.5 {
        if at.micros_since(since.max(usage.phase.hydrated_at?)) < LONG_CLIMB {
            return None;
        }
        let seconds = (at.micros_since(since) / SECOND).unsigned_abs();
        rate = rate.min(process.resident.saturating_sub(resident) / seconds);
    }
    let room = process.limit?.saturating_sub(process.counted());
    let micros = room as f64 / rate as f64 * SECOND as f64;
    (micros <= HORIZON as f64).then_some((rate, micros as i64))
}

/// `2.9 GB of its limit of 4.0 GB`.
fn fill(process: &ProcessMemory) -> String {
    let resident = human_bytes(process.resident);
    match (process.limit.map(human_bytes), process.used.map(human_bytes)) {
        (Some(limit), Some(used)) => {
            format!("{resident}, and {used} counted against its limit of {limit}")
        }
        (Some(limit), None) => format!("{resident} of its limit of {limit}"),
        (None, _) => resident,
    }
}

fn finding(process: &ProcessMemory, usage: &Usage) -> Option<Finding> {
    let (fill, forecast) = (fill(process), forecast(process, usage));
    let climbing_since = process.climb.map(|climb| climb.since).or(process.at);
    let (since, mut explanation) = match (&process.failure, usage.phase.ending, forecast) {
        (Some(failure), ..) => {
            let inside = failure.inside.as_ref().map(|name| format!(" in {}", label(name)));
            let (bytes, inside) = (human_bytes(failure.bytes), inside.unwrap_or_default());
            (
                failure.at,
                format!("An allocation of {bytes} failed{inside}, when the process had {fill}."),
            )
        }
        (None, Ending::NotYet, Some((rate, micros))) => {
            let (rate, left) = (human_bytes(rate), rough_duration(micros));
            let words = format!(
                "The process has {fill}, and gains {rate} a second: the limit is about {left} away."
            );
            (climbing_since?, words)
        }
        (None, Ending::Abrupt, _)
            if process.fullness() >= Some(NEAR)
                || forecast.is_some_and(|(_, left)| left < 10 * SECOND) =>
        {
            let rate = process.climb.map(|climb| human_bytes(climb.bytes_per_second));
            let rate = rate.map(|rate| format!(", and was gaining {rate} a second"));
            (climbing_since?, format!("The process last had {fill}{}.", rate.unwrap_or_default()))
        }
        _ => return None,
    };
    let operators = usage.recent.iter().flat_map(|span| span.in_process(process));
    let holders = operators.filter(|it| !it.total.name.is_other() && size(&it.total) > (0, 0));
    let largest = holders.max_by_key(|operator| size(&operator.total));
    if let Some(largest) = &largest {
        let held = holdings(largest.total.records, largest.total.bytes);
        let the = if largest.total.bytes.is_some() { "The" } else { "In records, the" };
        explanation += &format!(" {the} largest holder is {}, with {held}.", largest.label());
    }
    let outside = process.in_operators.map(|held| process.resident.saturating_sub(held));
    // One request may be larger than all that is held.
    let greedy = process.failure.as_ref().filter(|failure| process.is_dwarfed_by(failure.bytes));
    let outside = outside.filter(|outside| greedy.is_none() && *outside > process.resident / 4 * 3);
    if let Some(outside) = outside {
        explanation += &format!(" No operator holds {} of it.", human_bytes(outside));
    }
    let advice = match (greedy, outside) {
        (Some(_), _) => {
            "That request is far larger than the process. Check how its size is worked out."
        }
        (None, Some(_)) => ADVICE_OUTSIDE,
        (None, None) if largest.as_ref().is_none_or(|it| it.total.bytes.is_none()) => {
            ADVICE_UNKNOWN
        }
        (None, None) => ADVICE,
    };
    let greedy = greedy.and_then(|failure| failure.inside.clone());
    let span = usage.recent.as_ref();
    let worker = largest.as_ref().zip(span).filter(|_| greedy.is_none());
    Some(Finding {
        kind: Kind::OutOfMemory,
        is_of_hydration: false,
        worker: worker
            .and_then(|(it, span)| it.sole_worker(span, |part| size(part).0.max(size(part).1))),
        operator: greedy.or(largest.map(|largest| largest.total.name)),
        since,
        explanation,
        advice: advice.into(),
    })
}

pub(super) fn find(usage: &Usage) -> Vec<Finding> {
    usage.processes.iter().filter_map(|process| finding(process, usage)).collect()
}
