//! Names a dataflow's operators for people: an address, a line, and what else tells each apart.
//!
//! A worker only makes this. It is read on other threads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use super::plan::Plan;
use crate::ledger::{self, Observation, OperatorName, Sites, Whereabouts, has_line};
use crate::recorder::Annotator;
use crate::sync::lock;
use crate::timely::process::Site;
use crate::timely::td::logging::ChannelsEvent;

/// The names that timely and differential give by themselves, which tell nothing of a program.
const STOCK_NAMES: &str = "Arrange ArrangeByKey ArrangeBySelf ArrangedSource AsCollection AsContainer \
    Branch Capture Concatenate Consolidate ConsolidateStream Count CountTotal Delay Distinct Empty Enter \
    Exchange Feedback Filter FlatMap Input Inspect InspectBatch Join JoinFunction Leave LeaveDynamic Map \
    MapInPlace Negate OkErr Partition Probe Reclock Reduce Replay ResultsIn Shared Threshold \
    ThresholdTotal ToStreamBuilder UnorderedInput";
/// How many named operators are given, and among how many upstream they are looked for.
const NAMED: usize = 2;
const SEARCHED: usize = 64;
const NAME_CHARS: usize = 44;

#[derive(Debug)]
pub(super) struct Directory {
    pub plan: Arc<Plan>,
    /// Timely's index of the dataflow, and its number among the host's own.
    pub index: usize,
    pub number: usize,
    pub export_id: Option<String>,
    /// In the order of the plan's operators; empty without `Tracking`.
    pub sites: Vec<Option<Arc<Site>>>,
    /// By an operator's place, those that were worked out once all places were known.
    pub contexts: Mutex<BTreeMap<usize, Option<String>>>,
}

impl Directory {
    /// The same on any number of workers, which timely's is not: with several, we add a dataflow.
    pub fn address(&self, address: &[usize]) -> String {
        format!("{:?}", [&[self.number], address.get(1..).unwrap_or_default()].concat())
    }

    fn places(&self, operator: usize) -> &[Arc<str>] {
        // The dataflow's own id is taken where no allocation shows it.
        let site =
            self.sites.get(operator).filter(|_| self.plan.operators[operator].addr.len() > 1);
        site.and_then(|site| site.as_ref()?.places()).unwrap_or_default()
    }

    fn location(&self, operator: usize) -> Option<String> {
        self.places(operator).first().map(|place| place.to_string())
    }

    /// The name and the address of the operator with this place in the plan.
    pub fn name(&self, operator: usize) -> OperatorName {
        let operator = &self.plan.operators[operator];
        OperatorName {
            address: Some(self.address(&operator.addr)),
            ..OperatorName::new(&operator.name)
        }
    }

    /// For a worker that is inside the operator with this id.
    pub fn describe(&self, id: usize) -> Option<Whereabouts> {
        let operator = self.plan.operators.iter().position(|operator| operator.id == id)?;
        Some(Whereabouts {
            dataflow_id: Some(self.index as u64),
            export_id: self.export_id.clone(),
            operator: Some(self.plan.operators[operator].name.clone()),
            address: Some(self.address(&self.plan.operators[operator].addr)),
            location: self.location(operator),
            context: Index::of(self).context(operator),
            ..Default::default()
        })
    }
}

impl Annotator for Directory {
    fn is_ready(&self) -> bool {
        self.sites.iter().rev().flatten().all(|site| site.places().is_some())
    }

    fn annotate(&self, observation: &mut Observation) {
        let (index, is_ready) = (std::cell::LazyCell::new(|| Index::of(self)), self.is_ready());
        let place = |operator: usize| {
            let context = || index.context(operator);
            let context = match is_ready {
                true => lock(&self.contexts).entry(operator).or_insert_with(context).clone(),
                false => context(),
            };
            (self.location(operator), context)
        };
        let operators = || self.plan.operators.iter();
        let with_id = |id| operators().position(|each| Some(each.id as u64) == id);
        let called = |name: Option<&String>, address: Option<&String>| {
            let (name, address) = name.zip(address)?;
            operators().position(|each| each.name == *name && self.address(&each.addr) == *address)
        };
        for blocker in observation.blockers.iter_mut().flatten() {
            if let Some(operator) = called(blocker.operator.as_ref(), blocker.address.as_ref()) {
                (blocker.location, blocker.context) = place(operator);
                blocker.stack = blocker.location.as_ref().map(|_| self.places(operator).join("\n"));
            }
        }
        for cost in observation.operators.iter_mut().flatten() {
            if let Some(operator) = with_id(cost.operator_id) {
                (cost.location, cost.context) = place(operator);
            }
        }
        for row in observation.activity.iter_mut().flat_map(|activity| &mut activity.operators) {
            if let Some(operator) = with_id(row.operator_id) {
                (row.name.location, row.name.context) = place(operator);
            }
        }
        for name in observation.loops.iter_mut().flatten().map(|progress| &mut progress.name) {
            if let Some(operator) = called(Some(&name.operator), name.address.as_ref()) {
                (name.location, name.context) = place(operator);
            }
        }
    }

