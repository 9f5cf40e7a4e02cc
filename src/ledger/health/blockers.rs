//! Puts together what holds an episode back, from its stages, its run and its workers' words.

use super::ready::is_ready;
use crate::ledger::episodes::pages::Pages;
use crate::ledger::observations::diagnosis::{Diagnosis, OnWorker};
use crate::ledger::observations::observed::Silence;
use crate::ledger::state::State;
use crate::ledger::values::details;
use crate::ledger::{
    Blocker, COMPLETED, Cause, Dependency, Episode, PANIC, Stage, Timestamp, Whereabouts,
    describe_panic,
};

fn blocker(cause: Cause, since: Timestamp, explanation: String) -> Blocker {
    Blocker { since: Some(since), explanation: Some(explanation), ..Blocker::new(cause) }
}

/// The rest of a ledger, as it bears on one episode.
#[derive(Clone, Copy)]
pub(in crate::ledger) struct Surroundings<'a> {
    pub state: &'a State,
    pub pages: &'a Pages,
}

impl Surroundings<'_> {
    /// The episode's diagnosis with its run's silent workers and its unready dependencies written
    /// in, if there are any.
    pub fn with_inferred_blockers(self, episode: &Episode) -> Option<Diagnosis> {
        let run = self.state.replicas.get(&episode.run)?;
        let declared = episode.depends_on().iter();
        let awaited: Vec<_> =
            declared.filter(|on| self.is_awaited(episode, on)).map(|on| &*on.export_id).collect();
        if awaited.is_empty() && run.silent_workers.is_empty() {
            return None;
        }
        let mut diagnosis = episode.diagnosis().cloned().unwrap_or_default();
        if !awaited.is_empty() {
            let explanation = format!("it waits for {}", awaited.join(", "));
            let waits = blocker(Cause::Dependency, episode.installed_at(), explanation);
            blame_dependencies(&mut diagnosis, waits, episode.hydrated_at().is_some());
        }
        for (id, silence) in run.silent_workers_of(episode) {
            diagnosis.worker(*id).set_blockers(vec![silent(silence, episode)]);
        }
        Some(diagnosis)
    }

    /// An export of another replica counts too, since a sink may be read anywhere.
    fn is_awaited(self, episode: &Episode, on: &Dependency) -> bool {
        let named = self.pages.find(&on.export_id).into_iter().map(|slot| &**self.pages.get(slot));
        let is_usable = |other: &Episode| {
            let health = self.state.health(other).map(|(health, _)| health);
            (health.is_some() || other.run == episode.run)
                && is_ready(health, other.stage(), other.details())
        };
        let mut named = named
            .filter(|other| {
                on.dataflow_id.map_or(!other.superseded, |id| {
                    other.run == episode.run && other.dataflow_id() == id
                })
            })
            .peekable();
        // One that was known and has left was dropped long ago.
        (named.peek().is_some() || on.dataflow_id.is_none()) && !named.any(is_usable)
    }
}

/// A source that has not advanced is taken to be where the dependencies are read. If no worker says
/// anything before it hydrates, the dependencies are all that is known.
fn blame_dependencies(diagnosis: &mut Diagnosis, waits: Blocker, is_hydrated: bool) {
    let mut said = diagnosis.workers.iter().filter_map(OnWorker::blockers).flatten();
    if said.any(|blocker| blocker.cause == Cause::Dependency) {
        return;
    }
    let mut has_looked = false;
    for worker in &mut diagnosis.workers {
        let Some(mut blockers) = worker.blockers().map(<[_]>::to_vec) else { continue };
        has_looked = true;
        for input in blockers.iter_mut().filter(|blocker| blocker.cause == Cause::Input) {
            (input.cause, input.explanation) = (waits.cause, waits.explanation.clone());
        }
        worker.set_blockers(blockers);
    }
    if let Some(worker) = diagnosis.workers.first_mut().filter(|_| !is_hydrated && !has_looked) {
        worker.set_blockers(vec![waits]);
    }
}

/// What a worker's silence means for one of its episodes.
fn silent(Silence { since, is_busy, whereabouts }: &Silence, episode: &Episode) -> Blocker {
    let waits = whereabouts.system_call.as_ref().map(|call| format!("waiting in {call}"));
    let doing = match (is_busy, waits) {
        (Some(true), _) => Some("burning CPU".into()),
        (_, Some(waits)) => Some(format!("{waits}, and uses no CPU,")),
        (Some(false), None) => Some("asleep or blocked, and uses no CPU,".into()),
        (None, None) => None,
    };
    let doing = doing.map(|doing| doing + " ").unwrap_or_default();
    let is_starved = whereabouts.starves(episode.dataflow_id());
    let explanation = match (whereabouts.is_in_operator, is_busy) {
        _ if is_starved => {
            let export = whereabouts.export_id.as_deref().unwrap_or("another dataflow");
            format!(
                "that operator is part of {export}, and keeps the worker {doing}inside one long call"
            )
        }
        _ if whereabouts.operator.is_some() => {
            format!("it has not stepped, and is {doing}inside one long call of that operator")
        }
        (Some(true), _) => {
            format!("it has not stepped, and is {doing}inside one long call of an operator")
        }
        (Some(false), _) => format!("it has not stepped, and is {doing}outside any operator"),
        (None, Some(true)) => "it has not stepped, and is burning CPU inside one long call".into(),
        (None, _) if whereabouts.system_call.is_some() => {
            format!("it has not stepped, and is {}", doing.trim_end_matches([' ', ',']))
        }
        (None, Some(false)) => {
            "it has not stepped, and uses no CPU: it is asleep, blocked, or not being stepped"
                .into()
        }
        (None, None) => {
            "it has not stepped: it is inside one long call, or is not being stepped".into()
        }
    };
    let cause = if is_starved { Cause::Starved } else { Cause::WorkerSilent };
    let Whereabouts { operator, address, location, context, stack, .. } = (**whereabouts).clone();
    Blocker { operator, address, location, context, stack, ..blocker(cause, *since, explanation) }
}

