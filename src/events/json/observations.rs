//! The lines that are no events: an observation, a worker's state, and a process's note.

use serde_json::{Value, json};

use super::notes;
use crate::events::parse_time;
use crate::events::record::{Field, Reader, Record};
use crate::ledger::{
    BLOCKERS, Cause, EpisodeKey, Input, Observation, Observed, Origin, Silence, Whereabouts,
    WorkerState,
};

/// `None` if the line is of another kind. `record` has its common fields.
pub(super) fn read(
    line: &str,
    record: &Record,
    reader: &mut Reader,
) -> Option<Result<Input, String>> {
    match record.text(Field::Event)? {
        kind @ ("observation" | "worker_state") => Some(read_kind(kind, line, record, reader)),
        notes::KIND => Some(notes::read(line, record, reader)),
        _ => None,
    }
}

fn read_kind(
    kind: &str,
    line: &str,
    record: &Record,
    reader: &mut Reader,
) -> Result<Input, String> {
    #[derive(serde::Deserialize)]
    struct State {
        silent_since: Option<String>,
        is_busy: Option<bool>,
    }
    let bad = |error: serde_json::Error| format!("bad {kind}: {error}").replace(" line 1", "");
    let number =
        |field| record.required(field).and(record.number(field)).map(Option::unwrap_or_default);
    let (run, at) = (reader.run(record)?, reader.time(record)?);
    let worker_id = u32::try_from(number(Field::WorkerId)?).unwrap_or(u32::MAX);
    if kind == "observation" {
        let export_id = record.required(Field::ExportId)?;
        let key = EpisodeKey::new(&run, export_id, number(Field::DataflowId)?);
        let mut observation = serde_json::from_str(line).map_err(bad)?;
        name_unknown_causes(line, &mut observation);
        let observed = Observed { key, worker_id, at, observation, origin: Origin::Sender };
        return Ok(Input::Observe(Box::new(observed)));
    }
    let State { silent_since, is_busy } = serde_json::from_str(line).map_err(bad)?;
    let whereabouts = serde_json::from_str::<Whereabouts>(line).map_err(bad)?.bounded().into();
    let since = silent_since.as_deref().map(parse_time).transpose();
    let since = since.map_err(|error| format!("silent_since {error}"))?;
    Ok(Input::Worker(WorkerState {
        run,
        worker_id,
        at,
        silence: since.map(|since| Silence { since, is_busy, whereabouts }),
    }))
}

/// Keeps the sender's word for each cause that this release does not know.
fn name_unknown_causes(line: &str, observation: &mut Observation) {
    let blockers = observation.blockers.iter_mut().flatten().enumerate();
    for (at, blocker) in blockers.take(BLOCKERS).filter(|(_, it)| it.cause == Cause::Unknown) {
        let members: Value = serde_json::from_str(line).unwrap_or_default();
        let name = members["blockers"][at]["cause"].as_str().unwrap_or_default();
        if name != Cause::Unknown.name() {
            let rest = blocker.explanation.take().map(|rest| format!(": {rest}"));
            let rest = rest.unwrap_or_default();
            blocker.explanation = Some(format!("its sender gives the cause \"{name:.80}\"{rest}"));
        }
    }
}

/// Appends the line for `input`, if it is one of these and can be read again.
pub(crate) fn write_observation(input: &Input, out: &mut String) {
    let (kind, run, worker_id, at, mut line) = match input {
        Input::Observe(observed) => {
            let Observed { key, worker_id, at, observation, .. } = &**observed;
            let EpisodeKey { run, export_id, dataflow_id } = key;
            if export_id.is_empty() || i64::try_from(run.run.max(*dataflow_id)).is_err() {
                return;
            }
            let mut line = serde_json::to_value(observation).unwrap_or(Value::Null);
            (line["export_id"], line["dataflow_id"]) = (json!(export_id), json!(dataflow_id));
            ("observation", run, worker_id, at, line)
        }
        Input::Worker(WorkerState { run, worker_id, at, silence })
            if i64::try_from(run.run).is_ok() =>
        {
            let mut line = json!({ "silent_since": null, "is_busy": null });
            if let Some(Silence { since, is_busy, whereabouts }) = silence {
                line = json!(whereabouts);
                (line["silent_since"], line["is_busy"]) =
                    (json!(since.to_string()), json!(is_busy));
            }
            ("worker_state", run, worker_id, at, line)
        }
        Input::Note(note) => {
            append(notes::line(note), out);
            return;
        }
        _ => return,
    };
    (line["event"], line["worker_id"]) = (json!(kind), json!(worker_id));
    (line["replica"], line["run"]) = (json!(run.replica), json!(run.run));
    line["occurred_at"] = json!(at.to_string());
    if let (false, Input::Observe(observed)) = (append(Some(line), out), input) {
        write_in_two(observed, out);
    }
}

/// For an observation that is too long for one line.
fn write_in_two(observed: &Observed, out: &mut String) {
    for observation in observed.observation.halves().into_iter().flatten() {
        let part = Observed { observation, key: observed.key.clone(), ..*observed };
        write_observation(&Input::Observe(Box::new(part)), out);
    }
}

/// Says whether the line was short enough.
fn append(line: Option<Value>, out: &mut String) -> bool {
    let text = line.map(|line| format!("{line}\n"));
    let text = text.filter(|text| text.len() <= crate::events::LINE_BYTES);
    out.extend(text.as_deref());
    text.is_some()
}
