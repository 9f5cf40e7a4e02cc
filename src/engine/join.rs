//! A join that can be given up in the middle of a key.
//!
//! Differential makes all the rows of a key before it gives way, which for a cross join is all of
//! them. The only way out of that loop is to unwind, and the work that it was doing is then thrown
//! away whole.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use differential_dataflow::AsCollection;
use differential_dataflow::consolidation::ConsolidatingContainerBuilder;
use differential_dataflow::lattice::Lattice;
use differential_dataflow::operators::cursor::join::CursorTactic;
use differential_dataflow::operators::join::{Fresh, JoinTactic, join_with_tactic};
use timely::container::PushInto;
use timely::progress::Timestamp;

use super::budget::Budget;
use super::row::{Diff, Fallible, Row, Rows};

type Updates<T> = Vec<(Fallible, T, Diff)>;
type Output<T> = ConsolidatingContainerBuilder<Updates<T>>;

/// The values of each pair with equal keys, end to end. Once `budget` is spent, an error.
pub(super) fn join<'s, T: Timestamp + Lattice>(
    left: Rows<'s, T, (Row, Row)>,
    right: Rows<'s, T, (Row, Row)>,
    budget: Rc<Budget>,
) -> Rows<'s, T, Fallible> {
    let own = budget.clone();
    let pair =
        move |_: &Row, left: &Row, right: &Row, time: T, a: &Diff, b: &Diff, to: &mut Output<T>| {
            if own.is_spent() {
                return;
            }
            let (row, diff) =
                (left.iter().chain(&**right).cloned().collect(), a.saturating_mul(*b));
            match own.admit(&row, diff) {
                Ok(()) => to.push_into((Ok(row), time, diff)),
                Err(error) if cfg!(panic = "unwind") => {
                    resume_unwind(Box::new(Updates::from([(Err(error), time, 1)])))
                }
                Err(error) => to.push_into((Err(error), time, 1)),
            }
        };
    let tactic = Stoppable(CursorTactic::<_, _, _, Output<T>>::new(pair), budget);
    join_with_tactic(left.arrange_by_key(), right.arrange_by_key(), "Join", tactic).as_collection()
}

struct Stoppable<J>(J, Rc<Budget>);

impl<T: Timestamp, L, R, J: JoinTactic<T, L, R, Updates<T>>> JoinTactic<T, L, R, Updates<T>>
    for Stoppable<J>
{
    fn prep(
        &mut self,
        left: Vec<L>,
        right: Vec<R>,
        fresh: Fresh,
        meet: T,
    ) -> Box<dyn Iterator<Item = Updates<T>>> {
        let (mut work, budget) = (self.0.prep(left, right, fresh, meet), self.1.clone());
        Box::new(std::iter::from_fn(move || {
            if budget.is_spent() && cfg!(panic = "unwind") {
                return None;
            }
            catch_unwind(AssertUnwindSafe(|| work.next())).unwrap_or_else(|payload| {
                Some(*payload.downcast().unwrap_or_else(|other| resume_unwind(other)))
            })
        }))
    }
}
