//! What an episode's operators do and hold, summed over its workers.

use std::collections::BTreeMap;

use super::evidence::{ByWorker, observations_of, operator_label};
use crate::ledger::{
    Channel, Channels, EndedBy, Episode, Facts, Fate, LoopProgress, OperatorActivity, OperatorName,
    PANIC, ProcessMemory, RunId, Sample, Series, Snapshot, Timestamp, add_known,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    NotYet,
    Orderly,
    /// By a panic, or with no goodbye.
    Abrupt,
}

/// Where an episode is in its life.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Phase {
    pub began_at: Timestamp,
    pub hydrated_at: Option<Timestamp>,
    pub ending: Ending,
}

impl Ending {
    pub fn of(fate: Fate, cause: Option<&str>) -> Self {
        match fate {
            Fate::Live => Self::NotYet,
            _ if cause == Some(PANIC) => Self::Abrupt,
            Fate::Lost if cause != Some(EndedBy::Exit.name()) => Self::Abrupt,
            _ => Self::Orderly,
        }
    }
}

/// One operator on all the workers that list it.
#[derive(Clone, Debug, Default)]
pub(crate) struct OperatorUse {
    pub total: OperatorActivity,
    pub workers: Vec<(u32, OperatorActivity)>,
}

impl OperatorUse {
    pub fn label(&self) -> String {
        label(&self.total.name)
    }

    /// Its worker, if one has nine tenths of this `measure`, and the episode has others.
    pub fn sole_worker(&self, span: &Span, measure: fn(&OperatorActivity) -> u64) -> Option<u32> {
        let (worker, most) = self.workers.iter().max_by_key(|(_, part)| measure(part))?;
        (span.workers.len() > 1 && measure(most) >= measure(&self.total) / 10 * 9)
            .then_some(*worker)
    }
}

pub(super) fn label(
    OperatorName { operator, address, location, context }: &OperatorName,
) -> String {
    operator_label(operator, [address, location, context])
}

/// Sums each operator's rows.
pub(super) fn by_operator(rows: impl Iterator<Item = (u32, OperatorActivity)>) -> Vec<OperatorUse> {
    let mut all = BTreeMap::<_, OperatorUse>::new();
    for (worker, row) in rows {
        let operator =
            all.entry((row.name.address.clone(), row.name.operator.clone())).or_default();
        if operator.total.name.location.is_none() {
            operator.total.name.clone_from(&row.name);
        }
        operator.total.add(&row);
        operator.workers.push((worker, row));
    }
    all.into_values().collect()
}

/// The operators over one stretch of time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Span {
    pub since: Timestamp,
    pub until: Timestamp,
    /// The longest of the workers' periods.
    pub micros: i64,
    pub is_hydration: bool,
    /// Those that have reported, each with how much work it may have done that is not in its figures.
    pub workers: Vec<(u32, u64)>,
    /// With `(other)`.
    pub operators: Vec<OperatorUse>,
}

impl Span {
    /// Without `(other)`.
    pub fn named(&self) -> impl Iterator<Item = &OperatorUse> {
        self.operators.iter().filter(|operator| !operator.total.name.is_other())
    }

    pub fn total(&self) -> OperatorActivity {
        OperatorActivity::sum(self.operators.iter().map(|operator| &operator.total))
    }

    /// What the workers of one process did and hold.
    pub fn in_process(&self, process: &ProcessMemory) -> Vec<OperatorUse> {
        let rows = self.operators.iter().flat_map(|operator| &operator.workers);
        by_operator(rows.filter(|(worker, _)| process.workers().contains(worker)).cloned())
    }
}

/// Sorts last the operator that holds most: by bytes or, where those are unknown, by records.
pub(super) fn size(operator: &OperatorActivity) -> (u64, u64) {
    (operator.bytes.unwrap_or(0), operator.records.unwrap_or(0))
}

/// All that findings are made from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub phase: Phase,
    /// From `activity`.
    pub recent: Option<Span>,
    /// From `operators`, once it has hydrated. Until then a silent worker's figures would be stale.
    pub hydration: Option<Span>,
    /// Those of all workers.
    pub loops: Vec<LoopProgress>,
    pub processes: Vec<ProcessMemory>,
    pub channels: Channels,
}

impl Usage {
    pub fn of(episode: &Episode) -> Self {
        let phase = Phase {
            began_at: episode.started_at().unwrap_or(episode.installed_at()),
            hydrated_at: episode.hydrated_at(),
            ending: Ending::of(episode.fate(), episode.cause()),
        };
        Self::new(
            phase,
            observations_of(episode, Facts::USAGE & !Facts::SAMPLES | Facts::OPERATORS),
        )
    }

