//! The latest observations of live exports, and signs of life of their runs, in files that stay small.
//!
//! They change too often for the journal. But a ledger in a host dies with it, before it can store
//! how its episodes ended, and a reader of the directory must not take a lagging export for ready.
//!
//! A file begins with all of them. What has changed is appended once a second, with no `fsync`, until
//! that outgrows the beginning and the file is replaced. So the cost follows the changes.
//!
//! Activity and samples are large, and decide nothing. So they have a file of their own, which is
//! written at a bounded rate. Only the export that holds most of a process has its activity in both.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::directory::WAY_BACK;
use super::disk::Disk;
use super::format::frames::Frames;
use super::format::{inputs, v2};
use crate::Error;
use crate::ledger::{Changes, Episode, EpisodeKey, Facts, Input, Ledger, Observed, Timestamp};
use crate::sync::lock;

/// The least time between two writes of a file. Where one takes long to put together, it is 10 times
/// that.
const INTERVAL: Duration = Duration::from_secs(1);
/// The same for a write of heartbeats alone. A restart excuses silence, so they only date a death.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// What the file of usage may take of the disk, on average.
const USAGE_BYTES_PER_SECOND: f64 = 20_000.0;
/// A file is replaced when it has this many bytes more than three times its beginning.
const SLACK_BYTES: u64 = 1 << 20;
/// With more changes than this waiting for a slow disk, the file is replaced instead.
const WAITING_CHANGES: usize = 1 << 18;
/// The date of a frame that has all silent workers, and nothing else. The first ends the beginning.
const SILENCES: Timestamp = Timestamp::MAX;

/// That of usage comes first, since the other is never older.
pub(super) fn paths(root: &Path) -> [PathBuf; 2] {
    ["usage", "observations"].map(|name| root.join(name))
}

fn bulky() -> Facts {
    Facts::USAGE & !Facts::PROCESSES
}

fn decisive(episode: &Episode) -> Facts {
    match episode.processes().next() {
        Some(_) => !bulky() | Facts::ACTIVITY,
        None => !bulky(),
    }
}

/// What the ledger's thread has for the writer's. A slow disk only makes the writes fewer.
#[derive(Debug, Default)]
pub(super) struct InProgress {
    usage: Mutex<State>,
    observations: Mutex<State>,
}

/// One file.
#[derive(Debug, Default)]
struct State {
    changes: Changes,
    /// By when to write the signs of life, if any has come.
    signs_due: Option<Instant>,
    /// As the file has them.
    silences: Vec<Input>,
    due: Option<Instant>,
    unwritten: Option<Version>,
    /// Unless this is set, the file is replaced next.
    may_append: bool,
    /// The size of the file's beginning, and of all of it.
    first_bytes: u64,
    bytes: u64,
}

/// One write.
#[derive(Debug)]
struct Version {
    is_whole: bool,
    inputs: Vec<Input>,
    /// `None` if they have not changed.
    silences: Option<Vec<Input>>,
}

/// Which of the two files.
#[derive(Clone, Copy)]
enum Content {
    Usage,
    /// With the signs of life, and the silent workers.
    Observations,
}

impl State {
    /// Makes the next version, if it is due and there is something to write.
    fn update(&mut self, ledger: &Ledger, content: Content) {
        if self.changes.count() > WAITING_CHANGES {
            self.changes.forget();
            self.may_append = false;
        }
        let began = Instant::now();
        // A whole version takes the place of one that waits. Changes must follow it.
        let must_wait = self.unwritten.is_some() && self.may_append;
        if must_wait || self.due.is_some_and(|due| began < due) {
            return;
        }
        let version = match self.may_append {
            true => self.changes_since_last(ledger, content, began),
            false => self.whole(ledger, content),
        };
        if !version.inputs.is_empty() || version.silences.is_some() {
            (self.unwritten, self.may_append) = (Some(version), true);
        }
        self.due = Some(began + INTERVAL.max(10 * began.elapsed()));
    }

    fn whole(&mut self, ledger: &Ledger, content: Content) -> Version {
        let mut inputs = self.changes.take_all(ledger, content.facts());
        if let Content::Observations = content {
            inputs.extend(ledger.live_signs(ledger.state.now));
            (self.signs_due, self.silences) = (None, ledger.live_silences());
        }
        Version { is_whole: true, inputs, silences: Some(self.silences.clone()) }
    }

    fn changes_since_last(&mut self, ledger: &Ledger, content: Content, now: Instant) -> Version {
        let mut inputs = self.changes.take(ledger, content.facts());
        let mut silences = None;
        if let Content::Observations = content {
            // Signs go along with any other change, before they are due.
            if self.signs_due.take_if(|due| *due <= now || !inputs.is_empty()).is_some() {
                inputs.extend(ledger.live_signs(ledger.state.now));
            }
            let present = ledger.live_silences();
            if present != self.silences {
                self.silences.clone_from(&present);
                silences = Some(present);
            }
        }
        Version { is_whole: false, inputs, silences }
    }
}

impl Content {
    /// Which facts of an episode the file has.
    fn facts(self) -> fn(&Episode) -> Facts {
        match self {
            Self::Usage => |_| bulky(),
            Self::Observations => decisive,
        }
    }
}

