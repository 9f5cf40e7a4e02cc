//! The line of source is named, live and after a kill, in a program with `Tracking`.
//!
//! `cargo test` builds this with line tables. `.ci/run` also builds it with full debug information and
//! optimised, and sets `HYDRALOG_EXPECT_LINES`; and with no line tables, when functions are named.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod memory;
mod pauses;
mod pointees;
mod programs;

use std::cell::OnceCell;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant, SystemTime};

use hydralog::events::{Recording, Replay};
use hydralog::insight::Why;
use hydralog::ledger::{Blocker, Cause};
use hydralog::{Hydralog, Tracking};

use self::pauses::Pausing;

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: Tracking<Pausing<mimalloc::MiMalloc>> =
    Tracking::new(Pausing(mimalloc::MiMalloc));
#[cfg(not(feature = "cli"))]
#[global_allocator]
static ALLOCATOR: Tracking<Pausing<std::alloc::System>> =
    Tracking::new(Pausing(std::alloc::System));

const HOST: &str = "HYDRALOG_TEST_HOST";

fn has_lines() -> bool {
    std::backtrace::Backtrace::force_capture().to_string().contains("tests/lines/main.rs:")
}

/// Whether `place` is the line with this mark or, with no line tables, is in this function.
fn is_at(place: &str, mark: &str, function: &str) -> bool {
    if std::env::var_os("HYDRALOG_EXPECT_LINES").is_none() && !has_lines() {
        return place.starts_with(&format!("lines::programs::{function}"));
    }
    let mut lines = include_str!("programs.rs").lines();
    let line = lines.position(|line| line.ends_with(&format!("// here: {mark}"))).unwrap() + 1;
    place == format!("tests/lines/programs.rs:{line}")
}

#[track_caller]
fn assert_at(place: Option<&str>, mark: &str, function: &str) {
    assert!(is_at(place.unwrap_or_default(), mark, function), "{place:?} is not {mark}");
}

fn frame(blocker: &Blocker, index: usize) -> Option<&str> {
    blocker.stack.as_ref()?.lines().nth(index)
}

/// The test that calls this first is run again as a host, with the program and the file that it names.
fn be_host_if_asked() {
    let Ok(args) = std::env::var(HOST) else { return };
    let (name, file) = args.split_once(' ').map(|(name, file)| (name.to_owned(), file)).unwrap();
    let builder = Hydralog::builder().set("introspection_interval", "200ms").event_file(file);
    let hydralog = builder.look_at_workers(name != "unseen").start().unwrap();
    let _workers = timely::execute(timely::Config::process(2), move |worker| {
        hydralog.watch_all::<u64>(worker);
        programs::run(&name, &hydralog, worker)
    });
    // Its stdin closes when the test ends, however that is.
    let _ = std::io::read_to_string(std::io::stdin());
    std::process::exit(1);
}

fn read(file: &Path) -> Option<Hydralog> {
    let mut recording = Recording::default();
    recording.add_file(file).ok()?;
    Hydralog::frozen(Replay::default().play(recording).ledger).ok()
}

fn blockers(hydralog: &Hydralog, export: &str) -> Vec<(Option<u32>, Blocker)> {
    let snapshot = hydralog.snapshot().unwrap();
    let episodes = snapshot.episodes().filter(|episode| episode.export_id() == export);
    episodes.flat_map(|episode| snapshot.blockers(episode)).collect()
}

/// The operators that the page draws for the first episode.
fn graph_operators(hydralog: &Hydralog) -> Vec<serde_json::Value> {
    let timeline = serde_json::json!(hydralog.timeline(&Default::default()).unwrap());
    let graph = &timeline["episodes"][0]["explanation"]["interior"]["graph"];
    graph["operators"].as_array().unwrap().clone()
}

struct Host(Child);

