//! `mz_catalog`: the objects and clusters of an engine, and of the programs that report from outside.

use std::collections::{BTreeMap, BTreeSet};

use super::Relations;
use super::objects::{Cluster, ClusterReplica, Object, ObjectKind};
use super::snapshot::StatementSnapshot;
use crate::columns::column::Column;
use crate::columns::column::Getter::{Bool, Int, Text};
use crate::ledger::{Fate, Population, Run, RunTrouble};

const ID: Column<Object> =
    Column::new("id", Text(|o| Some(&o.id)), "The object's id, which is its `export_id`.");
const NAME: Column<Object> = Column::new("name", Text(|o| Some(&o.name)), "Its name.");
const CLUSTER: Column<Object> =
    Column::new("cluster_id", Text(|o| o.kind.cluster_id()), "The cluster that maintains it.");

static OBJECTS: [Column<Object>; 4] = [
    ID,
    NAME,
    Column::new(
        "type",
        Text(|o| Some(o.kind.name())),
        "`table`, `view`, `index` or `materialized-view`; `export` for an outside program's.",
    ),
    CLUSTER,
];
static NAMED: [Column<Object>; 2] = [ID, NAME];
static INDEXES: [Column<Object>; 4] = [
    ID,
    NAME,
    Column::new(
        "on_id",
        Text(|o| if let ObjectKind::Index { on_id, .. } = &o.kind { Some(on_id) } else { None }),
        "The object that it indexes.",
    ),
    CLUSTER,
];
static MATERIALIZED: [Column<Object>; 3] = [ID, NAME, CLUSTER];

static CLUSTERS: [Column<Cluster>; 5] = [
    Column::new("id", Text(|c| Some(&c.id)), "The cluster's id."),
    Column::new("name", Text(|c| Some(&c.name)), "Its name."),
    Column::new(
        "size",
        Text(|c| c.size.as_deref()),
        "The size of its replicas; NULL if they are made one by one.",
    ),
    Column::new(
        "replication_factor",
        Int(|c| c.replicas.len() as u64),
        "How many replicas it has.",
    ),
    Column::new(
        "read_only",
        Bool(|c| c.read_only),
        "Whether its materialized views are denied their first write.",
    ),
];

static REPLICAS: [Column<(String, ClusterReplica)>; 6] = [
    Column::new("id", Text(|r| Some(&r.1.id)), "The replica's id."),
    Column::new("name", Text(|r| Some(&r.1.name)), "Its name within its cluster."),
    Column::new("cluster_id", Text(|r| Some(&r.0)), "Its cluster."),
    Column::new(
        "size",
        Text(|r| Some(&*r.1.size).filter(|size| !size.is_empty())),
        "Its size; NULL for an outside program.",
    ),
    Column::new(
        "replica",
        Text(|r| Some(&r.1.run.replica)),
        "Its name in the `hydralog` relations.",
    ),
    Column::new("run", Int(|r| r.1.run.run), "Its run there."),
];

fn of_kind(name: &'static str) -> impl Fn(&StatementSnapshot) -> Vec<Object> {
    move |snapshot| {
        snapshot
            .objects
            .objects
            .iter()
            .filter(|object| object.kind.name() == name)
            .cloned()
            .collect()
    }
}

/// The newest run of each outside program that is running, or has died and is not retired.
fn outside_runs(snapshot: &StatementSnapshot) -> impl Iterator<Item = &Run> {
    let replicas = snapshot.objects.clusters.iter().flat_map(|cluster| &cluster.replicas);
    let inside = BTreeSet::from_iter(replicas.map(|replica| &replica.run.replica));
    let ledger = &snapshot.ledger;
    ledger.newest_runs().filter(move |run| {
        !inside.contains(&run.id().replica)
            && (run.is_live() || ledger.troubles_of(run).contains(&RunTrouble::Dead))
    })
}

/// An outside program is a cluster of one replica. Both have its name for their id too.
fn clusters(snapshot: &StatementSnapshot) -> Vec<Cluster> {
    let outside = outside_runs(snapshot).map(|run| {
        let name = || run.id().replica.to_string();
        let replica =
            ClusterReplica { id: name(), name: name(), size: String::new(), run: run.id().clone() };
        Cluster { id: name(), name: name(), size: None, read_only: false, replicas: vec![replica] }
    });
    snapshot.objects.clusters.iter().cloned().chain(outside).collect()
}

/// An outside program's objects are its user exports, with those that it has lost or has yet to
/// build again.
fn objects(snapshot: &StatementSnapshot) -> Vec<Object> {
    let (ledger, mut names) = (&snapshot.ledger, BTreeMap::new());
    let runs = BTreeMap::from_iter(outside_runs(snapshot).map(|run| (run.id(), run)));
    for (id, run) in &runs {
        let troubles = ledger.troubles_of(run);
        let owed = troubles.iter().filter_map(RunTrouble::export);
        names.extend(owed.map(|export| ((&id.replica, export.to_string()), export.to_string())));
    }
    for episode in ledger.episodes().filter(|episode| episode.population() == Population::User) {
        let is_kept = !episode.is_superseded()
            && match runs.get(episode.run()) {
                Some(run) if run.is_live() => episode.fate() == Fate::Live,
                Some(_) => episode.fate() == Fate::Lost,
                None => false,
            };
        if is_kept {
            let name = episode.name().unwrap_or(episode.export_id());
            names.insert((&episode.run().replica, episode.export_id().into()), name.into());
        }
    }
    let outside = names.into_iter().map(|((replica, id), name)| Object {
        id,
        name,
        kind: ObjectKind::Export { cluster_id: replica.to_string() },
    });
    snapshot.objects.objects.iter().cloned().chain(outside).collect()
}

pub(super) fn define(relations: &mut Relations) {
    let about = "The engine's objects, and the user exports of outside programs. Two programs may \
                 use one id, so join on `cluster_id` too.";
    relations.add_small("mz_catalog.mz_objects", about, &OBJECTS, objects);
    relations.add_small("mz_catalog.mz_tables", "The engine's tables.", &NAMED, of_kind("table"));
    relations.add_small("mz_catalog.mz_views", "The engine's views.", &NAMED, of_kind("view"));
    relations.add_small(
        "mz_catalog.mz_indexes",
        "The engine's indexes.",
        &INDEXES,
        of_kind("index"),
    );
    relations.add_small(
        "mz_catalog.mz_materialized_views",
        "The engine's materialized views.",
        &MATERIALIZED,
        of_kind("materialized-view"),
    );
    let about =
        "The engine's clusters, and one for each outside program, under its replica's name.";
    relations.add_small("mz_catalog.mz_clusters", about, &CLUSTERS, clusters);
    let about = "The replicas of those clusters.";
    relations.add_small("mz_catalog.mz_cluster_replicas", about, &REPLICAS, |snapshot| {
        let each = clusters(snapshot).into_iter().flat_map(|Cluster { id, replicas, .. }| {
            replicas.into_iter().map(move |replica| (id.clone(), replica))
        });
        each.collect()
    });
}
