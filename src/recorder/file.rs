//! Appends events to a JSON Lines file from a thread of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use super::Error;
use super::thread::Sink;
use crate::events::write_line;
use crate::ledger::{Event, Input};

/// How many events may wait for a slow disk. Past that they are lost, and `flush` says so.
const BACKLOG: usize = 1 << 20;

enum Job {
    Write(Vec<Event>),
    /// Answered with the latest write error.
    Flush(mpsc::Sender<Option<String>>),
}

#[derive(Default)]
struct Counts {
    waiting: AtomicUsize,
    lost: AtomicUsize,
}

pub(super) struct EventFile {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    counts: Arc<Counts>,
}

impl EventFile {
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let file = open_for_lines(&path).map_err(|error| Error::at(&path, error))?;
        let (jobs, inbox) = mpsc::channel();
        let counts = Arc::new(Counts::default());
        let shared = counts.clone();
        super::spawn("hydralog-file", move || write(file, &inbox, &shared))?;
        Ok(Self { path, jobs, counts })
    }
}

/// Opens the file so that what is appended starts on a line of its own.
fn open_for_lines(path: &std::path::Path) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if file.metadata()?.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

fn write(mut file: File, jobs: &mpsc::Receiver<Job>, counts: &Counts) {
    let mut failure = None;
    for job in jobs {
        let events = match job {
            Job::Write(events) => events,
            Job::Flush(reply) => {
                let _ = reply.send(failure.clone());
                continue;
            }
        };
        let mut text = String::new();
        events.iter().for_each(|event| write_line(event, &mut text));
        let length = file.metadata().map(|metadata| metadata.len());
        if let Err(error) = file.write_all(text.as_bytes()) {
            // Half a line would make the whole file unreadable.
            let _ = length.and_then(|length| file.set_len(length));
            counts.lost.fetch_add(events.len(), Relaxed);
            if failure.replace(error.to_string()).is_none() {
                tracing::error!("cannot write the event file: {error}");
            }
        }
        counts.waiting.fetch_sub(events.len(), Relaxed);
    }
}

impl Sink for EventFile {
    fn take(&self, inputs: &[Input]) {
        let events = inputs.iter().filter_map(|input| match input {
            Input::Event(event) => Some(event),
            _ => None,
        });
        if self.counts.waiting.load(Relaxed) > BACKLOG {
            self.counts.lost.fetch_add(events.count(), Relaxed);
        } else {
            let events: Vec<_> = events.cloned().collect();
            self.counts.waiting.fetch_add(events.len(), Relaxed);
            let _ = self.jobs.send(Job::Write(events));
        }
    }

    fn flush(&self, deadline: Instant) -> Result<(), Error> {
        let (reply, answer) = mpsc::channel();
        let _ = self.jobs.send(Job::Flush(reply));
        let failure = answer
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .map_err(|_| Error::at(&self.path, "the disk did not take every event in time"))?;
        match self.counts.lost.load(Relaxed) {
            0 => Ok(()),
            lost => {
                let cause = failure.as_deref().unwrap_or("the disk was too slow");
                Err(Error::at(&self.path, format!("{lost} events were not written: {cause}")))
            }
        }
    }
}
