//! What became of a script.

use std::path::PathBuf;
use std::time::Duration;

use super::Failure;

/// What became of one script.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The script.
    pub path: PathBuf,
    /// How long it ran.
    pub elapsed: Duration,
    /// Its first failure, if any.
    pub failure: Option<Failure>,
    /// Its new text, if [`Options::rewrite`] changed it.
    pub rewritten: Option<String>,
}
