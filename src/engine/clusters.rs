//! Clusters and their replicas.

use std::collections::BTreeMap;

use super::controller::{Controller, next};
use super::size::Size;
use super::state::{Cluster, Leaving, Owner, Replica};
use super::worker::{Ack, Command, Workers};
use crate::ledger::{PANIC, RunId};
use crate::pg::{SqlError, SqlResult, code};
use crate::session::extension;

/// Worker threads in all replicas.
const ENGINE_WORKERS: usize = 256;

/// The options of `CREATE CLUSTER` and `ALTER CLUSTER`.
#[derive(Debug, Default)]
pub(super) struct ClusterOptions {
    pub size: Option<Size>,
    pub replication_factor: Option<usize>,
    pub read_only: Option<bool>,
    pub replicas: Option<Vec<(String, Size)>>,
}

fn invalid(message: &str) -> SqlError {
    SqlError::new(code::INVALID_PARAMETER_VALUE, message)
}

impl Controller {
    pub fn cluster(&self, name: &str) -> SqlResult<&Cluster> {
        self.clusters.values().find(|cluster| cluster.name == name).ok_or_else(|| {
            let names = self.clusters.values().map(|cluster| cluster.name.as_str());
            SqlError::new(code::UNDEFINED_OBJECT, format!("unknown cluster \"{name}\""))
                .suggest(name, names)
        })
    }

    pub fn create_default_cluster(&mut self) -> SqlResult<()> {
        let options = ClusterOptions {
            size: Some(Size::parse("scale=1,workers=1")?),
            ..ClusterOptions::default()
        };
        self.create_cluster("quickstart".into(), options, &Ack::new().0)
    }

    fn check_room(&self, more: usize) -> SqlResult<()> {
        let running: usize = self
            .clusters
            .values()
            .flat_map(|c| &c.replicas)
            .map(|replica| replica.workers.count())
            .sum();
        let message = format!("too many workers: the engine may run {ENGINE_WORKERS} in all");
        if running.saturating_add(more) > ENGINE_WORKERS {
            Err(SqlError::new(code::CONFIGURATION_LIMIT_EXCEEDED, message))
        } else {
            Ok(())
        }
    }

    pub fn create_cluster(
        &mut self,
        name: String,
        options: ClusterOptions,
        ack: &Ack,
    ) -> SqlResult<()> {
        if self.cluster(&name).is_ok() {
            return Err(SqlError::new(
                code::DUPLICATE_OBJECT,
                format!("cluster \"{name}\" already exists"),
            ));
        }
        let replicas = match (&options.size, options.replicas, options.replication_factor) {
            (Some(size), None, factor) => numbered(0, factor.unwrap_or(1), size),
            (None, Some(replicas), None) => replicas,
            _ => {
                return Err(invalid(
                    "a cluster needs either SIZE, with any REPLICATION FACTOR, or REPLICAS",
                ));
            }
        };
        if replicas.iter().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>().len()
            < replicas.len()
        {
            return Err(SqlError::new(code::DUPLICATE_OBJECT, "two replicas have the same name"));
        }
        self.check_room(replicas.iter().map(|(_, size)| size.1).sum())?;
        let (id, read_only) = (next(&mut self.last.cluster), options.read_only.unwrap_or(false));
        self.clusters
            .insert(id, Cluster { id, name, size: options.size, read_only, replicas: Vec::new() });
        replicas.into_iter().try_for_each(|(name, size)| self.add_replica(id, name, &size, ack))
    }

    pub fn alter_cluster(
        &mut self,
        name: &str,
        options: ClusterOptions,
        ack: &Ack,
    ) -> SqlResult<()> {
        let cluster = self.cluster(name)?;
        let (id, count) = (cluster.id, cluster.replicas.len());
        if options.replicas.is_some()
            || cluster.size.is_none()
                && (options.size.is_some() || options.replication_factor.is_some())
        {
            return Err(invalid(
                "this cluster's replicas are made with CREATE CLUSTER REPLICA and DROP CLUSTER \
                 REPLICA",
            ));
        }
        let (resized, wanted) =
            (options.size.is_some(), options.replication_factor.unwrap_or(count));
        let size = options.size.or(cluster.size.clone());
        let kept = if resized { 0 } else { wanted.min(count) };
        let new = size.as_ref().map(|size| numbered(kept, wanted, size)).unwrap_or_default();
        let freed: usize =
            cluster.replicas[kept..].iter().map(|replica| replica.workers.count()).sum();
        self.check_room(new.iter().map(|(_, size)| size.1).sum::<usize>().saturating_sub(freed))?;
        (kept..count).rev().for_each(|at| self.remove_replica(id, at, ack));
        if let Some(cluster) = self.clusters.get_mut(&id) {
            (cluster.size, cluster.read_only) =
                (size, options.read_only.unwrap_or(cluster.read_only));
            cluster.replicas.iter().for_each(|replica| {
                replica.workers.send(Some(ack), || Command::ReadOnly(cluster.read_only))
            });
        }
        new.into_iter().try_for_each(|(name, size)| self.add_replica(id, name, &size, ack))
    }

