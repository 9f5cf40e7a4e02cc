//! The relations of a diagnosis: `blockers`, `operators`, `profiles` and `dependencies`.

use super::Relations;
use super::diagnosis_scan::DiagnosisScan;
use super::scan::Scan;
use crate::columns::column::Column;
use crate::columns::column::Getter::{Float, Int, MaybeInt, Span, Text, Time};
use crate::history::DiagnosisColumn;
use crate::insight::evidence::{ByWorker, Profile};
use crate::ledger::{Blocker, Dependency, Observation, OperatorCost};

pub(super) fn span(micros: u64) -> Option<i64> {
    Some(micros.try_into().unwrap_or(i64::MAX))
}

pub(super) const OPERATOR: &str = "The operator's name.";
pub(super) const ADDRESS: &str = "Where the operator is: its dataflow's number among the program's own, and \
                       then timely's path in that.";
pub(super) const LOCATION: &str = "Where the operator was built: `file:line`, or else a function's name. \
                        A timely host needs `Tracking`.";
pub(super) const CONTEXT: &str = "What tells the operator from others, if its name and `location` do not: \
                       a caller, its scopes, and the named operators that it reads.";

static BLOCKERS: [Column<(Option<u32>, Blocker)>; 10] = [
    Column::new(
        "cause",
        Text(|r| Some(r.1.cause.name())),
        "`queued`, `input`, `dependency`, `capability`, `unread`, `computing`, `iterating`, \
         `write_blocked`, `worker_silent`, `starved` or `worker_gone`; `unknown` for one that only a newer \
         sender knows.",
    ),
    Column::new(
        "worker_id",
        MaybeInt(|r| r.0.map(u64::from)),
        "The worker; NULL if it is no single one.",
    ),
    Column::new("operator", Text(|r| r.1.operator.as_deref()), OPERATOR),
    Column::new("address", Text(|r| r.1.address.as_deref()), ADDRESS),
    Column::new("time", Text(|r| r.1.time.as_deref()), "The timestamp that is held."),
    Column::new("since", Time(|r| r.1.since), "When that began, on the sender's clock."),
    Column::new("explanation", Text(|r| r.1.explanation.as_deref()), "The same in a few words."),
    Column::new("location", Text(|r| r.1.location.as_deref()), LOCATION),
    Column::new(
        "stack",
        Text(|r| r.1.stack.as_deref()),
        "Up to 8 of the program's own frames, innermost first and one to a line: where a silent \
         worker is now, or else the calls that built the operator.",
    ),
    Column::new("context", Text(|r| r.1.context.as_deref()), CONTEXT),
];

static OPERATORS: [Column<(Option<u32>, OperatorCost)>; 12] = [
    Column::new(
        "worker_id",
        MaybeInt(|r| r.0.map(u64::from)),
        "The worker's index in its replica.",
    ),
    Column::new("operator_id", MaybeInt(|r| r.1.operator_id), "Its number; NULL for `(other)`."),
    Column::new("operator", Text(|r| Some(&r.1.operator)), OPERATOR),
    Column::new("address", Text(|r| r.1.address.as_deref()), ADDRESS),
    Column::new(
        "busy_time",
        Span(|r| span(r.1.busy_micros)),
        "Its own time, without that of the operators inside it.",
    ),
    Column::new(
        "longest_step",
        Span(|r| span(r.1.longest_step_micros)),
        "The most of that in one call.",
    ),
    Column::new(
        "records_in",
        Int(|r| r.1.records_in),
        "The records that it read, with those in the batches of any arrangement.",
    ),
    Column::new(
        "peak_records",
        MaybeInt(|r| r.1.peak_records),
        "The most records that its arrangement held; NULL if it has none.",
    ),
    Column::new("location", Text(|r| r.1.location.as_deref()), LOCATION),
    Column::new(
        "records_out",
        MaybeInt(|r| r.1.records_out),
        "The records that it wrote, counted once however many operators read them.",
    ),
    Column::new(
        "peak_bytes",
        MaybeInt(|r| r.1.peak_bytes),
        "The most bytes that it had allocated and that were not yet freed. With `Tracking` that is \
         an estimate, in steps of 128 KiB; without it, NULL.",
    ),
    Column::new("context", Text(|r| r.1.context.as_deref()), CONTEXT),
];

static PROFILES: [Column<Profile>; 5] = [
    Column::new(
        "busy_time",
        Span(|r| span(r.busy_micros?)),
        "The time of all its operators on all workers.",
    ),
    Column::new(
        "skew",
        Float(|r| r.skew),
        "The busiest worker's time over the mean: 1 if they are even, and their number if one did it all.",
    ),
    Column::new("busiest_worker", MaybeInt(|r| r.busiest_worker.map(u64::from)), "That worker."),
    Column::new(
        "peak_records",
        MaybeInt(|r| r.peak_records),
        "The sum over workers of the most records that each held in arrangements.",
    ),
    Column::new(
        "peak_memory",
        MaybeInt(|r| r.peak_memory),
        "The largest resident size, in bytes, of any of its processes while it hydrated.",
    ),
];

static DEPENDENCIES: [Column<Dependency>; 2] = [
    Column::new("on_export_id", Text(|on| Some(&on.export_id)), "The export that it reads."),
    Column::new(
        "on_dataflow_id",
        MaybeInt(|on| on.dataflow_id),
        "Which episode of that; NULL if its run has installed none.",
    ),
];

/// Each item of a list in the observations, with its worker.
fn by_worker<T>(
    observations: ByWorker,
    list: fn(Observation) -> Option<Vec<T>>,
) -> Vec<(Option<u32>, T)> {
    let items = |(id, facts)| list(facts).into_iter().flatten().map(move |item| (id, item));
    observations.into_iter().flat_map(items).collect()
}

pub(super) fn define(relations: &mut Relations) {
    let mut add = |name, description: &str, scan: DiagnosisScan| {
        let description =
            format!("{description} It covers the episodes of `episodes` and `history`.");
        relations.add(name, &description, scan.headings.clone(), Scan::Diagnosis(scan));
    };
    add(
        "blockers",
        "What holds an export back, or held it last: root causes only. An operator that waits for \
         one upstream of it is not listed, nor is a worker that waits for another.",
        DiagnosisScan::new(DiagnosisColumn::Blockers, &BLOCKERS, |all| {
            by_worker(all, |facts| facts.blockers)
        }),
    );
    add(
        "operators",
        "What each worker's 64 costliest operators took up to hydration, and one row `(other)` for \
         the rest. Exports of one dataflow share its operators.",
        DiagnosisScan::new(DiagnosisColumn::Profile, &OPERATORS, |all| {
            by_worker(all, |facts| facts.operators)
        }),
    );
    add(
        "profiles",
        "What each diagnosed episode took up to hydration, in one row.",
        DiagnosisScan::new(DiagnosisColumn::Profile, &PROFILES, |all| {
            Vec::from_iter(Profile::of(&all))
        }),
    );
    add(
        "dependencies",
        "The exports that each episode reads: those that its host named, and imported arrangements.",
        DiagnosisScan::new(DiagnosisColumn::Profile, &DEPENDENCIES, |mut all| {
            all.pop().map(|(_, facts)| facts.depends_on).unwrap_or_default()
        }),
    );
}
