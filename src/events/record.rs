//! Makes an event from named text fields, the same way for every format.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::parse_time;
use crate::ledger::{Details, Event, Input, Population, RunId, Stage, Timestamp};

/// A field that means something; any other is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    ExportId,
    WorkerId,
    DataflowId,
    Event,
    OccurredAt,
    Reason,
    Details,
    Replica,
    Run,
    Workers,
    Name,
    Population,
    Process,
    Shed,
    WorkerIds,
    Through,
    SyncId,
    Goodbye,
    Backlog,
}

const FIELDS: [(Field, &str); 19] = [
    (Field::ExportId, "export_id"),
    (Field::WorkerId, "worker_id"),
    (Field::DataflowId, "dataflow_id"),
    (Field::Event, "event"),
    (Field::OccurredAt, "occurred_at"),
    (Field::Reason, "reason"),
    (Field::Details, "details"),
    (Field::Replica, "replica"),
    (Field::Run, "run"),
    (Field::Workers, "workers"),
    (Field::Name, "name"),
    (Field::Population, "population"),
    (Field::Process, "process"),
    (Field::Shed, "shed"),
    (Field::WorkerIds, "worker_ids"),
    (Field::Through, "through"),
    (Field::SyncId, "sync_id"),
    (Field::Goodbye, "goodbye"),
    (Field::Backlog, "backlog"),
];

impl Field {
    pub const REQUIRED: [Self; 5] =
        [Self::ExportId, Self::WorkerId, Self::DataflowId, Self::Event, Self::OccurredAt];

    /// The field called `name`, whatever its letter case and word separators.
    pub fn named(name: &str) -> Option<Self> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
        }
        let exact = FIELDS.iter().find(|(_, known)| *known == name);
        let loose = || FIELDS.iter().find(|(_, known)| letters(known).eq(letters(name)));
        exact.or_else(loose).map(|(field, _)| *field)
    }

    pub fn name(self) -> &'static str {
        FIELDS[self as usize].1
    }
}

/// The fields of one line. An empty field is an absent one.
#[derive(Debug, Default)]
pub(super) struct Record<'a>([Option<Cow<'a, str>>; FIELDS.len()]);

impl<'a> Record<'a> {
    pub fn set(&mut self, field: Field, value: Cow<'a, str>) -> Result<(), String> {
        match self.0[field as usize].replace(value) {
            Some(_) => Err(format!("{} is given twice", field.name())),
            None => Ok(()),
        }
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.0[field as usize].as_deref().filter(|text| !text.is_empty())
    }

    pub fn required(&self, field: Field) -> Result<&str, String> {
        self.text(field).ok_or_else(|| missing(field))
    }

    /// A whole number that fits a `bigint`, as programs and data frames print one.
    pub fn number(&self, field: Field) -> Result<Option<u64>, String> {
        let Some(text) = self.text(field).map(str::trim) else { return Ok(None) };
        // Three zeros could be a thousands group.
        let whole = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
        let whole = whole.strip_suffix(",0").or(whole.strip_suffix(",00")).unwrap_or(whole);
        match whole.parse::<i64>().ok().and_then(|number| u64::try_from(number).ok()) {
            Some(number) => Ok(Some(number)),
            None => Err(format!(
                "{} \"{text:.80}\" is not a whole number from 0 to 2^63 - 1, written in plain \
                 digits",
                field.name()
            )),
        }
    }

    /// As [`Self::number`]; what is too large for a `u32` is past the ledger's limit anyway.
    pub fn small_number(&self, field: Field) -> Result<Option<u32>, String> {
        Ok(self.number(field)?.map(|number| u32::try_from(number).unwrap_or(u32::MAX)))
    }
}

fn missing(field: Field) -> String {
    format!("{} is missing", field.name())
}

