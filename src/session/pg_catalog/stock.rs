//! What is the same on every server: the catalog's own columns, and the built-in types, functions
//! and operators. The rows are PostgreSQL's, as `datafusion-pg-catalog` ships them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::oid_field::OID_ALIAS_KEY;
use datafusion_pg_catalog::pg_catalog::{
    ArrowTable, PG_CATALOG_TABLES, PgCatalogSchemaProvider, PgCatalogStaticTables, PgCatalogTable,
};

use super::declared::{self, PG_CATALOG};
use crate::columns::values::{batch_of, rows_of};
use crate::dialect::arrays::array_of;
use crate::pg::{SqlError, SqlResult, Type, Value};

/// The tables whose rows hold for any server. The others' describe the one that they came from.
const BUILT_IN: &str = "pg_aggregate pg_am pg_amop pg_amproc pg_cast pg_collation pg_conversion \
                        pg_get_keywords pg_language pg_opclass pg_operator pg_opfamily pg_proc \
                        pg_range pg_tablespace pg_type";

/// From here on, OIDs are of `information_schema` and of the catalog's row types.
const FIRST_GENERATED_OID: i64 = 10_000;

/// The OID of `pg_class`.
pub(super) const CLASS: u32 = 1259;
/// Clients know these by number.
const KNOWN_OIDS: [(&str, u32); 5] = [
    ("pg_attribute", 1249),
    ("pg_class", CLASS),
    ("pg_namespace", 2615),
    ("pg_proc", 1255),
    ("pg_type", 1247),
];

/// The columns that the library holds as text, by the type of their items.
const ARRAYS: [(Type, &str); 3] = [
    (Type::Int2, "conkey confkey confdelsetcols indkey indoption partattrs prattrs stxkeys tgattr"),
    (
        Type::Oid,
        "conexclop conffeqop conpfeqop conppeqop extconfig indclass indcollation partclass \
         partcollation polroles proallargtypes proargtypes protrftypes",
    ),
    (
        Type::Text,
        "ftoptions proacl proargmodes proargnames proconfig setconfig spcacl spcoptions stxkind typacl",
    ),
];

pub(super) struct Stock {
    /// By schema and name: the OID, and the columns with any built-in rows.
    pub tables: BTreeMap<(&'static str, &'static str), (u32, RecordBatch)>,
    pub functions: BTreeMap<u32, Arc<str>>,
    /// The keywords that cannot be a name everywhere.
    pub reserved_words: BTreeSet<Arc<str>>,
    /// Each type's name, and if it is an array, its items' type.
    pub types: BTreeMap<u32, (Arc<str>, Option<u32>)>,
}

/// Whether a schema has such a relation. It is quick, and loads nothing.
pub(in crate::session) fn has_table(schema: &str, name: &str) -> bool {
    schema == PG_CATALOG && (PG_CATALOG_TABLES.contains(&name) || name == "pg_get_keywords")
        || declared::ALL.iter().any(|view| (view.0, view.1) == (schema, name))
}

/// A function that PostgreSQL has is not one that does not exist, but one that is not supported.
pub(in crate::session) fn blame_us_if_built_in(error: SqlError) -> SqlError {
    let name =
        error.message.strip_prefix("Invalid function '").and_then(|it| it.split('\'').next());
    let name = name.or(error
        .message
        .strip_prefix("function ")
        .and_then(|it| it.strip_suffix(" does not exist")));
    match name
        .filter(|name| stock().is_ok_and(|all| all.functions.values().any(|it| **it == **name)))
    {
        Some(name) => SqlError::unsupported(format!("the function {name}")),
        None => error,
    }
}

pub(super) fn stock() -> SqlResult<&'static Stock> {
    static STOCK: LazyLock<SqlResult<Stock>> = LazyLock::new(load);
    STOCK.as_ref().map_err(Clone::clone)
}

/// A column of OIDs that print as the names of this `kind`, such as `regclass`.
pub(super) fn named_oid(name: &str, ty: DataType, kind: &str) -> Field {
    Field::new(name, ty, true).with_metadata(HashMap::from([(OID_ALIAS_KEY.into(), kind.into())]))
}

pub(super) fn kind_of(field: &Field) -> Option<&str> {
    field.metadata().get(OID_ALIAS_KEY).map(String::as_str)
}

fn rows(table: &ArrowTable) -> SqlResult<Vec<Vec<Value>>> {
    Ok(table.data().iter().map(rows_of).collect::<SqlResult<Vec<_>>>()?.concat())
}

