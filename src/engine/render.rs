//! Builds the differential dataflow that maintains a relation.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use differential_dataflow::AsCollection;
use differential_dataflow::lattice::Lattice;
use differential_dataflow::operators::iterate::Variable;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::OkErr;
use timely::dataflow::operators::generic::{Operator, source};
use timely::order::Product;
use timely::progress::Timestamp;
use timely::scheduling::Activator;

use super::budget::{Budget, Usage};
use super::eval::{Aggregate, Evaluator, error_row};
use super::join::join;
use super::lower::Rel;
use super::row::{Diff, Fallible, Held, MOST_COPIES, Row, Rows, Time, too_many_copies};
use super::store::{Feed, Store, Update};
use crate::pg::Value;
use crate::sync::lock;

/// Rows that a source emits before it lets other dataflows run.
const FUEL: usize = 8192;

/// One worker's feeds for one dataflow.
pub(super) type Feeds = Vec<(Arc<Store>, Arc<Mutex<Feed>>)>;

/// A flag that operators wait on, and that wakes them when it changes.
#[derive(Default)]
pub(super) struct Switch {
    on: Cell<bool>,
    waiting: RefCell<Vec<Activator>>,
}

impl Switch {
    pub fn set(&self, on: bool) {
        self.on.set(on);
        self.waiting.borrow().iter().for_each(Activator::activate);
    }

    pub fn is_on(&self) -> bool {
        self.on.get()
    }

    pub fn wakes(&self, activator: Activator) {
        self.waiting.borrow_mut().push(activator);
    }
}

/// The rows of each of `outputs`, and all their errors. Nothing flows until `started` is on.
pub(super) fn render<'s>(
    scope: Scope<'s, Time>,
    outputs: &[Arc<Rel>],
    as_of: Time,
    feeds: Feeds,
    usage: Usage,
    started: &Rc<Switch>,
) -> (Vec<Rows<'s, Time>>, Vec<Rows<'s, Time>>) {
    let mut outer = Renderer::new(scope, usage);
    for (store, feed) in feeds {
        let rows = outer.split(read(scope, feed, as_of, started.clone()));
        outer.given.insert(Given::Store(Arc::as_ptr(&store)), rows);
    }
    // No recursion reads another's variables, so each runs in a scope of its own, inner ones first.
    let mut seen = BTreeSet::new();
    for output in outputs {
        output.walk(&mut seen, &mut |rel| {
            if let Rel::Recursive(bindings, _) = &**rel
                && !outer.given.contains_key(&Given::Binding(Arc::as_ptr(bindings), 0))
            {
                recurse(&mut outer, bindings);
            }
        });
    }
    (outputs.iter().map(|output| outer.rows(output)).collect(), outer.errors)
}

fn recurse(outer: &mut Renderer<'_, Time>, bindings: &Arc<Vec<Arc<Rel>>>) {
    let scope = outer.scope;
    scope.iterative::<u64, _, _>(|inner| {
        let mut renderer = Renderer::new(inner, outer.usage.clone());
        let mut seen = BTreeSet::new();
        for binding in bindings.iter() {
            binding.walk(&mut seen, &mut |rel| {
                if let Some((given, rows)) =
                    Given::of(rel).and_then(|given| outer.given.get_key_value(&given))
                {
                    renderer.given.entry(*given).or_insert_with(|| rows.clone().enter(inner));
                }
            });
        }
        let variables: Vec<_> =
            (0..bindings.len()).map(|_| Variable::new(inner, Product::new(0, 1))).collect();
        renderer.given.extend(
            variables.iter().enumerate().map(|(at, (_, rows))| (Given::Variable(at), rows.clone())),
        );
        for (at, ((variable, _), binding)) in variables.into_iter().zip(bindings.iter()).enumerate()
        {
            // Without consolidation, updates that cancel would circle for ever.
            let rows = renderer.rows(binding).consolidate();
            variable.set(rows.clone());
            // Later bindings see this round's value.
            renderer.given.insert(Given::Variable(at), rows.clone());
            outer
                .given
                .insert(Given::Binding(Arc::as_ptr(bindings), at), settle(rows.leave(scope)));
        }
        outer.errors.extend(renderer.errors.into_iter().map(|errors| settle(errors.leave(scope))));
    });
}

