//! An operator that writes far more than it reads.

use super::finding::{Finding, Kind, when};
use crate::insight::text::{count, records};
use crate::insight::usage::{OperatorUse, Span};
use crate::ledger::{Channels, Stretch};

const FACTOR: u64 = 100;
const LEAST_WRITTEN: u64 = 10_000;
/// How far downstream a filter is looked for.
const HOPS: usize = 4;

/// What it has read and written, from before the span if it may still have been answering that.
fn flow(operator: &OperatorUse, span: &Span) -> Stretch {
    let mut sum = Stretch { since: span.since, ..Stretch::default() };
    for (_, part) in &operator.workers {
        let (records_in, records_out) = (part.records_in, part.records_out.unwrap_or(0));
        let flow = part.stretch.as_deref().copied();
        let flow = flow.unwrap_or(Stretch { since: span.since, records_in, records_out });
        sum.since = sum.since.min(flow.since);
        sum.records_in = sum.records_in.saturating_add(flow.records_in);
        sum.records_out = sum.records_out.saturating_add(flow.records_out);
    }
    sum
}

/// An operator soon after `operator` that keeps under a tenth of the records, and has no arrangement in
/// which they might only have been summed.
fn filter_after<'a>(
    operator: &OperatorUse,
    span: &'a Span,
    channels: &Channels,
) -> Option<&'a OperatorUse> {
    let (mut address, written) =
        (operator.total.name.address.clone()?, operator.total.records_out?);
    for _ in 0..HOPS {
        let mut readers = channels.iter().filter(|channel| channel.from_address == address);
        address = readers.next().filter(|_| readers.next().is_none())?.to_address;
        let next = span.named().find(|next| next.total.name.address.as_ref() == Some(&address));
        let Some(next @ OperatorUse { total, .. }) = next else { continue };
        if total.records.is_some() {
            return None;
        }
        if total.records_in >= written / 2 && total.records_out? <= total.records_in / 10 {
            return Some(next);
        }
    }
    None
}

pub(super) fn find(span: &Span, channels: &Channels) -> Vec<Finding> {
    let findings = span.named().filter_map(|operator| {
        let Stretch { since, records_in, records_out } = flow(operator, span);
        // A source reads nothing.
        if records_in == 0 || records_out < records_in.saturating_mul(FACTOR).max(LEAST_WRITTEN) {
            return None;
        }
        let (read, written, when) = (records(records_in), count(records_out), when(span, since));
        let mut explanation =
            format!("{} read {read} and wrote {written} {when}.", operator.label());
        let filter = filter_after(operator, span, channels);
        if let Some(filter) = filter {
            let Stretch { records_in, records_out, .. } = flow(filter, span);
            let (kept, of) = (count(records_out), count(records_in));
            explanation +=
                &format!(" {} then discarded nearly all: it kept {kept} of {of}.", filter.label());
        }
        let advice = match (operator.total.name.operator.contains("Join"), filter) {
            (true, Some(_)) => "Put what the filter compares into the join's key.",
            (true, None) => {
                "Many records share a key, and a change to it meets them all. Use a finer key, or \
                 aggregate or filter before the join."
            }
            (false, Some(_)) => "Apply the filter's test before the records are multiplied.",
            (false, None) => {
                "If so many are needed, multiply them later, after any filter or aggregate."
            }
        };
        Some(Finding {
            kind: Kind::Amplifying,
            is_of_hydration: span.is_hydration,
            operator: Some(operator.total.name.clone()),
            worker: operator.sole_worker(span, |part| part.records_out.unwrap_or(0)),
            since,
            explanation,
            advice: advice.into(),
        })
    });
    findings.collect()
}
