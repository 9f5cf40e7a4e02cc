//! Counts the sessions of the SQL port, and finds one to cancel.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::pg::{SqlError, SqlResult, code};
use crate::server::context::Context;
use crate::sync::lock;

/// The most sessions that are reserved. That is an eighth of all, if fewer.
const RESERVED: usize = 16;

/// Who may take a reserved session, so that a pool of idle readers locks out neither the gate nor
/// the one who would mend that.
#[derive(Clone, Copy, Debug)]
pub(super) enum Precedence {
    Ordinary,
    /// One of hydralog's own commands may take half of them.
    OwnCommand,
    Admin,
}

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

    pub(super) fn register(self: &Arc<Self>, precedence: Precedence) -> SqlResult<Registration> {
        let (mut sessions, limit) = (lock(&self.sessions), self.context.max_connections);
        let reserved = (limit / 8).clamp(2, RESERVED).min(limit / 2);
        let kept = match precedence {
            Precedence::Ordinary => reserved,
            Precedence::OwnCommand => reserved.div_ceil(2),
            Precedence::Admin => 0,
        };
        if sessions.len() + kept >= limit {
            let mut message = format!("too many connections: the limit is {limit}");
            if kept > 0 {
                message += &format!(", of which {kept} are reserved");
            }
            return Err(SqlError::new(code::TOO_MANY_CONNECTIONS, message));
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
