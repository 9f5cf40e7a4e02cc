//! The server's two sets of threads, which keep collection apart from queries.

use std::time::{Duration, Instant};

use thread_priority::ThreadPriority;
use tokio::runtime::{Builder, Runtime};

use crate::Hydralog;
use crate::dialect::guards::allowance;
use crate::session::STACK_BYTES;

/// How often the HTTP port tells the ledger that it is being read.
const LISTENING_INTERVAL: Duration = Duration::from_millis(250);
/// How long threads get to finish when the server stops.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// On a scale to 99. Linux makes a niceness of about 10 of it.
const QUERY_PRIORITY: u8 = 24;

pub(super) struct Runtimes {
    /// HTTP, logins, cancel requests and timeouts. Nothing here waits for a statement.
    pub io: Runtime,
    /// Statements. They get the cores that collection and the host leave.
    pub queries: Runtime,
}

impl Runtimes {
    pub fn start() -> std::io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let io = Builder::new_multi_thread()
            .thread_name("hydralog-server")
            .worker_threads(cores.clamp(4, 16))
            .enable_all()
            .build()?;
        let queries = Builder::new_multi_thread()
            .thread_name("hydralog-query")
            .thread_stack_size(STACK_BYTES)
            .worker_threads(cores.clamp(4, 16))
            .on_thread_start(|| {
                allowance::take_turns();
                // Where the system refuses, statements merely compete on equal terms.
                if let Ok(priority) = QUERY_PRIORITY.try_into() {
                    let _ = ThreadPriority::Crossplatform(priority).set_for_current();
                }
            })
            .enable_all()
            .build()?;
        Ok(Self { io, queries })
    }

    /// Stopping `io` first interrupts every statement.
    pub fn stop(self) {
        self.io.shutdown_timeout(SHUTDOWN_TIMEOUT);
        self.queries.shutdown_timeout(SHUTDOWN_TIMEOUT);
    }
}

/// Shows the ledger that the threads that read heartbeats are running, for as long as they are.
pub(super) async fn show_listening(hydralog: Hydralog) {
    struct Listening(Hydralog);
    impl Drop for Listening {
        fn drop(&mut self) {
            self.0.run_on_thread(|thread| thread.note_listening(None));
        }
    }
    let listening = Listening(hydralog);
    loop {
        let now = Instant::now();
        listening.0.run_on_thread(move |thread| thread.note_listening(Some(now)));
        tokio::time::sleep(LISTENING_INTERVAL).await;
    }
}
