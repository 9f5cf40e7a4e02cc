//! The Postgres wire. pgwire supplies the messages and SCRAM; the conversation is ours, so that
//! rows stream, and a cancel, a timeout or a hang-up stops a statement at any point.

mod binary;
mod client;
mod connection;
mod extended;
mod link;
mod results;
mod sessions;
mod startup;
mod watch;

use std::sync::Arc;

use tokio::net::TcpStream;

pub(super) use self::sessions::Wire;
use super::context::IO_TIMEOUT;

impl Wire {
    pub async fn serve(self: Arc<Self>, socket: TcpStream) {
        if let Ok(Ok(Some(connection))) =
            tokio::time::timeout(IO_TIMEOUT, startup::greet(&self, socket)).await
        {
            connection.run(&self.context.queries).await;
        }
    }
}
