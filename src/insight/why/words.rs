//! The sentences of an explanation.

use super::runs;
use crate::insight::evidence::{OperatorTotal, Profile, operator_label};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::text::{self, human_duration, in_brackets, joined};
use crate::insight::usual::Usual;
use crate::ledger::{
    Blocker, COMPLETED, Cause, EpisodeKey, Fate, Freshness, Health, NOTICEABLE, PANIC, Snapshot,
    Stage, Timestamp, has_line,
};

/// Blockers and operators that are named.
pub(super) const SHOWN: usize = 4;
const WORKERS_NAMED: usize = 8;
/// In less work than this, workers differ by chance.
const SKEW_MICROS: u64 = 100_000;

pub(in crate::insight) fn title(episode: &Lifecycle, snapshot: &Snapshot) -> String {
    let EpisodeKey { run, export_id, .. } = &episode.key;
    let place = (!runs::is_unnamed(run, snapshot)).then(|| format!(" on {}", run.replica));
    format!("{export_id}{}{}", in_brackets(episode.name.as_deref()), place.unwrap_or_default())
}

/// From `since` to now, or to the episode's end.
fn elapsed(episode: &Lifecycle, mut since: Timestamp, now: Timestamp) -> String {
    // Before hydration, nothing has held it for longer than it has been at that.
    if episode.hydrated_at.is_none() && episode.health() != Some(Health::Degraded) {
        since = since.max(episode.since());
    }
    human_duration(episode.last_alive(now).unwrap_or(since).micros_since(since).max(0))
}

/// How the episode is doing, after its title.
pub(in crate::insight) fn state(episode: &Lifecycle, now: Timestamp) -> String {
    let elapsed = elapsed(episode, episode.since(), now);
    let took = episode.hydration_micros().map(human_duration);
    let doing = if episode.stage == Stage::Installed { "waiting to start" } else { "hydrating" };
    match (episode.health(), episode.fate, took) {
        (Some(Health::Ready), _, Some(took)) if episode.stall().is_some() => {
            format!("is held back, though it hydrated in {took}")
        }
        (Some(Health::Ready), _, Some(took)) => format!("is ready: it hydrated in {took}"),
        (Some(Health::Unknown), ..) => "is of unknown health".into(),
        (Some(Health::Waiting), ..) => format!("has been waiting to start for {elapsed}"),
        (Some(Health::Writing), ..) => {
            format!("has hydrated, and has had yet to write for {elapsed}")
        }
        (Some(health), ..) => format!("has been {} for {elapsed}", health.name()),
        (None, Fate::Live, _) => "has been superseded".into(),
        (None, _, Some(took)) => format!("hydrated in {took}, and then {}", ending(episode)),
        (None, Fate::Lost, None) => {
            format!("had been {doing} for at least {elapsed} when {}", ending(episode))
        }
        (None, _, None) => format!("had been {doing} for {elapsed} when {}", ending(episode)),
    }
}

/// How an episode ended, as a clause with its own subject.
pub(super) fn ending(episode: &Lifecycle) -> String {
    let cause = episode.cause.as_deref();
    let Fate::Dropped { at } = episode.fate else {
        let at = runs::at(episode.alive_until);
        return match cause {
            Some(PANIC) => format!("a panic ended it{at}"),
            Some("silence") => runs::died(episode.alive_until),
            Some("exit") => format!("its program exited{at}"),
            Some("successor") => format!("it was last heard of{at}, before it was replaced"),
            _ => format!("it was lost{at}"),
        };
    };
    let at = runs::at(Some(at));
    match cause {
        Some(PANIC) => format!("a panic dropped it{at}"),
        Some(COMPLETED) => format!("it ran to its end{at}"),
        Some("cut_off") => format!("it was cut off from what it reads{at}"),
        _ => format!("it was dropped{}{at}", in_brackets(cause)),
    }
}

/// What is the matter with an episode that is in trouble, in a word or two.
pub(in crate::insight) fn briefly(episode: &Lifecycle) -> &'static str {
    match episode.health() {
        Some(Health::Ready) => "held back",
        Some(health) => health.name(),
        None if episode.cause.as_deref() == Some(PANIC) => "panicked",
        None => "lost",
    }
}