    pub fn create_replica(
        &mut self,
        cluster: &str,
        name: String,
        size: &Size,
        ack: &Ack,
    ) -> SqlResult<()> {
        let found = self.cluster(cluster)?;
        if found.replica(Some(&name)).is_ok() {
            return Err(SqlError::new(
                code::DUPLICATE_OBJECT,
                format!("cluster replica \"{cluster}.{name}\" already exists"),
            ));
        }
        self.check_room(size.1)?;
        self.add_replica(found.id, name, size, ack)
    }

    fn add_replica(
        &mut self,
        cluster: u64,
        mut name: String,
        size: &Size,
        ack: &Ack,
    ) -> SqlResult<()> {
        let Some(owner) = self.clusters.get_mut(&cluster) else { return Ok(()) };
        while owner.replica(Some(&name)).is_ok() {
            name.push('_');
        }
        let (id, full_name) = (next(&mut self.last.replica), format!("{}.{name}", owner.name));
        // The engine's catalog does not outlive its process.
        self.hydralog.retire_last_run(&full_name);
        let reporting = self.hydralog.replica(&full_name);
        let entry = extension::ClusterReplica {
            id: format!("u{id}"),
            name,
            size: size.0.clone(),
            run: RunId::new(&full_name, reporting.run()),
        };
        // Named in the catalog before its first event, or it would pass for an outside replica.
        let announced = extension::Cluster { replicas: vec![entry.clone()], ..owner.entry() };
        let (starting, read_only) = (Ack::new().0, owner.read_only);
        self.leaving.push((starting.watch(), Leaving::Replica(announced)));
        self.publish();
        let workers = Workers::start(id, reporting, size.1, &self.notices)?;
        workers.send(None, || Command::ReadOnly(read_only));
        self.clusters.entry(cluster).and_modify(|owner| {
            owner.replicas.push(Replica { id, entry, workers, exports: BTreeMap::new() })
        });
        drop(starting);
        self.publish();
        let own = self.objects.iter().filter_map(|(object, o)| {
            Some((*object, o.export.clone().filter(|e| e.0 == cluster)?.1))
        });
        for (object, blueprint) in own.collect::<Vec<_>>() {
            self.install(id, blueprint, (Owner::Object(object), Default::default()), Some(ack));
        }
        Ok(())
    }

    fn remove_replica(&mut self, cluster: u64, at: usize, ack: &Ack) {
        let Some(cluster) = self.clusters.get_mut(&cluster) else { return };
        let Replica { entry, workers, exports, .. } = cluster.replicas.remove(at);
        self.leaving.push((
            ack.watch(),
            Leaving::Replica(extension::Cluster { replicas: vec![entry], ..cluster.entry() }),
        ));
        exports.into_values().for_each(|export| export.end("replica_dropped"));
        // A worker may be in the middle of a long step, which the controller must not wait for.
        let ack = ack.clone();
        std::thread::spawn(move || drop((workers, ack)));
    }

    /// Drops the replica with this id, one of whose workers has died. The others could never finish.
    pub fn bury_replica(&mut self, id: u64) {
        let found = self.clusters.values_mut().find_map(|cluster| {
            let at = cluster.replicas.iter().position(|replica| replica.id == id)?;
            Some((cluster.id, at, std::mem::take(&mut cluster.replicas[at].exports)))
        });
        if let Some((cluster, at, exports)) = found {
            self.remove_replica(cluster, at, &Ack::new().0);
            self.publish();
            exports.into_values().for_each(|export| export.end(PANIC));
        }
    }

    pub fn drop_replica(&mut self, cluster: &str, name: &str, ack: &Ack) -> SqlResult<()> {
        let cluster = self.cluster(cluster)?;
        let id = cluster.replica(Some(name))?.id;
        let at = cluster.replicas.iter().position(|replica| replica.id == id).unwrap_or_default();
        self.remove_replica(cluster.id, at, ack);
        Ok(())
    }

    pub fn drop_cluster(&mut self, name: &str, cascade: bool, ack: &Ack) -> SqlResult<()> {
        let cluster = self.cluster(name)?;
        let (id, replicas) = (cluster.id, cluster.replicas.len());
        let own: Vec<_> = self
            .objects
            .iter()
            .filter(|(_, o)| o.export.as_ref().is_some_and(|export| export.0 == id))
            .collect();
        if let Some((_, object)) = own.first().filter(|_| !cascade) {
            let message = format!(
                "cannot drop cluster \"{name}\" because other objects depend on it: \"{}\"",
                object.entry.name
            );
            return Err(SqlError::new(code::DEPENDENT_OBJECTS_STILL_EXIST, message)
                .hint("Use DROP ... CASCADE to drop them too."));
        }
        self.drop_objects(own.into_iter().map(|(id, _)| *id).collect(), true, ack)?;
        (0..replicas).rev().for_each(|at| self.remove_replica(id, at, ack));
        self.clusters.remove(&id);
        Ok(())
    }
}

/// The replicas `r1`, `r2`, … that take a cluster from `have` to `want`. A list that is too long
/// to run is cut where that is certain.
fn numbered(have: usize, want: usize, size: &Size) -> Vec<(String, Size)> {
    (have..want).take(ENGINE_WORKERS + 1).map(|at| (format!("r{}", at + 1), size.clone())).collect()
}
