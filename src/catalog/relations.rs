//! The list of relations: adding to it, and finding a name in it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::logical_expr::Expr;

use super::scan::{BuildAnswer, Scan, Source, Table};
use super::snapshot::StatementSnapshot;
use crate::Hydralog;
use crate::columns::column::{self, Column, Heading, arrow_schema};
use crate::insight::history::Selection;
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
    functions: Vec<Function>,
    source: Arc<Source>,
}

/// A table function whose arguments are text, and may be NULL or left out.
struct Function {
    name: &'static str,
    parameters: usize,
    schema: SchemaRef,
    bind: Box<dyn Fn(Arguments) -> BuildAnswer + Send + Sync>,
}

/// Gives a function's rows for its `N` arguments.
type Rows<R, const N: usize> =
    fn(&StatementSnapshot, [Option<&str>; N], &Selection) -> SqlResult<Vec<R>>;

/// One for each parameter.
type Arguments = Vec<Option<String>>;

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl Relations {
    pub(super) fn new(hydralog: &Hydralog) -> Self {
        Self {
            all: Vec::new(),
            functions: Vec::new(),
            source: Arc::new(Source::new(hydralog.clone())),
        }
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

    /// The rows of the built-in table function `name`, if there is one.
    pub fn call(&self, name: &str, args: &[Expr]) -> Option<SqlResult<Arc<dyn TableProvider>>> {
        let function = self.functions.iter().find(|function| function.name == name)?;
        let text = |arg: &Expr| match arg.as_literal()? {
            ScalarValue::Null => Some(None),
            value => value.try_as_str().map(|text| text.map(String::from)),
        };
        let texts = args.iter().map(text).collect::<Option<Arguments>>();
        let Some(mut texts) = texts.filter(|texts| texts.len() <= function.parameters) else {
            let message = format!(
                "{name} takes only constants of type text, and at most {}",
                function.parameters
            );
            return Some(Err(SqlError::new(code::UNDEFINED_FUNCTION, message)));
        };
        texts.resize(function.parameters, None);
        let (schema, source) = (function.schema.clone(), self.source.clone());
        Some(Ok(Arc::new(Table { schema, source, scan: Scan::Answer((function.bind)(texts)) })))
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

    /// Adds a table function of `N` arguments, whose result is built whole.
    pub(super) fn add_function<R: 'static, const N: usize>(
        &mut self,
        name: &'static str,
        columns: &'static [Column<R>],
        rows: Rows<R, N>,
    ) {
        let bind = move |arguments: Arguments| -> BuildAnswer {
            Arc::new(move |snapshot, chosen| {
                let rows =
                    rows(snapshot, std::array::from_fn(|at| arguments[at].as_deref()), chosen)?;
                let rows = Vec::from_iter(&rows);
                Ok(columns.iter().map(|column| column.getter.array(&rows)).collect())
            })
        };
        let schema = arrow_schema(&column::headings(columns));
        self.functions.push(Function { name, parameters: N, schema, bind: Box::new(bind) });
    }

    /// Adds a relation that is small enough to build whole.
    pub(super) fn add_small<R: 'static>(
        &mut self,
        name: &'static str,
        description: &str,
        columns: &'static [Column<R>],
        rows: impl Fn(&StatementSnapshot) -> Vec<R> + Send + Sync + 'static,
    ) {
        let build = move |snapshot: &_| {
            let rows = rows(snapshot);
            let rows: Vec<_> = rows.iter().collect();
            columns.iter().map(|column| column.getter.array(&rows)).collect()
        };
        self.add(name, description, column::headings(columns), Scan::Small(Arc::new(build)));
    }
}
