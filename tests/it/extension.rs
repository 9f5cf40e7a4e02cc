//! An engine from outside joins SQL through `sql::extension`.

use std::sync::Arc;

use hydralog::Hydralog;
use hydralog::sql::datafusion::catalog::TableProvider;
use hydralog::sql::datafusion::logical_expr::{DmlStatement, LogicalPlan};
use hydralog::sql::datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use hydralog::sql::extension::{
    Extension, Guard, Object, ObjectKind, Objects, Planner, Publisher, Write,
};
use hydralog::sql::{Database, SqlError, SqlResult};

use crate::support::{block_on, text};

/// An engine with one table, which it cannot read.
struct OneTable(Arc<Objects>);

#[async_trait::async_trait]
impl Extension for OneTable {
    fn objects(&self) -> Arc<Objects> {
        self.0.clone()
    }

    fn relation(&self, _: &str) -> Option<Arc<dyn TableProvider>> {
        None
    }

    async fn define(&self, _: &[TokenWithSpan], planner: &Planner) -> SqlResult<String> {
        Err(SqlError::unsupported(format!("creating in {}", planner.cluster())))
    }

    fn plan_recursive(&self, query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan> {
        planner.plan(&query[3..], &[])
    }

    async fn compute(&self, plan: LogicalPlan, _: &Planner) -> SqlResult<LogicalPlan> {
        Ok(plan)
    }

    async fn prepare_write(&self, _: DmlStatement, _: &Planner) -> SqlResult<(Write, u64)> {
        Err(SqlError::out_of_memory())
    }

    fn commit(&self, _: Vec<Write>) -> SqlResult<()> {
        Ok(())
    }

    async fn subscribe(&self, _: LogicalPlan, mut to: Publisher, _: &Planner) -> SqlResult<Guard> {
        Ok(Box::new(to.publish(0, Vec::new())))
    }
}

#[test]
fn its_objects_are_in_the_catalog_and_its_statements_go_to_it() {
    let table = Object { id: "u1".into(), name: "t".into(), kind: ObjectKind::Table };
    let engine = OneTable(Arc::new(Objects { objects: vec![table], clusters: Vec::new() }));
    let database =
        Database::new(&Hydralog::start().unwrap()).unwrap().with_extension(Arc::new(engine));
    let sql = "WITH MUTUALLY RECURSIVE SELECT name FROM mz_tables";
    assert_eq!(text(&block_on(database.query(sql)).unwrap()), "t");
    let refusal = block_on(database.script("CREATE TABLE u (a int)")).unwrap_err();
    assert_eq!(refusal.message, "creating in quickstart is not supported");
}
