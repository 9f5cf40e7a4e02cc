//! A small engine on timely and differential dataflow, for watching real lifecycles from psql.
//!
//! It is a workbench, not a database: its tables live in memory. It reports through
//! [`Recorder`](crate::Recorder) and plugs into SQL through [`Extension`], as any engine could.
//!
//! ```text
//! statement ─► ddl, query ─► lower ─► controller ─► worker ─► render, sink
//!                                          ▲                      │
//!                                          └─────── store ◄───────┘
//! ```

mod budget;
mod clusters;
mod controller;
mod ddl;
mod eval;
mod join;
mod lower;
mod notice;
mod objects;
mod query;
mod render;
mod row;
mod sink;
mod size;
mod state;
mod store;
mod worker;

use std::sync::{Arc, Mutex, mpsc};

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{DmlStatement, LogicalPlan};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use self::controller::Controller;
use self::notice::Notice;
use crate::Hydralog;
use crate::pg::SqlResult;
use crate::session::extension::{Extension, Guard, Objects, Planner, Publisher, Write};
use crate::sync::lock;

/// The engine. Its threads stop when it is dropped.
pub struct Engine {
    controller: Arc<Mutex<Controller>>,
    /// The catalog as last published, behind a lock of its own that is never held for long.
    objects: Arc<Mutex<Arc<Objects>>>,
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}

impl Engine {
    /// Starts an engine with the cluster `quickstart`, of one worker. Give it to
    /// [`Database::with_extension`](crate::session::Database::with_extension).
    pub fn start(hydralog: &Hydralog) -> SqlResult<Arc<Self>> {
        let (notices, inbox) = mpsc::channel::<Notice>();
        let objects = Arc::new(Mutex::default());
        let mut controller = Controller::new(hydralog.clone(), notices, objects.clone());
        controller.create_default_cluster()?;
        let controller = Arc::new(Mutex::new(controller));
        let weak = Arc::downgrade(&controller);
        let schedule = move || {
            while let Ok(first) = inbox.recv()
                && let Some(controller) = weak.upgrade()
            {
                lock(&controller).hear([first].into_iter().chain(inbox.try_iter().take(1024)));
            }
        };
        let spawned =
            std::thread::Builder::new().name("hydralog-controller".into()).spawn(schedule);
        spawned.map_err(|_| crate::Error::Stopped)?;
        Ok(Arc::new(Self { controller, objects }))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Taken out first, so that the lock is free while the workers stop.
        let clusters = std::mem::take(&mut lock(&self.controller).clusters);
        drop(clusters);
    }
}

#[async_trait]
impl Extension for Engine {
    fn objects(&self) -> Arc<Objects> {
        lock(&self.objects).clone()
    }

    fn relation(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        Some(lock(&self.controller).object(name).ok()?.relation.clone()?)
    }

    async fn define(&self, statement: &[TokenWithSpan], planner: &Planner) -> SqlResult<String> {
        let (change, tag) = ddl::parse(statement, planner)?;
        let (ack, done) = worker::Ack::new();
        lock(&self.controller).change(change, &ack)?;
        drop(ack);
        // Once this returns, every worker has installed or dropped its part.
        let _ = done.await;
        lock(&self.controller).publish();
        Ok(tag)
    }

    fn plan_recursive(&self, query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan> {
        query::plan_recursive(query, planner)
    }

    async fn compute(&self, plan: LogicalPlan, planner: &Planner) -> SqlResult<LogicalPlan> {
        query::compute(&self.controller, plan, planner).await
    }

    async fn prepare_write(
        &self,
        write: DmlStatement,
        planner: &Planner,
    ) -> SqlResult<(Write, u64)> {
        let (write, count) = query::prepare_write(&self.controller, write, planner).await?;
        Ok((Box::new(write), count))
    }

    fn commit(&self, writes: Vec<Write>) -> SqlResult<()> {
        let writes = writes.into_iter().filter_map(|write| Some(*write.downcast().ok()?));
        lock(&self.controller).commit(writes.collect())
    }

    async fn subscribe(
        &self,
        plan: LogicalPlan,
        to: Publisher,
        planner: &Planner,
    ) -> SqlResult<Guard> {
        Ok(Box::new(query::subscribe(&self.controller, plan, to, planner).await?))
    }

    fn settings_changed(&self) {
        lock(&self.controller).schedule();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Database;

    #[tokio::test]
    async fn a_dead_worker_fails_its_queries_and_ends_its_run() {
        let hydralog = Hydralog::start().unwrap();
        let engine = Engine::start(&hydralog).unwrap();
        let database = Database::new(&hydralog).unwrap().with_extension(engine.clone());
        database.query("CREATE CLUSTER c SIZE 'scale=1,workers=2'").await.unwrap();
        let endless = "SET cluster = c; WITH MUTUALLY RECURSIVE x (a int) AS \
                       (SELECT 1 EXCEPT ALL SELECT a FROM x) SELECT * FROM x";
        let until = async |sql| while database.query(sql).await.unwrap().rows.is_empty() {};
        let kill = async {
            until("SELECT 1 FROM status WHERE health = 'hydrating'").await;
            let controller = lock(&engine.controller);
            let workers = &controller.cluster("c").unwrap().replicas[0].workers;
            workers.send(None, || worker::Command::PanicOn(1));
        };
        let all = async {
            let error = tokio::join!(database.query(endless), kill).0.unwrap_err();
            assert!(error.message.contains("a worker panicked"), "{error}");
            until("SELECT 1 FROM replicas WHERE replica = 'c.r1' AND status = 'lost'").await;
        };
        tokio::time::timeout(std::time::Duration::from_secs(60), all).await.unwrap();
    }
}
