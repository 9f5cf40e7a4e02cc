//! The views, which `sql/views/` and `sql/reports/` define.
//!
//! Each file opens with its documentation: a paragraph, then `-- * column: meaning` for each
//! column.

use std::sync::Arc;

use datafusion::datasource::ViewTable;

use super::Relations;
use super::relations::{Relation, SEARCH_PATH};
use crate::dialect::names::Names;
use crate::dialect::{self, parse};
use crate::pg::SqlResult;
use crate::pg::template::{REPORTS, fill_report};

macro_rules! views {
    ($($schema:literal . $name:literal,)*) => {
        [$(($schema, $name, include_str!(concat!("../../sql/views/", $name, ".sql"))),)*]
    };
}

/// A view may read those before it.
const VIEWS: [(&str, &str, &str); 6] = views![
    "mz_introspection"."mz_compute_exports",
    "mz_introspection"."mz_compute_hydration_times_per_worker",
    "mz_internal"."mz_compute_hydration_statuses",
    "mz_internal"."mz_compute_hydration_times",
    "mz_internal"."mz_hydration_statuses",
    "mz_internal"."mz_object_hydration_history",
];

pub(super) fn define(relations: &mut Relations) -> SqlResult<()> {
    let state = dialect::base_state();
    let views = VIEWS.map(|(schema, name, sql)| (schema, name, sql.to_owned()));
    let reports = REPORTS.map(|(name, sql)| ("reports", name, fill_report(sql, None, None)));
    for (schema, name, sql) in views.into_iter().chain(reports) {
        let comments = sql.lines().map_while(|line| line.strip_prefix("-- "));
        let (columns, paragraph): (Vec<_>, Vec<_>) =
            comments.partition(|line| line.starts_with("* "));
        let meanings = columns.iter().filter_map(|line| Some(line.split_once(": ")?.1.into()));
        let statement = parse::statement(&parse::split(&sql)?.concat())?;
        let names = Names {
            state: &state,
            relation: &|name| relations.resolve(name, &SEARCH_PATH),
            function: &|_| None,
            table_function: &|name, args| relations.call(name, args),
        };
        let plan = names.plan(statement, &|_, _| None)?;
        let provider = Arc::new(ViewTable::new(super::narrow_scans(plan)?, Some(sql.clone())));
        let (description, column_descriptions) = (paragraph.join(" "), meanings.collect());
        relations.all.push(Relation { schema, name, description, column_descriptions, provider });
    }
    Ok(())
}
