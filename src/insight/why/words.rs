//! The sentences of an explanation.

use crate::insight::evidence::{OperatorTotal, Profile, operator_label};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::text::{self, human_duration, in_brackets, joined};
use crate::insight::usual::Usual;
use crate::ledger::{Blocker, Cause, Fate, Freshness, Health, Stage, Timestamp};

/// Blockers and operators that are named.
pub(super) const SHOWN: usize = 4;
const WORKERS_NAMED: usize = 8;
/// In less work than this, workers differ by chance.
const SKEW_MICROS: u64 = 100_000;

pub(in crate::insight) fn title(episode: &Lifecycle) -> String {
    let place = match &*episode.key.run.replica {
        "default" => String::new(),
        replica => format!(" on {replica}"),
    };
    format!("{}{}{place}", episode.key.export_id, in_brackets(episode.name.as_deref()))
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
    let cause = in_brackets(episode.cause.as_deref());
    let doing = if episode.stage == Stage::Installed { "waiting to start" } else { "hydrating" };
    match (episode.health(), episode.fate, took) {
        (Some(Health::Ready), _, Some(took)) => format!("is ready: it hydrated in {took}"),
        (Some(Health::Waiting), ..) => format!("has been waiting to start for {elapsed}"),
        (Some(Health::Writing), ..) => {
            format!("has hydrated, and has had yet to write for {elapsed}")
        }
        (Some(health), ..) => format!("has been {} for {elapsed}", health.name()),
        (None, Fate::Live, _) => "has been superseded".into(),
        (None, fate, Some(took)) => {
            format!("hydrated in {took}, and was later {}{cause}", fate.name())
        }
        (None, Fate::Lost, None) => format!("was lost{cause} after {doing} for at least {elapsed}"),
        (None, Fate::Dropped { .. }, None) => {
            format!("was dropped{cause} after {doing} for {elapsed}")
        }
    }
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

/// One blocker, which `workers` have in common.
pub(super) fn blocker(
    episode: &Lifecycle,
    blocker: &Blocker,
    workers: &[u32],
    now: Timestamp,
) -> String {
    let workers = (!workers.is_empty()).then(|| worker_list(workers));
    let on = workers.as_ref().map(|workers| format!(" on {workers}")).unwrap_or_default();
    let operator =
        blocker.operator.as_ref().map(|name| operator_label(name, blocker.address.as_deref()));
    let by = match (operator, blocker.cause) {
        (Some(operator), Cause::Iterating) => format!(" by the loop {operator}"),
        (Some(operator), Cause::Input) => format!(" by the source {operator}{on}"),
        (Some(operator), _) => format!(" by the operator {operator}{on}"),
        (None, _) => workers.map(|workers| format!(" by {workers}")).unwrap_or_default(),
    };
    let time = blocker.time.as_ref().map(|time| format!(" at time {time}")).unwrap_or_default();
    let elapsed = elapsed(episode, blocker.since.unwrap_or(now), now);
    let explanation = blocker.explanation.as_deref().unwrap_or(blocker.cause.name());
    format!("It {} held{time} for {elapsed}{by}: {explanation}.", has_been(episode))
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
    let mut sentence = joined(clauses, "; ");
    if let Some(initial) = sentence.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    sentence + "."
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
