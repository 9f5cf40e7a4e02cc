//! Reads history's files as typed values, for answers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};

use super::dataset::ENDED_AT;
use super::key_columns::KeyColumns;
use super::part::Learned;
use super::remembered::{LastRead, Lifecycles, Stored};
use super::{Dataset, DiagnosisColumn, HistoryView, Part};
use crate::columns::episodes::*;
use crate::columns::events::Cell as EventColumn;
use crate::insight::cohort::Cohort;
use crate::insight::evidence::{ByWorker, Evidence};
use crate::insight::findings::{Kind, kinds};
use crate::insight::history::{Answer, History, Request, Selection, StoredEvent};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::usage::{Ending, Phase, Usage};
use crate::ledger::{Dependency, Episode, EpisodeKey, Fate, Population, RunId, Stage, Timestamp};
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

    fn bytes(self) -> Option<&'a [u8]> {
        self.is_present().then(|| self.column.as_binary::<i32>().value(self.row))
    }

    fn diagnosis(self) -> SqlResult<ByWorker> {
        self.bytes().map_or(Ok(Vec::new()), DiagnosisColumn::decode)
    }
}

/// For a value that every stored row has.
fn required<T>(value: Option<T>, key: &EpisodeKey) -> SqlResult<T> {
    let message = || format!("history has an incomplete row for {}", key.export_id);
    value.ok_or_else(|| SqlError::new(code::DATA_CORRUPTED, message()))
}

/// The columns of a [`Lifecycle`] after its key, and then the time from which retention counts.
const LIFECYCLE: [&str; 13] = [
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
    ENDED_AT.name,
];

fn lifecycle(key: EpisodeKey, cells: [Cell; LIFECYCLE.len()]) -> SqlResult<Stored> {
    let [name, population, stage, superseded, rest @ ..] = cells;
    let [installed_at, started_at, hydrated_at, dropped_at, rest @ ..] = rest;
    let [details, alive_until, cause, blockers, ended_at] = rest;
    let population =
        Population::ALL.into_iter().find(|each| population.text() == Some(each.name()));
    let ended_at = required(ended_at.time(), &key)?;
    let lifecycle = Lifecycle {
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
    };
    Ok((lifecycle, ended_at))
}

/// The columns that a [`Usage`] is made from.
const USAGE: [&str; 7] = [
    INSTALLED_AT.name,
    STARTED_AT.name,
    HYDRATED_AT.name,
    DROPPED_AT.name,
    CAUSE.name,
    DiagnosisColumn::Profile.column(),
    DiagnosisColumn::Usage.column(),
];

fn usage(key: &EpisodeKey, cells: [Cell; USAGE.len()]) -> SqlResult<(Phase, ByWorker)> {
    let [installed_at, started_at, hydrated_at, dropped_at, cause, profile, usage] = cells;
    let fate = dropped_at.time().map_or(Fate::Lost, |at| Fate::Dropped { at });
    let phase = Phase {
        began_at: required(started_at.time().or(installed_at.time()), key)?,
        hydrated_at: hydrated_at.time(),
        ending: Ending::of(fate, cause.text()),
    };
    let mut observations = profile.diagnosis()?;
    observations.extend(usage.diagnosis()?);
    Ok((phase, observations))
}

/// Visits the rows that `request` selects, of batches that begin with the columns of a key.
fn visit_rows<const N: usize>(
    batches: impl Iterator<Item = SqlResult<RecordBatch>>,
    request: &Request,
    visit: &mut impl FnMut(EpisodeKey, [Cell; N]) -> Answer<()>,
) -> Answer<()> {
    for batch in batches {
        (request.budget)(0)?;
        let batch = batch?;
        let (keys, rest) = batch.columns().split_at(KeyColumns::NAMES.len());
        let keys = KeyColumns::new(keys);
        for row in 0..batch.num_rows() {
            if request.selection.admits(keys.export_id(row), || keys.key(row)) {
                visit(keys.key(row), std::array::from_fn(|at| Cell { column: &rest[at], row }))?;
            }
        }
    }
    Ok(())
}

/// Whether every row of the file still counts.
fn is_whole(part: &Part, horizon: Timestamp, returned: &HashMap<EpisodeKey, usize>) -> bool {
    !part.has_expired_rows(horizon) && !returned.keys().any(|key| part.may_hold(key))
}

