//! Writes a timeline as Chrome trace events, which Perfetto opens.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Timeline;
use crate::insight::page::bar::{Bar, Phase};
use crate::ledger::{Sample, Timestamp};

/// An episode, with the numbers of its process and its thread.
struct Track<'a> {
    bar: &'a Bar,
    pid: usize,
    tid: usize,
}

/// The resident size and the limit of each run's process, by its number and the time.
type ProcessSizes = BTreeMap<(usize, i64), (u64, Option<u64>)>;

/// The event that sets those of a counter's figures that are known, if any is.
fn counter(pid: usize, name: &str, at: i64, figures: [(&str, Option<u64>); 2]) -> Option<Value> {
    let known = figures.into_iter().filter_map(|(name, figure)| Some((name, figure?)));
    let args = BTreeMap::from_iter(known);
    (!args.is_empty())
        .then(|| json!({ "ph": "C", "name": name, "pid": pid, "ts": at, "args": args }))
}

impl Timeline {
    /// The trace as JSON: a process for each run, a track for each episode, a slice for each stage,
    /// an arrow for each dependency, and counters of memory. The slice `hydrating` has the explanation.
    pub fn to_trace(&self) -> String {
        let (mut runs, mut tracks, mut events) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let mut processes = ProcessSizes::new();
        for (tid, bar) in (1..).zip(&self.episodes) {
            let next = runs.len() + 1;
            let pid = *runs.entry(&bar.key.run).or_insert_with(|| {
                let began = Timestamp::from_micros(bar.run_began_at);
                let name = format!("{} (run {}, from {began})", bar.key.run.replica, bar.key.run.run);
                events.push(
                    json!({ "ph": "M", "name": "process_name", "pid": next, "args": { "name": name } }),
                );
                next
            });
            let track = Track { bar, pid, tid };
            track.write(&mut events);
            track.write_counters(&mut events, &mut processes);
            tracks.insert(&bar.key, track);
        }
        for ((pid, at), (resident, limit)) in processes {
            events.extend(counter(
                pid,
                "process memory",
                at,
                [("bytes", Some(resident)), ("limit", limit)],
            ));
        }
        for reader in tracks.values() {
            let dependencies =
                reader.bar.explanation.iter().flat_map(|explanation| &explanation.dependencies);
            for read in dependencies.filter_map(|on| tracks.get(on.episode.as_ref()?)) {
                events.extend(read.arrow_to(reader, events.len()).into_iter().flatten());
            }
        }
        json!({ "traceEvents": events, "displayTimeUnit": "ms" }).to_string()
    }
}

impl Track<'_> {
    fn event(&self, mut members: Value) -> Value {
        (members["pid"], members["tid"]) = (self.pid.into(), self.tid.into());
        members
    }

    /// The phase in which it hydrated, or else the one in which it waited to.
    fn work(&self) -> Option<&Phase> {
        let phases = &self.bar.phases;
        phases.iter().find(|phase| phase.name == "hydrating").or(phases.first())
    }

    fn write(&self, events: &mut Vec<Value>) {
        let Bar { key, name, fate, phases, critical_step, .. } = self.bar;
        let name = name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let step = critical_step.map(|step| format!(" (critical path, step {step})"));
        let name =
            format!("{} #{}{name}{}", key.export_id, key.dataflow_id, step.unwrap_or_default());
        events.push(
            self.event(json!({ "ph": "M", "name": "thread_name", "args": { "name": name } })),
        );
        let args = json!({
            "export_id": key.export_id, "dataflow_id": key.dataflow_id.to_string(), "fate": fate,
            "superseded": self.bar.superseded, "details": self.bar.details,
            "cause": self.bar.cause, "health": self.bar.health,
        });
        for (number, phase) in (1..).zip(phases) {
            let mut args = args.clone();
            if fate == "lost" && number == phases.len() {
                args["duration"] = json!("at least");
            }
            if self.work().is_some_and(|work| work.name == phase.name) {
                self.explain(&mut args);
            }
            events.push(self.event(json!({
                "ph": "X", "name": phase.name, "cat": self.bar.population,
                "ts": phase.from, "dur": phase.to - phase.from, "args": args,
            })));
        }
        let end = phases.last().filter(|_| fate != "live");
        events.extend(end.map(|last| {
            self.event(json!({ "ph": "i", "s": "t", "name": fate, "ts": last.to, "args": args }))
        }));
    }

    /// Writes what the episode held, and adds the sizes of its process to `processes`.
    fn write_counters(&self, events: &mut Vec<Value>, processes: &mut ProcessSizes) {
        let Bar { key, explanation, .. } = self.bar;
        let Some(interior) = explanation.as_ref().and_then(|it| it.interior.as_ref()) else {
            return;
        };
        let name = format!("{} #{} holds", key.export_id, key.dataflow_id);
        for reading in &interior.samples {
            let Sample { bytes, records, process_memory, memory_limit, .. } = reading.sample;
            events.extend(counter(
                self.pid,
                &name,
                reading.at,
                [("bytes", bytes), ("records", records)],
            ));
            processes
                .extend(process_memory.map(|size| ((self.pid, reading.at), (size, memory_limit))));
        }
    }

    fn explain(&self, args: &mut Value) {
        args["critical_step"] = json!(self.bar.critical_step);
        args["silent_workers"] = json!(self.bar.silent_workers);
        if let Some(explanation) = &self.bar.explanation {
            args["why"] = json!(explanation.why.join("\n"));
            args["depends_on"] = explanation.dependencies.iter().map(|on| &*on.export_id).collect();
            args["operators"] = json!(explanation.operators);
            args["earlier"] = json!(explanation.earlier);
            args["findings"] = json!(explanation.findings);
        }
    }

    /// The two ends of an arrow between the slices of [`Self::work`]. Each end must lie within its
    /// slice, and time must not run backwards.
    fn arrow_to(&self, reader: &Self, id: usize) -> Option<[Value; 2]> {
        let (from, to) = (self.work()?, reader.work()?);
        let arrival = to.from.max(from.from);
        let end = |track: &Self, kind, ts| {
            track.event(json!({
                "ph": kind, "bp": "e", "id": id, "name": "dependency", "cat": "dependency", "ts": ts,
            }))
        };
        (from.from < from.to && arrival < to.to)
            .then(|| [end(self, "s", from.from), end(reader, "f", arrival)])
    }
}
