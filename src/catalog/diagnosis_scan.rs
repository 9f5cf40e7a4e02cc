//! Reads episodes' diagnoses from the ledger and from history's files, a few episodes at a time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::logical_expr::Expr;

use super::filters::Ids;
use super::history;
use super::snapshot::StatementSnapshot;
use crate::columns::column::Getter::{Int, Text};
use crate::columns::column::{Column, Heading, arrow_schema, headings};
use crate::columns::episodes::{DATAFLOW_ID, EXPORT_ID, REPLICA, RUN};
use crate::columns::layout::{Batches, Partitions};
use crate::history::{ByWorker, Dataset, DiagnosisColumn};
use crate::ledger::Episode;
use crate::pg::SqlResult;

/// Episodes in a batch. Each may have hundreds of rows.
const BATCH_EPISODES: usize = 32;

type Key = (String, u64, String, u64);
type Diagnosed = Box<dyn Iterator<Item = SqlResult<(Key, ByWorker)>> + Send>;
type Build = dyn Fn(Vec<(Key, ByWorker)>) -> Vec<ArrayRef> + Send + Sync;

static KEY: [Column<Key>; 4] = [
    Column::new(REPLICA.name, Text(|key| Some(&key.0)), REPLICA.description),
    Column::new(RUN.name, Int(|key| key.1), RUN.description),
    Column::new(EXPORT_ID.name, Text(|key| Some(&key.2)), EXPORT_ID.description),
    Column::new(DATAFLOW_ID.name, Int(|key| key.3), DATAFLOW_ID.description),
];

#[derive(Clone)]
pub(super) struct DiagnosisScan {
    finding: DiagnosisColumn,
    pub headings: Vec<Heading>,
    build: Arc<Build>,
}

impl DiagnosisScan {
    /// A relation of an episode's key and then `columns`, with the `rows` that its findings give.
    pub fn new<R>(
        finding: DiagnosisColumn,
        columns: &'static [Column<R>],
        rows: fn(ByWorker) -> Vec<R>,
    ) -> Self {
        let build = move |episodes: Vec<(Key, ByWorker)>| {
            let all: Vec<_> = episodes.into_iter().map(|(key, own)| (key, rows(own))).collect();
            let each = all.iter().flat_map(|(key, rows)| rows.iter().map(move |row| (key, row)));
            let (keys, rows): (Vec<_>, Vec<_>) = each.unzip();
            let keys = KEY.iter().map(|column| column.getter.array(&keys));
            keys.chain(columns.iter().map(|column| column.getter.array(&rows))).collect()
        };
        Self {
            finding,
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
        let (scan, ids) = (self.clone(), Arc::new(Ids::named(filters)));
        Arc::new(move |_, _| -> Batches {
            let (scan, projection, ids) = (scan.clone(), projection.clone(), ids.clone());
            let is_wanted = move |id: &str| ids.admit(id);
            let in_memory = in_memory(scan.finding, snapshot.clone(), is_wanted.clone());
            let mut all = in_memory.chain(in_files(scan.finding, &snapshot, is_wanted));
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
    finding: DiagnosisColumn,
    snapshot: Arc<StatementSnapshot>,
    is_wanted: impl Fn(&str) -> bool + Send + 'static,
) -> Diagnosed {
    let horizon = snapshot.ledger.history_horizon();
    let departed = snapshot.history.iter().flat_map(|view| view.not_in_files());
    let departed: Vec<_> = departed.filter(|e| e.ended_at() > Some(horizon)).cloned().collect();
    Box::new((0..snapshot.ledger.len() as usize + departed.len()).filter_map(move |place| {
        let episode: &Episode = match place.checked_sub(departed.len()) {
            Some(slot) => snapshot.ledger.episode(slot as u32),
            None => &departed[place],
        };
        let findings = is_wanted(episode.export_id()).then(|| match finding {
            DiagnosisColumn::Blockers => {
                DiagnosisColumn::of_blockers(snapshot.ledger.blockers(episode))
            }
            DiagnosisColumn::Profile => finding.of(episode),
        })?;
        let key = || {
            (
                episode.run().replica.to_string(),
                episode.run().run,
                episode.export_id().into(),
                episode.dataflow_id(),
            )
        };
        (!findings.is_empty()).then(|| Ok((key(), findings)))
    }))
}

fn in_files(
    finding: DiagnosisColumn,
    snapshot: &StatementSnapshot,
    is_wanted: impl Fn(&str) -> bool + Clone + Send + 'static,
) -> Diagnosed {
    let schema = Dataset::Episodes.schema();
    let names = KEY.iter().map(|column| column.name).chain([finding.column()]);
    let columns: Vec<_> = names.filter_map(|name| schema.index_of(name).ok()).collect();
    let parts = history::parts(Dataset::Episodes, snapshot).cloned().collect();
    let batches = history::read(snapshot, parts, columns);
    Box::new(batches.flat_map(move |batch| -> Diagnosed {
        let (batch, is_wanted) = match batch {
            Ok(batch) => (batch, is_wanted.clone()),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new((0..batch.num_rows()).filter_map(move |row| {
            let text = |at: usize| batch.column(at).as_string_view().value(row);
            let number = |at: usize| batch.column(at).as_primitive::<Int64Type>().value(row) as u64;
            let stored =
                Some(batch.column(4)).filter(|own| own.is_valid(row) && is_wanted(text(2)))?;
            let key = (text(0).into(), number(1), text(2).into(), number(3));
            Some(
                DiagnosisColumn::decode(stored.as_binary::<i32>().value(row)).map(|own| (key, own)),
            )
        }))
    }))
}
