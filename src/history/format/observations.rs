//! Observations, to and from version 2.

use super::v2;
use super::values::by_name;
use crate::ledger::{Blocker, Cause, Dependency, Frontier, Observation, OperatorCost, Timestamp};

by_name!(Cause, v2::Cause:
    Queued, Input, Dependency, Capability, Computing, Iterating, WriteBlocked, WorkerSilent, WorkerGone,
    Unread, Starved, Unknown);

impl v2::Observation {
    pub fn of(worker_id: Option<u32>, mut observation: Observation) -> Self {
        let Observation {
            blockers,
            operators,
            peak_records,
            peak_memory,
            depends_on,
            frontier,
            ..
        } = &mut observation;
        let (blockers, operators, frontier) = (blockers.take(), operators.take(), frontier.take());
        let (peak_records, peak_memory) = (peak_records.take(), peak_memory.take());
        let depends_on = std::mem::take(depends_on);
        let further =
            (!observation.is_empty()).then(|| serde_json::to_string(&observation).ok()).flatten();
        let blocker = |blocker: Blocker| v2::Blocker {
            cause: blocker.cause.into(),
            operator: blocker.operator,
            address: blocker.address,
            time: blocker.time,
            since: blocker.since.map(Timestamp::micros),
            explanation: blocker.explanation,
            is_shared: blocker.is_shared,
            location: blocker.location,
            stack: blocker.stack,
            context: blocker.context,
        };
        let cost = |cost: OperatorCost| v2::OperatorCost {
            operator_id: cost.operator_id,
            operator: cost.operator,
            address: cost.address,
            busy_micros: cost.busy_micros,
            longest_step_micros: cost.longest_step_micros,
            records_in: cost.records_in,
            peak_records: cost.peak_records,
            location: cost.location,
            records_out: cost.records_out,
            peak_bytes: cost.peak_bytes,
            context: cost.context,
        };
        let frontier = frontier.map(|own| {
            let Frontier {
                time,
                advanced_at,
                wallclock,
                guessed_unit,
                inputs_passed_at,
                is_caught_up,
                is_stale,
            } = own;
            let [advanced_at, wallclock, inputs_passed_at] =
                [advanced_at, wallclock, inputs_passed_at].map(|at| at.map(Timestamp::micros));
            v2::Frontier {
                time,
                advanced_at,
                wallclock,
                inputs_passed_at,
                is_caught_up,
                guessed_unit,
                is_stale: is_stale.then_some(true),
            }
        });
        Self {
            worker_id,
            frontier,
            blockers: blockers.map(|all| all.into_iter().map(blocker).collect()),
            operators: operators.map(|all| all.into_iter().map(cost).collect()),
            peak_records,
            peak_memory,
            further,
            depends_on: depends_on.into_iter().map(|on| (on.export_id, on.dataflow_id)).collect(),
        }
    }

    pub fn restore(self) -> (Option<u32>, Observation) {
        let blocker = |stored: v2::Blocker| Blocker {
            cause: stored.cause.into(),
            since: stored.since.map(Into::into),
            operator: stored.operator,
            address: stored.address,
            time: stored.time,
            explanation: stored.explanation,
            is_shared: stored.is_shared,
            location: stored.location,
            stack: stored.stack,
            context: stored.context,
        };
        let cost = |stored: v2::OperatorCost| OperatorCost {
            operator_id: stored.operator_id,
            operator: stored.operator,
            address: stored.address,
            busy_micros: stored.busy_micros,
            longest_step_micros: stored.longest_step_micros,
            records_in: stored.records_in,
            peak_records: stored.peak_records,
            location: stored.location,
            records_out: stored.records_out,
            peak_bytes: stored.peak_bytes,
            context: stored.context,
        };
        let dependency = |(export_id, dataflow_id)| Dependency { export_id, dataflow_id };
        let mut observation = Observation {
            blockers: self.blockers.map(|all| all.into_iter().map(blocker).collect()),
            operators: self.operators.map(|all| all.into_iter().map(cost).collect()),
            peak_records: self.peak_records,
            peak_memory: self.peak_memory,
            depends_on: self.depends_on.into_iter().map(dependency).collect(),
            frontier: self.frontier.map(|own| Frontier {
                time: own.time,
                advanced_at: own.advanced_at.map(Into::into),
                wallclock: own.wallclock.map(Into::into),
                inputs_passed_at: own.inputs_passed_at.map(Into::into),
                is_caught_up: own.is_caught_up,
                guessed_unit: own.guessed_unit,
                is_stale: own.is_stale == Some(true),
            }),
            ..Default::default()
        };
        // The file's checksum has vouched for the text, and a fact of a newer release is skipped.
        if let Some(further) = self.further.and_then(|json| serde_json::from_str(&json).ok()) {
            observation.merge(further);
        }
        (self.worker_id, observation)
    }
}
