//! The Parquet files of settled history: naming, writing and reading one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{cast, filter_record_batch, max, min};
use datafusion::arrow::datatypes::{
    DataType, Field, Int64Type, Schema, SchemaRef, TimestampMicrosecondType,
};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::arrow::{ArrowWriter, ProjectionMask};
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use super::HistoryView;
use super::directory::{suffixed, sync_parent};
use crate::Error;
use crate::ledger::Timestamp;
use crate::sql::error::{SqlError, SqlResult, code};
use crate::sql::types::Type;

pub(super) const DAY_MICROS: i64 = 86_400_000_000;
/// A file has this suffix until its checkpoint commits, so that `*.parquet` never matches it early.
pub(super) const PENDING: &str = ".pending";
/// A file has this suffix once it is replaced, while queries may still be reading it.
pub(super) const RETIRED: &str = ".retired";
/// The one column that the files have and the relations do not. Retention counts from it.
const ENDED_AT: &str = "ended_at";

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// One of the two tables of history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Dataset {
    /// Partitioned by the day of `installed_at`.
    Episodes,
    /// Partitioned by the day of `occurred_at`.
    Events,
}

impl Dataset {
    pub(super) fn file_schema(self) -> SchemaRef {
        let mut fields = self.relation_schema().fields().to_vec();
        fields.push(Arc::new(Field::new(ENDED_AT, Type::TimestampTz.arrow(), true)));
        Arc::new(Schema::new(fields))
    }
}

/// One file, as the checkpoint lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub dataset: Dataset,
    /// Days since 1970.
    pub(super) day: i64,
    /// The checkpoint that wrote it.
    pub(super) generation: u64,
    pub(super) number: u32,
    pub rows: u64,
    bytes: u64,
    checksum: u32,
    /// The least and the greatest value of each time column, and of `run` and `dataflow_id`.
    ranges: Vec<(String, i64, i64)>,
    #[serde(skip)]
    verified: Arc<std::sync::OnceLock<()>>,
}

impl Part {
    pub(super) fn path(&self, root: &Path) -> PathBuf {
        let dataset = if self.dataset == Dataset::Episodes { "episodes" } else { "events" };
        let day = Timestamp::from_micros(self.day * DAY_MICROS).to_chrono().date_naive();
        root.join(format!(
            "history/{dataset}/day={day}/{:010}-{}.parquet",
            self.generation, self.number
        ))
    }

    /// The least and the greatest value of a column, if known.
    pub fn range(&self, column: &str) -> Option<(i64, i64)> {
        self.ranges.iter().find(|range| range.0 == column).map(|range| (range.1, range.2))
    }

    /// Whether every episode in the file ended by `horizon`.
    pub fn is_expired(&self, horizon: Timestamp) -> bool {
        self.range(ENDED_AT).is_some_and(|(_, last)| last <= horizon.micros())
    }

    /// Opens the file under whichever name it has by now.
    pub(super) fn open(&self, root: &Path) -> Result<File, Error> {
        let path = self.path(root);
        let opened = ["", PENDING, "", RETIRED]
            .into_iter()
            .map(|suffix| File::open(suffixed(&path, suffix)));
        let mut found = opened
            .filter(|file| !file.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
        let file = found
            .next()
            .ok_or_else(|| Error::at(&path, "missing"))?
            .map_err(|e| Error::at(&path, e))?;
        match file.metadata().map_err(|error| Error::at(&path, error))?.len() {
            bytes if bytes == self.bytes => Ok(file),
            bytes => {
                Err(Error::at(&path, format!("damaged: it has {bytes} bytes, not {}", self.bytes)))
            }
        }
    }

    /// Writes a pending file, durably. Gives none if there are no rows.
    pub(super) fn write(
        root: &Path,
        (dataset, day): (Dataset, i64),
        (generation, number): (u64, u32),
        batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
    ) -> Result<Option<Self>, Error> {
        let (ranges, verified) = Default::default();
        let mut part = Self {
            dataset,
            day,
            generation,
            number,
            rows: 0,
            bytes: 0,
            checksum: 0,
            ranges,
            verified,
        };
        let path = suffixed(&part.path(root), PENDING);
        part.fill(&path, batches).map_err(|error| Error::at(&path, error))?;
        Ok(Some(part).filter(|part| part.rows > 0))
    }

    fn fill(
        &mut self,
        path: &Path,
        batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
    ) -> Result<(), Failure> {
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        let mut writer =
            ArrowWriter::try_new(Vec::new(), self.dataset.file_schema(), Some(properties.build()))?;
        for batch in batches {
            let batch = batch?;
            self.measure(&batch)?;
            writer.write(&batch)?;
        }
        let bytes = writer.into_inner()?;
        (self.bytes, self.checksum) = (bytes.len() as u64, crc32fast::hash(&bytes));
        if self.rows > 0 {
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, bytes)?;
            File::options().append(true).open(path)?.sync_all()?;
            path.ancestors().take(4).try_for_each(sync_parent)?;
        }
        Ok(())
    }

