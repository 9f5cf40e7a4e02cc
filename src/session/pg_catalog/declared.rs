//! The catalog's relations that `datafusion-pg-catalog` lacks, or has only some columns of.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};

use crate::pg::Type;

pub(super) const PG_CATALOG: &str = "pg_catalog";
pub(super) const INFORMATION_SCHEMA: &str = "information_schema";

/// Schema, name and columns. A column is text unless it has a type, and is never NULL if it has `!`.
pub(super) const ALL: [(&str, &str, &str); 17] = [
    (
        PG_CATALOG,
        "pg_attribute",
        "attrelid:oid! attname! atttypid:oid! attstattarget:int! attlen:int2! attnum:int2! \
         attndims:int! attcacheoff:int! atttypmod:int! attbyval:bool! attalign! attstorage! \
         attcompression! attnotnull:bool! atthasdef:bool! atthasmissing:bool! attidentity! \
         attgenerated! attisdropped:bool! attislocal:bool! attinhcount:int! attcollation:oid! \
         attacl:text[] attoptions:text[] attfdwoptions:text[] attmissingval",
    ),
    (
        PG_CATALOG,
        "pg_class",
        "oid:oid! relname! relnamespace:oid! reltype:oid! reloftype:oid! relowner:oid! relam:oid! \
         relfilenode:oid! reltablespace:oid! relpages:int! reltuples:real! relallvisible:int! \
         reltoastrelid:oid! relhasindex:bool! relisshared:bool! relpersistence! relkind! \
         relnatts:int2! relchecks:int2! relhasrules:bool! relhastriggers:bool! \
         relhassubclass:bool! relrowsecurity:bool! relforcerowsecurity:bool! relispopulated:bool! \
         relreplident! relispartition:bool! relrewrite:oid! relfrozenxid:int! relminmxid:int! \
         relacl:text[] reloptions:text[] relpartbound",
    ),
    (
        PG_CATALOG,
        "pg_database",
        "oid:oid! datname! datdba:oid! encoding:int! datlocprovider! datistemplate:bool! \
         datallowconn:bool! datconnlimit:int! datlastsysoid:oid! datfrozenxid:int! datminmxid:int! \
         dattablespace:oid! datcollate! datctype! daticulocale daticurules datcollversion \
         datacl:text[]",
    ),
    (PG_CATALOG, "pg_namespace", "oid:oid! nspname! nspowner:oid! nspacl:text[] options"),
    (PG_CATALOG, "pg_indexes", "schemaname tablename indexname tablespace indexdef"),
    (PG_CATALOG, "pg_user", "usename usesysid:oid usecreatedb:bool usesuper:bool userepl:bool"),
    (
        INFORMATION_SCHEMA,
        "columns",
        "table_catalog table_schema table_name column_name ordinal_position:int column_default \
         is_nullable data_type character_maximum_length:int character_octet_length:int \
         numeric_precision:int numeric_precision_radix:int numeric_scale:int datetime_precision:int \
         interval_type collation_name domain_name udt_catalog udt_schema udt_name is_identity \
         is_generated",
    ),
    (
        INFORMATION_SCHEMA,
        "constraint_column_usage",
        "table_catalog table_schema table_name column_name constraint_catalog constraint_schema \
         constraint_name",
    ),
    (INFORMATION_SCHEMA, "df_settings", "name value description"),
    (
        INFORMATION_SCHEMA,
        "key_column_usage",
        "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name \
         column_name ordinal_position:int position_in_unique_constraint:int",
    ),
    (
        INFORMATION_SCHEMA,
        "parameters",
        "specific_catalog specific_schema specific_name ordinal_position:int parameter_mode \
         parameter_name data_type parameter_default",
    ),
    (
        INFORMATION_SCHEMA,
        "referential_constraints",
        "constraint_catalog constraint_schema constraint_name unique_constraint_catalog \
         unique_constraint_schema unique_constraint_name match_option update_rule delete_rule",
    ),
    (
        INFORMATION_SCHEMA,
        "routines",
        "specific_catalog specific_schema specific_name routine_catalog routine_schema routine_name \
         routine_type data_type",
    ),
    (
        INFORMATION_SCHEMA,
        "schemata",
        "catalog_name schema_name schema_owner default_character_set_catalog \
         default_character_set_schema default_character_set_name sql_path",
    ),
    (
        INFORMATION_SCHEMA,
        "table_constraints",
        "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name \
         constraint_type",
    ),
    (INFORMATION_SCHEMA, "tables", "table_catalog table_schema table_name table_type"),
    (
        INFORMATION_SCHEMA,
        "views",
        "table_catalog table_schema table_name definition view_definition",
    ),
];

pub(super) fn schema(columns: &str) -> SchemaRef {
    let field = |column: &str| {
        let bare = column.trim_end_matches('!');
        let (name, ty) = bare.split_once(':').unwrap_or((bare, "text"));
        Field::new(name, Type::named(ty).unwrap_or(Type::Text).arrow(), bare == column)
    };
    Arc::new(Schema::new(Vec::from_iter(columns.split(' ').map(field))))
}
