//! Counts the sessions of the SQL port, and finds one to cancel.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::pg::{SqlError, SqlResult, code};
use crate::server::context::Context;
use crate::sync::lock;

/// The SQL port's sessions.
pub(in crate::server) struct Wire {
    pub context: Arc<Context>,
    /// Each session's secret and its cancel signal, by process id.
    sessions: Mutex<HashMap<i32, (i32, Arc<Notify>)>>,
    next_id: AtomicI32,
}

/// A session's place in the [`Wire`], until it is dropped.
pub(super) struct Registration {
    wire: Arc<Wire>,
    pub id: i32,
    pub secret: i32,
    pub cancel: Arc<Notify>,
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

    pub(super) fn register(self: &Arc<Self>) -> SqlResult<Registration> {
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
    pub fn cancel(&self, id: i32, secret: Option<i32>) {
        if let Some((_, cancel)) =
            lock(&self.sessions).get(&id).filter(|session| Some(session.0) == secret)
        {
            cancel.notify_waiters();
        }
    }
}