impl HistoryView {
    /// The files that may have what is requested; the newest first.
    fn parts_for(&self, dataset: Dataset, request: &Request) -> impl Iterator<Item = &Part> {
        self.parts.iter().rev().filter(move |part| {
            let keys = request.selection.keys.as_ref();
            part.dataset == dataset
                && !part.is_expired(request.horizon)
                && keys.is_none_or(|keys| keys.iter().any(|key| part.may_hold(key)))
        })
    }

    /// Visits the columns called `names` of each row that `request` selects.
    fn each_row<const N: usize>(
        &self,
        dataset: Dataset,
        names: [&str; N],
        request: &Request,
        mut visit: impl FnMut(EpisodeKey, [Cell; N]) -> Answer<()>,
    ) -> Answer<()> {
        let columns = dataset.places(KeyColumns::NAMES.into_iter().chain(names))?;
        for part in self.parts_for(dataset, request) {
            let batches = self.read(part, &columns, request.horizon, request.selection)?;
            visit_rows(batches, request, &mut visit)?;
        }
        Ok(())
    }

    /// Visits what `read` makes of those columns. A file's rows are kept for the next such request, if
    /// they are few. `read` also gives the bytes that a row points to.
    fn each_row_remembering<const N: usize, Row>(
        &self,
        (dataset, names): (Dataset, [&str; N]),
        last_read: fn(&Learned) -> &LastRead<Row>,
        request: &Request,
        read: impl Fn(EpisodeKey, [Cell; N]) -> Answer<(Row, usize)>,
        mut visit: impl FnMut(&Row) -> Answer<()>,
    ) -> Answer<()> {
        let columns = dataset.places(KeyColumns::NAMES.into_iter().chain(names))?;
        let (selection, returned, mut shared) = (request.selection, self.returned(), None);
        for part in self.parts_for(dataset, request) {
            let (last_read, is_whole) =
                (last_read(&part.learned), is_whole(part, request.horizon, &returned));
            if let Some(rows) = last_read.get(selection).filter(|_| is_whole) {
                (request.budget)(0)?;
                rows.iter().try_for_each(&mut visit)?;
                continue;
            }
            let (mut kept, mut bytes) = (Vec::new(), selection.bytes());
            let batches = self.read(part, &columns, request.horizon, selection)?;
            visit_rows(batches, request, &mut |key, cells| {
                let key_bytes = key.export_id.len() + key.run.replica.len() + size_of::<RunId>();
                let (row, more) = read(key, cells)?;
                visit(&row)?;
                bytes += size_of::<Row>() + key_bytes + more;
                kept.extend((bytes <= LastRead::<Row>::MOST_BYTES).then_some(row));
                Ok(())
            })?;
            if is_whole
                && bytes <= LastRead::<Row>::MOST_BYTES
                && let Some(lease) = self.room.lease(bytes)
            {
                last_read.set(
                    shared.get_or_insert_with(|| Arc::new(selection.clone())).clone(),
                    kept,
                    lease,
                );
            }
        }
        Ok(())
    }

    /// All of the file's lifecycles, if there is room for them. `columns` are theirs.
    fn remembered<'a>(
        &self,
        part: &'a Part,
        columns: &[usize],
        request: &Request,
    ) -> Answer<Option<&'a Lifecycles>> {
        let (kept, count) = (&part.learned.lifecycles, part.rows as usize);
        if kept.get().is_none() {
            let Some(lease) = self.room.lease(count.saturating_mul(Lifecycles::ROW_BYTES)) else {
                return Ok(None);
            };
            let (mut rows, mut lease) = (Vec::with_capacity(count), Some(lease));
            let whole = Request { selection: &Selection::ALL, ..*request };
            visit_rows(self.read_rows(part, columns, None)?, &whole, &mut |key, cells| {
                let row = lifecycle(key, cells)?;
                lease.take_if(|lease| lease.grow(Lifecycles::text_bytes(&row.0)).is_none());
                rows.extend(lease.is_some().then_some(row));
                Ok(())
            })?;
            // One whose texts are too long is not tried again.
            kept.get_or_init(|| Lifecycles::new(rows, lease?));
        }
        Ok(kept.get().and_then(Option::as_ref))
    }
}

