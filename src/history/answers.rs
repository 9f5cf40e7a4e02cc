//! Reads history's files as typed values, for answers.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};

use super::key_columns::KeyColumns;
use super::{Dataset, DiagnosisColumn, HistoryView, Part};
use crate::columns::episodes::*;
use crate::columns::events::Cell as EventColumn;
use crate::insight::evidence::{ByWorker, Evidence};
use crate::insight::history::{Answer, History, Request, StoredEvent};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::usage::{Ending, Phase, Usage};
use crate::ledger::{Episode, EpisodeKey, Fate, Population, Stage, Timestamp};
use crate::pg::{SqlError, SqlResult, code};

/// One value of a file. A column that an older file lacks is NULL.
#[derive(Clone, Copy)]
struct Cell<'a> {
    column: &'a dyn Array,
    row: usize,
}

impl<'a> Cell<'a> {
    fn is_present(self) -> bool {
        self.column.is_valid(self.row)
    }

    fn text(self) -> Option<&'a str> {
        self.is_present().then(|| self.column.as_string_view().value(self.row))
    }

    fn json(self) -> Option<&'a str> {
        self.is_present().then(|| self.column.as_string::<i64>().value(self.row))
    }

    fn time(self) -> Option<Timestamp> {
        let times = self.column.as_primitive::<TimestampMicrosecondType>();
        self.is_present().then(|| times.value(self.row).into())
    }

    fn diagnosis(self) -> SqlResult<ByWorker> {
        let bytes = self.is_present().then(|| self.column.as_binary::<i32>().value(self.row));
        bytes.map_or(Ok(Vec::new()), DiagnosisColumn::decode)
    }
}

/// For a value that every stored row has.
fn required<T>(value: Option<T>, key: &EpisodeKey) -> SqlResult<T> {
    let message = || format!("history has an incomplete row for {}", key.export_id);
    value.ok_or_else(|| SqlError::new(code::DATA_CORRUPTED, message()))
}

impl HistoryView {
    /// Visits the columns called `names` of each row that `request` selects.
    fn each_row<const N: usize>(
        &self,
        dataset: Dataset,
        names: [&str; N],
        request: &Request,
        mut visit: impl FnMut(EpisodeKey, [Cell; N]) -> Answer<()>,
    ) -> Answer<()> {
        let (schema, selection) = (dataset.schema(), request.selection);
        let projection =
            KeyColumns::NAMES.into_iter().chain(names).map(|name| schema.index_of(name));
        let projection = projection.collect::<Result<Vec<_>, _>>()?;
        let may_match = |part: &&Part| {
            part.dataset == dataset
                && !part.is_expired(request.horizon)
                && selection
                    .keys
                    .as_ref()
                    .is_none_or(|keys| keys.iter().any(|key| part.may_hold(key)))
        };
        for part in self.parts.iter().filter(may_match) {
            for batch in self.read(part, &projection, request.horizon)? {
                (request.budget)(0)?;
                let batch = batch?;
                let (keys, rest) = batch.columns().split_at(KeyColumns::NAMES.len());
                let keys = KeyColumns::new(keys);
                for row in 0..batch.num_rows() {
                    if selection.admits(keys.export_id(row), || keys.key(row)) {
                        visit(
                            keys.key(row),
                            std::array::from_fn(|at| Cell { column: &rest[at], row }),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl History for HistoryView {
    fn in_memory(&self) -> Box<dyn Iterator<Item = &Episode> + '_> {
        Box::new(self.not_in_files().map(|episode| &**episode))
    }

    fn lifecycles(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(Lifecycle) -> Answer<()>,
    ) -> Answer<()> {
        let names = [
            NAME.name,
            POPULATION.name,
            STAGE.name,
            SUPERSEDED.name,
            INSTALLED_AT.name,
            STARTED_AT.name,
            HYDRATED_AT.name,
            DROPPED_AT.name,
            DETAILS.name,
            ALIVE_UNTIL.name,
            CAUSE.name,
            DiagnosisColumn::Blockers.column(),
        ];
        self.each_row(Dataset::Episodes, names, request, |key, cells| {
            let [name, population, stage, superseded, rest @ ..] = cells;
            let [installed_at, started_at, hydrated_at, dropped_at, rest @ ..] = rest;
            let [details, alive_until, cause, blockers] = rest;
            let population =
                Population::ALL.into_iter().find(|each| population.text() == Some(each.name()));
            visit(Lifecycle {
                name: name.text().map(String::from),
                population: required(population, &key)?,
                stage: required(stage.text().and_then(Stage::from_name), &key)?,
                // Only an episode that has ended is stored.
                fate: dropped_at.time().map_or(Fate::Lost, |at| Fate::Dropped { at }),
                is_superseded: superseded.column.as_boolean().value(superseded.row),
                installed_at: required(installed_at.time(), &key)?,
                started_at: started_at.time(),
                hydrated_at: hydrated_at.time(),
                details: details.json().map(String::from),
                alive_until: alive_until.time(),
                cause: cause.text().map(String::from),
                // Whether a hydrated one was only idle is not worth decoding its blockers for.
                ended_held: blockers.is_present() && hydrated_at.time().is_none(),
                is_starved: false,
                workers: 0..0,
                status: None,
                finding: None,
                key,
            })
        })
    }

    fn evidence(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(EpisodeKey, Evidence) -> Answer<()>,
    ) -> Answer<()> {
        let names =
            [DiagnosisColumn::Blockers, DiagnosisColumn::Profile].map(DiagnosisColumn::column);
        self.each_row(Dataset::Episodes, names, request, |key, [blockers, profile]| {
            let blockers = blockers.diagnosis()?.into_iter().flat_map(|(worker, facts)| {
                facts.blockers.into_iter().flatten().map(move |blocker| (worker, blocker))
            });
            visit(key, Evidence::new(blockers.collect(), profile.diagnosis()?))
        })
    }

    fn usage(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(EpisodeKey, Usage) -> Answer<()>,
    ) -> Answer<()> {
        let [profile, usage] =
            [DiagnosisColumn::Profile, DiagnosisColumn::Usage].map(|c| c.column());
        let names = [
            INSTALLED_AT.name,
            STARTED_AT.name,
            HYDRATED_AT.name,
            DROPPED_AT.name,
            CAUSE.name,
            profile,
            usage,
        ];
        self.each_row(Dataset::Episodes, names, request, |key, cells| {
            let [installed_at, started_at, hydrated_at, dropped_at, cause, profile, usage] = cells;
            if !profile.is_present() && !usage.is_present() {
                return Ok(());
            }
            let fate = dropped_at.time().map_or(Fate::Lost, |at| Fate::Dropped { at });
            let phase = Phase {
                began_at: required(started_at.time().or(installed_at.time()), &key)?,
                hydrated_at: hydrated_at.time(),
                ending: Ending::of(fate, cause.text()),
            };
            visit(key, Usage::new(phase, [profile.diagnosis()?, usage.diagnosis()?].concat()))
        })
    }

    fn events(&self, request: &Request, visit: &mut dyn FnMut(StoredEvent)) -> Answer<()> {
        use EventColumn::{Details, Event, OccurredAt, Worker};
        let names = [Worker, Event, OccurredAt, Details].map(|column| column.name());
        self.each_row(Dataset::Events, names, request, |key, [worker, event, at, details]| {
            visit(StoredEvent {
                worker: worker.column.as_primitive::<Int64Type>().value(worker.row) as u32,
                stage: required(event.text().and_then(Stage::from_name), &key)?,
                at: required(at.time(), &key)?,
                details: details.json(),
                key,
            });
            Ok(())
        })
    }
}
