//! Keeps a ledger, and the episodes that leave it, in a data directory.
//!
//! Every input goes to a journal. A checkpoint saves the ledger, moves the episodes that have
//! left it into Parquet files, and starts a new journal; renaming the checkpoint commits all
//! three. An episode is thus always in exactly one place. `docs/storage.md` has the formats.
//!
//! ```text
//! ledger's thread ─► journal ─► writer ─► store ─► merge, checkpoint, tidy ─► disk
//!                       └─► view ─► queries, answers
//! ```

mod answers;
mod checkpoint;
mod dataset;
mod diagnosis_columns;
mod directory;
mod disk;
mod format;
mod in_progress;
mod journal;
mod key_columns;
mod merge;
mod parquet;
mod part;
mod recover;
mod remembered;
mod repair;
mod run_index;
mod store;
#[cfg(test)]
pub(crate) mod tests;
mod tidy;
mod view;
mod writer;

pub(crate) use self::dataset::Dataset;
pub(crate) use self::diagnosis_columns::DiagnosisColumn;
pub(crate) use self::journal::History;
pub(crate) use self::key_columns::KeyColumns;
pub(crate) use self::part::Part;
pub(crate) use self::view::HistoryView;