/// Holds a loop's output until its time is complete, summing as it goes, so that a loop that
/// never converges sends nothing on and keeps only its present value.
fn settle(rows: Rows<'_, Time>) -> Rows<'_, Time> {
    let stream = rows.inner.unary_frontier::<CapacityContainerBuilder<Vec<_>>, _, _, _>(
        Pipeline,
        "settle",
        |capability, _| {
            let (mut capability, mut held) = (Some(capability), Held::new());
            move |(input, frontier), output| {
                input.for_each(|_, updates| held.extend(updates.drain(..)));
                let upper = frontier.frontier().first().copied();
                if let Some(own) =
                    capability.as_ref().filter(|own| upper.is_none_or(|upper| upper > *own.time()))
                {
                    let ready = held.take_before(upper.unwrap_or(Time::MAX));
                    output.session(own).give_iterator(ready.into_iter());
                    capability = upper.map(|upper| own.delayed(&upper));
                }
            }
        },
    );
    stream.as_collection()
}

/// This worker's share of a store, from `as_of` on.
fn read(
    scope: Scope<'_, Time>,
    feed: Arc<Mutex<Feed>>,
    as_of: Time,
    started: Rc<Switch>,
) -> Rows<'_, Time, Fallible> {
    let (index, peers) = (scope.index(), scope.peers());
    let stream = source::<_, CapacityContainerBuilder<Vec<Update>>, _, _>(
        scope,
        "store",
        move |capability, info| {
            let again = scope.activator_for(info.address.clone());
            started.wakes(again.clone());
            lock(&feed).activator = Some(scope.worker().sync_activator_for(info.address.to_vec()));
            let (mut capability, mut snapshot) =
                (Some(capability.delayed(&as_of)), lock(&feed).snapshot.take());
            let mut position = Bound::<Fallible>::Unbounded;
            move |output| {
                let Some(own) = capability.as_ref().filter(|_| started.is_on()) else { return };
                if let Some(contents) = &snapshot {
                    let chunk: Vec<_> = contents
                        .range((position.clone(), Bound::Unbounded))
                        .take(FUEL * peers)
                        .collect();
                    let share = chunk.iter().skip(index).step_by(peers);
                    output.session(own).give_iterator(
                        share.map(|(row, copies)| ((*row).clone(), as_of, **copies)),
                    );
                    if let Some((last, _)) = chunk.get(FUEL * peers - 1) {
                        position = Bound::Excluded((*last).clone());
                        return again.activate();
                    }
                    snapshot = None;
                }
                let (batches, upper) = {
                    let mut feed = lock(&feed);
                    (std::mem::take(&mut feed.batches), feed.upper)
                };
                let share =
                    batches.iter().flat_map(|batch| batch.iter().skip(index).step_by(peers));
                output.session(own).give_iterator(
                    share.map(|(row, time, diff)| (row.clone(), as_of.max(*time), *diff)),
                );
                capability = (upper < Time::MAX).then(|| own.delayed(&as_of.max(upper)));
            }
        },
    );
    stream.as_collection()
}

/// A collection that a renderer is handed rather than builds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Given {
    Store(*const Store),
    Binding(*const Vec<Arc<Rel>>, usize),
    Variable(usize),
    Built(*const Rel),
}

impl Given {
    fn of(rel: &Rel) -> Option<Self> {
        match rel {
            Rel::Source(store) => Some(Self::Store(Arc::as_ptr(store))),
            Rel::Recursive(bindings, at) => Some(Self::Binding(Arc::as_ptr(bindings), *at)),
            Rel::Variable(at) => Some(Self::Variable(*at)),
            _ => None,
        }
    }
}

struct Renderer<'s, T: Timestamp> {
    scope: Scope<'s, T>,
    usage: Usage,
    given: HashMap<Given, Rows<'s, T>>,
    errors: Vec<Rows<'s, T>>,
}

impl<'s, T: Timestamp + Lattice + std::hash::Hash> Renderer<'s, T> {
    fn new(scope: Scope<'s, T>, usage: Usage) -> Self {
        Self { scope, usage, given: HashMap::new(), errors: Vec::new() }
    }

