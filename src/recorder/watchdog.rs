//! Watches a diagnosed worker from the ledger's thread, since a worker cannot say that it is stuck.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::places::Examiner;
use super::sightings::Sightings;
use super::usage::counters::Stirs;
use super::usage::window::Condition;
use crate::ledger::{Settings, Silence};

/// A worker that has not stepped for this many ticks is silent.
const SILENT_TICKS: u32 = 5;

/// What a worker and its watchdog share.
#[derive(Debug)]
pub(crate) struct Vitals {
    /// It has stepped or built a dataflow since the watchdog last looked.
    pub has_stepped: AtomicBool,
    /// The worker is parked, has gone, or no longer hears when it parks.
    pub skip_silence_check: AtomicBool,
    /// It has something to look at, even if no work wakes it.
    pub wants_wake: AtomicBool,
    /// The settings that the worker needs, in microseconds.
    pub tick: AtomicU64,
    pub slow_threshold: AtomicU64,
    /// Set unless the host has turned the looking off.
    pub examiner: OnceLock<Arc<dyn Examiner>>,
    pub stirs: Arc<Stirs>,
    thread: Thread,
    /// Where Linux accounts for the thread.
    stat: Option<PathBuf>,
}

impl Vitals {
    /// For the calling thread.
    #[cfg(feature = "timely-adapter")]
    pub fn new(settings: &Settings) -> Self {
        let stat = std::fs::canonicalize("/proc/thread-self/stat").ok();
        let (has_stepped, skip_silence_check, wants_wake, tick, slow_threshold) =
            Default::default();
        let vitals = Self {
            has_stepped,
            skip_silence_check,
            wants_wake,
            tick,
            slow_threshold,
            examiner: OnceLock::new(),
            stirs: Arc::default(),
            thread: std::thread::current(),
            stat,
        };
        vitals.configure(settings);
        vitals
    }

    fn configure(&self, settings: &Settings) {
        self.tick.store(settings.interval().as_micros() as u64, Relaxed);
        self.slow_threshold.store(settings.slow_threshold().as_micros() as u64, Relaxed);
    }

    /// Whether the thread is running or could, and its time on a core in hundredths of a second.
    fn cpu(&self) -> Option<(bool, u64)> {
        let text = std::fs::read_to_string(self.stat.as_ref()?).ok()?;
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let time = |at: usize| fields.get(at)?.parse::<u64>().ok();
        Some((fields.first() == Some(&"R"), time(11)? + time(12)?))
    }
}

#[derive(Clone, Copy, Debug)]
struct CpuReading {
    at: Instant,
    /// The thread's time on a core so far, if the system says.
    centiseconds: Option<u64>,
}

/// What a watchdog last saw of its worker.
#[derive(Clone, Debug)]
pub(super) struct Sight {
    in_step_for: Duration,
    silence: Option<Silence>,
    stirs: Arc<Stirs>,
}

impl Sight {
    /// For an export of the dataflow with this id.
    pub fn condition(&self, dataflow_id: u64, tick: Duration) -> Condition<'_> {
        let silence = self.silence.as_ref();
        let inside = silence.filter(|silence| silence.whereabouts.dataflow_id == Some(dataflow_id));
        Condition {
            is_in_step: self.in_step_for > tick / 2,
            in_step_for: self.in_step_for,
            long_call: inside.and_then(|silence| silence.whereabouts.address.as_deref()),
            stirs: Some(self.stirs.count(dataflow_id)),
        }
    }
}

#[derive(Debug)]
pub(super) struct Watchdog {
    vitals: Arc<Vitals>,
    stepped_at: Instant,
    looked_at: Instant,
    woken_at: Instant,
    /// The latest reading of the silent worker's time on a core.
    last_reading: Option<CpuReading>,
    sightings: Sightings,
    silence: Option<Silence>,
}

impl Watchdog {
    pub fn new(vitals: Arc<Vitals>) -> Self {
        let now = Instant::now();
        let (last_reading, sightings, silence) = Default::default();
        Self {
            vitals,
            stepped_at: now,
            looked_at: now,
            woken_at: now,
            last_reading,
            sightings,
            silence,
        }
    }

    /// Counts the worker's silence from now: the process was suspended, which is not the worker's doing.
    pub fn restart_count(&mut self) {
        if self.silence.is_none() {
            self.stepped_at = Instant::now();
            self.looked_at = self.stepped_at;
        }
    }

    pub fn sight(&self) -> Sight {
        let (silence, stirs) = (self.silence.clone(), self.vitals.stirs.clone());
        Sight { in_step_for: self.looked_at - self.stepped_at, silence, stirs }
    }

    /// Gives the worker's state, if that has changed.
    pub fn look(&mut self, settings: &Settings, clock: &Clock) -> Option<Option<Silence>> {
        let (vitals, now, tick) = (&self.vitals, Instant::now(), settings.interval());
        vitals.configure(settings);
        self.looked_at = now;
        let skip_silence_check = vitals.skip_silence_check.load(Relaxed);
        if skip_silence_check && vitals.wants_wake.load(Relaxed) && now - self.woken_at > tick / 4 {
            self.woken_at = now;
            vitals.thread.unpark();
        }
        if vitals.has_stepped.swap(false, Relaxed) || skip_silence_check {
            (self.stepped_at, self.last_reading) = (now, None);
            self.sightings.forget();
            return self.silence.take().map(|_| None);
        }
        let silent_for = now - self.stepped_at;
        // Early enough for the first word of its silence to say where it is.
        if let Some(examiner) =
            vitals.examiner.get().filter(|_| silent_for >= (SILENT_TICKS - 2) * tick)
        {
            self.sightings.update(examiner, now, tick);
        }
        let is_due = silent_for >= (SILENT_TICKS - 1) * tick
            && self.last_reading.is_none_or(|last| now - last.at >= tick);
        let is_busy = if is_due { self.read_cpu(now)? } else { self.silence.as_ref()?.is_busy };
        let since =
            self.silence.as_ref().map_or(clock.at(self.stepped_at), |silence| silence.since);
        let silence = Some(Silence { since, is_busy, whereabouts: self.sightings.latest.clone() });
        (self.silence != silence).then(|| {
            self.silence.clone_from(&silence);
            silence
        })
    }

    /// Whether it has used a core since the last reading, if the system says. `None` at the first.
    fn read_cpu(&mut self, now: Instant) -> Option<Option<bool>> {
        let (is_running, time) = self.vitals.cpu().unzip();
        let CpuReading { at: then, centiseconds: earlier } =
            self.last_reading.replace(CpuReading { at: now, centiseconds: time })?;
        let used = time
            .zip(earlier)
            .map(|(time, earlier)| Duration::from_millis(10 * time.saturating_sub(earlier)));
        Some(used.map(|used| 10 * used > now - then || !used.is_zero() && is_running == Some(true)))
    }
}
