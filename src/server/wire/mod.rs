//! The Postgres wire. pgwire supplies the messages and SCRAM; the conversation is ours, so that
//! rows stream, and a cancel, a timeout or a hang-up stops a statement at any point.

mod binary;
mod connection;
mod extended;
mod link;
mod results;
mod startup;

use std::collections::HashMap;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::{Context, PATIENCE};
use crate::sql::error::{SqlError, SqlResult, code};
use crate::sync::lock;

/// The SQL port's sessions.
pub(super) struct Wire {
    context: Arc<Context>,
    /// Each session's secret and its cancel signal, by process id.
    sessions: Mutex<HashMap<i32, (i32, Arc<Notify>)>>,
    next_id: AtomicI32,
}

/// A session's place in the [`Wire`], until it is dropped.
struct Registration {
    wire: Arc<Wire>,
    id: i32,
    secret: i32,
    cancel: Arc<Notify>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.wire.sessions).remove(&self.id);
    }
}

impl Wire {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context, sessions: Mutex::default(), next_id: AtomicI32::new(1) })
    }

    pub async fn serve(self: Arc<Self>, socket: TcpStream) {
        if let Ok(Ok(Some(connection))) =
            tokio::time::timeout(PATIENCE, startup::greet(&self, socket)).await
        {
            connection.run().await;
        }
    }

    fn register(self: &Arc<Self>) -> SqlResult<Registration> {
        let (mut sessions, limit) = (lock(&self.sessions), self.context.max_connections);
        if sessions.len() >= limit {
            return Err(SqlError::new(
                code::TOO_MANY_CONNECTIONS,
                format!("too many connections: the limit is {limit}"),
            ));
        }
        let mut secret = [0; 4];
        let random = crate::trust::provider().secure_random.fill(&mut secret);
        random.map_err(|_| {
            SqlError::new(code::INTERNAL_ERROR, "the system gives no random numbers")
        })?;
        let (id, secret) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), i32::from_le_bytes(secret));
        let cancel = Arc::new(Notify::new());
        sessions.insert(id, (secret, cancel.clone()));
        Ok(Registration { wire: self.clone(), id, secret, cancel })
    }

    /// Stops the statement that the session is running, if any.
    fn cancel(&self, id: i32, secret: Option<i32>) {
        if let Some((_, cancel)) =
            lock(&self.sessions).get(&id).filter(|session| Some(session.0) == secret)
        {
            cancel.notify_waiters();
        }
    }
}

fn violation(message: impl Into<String>) -> SqlError {
    SqlError::new(code::PROTOCOL_VIOLATION, message)
}
