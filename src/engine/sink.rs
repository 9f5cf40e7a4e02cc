//! Where a dataflow's output goes: an arrangement, a store, a waiting query or a subscriber.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};

use differential_dataflow::trace::TraceReader;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Inspect;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::frontier::AntichainRef;

use super::eval::row_error;
use super::notice::Notice;
use super::render::Switch;
use super::row::{
    Diff, Fallible, Held, RESULT_ROWS, Row, Rows, Time, too_many_copies, too_many_rows,
};
use super::store::Store;
use crate::Watched;
use crate::pg::SqlResult;
use crate::session::extension::Publisher;
use crate::sync::lock;

/// A row or an error, and which of the dataflow's outputs it belongs to.
pub(super) type Output = (usize, Fallible);

#[derive(Clone)]
pub(super) enum Sink {
    /// Arranges the rows by their first `keys` columns.
    Index {
        keys: usize,
    },
    Store(Arc<Store>),
    /// Each worker sends one message: the rows at the as-of, or nothing.
    Peek(tokio::sync::mpsc::UnboundedSender<SqlResult<Vec<(Output, Diff)>>>),
    Subscribe(Arc<Mutex<Publisher>>),
}

/// The one worker of `peers` that receives an export's output.
fn owner(export_id: &str, peers: usize) -> usize {
    foldhash::quality::FixedState::default().hash_one(export_id) as usize % peers
}

pub(super) struct Context<'a> {
    pub export_id: &'a str,
    pub as_of: Time,
    pub watched: &'a Rc<Watched<Time>>,
    pub read_only: &'a Rc<Switch>,
    pub notices: &'a mpsc::Sender<Notice>,
}

impl Sink {
    pub fn attach(self, output: Rows<'_, Time, Output>, context: &Context) {
        let Context { as_of, watched, .. } = *context;
        match self {
            Self::Index { keys } => {
                let keyed = output.map(move |(_, row)| {
                    (row.as_ref().map_or(Row::default(), |row| row[..keys].into()), row)
                });
                let arranged = keyed.arrange_by_key();
                let mut trace = arranged.trace;
                watched.observe(arranged.stream).inspect_core(move |event| {
                    if let Err(frontier) = event {
                        trace.set_logical_compaction(AntichainRef::new(frontier));
                        trace.set_physical_compaction(AntichainRef::new(frontier));
                    }
                });
            }
            Self::Store(store) => {
                let (watched, read_only, notices) =
                    (Rc::downgrade(watched), context.read_only.clone(), context.notices.clone());
                let mut has_written = false;
                gather(output, context, true, move |held, upper| {
                    let Some(watched) = watched.upgrade() else { return };
                    if read_only.is_on() && !has_written {
                        return watched.write_blocked();
                    }
                    watched.write_unblocked();
                    let updates = held.take_before(upper).into_iter();
                    let updates = updates.map(|((_, row), time, diff)| (row, time, diff));
                    store.write(updates.collect(), as_of, upper);
                    has_written = true;
                    watched.written();
                    let _ = notices.send(Notice::Written);
                });
            }
            Self::Peek(reply) => {
                // The query is stopped while its result grows, not once it has taken all memory.
                let (alarm, peers, mut updates) = (reply.clone(), output.scope().peers(), 0);
                let output = output.inspect_core(move |event| {
                    updates += event.map_or(0, |(_, batch)| batch.len());
                    if updates * peers > RESULT_ROWS {
                        let _ = alarm.send(Err(too_many_rows()));
                    }
                });
                let mut reply = Some(reply);
                gather(output, context, false, move |held, _| {
                    let rows = held.take_before(Time::MAX).into_iter();
                    let rows =
                        rows.filter(|row| row.1 <= as_of).map(|(row, _, copies)| (row, copies));
                    reply.take().map(|reply| reply.send(Ok(rows.collect())));
                });
            }
            Self::Subscribe(publisher) => {
                let mut last = None;
                gather(output, context, true, move |held, upper| {
                    let mut publisher = lock(&publisher);
                    // The snapshot is published even if empty, and the last time marks progress.
                    let marks = [
                        last.is_none().then_some(as_of),
                        (upper < Time::MAX && last != Some(upper)).then(|| upper - 1),
                    ];
                    let mut by_time: BTreeMap<_, _> =
                        marks.into_iter().flatten().map(|time| (time, Vec::new())).collect();
                    last = Some(upper);
                    for ((_, row), time, diff) in held.take_before(upper) {
                        let diff = i64::try_from(diff).map_err(|_| too_many_copies());
                        let row = row.map_err(|error| row_error(&error));
                        let update = row.and_then(|row| Ok((row.to_vec(), diff?)));
                        by_time.entry(time).or_default().push(update);
                    }
                    for (time, updates) in by_time {
                        match updates.into_iter().collect() {
                            Ok(updates) => drop(publisher.publish(time as i64, updates)),
                            Err(error) => publisher.fail(error),
                        }
                    }
                });
            }
        }
    }
}

/// Sends the output to its owner, and once it is hydrated calls `ready` with what is held and the
/// time before which that is complete: on the owner alone, or on every worker.
fn gather(
    output: Rows<'_, Time, Output>,
    context: &Context,
    owner_only: bool,
    mut ready: impl FnMut(&mut Held<Output>, Time) + 'static,
) {
    let (scope, as_of) = (output.scope(), context.as_of);
    let owner = owner(context.export_id, scope.peers());
    let is_called = !owner_only || owner == scope.index();
    // Operators run in the order built, so `hydrated` is reported before the sink acts.
    let observed = context.watched.observe(output.inner);
    let mut builder = OperatorBuilder::new("sink".into(), scope);
    context.read_only.wakes(scope.activator_for(builder.operator_info().address));
    let mut input = builder.new_input(observed, Exchange::new(move |_| owner as u64));
    let mut held = Held::new();
    builder.build_reschedule(|_| {
        move |frontiers| {
            // A constant may lie at a time before the as-of.
            input.for_each(|_, updates| {
                held.extend(updates.drain(..).map(|(row, time, diff)| (row, as_of.max(time), diff)))
            });
            let upper = frontiers[0].frontier().first().copied().unwrap_or(Time::MAX);
            if is_called && upper > as_of {
                ready(&mut held, upper);
            }
            // Stays, even when its input is complete, for a read-only cluster to be opened.
            true
        }
    });
}
