//! Says where a script failed, with the command and what differed.

use std::fmt;
use std::path::{Path, PathBuf};

/// A failure before it is tied to a file.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    /// The byte in the script that it points at.
    pub at: usize,
    pub message: String,
    /// The script or its arguments are wrong, as opposed to the server's answers.
    pub is_unreadable: bool,
}

impl Fault {
    pub fn syntax(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into(), is_unreadable: true }
    }

    pub fn run(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into(), is_unreadable: false }
    }

    pub fn locate(self, path: &Path, text: &str) -> Failure {
        let at = text.floor_char_boundary(self.at);
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let mut lines = text[start..].trim_start_matches('\u{feff}').lines();
        let excerpt = lines
            .next()
            .into_iter()
            .chain(lines.take_while(|line| line.starts_with("  ") && !line.trim().is_empty()));
        Failure {
            path: path.into(),
            line: text[..at].matches('\n').count() + 1,
            column: text[start..at].trim_start_matches('\u{feff}').chars().count() + 1,
            excerpt: excerpt.take(40).map(|line| format!("{:.400}", line.trim_end())).collect(),
            message: self.message,
            is_unreadable: self.is_unreadable,
        }
    }
}

/// Why a script failed. It prints as `file:line:column`, the command, and the difference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The script.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// The column, in characters from 1.
    pub column: usize,
    /// One line that says what happened, then any difference or hint.
    pub message: String,
    /// Whether the script could not be read at all, so that nothing ran.
    pub is_unreadable: bool,
    excerpt: Vec<String>,
}

impl Failure {
    pub(super) fn of_file(path: &Path, message: String) -> Self {
        Fault::syntax(0, message).locate(path, "")
    }

    /// `file:line:column: what happened`.
    pub fn headline(&self) -> String {
        format!(
            "{}:{}:{}: {}",
            self.path.display(),
            self.line,
            self.column,
            self.message.lines().next().unwrap_or_default()
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        for (offset, line) in self.excerpt.iter().enumerate() {
            write!(f, "\n{:>5} | {line}", self.line + offset)?;
            if offset == 0 && self.column > 1 {
                write!(f, "\n      | {:>width$}", '^', width = self.column.min(400))?;
            }
        }
        self.message.lines().skip(1).try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl std::error::Error for Failure {}
