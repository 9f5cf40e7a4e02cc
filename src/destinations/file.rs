//! Appends events to a JSON Lines file from a thread of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::changing_facts::ChangingFacts;
use crate::events::{SideFile, SignOfLife, Unwritable, write_line, write_observation};
use crate::ledger::{Input, News, Note, Origin, RunId, Stage};
use crate::recorder::{Builder, Clock, Destination, Error, Hydralog};
use crate::sync::lock;

/// How many events may wait for a slow disk. Past that they are lost, and `flush` says so.
const BACKLOG: usize = 1 << 20;
/// How often the folder beside the events says that their writer is alive.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);

enum Job {
    Write(Vec<Input>),
    End(Arc<RunId>),
    /// Answered with the latest write error.
    Flush(mpsc::Sender<Option<String>>),
}

#[derive(Default)]
struct Counts {
    waiting: AtomicUsize,
    lost: AtomicUsize,
    unwritable: Mutex<Unwritable>,
}

impl Builder {
    /// Also appends the host's events to a JSON Lines file, from a background thread.
    pub fn event_file(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.event_file = Some(Box::new(move |clock| Ok(Arc::new(EventFile::open(path, clock)?))));
        self
    }
}

impl Hydralog {
    /// Appends events to a JSON Lines file instead, for `hydralog query --events` to read.
    pub fn to_file(path: impl Into<PathBuf>) -> Result<Self, Error> {
        Self::builder().event_file(path).keep_ledger(false).start()
    }
}

struct EventFile {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    counts: Arc<Counts>,
}

impl EventFile {
    fn open(path: PathBuf, clock: Clock) -> Result<Self, Error> {
        let file = open_for_lines(&path).map_err(|error| Error::at(&path, error))?;
        let (jobs, inbox) = mpsc::channel();
        let counts = Arc::new(Counts::default());
        let (failure, alive) = Default::default();
        // The host may change its directory later.
        let place = std::path::absolute(&path).map_err(|error| Error::at(&path, error))?;
        let changing = place.is_file().then(|| ChangingFacts::new(&place));
        let writer =
            Writer { path: place, file, clock, counts: counts.clone(), failure, alive, changing };
        crate::recorder::spawn("hydralog-file", move || writer.run(&inbox))?;
        Ok(Self { path, jobs, counts })
    }
}

/// Opens the file so that what is appended starts on a line of its own.
fn open_for_lines(path: &Path) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if file.metadata()?.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    } else {
        SignOfLife::clear(path);
        SideFile::clear(path);
    }
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

struct Writer {
    path: PathBuf,
    file: File,
    clock: Clock,
    counts: Arc<Counts>,
    failure: Option<String>,
    /// Failing to keep one of these loses no event, and is passed over.
    alive: Vec<SignOfLife>,
    /// `None` for a pipe or a device, beside which nothing is kept.
    changing: Option<ChangingFacts>,
}

