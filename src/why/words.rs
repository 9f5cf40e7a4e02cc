//! The sentences of an explanation.

use super::durations::human_duration;
use super::row::Row;

/// Blockers and operators that are named.
pub(super) const SHOWN: usize = 4;
/// In less work than this, workers differ by chance.
const SKEW_MICROS: i128 = 100_000;

pub(super) fn title(episode: &Row) -> String {
    let name = episode.get("name").map(|name| format!(" ({name})")).unwrap_or_default();
    let replica =
        episode.get("replica").filter(|name| *name != "default").map(|name| format!(" on {name}"));
    format!("{}{name}{}", episode.text("export_id"), replica.unwrap_or_default())
}

/// From the `since` of `row` to now, or to the episode's end.
fn elapsed(episode: &Row, row: &Row) -> String {
    let until = episode.micros("alive_until").or(episode.micros("now"));
    // Before hydration, nothing has held it for longer than it has been at that.
    let began = episode.micros("since").filter(|_| episode.get("hydration_time").is_none());
    let began = began.filter(|_| episode.text("health") != "degraded");
    let since = row.micros("since").map(|since| since.max(began.unwrap_or(since)));
    human_duration(until.zip(since).map_or(0, |(until, since)| (until - since).max(0)))
}

/// How the episode is doing, after its title.
pub(super) fn state(episode: &Row) -> String {
    let (elapsed, took) =
        (elapsed(episode, episode), episode.micros("hydration_time").map(human_duration));
    let cause = episode.get("cause").map(|cause| format!(" ({cause})")).unwrap_or_default();
    let doing = if episode.text("stage") == "installed" { "waiting to start" } else { "hydrating" };
    match (episode.text("health"), episode.text("fate"), took) {
        ("ready", _, Some(took)) => format!("is ready: it hydrated in {took}"),
        ("", fate, Some(took)) if fate != "live" => {
            format!("hydrated in {took}, and was later {fate}{cause}")
        }
        ("", "lost", _) => format!("was lost{cause} after {doing} for at least {elapsed}"),
        ("", "dropped", _) => format!("was dropped{cause} after {doing} for {elapsed}"),
        ("", ..) => "has been superseded".into(),
        ("waiting", ..) => format!("has been waiting to start for {elapsed}"),
        ("writing", ..) => format!("has hydrated, and has had yet to write for {elapsed}"),
        (health, ..) => format!("has been {health} for {elapsed}"),
    }
}

/// How far a live episode that has hydrated has come.
pub(super) fn frontier(episode: &Row) -> Option<String> {
    let time = episode.get("frontier")?;
    if time == "empty" {
        return Some("Its output is complete.".into());
    }
    let moved = episode.micros("now").zip(episode.micros("advanced_at"));
    let moved = moved
        .map(|(now, at)| format!(", and last moved {} ago", human_duration((now - at).max(0))));
    let behind = |(column, what)| {
        let lag = episode.micros(column).filter(|lag| *lag > 0)?;
        Some(format!("{} behind {what}", human_duration(lag)))
    };
    let lags = [("lag", "its inputs"), ("wallclock_lag", "the time of day")];
    let lags = Vec::from_iter(lags.into_iter().filter_map(behind)).join(" and ");
    let lags = if lags.is_empty() { lags } else { format!("; it is {lags}") };
    Some(format!("Its frontier is {time}{}{lags}.", moved.unwrap_or_default()))
}

fn operator(row: &Row) -> String {
    format!("{} {}", row.text("operator"), row.text("address")).trim().into()
}

fn worker_list(ids: &[&str]) -> String {
    let (named, more) = (ids[..ids.len().min(8)].join(", "), ids.len() > 8);
    let plural = if ids.len() == 1 { "" } else { "s" };
    format!("worker{plural} {named}{}", if more { " and more" } else { "" })
}

/// For `workers` of its run that have not even installed it.
pub(super) fn unheard(episode: &Row, workers: &[&str]) -> String {
    let verb = if episode.text("fate") == "live" { "has been" } else { "was" };
    format!(
        "Nothing {verb} heard of it from {}: the dataflow was not built there, or its events do \
         not arrive.",
        worker_list(workers)
    )
}

