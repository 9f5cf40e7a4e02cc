//! The chain of dependencies that decided when each run's last export hydrated.

use foldhash::HashMap;

use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::records::Records;
use crate::ledger::{Dependency, EpisodeKey, PANIC, Timestamp};

/// One export of a chain.
#[derive(Debug)]
pub(crate) struct Link {
    pub episode: Lifecycle,
    /// From 1.
    pub step: u64,
    /// From the hydration of the link before, or its installation, to its own or its last moment.
    pub took_micros: i64,
    /// How much of that passed before it was started, if any.
    pub queued_micros: Option<i64>,
}

/// A user export that its run had to hydrate.
struct Task {
    episode: Lifecycle,
    /// When it hydrated or, if it has not, for how long it has tried.
    done_at: Timestamp,
}

/// The chain of every run of the replicas that are `chosen`, by run and then by step.
pub(crate) fn critical_path(records: &Records, chosen: &Selection) -> Answer<Vec<Link>> {
    let (mut tasks, chosen) = (Vec::new(), chosen.whole_replicas());
    records.each_lifecycle(&chosen, |episode| {
        let was_given_up = episode.is_dropped() || episode.is_superseded;
        let counts = !was_given_up || episode.cause.as_deref() == Some(PANIC);
        let tried_until = episode.last_alive(records.snapshot.now()).filter(|_| counts);
        if let Some(done_at) = episode.hydrated_at.or(tried_until).filter(|_| episode.is_user()) {
            records.charge(2 * episode.bytes())?;
            tasks.push(Task { episode: episode.clone(), done_at });
        }
        Ok(())
    })?;
    tasks.sort_by_cached_key(|Task { episode: Lifecycle { key, .. }, done_at }| {
        (key.run.clone(), *done_at, key.dataflow_id, key.export_id.clone())
    });
    let ids = Selection::ids(tasks.iter().map(|task| task.episode.key.export_id.clone())).ids;
    let depends_on = records.dependencies(&Selection { ids, ..chosen })?;
    let runs = tasks.chunk_by(|a, b| a.episode.key.run == b.episode.key.run);
    Ok(runs.flat_map(|tasks| chain(tasks, &depends_on)).collect())
}

/// The chain of one run, whose `tasks` are in the order in which they were done.
fn chain(tasks: &[Task], depends_on: &HashMap<EpisodeKey, Vec<Dependency>>) -> Vec<Link> {
    let places = HashMap::from_iter(tasks.iter().map(|task| &task.episode.key).zip(0..));
    // Each link is to the last that it had to wait for. That has an earlier place, so a circle of
    // dependencies ends too.
    let awaited_by = |place: &usize| {
        let Lifecycle { key, installed_at, .. } = &tasks[*place].episode;
        let read = depends_on.get(key)?.iter().filter_map(|on| {
            places.get(&EpisodeKey::new(&key.run, &on.export_id, on.dataflow_id?)).copied()
        });
        read.filter(|other: &usize| other < place && tasks[*other].done_at >= *installed_at).max()
    };
    let backwards = Vec::from_iter(std::iter::successors(tasks.len().checked_sub(1), awaited_by));
    let (mut links, mut previous_done_at) = (Vec::new(), Timestamp::MIN);
    for (step, place) in (1..).zip(backwards.into_iter().rev()) {
        let Task { episode, done_at } = &tasks[place];
        let began_at = episode.installed_at.max(std::mem::replace(&mut previous_done_at, *done_at));
        let took_micros = done_at.micros_since(began_at);
        let queued_micros = match episode.started_at {
            Some(started_at) => {
                Some(started_at.micros_since(began_at)).filter(|queued| *queued > 0)
            }
            None => Some(took_micros),
        };
        links.push(Link { episode: episode.clone(), step, took_micros, queued_micros });
    }
    links
}
