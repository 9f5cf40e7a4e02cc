//! Chooses what to say of an episode, and follows its dependencies to the root.

use super::background::{Background, EXPORTS};
use super::usage;
use super::words::{self, SHOWN};
use crate::insight::findings::findings;
use crate::insight::lifecycle::Lifecycle;
use crate::insight::text::{first_few, joined};
use crate::insight::usage::Ending;
use crate::ledger::{Blocker, Cause, EpisodeKey, Fate, Health, Stage, has_line};

const OFF: &str = "No cause is known: diagnosis is off for it, or it began less than a tick ago. \
                   Call watch_all or diagnose on every worker, after the program has registered \
                   its own loggers.";
const UNREPORTED: &str = "No cause is known: no worker has reported on its operators, as when one \
                          is inside a long call.";
const NO_SINGLE_CAUSE: &str =
    "No cause is known: at the last look, no single thing held its frontier.";
const NO_LINES: &str = "For lines in place of functions, build with debug = \"line-tables-only\" in the \
                        profile in Cargo.toml, and do not strip.";
const STALE: &str = "The collector was killed, and may have lost the last news of its frontier. Its \
                     sender has not given that again yet.";
const TOO_SLOW: &str =
    "Nothing has held it for a whole tick: it moves, but too slowly or from too far behind.";

impl Background<'_> {
    /// The lines that explain one of the episodes that were read; `None` if it is not recorded.
    pub fn explain(&self, key: &EpisodeKey) -> Option<Vec<String>> {
        let (lines, explained, path) = Default::default();
        let mut answer = Answer { background: self, lines, explained, path };
        answer.explain(self.episodes.get(key)?);
        if answer.lacks_lines() {
            answer.say(1, NO_LINES);
        }
        Some(answer.lines)
    }
}

struct Answer<'a> {
    background: &'a Background<'a>,
    lines: Vec<String>,
    explained: Vec<EpisodeKey>,
    /// The episodes that wait, each for the next, from the first that is explained.
    path: Vec<EpisodeKey>,
}

/// A blocker, and the workers that have it in common.
struct Shared<'a> {
    blocker: &'a Blocker,
    workers: Vec<u32>,
}

/// Groups the blockers that would read alike, keeping their order.
fn group(blockers: &[(Option<u32>, Blocker)]) -> Vec<Shared<'_>> {
    let (mut groups, mut places) = (Vec::<Shared>::new(), foldhash::HashMap::default());
    for (worker, blocker) in blockers {
        let Blocker { cause, address, time, explanation, stack, .. } = blocker;
        let place =
            *places.entry((cause, address, time, explanation, stack)).or_insert_with(|| {
                groups.push(Shared { blocker, workers: Vec::new() });
                groups.len() - 1
            });
        groups[place].workers.extend(worker);
    }
    for group in &mut groups {
        group.workers.sort_unstable();
    }
    groups
}

