//! Writes a timeline as Chrome trace events, which Perfetto opens.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Timeline;
use crate::insight::page::bar::{Bar, Phase};
use crate::ledger::Timestamp;

/// An episode, with the numbers of its process and its thread.
struct Track<'a> {
    bar: &'a Bar,
    pid: usize,
    tid: usize,
}

impl Timeline {
    /// The trace as JSON: a process for each run, a track for each episode, a slice for each stage,
    /// and an arrow for each dependency. The slice `hydrating` has the explanation.
    pub fn to_trace(&self) -> String {
        let (mut runs, mut tracks, mut events) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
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
            tracks.insert(&bar.key, track);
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

    fn explain(&self, args: &mut Value) {
        args["critical_step"] = json!(self.bar.critical_step);
        args["silent_workers"] = json!(self.bar.silent_workers);
        if let Some(explanation) = &self.bar.explanation {
            args["why"] = json!(explanation.why.join("\n"));
            args["depends_on"] = explanation.dependencies.iter().map(|on| &*on.export_id).collect();
            args["operators"] = json!(explanation.operators);
            args["earlier"] = json!(explanation.earlier);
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
