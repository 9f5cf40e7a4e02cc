//! The relations of memory and cost over an episode's life: `activity`, `samples`, `channels` and `findings`.

use std::sync::Arc;

use super::Relations;
use super::diagnosis::{ADDRESS, CONTEXT, LOCATION, OPERATOR, span};
use super::diagnosis_scan::{DiagnosisScan, KEY};
use super::scan::Scan;
use super::snapshot::StatementSnapshot;
use crate::columns::column::Getter::{Float, Int, MaybeInt, Span, Text, Time};
use crate::columns::column::{Column, headings};
use crate::history::DiagnosisColumn;
use crate::insight::evidence::ByWorker;
use crate::insight::findings::{Finding, all_findings};
use crate::insight::history::Selection;
use crate::insight::usage::{Edge, channels, samples};
use crate::ledger::{OperatorActivity, Sample, Timestamp};

struct ActivityRow {
    worker: Option<u32>,
    period_micros: u64,
    until: Option<Timestamp>,
    operator: OperatorActivity,
}

static ACTIVITY: [Column<ActivityRow>; 13] = [
    Column::new(
        "worker_id",
        MaybeInt(|r| r.worker.map(u64::from)),
        "The worker's index in its replica.",
    ),
    Column::new(
        "operator_id",
        MaybeInt(|r| r.operator.operator_id),
        "Its number; NULL for `(other)`.",
    ),
    Column::new("operator", Text(|r| Some(&r.operator.name.operator)), OPERATOR),
    Column::new("address", Text(|r| r.operator.name.address.as_deref()), ADDRESS),
    Column::new("location", Text(|r| r.operator.name.location.as_deref()), LOCATION),
    Column::new(
        "period",
        Span(|r| span(r.period_micros)),
        "What the next three columns cover: ten ticks, or less just after it was built or hydrated.",
    ),
    Column::new(
        "busy_time",
        Span(|r| span(r.operator.busy_micros)),
        "Its own time, without that of the operators inside it.",
    ),
    Column::new(
        "records_in",
        Int(|r| r.operator.records_in),
        "The records that it read, with those in the batches of any arrangement.",
    ),
    Column::new(
        "records_out",
        MaybeInt(|r| r.operator.records_out),
        "The records that it wrote; NULL if nothing reads them.",
    ),
    Column::new(
        "records",
        MaybeInt(|r| r.operator.records),
        "The records that its arrangement holds now; NULL if it has none.",
    ),
    Column::new(
        "bytes",
        MaybeInt(|r| r.operator.bytes),
        "The bytes that it holds now; NULL without `Tracking`.",
    ),
    Column::new("context", Text(|r| r.operator.name.context.as_deref()), CONTEXT),
    Column::new(
        "observed_at",
        Time(|r| r.until),
        "When the period ended. An idle export is not sent again, so its rows hold from then on.",
    ),
];

static SAMPLES: [Column<(Timestamp, Sample)>; 7] = [
    Column::new("sampled_at", Time(|r| Some(r.0)), "When the last reading in this row was taken."),
    Column::new(
        "busy",
        Float(|r| Some(f64::from(r.1.busy_millicores?) / 1000.0)),
        "The cores that its operators took; NULL while a worker is in a call that is not known.",
    ),
    Column::new("records", MaybeInt(|r| r.1.records), "The records that its arrangements held."),
    Column::new("bytes", MaybeInt(|r| r.1.bytes), "The bytes that its operators held."),
    Column::new("lag", Span(|r| Some(1000 * i64::from(r.1.lag_millis?))), "Its `lag`."),
    Column::new(
        "process_memory",
        MaybeInt(|r| r.1.process_memory),
        "The resident size of its process: of several, the one that was nearest to its limit.",
    ),
    Column::new(
        "memory_limit",
        MaybeInt(|r| r.1.memory_limit),
        "The least of that process's own limits, its cgroup's and its machine's.",
    ),
];

