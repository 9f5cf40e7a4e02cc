//! Reads event files, with what they show of how their writers ended.

use std::path::Path;

use super::alive::{Writer, writers};
use super::parse::parse_with;
use super::record::Reader;
use super::torn::blank_torn_lines;
use super::{FileError, decode, side_files};
use crate::ledger::{Event, Input};

/// The events of one or more files, to [replay](super::Replay::play) together.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recording {
    /// Every event, in the order read.
    pub events: Vec<Event>,
    /// The file and the number of each line that a kill cut short, and that was left out.
    pub torn_lines: Vec<(String, usize)>,
    pub(super) writers: Vec<Writer>,
    pub(super) observations: Vec<Input>,
}

impl Recording {
    /// Adds a JSON Lines, CSV or TSV file, with what its host keeps beside it. If it cannot be read, nothing is added.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Result<(), FileError> {
        let (name, earlier) = (path.as_ref().display().to_string(), writers(path.as_ref()));
        let bytes =
            std::fs::read(&path).map_err(|error| FileError::Io { path: name.clone(), error })?;
        self.add_bytes(&name, bytes)?;
        // A writer may have exited, or begun, while the file was read.
        let is_earlier = |later: &Writer| earlier.iter().any(|writer| writer.run == later.run);
        self.writers.extend(writers(path.as_ref()).into_iter().filter(|later| !is_earlier(later)));
        self.writers.extend(earlier);
        // These are only evidence, so one that cannot be read says nothing.
        for mut bytes in side_files::files_of_facts(path.as_ref()).flat_map(std::fs::read) {
            // Its writer may be in the middle of a line.
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
            let _ = self.add_bytes(&name, bytes);
        }
        Ok(())
    }

    /// Adds the contents of such a file. Errors call it `name`.
    pub fn add_bytes(&mut self, name: &str, mut bytes: Vec<u8>) -> Result<(), FileError> {
        let read = |bytes: &[u8]| {
            let mut reader = Reader::default();
            parse_with(&decode(bytes)?, &mut reader).map(|events| (events, reader.observations))
        };
        let (mut events, mut torn) = (read(&bytes), Vec::new());
        if events.is_err() {
            torn = blank_torn_lines(&mut bytes);
        }
        if !torn.is_empty() {
            events = read(&bytes);
        }
        let (events, observations) =
            events.map_err(|error| FileError::Line { path: name.into(), error })?;
        self.events.extend(events);
        self.observations.extend(observations.into_iter().map(|(_, input)| input));
        self.torn_lines.extend(torn.into_iter().map(|line| (name.to_owned(), line)));
        Ok(())
    }
}
