//! The reports that judge, and do not only list. The views of the same names project them.

mod critical_path;
mod memory;
mod regressions;
mod stuck;

pub(crate) use self::critical_path::{Link, critical_path};
pub(crate) use self::memory::{Holder, memory};
pub(crate) use self::regressions::{Regression, regressions};
pub(crate) use self::stuck::{Stuck, stuck};