impl Host {
    /// `kilobytes` limits its address space.
    fn start(program: &str, file: &Path, kilobytes: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", "ulimit -c 0 && ulimit -v $0 && exec \"$@\"", kilobytes]);
        command.arg(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
        command.env(HOST, format!("{program} {}", file.display())).env("RUST_BACKTRACE", "0");
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Runs a program until `export` has a blocker that `is_awaited`, and then kills it. Gives that blocker
/// with its worker, and all that the file says: first live, and then after the kill.
fn held(
    program: &str,
    export: &str,
    is_awaited: impl Fn(&Blocker) -> bool,
) -> [(Option<u32>, Blocker, Hydralog); 2] {
    be_host_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("events.jsonl");
    let mut host = Host::start(program, &file, "unlimited");
    let look = || {
        let hydralog = read(&file)?;
        let (worker, blocker) =
            blockers(&hydralog, export).into_iter().find(|(_, blocker)| is_awaited(blocker))?;
        Some((worker, blocker, hydralog))
    };
    let began = Instant::now();
    let live = loop {
        match look() {
            Some(live) => break live,
            None if began.elapsed().as_secs() < 60 => {
                std::thread::sleep(Duration::from_millis(100))
            }
            None => panic!("{:#?}", read(&file).map(|hydralog| blockers(&hydralog, export))),
        }
    };
    assert!(host.0.try_wait().unwrap().is_none());
    drop(host);
    let killed = look().expect("the answer outlives the host");
    assert!(killed.2.why().unwrap().contains("died or hung"));
    [live, killed]
}

fn is_placed(cause: Cause) -> impl Fn(&Blocker) -> bool {
    move |blocker| blocker.cause == cause && blocker.stack.is_some()
}

#[test]
fn a_worker_that_is_stuck_in_a_closure_is_at_that_line() {
    for (how, function, words) in [
        ("spin", "burn", "burning CPU"),
        ("recv", "never_return", "waiting in futex"),
        ("lock", "never_return", "waiting in futex"),
        ("sleep", "never_return", "waiting in clock_nanosleep"),
        ("socket", "never_return", "waiting in recvfrom"),
    ] {
        let is_awaited = |blocker: &Blocker| {
            blocker.stack.is_some() && blocker.explanation.as_ref().unwrap().contains(words)
        };
        for (worker, blocker, hydralog) in held(how, "guilty", is_awaited) {
            let Blocker { cause, operator, address, location, stack, .. } = &blocker;
            assert_eq!((worker, *cause), (Some(1), Cause::WorkerSilent));
            assert_eq!(
                (operator.as_deref(), address.as_deref()),
                (Some("FlatMap"), Some("[0, 3]"))
            );
            assert_at(location.as_deref(), "map", "stuck_in_a_map");
            assert_at(frame(&blocker, 0), how, function);
            let stack = Vec::from_iter(stack.as_ref().unwrap().lines());
            assert_at(Some(stack[1 + usize::from(how == "spin")]), "closure", "stuck_in_a_map");
            assert!(stack.iter().any(|place| is_at(place, "step", "return_never")), "{stack:?}");
            let why = hydralog.why().unwrap();
            assert!(why.contains(stack[0]) && why.contains(location.as_ref().unwrap()), "{why}");
            assert_eq!(why.matches("line-tables-only").count(), usize::from(!has_lines()), "{why}");
        }
    }
}

#[test]
fn a_join_that_blows_up_inside_one_call_has_its_line() {
    for (_, blocker, _) in held("join", "guilty", is_placed(Cause::WorkerSilent)) {
        assert_eq!(blocker.operator.as_deref(), Some("Join"));
        assert_at(blocker.location.as_deref(), "join", "exploding_join");
    }
}

#[test]
fn a_worker_that_waits_outside_any_operator_is_at_that_line() {
    for (worker, blocker, _) in held("barrier", "cheap", is_placed(Cause::WorkerSilent)) {
        assert_eq!((worker, &blocker.operator, &blocker.location), (Some(1), &None, &None));
        assert_at(frame(&blocker, 0), "barrier", "barrier");
        assert!(blocker.explanation.unwrap().ends_with("outside any operator"));
    }
}

#[test]
fn the_input_that_has_stopped_is_told_from_the_other() {
    for (_, blocker, _) in held("inputs", "both", is_placed(Cause::Input)) {
        assert_eq!(blocker.address.as_deref(), Some("[0, 2]"));
        assert_at(blocker.location.as_deref(), "stopped", "two_inputs");
    }
}

#[test]
fn an_operator_that_is_built_in_a_helper_has_its_callers() {
    for (_, blocker, hydralog) in held("helper", "helped", is_placed(Cause::Capability)) {
        assert_at(blocker.location.as_deref(), "helper", "keep_capability");
        assert_at(frame(&blocker, 1), "caller", "built_in_a_helper");
        let all = graph_operators(&hydralog);
        let drawn = all.iter().find(|it| it["address"].as_str() == blocker.address.as_deref());
        assert_at(drawn.unwrap()["callers"][0].as_str(), "caller", "built_in_a_helper");
    }
}

#[test]
fn an_operator_that_reads_once_leaves_its_input_unread() {
    for (worker, blocker, hydralog) in held("unread", "neglected", |blocker| {
        is_placed(Cause::Unread)(blocker) && !blocker.is_shared
    }) {
        assert!(worker.is_some() && !hydralog.why().unwrap().contains("is ready"));
        assert_at(blocker.location.as_deref(), "once", "unread");
    }
}

#[test]
fn a_cheap_dataflow_beside_a_spinning_one_is_starved_and_why_leads_to_that() {
    for (worker, blocker, hydralog) in held("starved", "cheap", is_placed(Cause::Starved)) {
        assert_eq!((worker, blocker.address.as_deref()), (Some(1), Some("[1, 3]")));
        assert_at(blocker.location.as_deref(), "map", "stuck_in_a_map");
        assert!(hydralog.why().unwrap().starts_with("guilty"), "{}", hydralog.why().unwrap());
        let why = hydralog.explain(&Why::default().export("cheap")).unwrap().unwrap().join("\n");
        assert!(
            why.contains("part of guilty") && why.contains(frame(&blocker, 0).unwrap()),
            "{why}"
        );
    }
}

#[test]
fn a_host_can_turn_the_looking_off() {
    // By then a look would have had twenty ticks.
    let is_old = |blocker: &Blocker| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
        blocker.cause != Cause::Input && now - blocker.since.unwrap().micros() > 5_000_000
    };
    for (_, blocker, _) in held("unseen", "cheap", is_old) {
        assert_eq!((blocker.operator, blocker.stack), (None, None));
    }
}

