//! The questions that a host can put to its own ledger, with no SQL.

use super::thread::LedgerThread;
use super::{Error, Hydralog};
use crate::insight::history::Answer;
use crate::insight::records::Records;
use crate::insight::{Why, printable_lines};

impl Hydralog {
    /// The text that `hydralog why` prints: what holds back the export in most trouble, or where
    /// its time went. It is for a test, a log or an admin route, and has no control characters but
    /// the newline after each line.
    ///
    /// It fails with [`Error::NoLedger`] if this process [keeps no
    /// ledger](crate::Builder::keep_ledger).
    ///
    /// ```
    /// let hydralog = hydralog::Hydralog::start()?;
    /// let mut export = hydralog.recorder(0, 1).install("orders", 0);
    /// export.hydrated();
    /// assert!(hydralog.why()?.starts_with("orders is ready"));
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub fn why(&self) -> Result<String, Error> {
        let question = Why::default();
        let lines = self.explain(&question)?.unwrap_or_else(|| vec![question.nothing_recorded()]);
        Ok(printable_lines(&lines))
    }

    /// As [`Self::why`], for a chosen export or replica. The lines hold users' text as it was given.
    /// `None` if there is no such export.
    pub fn explain(&self, question: &Why) -> Result<Option<Vec<String>>, Error> {
        self.wait_for_places();
        self.answer(|records| question.lines(records))
    }

    /// Works out an answer on the calling thread, from every event recorded before this call.
    pub(crate) fn answer<T>(&self, work: impl FnOnce(&Records) -> Answer<T>) -> Result<T, Error> {
        let take = |thread: &mut LedgerThread| thread.keeps_ledger.then(|| thread.moment());
        let moment = self.ask(take)?.ok_or(Error::NoLedger)?;
        work(&moment.records()).map_err(|error| Error::Storage(error.to_string()))
    }
}
