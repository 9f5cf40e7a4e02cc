//! `mz_catalog`: the objects and clusters of an engine. Without one, these relations are empty.

use super::Relations;
use super::objects::{Cluster, ClusterReplica, Object, ObjectKind};
use super::snapshot::StatementSnapshot;
use crate::columns::column::Column;
use crate::columns::column::Getter::{Bool, Int, Text};

const ID: Column<Object> =
    Column::new("id", Text(|o| Some(&o.id)), "The object's id, which is its `export_id`.");
const NAME: Column<Object> = Column::new("name", Text(|o| Some(&o.name)), "Its name.");
const CLUSTER: Column<Object> =
    Column::new("cluster_id", Text(|o| o.kind.cluster_id()), "The cluster that maintains it.");

static OBJECTS: [Column<Object>; 3] = [
    ID,
    NAME,
    Column::new(
        "type",
        Text(|o| Some(o.kind.name())),
        "`table`, `view`, `index` or `materialized-view`.",
    ),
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
    Column::new("size", Text(|r| Some(&r.1.size)), "Its size."),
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

pub(super) fn define(relations: &mut Relations) {
    relations.add_small("mz_catalog.mz_objects", "The engine's objects.", &OBJECTS, |r| {
        r.objects.objects.clone()
    });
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
    relations.add_small("mz_catalog.mz_clusters", "The engine's clusters.", &CLUSTERS, |r| {
        r.objects.clusters.clone()
    });
    relations.add_small(
        "mz_catalog.mz_cluster_replicas",
        "The replicas of the engine's clusters.",
        &REPLICAS,
        |snapshot| {
            let clusters = snapshot.objects.clusters.iter();
            clusters
                .flat_map(|c| c.replicas.iter().map(|replica| (c.id.clone(), replica.clone())))
                .collect()
        },
    );
}
