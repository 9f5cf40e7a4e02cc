//! Answers the queries with which psql and drivers look at `pg_catalog`.
//!
//! `datafusion-pg-catalog` rewrites SQL in ways that would change an ordinary query's answer, so
//! only statements that read `pg_catalog` come here.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider, SchemaProvider,
};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::setup_pg_catalog;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;

use super::dialect::syntax;
use super::error::{SqlError, SqlResult};
use super::planner::Planner;
use super::types::{Type, Value, batch_of};
use super::{Database, database, tokens};

/// Whether a query names one of PostgreSQL's own relations.
pub(super) fn is_read_by(query: &[TokenWithSpan]) -> bool {
    query.windows(2).any(|pair| match (&pair[0].token, &pair[1].token) {
        (Token::Word(before), Token::Word(name))
            if matches!(before.keyword, Keyword::FROM | Keyword::JOIN) =>
        {
            let name = name.value.to_lowercase();
            name.starts_with("pg_") || name == "information_schema"
        }
        _ => false,
    })
}

pub(super) async fn plan(planner: &Planner, query: &[TokenWithSpan]) -> SqlResult<LogicalPlan> {
    let mut kept = planner.database.pg_catalog.lock().await;
    let pg_catalog = match &mut *kept {
        Some(pg_catalog) => pg_catalog,
        none => none.insert(PgCatalog::new(&planner.database)?),
    };
    refresh(pg_catalog, planner).await?;
    let context = &pg_catalog.context;
    let text: Vec<_> = query.iter().map(spell).collect();
    let mut statements = PostgresCompatibilityParser::new().parse(&text.join(" "))?;
    let mut statement = statements.pop().map_or_else(|| tokens::parse(query), Ok)?;
    super::dialect::limits::check_tree(&statement)?;
    syntax::rewrite(&mut statement, &|name, argument| planner.session_function(name, argument));
    if !matches!(statement, datafusion::sql::sqlparser::ast::Statement::Query(_)) {
        return Err(SqlError::unsupported("writing with pg_catalog"));
    }
    let plan = context.state().statement_to_plan(Statement::Statement(Box::new(statement))).await?;
    SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false)
        .with_allow_statements(false)
        .verify_plan(&plan)?;
    Ok(plan)
}

/// A token as text that reads back as the same token.
fn spell(token: &TokenWithSpan) -> String {
    match &token.token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Token::Word(word) if word.quote_style.is_some() => {
            format!("\"{}\"", word.value.replace('"', "\"\""))
        }
        other => other.to_string(),
    }
}

/// The built-in relations, the engine's, and `pg_catalog`. It is kept between statements, because
/// psql asks about a relation by the OID that an earlier statement gave.
pub(super) struct PgCatalog {
    context: SessionContext,
    catalog: Arc<dyn CatalogProvider>,
    /// The library's own `pg_catalog`.
    theirs: Option<Arc<dyn SchemaProvider>>,
}

impl PgCatalog {
    fn new(database: &Database) -> SqlResult<Self> {
        let config = database.state.config().clone().with_information_schema(true);
        let config = config.with_default_catalog_and_schema("hydralog", "public");
        let state = SessionStateBuilder::new_from_existing((*database.state).clone())
            .with_catalog_list(Arc::new(MemoryCatalogProviderList::new()))
            .with_config(config.with_create_default_catalog_and_schema(false));
        let context = SessionContext::new_with_state(state.build());
        let catalog = database::catalog_of(&database.relations)?;
        context.register_catalog("hydralog", catalog.clone());
        setup_pg_catalog(&context, "hydralog", EmptyContextProvider).map_err(|error| *error)?;
        Ok(Self { theirs: catalog.schema("pg_catalog"), context, catalog })
    }
}

/// Brings the engine's objects up to date.
async fn refresh(pg_catalog: &PgCatalog, planner: &Planner) -> SqlResult<()> {
    let (PgCatalog { context, catalog, theirs }, public) =
        (pg_catalog, MemorySchemaProvider::new());
    for object in &planner.reading.objects.objects {
        if let Some(relation) =
            planner.database.extension.as_ref().and_then(|e| e.relation(&object.name))
        {
            let _ = public.register_table(object.name.clone(), relation);
        }
    }
    catalog.register_schema("public", Arc::new(public))?;

    // The library calls `jsonb` and `interval` columns text, so `pg_attribute` is replaced.
    let (Some(theirs), ours) = (theirs, MemorySchemaProvider::new()) else { return Ok(()) };
    catalog.register_schema("pg_catalog", theirs.clone())?;
    let mut rows = Vec::new();
    let classes = "SELECT c.oid, n.nspname, c.relname FROM pg_catalog.pg_class c \
                   JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname <> \
                   'pg_catalog'";
    for batch in context.sql(classes).await?.collect().await? {
        for class in super::types::rows_of(&batch)? {
            let [oid, Value::Text(schema), Value::Text(name)] = &class[..] else { continue };
            let Some(schema) = catalog.schema(schema) else { continue };
            let Some(table) = schema.table(name).await? else { continue };
            rows.extend(
                (1..)
                    .zip(table.schema().fields())
                    .map(|(number, field)| attribute(oid, number, field)),
            );
        }
    }
    let fields = ATTRIBUTE.map(|(name, ty)| Field::new(name, ty, true));
    let schema = Arc::new(Schema::new(fields.to_vec()));
    let attributes = MemTable::try_new(schema.clone(), vec![vec![batch_of(&schema, &rows)?]])?;
    ours.register_table("pg_attribute".into(), Arc::new(attributes))?;
    for name in theirs.table_names().into_iter().filter(|name| name != "pg_attribute") {
        if let Some(table) = theirs.table(&name).await? {
            ours.register_table(name, table)?;
        }
    }
    catalog.register_schema("pg_catalog", Arc::new(ours))?;
    Ok(())
}

const ATTRIBUTE: [(&str, DataType); 15] = [
    ("attrelid", DataType::Int32),
    ("attname", DataType::Utf8),
    ("attnum", DataType::Int16),
    ("atttypid", DataType::Int32),
    ("atttypmod", DataType::Int32),
    ("attstattarget", DataType::Int32),
    ("attcollation", DataType::Int32),
    ("attndims", DataType::Int32),
    ("attnotnull", DataType::Boolean),
    ("atthasdef", DataType::Boolean),
    ("attisdropped", DataType::Boolean),
    ("attstorage", DataType::Utf8),
    ("attidentity", DataType::Utf8),
    ("attgenerated", DataType::Utf8),
    ("attcompression", DataType::Utf8),
];

fn attribute(class: &Value, number: i64, field: &Field) -> Vec<Value> {
    let mut row = vec![class.clone(), Value::Text(field.name().as_str().into())];
    row.extend([number, Type::of(field.data_type()).oid().into(), -1, -1, 0, 0].map(Value::Int));
    row.extend([false; 3].map(Value::Bool));
    row.extend(["p", "", "", ""].map(|text| Value::Text(text.into())));
    row
}
