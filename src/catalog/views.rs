//! The views, which `sql/views/` defines.
//!
//! Each file opens with its documentation: a paragraph, then `-- * column: meaning` for each
//! column.

use std::sync::Arc;

use datafusion::datasource::ViewTable;

use super::{Relation, Relations};
use crate::sql::error::SqlResult;
use crate::sql::names::Names;
use crate::sql::{dialect, tokens};

macro_rules! views {
    ($($schema:literal . $name:literal,)*) => {
        [$(($schema, $name, include_str!(concat!("../../sql/views/", $name, ".sql"))),)*]
    };
}

/// A view may read those before it.
const VIEWS: [(&str, &str, &str); 5] = views![
    "mz_introspection"."mz_compute_exports",
    "mz_introspection"."mz_compute_hydration_times_per_worker",
    "mz_internal"."mz_compute_hydration_statuses",
    "mz_internal"."mz_hydration_statuses",
    "mz_internal"."mz_object_hydration_history",
];

pub(super) fn define(relations: &mut Relations) -> SqlResult<()> {
    let state = dialect::base_state();
    for (schema, name, sql) in VIEWS {
        let comments = sql.lines().map_while(|line| line.strip_prefix("-- "));
        let (columns, paragraph): (Vec<_>, Vec<_>) =
            comments.partition(|line| line.starts_with("* "));
        let meanings = columns.iter().filter_map(|line| Some(line.split_once(": ")?.1.into()));
        let statement = tokens::parse(&tokens::split(sql)?.concat())?;
        let names = Names { state: &state, relations, own: &|_| None };
        let plan = names.plan(statement, &|_, _| None)?;
        let provider = Arc::new(ViewTable::new(super::narrow_scans(plan)?, Some(sql.into())));
        let (description, column_descriptions) = (paragraph.join(" "), meanings.collect());
        relations.all.push(Relation { schema, name, description, column_descriptions, provider });
    }
    Ok(())
}
