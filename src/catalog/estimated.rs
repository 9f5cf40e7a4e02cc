//! Tells DataFusion roughly how many rows a scan has, so that a join builds on its smaller side.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

/// Bytes in a typical cell.
const CELL_BYTES: usize = 16;

/// The count is never given as exact, so no query is answered without reading its rows.
#[derive(Debug)]
pub(super) struct Estimated {
    pub scan: StreamingTableExec,
    pub rows: usize,
}

impl DisplayAs for Estimated {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.scan.fmt_as(format, f)?;
        write!(f, ", rows≈{}", self.rows)
    }
}

impl ExecutionPlan for Estimated {
    fn name(&self) -> &str {
        "LedgerScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.scan.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.scan.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.scan.execute(partition, context)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = self.rows / partition.map_or(1, |_| self.scan.partitions().len());
        let bytes = rows * CELL_BYTES * self.schema().fields().len();
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(
            unknown
                .with_num_rows(Precision::Inexact(rows))
                .with_total_byte_size(Precision::Inexact(bytes)),
        ))
    }
}