    fn split(&mut self, results: Rows<'s, T, Fallible>) -> Rows<'s, T> {
        let (rows, errors) =
            results.inner.ok_err::<Vec<_>, _, Vec<_>, _, _>(|(result, time, diff)| match result {
                Ok(row) => Ok((row, time, diff)),
                Err(error) => Err((error, time, diff)),
            });
        self.errors.push(errors.as_collection());
        rows.as_collection()
    }

    fn rows(&mut self, rel: &Arc<Rel>) -> Rows<'s, T> {
        let key = Given::of(rel).unwrap_or(Given::Built(Arc::as_ptr(rel)));
        if let Some(rows) = self.given.get(&key) {
            return rows.clone();
        }
        let rows = match &**rel {
            Rel::Map(input, evaluator) => {
                self.evaluate(input, evaluator.clone(), |_, values| Some(values))
            }
            Rel::Filter(input, predicate) => {
                self.evaluate(input, predicate.clone(), |row, values| {
                    (values[0] == Value::Bool(true)).then_some(row)
                })
            }
            Rel::Join { left, right, keys, nulls_match, memory } => {
                let nulls_match = *nulls_match;
                let left = self
                    .keyed(left, *keys)
                    .filter(move |(key, _)| nulls_match || !key.contains(&Value::Null));
                let right = self.keyed(right, *keys);
                self.split(join(left, right, Budget::new(&self.usage, *memory)))
            }
            Rel::Bounded(input, memory) => {
                let rows = self.rows(input);
                self.split(Budget::new(&self.usage, *memory).watch(rows))
            }
            Rel::Except { left, right, keys } => {
                let left = self.keyed(left, *keys).map(|(key, row)| (key, Some(row)));
                let both = left.concat(self.keyed(right, *keys).map(|(key, _)| (key, None)));
                self.reduce(both, Box::new(except))
            }
            Rel::Reduce { input, keys, aggregates } => {
                let mut groups = self.keyed(input, *keys).map(|(key, row)| (key, Some(row)));
                if *keys == 0 && !aggregates.is_empty() {
                    use timely::dataflow::operators::ToStream;
                    let seed = (self.scope.index() == 0)
                        .then(|| ((Row::default(), None), T::minimum(), 1));
                    groups = groups.concat(seed.to_stream(self.scope).as_collection());
                }
                let aggregates = aggregates.clone();
                self.reduce(
                    groups,
                    Box::new(move |key, group, output| {
                        output.push((aggregate(&aggregates, key, group), 1))
                    }),
                )
            }
            Rel::Union(inputs) => {
                let inputs: Vec<_> = inputs.iter().map(|input| self.rows(input)).collect();
                differential_dataflow::collection::concatenate(self.scope, inputs)
            }
            // Always given; were one not, it would be empty rather than take the worker down.
            Rel::Source(_) | Rel::Recursive(..) | Rel::Variable(_) => {
                differential_dataflow::collection::concatenate(self.scope, [])
            }
        };
        self.given.insert(key, rows.clone());
        rows
    }

    fn keyed(&mut self, input: &Arc<Rel>, keys: usize) -> Rows<'s, T, (Row, Row)> {
        self.rows(input).map(move |row| (row[..keys].into(), row[keys..].into()))
    }

    fn evaluate(
        &mut self,
        input: &Arc<Rel>,
        evaluator: Arc<Evaluator>,
        result: fn(Row, Row) -> Option<Row>,
    ) -> Rows<'s, T> {
        let stream = self.rows(input).inner.unary::<CapacityContainerBuilder<Vec<_>>, _, _, _>(
            Pipeline,
            "evaluate",
            |_, _| {
                move |input, output| {
                    input.for_each(|capability, updates| {
                        let values = evaluator.evaluate(
                            &updates.iter().map(|update| update.0.clone()).collect::<Vec<_>>(),
                        );
                        let results = updates.drain(..).zip(values).filter_map(
                            |((row, time, diff), values)| {
                                Some((
                                    values.map(|values| result(row, values)).transpose()?,
                                    time,
                                    diff,
                                ))
                            },
                        );
                        output.session(&capability).give_iterator(results);
                    });
                }
            },
        );
        self.split(stream.as_collection())
    }

    /// Boxing the logic compiles differential's `reduce` once for all uses.
    fn reduce(&mut self, groups: Rows<'s, T, (Row, Option<Row>)>, logic: Logic) -> Rows<'s, T> {
        self.split(
            groups
                .reduce(move |key, group, output| logic(key, group, output))
                .map(|(_, result)| result),
        )
    }
}

type Group<'a> = [(&'a Option<Row>, Diff)];
type Logic = Box<dyn Fn(&Row, &Group, &mut Vec<(Fallible, Diff)>)>;

/// The right side's copies are the group's `None`, which sorts first.
fn except(_: &Row, group: &Group, output: &mut Vec<(Fallible, Diff)>) {
    let mut owed = 0;
    for (row, copies) in group {
        match row {
            None => owed = *copies,
            Some(_) if *copies > MOST_COPIES => output.push((Err(error_row(too_many_copies())), 1)),
            Some(row) => {
                output.extend((*copies > owed).then(|| (Ok(row.clone()), copies - owed)));
                owed = (owed - copies).max(0);
            }
        }
    }
}

fn aggregate(aggregates: &[Aggregate], key: &Row, group: &Group) -> Fallible {
    let column = |at: usize| {
        group.iter().filter_map(move |(row, copies)| Some((&row.as_ref()?[at], *copies)))
    };
    let values = aggregates
        .iter()
        .enumerate()
        .map(|(at, aggregate)| aggregate.apply(column(at)).map_err(error_row));
    key.iter().cloned().map(Ok).chain(values).collect()
}