impl History for HistoryView {
    fn in_memory(&self) -> Box<dyn Iterator<Item = &Episode> + '_> {
        Box::new(self.not_in_files().map(|episode| &**episode))
    }

    fn lifecycles(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(Cohort) -> Answer<()>,
    ) -> Answer<()> {
        let (&Request { selection, horizon, budget }, returned) = (request, self.returned());
        let columns = Dataset::Episodes.places(KeyColumns::NAMES.into_iter().chain(LIFECYCLE))?;
        for part in self.parts_for(Dataset::Episodes, request) {
            let Some(all) = self.remembered(part, &columns, request)? else {
                let batches = self.read(part, &columns, horizon, selection)?;
                visit_rows(batches, request, &mut |key, cells| {
                    visit(Cohort::of_one(&lifecycle(key, cells)?.0))
                })?;
                continue;
            };
            budget(0)?;
            let takes_runs_whole = selection.ids.is_none()
                && selection.keys.is_none()
                && is_whole(part, horizon, &returned);
            for (cohort, ended_at) in all.cohorts() {
                if !selection.admits_run(&cohort.episodes[0].key.run) {
                    continue;
                }
                if takes_runs_whole {
                    visit(cohort)?;
                    continue;
                }
                for (episode @ Lifecycle { key, .. }, ended_at) in
                    cohort.episodes.iter().zip(ended_at)
                {
                    if *ended_at > horizon
                        && selection.admits(&key.export_id, || key.clone())
                        && !returned.contains_key(key)
                    {
                        visit(Cohort::of_one(episode))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn dependencies(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(&EpisodeKey, &[Dependency]) -> Answer<()>,
    ) -> Answer<()> {
        let read = |key, [profile]: [Cell; 1]| {
            let read =
                profile.bytes().map_or(Ok(Vec::new()), DiagnosisColumn::decode_dependencies)?;
            let bytes = read.iter().map(|on| size_of::<Dependency>() + on.export_id.len()).sum();
            Ok(((key, read), bytes))
        };
        let columns = (Dataset::Episodes, [DiagnosisColumn::Profile.column()]);
        self.each_row_remembering(
            columns,
            |file| &file.dependencies,
            request,
            read,
            |(key, read)| visit(key, read),
        )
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
        visit: &mut dyn FnMut(EpisodeKey, Phase, ByWorker) -> Answer<()>,
    ) -> Answer<()> {
        self.each_row(Dataset::Episodes, USAGE, request, |key, cells| {
            let (phase, observations) = usage(&key, cells)?;
            if observations.is_empty() { Ok(()) } else { visit(key, phase, observations) }
        })
    }

    fn finding_kinds(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(&EpisodeKey, &[Kind]),
    ) -> Answer<()> {
        let read = |key, cells: [Cell; USAGE.len()]| {
            let (phase, observations) = usage(&key, cells)?;
            Ok(((key, kinds(&Usage::new(phase, observations))), Kind::ALL.len()))
        };
        self.each_row_remembering(
            (Dataset::Episodes, USAGE),
            |file| &file.finding_kinds,
            request,
            read,
            |(key, kinds)| {
                visit(key, kinds);
                Ok(())
            },
        )
    }

    fn events(&self, request: &Request, visit: &mut dyn FnMut(&StoredEvent)) -> Answer<()> {
        use EventColumn::{Details, Event, OccurredAt, Worker};
        let read = |key, [worker, event, at, details]: [Cell; 4]| {
            let event = StoredEvent {
                worker: worker.column.as_primitive::<Int64Type>().value(worker.row) as u32,
                stage: required(event.text().and_then(Stage::from_name), &key)?,
                at: required(at.time(), &key)?,
                details: details.json().map(String::from),
                key,
            };
            Ok((event, details.json().map_or(0, str::len)))
        };
        let columns =
            (Dataset::Events, [Worker, Event, OccurredAt, Details].map(|column| column.name()));
        self.each_row_remembering(
            columns,
            |file| &file.events,
            request,
            read,
            |event| {
                visit(event);
                Ok(())
            },
        )
    }
}
