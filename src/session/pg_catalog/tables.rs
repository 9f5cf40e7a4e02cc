//! The rows of the catalog's relations that describe this server.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;

use super::declared::PG_CATALOG;
use super::model::{Model, OWNER, Relation};
use super::stock::CLASS;
use crate::columns::values::batch_of;
use crate::ledger::Setting;
use crate::pg::{Float, SqlError, SqlResult, Type, Value};

/// The OIDs of the heap, of the default tablespace and of the default collation.
const HEAP: u32 = 2;
const TABLESPACE: u32 = 1663;
const COLLATION: u32 = 100;
/// PostgreSQL's number for UTF-8.
const UTF8: u32 = 6;

/// Values by column. One that is left out is NULL or, where it cannot be, 0, false or empty.
type Row = Vec<(&'static str, Value)>;

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

fn int(number: impl TryInto<i64>) -> Value {
    number.try_into().map_or(Value::Null, Value::Int)
}

const YES: Value = Value::Bool(true);
const NO: Value = Value::Bool(false);

pub(in crate::session) fn table(
    model: &Model,
    schema: &str,
    name: &str,
) -> SqlResult<Arc<dyn TableProvider>> {
    let found = model.stock.tables.iter().find(|(key, _)| **key == (schema, name));
    let (_, (_, built_in)) =
        found.ok_or_else(|| SqlError::unsupported(format!("{schema}.{name}")))?;
    let columns = built_in.schema();
    let cells = |row: Row| {
        let given =
            |field: &Field| row.iter().find(|own| own.0 == field.name()).map(|own| own.1.clone());
        Vec::from_iter(columns.fields().iter().map(|own| given(own).unwrap_or_else(|| blank(own))))
    };
    let own = batch_of(&columns, &Vec::from_iter(rows(model, name).into_iter().map(cells)))?;
    Ok(Arc::new(MemTable::try_new(columns, vec![vec![built_in.clone(), own]])?))
}

fn blank(field: &Field) -> Value {
    match Type::of(field.data_type()) {
        _ if field.is_nullable() => Value::Null,
        Type::Bool => NO,
        Type::Text => text(""),
        _ => Value::Int(0),
    }
}

fn rows(model: &Model, table: &str) -> Vec<Row> {
    let [user, database] = ["session_authorization", "database"].map(|own| text(&model.show(own)));
    let of_kinds =
        |kinds: &str| Vec::from_iter(model.relations.iter().filter(|own| kinds.contains(own.kind)));
    let each =
        |kinds, row: &dyn Fn(&Relation) -> Row| of_kinds(kinds).into_iter().map(row).collect();
    let each_column = |row: &dyn Fn(&Relation, usize, &Field) -> Row| {
        let all = model.relations.iter().flat_map(|own| {
            own.columns.fields().iter().zip(1..).map(move |(field, number)| row(own, number, field))
        });
        all.collect()
    };
    let definition = |own: &Relation| own.definition.as_deref().map_or(Value::Null, text);
    let listed = |own: &Relation, name, owner| {
        let schema = ("schemaname", text(own.schema));
        vec![
            schema,
            (name, text(&own.name)),
            (owner, user.clone()),
            ("definition", definition(own)),
        ]
    };
    let standard = |own: &Relation, more: Row| {
        let names = [("table_schema", text(own.schema)), ("table_name", text(&own.name))];
        names.into_iter().chain([("table_catalog", database.clone())]).chain(more).collect()
    };
    let is_admin = Value::Bool(!model.variables.is_reader());
    match table {
        "pg_class" => each("rvm", &|own| class(model, own)),
        "pg_attribute" => each_column(&attribute),
        "pg_description" => model.relations.iter().flat_map(comments).collect(),
        "pg_namespace" | "schemata" => Vec::from_iter(model.schemas.iter().map(|&(oid, name)| {
            let own = [("oid", int(oid)), ("nspname", text(name)), ("nspowner", int(OWNER))];
            let names = [("catalog_name", database.clone()), ("schema_name", text(name))];
            own.into_iter().chain(names).chain([("schema_owner", user.clone())]).collect()
        })),
        "pg_database" => vec![vec![
            ("oid", int(1)),
            ("datname", database),
            ("datdba", int(OWNER)),
            ("encoding", int(UTF8)),
            ("datlocprovider", text("c")),
            ("datallowconn", YES),
            ("datconnlimit", int(-1)),
            ("dattablespace", int(TABLESPACE)),
            ("datcollate", text("C")),
            ("datctype", text("C")),
        ]],
        "pg_roles" | "pg_authid" | "pg_user" => {
            let lacks = "rolcreaterole rolcreatedb rolreplication rolbypassrls usecreatedb userepl";
            let has = [
                ("oid", int(OWNER)),
                ("usesysid", int(OWNER)),
                ("rolname", user.clone()),
                ("usename", user),
                ("rolsuper", is_admin.clone()),
                ("usesuper", is_admin),
                ("rolinherit", YES),
                ("rolcanlogin", YES),
                ("rolconnlimit", int(-1)),
            ];
            vec![lacks.split(' ').map(|right| (right, NO)).chain(has).collect()]
        }
        "pg_settings" => {
            let names =
                model.variables.all().map(|own| own.0).chain(Setting::all().map(Setting::name));
            names
                .map(|name| vec![("name", text(name)), ("setting", text(&model.show(name)))])
                .collect()
        }
        "pg_tables" => each("r", &|own| listed(own, "tablename", "tableowner")),
        "pg_views" => each("v", &|own| listed(own, "viewname", "viewowner")),
        "pg_matviews" => each("m", &|own| listed(own, "matviewname", "matviewowner")),
        "tables" => each("rvm", &|own| {
            standard(
                own,
                vec![("table_type", text(if own.kind == "r" { "BASE TABLE" } else { "VIEW" }))],
            )
        }),
        "views" => each("vm", &|own| {
            standard(
                own,
                ["definition", "view_definition"].map(|name| (name, definition(own))).into(),
            )
        }),
        "columns" => each_column(&|own, number, field| standard(own, column(model, number, field))),
        _ => Vec::new(),
    }
}

fn class(model: &Model, own: &Relation) -> Row {
    vec![
        ("oid", int(own.oid)),
        ("relname", text(&own.name)),
        ("relnamespace", int(model.schema_oid(own.schema).unwrap_or(0))),
        ("relowner", int(OWNER)),
        ("relam", int(if own.kind == "v" { 0 } else { HEAP })),
        ("reltuples", Value::Float(Float(-1.0))),
        ("relpersistence", text("p")),
        ("relkind", text(own.kind)),
        ("relnatts", int(own.columns.fields().len())),
        ("relispopulated", YES),
        ("relreplident", text(if own.kind == "v" { "n" } else { "d" })),
    ]
}

fn attribute(relation: &Relation, number: usize, field: &Field) -> Row {
    let ty = Type::of(field.data_type());
    let length = match ty {
        Type::Bool => 1,
        Type::Int2 => 2,
        Type::Int4 | Type::Oid | Type::Float4 | Type::Date => 4,
        Type::Int8 | Type::Float8 | Type::Time | Type::Timestamp | Type::TimestampTz => 8,
        Type::Interval => 16,
        _ => -1,
    };
    vec![
        ("attrelid", int(relation.oid)),
        ("attname", text(field.name())),
        ("atttypid", int(ty.oid())),
        ("attlen", int(length)),
        ("attnum", int(number)),
        ("attcacheoff", int(-1)),
        ("atttypmod", int(-1)),
        ("attndims", int(u8::from(ty != *ty.scalar()))),
        ("attbyval", Value::Bool((1..=8).contains(&length))),
        ("attalign", text("i")),
        ("attstorage", text(if length < 0 { "x" } else { "p" })),
        ("attnotnull", Value::Bool(is_required(relation, field))),
        ("attislocal", YES),
        ("attcollation", int(if *ty.scalar() == Type::Text { COLLATION } else { 0 })),
        ("attstattarget", int(-1)),
    ]
}

/// As in PostgreSQL, only a table's column can be.
fn is_required(relation: &Relation, field: &Field) -> bool {
    relation.kind == "r" && !field.is_nullable()
}

fn comments(relation: &Relation) -> impl Iterator<Item = Row> {
    relation.comments.iter().enumerate().map(|(number, comment)| {
        let subject =
            [("objoid", int(relation.oid)), ("classoid", int(CLASS)), ("objsubid", int(number))];
        subject.into_iter().chain([("description", text(comment))]).collect()
    })
}

fn column(model: &Model, number: usize, field: &Field) -> Row {
    let ty = Type::of(field.data_type());
    let name = model.type_name(ty.oid()).filter(|_| ty == *ty.scalar());
    let mut row = vec![
        ("column_name", text(field.name())),
        ("ordinal_position", int(number)),
        ("is_nullable", text(if field.is_nullable() { "YES" } else { "NO" })),
        ("data_type", text(name.as_deref().unwrap_or("ARRAY"))),
        ("udt_catalog", text(&model.show("database"))),
        ("udt_schema", text(PG_CATALOG)),
        ("udt_name", model.stock.types.get(&ty.oid()).map_or(Value::Null, |own| text(&own.0))),
        ("is_identity", text("NO")),
        ("is_generated", text("NEVER")),
    ];
    let bits = [
        (Type::Int2, 16),
        (Type::Int4, 32),
        (Type::Int8, 64),
        (Type::Float4, 24),
        (Type::Float8, 53),
    ];
    if let Some((_, bits)) = bits.iter().find(|own| own.0 == ty) {
        row.extend([("numeric_precision", int(*bits)), ("numeric_precision_radix", int(2))]);
        row.extend(ty.is_integer().then(|| ("numeric_scale", int(0))));
    }
    row.extend(
        ty.is_temporal().then(|| ("datetime_precision", int(if ty == Type::Date { 0 } else { 6 }))),
    );
    row
}
