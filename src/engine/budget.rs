//! Stops a join or a recursion that outgrows its memory or its query, with an error in place of its
//! rows.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed};

use differential_dataflow::AsCollection;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::Operator;
use timely::progress::Timestamp;

use super::eval::error_row;
use super::row::{Diff, Fallible, MOST_COPIES, Row, Rows, too_many_copies};
use crate::dialect::guards::allowance::Allowance;
use crate::pg::{SqlError, SqlResult, Value, code};

/// About what an update takes on its way and in an arrangement, apart from its values.
const UPDATE_BYTES: usize = 96;
/// A query's dataflow takes its memory in steps of this size.
const STEP_BYTES: usize = 64 << 10;

/// What one dataflow's joins and recursions use, on all its workers.
#[derive(Clone, Default)]
pub(super) struct Usage(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The bytes of all rows that they have given and not retracted.
    bytes: AtomicIsize,
    /// If it is a query's: who pays for the most that those have been, and has paid how much.
    allowance: Option<Arc<Allowance>>,
    paid: AtomicUsize,
    is_abandoned: AtomicBool,
}

impl Usage {
    pub fn of_query(allowance: Arc<Allowance>) -> Self {
        Self(Arc::new(Shared { allowance: Some(allowance), ..Shared::default() }))
    }

    /// Has a query's dataflow stop at its next row. An object's goes on until it is dropped, since
    /// it could store the error.
    pub fn abandon(&self) {
        self.0.is_abandoned.store(self.0.allowance.is_some(), Relaxed);
    }

    fn charge(&self, bytes: isize, limit: usize) -> SqlResult<()> {
        let total = (self.0.bytes.fetch_add(bytes, Relaxed) + bytes).max(0) as usize;
        match &self.0.allowance {
            _ if self.0.is_abandoned.load(Relaxed) => {
                Err(SqlError::new(code::QUERY_CANCELED, "the query was canceled"))
            }
            _ if total > limit => Err(SqlError::out_of_memory()),
            Some(allowance) if total > self.0.paid.load(Relaxed) => {
                let due = total.next_multiple_of(STEP_BYTES);
                allowance.take(due.saturating_sub(self.0.paid.fetch_max(due, Relaxed)))
            }
            _ => Ok(()),
        }
    }
}

/// One operator's view of its dataflow's [`Usage`]. Once spent, it stays spent.
pub(super) struct Budget {
    usage: Usage,
    limit: usize,
    is_spent: Cell<bool>,
}

impl Budget {
    pub fn new(usage: &Usage, limit: usize) -> Rc<Self> {
        Rc::new(Self { usage: usage.clone(), limit, is_spent: Cell::new(false) })
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    /// Counts an update, or gives the error to send in place of it and of all that follow.
    pub fn admit(&self, row: &Row, diff: Diff) -> Result<(), Row> {
        let bytes = (UPDATE_BYTES + row.iter().map(Value::bytes).sum::<usize>()) as isize;
        let admitted = match (-MOST_COPIES..=MOST_COPIES).contains(&diff) {
            true => self.usage.charge(bytes * diff.signum() as isize, self.limit),
            false => Err(too_many_copies()),
        };
        admitted.map_err(error_row).inspect_err(|_| self.is_spent.set(true))
    }

    /// Passes `rows` on until the budget is spent, and then an error.
    pub fn watch<T: Timestamp>(self: Rc<Self>, rows: Rows<'_, T>) -> Rows<'_, T, Fallible> {
        let stream = rows.inner.unary::<CapacityContainerBuilder<Vec<_>>, _, _, _>(
            Pipeline,
            "budget",
            |_, _| {
                move |input, output| {
                    input.for_each(|capability, updates| {
                        let open = updates.drain(..).take_while(|_| !self.is_spent());
                        output.session(&capability).give_iterator(open.map(|(row, time, diff)| {
                            match self.admit(&row, diff) {
                                Ok(()) => (Ok(row), time, diff),
                                Err(error) => (Err(error), time, 1),
                            }
                        }));
                    });
                }
            },
        );
        stream.as_collection()
    }
}
