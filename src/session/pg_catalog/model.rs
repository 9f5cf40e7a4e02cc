//! The schemas and relations that one statement sees, with their OIDs.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;

use super::declared::{INFORMATION_SCHEMA, PG_CATALOG};
use super::stock::{Stock, stock};
use crate::catalog::Relations;
use crate::catalog::objects::{Object, ObjectKind};
use crate::ledger::Settings;
use crate::pg::SqlResult;
use crate::session::variables::Variables;
use crate::sync::lock;

/// The one role, under whichever name the session logged in.
pub(super) const OWNER: u32 = 10;
const FIXED_SCHEMAS: [(u32, &str); 3] =
    [(11, PG_CATALOG), (2200, "public"), (13_283, INFORMATION_SCHEMA)];
const FIRST_SCHEMA: u32 = 16_384;
const FIRST_BUILT_IN: u32 = 17_000;
const FIRST_OBJECT: u32 = 20_000;

pub(in crate::session) struct Model {
    pub(super) stock: &'static Stock,
    pub(super) schemas: Vec<(u32, &'static str)>,
    pub(super) relations: Vec<Relation>,
    /// The schemas in which a name is looked for, in order.
    pub(super) path: Vec<&'static str>,
    pub(super) variables: Variables,
    pub(super) settings: Settings,
}

pub(super) struct Relation {
    pub oid: u32,
    pub schema: &'static str,
    pub name: String,
    /// Its `relkind`: `r` for a table, `v` for a view or `m` for a materialized one.
    pub kind: &'static str,
    pub columns: SchemaRef,
    /// Its own, and then each column's.
    pub comments: Vec<String>,
    pub definition: Option<String>,
}

/// One of an engine's objects, with its columns.
pub(in crate::session) type UserRelation<'a> = (&'a Object, SchemaRef);

/// The OIDs of an engine's objects, by id, and how many have been given. They are kept because psql
/// asks about a relation by the OID that an earlier statement gave.
#[derive(Clone, Default)]
pub(in crate::session) struct ObjectOids(Arc<Mutex<(HashMap<String, u32>, u32)>>);

impl ObjectOids {
    fn of(&self, objects: &[UserRelation]) -> Vec<u32> {
        let (known, given) = &mut *lock(&self.0);
        let mut oid = |id| {
            known.get(id).copied().unwrap_or_else(|| {
                *given = given.wrapping_add(1);
                FIRST_OBJECT.wrapping_add(*given)
            })
        };
        let all = Vec::from_iter(objects.iter().map(|(object, _)| oid(&object.id)));
        *known = objects.iter().map(|(object, _)| object.id.clone()).zip(all.clone()).collect();
        all
    }
}

impl Model {
    pub fn new(
        built_in: &Relations,
        objects: &[UserRelation],
        oids: &ObjectOids,
        variables: &Variables,
        settings: &Settings,
    ) -> SqlResult<Self> {
        let stock = stock()?;
        let plain = |oid, schema, name: &str, kind, columns| Relation {
            oid,
            schema,
            name: name.into(),
            kind,
            columns,
            comments: Vec::new(),
            definition: None,
        };
        let own = stock.tables.iter().map(|(&(schema, name), (oid, rows))| {
            plain(*oid, schema, name, if schema == PG_CATALOG { "r" } else { "v" }, rows.schema())
        });
        let documented = built_in.all.iter().zip(FIRST_BUILT_IN..).map(|(own, oid)| {
            let definition = own.provider.get_table_definition().map(String::from);
            let kind = if definition.is_some() { "v" } else { "r" };
            let comments = [&own.description].into_iter().chain(&own.column_descriptions);
            let comments = comments.cloned().collect();
            Relation {
                comments,
                definition,
                ..plain(oid, own.schema, own.name, kind, own.provider.schema())
            }
        });
        let users = objects.iter().zip(oids.of(objects)).map(|((object, columns), oid)| {
            let kind = match object.kind {
                ObjectKind::View => "v",
                ObjectKind::MaterializedView { .. } => "m",
                _ => "r",
            };
            plain(oid, "public", &object.name, kind, columns.clone())
        });
        let ours = BTreeSet::from_iter(built_in.all.iter().map(|own| own.schema));
        Ok(Self {
            stock,
            schemas: FIXED_SCHEMAS.into_iter().chain((FIRST_SCHEMA..).zip(ours)).collect(),
            relations: own.chain(documented).chain(users).collect(),
            path: [PG_CATALOG, "public"]
                .into_iter()
                .chain(built_in.path(variables.search_path()))
                .collect(),
            variables: variables.clone(),
            settings: settings.clone(),
        })
    }

    pub(super) fn show(&self, variable: &str) -> String {
        self.variables.show(variable, &self.settings).unwrap_or_default()
    }

    pub(super) fn schema_oid(&self, name: &str) -> Option<u32> {
        self.schemas.iter().find(|own| own.1 == name).map(|own| own.0)
    }

    pub(super) fn relation(&self, oid: u32) -> Option<&Relation> {
        self.relations.iter().find(|own| own.oid == oid)
    }

    /// The relation that a name means, with or without its schema.
    pub(super) fn find(&self, schema: Option<&str>, name: &str) -> Option<&Relation> {
        let within = |schema: &str| {
            self.relations.iter().find(|own| own.schema == schema && own.name == name)
        };
        schema.map_or_else(|| self.path.iter().find_map(|schema| within(schema)), within)
    }

    pub(super) fn is_visible(&self, relation: &Relation) -> bool {
        self.find(None, &relation.name).is_some_and(|found| found.oid == relation.oid)
    }
}
