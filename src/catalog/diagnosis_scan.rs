//! Reads episodes' diagnoses from the ledger and from history's files, a few episodes at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::logical_expr::Expr;

use super::snapshot::StatementSnapshot;
use super::{filters, history};
use crate::columns::column::Getter::{Int, Text};
use crate::columns::column::{Column, Heading, arrow_schema, headings};
use crate::columns::episodes::{DATAFLOW_ID, EXPORT_ID, REPLICA, RUN};
use crate::columns::layout::{Batches, Partitions};
use crate::history::{Dataset, DiagnosisColumn, KeyColumns};
use crate::insight::evidence::ByWorker;
use crate::insight::history::Selection;
use crate::ledger::{Episode, EpisodeKey};
use crate::pg::SqlResult;

/// Episodes in a batch. Each may have hundreds of rows.
const BATCH_EPISODES: usize = 32;

type Diagnosed = Box<dyn Iterator<Item = SqlResult<(EpisodeKey, ByWorker)>> + Send>;
type Build = dyn Fn(Vec<(EpisodeKey, ByWorker)>) -> Vec<ArrayRef> + Send + Sync;

pub(super) static KEY: [Column<EpisodeKey>; 4] = [
    Column::new(REPLICA.name, Text(|key| Some(&key.run.replica)), REPLICA.description),
    Column::new(RUN.name, Int(|key| key.run.run), RUN.description),
    Column::new(EXPORT_ID.name, Text(|key| Some(&key.export_id)), EXPORT_ID.description),
    Column::new(DATAFLOW_ID.name, Int(|key| key.dataflow_id), DATAFLOW_ID.description),
];

#[derive(Clone)]
pub(super) struct DiagnosisScan {
    column: DiagnosisColumn,
    pub headings: Vec<Heading>,
    build: Arc<Build>,
}

impl DiagnosisScan {
    /// A relation of an episode's key and then `columns`, with the `rows` that its `column` gives.
    pub fn new<R>(
        column: DiagnosisColumn,
        columns: &'static [Column<R>],
        rows: fn(ByWorker) -> Vec<R>,
    ) -> Self {
        let build = move |episodes: Vec<(EpisodeKey, ByWorker)>| {
            let all: Vec<_> = episodes.into_iter().map(|(key, facts)| (key, rows(facts))).collect();
            let each = all.iter().flat_map(|(key, rows)| rows.iter().map(move |row| (key, row)));
            let (keys, rows): (Vec<_>, Vec<_>) = each.unzip();
            let keys = KEY.iter().map(|column| column.getter.array(&keys));
            keys.chain(columns.iter().map(|column| column.getter.array(&rows))).collect()
        };
        Self {
            column,
            headings: [headings(&KEY), headings(columns)].concat(),
            build: Arc::new(build),
        }
    }

    /// All rows are in one partition.
    pub fn partitions(
        &self,
        snapshot: Arc<StatementSnapshot>,
        projection: Vec<usize>,
        filters: &[Expr],
    ) -> Partitions {
        let (scan, chosen) = (self.clone(), Arc::new(filters::selection(filters)));
        Arc::new(move |_, _| -> Batches {
            let (scan, projection) = (scan.clone(), projection.clone());
            let in_memory = in_memory(scan.column, snapshot.clone(), chosen.clone());
            let mut all = in_memory.chain(in_files(scan.column, &snapshot, chosen.clone()));
            let schema = arrow_schema(&scan.headings);
            Box::new(std::iter::from_fn(move || {
                let episodes: SqlResult<Vec<_>> = all.by_ref().take(BATCH_EPISODES).collect();
                let batch = |episodes| {
                    Ok(RecordBatch::try_new(schema.clone(), (scan.build)(episodes))?
                        .project(&projection)?)
                };
                match episodes {
                    Ok(episodes) => (!episodes.is_empty()).then(|| batch(episodes)),
                    Err(error) => Some(Err(error.into())),
                }
            }))
        })
    }
}

fn in_memory(
    column: DiagnosisColumn,
    snapshot: Arc<StatementSnapshot>,
    chosen: Arc<Selection>,
) -> Diagnosed {
    let horizon = snapshot.ledger.history_horizon();
    let departed = snapshot.history.iter().flat_map(|view| view.not_in_files());
    let departed: Vec<_> = departed.filter(|e| e.ended_at() > Some(horizon)).cloned().collect();
    Box::new((0..snapshot.ledger.len() as usize + departed.len()).filter_map(move |place| {
        let episode: &Episode = match place.checked_sub(departed.len()) {
            Some(slot) => snapshot.ledger.episode(slot as u32),
            None => &departed[place],
        };
        let facts = chosen.admits_episode(episode).then(|| match column {
            DiagnosisColumn::Blockers => {
                DiagnosisColumn::of_blockers(snapshot.ledger.blockers(episode))
            }
            DiagnosisColumn::Profile | DiagnosisColumn::Usage => column.of(episode),
        })?;
        (!facts.is_empty()).then(|| Ok((episode.key(), facts)))
    }))
}

fn in_files(
    column: DiagnosisColumn,
    snapshot: &StatementSnapshot,
    chosen: Arc<Selection>,
) -> Diagnosed {
    let schema = Dataset::Episodes.schema();
    let names = KeyColumns::NAMES.into_iter().chain([column.column()]);
    let columns: Vec<_> = names.filter_map(|name| schema.index_of(name).ok()).collect();
    let parts = history::parts(Dataset::Episodes, snapshot).cloned().collect();
    let batches = history::read(snapshot, parts, columns, chosen.clone());
    Box::new(batches.flat_map(move |batch| -> Diagnosed {
        let (batch, chosen) = match batch {
            Ok(batch) => (batch, chosen.clone()),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new((0..batch.num_rows()).filter_map(move |row| {
            let (keys, stored) = (KeyColumns::new(batch.columns()), batch.columns().last()?);
            (stored.is_valid(row) && chosen.admits(keys.export_id(row), || keys.key(row))).then(
                || {
                    Ok((
                        keys.key(row),
                        DiagnosisColumn::decode(stored.as_binary::<i32>().value(row))?,
                    ))
                },
            )
        }))
    }))
}
