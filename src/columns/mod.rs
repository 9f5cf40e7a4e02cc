//! Episodes and values as Arrow. Each column is declared once, with its description.

pub(crate) mod column;
pub(crate) mod episodes;
mod errors;
pub(crate) mod events;
pub(crate) mod layout;
pub(crate) mod types;
pub(crate) mod values;