impl Episode {
    /// Its root causes, each with its worker if it has one. `diagnosis` is its own,
    /// [with inferred blockers](Surroundings::with_inferred_blockers) if it is live.
    pub(crate) fn blockers_from(
        &self,
        diagnosis: Option<&Diagnosis>,
    ) -> Vec<(Option<u32>, Blocker)> {
        let mut rows = self.gone_workers();
        // What holds a worker that has hydrated does not keep the others from that.
        let counts = |id: u32| {
            rows.binary_search_by_key(&Some(id), |gone| gone.0).is_err()
                && (self.hydrated_at().is_some() || !self.worker(id as u16).has(Stage::Hydrated))
        };
        let workers = diagnosis.into_iter().flat_map(|diagnosis| &diagnosis.workers);
        let said: Vec<_> = workers
            .filter(|worker| counts(worker.id))
            .flat_map(|worker| {
                worker.blockers().into_iter().flatten().map(|blocker| (worker.id, blocker))
            })
            .collect();
        self.add_observed(&said, &mut rows);
        if rows.is_empty() && self.started_at().is_none() {
            rows.push((
                None,
                blocker(Cause::Queued, self.installed_at(), "the host has not started it".into()),
            ));
        }
        for worker in self.workers().filter(|worker| !worker.has(Stage::WriteUnblocked)) {
            let explanation = || "it may not write: it is read-only".into();
            let blocked = worker
                .at(Stage::WriteBlocked)
                .map(|at| blocker(Cause::WriteBlocked, at, explanation()));
            rows.extend(blocked.map(|blocked| (Some(worker.id.into()), blocked)));
        }
        rows
    }

    /// The first panic that dropped it on some worker, as [`describe_panic`] puts it.
    pub(crate) fn panic(&self) -> Option<String> {
        let is_panicked = self.cause() == Some(PANIC);
        self.workers().filter(|_| is_panicked).find_map(|worker| self.panic_on(worker.id.into()))
    }

    fn panic_on(&self, worker: u32) -> Option<String> {
        let details = self.row_details(worker, Stage::Dropped)?;
        let member = |key| details::member(details, key);
        (member("cause")? == PANIC)
            .then(|| describe_panic(member("location").as_deref(), member("message").as_deref()))
    }

    /// Whether a worker has dropped it short of its end. Workers see that end one after another.
    pub(super) fn is_given_up_somewhere(&self) -> bool {
        self.is_closed_somewhere()
            && self
                .workers()
                .any(|worker| worker.is_closed() && !self.has_completed_on(worker.id.into()))
    }

    fn has_completed_on(&self, worker: u32) -> bool {
        let details = self.row_details(worker, Stage::Dropped);
        details.and_then(|details| details::member(details, "cause")).as_deref() == Some(COMPLETED)
    }

    /// In order, the workers that panicked, or let go of it while others had not. An orderly drop by all is no
    /// fault.
    fn gone_workers(&self) -> Vec<(Option<u32>, Blocker)> {
        let is_orderly = self.is_closed() && self.cause() != Some(PANIC);
        if !self.is_closed_somewhere() || is_orderly {
            return Vec::new();
        }
        let gone = self.workers().filter_map(|worker| {
            let (at, details) =
                (worker.at(Stage::Dropped)?, self.row_details(worker.id.into(), Stage::Dropped));
            let explanation = match self.panic_on(worker.id.into()) {
                Some(panic) => format!("it panicked{panic}"),
                _ if self.is_closed() || self.end.is_some() && self.hydrated_at().is_some() => {
                    return None;
                }
                _ if self.has_completed_on(worker.id.into()) => return None,
                None => {
                    let cause = details.and_then(|details| details::member(details, "cause"));
                    let cause = cause.map(|cause| format!(" ({cause:.200})")).unwrap_or_default();
                    format!("it dropped the export{cause}")
                }
            };
            Some((Some(worker.id.into()), blocker(Cause::WorkerGone, at, explanation)))
        });
        gone.collect()
    }

    fn add_observed(&self, said: &[(u32, &Blocker)], rows: &mut Vec<(Option<u32>, Blocker)>) {
        // How many workers share each, until it has its row.
        let mut sharing = foldhash::HashMap::<_, Option<usize>>::default();
        for (_, blocker) in said.iter().filter(|(_, blocker)| blocker.is_shared) {
            *sharing.entry(blocker.identity()).or_default().get_or_insert(0) += 1;
        }
        for (worker, blocker) in said {
            // A worker that knows that it is the one has a row of its own.
            if !blocker.is_shared && blocker.cause != Cause::Dependency {
                rows.push((Some(*worker), Blocker::clone(blocker)));
                continue;
            }
            let needs_all = !matches!(blocker.cause, Cause::Iterating | Cause::Dependency);
            let count = sharing.entry(blocker.identity()).or_insert(Some(0));
            if count.take_if(|count| !needs_all || *count >= self.worker_count().into()).is_some() {
                rows.push((None, Blocker::clone(blocker)));
            }
        }
    }
}
