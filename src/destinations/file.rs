//! Appends events to a JSON Lines file from a thread of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::changing_facts::ChangingFacts;
use crate::events::{AliveLine, SideFile, Unwritable, write_line, write_observation};
use crate::ledger::{Input, Origin, RunId, Stage};
use crate::recorder::{Builder, Clock, Destination, Error, Hydralog};
use crate::sync::lock;

/// How many events may wait for a slow disk. Past that they are lost, and `flush` says so.
const BACKLOG: usize = 1 << 20;
/// How often the file beside the events says that their writer is alive.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);

enum Job {
    Write(Vec<Input>),
    Begin(Arc<RunId>),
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
        let changing = place
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_file())
            .then(|| ChangingFacts::new(&place));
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
        AliveLine::clear(path);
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
    alive: Vec<AliveLine>,
    /// `None` for a pipe or a device, beside which nothing is kept.
    changing: Option<ChangingFacts>,
}

impl Writer {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        let mut last_sign = Instant::now();
        loop {
            match jobs.recv_timeout(SIGN_OF_LIFE.saturating_sub(last_sign.elapsed())) {
                Ok(Job::Write(events)) => self.write(&events),
                Ok(Job::Begin(run)) => self.begin(run),
                Ok(Job::End(run)) => self.end(|other| *other == *run),
                Ok(Job::Flush(reply)) => {
                    self.store_changing_facts();
                    let _ = reply.send(self.failure.clone());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
            if last_sign.elapsed() >= SIGN_OF_LIFE {
                last_sign = Instant::now();
                self.store_changing_facts();
                for line in &mut self.alive {
                    let _ = line.update(self.clock.now(), false);
                }
            }
        }
    }

    fn store_changing_facts(&mut self) {
        if let Some(changing) = &mut self.changing {
            changing.store();
        }
    }

    fn begin(&mut self, run: Arc<RunId>) {
        self.end(|other| other.replica == run.replica && other.run < run.run);
        let is_file = self.path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        if is_file && self.alive.iter().all(|line| line.run != run) {
            self.alive.extend(AliveLine::add(&self.path, run, self.clock.now()));
        }
    }

    fn end(&mut self, has_ended: impl Fn(&RunId) -> bool) {
        for line in self.alive.extract_if(.., |line| has_ended(&line.run)) {
            let _ = line.close(self.clock.now());
        }
    }

    fn write(&mut self, events: &[Input]) {
        let (mut text, mut unwritable) = (String::new(), lock(&self.counts.unwritable));
        for input in events {
            match input {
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
        let length = self.file.metadata().map(|metadata| metadata.len());
        if let Err(error) = self.file.write_all(text.as_bytes()) {
            // Half a line would take the next one with it.
            let _ = length.and_then(|length| self.file.set_len(length));
            self.counts.lost.fetch_add(events.len(), Relaxed);
            if self.failure.replace(error.to_string()).is_none() {
                tracing::error!("cannot write the event file: {error}");
            }
        }
        self.counts.waiting.fetch_sub(events.iter().map(weight).sum(), Relaxed);
    }
}

/// How many events an input counts as in the backlog; none if it has no line.
fn weight(input: &Input) -> usize {
    match input {
        Input::Event(_) | Input::Worker(_) => 1,
        Input::Observe(observed) => 1 + observed.observation.operators.as_ref().map_or(0, Vec::len),
        _ => 0,
    }
}

impl Destination for EventFile {
    fn attach(&self, run: &Arc<RunId>, _worker_id: u32, _workers: u32) {
        let _ = self.jobs.send(Job::Begin(run.clone()));
    }

    fn take(&self, inputs: &[Input]) {
        let events = inputs.iter().filter(|input| weight(input) > 0);
        if self.counts.waiting.load(Relaxed) > BACKLOG {
            self.counts.lost.fetch_add(events.count(), Relaxed);
        } else {
            let events: Vec<_> = events.cloned().collect();
            self.counts.waiting.fetch_add(events.iter().map(weight).sum(), Relaxed);
            let _ = self.jobs.send(Job::Write(events));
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
