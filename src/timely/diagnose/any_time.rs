//! A timestamp whose type is known only to itself, so that one analysis serves every dataflow.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::{self, Debug};
use std::rc::Rc;

use crate::timely::td::progress::Timestamp;

/// Only times of one dataflow, and so of one type, are compared.
trait Comparable: Any + Debug {
    fn total_order(&self, other: &dyn Any) -> Ordering;
    fn is_at_or_before(&self, other: &dyn Any) -> bool;
}

impl<T: Timestamp> Comparable for T {
    fn total_order(&self, other: &dyn Any) -> Ordering {
        other.downcast_ref().map_or(Ordering::Equal, |other| self.cmp(other))
    }

    fn is_at_or_before(&self, other: &dyn Any) -> bool {
        other.downcast_ref().is_some_and(|other| self.less_equal(other))
    }
}

#[derive(Clone)]
pub(super) struct AnyTime(Rc<dyn Comparable>);

impl AnyTime {
    pub fn new(time: impl Timestamp) -> Self {
        Self(Rc::new(time))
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
