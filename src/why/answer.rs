//! Chooses what to say of an episode, and follows its dependencies to the root.

use super::durations::human_duration;
use super::facts::{EXPORTS, Facts};
use super::key::Key;
use super::row::Row;
use super::words;

const OFF: &str = "No cause is known: diagnosis is off for it, or it began less than a tick ago. \
                   Call watch_all or diagnose on every worker, after the program has registered \
                   its own loggers.";
const UNREPORTED: &str = "No cause is known: no worker has reported on its operators, as when one is \
                       inside a long call.";

impl Facts {
    /// The lines that explain one of the episodes that were read; `None` if it is not recorded.
    pub fn answer(&self, key: &Key) -> Option<Vec<String>> {
        let mut answer = Answer { facts: self, lines: Vec::new(), explained: Vec::new() };
        answer.explain(key, self.episode(key)?);
        Some(answer.lines)
    }
}

struct Answer<'a> {
    facts: &'a Facts,
    lines: Vec<String>,
    explained: Vec<Key>,
}

impl Answer<'_> {
    fn say(&mut self, depth: usize, line: &str) {
        self.lines.push("  ".repeat(depth) + line);
    }

    fn explain(&mut self, key: &Key, episode: &Row) {
        let facts = self.facts;
        let is_hydrated = episode.get("hydration_time").is_some();
        // Once it has fallen behind, how it hydrated is beside the point.
        let has_fallen_behind =
            is_hydrated && ["lagging", "degraded"].contains(&episode.text("health"));
        let usual = facts.usual_micros(key).filter(|_| !has_fallen_behind).map(human_duration);
        let usual = usual.map(|usual| format!("; it usually takes {usual}")).unwrap_or_default();
        self.say(0, &format!("{} {}{usual}.", words::title(episode), words::state(episode)));
        words::frontier(episode).iter().for_each(|line| self.say(1, line));
        self.blame(key, episode, 1);
        if has_fallen_behind {
            return;
        }
        let (blockers, operators) = (facts.blockers(key), facts.operators(key));
        let is_working =
            blockers.iter().any(|own| ["computing", "iterating"].contains(&own.text("cause")));
        // What an export that stands still has cost is beside the point, unless it was killed.
        let has_telling_cost =
            is_hydrated || is_working || blockers.is_empty() || episode.text("fate") == "lost";
        match facts.profile(key) {
            None if is_hydrated && blockers.is_empty() => {
                self.say(1, "Where its time went is not known: diagnosis is off for it.")
            }
            Some(profile) if has_telling_cost => self.say(1, &words::profile(profile)),
            _ => {}
        }
        let costs = words::costs(operators).filter(|_| is_hydrated || is_working);
        let change = facts.earlier(key).next().and_then(|before| {
            words::change(episode, operators, before, facts.operators(&before.key()))
        });
        costs.chain(change).for_each(|line| self.say(1, &line));
    }

    /// Says what holds the episode, and what holds whatever that waits for.
    fn blame(&mut self, key: &Key, episode: &Row, depth: usize) {
        let blockers = self.facts.blockers(key);
        self.explained.push(key.clone());
        let is_alike = |a: &Row, b: &Row| {
            ["cause", "address", "explanation"].iter().all(|at| a.get(at) == b.get(at))
        };
        let distinct = blockers
            .iter()
            .enumerate()
            .filter(|(at, row)| !blockers[..*at].iter().any(|other| is_alike(row, other)));
        let (waits, others): (Vec<_>, Vec<_>) =
            distinct.map(|own| own.1).partition(|row| row.text("cause") == "dependency");
        for blocker in others.iter().take(words::SHOWN) {
            let alike = blockers.iter().filter(|other| is_alike(blocker, other));
            let mut workers = Vec::from_iter(alike.filter_map(|own| own.get("worker_id")));
            workers.sort_by_key(|id| (id.len(), *id));
            self.say(depth, &words::blocker(episode, blocker, &workers));
        }
        if let more @ 1.. = others.len().saturating_sub(words::SHOWN) {
            self.say(depth, &format!("hydralog.blockers has {more} more."));
        }
        if let Some(wait) = waits.first() {
            let before = self.lines.len();
            self.follow(key, episode, depth);
            if self.lines.len() == before {
                self.say(depth, &words::blocker(episode, wait, &[]));
            }
        }
        if let unheard @ [_, ..] = &self.facts.unheard_workers(key)[..] {
            self.say(depth, &words::unheard(episode, unheard));
        } else if blockers.is_empty() && episode.get("hydration_time").is_none() {
            let reason = match (self.facts.operators(key), self.facts.profile(key)) {
                ([], None) => OFF,
                ([], Some(_)) => UNREPORTED,
                _ => "No cause is known: at the last look, no single thing held its frontier.",
            };
            self.say(depth, reason);
        } else if blockers.is_empty() && episode.text("health") == "lagging" {
            let moving = "Nothing has held it for a whole tick: it moves, but too slowly or from \
                          too far behind.";
            self.say(depth, if episode.get("lag").is_some() { moving } else { OFF });
        }
    }

    /// Explains each export that the episode reads, and that is not ready or is itself held.
    fn follow(&mut self, key: &Key, episode: &Row, depth: usize) {
        let facts = self.facts;
        for on in facts.dependencies(key).filter_map(|own| own.1) {
            let Some(other) = facts.episode(&on) else { continue };
            let is_ready = (other.get("health"))
                .map_or(other.get("hydration_time").is_some(), |own| own == "ready");
            let holds_it = !is_ready
                || (episode.get("hydration_time").is_some() && !facts.blockers(&on).is_empty());
            if holds_it && self.explained.len() < EXPORTS && !self.explained.contains(&on) {
                let waits = if episode.text("fate") == "live" { "waits" } else { "waited" };
                let (title, state) = (words::title(other), words::state(other));
                self.say(depth, &format!("It {waits} for {title}, which {state}."));
                self.blame(&on, other, depth + 1);
            }
        }
    }
}