impl Writer {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        let mut last_sign = Instant::now();
        loop {
            match jobs.recv_timeout(SIGN_OF_LIFE.saturating_sub(last_sign.elapsed())) {
                Ok(Job::Write(events)) => self.write(&events),
                Ok(Job::End(run)) => self.end(|other| *other == *run),
                Ok(Job::Flush(reply)) => {
                    self.tidy();
                    let _ = reply.send(self.failure.clone());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
            if last_sign.elapsed() >= SIGN_OF_LIFE {
                last_sign = Instant::now();
                self.tidy();
                self.give_signs_of_life();
            }
        }
    }

    fn tidy(&mut self) {
        if let Some(changing) = &mut self.changing {
            changing.tidy();
        }
    }

    fn give_signs_of_life(&mut self) {
        for sign in self.alive.iter_mut().filter(|_| self.changing.is_some()) {
            let _ = sign.update(self.clock.now());
        }
    }

    /// The sign of life comes before the line, or a reader would take the run for killed.
    fn begin(&mut self, Note { run, process, .. }: &Note) {
        self.alive.push(SignOfLife::new(&self.path, run.clone(), *process));
        self.give_signs_of_life();
    }

    fn end(&mut self, has_ended: impl Fn(&RunId) -> bool) {
        for sign in Vec::from_iter(self.alive.extract_if(.., |sign| has_ended(&sign.run))) {
            let (run, at, mut line) = (sign.run.clone(), Some(self.clock.now()), String::new());
            let note = Note { run, process: sign.process, at, news: News::Exited };
            write_observation(&Input::Note(Box::new(note)), &mut line);
            self.append(&line, 1);
            sign.remove();
        }
    }

    fn write(&mut self, events: &[Input]) {
        let (mut text, counts) = (String::new(), self.counts.clone());
        let mut unwritable = lock(&counts.unwritable);
        for input in events {
            match input {
                Input::Note(note) => {
                    write_observation(input, &mut text);
                    if matches!(note.news, News::Began(_)) {
                        self.begin(note);
                    }
                }
                Input::Event(event) => {
                    if let Some(changing) = &mut self.changing
                        && event.stage == Stage::Dropped
                    {
                        changing.note_dropped(event, &mut text);
                    }
                    if let Some(event) = unwritable.fit(event) {
                        write_line(&event, &mut text);
                    }
                }
                Input::Observe(observed) if observed.origin == Origin::Changing => {
                    if let Some(changing) = &mut self.changing {
                        changing.add(observed);
                    }
                }
                other => write_observation(other, &mut text),
            }
        }
        drop(unwritable);
        // These go first: an export that hydrates far behind the clock must not read as ready.
        if let Some(changing) = &mut self.changing {
            changing.store();
        }
        self.append(&text, events.len());
        for input in events {
            if let Input::Note(note) = input
                && matches!(note.news, News::Began(_))
            {
                self.end(|other| other.replica == note.run.replica && other.run < note.run.run);
            }
        }
        self.counts.waiting.fetch_sub(events.iter().map(weight).sum(), Relaxed);
    }

    /// `text` has `lines` lines.
    fn append(&mut self, text: &str, lines: usize) {
        let length = self.file.metadata().map(|metadata| metadata.len());
        if let Err(error) = self.file.write_all(text.as_bytes()) {
            // Half a line would take the next one with it.
            let _ = length.and_then(|length| self.file.set_len(length));
            self.counts.lost.fetch_add(lines, Relaxed);
            if self.failure.replace(error.to_string()).is_none() {
                tracing::error!("cannot write the event file: {error}");
            }
        }
    }
}

/// How many events an input counts as in the backlog; none if it has no line.
fn weight(input: &Input) -> usize {
    match input {
        Input::Event(_) | Input::Worker(_) | Input::Note(_) => 1,
        Input::Observe(observed) => 1 + observed.observation.heap_bytes() / size_of::<Input>(),
        _ => 0,
    }
}

impl Destination for EventFile {
    fn take(&self, inputs: &[Input]) {
        let events = inputs.iter().filter(|input| weight(input) > 0);
        let has_room = self.counts.waiting.load(Relaxed) <= BACKLOG;
        // Notes are few, and without them a killed run would read as live.
        let (taken, lost): (Vec<_>, Vec<_>) =
            events.partition(|input| has_room || matches!(input, Input::Note(_)));
        self.counts.lost.fetch_add(lost.len(), Relaxed);
        if !taken.is_empty() {
            self.counts.waiting.fetch_add(taken.iter().copied().map(weight).sum(), Relaxed);
            let _ = self.jobs.send(Job::Write(taken.into_iter().cloned().collect()));
        }
        for input in inputs {
            if let Input::Retire(run) = input {
                let _ = self.jobs.send(Job::End(run.clone()));
            }
        }
    }

    fn flush(&self, deadline: Instant) -> Result<(), Error> {
        let (reply, answer) = mpsc::channel();
        let _ = self.jobs.send(Job::Flush(reply));
        let failure = answer
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .map_err(|_| Error::at(&self.path, "the disk did not take every event in time"))?;
        match self.counts.lost.load(Relaxed) {
            0 => lock(&self.counts.unwritable)
                .complaint()
                .map_or(Ok(()), |why| Err(Error::at(&self.path, why))),
            lost => {
                let cause = failure.as_deref().unwrap_or("the disk was too slow");
                Err(Error::at(&self.path, format!("{lost} events were not written: {cause}")))
            }
        }
    }
}
