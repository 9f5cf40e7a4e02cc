//! The list of relations: adding to it, and finding a name in it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::TableReference;

use super::scan::{Scan, Source, Table};
use crate::Hydralog;
use crate::columns::column::{self, Column, Heading, arrow_schema};
use crate::pg::{SqlError, SqlResult, code};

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

impl Relations {
    pub(super) fn new(hydralog: &Hydralog) -> Self {
        Self { all: Vec::new(), source: Arc::new(Source::new(hydralog.clone())) }
    }

    /// The schemas that are searched for a name with none: those of `chosen` that exist, and then
    /// the usual ones.
    pub fn path<'a>(&self, chosen: impl Iterator<Item = &'a str>) -> Vec<&'static str> {
        let mut path = Vec::new();
        for name in chosen.chain(SEARCH_PATH) {
            let known = self.all.iter().map(|relation| relation.schema).find(|own| *own == name);
            path.extend(known.filter(|own| !path.contains(own)));
        }
        path
    }

    /// The relation called `name`, or an error with a hint.
    pub fn resolve(
        &self,
        name: &TableReference,
        path: &[&str],
    ) -> SqlResult<Arc<dyn TableProvider>> {
        let mut named = self.all.iter().filter(|relation| relation.name == name.table());
        let within = |schema: &str| named.clone().find(|relation| relation.schema == schema);
        if let Some(found) =
            name.schema().map_or_else(|| path.iter().find_map(|own| within(own)), within)
        {
            return Ok(found.provider.clone());
        }
        let error =
            SqlError::new(code::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"));
        Err(match named.next() {
            Some(found) => error.hint(format!("Did you mean \"{}.{}\"?", found.schema, found.name)),
            None => error.suggest(name.table(), self.all.iter().map(|relation| relation.name)),
        })
    }

    /// The relations, by schema.
    pub fn catalog(&self) -> SqlResult<Arc<dyn CatalogProvider>> {
        let catalog = MemoryCatalogProvider::new();
        for name in self.all.iter().map(|relation| relation.schema).collect::<BTreeSet<_>>() {
            let schema = MemorySchemaProvider::new();
            for relation in self.all.iter().filter(|relation| relation.schema == name) {
                schema.register_table(relation.name.into(), relation.provider.clone())?;
            }
            catalog.register_schema(name, Arc::new(schema))?;
        }
        Ok(Arc::new(catalog))
    }

    pub(super) fn add(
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
    pub(super) fn add_small<R: 'static>(
        &mut self,
        name: &'static str,
        description: &str,
        columns: &'static [Column<R>],
        rows: impl Fn(&super::snapshot::StatementSnapshot) -> Vec<R> + Send + Sync + 'static,
    ) {
        let build = move |snapshot: &_| {
            let rows = rows(snapshot);
            let rows: Vec<_> = rows.iter().collect();
            columns.iter().map(|column| column.getter.array(&rows)).collect()
        };
        self.add(name, description, column::headings(columns), Scan::Small(Arc::new(build)));
    }
}
