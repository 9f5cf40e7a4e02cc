//! Small programs that use hydralog, each in a process of its own so that it can die.
//!
//! A test that starts one calls [`run_if_asked`] first: the process is that same test, run again.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use hydralog::{Builder, Hydralog};
use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::Inspect;
use timely::worker::Worker;

use crate::support::{Process, eventually, free_address};

const VARIABLE: &str = "HYDRALOG_TEST_HOST";
const REPLICA: &str = "HYDRALOG_TEST_REPLICA";

/// `args` are what the host does, where its events go, and any arguments for timely.
pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command.args(["--include-ignored", "--nocapture"]);
    command.env(VARIABLE, args.join("\n")).stdin(Stdio::piped()).stdout(Stdio::null());
    command
}

pub fn start(args: &[&str]) -> Process {
    Process(command(args).spawn().unwrap())
}

pub fn start_as(replica: &str, args: &[&str]) -> Process {
    Process(command(args).env(REPLICA, replica).spawn().unwrap())
}

/// Two processes of one cluster, with two workers each.
pub fn start_cluster(role: &str, destination: &str, folder: &Path) -> [Process; 2] {
    let addresses = folder.join("addresses");
    std::fs::write(&addresses, [free_address(), free_address()].join("\n")).unwrap();
    let cluster = [role, destination, "-w", "2", "-n", "2", "-h", addresses.to_str().unwrap()];
    ["0", "1"].map(|process| start(&[&cluster[..], &["-p", process]].concat()))
}

/// A process that saw the other die would panic, and say so.
pub fn kill_at_once(cluster: [Process; 2]) {
    cluster.iter().for_each(|process| process.signal("-STOP"));
}

/// Has a host that `hydrates` or `stalls` exit cleanly.
pub fn stop(mut host: Process) {
    assert!(host.0.wait().unwrap().success());
}

pub fn run_if_asked() {
    let Ok(args) = std::env::var(VARIABLE) else { return };
    let args: Vec<_> = args.lines().map(String::from).collect();
    let (role, destination) = (args[0].clone(), &args[1]);
    let exits_in_hook = role.ends_with("exits in its panic hook");
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("the host's own hook: {panic}");
        if exits_in_hook {
            std::process::exit(1);
        }
    }));
    let builder = match role.starts_with("is a service") {
        true => Hydralog::builder(),
        false => Hydralog::builder().replica("default").set("introspection_interval", "400ms"),
    };
    let builder = std::env::var(REPLICA).into_iter().fold(builder, Builder::replica);
    let builder = match destination.split_once(':') {
        Some(("http" | "https", _)) => builder.collector(destination.as_str()).keep_ledger(false),
        Some(("dir", path)) => builder.data_dir(path).set("compute_lag_threshold", "1s"),
        Some(("file", path)) => builder.event_file(path).keep_ledger(false),
        Some(("stderr", _)) => builder.stderr().keep_ledger(false),
        _ => builder,
    };
    // It works until its stdin closes, which it does when the test ends, however that is.
    let stdin = std::thread::spawn(|| std::io::read_to_string(std::io::stdin()));
    let hydralog = builder.start().unwrap();
    let is_survivor = role == "survives a panic";
    let workers = timely::execute_from_args(args.into_iter().skip(2), move |worker| {
        let work = std::panic::AssertUnwindSafe(|| {
            work(&hydralog, worker, &role, &|| stdin.is_finished())
        });
        if !is_survivor {
            work();
        } else if std::panic::catch_unwind(work).is_err() {
            while !stdin.is_finished() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    });
    let workers = workers.unwrap();
    // As a supervisor would, it exits as soon as one worker has died, while the others go on.
    while !workers.guards().iter().any(|worker| worker.is_finished()) {
        std::thread::sleep(Duration::from_millis(1));
    }
    if std::env::var(VARIABLE).unwrap().starts_with("panics") {
        std::process::exit(101);
    }
    std::process::exit(i32::from(workers.join().iter().any(Result::is_err)));
}

fn work(hydralog: &Hydralog, worker: &mut Worker, role: &str, is_stopped: &dyn Fn() -> bool) {
    if let Some(kind) = role.strip_prefix("is a service that ") {
        hydralog.watch_all::<u64>(worker);
        return crate::services::work(worker, kind, is_stopped);
    }
    if role.starts_with("has ") {
        hydralog.watch_all::<u64>(worker);
        return crate::faults::work(worker, role, is_stopped);
    }
    let mut input = InputHandleVec::<u64, u8>::new();
    let export = hydralog.attach(worker).watch(worker, "u1", 0, |scope| {
        input.to_stream(scope).inspect(|record| panic!("cannot digest {record}"))
    });
    if role == "tears down" {
        // Worker 0 lets go, and the others see their frontier empty while they still have handles.
        let kept = (worker.index() > 0).then_some(export);
        drop(input);
        while worker.step() {}
        return drop(kept);
    }
    if role != "stalls" {
        input.advance_to(1);
        worker.step_while(|| !export.is_hydrated());
    }
    if role.contains("panic") && worker.index() == 1 {
        input.send(42);
        input.advance_to(2);
    }
    if role == "checks its own ledger" {
        let episode = |describe: fn(&hydralog::ledger::Episode) -> String| {
            hydralog.snapshot().unwrap().episodes().map(describe).collect()
        };
        eventually("hydrated", || episode(|episode| episode.stage().name().into()));
        drop(export);
        return eventually("dropped", || episode(|episode| episode.fate().name().into()));
    }
    while !is_stopped() {
        worker.step_or_park(Some(Duration::from_millis(10)));
    }
}
