//! A replica's timely threads: they build, start and drop dataflows as told, and park when idle.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Arc, Mutex, Weak, mpsc};

use differential_dataflow::collection::concatenate;
use timely::communication::WorkerGuards;
use timely::worker::Worker;
use tokio::sync::oneshot;

use super::budget::Usage;
use super::lower::Rel;
use super::notice::Notice;
use super::render::{Feeds, Switch, render};
use super::row::Time;
use super::sink::{self, Sink};
use crate::pg::{SqlError, SqlResult, code};
use crate::session::STACK_BYTES;
use crate::sync::lock;
use crate::{ExportSpec, Recorder, Replica, Watched};

/// Travels with commands. When its last clone is dropped, every worker has carried them out.
#[derive(Clone)]
pub(super) struct Ack(Arc<oneshot::Sender<()>>);

impl Ack {
    pub fn new() -> (Self, oneshot::Receiver<()>) {
        let (sender, done) = oneshot::channel();
        (Self(Arc::new(sender)), done)
    }

    /// Alive until the commands are carried out.
    pub fn watch(&self) -> Weak<oneshot::Sender<()>> {
        Arc::downgrade(&self.0)
    }
}

/// What an export computes, and where it goes.
#[derive(Clone)]
pub(super) struct Blueprint {
    pub export_id: String,
    pub name: Option<String>,
    pub outputs: Vec<Arc<Rel>>,
    pub sink: Sink,
}

/// Every worker gets the same commands in the same order, and so builds the same dataflows.
pub(super) enum Command {
    Install {
        key: u64,
        blueprint: Arc<Blueprint>,
        as_of: Time,
        feeds: Feeds,
        usage: Usage,
    },
    Start(u64),
    Drop {
        key: u64,
        cause: Option<&'static str>,
    },
    ReadOnly(bool),
    #[cfg(test)]
    PanicOn(usize),
}

pub(super) struct Workers {
    commands: Vec<mpsc::Sender<(Command, Option<Ack>)>>,
    threads: Option<WorkerGuards<()>>,
    pub replica: Replica,
}

impl Workers {
    /// `id` names the replica in notices.
    pub fn start(
        id: u64,
        replica: Replica,
        count: usize,
        notices: &mpsc::Sender<Notice>,
    ) -> SqlResult<Self> {
        let (commands, seats): (_, Vec<Option<(_, Recorder)>>) = (0..count as u32)
            .map(|index| {
                let (sender, inbox) = mpsc::channel();
                (sender, Some((inbox, replica.recorder(index, count as u32))))
            })
            .unzip();
        let (seats, notices) = (Mutex::new(seats), notices.clone());
        let mut config = timely::Config::process(count);
        // Spinning would take the cores from workers that have work.
        config.worker = config.worker.idle_spin(std::time::Duration::ZERO);
        let threads = timely::execute(config, move |worker| {
            let seat = lock(&seats)[worker.index()].take();
            if let Some((inbox, recorder)) = seat {
                recorder.diagnose::<Time>(worker);
                // Its times are read off the clock, but move only with a write.
                recorder.no_wallclock::<Time>();
                let mut state = State {
                    replica: id,
                    recorder,
                    notices: notices.clone(),
                    dataflows: BTreeMap::new(),
                    hydrating: BTreeSet::new(),
                    read_only: false,
                };
                // Plans and expressions may be deeper than a thread's usual stack allows.
                stacker::grow(STACK_BYTES, || state.run(worker, &inbox));
            }
        });
        let threads = threads.map_err(|error| {
            SqlError::new(
                code::CONFIGURATION_LIMIT_EXCEEDED,
                format!("cannot start workers: {error}"),
            )
        })?;
        Ok(Self { commands, threads: Some(threads), replica })
    }

    pub fn count(&self) -> usize {
        self.commands.len()
    }

    pub fn send(&self, ack: Option<&Ack>, mut command: impl FnMut() -> Command) {
        self.commands.iter().for_each(|worker| drop(worker.send((command(), ack.cloned()))));
        self.wake();
    }

    fn wake(&self) {
        self.threads
            .iter()
            .flat_map(WorkerGuards::guards)
            .for_each(|thread| thread.thread().unpark());
    }
}

