//! A result as text.

use super::Type;

/// A whole result, with each cell as PostgreSQL would print it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Each column's name and type.
    pub columns: Vec<(String, Type)>,
    /// The rows; `None` is NULL.
    pub rows: Vec<Vec<Option<String>>>,
}