/// One blocker, which `workers` have in common.
pub(super) fn blocker(episode: &Row, blocker: &Row, workers: &[&str]) -> String {
    let (explanation, elapsed) =
        (blocker.get("explanation").unwrap_or(blocker.text("cause")), elapsed(episode, blocker));
    let (is_nameless, workers) = (workers.is_empty(), worker_list(workers));
    let on = if is_nameless { String::new() } else { format!(" on {workers}") };
    let by = match (blocker.get("operator"), blocker.text("cause")) {
        (Some(_), "iterating") => format!(" by the loop {}", operator(blocker)),
        (Some(_), "input") => format!(" by the source {}{on}", operator(blocker)),
        (Some(_), _) => format!(" by the operator {}{on}", operator(blocker)),
        (None, _) if is_nameless => String::new(),
        (None, _) => format!(" by {workers}"),
    };
    let time = blocker.get("time").map(|time| format!(" at time {time}")).unwrap_or_default();
    let tense = if episode.text("fate") == "live" { "has been" } else { "was" };
    format!("It {tense} held{time} for {elapsed}{by}: {explanation}.")
}

pub(super) fn profile(profile: &Row) -> String {
    let busy = profile
        .micros("busy_time")
        .map(|busy| format!("Its operators were busy for {}", human_duration(busy)));
    let is_telling = profile.micros("busy_time") >= Some(SKEW_MICROS);
    let skew =
        profile.number::<f64>("skew").filter(|skew| is_telling && *skew >= 1.5).map(|skew| {
            format!(
                "worker {} did {skew:.1} times the mean, which suggests a hot key",
                profile.text("busiest_worker")
            )
        });
    let records = profile
        .number::<f64>("peak_records")
        .filter(|count| *count > 0.0)
        .map(|count| format!("it held up to {count} records"));
    let memory = profile
        .number::<f64>("peak_memory")
        .map(|bytes| format!("its process reached {:.0} MB", bytes / 1e6));
    let mut sentence =
        [busy, skew, records, memory].into_iter().flatten().collect::<Vec<_>>().join("; ");
    sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    sentence + "."
}

/// A line for each of the costliest `operators`, which have their time on all workers as `busy`.
pub(super) fn costs(operators: &[Row]) -> impl Iterator<Item = String> {
    let total: i128 = operators.iter().filter_map(|row| row.micros("busy")).sum();
    let shares =
        operators.iter().filter_map(move |row| Some((row, row.micros("busy")?))).take(SHOWN);
    shares.filter(move |(_, busy)| 50 * busy > total).map(move |(row, busy)| {
        format!(
            "  {:>3}% {:>9}  {}",
            100 * busy / total.max(1),
            human_duration(busy),
            operator(row)
        )
    })
}

/// What has changed since the hydration `before`, given both one's operators.
pub(super) fn change(
    episode: &Row,
    operators: &[Row],
    before: &Row,
    earlier: &[Row],
) -> Option<String> {
    let (took, previously) = (episode.micros("hydration_time")?, before.micros("hydration_time")?);
    let sign = if took < previously { -1 } else { 1 };
    // An address starts with the dataflow's index, which differs from one episode to the next.
    let place = |row: &Row| {
        (
            row.text("operator").to_owned(),
            row.text("address").split_once(',').map(|own| own.1.to_owned()),
        )
    };
    let compare = |row: &Row| {
        let was =
            earlier.iter().find(|old| place(old) == place(row)).and_then(|old| old.micros("busy"));
        Some((row.micros("busy")?, was.unwrap_or(0), operator(row)))
    };
    let most = operators
        .iter()
        .filter(|_| !earlier.is_empty())
        .filter_map(compare)
        .max_by_key(|own| sign * (own.0 - own.1));
    let most = most.map(|(is, was, name)| {
        format!("; {name} changed most, from {} to {}", human_duration(was), human_duration(is))
    });
    Some(format!(
        "Its previous hydration took {}{}.",
        human_duration(previously),
        most.unwrap_or_default()
    ))
}