/// Writes the version that waits, if one does, and returns its size.
fn write(state: &Mutex<State>, disk: &Disk, path: &Path) -> io::Result<u64> {
    let Some(version) = lock(state).unwritten.take() else { return Ok(0) };
    let written = version.write(disk, path);
    let mut state = lock(state);
    match written {
        Ok(bytes) if version.is_whole => (state.first_bytes, state.bytes) = (bytes, bytes),
        Ok(bytes) => state.bytes += bytes,
        // What was put together meanwhile would lack this one.
        Err(_) => (state.unwritten, state.may_append) = (None, false),
    }
    state.may_append &= state.bytes < 3 * state.first_bytes + SLACK_BYTES;
    // Somebody has deleted the file, and the next version will make it again.
    let is_deleted =
        |error: &io::Error| !version.is_whole && error.kind() == io::ErrorKind::NotFound;
    written.or_else(|error| if is_deleted(&error) { Ok(0) } else { Err(error) })
}

impl Version {
    fn write(&self, disk: &Disk, path: &Path) -> io::Result<u64> {
        let mut bytes = Vec::new();
        for some in self.inputs.chunks(256) {
            inputs::write(Timestamp::MIN, some, &mut bytes)?;
        }
        if let Some(silences) = &self.silences {
            inputs::write(SILENCES, silences, &mut bytes)?;
        }
        if self.is_whole {
            return disk.replace(path, |file| file.write_all(&bytes));
        }
        disk.append(path, &bytes).map(|()| bytes.len() as u64)
    }
}

impl InProgress {
    /// Notes the observations among `inputs`.
    pub fn note(&self, inputs: &[Input]) {
        for input in inputs {
            match input {
                Input::Observe(observed) => self.note_observation(observed),
                // Every time in the files has moved.
                Input::ClockSet(_) => self.start_over(),
                _ => {}
            }
        }
    }

    fn note_observation(&self, observed: &Observed) {
        let present = observed.observation.present();
        if present.overlaps(bulky()) {
            lock(&self.usage).changes.note(observed, present);
        }
        // With its processes, an export may have become the one that holds most.
        let activity =
            if present.overlaps(Facts::PROCESSES) { Facts::ACTIVITY } else { Facts::NONE };
        lock(&self.observations).changes.note(observed, present | activity);
    }

    /// Notes that a sender has shown that it is alive.
    pub fn note_heartbeat(&self) {
        lock(&self.observations).signs_due.get_or_insert(Instant::now() + HEARTBEAT_INTERVAL);
    }

    /// Notes that this process is alive. Nothing else would date its death.
    pub fn note_alive(&self) {
        lock(&self.observations).signs_due = Some(Instant::now());
    }

    /// Puts together what is due.
    pub fn update(&self, ledger: &Ledger) {
        lock(&self.usage).update(ledger, Content::Usage);
        lock(&self.observations).update(ledger, Content::Observations);
    }

    /// Has the next [`Self::update`] replace both files, however recent they are.
    pub fn start_over(&self) {
        for state in [&self.usage, &self.observations] {
            let mut state = lock(state);
            (state.due, state.may_append) = (None, false);
        }
    }

    pub fn write(&self, disk: &Disk, root: &Path) -> io::Result<()> {
        let [usage, observations] = paths(root);
        write(&self.observations, disk, &observations)?;
        let bytes = write(&self.usage, disk, &usage)?;
        if bytes > 0 {
            let rest = Duration::from_secs_f64(bytes as f64 / USAGE_BYTES_PER_SECOND);
            let mut state = lock(&self.usage);
            state.due = state.due.max(Some(Instant::now() + rest));
        }
        Ok(())
    }
}

/// Adds the files' observations to a ledger that has been recovered.
pub(super) fn restore(root: &Path, ledger: &mut Ledger) -> Result<(), Error> {
    let [usage, observations] = paths(root);
    let mut decisive = read(&observations)?;
    for input in &mut decisive {
        // It is from a time when the export held most, and the other file's may be later.
        if let Input::Observe(observed) = input
            && observed.observation.processes.as_ref().is_some_and(Vec::is_empty)
        {
            observed.observation.activity = None;
        }
    }
    for input in read(&usage)?.iter().chain(&decisive) {
        ledger.restore_live(input);
    }
    Ok(())
}

/// What a file comes to, with each worker's observations merged into one.
fn read(path: &Path) -> Result<Vec<Input>, Error> {
    let Some(mut frames) = Frames::open(path)? else { return Ok(Vec::new()) };
    let mut merged = HashMap::<(EpisodeKey, u32), Box<Observed>>::default();
    let (mut signs, mut silences) = (Vec::new(), None);
    loop {
        let frame = frames.next(|body| {
            let v2::Turn { now, inputs } = minicbor::decode(body)?;
            Ok((now, inputs.into_iter().map(inputs::restore).collect::<Result<Vec<_>, _>>()?))
        });
        let inputs = match frame {
            Ok(Some((date, inputs))) if date == SILENCES.micros() => {
                silences = Some(inputs);
                continue;
            }
            Ok(Some((_, inputs))) => inputs,
            Err(error) if !frames.is_damaged => return Err(error),
            Err(error) if silences.is_none() => {
                return Err(Error::Storage(format!("{error}{WAY_BACK}")));
            }
            // What was appended was never synced, so a power cut may have left anything there.
            Ok(None) | Err(_) => break,
        };
        for input in inputs {
            let Input::Observe(later) = input else {
                signs.push(input);
                continue;
            };
            let place = (later.key.clone(), later.worker_id);
            let is_hydrated = |observed: &Observed| observed.at != Timestamp::default();
            match merged.get_mut(&place).filter(|held| is_hydrated(held) == is_hydrated(&later)) {
                Some(held) => _ = held.observation.merge(later.observation),
                None => _ = merged.insert(place, later),
            }
        }
    }
    let observations = merged.into_values().map(Input::Observe);
    Ok(silences.into_iter().flatten().chain(observations).chain(signs).collect())
}
