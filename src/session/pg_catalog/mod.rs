//! `pg_catalog` and `information_schema`, through which psql and drivers learn the schema.
//!
//! They are relations and functions like any others, found by name. Nothing here knows any client's
//! queries: what those need beyond DataFusion's SQL is in [`names`] and [`subqueries`].

mod declared;
mod functions;
mod model;
mod names;
mod order;
mod stock;
mod subqueries;
mod tables;

pub(super) use self::functions::{Assignments, find as function};
pub(super) use self::model::{Model, ObjectOids, UserRelation};
pub(super) use self::names::show_names;
pub(super) use self::order::order_attributes;
pub(super) use self::stock::{blame_us_if_built_in, has_table};
pub(super) use self::subqueries::{Run, evaluate_by_row};
pub(super) use self::tables::table;
