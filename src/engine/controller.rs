//! Decides what runs where and when: installs exports on replicas, and starts them in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::SystemTime;

use super::budget::Usage;
use super::lower::Rel;
use super::notice::Notice;
use super::row::Time;
use super::state::{Cluster, Installed, Leaving, Object, Owner, Phase, Replica};
use super::store::Store;
use super::worker::{Ack, Blueprint, Command};
use crate::Hydralog;
use crate::session::extension::Objects;
use crate::sync::lock;

pub(super) struct Controller {
    pub hydralog: Hydralog,
    pub notices: mpsc::Sender<Notice>,
    published: Arc<Mutex<Arc<Objects>>>,
    pub objects: BTreeMap<u64, Object>,
    pub clusters: BTreeMap<u64, Cluster>,
    pub leaving: Vec<(Weak<tokio::sync::oneshot::Sender<()>>, Leaving)>,
    /// The time of the latest write; every table is complete through it.
    pub now: Time,
    pub last: LastIds,
}

/// The last number given to each kind of thing.
#[derive(Default)]
pub(super) struct LastIds {
    pub object: u64,
    pub cluster: u64,
    pub replica: u64,
    /// Starts again when the controller restarts.
    pub transient: u64,
    key: u64,
}

/// The next number of a kind.
pub(super) fn next(last: &mut u64) -> u64 {
    *last += 1;
    *last
}

pub(super) fn wall_time() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as Time)
}

impl Controller {
    pub fn new(
        hydralog: Hydralog,
        notices: mpsc::Sender<Notice>,
        published: Arc<Mutex<Arc<Objects>>>,
    ) -> Self {
        let (objects, clusters, leaving, last) = Default::default();
        Self { hydralog, notices, published, objects, clusters, leaving, now: wall_time(), last }
    }

    pub fn publish(&mut self) {
        self.leaving.retain(|(ack, _)| ack.strong_count() > 0);
        let mut objects = Objects {
            objects: self.objects.values().map(|object| object.entry.clone()).collect(),
            clusters: self.clusters.values().map(Cluster::entry).collect(),
        };
        for (_, leaving) in &self.leaving {
            match leaving {
                Leaving::Object(object) => objects.objects.push(object.clone()),
                Leaving::Replica(of) => {
                    match objects.clusters.iter_mut().find(|cluster| cluster.id == of.id) {
                        Some(cluster) => cluster.replicas.extend(of.replicas.clone()),
                        None => objects.clusters.push(of.clone()),
                    }
                }
            }
        }
        *lock(&self.published) = Arc::new(objects);
    }

    fn replicas(&mut self) -> impl Iterator<Item = &mut Replica> {
        self.clusters.values_mut().flat_map(|cluster| &mut cluster.replicas)
    }

    pub fn hear(&mut self, notices: impl Iterator<Item = Notice>) {
        for notice in notices {
            match notice {
                Notice::Hydrated(key) => {
                    if let Some(export) =
                        self.replicas().find_map(|replica| replica.exports.get_mut(&key))
                        && let Phase::Hydrating(workers) = export.phase
                    {
                        export.phase = if workers > 1 {
                            Phase::Hydrating(workers - 1)
                        } else {
                            Phase::Hydrated
                        };
                    }
                }
                Notice::Abandoned(key, cause) => {
                    self.drop_exports(Some(cause), None, |own, _| own == key)
                }
                Notice::Panicked(replica) => self.bury_replica(replica),
                Notice::Written => {}
            }
        }
        if self.leaving.iter().any(|(ack, _)| ack.strong_count() == 0) {
            self.publish();
        }
        self.schedule();
    }

    /// Installs an export, suspended, on the replica with this id, and gives its key.
    pub fn install(
        &mut self,
        replica: u64,
        blueprint: Blueprint,
        (owner, usage): (Owner, Usage),
        ack: Option<&Ack>,
    ) -> u64 {
        let (key, as_of) = (next(&mut self.last.key), self.now);
        let (mut stores, mut seen) = (Vec::<Arc<Store>>::new(), BTreeSet::new());
        for output in &blueprint.outputs {
            output.walk(&mut seen, &mut |rel| {
                stores.extend(if let Rel::Source(store) = &**rel {
                    Some(store.clone())
                } else {
                    None
                })
            });
        }
        let blueprint = Arc::new(blueprint);
        if let Some(replica) = self.replicas().find(|own| own.id == replica) {
            // All workers must split the same snapshot, though another replica may be writing.
            let mut feeds: Vec<_> =
                stores.iter().map(|store| store.feeds(replica.workers.count())).collect();
            replica.workers.send(ack, || {
                let feeds =
                    stores.iter().cloned().zip(feeds.iter_mut().filter_map(Vec::pop)).collect();
                let (blueprint, usage) = (blueprint.clone(), usage.clone());
                Command::Install { key, blueprint, as_of, feeds, usage }
            });
            stores.retain(|store| !store.is_constant);
            replica.exports.insert(
                key,
                Installed { owner, inputs: stores, as_of, phase: Phase::Waiting, usage },
            );
        }
        key
    }

    /// Drops the chosen exports on every replica. A client is told why, unless it asked.
    pub fn drop_exports(
        &mut self,
        cause: Option<&'static str>,
        ack: Option<&Ack>,
        chosen: impl Fn(u64, &Owner) -> bool,
    ) {
        for replica in self.replicas() {
            for (key, export) in
                replica.exports.extract_if(.., |key, export| chosen(*key, &export.owner))
            {
                replica.workers.send(ack, || Command::Drop { key, cause });
                export.end(cause.unwrap_or_default());
            }
        }
    }

    pub fn schedule(&mut self) {
        self.schedule_with(None);
    }

    /// Starts each waiting export whose inputs are complete through its as-of, oldest first, while
    /// the replica has a free slot. One with no inputs needs no slot, though it takes one.
    pub fn schedule_with(&mut self, ack: Option<&Ack>) {
        let slots = self.hydralog.settings().hydration_concurrency();
        for replica in self.replicas() {
            let mut busy = replica
                .exports
                .values()
                .filter(|export| matches!(export.phase, Phase::Hydrating(_)))
                .count();
            for (key, export) in
                replica.exports.iter_mut().filter(|(_, export)| export.phase == Phase::Waiting)
            {
                if export.inputs.is_empty()
                    || busy < slots
                        && export.inputs.iter().all(|input| input.upper() > export.as_of)
                {
                    export.phase = Phase::Hydrating(replica.workers.count());
                    replica.workers.send(ack, || Command::Start(*key));
                    busy += 1;
                }
            }
        }
    }
}
