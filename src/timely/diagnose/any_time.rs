//! A timestamp whose type is known only to itself, so that one analysis serves every dataflow.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::{self, Debug};
use std::rc::Rc;

use crate::timely::td::progress::Timestamp;
use crate::timely::wallclock::number;

/// Only times of one dataflow, and so of one type, are compared.
trait Comparable: Any + Debug {
    fn total_order(&self, other: &dyn Any) -> Ordering;
    fn is_at_or_before(&self, other: &dyn Any) -> bool;
    fn to_as_of(&self) -> Rc<dyn Any>;
    /// Whether it is at or before one of `times`, and whether it is at or after one.
    fn compare_with(&self, times: &dyn Any) -> (bool, bool);
}

impl<T: Timestamp> Comparable for T {
    fn total_order(&self, other: &dyn Any) -> Ordering {
        other.downcast_ref().map_or(Ordering::Equal, |other| self.cmp(other))
    }

    fn is_at_or_before(&self, other: &dyn Any) -> bool {
        other.downcast_ref().is_some_and(|other| self.less_equal(other))
    }

    fn to_as_of(&self) -> Rc<dyn Any> {
        Rc::new(vec![self.clone()])
    }

    fn compare_with(&self, times: &dyn Any) -> (bool, bool) {
        let times = || times.downcast_ref::<Vec<Self>>().into_iter().flatten();
        (times().any(|time| self.less_equal(time)), times().any(|time| time.less_equal(self)))
    }
}

#[derive(Clone)]
pub(super) struct AnyTime(Rc<dyn Comparable>);

impl AnyTime {
    pub fn new(time: impl Timestamp) -> Self {
        Self(Rc::new(time))
    }

    /// Its value, if it is an integer.
    pub fn number(&self) -> Option<i128> {
        number(&*self.0)
    }

    /// A list of this time alone, in its own type.
    pub fn to_as_of(&self) -> Rc<dyn Any> {
        self.0.to_as_of()
    }

    /// Whether holding it keeps a frontier from passing one of `times`, which is an as-of.
    pub fn holds(&self, times: &dyn Any) -> bool {
        self.0.compare_with(times).0
    }

    /// Whether it is at or after one of `times`.
    pub fn has_reached(&self, times: &dyn Any) -> bool {
        self.0.compare_with(times).1
    }

    /// The timestamp's partial order, which [`Ord`] extends.
    pub fn less_equal(&self, other: &Self) -> bool {
        self.0.is_at_or_before(&*other.0)
    }
}

impl Debug for AnyTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Ord for AnyTime {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_order(&*other.0)
    }
}

impl PartialOrd for AnyTime {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for AnyTime {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for AnyTime {}