static CHANNELS: [Column<Edge>; 9] = [
    Column::new(
        "from_address",
        Text(|r| Some(&r.channel.from_address)),
        "The operator that writes it.",
    ),
    Column::new("from_operator", Text(|r| Some(&r.channel.from_operator)), "That one's name."),
    Column::new("to_address", Text(|r| Some(&r.channel.to_address)), "The operator that reads it."),
    Column::new("to_operator", Text(|r| Some(&r.channel.to_operator)), "That one's name."),
    Column::new(
        "records",
        MaybeInt(|r| r.records),
        "The records that all workers have sent on it so far.",
    ),
    Column::new(
        "from_port",
        MaybeInt(|r| r.channel.from_port.map(u64::from)),
        "If a scope writes it, the number of that scope's entrance or exit.",
    ),
    Column::new(
        "to_port",
        MaybeInt(|r| r.channel.to_port.map(u64::from)),
        "The same, if a scope reads it.",
    ),
    Column::new(
        "from_location",
        Text(|r| r.from_location.as_deref()),
        "Where the operator that writes it was built; NULL without `Tracking`.",
    ),
    Column::new(
        "to_location",
        Text(|r| r.to_location.as_deref()),
        "The same, for the operator that reads it.",
    ),
];

static FINDINGS: [Column<Finding>; 8] = [
    Column::new(
        "kind",
        Text(|r| Some(r.kind.name())),
        "`out_of_memory`, `diverging`, `growing`, `amplifying` or `skewed`.",
    ),
    Column::new(
        "operator",
        Text(|r| Some(&r.operator.as_ref()?.operator)),
        "The operator's name. For `out_of_memory` it is the largest holder, if one is known.",
    ),
    Column::new("address", Text(|r| r.operator.as_ref()?.address.as_deref()), ADDRESS),
    Column::new("location", Text(|r| r.operator.as_ref()?.location.as_deref()), LOCATION),
    Column::new(
        "worker_id",
        MaybeInt(|r| r.worker.map(u64::from)),
        "The worker; NULL if it is no single one of several.",
    ),
    Column::new(
        "since",
        Time(|r| Some(r.since)),
        "From when its figures count, on the sender's clock.",
    ),
    Column::new("explanation", Text(|r| Some(&r.explanation)), "What is so, with the figures."),
    Column::new("advice", Text(|r| Some(&r.advice)), "What to do about it."),
];

fn activity(observations: ByWorker) -> Vec<ActivityRow> {
    let mut rows = Vec::new();
    for (worker, activity) in
        observations.into_iter().filter_map(|(id, it)| Some((id, it.activity?)))
    {
        let (period_micros, until) = (activity.period_micros, activity.until);
        let row = |operator| ActivityRow { worker, period_micros, until, operator };
        rows.extend(activity.operators.into_iter().map(row));
    }
    rows
}

pub(super) fn define(relations: &mut Relations) {
    let mut add = |name, description: &str, headings, scan| {
        let description =
            format!("{description} It covers the episodes of `episodes` and `history`.");
        relations.add(name, &description, headings, scan);
    };
    let column = DiagnosisColumn::Usage;
    for (name, description, scan) in [
        (
            "activity",
            "What each worker's operators have done lately and hold now, or did at their end: up to 16 \
             that matter by any measure, and one row `(other)` for the rest.",
            DiagnosisScan::new(column, &ACTIVITY, activity),
        ),
        (
            "samples",
            "Each episode over its life, in at most 240 rows. Older rows stand for more readings, and \
             have the peak of each figure. An idle episode adds none.",
            DiagnosisScan::new(column, &SAMPLES, |all| samples(&all)),
        ),
        (
            "channels",
            "The edges of each episode's dataflow, up to 4,096. Where one enters or leaves a scope, that \
             end is the scope itself.",
            DiagnosisScan::new(column, &CHANNELS, |all| channels(&all)),
        ),
    ] {
        add(name, description, scan.headings.clone(), Scan::Diagnosis(scan));
    }
    let build = |snapshot: &StatementSnapshot, chosen: &Selection| {
        let all = snapshot.answer(|records| all_findings(&records, chosen))?;
        let (keys, findings): (Vec<_>, Vec<_>) = all.iter().map(|(key, it)| (key, it)).unzip();
        let keys = KEY.iter().map(|column| column.getter.array(&keys));
        Ok(keys.chain(FINDINGS.iter().map(|column| column.getter.array(&findings))).collect())
    };
    add(
        "findings",
        "What is wrong with an export though nothing may hold it. A finding is no health: an export \
         that has one may be `ready`.",
        [headings(&KEY), headings(&FINDINGS)].concat(),
        Scan::Answer(Arc::new(build)),
    );
}
