//! The sentences about findings, and about what operators do and hold now.

use std::cmp::Reverse;

use super::words::SHOWN;
use crate::insight::findings::Finding;
use crate::insight::text::{
    count, date, holdings, human_bytes, human_duration, joined, rough_duration,
};
use crate::insight::usage::{Ending, OperatorUse, Span, Usage, size};
use crate::ledger::{OperatorActivity, ProcessMemory, Timestamp, add_known};

/// Less than these is not worth a line.
const NOTABLE_BYTES: u64 = 2_000_000;
const NOTABLE_RECORDS: u64 = 1000;
const NOTABLE_MICROS: u64 = 10_000;

pub(super) fn findings(all: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in all.iter().take(SHOWN) {
        lines.push(format!("Finding, {}: {}", finding.kind.name(), finding.explanation));
        let advice = format!("  {}", finding.advice);
        if !lines.contains(&advice) {
            lines.push(advice);
        }
    }
    if all.len() > SHOWN {
        lines.push(format!("hydralog.findings has {} more.", all.len() - SHOWN));
    }
    lines
}

/// The largest few operators by `measure` that have over 2% of it, each with its percentage.
fn largest(span: &Span, measure: fn(&OperatorActivity) -> u64) -> Vec<(u128, &OperatorUse)> {
    let total = u128::from(measure(&span.total())).max(1);
    let mut operators = Vec::from_iter(span.named());
    operators.sort_by_key(|operator| Reverse(measure(&operator.total)));
    let parts = operators.into_iter().map(|it| (100 * u128::from(measure(&it.total)) / total, it));
    parts.take(SHOWN).filter(|(percent, _)| *percent >= 2).collect()
}

/// Where the time of the latest period went.
pub(super) fn work(usage: &Usage, now: Timestamp) -> Vec<String> {
    let Some(span) = &usage.recent else { return Vec::new() };
    let (busy, period) = (span.total().busy_micros, rough_duration(span.micros));
    // Times that only advance take some work too.
    let totals = span.operators.iter().map(|operator| &operator.total);
    let on_records = totals.filter(|total| total.records_in > 0 || total.records_out > Some(0));
    let (on_records, micros) = (OperatorActivity::sum(on_records).busy_micros, span.micros as u64);
    if on_records < NOTABLE_MICROS.max(micros / 100) && busy < NOTABLE_MICROS.max(micros / 2) {
        return Vec::new();
    }
    let when = match usage.phase.ending {
        Ending::NotYet if now.micros_since(span.until) <= span.micros.max(3_000_000) => {
            format!("the last {period}")
        }
        _ => format!("the {period} up to {}", date(span.until)),
    };
    let mut lines =
        vec![format!("In {when}, its operators were busy for {}.", human_duration(busy))];
    for (percent, operator) in largest(span, |operator| operator.busy_micros) {
        let OperatorActivity { busy_micros, records_in, records_out, .. } = operator.total;
        let read = (records_in > 0).then(|| format!("read {}", count(records_in)));
        let written = records_out.filter(|out| *out > 0).map(|out| format!("wrote {}", count(out)));
        let flow = joined(read.into_iter().chain(written), ", ");
        let flow = if flow.is_empty() { flow } else { format!(": {flow}") };
        let time = human_duration(busy_micros);
        lines.push(format!("  {percent:>3}% {time:>9}  {}{flow}", operator.label()));
    }
    lines
}

/// What it holds, and what part of its `processes` that is.
pub(super) fn memory(usage: &Usage, processes: &[&ProcessMemory]) -> Vec<String> {
    let total = usage.recent.as_ref().map(Span::total).unwrap_or_default();
    let is_live = usage.phase.ending == Ending::NotYet;
    let is_notable = size(&total).0 >= NOTABLE_BYTES || size(&total).1 >= NOTABLE_RECORDS;
    let mut lines = Vec::new();
    if let Some(span) = usage.recent.as_ref().filter(|_| is_notable) {
        // Not all of its bytes are in those records.
        let held = holdings(total.records, total.bytes).replace(" in ", ", and ");
        lines.push(if is_live {
            format!("It holds {held}.")
        } else {
            format!("It last held {held}.")
        });
        let measure: fn(&_) -> _ = match total.bytes {
            Some(NOTABLE_BYTES..) => |operator| size(operator).0,
            _ => |operator| size(operator).1,
        };
        for (percent, operator) in largest(span, measure) {
            let held = holdings(operator.total.records, operator.total.bytes);
            lines.push(format!("  {percent:>3}%  {}: {held}", operator.label()));
        }
    }
    let is_large = processes.iter().any(|process| process.fullness() >= Some(0.25));
    if is_notable || is_large || usage.phase.ending == Ending::Abrupt {
        lines.extend(of_processes(processes, is_live));
    }
    lines
}

fn of_processes(processes: &[&ProcessMemory], is_live: bool) -> Option<String> {
    let resident = processes.iter().map(|process| process.resident).reduce(u64::saturating_add)?;
    let mut sentence = match (processes.len(), is_live) {
        (1, true) => "Its process has".into(),
        (1, false) => "Its process last had".into(),
        (count, true) => format!("Its {count} processes have"),
        (count, false) => format!("Its {count} processes last had"),
    };
    sentence += &format!(" {}", human_bytes(resident));
    if let Some(held) = processes.iter().map(|process| process.in_operators).fold(None, add_known) {
        sentence += &match resident.checked_sub(held).map(human_bytes) {
            Some(rest) => format!(": {} in operators, and {rest} in none", human_bytes(held)),
            None => {
                format!(": operators have allocated {}, not all of it resident", human_bytes(held))
            }
        };
    }
    if let Some(limit) = processes.iter().filter_map(|process| process.limit).min() {
        let which = if processes.len() == 1 { "its" } else { "the lowest" };
        sentence += &format!("; {which} limit is {}", human_bytes(limit));
    }
    Some(sentence + ".")
}
