//! Writes a part's file, and reads its columns by name.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{
    ArrowWriter, ProjectionMask, add_encoded_arrow_schema_to_metadata,
};
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::directory::WAY_BACK;
use super::disk::Disk;
use super::part::{Aside, Part};
use crate::columns::layout::BATCH_ROWS;

const DIAGNOSIS_PAGE_BYTES: usize = 128 << 10;

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// `schema`, with the types that `change` gives in place of their own.
fn retyped(schema: &Schema, change: impl Fn(&Field) -> Option<DataType>) -> Schema {
    let field = |field: &Arc<Field>| match change(field) {
        Some(ty) => Field::clone(field).with_data_type(ty),
        None => Field::clone(field),
    };
    Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>())
}

/// Passes bytes on, and sums them.
struct Checksummed<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.update(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Part {
    /// Writes the file under its pending name, syncs its contents, and notes what it holds.
    pub(super) fn write(
        &mut self,
        disk: &Disk,
        root: &Path,
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
    ) -> Result<(), Failure> {
        let compression = Compression::ZSTD(ZstdLevel::default());
        let mut properties = WriterProperties::builder().set_compression(compression);
        // A page is read whole, and so is a dictionary, for the sake of any row in it.
        for field in schema.fields().iter().filter(|field| *field.data_type() == DataType::Binary) {
            let column = || field.name().as_str().into();
            properties = properties
                .set_column_dictionary_enabled(column(), false)
                .set_column_statistics_enabled(column(), EnabledStatistics::None)
                .set_column_data_page_size_limit(column(), DIAGNOSIS_PAGE_BYTES);
        }
        let mut properties = properties.build();
        // Parquet stores both kinds of string alike, but pyarrow cannot filter or sort a view.
        let is_view = |field: &Field| *field.data_type() == DataType::Utf8View;
        let declared = retyped(&schema, |field| is_view(field).then_some(DataType::Utf8));
        add_encoded_arrow_schema_to_metadata(&declared, &mut properties);
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        self.path(root).parent().map(|day| disk.make_folder(day)).transpose()?;
        let file =
            Checksummed(disk.open(&self.aside(root, Aside::Pending), 0)?, Default::default());
        let mut writer = ArrowWriter::try_new_with_options(file, schema, options)?;
        for batch in batches {
            let batch = batch?;
            self.measure(&batch)?;
            writer.write(&batch)?;
        }
        let Checksummed(file, checksum) = writer.into_inner()?;
        (self.bytes, self.checksum) = (file.length(), checksum.finalize());
        Ok(file.sync()?)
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
    pub(super) fn verify(&self, file: &File) -> Result<(), Failure> {
        if self.learned.verified.get().is_none() {
            let mut summed = Checksummed(io::sink(), Default::default());
            io::copy(&mut BufReader::with_capacity(1 << 16, file), &mut summed)?;
            if summed.1.finalize() != self.checksum {
                return Err(format!("it fails its checksum{WAY_BACK}").into());
            }
            self.learned.verified.get_or_init(|| ());
        }
        Ok(())
    }

    /// The columns of `wanted` in the part's `file`, wherever they are in it. One that it lacks is
    /// NULL. `rows` are all of them, unless given.
    pub(super) fn read(
        &self,
        file: File,
        wanted: SchemaRef,
        rows: Option<Vec<Range<usize>>>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Failure>> + Send + use<>, Failure> {
        self.verify(&file)?;
        let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        let wanted_type =
            |field: &Field| Some(wanted.field_with_name(field.name()).ok()?.data_type().clone());
        let schema = Arc::new(retyped(stored.schema(), wanted_type));
        let places = wanted.fields().iter().filter_map(|field| schema.index_of(field.name()).ok());
        let mask = ProjectionMask::roots(stored.parquet_schema(), places);
        let options = ArrowReaderOptions::new().with_schema(schema);
        let metadata = ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?;
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
        if let Some(rows) = rows {
            let chosen =
                RowSelection::from_consecutive_ranges(rows.into_iter(), self.rows as usize);
            reader = reader.with_row_selection(chosen);
        }
        Ok(reader.with_projection(mask).with_batch_size(BATCH_ROWS).build()?.map(move |batch| {
            let batch = batch?;
            let column = |field: &Arc<Field>| match batch.column_by_name(field.name()) {
                Some(column) => column.clone(),
                None => new_null_array(field.data_type(), batch.num_rows()),
            };
            let columns = wanted.fields().iter().map(column).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(wanted.clone(), columns, &options)?)
        }))
    }
}
