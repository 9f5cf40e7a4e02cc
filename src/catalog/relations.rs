//! The built-in relations. Each column is declared once, and its schema, its values,
//! `hydralog.ontology` and the reference page all follow from that.

#[path = "../columns/column.rs"]
mod column;
#[path = "episode_scan.rs"]
mod episode_scan;
#[path = "../sql/relations/episodes.rs"]
pub(crate) mod episodes;
#[path = "estimated.rs"]
mod estimated;
#[path = "../columns/events.rs"]
pub(crate) mod events;
#[path = "grouping.rs"]
mod grouping;
#[path = "groups.rs"]
mod groups;
#[path = "history.rs"]
mod history;
#[path = "narrow.rs"]
mod narrow;
#[path = "mz_catalog.rs"]
mod objects;
#[path = "scan.rs"]
mod scan;
#[path = "accounting.rs"]
mod status;
#[path = "views.rs"]
mod views;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;

use self::column::{Column, Getter};
pub(super) use self::grouping::group_by_id;
pub(super) use self::narrow::narrow_scans;
pub(super) use self::scan::Source;
use self::scan::{Scan, Table};
use super::error::SqlResult;
use super::types::Type;

/// The schemas searched for a name with none, after the engine's own objects.
pub(super) const SEARCH_PATH: [&str; 3] = ["mz_introspection", "mz_catalog", "hydralog"];

/// A relation and its documentation.
#[derive(Debug)]
pub(crate) struct Relation {
    pub schema: &'static str,
    pub name: &'static str,
    pub description: String,
    /// One for each column of `provider`.
    pub column_descriptions: Vec<String>,
    pub provider: Arc<dyn TableProvider>,
}

/// Every built-in relation.
#[derive(Debug)]
pub(crate) struct Relations {
    pub all: Vec<Relation>,
    source: Arc<Source>,
}

/// A column's name, Arrow type and description.
type Heading = (&'static str, datafusion::arrow::datatypes::DataType, &'static str);

impl Relations {
    pub fn new(source: Source) -> SqlResult<Self> {
        let mut relations = Self { all: Vec::new(), source: Arc::new(source) };
        events::define(&mut relations);
        episodes::define(&mut relations);
        history::define(&mut relations);
        status::define(&mut relations);
        objects::define(&mut relations);
        views::define(&mut relations)?;
        relations.define_ontology();
        Ok(relations)
    }

    /// The relation called `name` in `schema`, or on the search path.
    pub fn find(&self, schema: Option<&str>, name: &str) -> Option<&Relation> {
        let in_reach = |own| schema.map_or(SEARCH_PATH.contains(&own), |schema| schema == own);
        self.all.iter().find(|relation| relation.name == name && in_reach(relation.schema))
    }

    fn add(
        &mut self,
        qualified: &'static str,
        description: &str,
        headings: Vec<Heading>,
        scan: Scan,
    ) {
        let (schema, name) = qualified.split_once('.').unwrap_or(("hydralog", qualified));
        let table = Table { schema: arrow_schema(&headings), source: self.source.clone(), scan };
        self.all.push(Relation {
            schema,
            name,
            description: description.into(),
            column_descriptions: headings.iter().map(|heading| heading.2.into()).collect(),
            provider: Arc::new(table),
        });
    }

    /// Adds a relation that is small enough to build whole.
    fn add_small<R: 'static>(
        &mut self,
        name: &'static str,
        description: &str,
        columns: &'static [Column<R>],
        rows: impl Fn(&super::reading::Reading) -> Vec<R> + Send + Sync + 'static,
    ) {
        let build = move |reading: &_| {
            let rows = rows(reading);
            let rows: Vec<_> = rows.iter().collect();
            columns.iter().map(|column| column.getter.array(&rows)).collect()
        };
        self.add(name, description, column::headings(columns), Scan::Small(Arc::new(build)));
    }

    fn define_ontology(&mut self) {
        type Row = [Option<String>; 4];
        const DESCRIPTION: &str = "What each relation and each column means.";
        static COLUMNS: [Column<Row>; 4] = [
            Column::new(
                "relation",
                Getter::Text(|r| r[0].as_deref()),
                "The relation's name, with its schema.",
            ),
            Column::new(
                "column_name",
                Getter::Text(|r| r[1].as_deref()),
                "The column; NULL in the relation's own row.",
            ),
            Column::new("type", Getter::Text(|r| r[2].as_deref()), "The column's SQL type."),
            Column::new("description", Getter::Text(|r| r[3].as_deref()), "What it means."),
        ];
        // It describes itself too, so it is added first and filled in afterwards.
        let rows = Arc::new(std::sync::OnceLock::<Vec<Row>>::new());
        let shared = rows.clone();
        self.add_small("ontology", DESCRIPTION, &COLUMNS, move |_| {
            shared.get().cloned().unwrap_or_default()
        });
        let describe = |relation: &Relation| {
            let name = Some(format!("{}.{}", relation.schema, relation.name));
            let mut rows = vec![[name.clone(), None, None, Some(relation.description.clone())]];
            for (field, text) in
                relation.provider.schema().fields().iter().zip(&relation.column_descriptions)
            {
                let ty = Type::of(field.data_type()).to_string();
                rows.push([name.clone(), Some(field.name().clone()), Some(ty), Some(text.clone())]);
            }
            rows
        };
        rows.get_or_init(|| self.all.iter().flat_map(describe).collect());
    }
}

fn arrow_schema(headings: &[Heading]) -> SchemaRef {
    use datafusion::arrow::datatypes::{Field, Schema};
    let fields: Vec<_> =
        headings.iter().map(|(name, ty, _)| Field::new(*name, ty.clone(), true)).collect();
    Arc::new(Schema::new(fields))
}