/// Reads records one after another. Neighbours that agree share their strings.
#[derive(Debug, Default)]
pub(super) struct Reader {
    now: Option<Timestamp>,
    run: Arc<RunId>,
    export_id: Arc<str>,
    details: Option<(String, Option<Details>)>,
    /// The JSON objects so far that were events.
    pub objects: usize,
    /// Those that were part of a diagnosis, each with the number of events before it.
    pub observations: Vec<(usize, Input)>,
}

impl Reader {
    pub fn new(now: Option<Timestamp>) -> Self {
        Self { now, ..Self::default() }
    }

    /// Whether a record must have `field`.
    pub fn needs(&self, field: Field) -> bool {
        field != Field::OccurredAt || self.now.is_none()
    }

    pub fn run(&mut self, record: &Record) -> Result<Arc<RunId>, String> {
        let replica = record.text(Field::Replica).unwrap_or("default");
        let run = record.number(Field::Run)?.unwrap_or(0);
        if (&*self.run.replica, self.run.run) != (replica, run) {
            self.run = Arc::new(RunId::new(replica, run));
        }
        Ok(self.run.clone())
    }

    pub fn time(&self, record: &Record) -> Result<Timestamp, String> {
        match record.text(Field::OccurredAt) {
            Some(text) => parse_time(text).map_err(|error| format!("occurred_at {error}")),
            None => self.now.ok_or_else(|| missing(Field::OccurredAt)),
        }
    }

    pub fn event(&mut self, record: &Record) -> Result<Event, String> {
        let export_id = record.required(Field::ExportId)?;
        if *self.export_id != *export_id {
            self.export_id = export_id.into();
        }
        let stage = stage(record.required(Field::Event)?)?;
        if let Some(reason) = record.text(Field::Reason)
            && !stage.reason().is_some_and(|known| known.eq_ignore_ascii_case(reason))
        {
            return Err(format!(
                "reason \"{reason:.80}\" does not go with {stage}: only write_blocked has a \
                 reason, and it is read_only"
            ));
        }
        let occurred_at = self.time(record)?;
        let workers = record.small_number(Field::Workers)?;
        if workers == Some(0) {
            return Err("workers is 0, but an episode has at least one".into());
        }
        Ok(Event {
            run: self.run(record)?,
            export_id: self.export_id.clone(),
            dataflow_id: record
                .number(Field::DataflowId)?
                .ok_or_else(|| missing(Field::DataflowId))?,
            worker_id: record
                .small_number(Field::WorkerId)?
                .ok_or_else(|| missing(Field::WorkerId))?,
            stage,
            occurred_at,
            workers,
            name: record.text(Field::Name).map(Arc::from),
            population: record.text(Field::Population).map(population).transpose()?,
            details: record.text(Field::Details).map_or(Ok(None), |text| self.details(text))?,
        })
    }

    fn details(&mut self, text: &str) -> Result<Option<Details>, String> {
        if let Some((_, details)) = self.details.as_ref().filter(|(last, _)| last == text) {
            return Ok(details.clone());
        }
        let details = match serde_json::from_str(text) {
            Ok(Value::Object(object)) => Some(Details::new(&object)),
            Ok(Value::Null) => None,
            Ok(_) => return Err(format!("details `{text:.80}` is not a JSON object")),
            Err(error) => return Err(format!("details `{text:.80}` is not JSON: {error}")),
        };
        self.details = Some((text.into(), details.clone()));
        Ok(details)
    }
}

fn stage(name: &str) -> Result<Stage, String> {
    let loose = || match name.trim().to_ascii_lowercase().as_str() {
        "snapshot_complete" => Some(Stage::Hydrated),
        name => Stage::from_name(name),
    };
    Stage::from_name(name).or_else(loose).ok_or_else(|| {
        let known = Stage::ALL.map(Stage::name).join(", ");
        format!("unknown event \"{name:.80}\"; the events are {known}")
    })
}

fn population(name: &str) -> Result<Population, String> {
    let found = Population::ALL.into_iter().find(|p| p.name().eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("unknown population \"{name:.80}\"; it is user or transient"))
}
