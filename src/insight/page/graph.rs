//! An episode's dataflow as the page draws it: each operator with its line and its figures, and the channels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::insight::evidence::ByWorker;
use crate::insight::usage::{Edge, channels};
use crate::ledger::{Blocker, Cause, OperatorActivity, OperatorName, Site};

/// The page's `model.js` has the same fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Graph {
    /// Each has an address. Scopes are among them, and nest by that.
    pub operators: Vec<Operator>,
    pub channels: Vec<Channel>,
    /// The figures that have no address, such as those of the row `(other)`.
    pub unlisted: Operator,
    /// What the figures for now cover, if there are any.
    pub period: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Period {
    /// In microseconds since 1970.
    pub until: i64,
    pub micros: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Operator {
    #[serde(flatten)]
    pub name: OperatorName,
    /// The calls that led to its `location`, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<String>,
    /// Its figures on each worker that lists it among those that matter.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub now: Vec<Share>,
    /// The same up to hydration, with the most that it held.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hydration: Vec<Share>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
}

/// One operator on one worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Share {
    pub worker: u32,
    pub busy_micros: u64,
    pub records_in: u64,
    pub records_out: Option<u64>,
    pub records: Option<u64>,
    pub bytes: Option<u64>,
}

/// A blocker that names an operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub cause: Cause,
    pub worker: Option<u32>,
    pub explanation: Option<String>,
    /// Where a silent worker is, innermost first.
    pub worker_at: Vec<String>,
}

/// Its ends are places among the graph's operators.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Channel {
    pub from: usize,
    pub to: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_port: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_port: Option<u32>,
    pub records: Option<u64>,
}

impl Graph {
    /// `None` if no channel is known. `blockers` are those that hold the episode back.
    pub(super) fn new(
        observations: ByWorker,
        blockers: &[&(Option<u32>, Blocker)],
    ) -> Option<Self> {
        let mut builder = Builder::default();
        for Edge { channel, records, .. } in channels(&observations) {
            let from = builder.place(&channel.from_address, &channel.from_operator);
            let to = builder.place(&channel.to_address, &channel.to_operator);
            let (from_port, to_port) = (channel.from_port, channel.to_port);
            builder.graph.channels.push(Channel { from, to, from_port, to_port, records });
        }
        builder.graph.channels.first()?;
        let sites = Vec::from_iter(observations.iter().flat_map(|(_, facts)| facts.sites.iter()));
        for (worker, facts) in observations {
            let worker = worker.unwrap_or_default();
            if let Some(activity) = facts.activity {
                let period = builder.graph.period.get_or_insert_default();
                period.until = period.until.max(activity.until.unwrap_or_default().micros());
                period.micros = period.micros.max(activity.period_micros);
                for row in activity.operators {
                    builder.add_share(worker, row, |operator| &mut operator.now);
                }
            }
            for cost in facts.operators.into_iter().flatten() {
                builder.add_share(worker, cost.into(), |operator| &mut operator.hydration);
            }
        }
        for (worker, blocker) in blockers {
            builder.add_hold(*worker, blocker);
        }
        for site in sites {
            builder.add_site(site);
        }
        Some(builder.graph)
    }

    pub(super) fn has(&self, address: &str) -> bool {
        self.operators.iter().any(|operator| operator.name.address.as_deref() == Some(address))
    }
}

#[derive(Default)]
struct Builder {
    graph: Graph,
    /// Of the operators, by address.
    places: BTreeMap<String, usize>,
}

impl Builder {
    /// Adds the operator if it is new.
    fn place(&mut self, address: &str, name: &str) -> usize {
        let operators = &mut self.graph.operators;
        *self.places.entry(address.into()).or_insert_with(|| {
            let name = OperatorName { address: Some(address.into()), ..OperatorName::new(name) };
            operators.push(Operator { name, ..Operator::default() });
            operators.len() - 1
        })
    }

    /// `None` if it has no address.
    fn operator(&mut self, name: OperatorName) -> Option<&mut Operator> {
        let place = self.place(name.address.as_ref()?, &name.operator);
        let operator = &mut self.graph.operators[place];
        operator.name.location = operator.name.location.take().or(name.location);
        operator.name.context = operator.name.context.take().or(name.context);
        Some(operator)
    }

    fn add_share(
        &mut self,
        worker: u32,
        row: OperatorActivity,
        period: fn(&mut Operator) -> &mut Vec<Share>,
    ) {
        let OperatorActivity { name, busy_micros, records_in, records_out, records, bytes, .. } =
            row;
        let share = Share { worker, busy_micros, records_in, records_out, records, bytes };
        match self.operator(name) {
            Some(operator) => period(operator).push(share),
            None => period(&mut self.graph.unlisted).push(share),
        }
    }

    fn add_hold(&mut self, worker: Option<u32>, blocker: &Blocker) {
        let Blocker { cause, operator, address, explanation, location, stack, context, .. } =
            blocker.clone();
        let name =
            OperatorName { operator: operator.unwrap_or_default(), address, location, context };
        let Some(operator) = self.operator(name) else { return };
        let mut worker_at = places(&stack.unwrap_or_default());
        if cause != Cause::WorkerSilent {
            operator.callers = worker_at.drain(..).skip(1).collect();
        }
        operator.holds.push(Hold { cause, worker, explanation, worker_at });
    }

    fn add_site(&mut self, Site { address, stack }: Site) {
        if let Some(place) = self.places.get(&address) {
            let (operator, mut stack) =
                (&mut self.graph.operators[*place], places(&stack).into_iter());
            operator.name.location = stack.next();
            operator.callers = stack.collect();
        }
    }
}

fn places(stack: &str) -> Vec<String> {
    stack.lines().map(String::from).collect()
}
