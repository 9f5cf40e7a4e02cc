//! Tables, views, indexes and materialized views: creating, writing, dropping and reconciling them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::TableType;

use super::controller::{Controller, next, wall_time};
use super::ddl::{Change, Definition, Droppable};
use super::eval::{Evaluator, row_error};
use super::lower::{Rel, Relation};
use super::row::{Diff, Row};
use super::sink::Sink;
use super::state::{Leaving, Object, Owner};
use super::store::Store;
use super::worker::{Ack, Blueprint};
use crate::pg::{SqlError, SqlResult, Value, code};
use crate::session::extension::{self, ObjectKind};

/// A write to the table with this id.
pub(super) enum Write {
    Insert(u64, Vec<Row>),
    /// These rows and their copies, as far as they are still there.
    Delete(u64, Vec<(Row, Diff)>),
}

fn dropped_meanwhile() -> SqlError {
    SqlError::new(code::UNDEFINED_TABLE, "an object that the statement names has just been dropped")
}

impl Controller {
    fn find(&self, name: &str) -> SqlResult<(u64, &Object)> {
        let found = self.objects.iter().find(|(_, object)| object.entry.name == name);
        found.map(|(id, object)| (*id, object)).ok_or_else(|| {
            let names = self.objects.values().map(|object| object.entry.name.as_str());
            SqlError::new(code::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"))
                .suggest(name, names)
        })
    }

    pub fn object(&self, name: &str) -> SqlResult<&Object> {
        Ok(self.find(name)?.1)
    }

    pub fn check_exist(&self, ids: &BTreeSet<u64>) -> SqlResult<()> {
        if ids.iter().all(|id| self.objects.contains_key(id)) {
            Ok(())
        } else {
            Err(dropped_meanwhile())
        }
    }

    /// Carries out a statement. `ack` goes with every command that it sends.
    pub fn change(&mut self, change: Change, ack: &Ack) -> SqlResult<()> {
        let result = match change {
            Change::Create { name, if_not_exists: true, .. } if self.find(&name).is_ok() => Ok(()),
            Change::Create { name, unnamed, definition, .. } => {
                self.create(name, unnamed, definition, ack)
            }
            Change::CreateCluster(name, options) => self.create_cluster(name, options, ack),
            Change::AlterCluster(name, options) => self.alter_cluster(&name, options, ack),
            Change::CreateReplica(cluster, name, size) => {
                self.create_replica(&cluster, name, &size, ack)
            }
            Change::Drop { kind, names, if_exists, cascade } => {
                self.drop_named(kind, &names, if_exists, cascade, ack)
            }
            Change::Restart(replace) => self.restart(&replace, ack),
        };
        self.publish();
        self.schedule_with(Some(ack));
        result
    }

    fn create(
        &mut self,
        mut name: String,
        unnamed: bool,
        definition: Definition,
        ack: &Ack,
    ) -> SqlResult<()> {
        if unnamed {
            let mut names =
                [name.clone()].into_iter().chain((1..).map(|number| format!("{name}{number}")));
            name = names.find(|name| self.find(name).is_err()).unwrap_or_default();
        }
        if self.find(&name).is_ok() {
            return Err(SqlError::new(
                code::DUPLICATE_TABLE,
                format!("relation \"{name}\" already exists"),
            ));
        }
        let id = self.last.object + 1;
        let relation = |schema: SchemaRef, rel, table_type| {
            Some(Arc::new(Relation { schema, rel, objects: [id].into(), table_type }))
        };
        let export = |cluster, rel, sink| {
            Some((
                cluster,
                Blueprint {
                    export_id: format!("u{id}"),
                    name: Some(name.clone()),
                    outputs: vec![rel],
                    sink,
                },
            ))
        };
        let (mut table, mut needs) = (None, BTreeSet::new());
        let (kind, relation, export) = match definition {
            Definition::Table { schema, not_null } => {
                let store = Store::new(self.now + 1, None);
                table = Some((store.clone(), not_null));
                (
                    ObjectKind::Table,
                    relation(schema, Arc::new(Rel::Source(store)), TableType::Base),
                    None,
                )
            }
            Definition::View(query) => {
                needs = query.objects;
                (ObjectKind::View, relation(query.schema, query.rel, TableType::View), None)
            }
            Definition::Materialized { query, cluster } => {
                let (cluster, store) =
                    (self.cluster(&cluster)?.id, Store::new(0, Some(format!("u{id}"))));
                needs = query.objects;
                let stored =
                    relation(query.schema, Arc::new(Rel::Source(store.clone())), TableType::View);
                (
                    ObjectKind::MaterializedView { cluster_id: format!("u{cluster}") },
                    stored,
                    export(cluster, query.rel, Sink::Store(store)),
                )
            }
            Definition::Index { query, keys, cluster } => {
                let cluster = self.cluster(&cluster)?.id;
                needs = query.objects;
                let on = needs
                    .first()
                    .ok_or_else(|| SqlError::unsupported("an index on this relation"))?;
                let kind = ObjectKind::Index {
                    on_id: format!("u{on}"),
                    cluster_id: format!("u{cluster}"),
                };
                (kind, None, export(cluster, query.rel, Sink::Index { keys }))
            }
        };
        self.check_exist(&needs)?;
        let entry =
            extension::Object { id: format!("u{}", next(&mut self.last.object)), name, kind };
        self.objects.insert(id, Object { entry, relation, needs, export, table });
        self.publish();
        self.install_everywhere(id, ack);
        Ok(())
    }

    fn install_everywhere(&mut self, object: u64, ack: &Ack) {
        let Some((cluster, blueprint)) =
            self.objects.get(&object).and_then(|object| object.export.clone())
        else {
            return;
        };
        let replicas: Vec<_> = self
            .clusters
            .get(&cluster)
            .iter()
            .flat_map(|c| &c.replicas)
            .map(|replica| replica.id)
            .collect();
        for replica in replicas {
            self.install(
                replica,
                blueprint.clone(),
                (Owner::Object(object), Default::default()),
                Some(ack),
            );
        }
    }

    /// `ids` and all that depend on them. An object is newer than all that it needs.
    fn with_dependents(&self, mut ids: BTreeSet<u64>) -> BTreeSet<u64> {
        for (id, object) in &self.objects {
            if !object.needs.is_disjoint(&ids) {
                ids.insert(*id);
            }
        }
        ids
    }

    fn drop_named(
        &mut self,
        kind: Droppable,
        names: &[Vec<String>],
        if_exists: bool,
        cascade: bool,
        ack: &Ack,
    ) -> SqlResult<()> {
        let mut ids = BTreeSet::new();
        for name in names {
            let result = match (kind, &name[..]) {
                (Droppable::Cluster, [name]) => self.drop_cluster(name, cascade, ack),
                (Droppable::Replica, [cluster, name]) => self.drop_replica(cluster, name, ack),
                (Droppable::Object(kind), [.., name]) => {
                    self.find(name).and_then(|(id, object)| {
                        ids.insert(id);
                        let (wanted, actual) =
                            (kind.replace('-', " "), object.entry.kind.name().replace('-', " "));
                        let wrong = SqlError::new(
                            code::WRONG_OBJECT_TYPE,
                            format!("\"{name}\" is not a {wanted}").replace("a index", "an index"),
                        );
                        if wanted == actual {
                            Ok(())
                        } else {
                            Err(wrong.hint(format!("Use DROP {}.", actual.to_uppercase())))
                        }
                    })
                }
                _ => Err(SqlError::new(
                    code::SYNTAX_ERROR,
                    "name a cluster as c, and a replica as c.r",
                )),
            };
            let is_absent = |error: &SqlError| {
                [code::UNDEFINED_TABLE, code::UNDEFINED_OBJECT].contains(&error.code.as_str())
            };
            result.or_else(
                |error| if if_exists && is_absent(&error) { Ok(()) } else { Err(error) },
            )?;
        }
        self.drop_objects(ids, cascade, ack)
    }

    pub fn drop_objects(&mut self, ids: BTreeSet<u64>, cascade: bool, ack: &Ack) -> SqlResult<()> {
        let doomed = self.with_dependents(ids.clone());
        // An index goes with what it indexes.
        let mut others = doomed
            .difference(&ids)
            .filter_map(|id| self.objects.get(id))
            .filter(|o| o.relation.is_some());
        if let Some(other) = others.next().filter(|_| !cascade) {
            let needed = other
                .needs
                .intersection(&doomed)
                .find_map(|id| self.objects.get(id))
                .map(|object| &object.entry.name);
            let (needed, kind) =
                (needed.cloned().unwrap_or_default(), other.entry.kind.name().replace('-', " "));
            let message = format!(
                "cannot drop \"{needed}\" because other objects depend on it: still depended \
                 upon by {kind} \"{}\"",
                other.entry.name
            );
            return Err(SqlError::new(code::DEPENDENT_OBJECTS_STILL_EXIST, message)
                .hint("Use DROP ... CASCADE to drop them too."));
        }
        self.drop_exports(
            Some("dependency_dropped"),
            Some(ack),
            |_, owner| matches!(owner, Owner::Client(reads, _) if !reads.is_disjoint(&doomed)),
        );
        self.drop_exports(
            None,
            Some(ack),
            |_, owner| matches!(owner, Owner::Object(id) if doomed.contains(id)),
        );
        let removed = doomed.iter().filter_map(|id| self.objects.remove(id));
        self.leaving.extend(removed.map(|object| (ack.watch(), Leaving::Object(object.entry))));
        Ok(())
    }

    /// Replicas live on. Queries end, transient ids start again, and the named objects are rebuilt.
    fn restart(&mut self, replace: &[String], ack: &Ack) -> SqlResult<()> {
        let replaced = self.with_dependents(
            replace.iter().map(|name| Ok(self.find(name)?.0)).collect::<SqlResult<_>>()?,
        );
        self.drop_exports(Some("controller_restart"), Some(ack), |_, owner| {
            matches!(owner, Owner::Client(..))
        });
        self.last.transient = 0;
        self.drop_exports(
            Some("reconciliation"),
            Some(ack),
            |_, owner| matches!(owner, Owner::Object(id) if replaced.contains(id)),
        );
        replaced.into_iter().for_each(|id| self.install_everywhere(id, ack));
        Ok(())
    }

    /// The rows and the `NOT NULL` columns of the table with this id.
    pub fn table(&self, id: u64) -> SqlResult<(Arc<Store>, Vec<usize>)> {
        let object = self.objects.get(&id).ok_or_else(dropped_meanwhile)?;
        let message = || {
            format!(
                "cannot write to {} \"{}\"",
                object.entry.kind.name().replace('-', " "),
                object.entry.name
            )
        };
        object.table.clone().ok_or_else(|| SqlError::new(code::WRONG_OBJECT_TYPE, message()))
    }

    /// Applies the writes at one new time, through which every table is then complete.
    pub fn commit(&mut self, writes: Vec<Write>) -> SqlResult<()> {
        let (time, mut updates) =
            (wall_time().max(self.now + 1), std::collections::BTreeMap::<_, Vec<_>>::new());
        for write in writes {
            let (Write::Insert(id, _) | Write::Delete(id, _)) = write;
            let (store, updates) = (self.table(id)?.0, updates.entry(id).or_default());
            match write {
                Write::Insert(_, rows) => {
                    updates.extend(rows.into_iter().map(|row| (Ok(row), time, 1)))
                }
                Write::Delete(_, rows) => {
                    let contents = store.contents();
                    let left = |(row, copies): (Row, Diff)| {
                        contents
                            .get_key_value(&Ok(row))
                            .map(|(row, held)| (row.clone(), time, -copies.min(*held)))
                    };
                    updates.extend(rows.into_iter().filter_map(left));
                }
            }
        }
        self.now = time;
        for (id, (store, _)) in
            self.objects.iter().filter_map(|(id, object)| Some((id, object.table.as_ref()?)))
        {
            store.append(updates.remove(id).unwrap_or_default(), time + 1);
        }
        Ok(())
    }
}

/// The rows of a table for which `predicate` holds, each with its copies.
pub(super) fn matching(store: &Store, predicate: &Evaluator) -> SqlResult<Vec<(Row, Diff)>> {
    let contents = store.contents();
    let (rows, copies): (Vec<_>, Vec<_>) =
        contents.iter().filter_map(|(row, copies)| Some((row.clone().ok()?, *copies))).unzip();
    let verdicts = rows
        .chunks(8192)
        .flat_map(|chunk| predicate.evaluate(chunk))
        .collect::<Result<Vec<_>, _>>();
    let verdicts = verdicts.map_err(|error| row_error(&error))?;
    Ok(rows
        .into_iter()
        .zip(copies)
        .zip(verdicts)
        .filter(|(_, verdict)| verdict[0] == Value::Bool(true))
        .map(|(row, _)| row)
        .collect())
}