    fn sites(&self) -> Sites {
        let site = |operator: usize| ledger::Site {
            address: self.address(&self.plan.operators[operator].addr),
            stack: self.places(operator).join("\n"),
        };
        Vec::from_iter((0..self.sites.len()).map(site)).into()
    }
}

/// An operator by its scope's address and its index there. At index 0, with a port, is the scope's edge.
type End<'a> = (&'a [usize], usize, Option<usize>);

/// A directory's operators and channels, arranged for searching.
struct Index<'a> {
    directory: &'a Directory,
    by_address: BTreeMap<&'a [usize], usize>,
    /// The channels into each operator, by its scope's address and its index there.
    inputs: BTreeMap<(&'a [usize], usize), Vec<&'a ChannelsEvent>>,
}

impl<'a> Index<'a> {
    fn of(directory: &'a Directory) -> Self {
        let (operators, mut inputs) =
            (directory.plan.operators.iter(), BTreeMap::<_, Vec<_>>::new());
        for channel in &directory.plan.channels {
            let target = inputs.entry((&channel.scope_addr[..], channel.target.0)).or_default();
            target.push(channel);
        }
        Self {
            directory,
            by_address: operators.map(|operator| &operator.addr[..]).zip(0..).collect(),
            inputs,
        }
    }

    /// `None` if its name and its line are enough, or if nothing more is known.
    fn context(&self, operator: usize) -> Option<String> {
        let (directory, operators) = (self.directory, &self.directory.plan.operators);
        let (places, address) = (directory.places(operator), &operators[operator].addr);
        let mut caller = None;
        if places.first().is_some_and(|place| has_line(place)) {
            let is_alike = |other: &usize| {
                *other != operator
                    && operators[*other].name == operators[operator].name
                    && directory.places(*other).first() == places.first()
            };
            let common_frames = |other| {
                places.iter().zip(directory.places(other)).take_while(|(a, b)| a == b).count()
            };
            // The first frame that it has in common with none of those.
            caller = places.get((0..operators.len()).filter(is_alike).map(common_frames).max()?);
        }
        let scopes = (2..address.len()).filter_map(|end| self.by_address.get(&address[..end]));
        let scopes = Vec::from_iter(scopes.map(|scope| short(&operators[*scope].name)));
        let read = Vec::from_iter(self.named_upstream(address).into_iter().map(short));
        let around =
            caller.map_or(("in", scopes.join(" > ")), |caller| ("called from", caller.to_string()));
        let parts =
            [around, ("reads", read.join(", "))].into_iter().filter(|(_, names)| !names.is_empty());
        parts
            .map(|(word, names)| format!("{word} {names}"))
            .reduce(|around, read| format!("{around}; {read}"))
    }

    /// The nearest operators upstream that the program has named, through any scopes between.
    fn named_upstream(&self, address: &'a [usize]) -> Vec<&'a str> {
        let operators = &self.directory.plan.operators;
        let is_stock = |name: &str| {
            STOCK_NAMES
                .split_whitespace()
                .any(|stock| stock == name.trim_start_matches("Arrange: "))
        };
        let input_of = |address: &'a [usize], port| {
            address.split_last().map(|(child, scope)| (scope, *child, port))
        };
        let (mut names, mut seen) = (Vec::new(), BTreeSet::<End>::new());
        let mut open = VecDeque::from_iter(input_of(address, None));
        while let Some(end @ (scope, child, only_port)) = open.pop_front() {
            if seen.len() == SEARCHED || !seen.insert(end) {
                continue;
            }
            let channels = self.inputs.get(&(scope, child)).into_iter().flatten();
            let channels =
                channels.filter(|channel| only_port.is_none_or(|only| only == channel.target.1));
            for (source, port) in channels.map(|channel| channel.source) {
                let Some(from) = self
                    .by_address
                    .get(&[scope, &[source]].concat()[..])
                    .map(|from| &operators[*from])
                else {
                    open.extend(input_of(scope, Some(port)));
                    continue;
                };
                if self.inputs.contains_key(&(&from.addr[..], 0)) {
                    open.push_back((&from.addr, 0, Some(port)));
                } else if is_stock(&from.name) {
                    open.extend(input_of(&from.addr, None));
                } else if names.len() < NAMED && !names.contains(&&*from.name) {
                    names.push(&*from.name);
                }
            }
        }
        names
    }
}

/// Generated names can be long, and several must fit.
fn short(name: &str) -> String {
    if name.chars().count() > NAME_CHARS { format!("{name:.NAME_CHARS$}…") } else { name.into() }
}