/// The OID and the name that each row starts with.
fn names(table: &ArrowTable) -> SqlResult<BTreeMap<u32, Arc<str>>> {
    let named = rows(table)?.into_iter().filter_map(|row| match &row[..] {
        [Value::Int(oid), Value::Text(name), ..] => Some((*oid as u32, name.clone())),
        _ => None,
    });
    Ok(named.collect())
}

fn load() -> SqlResult<Stock> {
    let all = Arc::new(PgCatalogStaticTables::try_new()?);
    let nothing: Arc<dyn CatalogProviderList> = Arc::new(MemoryCatalogProviderList::new());
    let library = PgCatalogSchemaProvider::try_new(nothing, all.clone(), EmptyContextProvider)?;
    let functions = names(&all.pg_proc)?;
    let function_oids = HashMap::from_iter(functions.iter().map(|(oid, name)| (&**name, *oid)));
    let mut tables = BTreeMap::new();
    for name in PG_CATALOG_TABLES.iter().copied().chain(["pg_get_keywords"]) {
        let table = match name {
            "pg_get_keywords" => Some(all.pg_get_keywords.clone().into()),
            _ => library.build_table_by_name(name)?,
        };
        let Some(table) = table else { continue };
        let rows = match &table {
            PgCatalogTable::Static(own) if BUILT_IN.split(' ').any(|own| own == name) => rows(own)?,
            _ => Vec::new(),
        };
        tables.insert((PG_CATALOG, name), retype(&table.schema(), rows, &function_oids)?);
    }
    for (schema, name, columns) in declared::ALL {
        tables.insert((schema, name), RecordBatch::new_empty(declared::schema(columns)));
    }
    let numbered = tables.into_iter().zip(15_000..).map(|((key, batch), spare)| {
        let known = KNOWN_OIDS.iter().find(|own| own.0 == key.1);
        (key, (known.map_or(spare, |own| own.1), batch))
    });
    let type_names = names(&all.pg_type)?;
    let type_oids =
        HashMap::<_, _>::from_iter(type_names.iter().map(|(oid, name)| (&**name, *oid)));
    let item = |name: &str| type_oids.get(name.strip_prefix('_')?).copied();
    let types = type_names.iter().map(|(oid, name)| (*oid, (name.clone(), item(name)))).collect();
    let reserved = rows(&all.pg_get_keywords)?.into_iter().filter_map(|row| match &row[..] {
        [Value::Text(word), Value::Text(kind), ..] if &**kind != "U" => Some(word.clone()),
        _ => None,
    });
    Ok(Stock { tables: numbered.collect(), reserved_words: reserved.collect(), functions, types })
}

/// Gives OIDs, functions and arrays their own types.
fn retype(
    schema: &SchemaRef,
    mut rows: Vec<Vec<Value>>,
    functions: &HashMap<&str, u32>,
) -> SqlResult<RecordBatch> {
    if schema.fields().first().is_some_and(|first| first.name() == "oid") {
        rows.retain(|row| row[0] < Value::Int(FIRST_GENERATED_OID));
    }
    let mut fields = Vec::new();
    for (at, field) in schema.fields().iter().enumerate() {
        let item = ARRAYS.iter().find(|own| own.1.split(' ').any(|name| name == field.name()));
        let is_function = kind_of(field) == Some("regproc");
        let ty = match item {
            Some((item, _)) => array_of(item.clone()),
            None if kind_of(field).is_some() || field.name() == "oid" => Type::Oid,
            None => Type::of(field.data_type()),
        };
        for cell in rows.iter_mut().map(|row| &mut row[at]) {
            *cell = match (&*cell, item) {
                (Value::Text(_), Some(_)) if field.name().ends_with("acl") => Value::Null,
                // They are written as `1 2`, `[1, 2]` or `{a,b}`.
                (Value::Text(text), Some((item, _))) => {
                    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                    let items =
                        words.filter(|own| !own.is_empty()).map(|own| Value::parse(own, item));
                    Value::Array(items.collect::<SqlResult<_>>()?)
                }
                (Value::Text(name), _) if is_function => {
                    let oid = functions.get(name.trim_start_matches("pg_catalog."));
                    Value::Int(oid.copied().unwrap_or(0).into())
                }
                _ => continue,
            };
        }
        fields.push(match is_function {
            true => named_oid(field.name(), ty.arrow(), "regproc"),
            false => Field::new(field.name(), ty.arrow(), field.is_nullable()),
        });
    }
    batch_of(&Arc::new(Schema::new(fields)), &rows)
}