/// Sets the first letter of a sentence in capitals, and ends it.
pub(super) fn sentence(clause: &str) -> String {
    let mut sentence = format!("{}.", clause.trim_end_matches('.'));
    if let Some(initial) = sentence.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    sentence
}

pub(in crate::insight) fn usually(usual: &Usual) -> String {
    format!("; it usually takes {usual}")
}

/// Each lag that is over `limit_micros`, such as `4s behind its inputs`.
pub(in crate::insight) fn lags(freshness: &Freshness, limit_micros: i64) -> Vec<String> {
    let lags =
        [(freshness.lag_micros, "its inputs"), (freshness.wallclock_lag_micros, "the time of day")];
    let over = lags.into_iter().filter_map(|(lag, what)| {
        Some(format!("{} behind {what}", human_duration(lag.filter(|lag| *lag > limit_micros)?)))
    });
    over.collect()
}

/// How far a live episode that has hydrated has come.
pub(super) fn frontier(episode: &Lifecycle, now: Timestamp) -> Option<String> {
    let freshness = &episode.status.as_ref()?.freshness;
    if freshness.is_complete() {
        return Some("Its output is complete.".into());
    }
    let mut sentence = format!("Its frontier is {}", freshness.frontier.as_ref()?);
    if let Some(at) = freshness.advanced_at {
        sentence +=
            &format!(", and last moved {} ago", human_duration(now.micros_since(at).max(0)));
    }
    if let lags @ [_, ..] = &lags(freshness, 0)[..] {
        sentence += &format!("; it is {}", lags.join(" and "));
    }
    if let Some(unit) = &freshness.guessed_unit {
        sentence += &format!(". Its times are taken for {unit} since 1970");
        if freshness.wallclock_lag_micros > Some(NOTICEABLE.as_micros() as i64) {
            sentence += "; if they are not, call no_wallclock";
        }
    }
    Some(sentence + ".")
}

fn worker_list(ids: &[u32]) -> String {
    let more = if ids.len() > WORKERS_NAMED { " and more" } else { "" };
    text::workers(&ids[..ids.len().min(WORKERS_NAMED)]) + more
}

fn has_been(episode: &Lifecycle) -> &'static str {
    if episode.is_live() { "has been" } else { "was" }
}

/// For `workers` of its run that have not even installed it.
pub(super) fn unheard(episode: &Lifecycle, workers: &[u32]) -> String {
    format!(
        "Nothing {} heard of it from {}: the dataflow was not built there, or its events do not \
         arrive.",
        has_been(episode),
        worker_list(workers)
    )
}

/// For an episode that all its workers have hydrated but `behind`.
pub(super) fn partly_hydrated(episode: &Lifecycle, behind: &[u32]) -> String {
    let (has, all) = (if episode.is_live() { "has" } else { "had" }, episode.workers.len());
    let done = all - behind.len();
    format!("It {has} hydrated on {done} of {all} workers, but not on {}.", worker_list(behind))
}

/// What an export that is ready waits for, or works on. That is no fault.
pub(super) fn ordinary(blocker: &Blocker, workers: &[u32]) -> String {
    let on = (!workers.is_empty()).then(|| format!(" on {}", worker_list(workers)));
    let place = operator_of(blocker).map(|operator| operator + &on.unwrap_or_default());
    match (blocker.cause, place, &blocker.explanation) {
        (Cause::Input, Some(place), _) => format!("It is idle: the source {place} is at rest."),
        (cause, Some(place), _) if cause.is_work() => format!("It is at work, in {place}."),
        (cause, _, explanation) => {
            let doing = if cause.is_work() { "at work" } else { "idle" };
            format!("It is {doing}: {}.", explanation.as_deref().unwrap_or(cause.name()))
        }
    }
}