/// Waits for the threads, which drop their exports, and then retires the run.
impl Drop for Workers {
    fn drop(&mut self) {
        self.commands.clear();
        self.wake();
        self.threads.take().map(WorkerGuards::join);
        self.replica.retire();
    }
}

struct Dataflow {
    watched: Rc<Watched<Time>>,
    started: Rc<Switch>,
    read_only: Rc<Switch>,
}

struct State {
    replica: u64,
    recorder: Recorder,
    notices: mpsc::Sender<Notice>,
    dataflows: BTreeMap<u64, Dataflow>,
    /// Started, and not yet reported to the controller as hydrated.
    hydrating: BTreeSet<u64>,
    read_only: bool,
}

impl Drop for State {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.notices.send(Notice::Panicked(self.replica));
        }
    }
}

impl State {
    fn run(&mut self, worker: &mut Worker, inbox: &mpsc::Receiver<(Command, Option<Ack>)>) {
        loop {
            match inbox.try_recv() {
                Ok((command, _ack)) => self.obey(worker, command),
                Err(mpsc::TryRecvError::Empty) => {
                    worker.step_or_park(None);
                }
                Err(mpsc::TryRecvError::Disconnected) => break,
            }
            for key in self.hydrating.extract_if(.., |key| {
                self.dataflows.get(key).is_none_or(|d| d.watched.is_hydrated())
            }) {
                let _ = self.notices.send(Notice::Hydrated(key));
            }
        }
        while let Some(key) = self.dataflows.keys().next().copied() {
            self.obey(worker, Command::Drop { key, cause: Some("replica_dropped") });
        }
    }

    fn obey(&mut self, worker: &mut Worker, command: Command) {
        match command {
            Command::Install { key, blueprint, as_of, feeds, usage } => {
                let dataflow = self.build(worker, &blueprint, as_of, feeds, usage);
                self.dataflows.insert(key, dataflow);
            }
            Command::Start(key) => {
                if let Some(dataflow) = self.dataflows.get(&key) {
                    dataflow.watched.started();
                    dataflow.started.set(true);
                    self.hydrating.insert(key);
                }
            }
            Command::Drop { key, cause } => {
                let Some(watched) =
                    self.dataflows.remove(&key).and_then(|d| Rc::into_inner(d.watched))
                else {
                    return;
                };
                let dataflow = watched.dataflow_id();
                match cause {
                    Some(cause) => watched.drop_because(cause),
                    None => drop(watched),
                }
                worker.drop_dataflow(dataflow);
            }
            #[cfg(test)]
            Command::PanicOn(index) => assert_ne!(index, worker.index()),
            Command::ReadOnly(on) => {
                self.read_only = on;
                self.dataflows.values().for_each(|dataflow| dataflow.read_only.set(on));
            }
        }
    }

    fn build(
        &self,
        worker: &mut Worker,
        blueprint: &Blueprint,
        as_of: Time,
        feeds: Feeds,
        usage: Usage,
    ) -> Dataflow {
        let Blueprint { export_id, name, outputs, sink } = blueprint;
        let spec = name.iter().fold(ExportSpec::new(export_id).suspended(), ExportSpec::name);
        let spec = if matches!(sink, Sink::Store(_)) { spec.sink() } else { spec };
        let writers = feeds.iter().filter_map(|(store, _)| store.written_by.as_ref());
        let spec = writers.fold(spec, ExportSpec::depends_on);
        let (started, read_only) = (Rc::new(Switch::default()), Rc::new(Switch::default()));
        read_only.set(self.read_only);
        worker.dataflow_named(export_id, |scope| {
            let watched = Rc::new(self.recorder.install_in(scope, spec, as_of));
            let (rows, errors) = render(scope, outputs, as_of, feeds, usage, &started);
            let rows =
                rows.into_iter().enumerate().map(|(at, rows)| rows.map(move |row| (at, Ok(row))));
            let output = concatenate(scope, errors).map(|error| (0, Err(error))).concatenate(rows);
            let context = sink::Context {
                export_id,
                as_of,
                watched: &watched,
                read_only: &read_only,
                notices: &self.notices,
            };
            sink.clone().attach(output, &context);
            Dataflow { watched, started, read_only }
        })
    }
}
