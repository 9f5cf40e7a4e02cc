//! Stops a join or a recursion that outgrows its memory, with an error in place of its rows.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use differential_dataflow::AsCollection;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::Operator;
use timely::progress::Timestamp;

use super::eval::error_row;
use super::render::Rows;
use super::{Fallible, Row};
use crate::sql::{SqlError, Value};

/// About what an update takes on its way and in an arrangement, apart from its values.
const UPDATE_BYTES: usize = 96;

/// The bytes of all rows that one dataflow's joins and recursions, on all its workers, have given
/// and not retracted.
pub(super) type Usage = Arc<AtomicIsize>;

fn size(row: &Row) -> isize {
    (UPDATE_BYTES + row.iter().map(Value::bytes).sum::<usize>()) as isize
}

/// One operator's view of its dataflow's [`Usage`]. Once spent, it stays spent.
pub(super) struct Budget {
    usage: Usage,
    limit: usize,
    /// Bytes that [`Self::admit`] has counted and [`Self::watch`] has yet to see.
    advance: Cell<isize>,
    spent: Cell<bool>,
}

impl Budget {
    pub fn new(usage: &Usage, limit: usize) -> Rc<Self> {
        let (advance, spent) = Default::default();
        Rc::new(Self { usage: usage.clone(), limit, advance, spent })
    }

    fn charge(&self, bytes: isize) {
        let total = self.usage.fetch_add(bytes, Relaxed) + bytes;
        self.spent.set(self.spent.get() || total.max(0) as usize > self.limit);
    }

    /// The row, while there is room. A join makes all the rows of a key before it gives way.
    pub fn admit(&self, make: impl FnOnce() -> Row) -> Option<Row> {
        let row = (!self.spent.get()).then(make)?;
        self.advance.set(self.advance.get() + size(&row));
        self.charge(size(&row));
        Some(row)
    }

    /// Passes `rows` on until the budget is spent, and then an error.
    pub fn watch<T: Timestamp>(self: Rc<Self>, rows: Rows<'_, T>) -> Rows<'_, T, Fallible> {
        let mut error = Some(Err(error_row(SqlError::out_of_memory())));
        let stream = rows.inner.unary::<CapacityContainerBuilder<Vec<_>>, _, _, _>(
            Pipeline,
            "budget",
            |_, _| {
                move |input, output| {
                    input.for_each(|capability, updates| {
                        let net = updates.iter().map(|(row, _, diff)| size(row) * diff.signum());
                        self.charge(net.sum::<isize>() - self.advance.take());
                        let mut session = output.session(&capability);
                        if !self.spent.get() {
                            session.give_iterator(
                                updates.drain(..).map(|(row, time, diff)| (Ok(row), time, diff)),
                            );
                        } else if let Some(error) = error.take() {
                            let times = capability.stamp().iter().cloned();
                            session.give_iterator(times.map(|time| (error.clone(), time, 1)));
                        }
                    });
                }
            },
        );
        stream.as_collection()
    }
}
