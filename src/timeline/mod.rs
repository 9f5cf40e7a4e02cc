//! A Gantt chart of episodes: as a live page, as one HTML file, or as a trace for Perfetto.
//!
//! [`Hydralog::timeline`] reads one from this process's ledger, and `Client::timeline` from a server.
//!
//! ```
//! let hydralog = hydralog::Hydralog::start()?;
//! let _export = hydralog.recorder(0, 1).install("orders", 0);
//! let page = hydralog.timeline(&hydralog::timeline::Filter::default())?.to_html();
//! assert!(page.contains("orders has been waiting to start"));
//! # Ok::<(), hydralog::Error>(())
//! ```

mod html;
mod trace;

#[cfg(feature = "server")]
pub(crate) use self::html::live_page;
pub use crate::insight::page::{Filter, Sort, Timeline};
use crate::{Error, Hydralog};

impl Hydralog {
    /// The episodes that `filter` chooses, each explained.
    pub fn timeline(&self, filter: &Filter) -> Result<Timeline, Error> {
        self.wait_for_places();
        self.answer(|records| Timeline::explained(records, filter))
    }
}