#[test]
fn one_dear_map_among_hundreds_has_its_line_and_another_its_bytes_though_the_program_is_short() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let hydralog = Hydralog::to_file(file.path()).unwrap();
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        programs::one_dear_map(worker);
    });
    let text = std::fs::read_to_string(&file).unwrap();
    let last = text.lines().rfind(|line| line.contains("\"operators\"")).unwrap();
    let operators =
        serde_json::from_str::<hydralog::ledger::Observation>(last).unwrap().operators.unwrap();
    assert_at(operators[0].location.as_deref(), "dear", "one_dear_map");
    assert!(
        read(file.path()).unwrap().why().unwrap().contains(operators[0].location.as_ref().unwrap())
    );
    let largest = operators.iter().max_by_key(|cost| cost.peak_bytes).unwrap();
    assert_at(largest.location.as_deref(), "hoard", "one_dear_map");
    assert_eq!((largest.records_in, largest.records_out), (64, Some(128)));
    assert!((62_000_000..72_000_000).contains(&largest.peak_bytes.unwrap()), "{largest:?}");
    assert!(!text.contains(env!("CARGO_MANIFEST_DIR")));
    // The graph has the line of every operator, and not only of the costliest.
    let all = graph_operators(&read(file.path()).unwrap());
    let maps = Vec::from_iter(all.iter().filter(|operator| operator["operator"] == "FlatMap"));
    assert!(maps.len() > 200 && maps.iter().all(|map| map["location"].is_string()), "{maps:?}");
}

#[test]
fn tracking_works_before_main_and_in_the_destructors_of_thread_locals() {
    static EARLY: OnceLock<Vec<String>> = OnceLock::new();
    fn allocate() -> Vec<String> {
        (0..100_000).map(|n: u32| n.to_string()).collect()
    }
    extern "C" fn before_main() {
        EARLY.get_or_init(allocate);
    }
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn() = before_main;

    struct Late(mpsc::Sender<Vec<String>>);
    impl Drop for Late {
        fn drop(&mut self) {
            drop(std::hint::black_box(Box::new(0usize)));
            let _in_operator = timely::scheduling::current::enter(1);
            self.0.send(allocate()).unwrap();
        }
    }
    thread_local!(static LATE: OnceCell<Late> = const { OnceCell::new() });
    let (sender, receiver) = mpsc::channel();
    let work = move |worker: &mut _| {
        // It is made first, and so dropped after hydralog's own.
        LATE.with(|late| _ = late.set(Late(sender.clone())));
        Hydralog::start().unwrap().watch_all::<u64>(worker);
        programs::cheap(worker);
    };
    timely::execute(timely::Config::thread(), work).unwrap();
    assert_eq!(EARLY.get(), Some(&receiver.recv().unwrap()));
}

#[test]
fn an_executable_that_has_been_replaced_gives_no_places_and_no_wrong_ones() {
    if std::env::var_os(HOST).is_none() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let link = folder.path().join("host");
        std::fs::hard_link(std::env::current_exe().unwrap(), &link).unwrap();
        let mut host = Command::new(link);
        host.args(["--exact", std::thread::current().name().unwrap()]).env(HOST, "");
        let output = host.output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    let hydralog = Hydralog::start().unwrap();
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let executable = std::env::current_exe().unwrap();
        drop(programs::cheap(worker));
        while worker.step() {}
        hydralog.flush().unwrap();
        // The same bytes again, but that cannot be known.
        std::fs::remove_file(&executable).unwrap();
        std::fs::copy("/proc/self/exe", &executable).unwrap();
        programs::one_dear_map(worker);
        while worker.step() {}
        let why = hydralog.explain(&Why::default().export("maps")).unwrap().unwrap().join("\n");
        assert!(why.contains("FlatMap") && !why.contains("programs"), "{why}");
    });
}
