//! Puts new expected results into a script, and leaves every other byte as it was.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use super::check::NewLine;
use super::parse::Command;

/// The new body of one command.
#[derive(Debug)]
pub(super) struct Edit {
    old: Vec<Range<usize>>,
    /// Where lines go once the old ones' places are used up.
    end: usize,
    new: Vec<NewLine>,
}

impl Edit {
    pub fn new(command: &Command, new: Vec<NewLine>) -> Self {
        let old: Vec<_> = command.body.iter().map(|line| line.span.clone()).collect();
        Self { end: old.last().map_or(command.end, |last| last.end), old, new }
    }
}

/// `edits` are in the order of their commands.
pub(super) fn apply(text: &str, edits: &[Edit]) -> String {
    let newline = if text.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    let (mut out, mut copied) = (String::new(), 0);
    let write = |out: &mut String, line: &str| {
        out.extend([if out.ends_with('\n') { "" } else { newline }, line, newline]);
    };
    for edit in edits {
        let mut new = edit.new.iter().peekable();
        for (index, span) in edit.old.iter().enumerate() {
            out.push_str(&text[copied..span.start]);
            copied = span.end;
            match new.next_if(|line| !matches!(line, NewLine::Keep(kept) if *kept != index)) {
                Some(NewLine::Keep(_)) => out.push_str(&text[span.clone()]),
                Some(NewLine::Write(line)) => write(&mut out, line),
                None => {}
            }
        }
        out.push_str(&text[copied..edit.end]);
        copied = edit.end;
        for line in new {
            if let NewLine::Write(line) = line {
                write(&mut out, line);
            }
        }
    }
    out.push_str(&text[copied..]);
    if !text.ends_with('\n') && out.ends_with(newline) {
        out.truncate(out.len() - newline.len());
    }
    out
}

/// Replaces the file in one step, so that a failure leaves the old script whole.
pub(super) fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(path.metadata()?.permissions())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
