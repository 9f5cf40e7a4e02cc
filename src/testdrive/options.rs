//! How to run scripts.

use std::time::Duration;

use crate::client::Target;

/// How to run scripts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The server to drive. With none, each script gets a fresh one of its own, in this process,
    /// which needs the feature `testdrive`.
    pub target: Option<Target>,
    /// Checks syntax alone, and accepts any action.
    pub parse_only: bool,
    /// Replaces expected results that still differ once retries run out.
    pub rewrite: bool,
    /// Names and values for `${arg.NAME}`.
    pub variables: Vec<(String, String)>,
    /// How long a statement may take, retries included. Default: 30 s.
    pub timeout: Duration,
    /// `${testdrive.seed}`, which also drives `random-sleep`. Default: random.
    pub seed: u32,
}

impl Default for Options {
    fn default() -> Self {
        let (timeout, seed) = (Duration::from_secs(30), fastrand::u32(..i32::MAX as u32));
        Self {
            target: None,
            parse_only: false,
            rewrite: false,
            variables: Vec::new(),
            timeout,
            seed,
        }
    }
}
