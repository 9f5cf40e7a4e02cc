//! Finds out where a silent worker is: inside which operator, and at which of the program's lines.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::operator::{Memory, OperatorSlot};
use super::service::{self, Tools};
use super::stacks::Target;
use crate::ledger::Whereabouts;
use crate::recorder::Examiner;
use crate::sync::lock;

/// A running worker is sampled this often. One that spends most of its time in differential is then
/// likely to be seen in the program's own closure, if it calls one.
const SAMPLES: usize = 4;
const ATTEMPTS: usize = 12;

/// From an operator's id, what is known of it.
type Describe = Box<dyn Fn(usize) -> Option<Whereabouts> + Send + Sync>;

pub(crate) struct WorkerThread {
    target: Option<Target>,
    slot: Option<OperatorSlot>,
    describe: Describe,
    answer: Mutex<Option<Whereabouts>>,
}

impl fmt::Debug for WorkerThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerThread").field("target", &self.target).finish_non_exhaustive()
    }
}

impl WorkerThread {
    /// For the calling thread.
    pub fn new(describe: Describe) -> Self {
        let (target, slot) = (Target::this_thread(), OperatorSlot::of_this_thread());
        Self { target, slot, describe, answer: None.into() }
    }

    fn examine(&self, Tools { symbols, sampler }: &mut Tools) -> Whereabouts {
        let memory = Memory::open();
        let operator = || self.slot?.read(memory.as_ref()?);
        let mut samples = Vec::new();
        for _ in 0..ATTEMPTS {
            let before = operator();
            let Some(sample) = self.target.as_ref().and_then(|target| sampler.sample(target))
            else {
                continue;
            };
            // A stack goes with an operator only if that was the same on both sides of it.
            let inside = before.filter(|_| operator() == before);
            let is_waiting = sample.system_call.is_some();
            samples.push((inside, symbols.own_places(&sample.addresses), sample.system_call));
            if is_waiting || samples.len() == SAMPLES {
                break;
            }
        }
        let best =
            samples.into_iter().max_by_key(|(inside, places, _)| (inside.is_some(), places.len()));
        let (inside, places, system_call) = best.unwrap_or_else(|| (operator(), Vec::new(), None));
        Whereabouts {
            is_in_operator: inside.map(|id| id.is_some()),
            stack: Some(places.join("\n")),
            system_call,
            ..inside.flatten().and_then(&self.describe).unwrap_or_default()
        }
        .bounded()
    }
}

impl Examiner for WorkerThread {
    fn ask(self: Arc<Self>) {
        service::run(move |tools| {
            let whereabouts = self.examine(tools);
            *lock(&self.answer) = Some(whereabouts);
        });
    }

    fn take_answer(&self) -> Option<Whereabouts> {
        lock(&self.answer).take()
    }
}
