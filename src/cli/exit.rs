//! How a command ends, and how it speaks on stderr.

use std::io::{ErrorKind, Write};

use hydralog::insight::printable;

/// Why a command did not succeed, which decides the exit code.
#[derive(Debug)]
pub enum Exit {
    /// 1: the query, script or wait failed.
    Failed(String),
    /// 2: wrong usage, or unreadable input.
    Unusable(String),
    /// 0: whoever read stdout has gone.
    PipeClosed,
}

pub type Outcome<T = ()> = Result<T, Exit>;

pub fn unusable(error: impl std::fmt::Display) -> Exit {
    Exit::Unusable(error.to_string())
}

impl From<std::io::Error> for Exit {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == ErrorKind::BrokenPipe {
            Self::PipeClosed
        } else {
            Self::Failed(error.to_string())
        }
    }
}

/// Writes a message to stderr, which may be closed, with its control characters escaped.
pub fn note(message: impl std::fmt::Display) {
    let lines: Vec<_> = message.to_string().lines().map(printable).collect();
    let _ = writeln!(std::io::stderr(), "{}", lines.join("\n"));
}

#[cfg(not(feature = "cli"))]
pub fn remote_only() -> Exit {
    unusable(
        "this build only asks a running server, with --url, or reads --events for `why` and \
         `timeline`; the feature `cli` builds the rest",
    )
}
