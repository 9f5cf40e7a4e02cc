//! The one thread that reads symbols and looks at workers, since both are too slow for any other.

use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::stacks::Sampler;
use super::symbols::Symbols;

/// After this long without work, it lets go of the debug information that it has read.
const REST_AFTER: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Tools {
    pub symbols: Symbols,
    pub sampler: Sampler,
}

type Job = Box<dyn FnOnce(&mut Tools) + Send>;

/// Runs `job` after those before it. The thread starts with the first.
pub(super) fn run(job: impl FnOnce(&mut Tools) + Send + 'static) {
    static JOBS: OnceLock<Sender<Job>> = OnceLock::new();
    let start = || {
        let (jobs, inbox) = channel();
        // Without the thread, places stay unknown.
        let _ = crate::recorder::spawn("hydralog-places", move || serve(&inbox));
        jobs
    };
    let _ = JOBS.get_or_init(start).send(Box::new(job));
}

fn serve(inbox: &Receiver<Job>) {
    let mut tools = Tools::default();
    while let Ok(first) = inbox.recv() {
        first(&mut tools);
        while let Ok(job) = inbox.recv_timeout(REST_AFTER) {
            job(&mut tools);
        }
        tools.sampler = Sampler::default();
        backtrace::clear_symbol_cache();
    }
}
