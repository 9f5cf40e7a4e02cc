//! The table functions that project typed answers. The views of `sql/reports/` describe their columns.

use std::time::{Duration, Instant};

use super::Relations;
use super::snapshot::StatementSnapshot;
use crate::columns::column::Getter::{Int, MaybeInt, Span, Text, Time};
use crate::columns::column::{Column, Getter};
use crate::insight::Why;
use crate::insight::gate::{Criteria, Look};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::page::Timeline;
use crate::insight::question::Question;
use crate::insight::records::Records;
use crate::insight::reports::{
    Holder, Link, Regression, Stuck, critical_path, memory, regressions, stuck,
};
use crate::pg::{SqlError, SqlResult, code};

/// A gate's look gives up on the usual times after this, well before the gate gives up on the look.
const HISTORY_IN_A_LOOK: Duration = Duration::from_millis(1500);

const fn column<R>(name: &'static str, getter: Getter<R>) -> Column<R> {
    Column::new(name, getter, "")
}

/// Marks a time that is only a lower bound.
fn bound(episode: &Lifecycle) -> Option<&str> {
    episode.hydrated_at.is_none().then_some("at least")
}

static LINES: [Column<String>; 1] = [column("line", Text(|line| Some(line)))];
static ANSWER: [Column<String>; 1] = [column("answer", Text(|json| Some(json)))];

static STUCK: [Column<Stuck>; 10] = [
    column("replica", Text(|row| Some(&row.replica))),
    column("export_id", Text(|row| row.export_id.as_deref())),
    column("dataflow_id", MaybeInt(|row| row.dataflow_id)),
    column("name", Text(|row| row.name.as_deref())),
    column("state", Text(|row| Some(row.state))),
    column("since", Time(|row| row.since)),
    column("workers", Text(|row| row.workers.as_deref())),
    column("cause", Text(|row| row.causes.as_deref())),
    column("not_ready_since", Time(|row| Some(row.not_ready_since))),
    column("runs", Int(|row| row.runs as u64)),
];

static CRITICAL_PATH: [Column<Link>; 10] = [
    column("replica", Text(|link| Some(&link.episode.key.run.replica))),
    column("run", Int(|link| link.episode.key.run.run)),
    column("step", Int(|link| link.step)),
    column("export_id", Text(|link| Some(&link.episode.key.export_id))),
    column("dataflow_id", Int(|link| link.episode.key.dataflow_id)),
    column("name", Text(|link| link.episode.name.as_deref())),
    column("hydrated_at", Time(|link| link.episode.hydrated_at)),
    column("took", Span(|link| Some(link.took_micros))),
    column("queued", Span(|link| link.queued_micros)),
    column("bound", Text(|link| bound(&link.episode))),
];

static REGRESSIONS: [Column<Regression>; 11] = [
    column("replica", Text(|row| Some(&row.episode.key.run.replica))),
    column("export_id", Text(|row| Some(&row.episode.key.export_id))),
    column("dataflow_id", Int(|row| row.episode.key.dataflow_id)),
    column("name", Text(|row| row.episode.name.as_deref())),
    column("hydration_time", Span(|row| Some(row.took_micros))),
    column("earlier_median", Span(|row| Some(row.usual_micros))),
    column("earlier_episodes", Int(|row| row.compared as u64)),
    column("bound", Text(|row| bound(&row.episode))),
    column("compared_with", Text(|row| Some(&row.last_compared.run.replica))),
    column("operator", Text(|row| Some(&row.growth.as_ref()?.operator))),
    column("operator_growth", Span(|row| Some(row.growth.as_ref()?.micros))),
];

static MEMORY: [Column<Holder>; 15] = [
    column("replica", Text(|row| Some(&row.run.replica))),
    column("run", Int(|row| row.run.run)),
    column("process", Int(|row| row.process.into())),
    column("place", Int(|row| row.place as u64)),
    column("export_id", Text(|row| row.export_id.as_deref())),
    column("operator", Text(|row| Some(&row.name.operator))),
    column("address", Text(|row| row.name.address.as_deref())),
    column("location", Text(|row| row.name.location.as_deref())),
    column("records", MaybeInt(|row| row.records)),
    column("bytes", MaybeInt(|row| row.bytes)),
    column("not_resident", MaybeInt(|row| row.not_resident)),
    column("process_memory", MaybeInt(|row| row.process_memory)),
    column("memory_limit", MaybeInt(|row| row.memory_limit)),
    column("findings", Text(|row| row.findings.as_deref())),
    column("advice", Text(|row| row.advice.as_deref())),
];

pub(super) fn define(relations: &mut Relations) {
    relations.add_function("hydralog_why", &LINES, |snapshot, [export, replica], _| {
        let why = Why { export: export.map(String::from), replica: replica.map(String::from) };
        Ok(snapshot.answer(|records| why.lines(&records))?.unwrap_or_default())
    });
    relations.add_function("hydralog_answer", &ANSWER, |snapshot, [question], _| {
        let question = serde_json::from_str(question.unwrap_or_default()).map_err(|error| {
            let message = format!("hydralog_answer cannot read the question: {error:.500}");
            SqlError::new(code::UNDEFINED_FUNCTION, message)
        })?;
        answer(&question, snapshot).map(|json| vec![json])
    });
    relations.add_function("hydralog_stuck", &STUCK, |snapshot, [], _| {
        snapshot.answer(|records| stuck(&records))
    });
    relations.add_function("hydralog_memory", &MEMORY, |snapshot, [], _| {
        snapshot.answer(|records| memory(&records))
    });
    relations.add_function("hydralog_critical_path", &CRITICAL_PATH, |snapshot, [], chosen| {
        snapshot.answer(|records| critical_path(&records, chosen))
    });
    relations.add_function("hydralog_regressions", &REGRESSIONS, |snapshot, [against], chosen| {
        snapshot.answer(|records| regressions(&records, chosen, against))
    });
}

fn answer(question: &Question, snapshot: &StatementSnapshot) -> SqlResult<String> {
    snapshot.answer(|records| {
        let timeline = match question {
            Question::Readiness(criteria) => {
                return Ok(serde_json::to_string(&look(criteria, records, snapshot))?);
            }
            Question::Timeline(filter) => Timeline::read(&records, filter)?,
            Question::OpenedTimeline(filter, opened) => {
                Timeline::read(&records, filter)?.with_opened(&records, opened)?
            }
            Question::ExplainedTimeline(filter) => Timeline::explained(&records, filter)?,
            Question::Episode(key) => Timeline::of_episode(&records, key)?,
        };
        Ok(serde_json::to_string(&timeline)?)
    })
}

fn look(criteria: &Criteria, records: Records, snapshot: &StatementSnapshot) -> Look {
    let clusters = snapshot.objects.clusters.iter();
    let named = clusters.filter(|cluster| criteria.replica.as_ref() == Some(&cluster.name));
    let replicas = named.flat_map(|cluster| &cluster.replicas);
    let clustered = Vec::from_iter(replicas.map(|replica| replica.run.replica.clone()));
    let began = Instant::now();
    let has_time = || began.elapsed() < HISTORY_IN_A_LOOK;
    records.while_there_is_time(has_time, |records| criteria.look(records, &clustered))
}
