//! Keeps steady running out of a journal.
//!
//! Most heartbeats only move a time. The latest of each process is journalled as a [`Sign`], and
//! only once something else is. A replay takes it before the clock moves, and so sees no silence.

use super::run::{Process, Run};
use crate::ledger::intake::input::{Heartbeat, Sign};
use crate::ledger::{AnomalyKind, Ledger, Receipt};

impl Ledger {
    pub(in crate::ledger) fn heartbeat_with_sign(&mut self, heartbeat: &Heartbeat) -> Receipt {
        let skews = |ledger: &Self| ledger.state.anomalies.count(AnomalyKind::ClockSkew);
        let (is_steady, before) = (self.steady(heartbeat).is_some(), skews(self));
        let receipt = self.heartbeat(heartbeat);
        if is_steady && self.departures.is_some() && skews(self) == before {
            let number = heartbeat.sender.process;
            let sign = self.steady(heartbeat).map(|(run, process)| sign(run, number, process));
            self.signs.new.extend(sign);
        }
        receipt
    }

    /// The sender, if the heartbeat has no news of it.
    fn steady(&self, heartbeat: &Heartbeat) -> Option<(&Run, &Process)> {
        let Heartbeat { sender, workers, shed, sent_at, .. } = heartbeat;
        let run = self.state.replicas.get(&sender.run).filter(|run| run.is_live())?;
        let process = run.processes.get(&sender.process)?;
        let is_overtaken = process.has_overtaken(*sent_at);
        let has_news = *shed > process.shed || *workers > Some(run.workers);
        (!process.said_goodbye && !is_overtaken && !has_news).then_some((run, process))
    }

    pub(in crate::ledger) fn restore_sign(&mut self, sign: &Sign) {
        let Some(run) = self.state.replicas.run(&sign.run).filter(|run| run.is_live()) else {
            return;
        };
        run.last_seen_at = run.last_seen_at.max(sign.at);
        let process = sign.process.and_then(|number| run.processes.get_mut(&number));
        if let Some(process) = process.filter(|process| process.spoke_at <= sign.at) {
            (process.heard_at, process.spoke_at) = (process.heard_at.max(sign.at), sign.at);
            (process.alive_until, process.offsets) = (sign.alive_until, sign.offsets);
        }
    }
}

#[cfg(feature = "sql")]
impl Ledger {
    /// Turns the `inputs` of a turn into what to journal for it, which is nothing if they were all
    /// steady heartbeats and it `may_wait`. Says whether it held them back.
    pub(crate) fn hold_back_signs(
        &mut self,
        inputs: &mut Vec<crate::ledger::Input>,
        may_wait: bool,
    ) -> bool {
        let new = std::mem::take(&mut self.signs.new);
        if may_wait && new.len() == inputs.len() {
            inputs.clear();
            let has_any = !new.is_empty();
            self.signs
                .held
                .extend(new.into_iter().map(|sign| ((sign.run.clone(), sign.process), sign)));
            return has_any;
        }
        let held = std::mem::take(&mut self.signs.held).into_values();
        inputs.splice(..0, held.map(|sign| crate::ledger::Input::Sign(sign.into())));
        false
    }

    /// The latest signs of all live runs. Those in the ledger's own process are alive at `now`.
    pub(crate) fn live_signs(&self, now: crate::ledger::Timestamp) -> Vec<crate::ledger::Input> {
        let mut all = Vec::new();
        for run in self.state.replicas.live_runs() {
            all.extend(run.processes.iter().map(|(number, process)| sign(run, *number, process)));
            all.extend(run.in_process.then(|| Sign {
                run: run.id.clone(),
                process: None,
                at: now.max(run.last_seen_at),
                alive_until: None,
                offsets: [None; 2],
            }));
        }
        all.into_iter().map(|sign| crate::ledger::Input::Sign(sign.into())).collect()
    }
}

fn sign(run: &Run, number: u32, process: &Process) -> Sign {
    let &Process { spoke_at: at, alive_until, offsets, .. } = process;
    Sign { run: run.id.clone(), process: Some(number), at, alive_until, offsets }
}