impl Answer<'_> {
    fn say(&mut self, depth: usize, line: &str) {
        self.lines.push("  ".repeat(depth) + line);
    }

    /// Whether it names Rust functions as places, and no line.
    fn lacks_lines(&self) -> bool {
        let evidence = self.explained.iter().map(|key| self.background.evidence(key));
        let places = evidence.flat_map(|evidence| {
            let blockers = evidence.blockers.iter();
            let blamed = blockers.flat_map(|(_, blocker)| [&blocker.location, &blocker.stack]);
            blamed.chain(evidence.operators.iter().map(|operator| &operator.location)).flatten()
        });
        let spans =
            self.explained.iter().filter_map(|key| self.background.usage.get(key)?.recent.as_ref());
        let active = spans.flat_map(|span| &span.operators);
        let places = places.chain(active.filter_map(|it| it.total.name.location.as_ref()));
        let named = places.flat_map(|places| places.lines());
        let named = named.filter(|place| self.lines.iter().any(|line| line.contains(place)));
        let named = Vec::from_iter(named);
        named.iter().any(|place| place.contains("::")) && !named.into_iter().any(has_line)
    }

    fn explain(&mut self, episode: &Lifecycle) {
        let Background { snapshot, hydrations, .. } = self.background;
        let (now, title) = (snapshot.now(), words::title(episode, snapshot));
        let is_hydrated = episode.hydrated_at.is_some();
        let unfollowed = self.background.evidence(&episode.key).unfollowed.as_ref();
        if let Some(reason) = unfollowed.filter(|_| !is_hydrated) {
            return self.explain_unfollowed(episode, reason);
        }
        // Once it has fallen behind, how it hydrated is beside the point.
        let has_fallen_behind = episode.stall().is_some()
            || is_hydrated
                && matches!(
                    episode.health(),
                    Some(Health::Lagging | Health::Degraded | Health::Unknown)
                );
        // Another replica's time helps only someone who is waiting for this one.
        let is_awaited = !is_hydrated && episode.health().is_some();
        let usual = hydrations
            .usual(episode)
            .filter(|usual| !has_fallen_behind && (is_awaited || usual.borrowed_from.is_empty()));
        let usual = usual.as_ref().map(words::usually).unwrap_or_default();
        self.say(0, &format!("{title} {}{usual}.", words::state(episode, now)));
        if let Some(failure) =
            snapshot.storage_failure().filter(|_| episode.health() == Some(Health::Unknown))
        {
            return self.say(1, &format!("The collector takes no news of it: {failure}."));
        }
        let unknown = episode.status.as_ref().filter(|status| status.health == Health::Unknown);
        if unknown.is_some_and(|status| status.freshness.is_stale) {
            self.say(1, STALE);
            return self.account_for_usage(episode);
        }
        if let Some(line) = words::frontier(episode, now) {
            self.say(1, &line);
        }
        if episode.health() == Some(Health::Ready) && episode.stall().is_none() {
            self.explain_rest(episode, 1);
        } else {
            self.blame(episode, 1);
        }
        self.account_for_usage(episode);
        if !has_fallen_behind {
            self.account_for_time(episode);
        }
    }

    /// Gives its findings, and what it does and holds now or did at its end.
    fn account_for_usage(&mut self, episode: &Lifecycle) {
        let background = self.background;
        let Some(known) = background.usage.get(&episode.key) else { return };
        let mut lines = usage::findings(&findings(known));
        // Hydration's profile has the same, unless a worker is too busy to send it.
        let mut blockers = background.evidence(&episode.key).blockers.iter();
        let is_news = match episode.hydrated_at {
            Some(at) => known
                .recent
                .as_ref()
                .is_some_and(|span| span.until.micros_since(at) >= span.micros / 10 * 9),
            None => {
                known.phase.ending == Ending::Abrupt
                    || blockers.any(|(_, blocker)| blocker.cause.is_silence())
            }
        };
        if is_news {
            lines.extend(usage::work(known, background.snapshot.now()));
        }
        // A run's processes go on changing after one of its exports is dropped.
        let of_run = background.processes.get(&*episode.key.run).filter(|_| !episode.is_dropped());
        let own = Vec::from_iter(&known.processes);
        lines.extend(usage::memory(known, of_run.unwrap_or(&own)));
        for line in lines {
            self.say(1, &line);
        }
    }

    /// Says what a ready episode is doing, and whose input it waits for in the end.
    fn explain_rest(&mut self, episode: &Lifecycle, depth: usize) {
        let background = self.background;
        self.explained.push(episode.key.clone());
        let blockers = |key: &EpisodeKey| &background.evidence(key).blockers;
        let read = background.episodes_read_by(&episode.key);
        let resting = Vec::from_iter(
            read.filter_map(|key| background.episodes.get(&key))
                .filter(|other| !blockers(&other.key).is_empty()),
        );
        for Shared { blocker, workers } in group(blockers(&episode.key)).iter().take(SHOWN) {
            let lines_before = self.lines.len();
            for other in resting.iter().filter(|_| blocker.cause == Cause::Dependency) {
                if self.explained.len() < EXPORTS && !self.explained.contains(&other.key) {
                    let title = words::title(other, background.snapshot);
                    self.say(depth, &format!("It is idle: it waits for {title}."));
                    self.explain_rest(other, depth + 1);
                }
            }
            if self.lines.len() == lines_before {
                self.say(depth, &words::ordinary(blocker, workers));
            }
        }
    }

    fn explain_unfollowed(&mut self, episode: &Lifecycle, reason: &str) {
        let snapshot = self.background.snapshot;
        let state = match episode.fate {
            Fate::Live => words::state(episode, snapshot.now()),
            _ => format!("was of unknown health until {}", words::ending(episode)),
        };
        self.say(0, &format!("{} {state}.", words::title(episode, snapshot)));
        self.say(1, &words::sentence(reason));
        if !self.background.evidence(&episode.key).blockers.is_empty() {
            self.blame(episode, 1);
        }
    }

    /// Says where the time of its hydration went, and how that compares with the one before.
    fn account_for_time(&mut self, episode: &Lifecycle) {
        let background = self.background;
        let evidence = background.evidence(&episode.key);
        let (is_hydrated, is_held) = (episode.hydrated_at.is_some(), !evidence.blockers.is_empty());
        let has_worked =
            is_hydrated || evidence.blockers.iter().any(|(_, blocker)| blocker.cause.is_work());
        match &evidence.profile {
            None if is_hydrated && !is_held => {
                self.say(1, "Where its time went is not known: diagnosis is off for it.")
            }
            // What an export that stands still has cost is beside the point, unless it was killed.
            Some(profile) if has_worked || !is_held || episode.fate == Fate::Lost => {
                self.say(1, &words::profile(profile))
            }
            _ => {}
        }
        if has_worked {
            for line in words::costs(&evidence.operators) {
                self.say(1, &line);
            }
        }
        if let Some(took) = episode.hydration_micros()
            && let Some(previous) = background.hydrations.earlier(episode).last()
        {
            let earlier = &background.evidence(&previous.key).operators;
            self.say(1, &words::change(took, &evidence.operators, previous.micros, earlier));
        }
    }

    /// Says what holds the episode, and what holds whatever that waits for.
    fn blame(&mut self, episode: &Lifecycle, depth: usize) {
        let (background, now) = (self.background, self.background.snapshot.now());
        let blockers = &background.evidence(&episode.key).blockers;
        self.explained.push(episode.key.clone());
        let behind = background.workers_short_of(Stage::Hydrated, episode);
        if !behind.is_empty() && behind.len() < episode.workers.len() {
            self.say(depth, &words::partly_hydrated(episode, &behind));
        }
        let (waits, others): (Vec<_>, Vec<_>) =
            group(blockers).into_iter().partition(|group| group.blocker.cause == Cause::Dependency);
        for Shared { blocker, workers } in others.iter().take(SHOWN) {
            self.say(depth, &words::blocker(episode, blocker, workers, now));
            if let Some(line) = words::stack(episode, blocker) {
                self.say(depth + 1, &line);
            }
        }
        if others.len() > SHOWN {
            self.say(depth, &format!("hydralog.blockers has {} more.", others.len() - SHOWN));
        }
        if let Some(wait) = waits.first() {
            let lines_before = self.lines.len();
            self.path.push(episode.key.clone());
            self.follow(episode, depth);
            self.path.pop();
            if self.lines.len() == lines_before {
                self.say(depth, &words::blocker(episode, wait.blocker, &[], now));
            }
        }
        if blockers.is_empty() {
            self.explain_lack_of_blockers(episode, depth);
        }
    }

    fn explain_lack_of_blockers(&mut self, episode: &Lifecycle, depth: usize) {
        let evidence = self.background.evidence(&episode.key);
        let unheard = self.background.workers_short_of(Stage::Installed, episode);
        let lagging = episode.status.as_ref().filter(|status| status.health == Health::Lagging);
        if !unheard.is_empty() {
            self.say(depth, &words::unheard(episode, &unheard));
        } else if episode.hydrated_at.is_none() {
            let reason = match (&evidence.operators[..], &evidence.profile) {
                ([], None) => OFF,
                ([], Some(_)) => UNREPORTED,
                _ => NO_SINGLE_CAUSE,
            };
            self.say(depth, reason);
        } else if let Some(status) = lagging {
            self.say(depth, if status.freshness.lag_micros.is_some() { TOO_SLOW } else { OFF });
        }
    }

    /// Explains each export that the episode reads, and that is not ready or is itself held.
    fn follow(&mut self, episode: &Lifecycle, depth: usize) {
        let Background { snapshot, episodes, .. } = self.background;
        let waits = if episode.is_live() { "waits" } else { "waited" };
        let mut left_out = Vec::new();
        for key in self.background.episodes_read_by(&episode.key) {
            let Some(other) = episodes.get(&key) else { continue };
            let is_held = !self.background.evidence(&key).blockers.is_empty();
            if other.is_ready() && !(episode.hydrated_at.is_some() && is_held) {
                continue;
            }
            let title = words::title(other, snapshot);
            if let Some(first) = self.path.iter().position(|waiting| *waiting == key) {
                let circle = self.path[first..].iter().chain([&key]).map(|key| &key.export_id);
                let circle = joined(circle, ", then ");
                self.say(depth, &format!("It {waits} for {title}. That closes a circle, in which none can go on: {circle}."));
            } else if self.explained.contains(&key) {
                continue;
            } else if self.explained.len() < EXPORTS {
                let state = words::state(other, snapshot.now());
                self.say(depth, &format!("It {waits} for {title}, which {state}."));
                self.blame(other, depth + 1);
            } else {
                left_out.push(title);
            }
        }
        if !left_out.is_empty() {
            let titles = first_few(&left_out, left_out.len());
            self.say(depth, &format!("It {waits} for {titles}. This answer stops at {EXPORTS} exports: ask about that to go on."));
        }
    }
}
