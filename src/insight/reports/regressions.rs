//! Each user id's latest hydration, against what is usual for it.

use std::collections::BTreeMap;

use crate::insight::evidence::OperatorTotal;
use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::Lifecycle;
use crate::insight::records::Records;
use crate::insight::usual::{Hydration, Hydrations, latest, median};
use crate::ledger::{EpisodeKey, Fate};

/// One comparison.
#[derive(Debug)]
pub(crate) struct Regression {
    /// It has hydrated, or was lost after it had taken longer than usual.
    pub episode: Lifecycle,
    pub took_micros: i64,
    /// The median of the hydrations that it is compared with, their number, and the last of them.
    pub usual_micros: i64,
    pub compared: usize,
    pub last_compared: EpisodeKey,
    /// The operator whose time grew most since that one, if both were diagnosed.
    pub growth: Option<Growth>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Growth {
    pub operator: String,
    pub micros: i64,
}

/// The latest attempts of one id on one replica.
#[derive(Default)]
struct Attempts {
    hydrated: Option<Lifecycle>,
    lost: Option<Lifecycle>,
}

/// How long the episode took to hydrate, or had tried when it was lost.
fn took_micros(episode: &Lifecycle) -> Option<i64> {
    let lost_at = episode.alive_until.filter(|_| episode.fate == Fate::Lost);
    let tried = lost_at.zip(episode.started_at).map(|(lost, started)| lost.micros_since(started));
    episode.hydration_micros().or(tried.filter(|tried| *tried > 0))
}

/// Compares the replicas that are `chosen` with the replica `against`. By default that is the export's own or, where it has no
/// earlier hydration, the one on which it was last fastest.
pub(crate) fn regressions(
    records: &Records,
    chosen: &Selection,
    against: Option<&str>,
) -> Answer<Vec<Regression>> {
    let episodes = latest_attempts(records, &chosen.whole_replicas())?;
    let hydrations = Hydrations::read_for(records, &Vec::from_iter(&episodes), against)?;
    let compare = |episode: Lifecycle| {
        let took_micros = took_micros(&episode)?;
        let others = latest(baseline(&episode, &hydrations, against)?);
        let (usual_micros, last_compared) = (median(others)?, others.last()?.key.clone());
        let is_telling = episode.hydrated_at.is_some() || took_micros > usual_micros;
        let (compared, growth) = (others.len(), None);
        is_telling.then_some(Regression {
            episode,
            took_micros,
            usual_micros,
            compared,
            last_compared,
            growth,
        })
    };
    let mut all = Vec::from_iter(episodes.into_iter().filter_map(compare));
    let sides = all.iter().flat_map(|each| [&each.episode.key, &each.last_compared]);
    let evidence = records.evidence(&Selection::keys(sides))?;
    let operators = |key: &EpisodeKey| evidence.get(key).map_or(&[][..], |found| &found.operators);
    for each in &mut all {
        each.growth = most_grown(operators(&each.episode.key), operators(&each.last_compared));
    }
    Ok(all)
}

/// Of each user id on each replica: its latest hydration, and a later attempt that was lost.
fn latest_attempts(records: &Records, chosen: &Selection) -> Answer<Vec<Lifecycle>> {
    let mut by_id = BTreeMap::<_, Attempts>::new();
    records.each_lifecycle(chosen, |episode| {
        if !episode.is_user() || took_micros(episode).is_none() {
            return Ok(());
        }
        let id = (episode.key.run.replica.clone(), episode.key.export_id.clone());
        let Attempts { hydrated, lost } = by_id.entry(id).or_default();
        let kept = if episode.hydrated_at.is_some() { hydrated } else { lost };
        if kept.is_none() {
            records.charge(3 * episode.bytes())?;
        }
        if kept.as_ref().is_none_or(|kept| kept.key < episode.key) {
            *kept = Some(episode.clone());
        }
        Ok(())
    })?;
    let latest = by_id.into_values().flat_map(|Attempts { hydrated, lost }| {
        let lost = lost.filter(|lost| hydrated.as_ref().is_none_or(|done| done.key < lost.key));
        hydrated.into_iter().chain(lost)
    });
    Ok(latest.collect())
}

/// The hydrations that the episode is compared with, oldest first.
fn baseline<'a>(
    episode: &'a Lifecycle,
    hydrations: &'a Hydrations,
    against: Option<&str>,
) -> Option<&'a [Hydration]> {
    let replica = &*episode.key.run.replica;
    match (against, hydrations.earlier(episode)) {
        (Some(against), _) => (against != replica).then(|| hydrations.on(against, episode)),
        (None, earlier @ [_, ..]) => Some(earlier),
        (None, []) => {
            let speed =
                |all: &'a [Hydration]| all.last().map(|last| (last.micros, &*last.key.run.replica));
            let fastest = hydrations.elsewhere(episode).min_by_key(|all| speed(all))?;
            let is_itself_fastest = episode
                .hydration_micros()
                .is_some_and(|micros| Some((micros, replica)) < speed(fastest));
            (!is_itself_fastest).then_some(fastest)
        }
    }
}

fn most_grown(operators: &[OperatorTotal], earlier: &[OperatorTotal]) -> Option<Growth> {
    let growth = |operator: &OperatorTotal| operator.busy_micros - operator.busy_micros_in(earlier);
    let most = operators.iter().rev().max_by_key(|operator| growth(operator))?;
    (!earlier.is_empty() && growth(most) > 0)
        .then(|| Growth { operator: most.label(), micros: growth(most) })
}