    fn measure(&mut self, batch: &RecordBatch) -> Result<(), Failure> {
        self.rows += batch.num_rows() as u64;
        for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
            if !matches!(field.data_type(), DataType::Timestamp(..) | DataType::Int64) {
                continue;
            }
            let numbers = cast(column, &DataType::Int64)?;
            let numbers = numbers.as_primitive::<Int64Type>();
            let Some((low, high)) = min(numbers).zip(max(numbers)) else { continue };
            match self.ranges.iter_mut().find(|range| range.0 == *field.name()) {
                Some(range) => (range.1, range.2) = (range.1.min(low), range.2.max(high)),
                None => self.ranges.push((field.name().clone(), low, high)),
            }
        }
        Ok(())
    }

    /// Checks the whole file, the first time that it is read: Parquet itself may not notice damage.
    fn verify(&self, mut file: &File) -> Result<(), Failure> {
        if self.verified.get().is_none() {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            if crc32fast::hash(&bytes) != self.checksum {
                return Err("it fails its checksum".into());
            }
            self.verified.get_or_init(|| ());
        }
        Ok(())
    }

    /// Whether the file could hold the episode with this run and dataflow id.
    pub(super) fn may_hold(&self, (_, run, _, dataflow_id): &super::Key) -> bool {
        let within = |column, id: u64| {
            self.range(column).is_none_or(|(low, high)| (low..=high).contains(&(id as i64)))
        };
        within("run", *run) && within("dataflow_id", *dataflow_id)
    }
}

type OwnedKey = (String, u64, String, u64);

impl HistoryView {
    /// The given columns of a file's rows that ended after `horizon` and have not returned.
    pub fn read(
        &self,
        part: &Part,
        projection: &[usize],
        horizon: Timestamp,
    ) -> SqlResult<impl Iterator<Item = SqlResult<RecordBatch>> + Send + use<>> {
        let (path, schema) = (part.path(&self.root), part.dataset.file_schema());
        let damaged = move |error: Failure| {
            SqlError::new(code::DATA_CORRUPTED, format!("{}: damaged: {error}", path.display()))
        };
        let returned = self.returned().into_keys().filter(|key| part.may_hold(key));
        let void: HashSet<OwnedKey> =
            returned.map(|key| (key.0.into(), key.1, key.2.into(), key.3)).collect();
        let horizon = Some(horizon.micros())
            .filter(|at| part.range(ENDED_AT).is_some_and(|(low, _)| low <= *at));
        let keys =
            ["replica", "run", "export_id", "dataflow_id"].into_iter().filter(|_| !void.is_empty());
        let tested =
            keys.chain(horizon.map(|_| ENDED_AT)).filter_map(|name| schema.index_of(name).ok());
        let needed: Vec<_> = projection.iter().copied().chain(tested).collect();
        let file = part
            .open(&self.root)
            .map_err(|error| SqlError::new(code::DATA_CORRUPTED, error.to_string()))?;
        let open = || -> Result<_, Failure> {
            part.verify(&file)?;
            let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
            let mask = ProjectionMask::roots(builder.parquet_schema(), needed);
            Ok(builder.with_projection(mask).with_batch_size(8192).build()?)
        };
        let (reader, output) = (open().map_err(&damaged)?, Arc::new(schema.project(projection)?));
        Ok(reader.map(move |batch| {
            select(&batch.map_err(|e| damaged(e.into()))?, &output, horizon, &void)
                .map_err(&damaged)
        }))
    }
}

fn select(
    batch: &RecordBatch,
    output: &SchemaRef,
    horizon: Option<i64>,
    void: &HashSet<OwnedKey>,
) -> Result<RecordBatch, Failure> {
    let column =
        |name: &str| batch.column_by_name(name).ok_or_else(|| format!("it has no column {name}"));
    let columns = output
        .fields()
        .iter()
        .map(|field| column(field.name()).cloned())
        .collect::<Result<Vec<ArrayRef>, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let selected = RecordBatch::try_new_with_options(output.clone(), columns, &options)?;
    let mut keep = vec![true; batch.num_rows()];
    if let Some(horizon) = horizon {
        let ended = column(ENDED_AT)?.as_primitive::<TimestampMicrosecondType>();
        keep.iter_mut().zip(ended.values()).for_each(|(keep, at)| *keep = *at > horizon);
    }
    if !void.is_empty() {
        let (replicas, ids) =
            (column("replica")?.as_string_view(), column("export_id")?.as_string_view());
        let runs = column("run")?.as_primitive::<Int64Type>();
        let dataflows = column("dataflow_id")?.as_primitive::<Int64Type>();
        for (row, keep) in keep.iter_mut().enumerate() {
            let key = (
                replicas.value(row).into(),
                runs.value(row) as u64,
                ids.value(row).into(),
                dataflows.value(row) as u64,
            );
            *keep &= !void.contains(&key);
        }
    }
    Ok(filter_record_batch(&selected, &BooleanArray::from(keep))?)
}
