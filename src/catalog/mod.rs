//! The built-in relations and their scans. Each column is declared once, and its schema, its
//! values, `hydralog.ontology` and the reference page all follow from that.

mod accounting;
mod answers;
mod diagnosis;
mod diagnosis_scan;
mod episode_scan;
mod estimated;
mod filters;
mod grouping;
mod groups;
mod history;
mod lifecycle;
mod mz_catalog;
mod narrow;
pub(crate) mod objects;
mod ontology;
mod relations;
mod scan;
pub(crate) mod snapshot;
mod status;
mod usage;
mod views;

pub(crate) use self::grouping::group_by_id;
pub(crate) use self::narrow::narrow_scans;
pub(crate) use self::relations::Relations;
use crate::Hydralog;
use crate::pg::SqlResult;

/// Every built-in relation of `hydralog`.
pub(crate) fn built_in(hydralog: &Hydralog) -> SqlResult<Relations> {
    let mut relations = Relations::new(hydralog);
    lifecycle::define_ledger(&mut relations);
    status::define(&mut relations);
    lifecycle::define_history(&mut relations);
    diagnosis::define(&mut relations);
    usage::define(&mut relations);
    accounting::define(&mut relations);
    mz_catalog::define(&mut relations);
    answers::define(&mut relations);
    views::define(&mut relations)?;
    ontology::define(&mut relations);
    Ok(relations)
}