    pub fn new(phase: Phase, observations: ByWorker) -> Self {
        let mut usage = Self { phase, ..Self::default() };
        let (mut rows, mut costs, mut reports) = (Vec::new(), Vec::new(), Vec::new());
        for (worker, facts) in observations {
            let worker = worker.unwrap_or_default();
            if let Some(activity) = facts.activity {
                let span = usage.recent.get_or_insert_default();
                span.until = span.until.max(activity.until.unwrap_or(phase.began_at));
                span.micros = span.micros.max(activity.period_micros.min(1 << 60) as i64);
                let until = activity.until.unwrap_or(phase.began_at);
                reports.push((worker, until, activity.uncounted_micros));
                rows.extend(activity.operators.into_iter().map(|row| (worker, row)));
            }
            if let Some((operators, until)) = facts.operators.zip(phase.hydrated_at) {
                let (since, micros) = (phase.began_at, until.micros_since(phase.began_at));
                let span = Span { since, until, micros, is_hydration: true, ..Span::default() };
                usage.hydration.get_or_insert(span).workers.push((worker, 0));
                costs.extend(operators.into_iter().map(|cost| (worker, cost.into())));
            }
            usage.loops.extend(facts.loops.into_iter().flatten());
            usage.processes.extend(facts.processes.into_iter().flatten());
            if facts.channels != Channels::default() {
                usage.channels = facts.channels;
            }
        }
        if let Some(span) = &mut usage.recent {
            span.since = span.until.minus(std::time::Duration::from_micros(span.micros as u64));
            // A worker of another process tells of any great change within a tick.
            let silent = |until| span.until.micros_since(until).clamp(0, span.micros / 10) as u64;
            let unseen =
                |(worker, until, uncounted)| (worker, silent(until).saturating_add(uncounted));
            span.workers = reports.into_iter().map(unseen).collect();
            span.operators = by_operator(rows.into_iter());
        }
        if let Some(span) = &mut usage.hydration {
            span.operators = by_operator(costs.into_iter());
        }
        usage
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let operators = self.recent.iter().chain(&self.hydration).flat_map(|span| &span.operators);
        256 * operators.map(|operator| 1 + operator.workers.len()).sum::<usize>()
    }
}

/// The latest reading of each process of each run, in the order of their workers.
pub(crate) fn processes_by_run(snapshot: &Snapshot) -> BTreeMap<&RunId, Vec<&ProcessMemory>> {
    let mut latest = BTreeMap::<_, &ProcessMemory>::new();
    for episode in snapshot.episodes() {
        for process in episode.processes() {
            let known = latest.entry((episode.run(), process.first_worker)).or_insert(process);
            *known = std::cmp::max_by_key(*known, process, |process| process.at);
        }
    }
    let mut by_run = BTreeMap::<_, Vec<_>>::new();
    for ((run, _), process) in latest {
        by_run.entry(run).or_default().push(process);
    }
    by_run
}

/// A row of `hydralog.channels`.
pub(crate) struct Edge {
    pub channel: Channel,
    /// Those that all workers have sent on it, if any has said.
    pub records: Option<u64>,
    /// Where the operators at its ends were built.
    pub from_location: Option<String>,
    pub to_location: Option<String>,
}

pub(crate) fn channels(observations: &ByWorker) -> Vec<Edge> {
    let facts = || observations.iter().map(|(_, facts)| facts);
    let sites = facts().flat_map(|facts| facts.sites.iter());
    let stacks = BTreeMap::from_iter(sites.map(|site| (site.address, site.stack)));
    let location = |address: &str| stacks.get(address)?.lines().next().map(String::from);
    let edge = |channel: Channel| {
        let counts = facts().filter_map(|facts| facts.channel_records.as_ref());
        Edge {
            records: counts.map(|counts| counts.get(channel.number).copied()).fold(None, add_known),
            from_location: location(&channel.from_address),
            to_location: location(&channel.to_address),
            channel,
        }
    };
    facts().flat_map(|facts| facts.channels.iter()).map(edge).collect()
}

/// Each process's samples, as one series. At each time of any, the others count as they last were.
pub(crate) fn samples(observations: &ByWorker) -> Vec<(Timestamp, Sample)> {
    let mut points = Vec::new();
    for (process, (_, facts)) in observations.iter().enumerate() {
        points
            .extend(facts.samples.points().iter().map(|point| (point.until, process, point.peak)));
    }
    points.sort_by_key(|(at, ..)| *at);
    let (mut latest, mut series) = (BTreeMap::new(), Series::default());
    for (at, process, sample) in points {
        latest.insert(process, sample);
        series.add(at, latest.values().copied().reduce(add_samples).unwrap_or(sample));
    }
    series.points().iter().map(|point| (point.until, point.peak)).collect()
}

/// The process that counts is the one that is nearest to its limit.
fn add_samples(a: Sample, b: Sample) -> Sample {
    let fullness = |sample: &Sample| {
        sample.process_memory.unwrap_or(0) as f64 / sample.memory_limit.unwrap_or(u64::MAX) as f64
    };
    Sample {
        busy_millicores: a.busy_millicores.zip(b.busy_millicores).map(|(a, b)| a.saturating_add(b)),
        records: add_known(a.records, b.records),
        bytes: add_known(a.bytes, b.bytes),
        lag_millis: a.lag_millis.max(b.lag_millis),
        ..if fullness(&a) < fullness(&b) { b } else { a }
    }
}
