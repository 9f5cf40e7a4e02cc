//! Writes a timeline as Chrome trace events, which Perfetto opens.

use serde_json::{Value, json};

use super::{Bar, Timeline};
use crate::ledger::Stage;

/// What an episode is doing from each stage on.
const PHASES: [&str; 6] =
    ["queued", "hydrating", "hydrated", "write blocked", "writing", "written"];

impl Timeline {
    /// The trace as JSON: a process for each run, a track for each episode, a slice for each stage.
    pub fn to_trace(&self) -> String {
        let (mut runs, mut events) = (Vec::new(), Vec::<Value>::new());
        for (tid, bar) in (1..).zip(&self.episodes) {
            let run = format!("{} (run {})", bar.replica, bar.run);
            let pid = 1 + runs.iter().position(|known| *known == run).unwrap_or_else(|| {
                events.push(json!({
                    "ph": "M", "name": "process_name", "pid": runs.len() + 1,
                    "args": { "name": run },
                }));
                runs.push(run);
                runs.len() - 1
            });
            let name = format!(
                "{} #{} {}",
                bar.export_id,
                bar.dataflow_id,
                bar.name.as_deref().unwrap_or_default()
            );
            events.push(json!({
                "ph": "M", "name": "thread_name", "pid": pid, "tid": tid,
                "args": { "name": name.trim_end() },
            }));
            let args = json!({
                "export_id": bar.export_id, "dataflow_id": bar.dataflow_id, "fate": bar.fate,
                "superseded": bar.superseded, "details": bar.details, "cause": bar.cause,
            });
            let (starts, end) = bar.phases(self.now);
            let ends = starts.iter().skip(1).map(|next| next.1).chain([end]);
            for ((phase, ts), end) in starts.iter().zip(ends) {
                events.push(json!({
                    "ph": "X", "name": phase, "cat": bar.population, "pid": pid, "tid": tid,
                    "ts": ts, "dur": (end - ts).max(0), "args": args,
                }));
            }
            if bar.fate != "live" {
                events.push(json!({
                    "ph": "i", "s": "t", "name": bar.fate, "pid": pid, "tid": tid,
                    "ts": end, "args": args,
                }));
            }
        }
        json!({ "traceEvents": events, "displayTimeUnit": "ms" }).to_string()
    }
}

impl Bar {
    /// When each phase began, and when the last one ends.
    fn phases(&self, now: i64) -> (Vec<(&'static str, i64)>, i64) {
        let (mut starts, mut latest) = (Vec::new(), i64::MIN);
        for (stage, phase) in Stage::ALL.into_iter().zip(PHASES) {
            let earliest = self.workers.iter().filter_map(|(_, times)| times[stage as usize]).min();
            if let Some(at) = if stage < Stage::Hydrated {
                earliest
            } else {
                self.hydrated_at.and(earliest).max(self.hydrated_at.filter(|_| earliest.is_some()))
            } {
                latest = latest.max(at);
                starts.push((phase, latest));
            }
        }
        let last = self
            .workers
            .iter()
            .flat_map(|(_, times)| times.iter().flatten())
            .copied()
            .max()
            .unwrap_or(now);
        (starts, if self.fate == "live" { now.max(last) } else { last })
    }
}