/// One blocker, which `workers` have in common.
pub(super) fn blocker(
    episode: &Lifecycle,
    blocker: &Blocker,
    workers: &[u32],
    now: Timestamp,
) -> String {
    let workers = (!workers.is_empty()).then(|| worker_list(workers));
    let on = workers.as_ref().map(|workers| format!(" on {workers}")).unwrap_or_default();
    let by = match (operator_of(blocker), blocker.cause) {
        (Some(operator), Cause::Iterating) => format!(" by the loop {operator}"),
        (Some(operator), Cause::Input) => format!(" by the source {operator}{on}"),
        (Some(operator), _) => format!(" by the operator {operator}{on}"),
        (None, _) => workers.map(|workers| format!(" by {workers}")).unwrap_or_default(),
    };
    let time = blocker.time.as_ref().map(|time| format!(" at time {time}")).unwrap_or_default();
    let elapsed = elapsed(episode, blocker.since.unwrap_or(now), now);
    let explanation = blocker.explanation.as_deref().unwrap_or(blocker.cause.name());
    let held = if blocker.cause == Cause::Starved { "starved" } else { "held" };
    format!("It {} {held}{time} for {elapsed}{by}: {explanation}.", has_been(episode))
}

fn operator_of(Blocker { operator, address, location, context, .. }: &Blocker) -> Option<String> {
    Some(operator_label(operator.as_ref()?, [address, location, context]))
}

/// Where a silent worker is, or else the calls that built the operator. Two of those say nothing new:
/// they are its location, and the call that began its dataflow.
pub(super) fn stack(episode: &Lifecycle, blocker: &Blocker) -> Option<String> {
    let is_news = |stack: &&String| {
        blocker.cause.is_silence() || blocker.location.is_none() || stack.lines().count() > 2
    };
    let stack = blocker.stack.as_ref().filter(is_news)?;
    let (first, callers) = stack.split_once('\n').unwrap_or((stack, ""));
    let subject = match (blocker.cause.is_silence(), episode.is_live()) {
        (true, true) => "The worker is",
        (true, false) => "The worker was",
        (false, _) => "It was built",
    };
    let at = if has_line(first) { "at" } else { "in" };
    let from = if callers.is_empty() { "" } else { ", called from " };
    Some(format!("{subject} {at} {first}{from}{}.", joined(callers.lines(), ", ")))
}

pub(super) fn profile(profile: &Profile) -> String {
    let mut clauses = Vec::new();
    if let Some(busy) = profile.busy_micros {
        clauses.push(format!("its operators were busy for {}", human_duration(busy)));
    }
    if let Some((skew, worker)) = profile.skew.zip(profile.busiest_worker)
        && skew >= 1.5
        && profile.busy_micros >= Some(SKEW_MICROS)
    {
        clauses.push(format!(
            "worker {worker} did {skew:.1} times the mean, which suggests a hot key"
        ));
    }
    if let Some(count @ 1..) = profile.peak_records {
        clauses.push(format!("it held up to {count} records"));
    }
    if let Some(bytes) = profile.peak_memory {
        clauses.push(format!("its process reached {:.0} MB", bytes as f64 / 1e6));
    }
    format!("During hydration, {}.", joined(clauses, "; "))
}

/// A line for each of the costliest `operators` that took over 2% of their time.
pub(super) fn costs(operators: &[OperatorTotal]) -> Vec<String> {
    let total: i128 = operators.iter().map(|operator| i128::from(operator.busy_micros)).sum();
    let lines = operators.iter().take(SHOWN).filter_map(|operator| {
        let busy = i128::from(operator.busy_micros);
        let (percent, time) = (100 * busy / total.max(1), human_duration(busy));
        (50 * busy > total).then(|| format!("  {percent:>3}% {time:>9}  {}", operator.label()))
    });
    lines.collect()
}

/// What has changed between a hydration and the one before, given both one's time and operators.
pub(super) fn change(
    took: i64,
    operators: &[OperatorTotal],
    previously: i64,
    earlier: &[OperatorTotal],
) -> String {
    let mut sentence = format!("Its previous hydration took {}", human_duration(previously));
    let direction = if took < previously { -1 } else { 1 };
    let changes = operators.iter().map(|operator| (operator, operator.busy_micros_in(earlier)));
    let most = changes.max_by_key(|(operator, was)| direction * (operator.busy_micros - was));
    if let Some((operator, was)) = most.filter(|_| !earlier.is_empty()) {
        let [from, to] = [was, operator.busy_micros].map(human_duration);
        sentence += &format!("; {} changed most, from {from} to {to}", operator.label());
    }
    sentence + "."
}
