//! The writing end of a subscription: a queue that cuts off a slow reader.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::logical_expr::LogicalPlan;
use futures::Stream;
use tokio::sync::mpsc;

use super::rows::{Columns, bytes_of, columns_of};
use crate::dialect::guards::allowance::Allowance;
use crate::pg::{SqlError, SqlResult, Type, Value, code};
use crate::sync::lock;

/// How many changed rows may wait for a subscriber, beyond its snapshot.
const LAG_ROWS: usize = 100_000;
/// They may take this fraction of the memory for statements.
const LAG_SHARE: usize = 8;

/// A row and the change in its number of copies.
pub type Update = (Vec<Value>, i64);

/// The `WITH` options of a subscription.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub snapshot: bool,
    pub progress: bool,
}

impl Options {
    pub fn columns(self, plan: &LogicalPlan) -> Columns {
        let ours =
            [("mz_timestamp", Type::Int8), ("mz_progressed", Type::Bool), ("mz_diff", Type::Int8)];
        let ours = ours.into_iter().filter(|(_, ty)| self.progress || *ty != Type::Bool);
        ours.map(|(name, ty)| (name.into(), ty))
            .chain(columns_of(plan.schema().as_arrow()))
            .collect()
    }

    pub fn row(self, timestamp: i64, (row, diff): Update) -> Vec<Value> {
        let ours = [
            Some(Value::Int(timestamp)),
            self.progress.then_some(Value::Bool(false)),
            Some(Value::Int(diff)),
        ];
        ours.into_iter().flatten().chain(row).collect()
    }
}

/// Rows, how many of them count as lag, and their memory.
type Message = SqlResult<(Vec<Vec<Value>>, usize, MemoryReservation)>;

/// The writing end of a subscription. Nothing here waits for the subscriber.
#[derive(Debug)]
pub struct Publisher {
    queue: Option<mpsc::UnboundedSender<Message>>,
    inbox: Weak<Mutex<mpsc::UnboundedReceiver<Message>>>,
    waiting: Arc<AtomicUsize>,
    /// Pays for what is in the queue, and nothing else.
    allowance: Arc<Allowance>,
    options: Options,
    width: usize,
    has_snapshot: bool,
}

impl Publisher {
    /// A publisher of rows with `width` columns, and what it publishes.
    pub(super) fn new(
        options: Options,
        width: usize,
        allowance: Arc<Allowance>,
    ) -> (Self, impl Stream<Item = SqlResult<Vec<Vec<Value>>>>) {
        let ((queue, inbox), waiting) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        let inbox = Arc::new(Mutex::new(inbox));
        let publisher = Self {
            queue: Some(queue),
            inbox: Arc::downgrade(&inbox),
            waiting: waiting.clone(),
            allowance,
            options,
            width,
            has_snapshot: false,
        };
        let published = futures::stream::poll_fn(move |context| {
            lock(&inbox).poll_recv(context).map_ok(|(rows, lag, _)| {
                waiting.fetch_sub(lag, Relaxed);
                rows
            })
        });
        (publisher, published)
    }

    /// Publishes all the changes at `timestamp`; the first call gives the snapshot. Says whether
    /// the subscription goes on.
    pub fn publish(&mut self, timestamp: i64, updates: Vec<Update>) -> bool {
        let is_snapshot = !std::mem::replace(&mut self.has_snapshot, true);
        let (waiting, most_bytes) =
            (self.waiting.load(Relaxed), self.allowance.limit() / LAG_SHARE);
        if waiting > LAG_ROWS || waiting > 0 && self.allowance.reserved() > most_bytes {
            let message = format!(
                "the subscription fell behind by more than {LAG_ROWS} rows or an eighth of \
                 query_memory, and was cut off"
            );
            let hint = "Subscribe again, and read faster.";
            self.cut_off(SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message).hint(hint));
        }
        let updates = updates.into_iter().filter(|_| self.options.snapshot || !is_snapshot);
        let mut rows: Vec<_> = updates.map(|update| self.options.row(timestamp, update)).collect();
        if self.options.progress {
            let progress = [Value::Int(timestamp + 1), Value::Bool(true)].into_iter();
            rows.push(progress.chain(std::iter::repeat(Value::Null)).take(self.width).collect());
        }
        let lag = if is_snapshot { 0 } else { rows.len() };
        let Ok(memory) = self.allowance.reserve(bytes_of(&rows)) else {
            self.cut_off(SqlError::out_of_memory());
            return false;
        };
        self.waiting.fetch_add(lag, Relaxed);
        self.queue.as_ref().is_some_and(|queue| match rows.is_empty() {
            true => !queue.is_closed(),
            false => queue.send(Ok((rows, lag, memory))).is_ok(),
        })
    }

    /// Ends the subscription with an error, after what is already published.
    pub fn fail(&mut self, error: SqlError) {
        if let Some(queue) = self.queue.take() {
            let _ = queue.send(Err(error));
        }
    }

    /// The same in place of what is unread, since the subscriber may never come for that.
    fn cut_off(&mut self, error: SqlError) {
        if let Some(inbox) = self.inbox.upgrade().filter(|_| self.queue.is_some()) {
            let mut inbox = lock(&inbox);
            while inbox.try_recv().is_ok() {}
        }
        self.fail(error);
    }
}
