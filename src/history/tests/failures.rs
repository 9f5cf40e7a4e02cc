//! A disk that is full, and a writer that panics.

use std::io::ErrorKind::StorageFull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::*;
use crate::Hydralog;
use crate::recorder::wall_clock;

const RETENTION: &str = "hydration_history_retention_period";

fn needs_room(step: Step) -> bool {
    !matches!(step, Step::Truncate(..) | Step::Remove(_))
}

#[test]
fn a_disk_that_fills_at_any_step_of_an_upgrade_loses_nothing() {
    let old = version_1();
    let expected = contents(folder_with(&old).path());
    for first_failure in 0.. {
        let (folder, steps) = (folder_with(&old), Arc::new(AtomicUsize::new(0)));
        let is_full = Arc::new(AtomicBool::new(true));
        let (full, counted) = (is_full.clone(), steps.clone());
        let disk = observed(move |step| {
            let is_late = needs_room(step) && counted.fetch_add(1, Relaxed) >= first_failure;
            if is_late && full.load(Relaxed) { Err(StorageFull.into()) } else { Ok(()) }
        });
        let mut opened = Driver::open(folder.path(), disk.clone());
        if opened.as_mut().is_ok_and(|driver| driver.checkpoint().is_ok()) {
            return assert!(first_failure > 30 && steps.load(Relaxed) == first_failure);
        }
        assert!(contents(folder.path()) == expected, "full from step {first_failure}");
        let now = image_of(folder.path());
        let is_as_it_was = |name: &&PathBuf| now.get(*name) == old.get(*name);
        let mut own = old.keys().filter(|name| !name.starts_with("history"));
        assert!(now[Path::new("FORMAT")].ends_with(b"2\n") || own.all(|name| is_as_it_was(&name)));
        is_full.store(false, Relaxed);
        opened.or_else(|_| Driver::open(folder.path(), disk)).unwrap().checkpoint().unwrap();
        assert!(contents(folder.path()) == expected, "after step {first_failure} failed");
    }
}

#[test]
fn a_rename_that_happens_but_reports_an_error_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let disk = observed(|step| match step {
        Step::Rename(from, to) if to.ends_with("checkpoint-v2") => {
            fs::rename(from, to).and(Err(std::io::Error::other("an I/O error")))
        }
        _ => Ok(()),
    });
    let mut driver = Driver::open(folder.path(), disk).unwrap();
    (0..2).for_each(|dataflow_id| driver.add_episode(dataflow_id).unwrap());
    let expected = contents(folder.path());
    assert!(driver.checkpoint().is_err() && contents(folder.path()) == expected);
}

fn used(root: &Path) -> usize {
    image_of(root).values().map(Vec::len).sum()
}

/// A disk on which the directory and `others` together may take a megabyte.
fn shared_disk(root: &Path, others: &Arc<AtomicUsize>) -> Disk {
    let (root, others) = (root.to_owned(), others.clone());
    observed(move |step| match step {
        Step::Write(bytes) if used(&root) + bytes + others.load(Relaxed) > 1 << 20 => {
            Err(StorageFull.into())
        }
        _ => Ok(()),
    })
}

#[test]
fn with_no_room_to_rewrite_files_an_upgrade_leaves_them_for_later() {
    let (folder, others) = (folder_with(&version_1()), Arc::new(AtomicUsize::new(0)));
    let mut driver = Driver::open(folder.path(), shared_disk(folder.path(), &others)).unwrap();
    let expected = contents(folder.path());
    let outdated = |driver: &Driver| driver.parts().iter().filter(|p| p.is_outdated()).count();
    let (before, taken) = (outdated(&driver), used(folder.path()));
    // The least room in which it succeeds.
    let mut room = (0..).step_by(2000).take(50);
    room.find(|room| {
        others.store((1 << 20) - taken - room, Relaxed);
        let is_upgraded = driver.checkpoint().is_ok();
        assert!(is_upgraded || used(folder.path()) == taken, "a failure leaves nothing behind");
        is_upgraded
    })
    .unwrap();
    // Two files may hold an episode that returns in the journal, and so cannot wait.
    assert_eq!((before, outdated(&driver)), (4, 2));
    assert!(contents(folder.path()) == expected);
    others.store(0, Relaxed);
    driver.checkpoint().unwrap();
    assert!(outdated(&driver) == 0 && contents(folder.path()) == expected);
}

/// A server with twenty minutes' worth of history, on a disk that something else has just filled.
fn on_a_full_disk(retention: &str) -> (tempfile::TempDir, Hydralog) {
    let (folder, others) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let start = || {
        let disk = shared_disk(folder.path(), &others);
        Hydralog::builder()
            .set(RETENTION, retention)
            .data_dir_on(disk, folder.path().into())
            .start()
            .unwrap()
    };
    let hydralog = start();
    hydralog.ingest((0..1000).flat_map(|n| life(n, wall_clock()))).unwrap();
    pass(&hydralog, 1200);
    drop(hydralog);
    let hydralog = start();
    pass(&hydralog, 1200);
    others.store((1 << 20) - used(folder.path()), Relaxed);
    assert!(matches!(hydralog.ingest(life(1000, wall_clock())), Err(Error::Storage(_))));
    (folder, hydralog)
}

fn pass(hydralog: &Hydralog, seconds: u64) {
    hydralog.run_on_thread(move |thread| thread.clock.advance(Duration::from_secs(seconds)));
    hydralog.flush().ok();
}

#[test]
fn a_full_disk_recovers_by_itself_once_history_expires() {
    let (_folder, hydralog) = on_a_full_disk("1h");
    pass(&hydralog, 3000);
    let deadline = Instant::now() + Duration::from_secs(60);
    while let Err(error) = hydralog.flush() {
        assert!(Instant::now() < deadline, "{error}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn retention_can_be_shortened_on_a_full_disk() {
    let (folder, hydralog) = on_a_full_disk("30d");
    assert!(hydralog.set("introspection_interval", "2s").is_err());
    assert_eq!(hydralog.settings().interval(), Duration::from_secs(1), "no other setting changes");
    let too_long = hydralog.set(RETENTION, "1d").unwrap_err().to_string();
    assert!(too_long.starts_with("the new value is in force, but"), "{too_long}");
    hydralog.set(RETENTION, "10min").unwrap();
    assert_eq!(hydralog.ingest(life(1001, wall_clock())).unwrap().accepted, 3);
    let stored = Hydralog::read_data_dir(folder.path()).unwrap().settings();
    assert_eq!(stored.history_retention(), Duration::from_secs(600));
}

#[test]
#[cfg(feature = "server")]
fn a_panic_of_the_writer_is_a_storage_failure() {
    use std::io::Write;

    let (folder, is_due) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let due = is_due.clone();
    let disk = observed(move |_| if due.swap(false, Relaxed) { panic!("a bug") } else { Ok(()) });
    let hydralog = Hydralog::builder().data_dir_on(disk, folder.path().into()).start().unwrap();
    let server = crate::server::Server::builder(crate::sql::Database::new(&hydralog).unwrap());
    let server = server.sql_addr("127.0.0.1:0").http_addr("127.0.0.1:0").start().unwrap();
    let ask = |request: &str, body: &str| {
        let mut socket = std::net::TcpStream::connect(server.http_addr().unwrap()).unwrap();
        let head = "Host: localhost\r\nConnection: close\r\nContent-Type: application/x-ndjson";
        let length = body.len();
        write!(socket, "{request} HTTP/1.1\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}")
            .unwrap();
        std::io::read_to_string(socket).unwrap()
    };
    hydralog.ingest(life(1, wall_clock())).unwrap();
    assert!(ask("GET /healthz", "").starts_with("HTTP/1.1 200"));
    is_due.store(true, Relaxed);
    for _ in 0..2 {
        let reply = ask("POST /v1/events", r#"{"event":"heartbeat"}"#);
        assert!(reply.starts_with("HTTP/1.1 507") && reply.contains("panicked (a bug)"), "{reply}");
    }
    assert!(ask("GET /healthz", "").starts_with("HTTP/1.1 503"));
    drop((server, hydralog));
    let restarted = Hydralog::builder().data_dir(folder.path()).start().unwrap();
    assert_eq!(restarted.snapshot().unwrap().episodes().count(), 1);
}

#[test]
fn a_start_with_the_clock_far_ahead_deletes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
    (1..4).for_each(|dataflow_id| driver.add_episode(dataflow_id).unwrap());
    let (now, day) = (driver.ledger.snapshot().now(), Duration::from_secs(86_400));
    let mut rows_after_start_at = |now| {
        driver.apply(now, &[Input::Restarted]).and_then(|()| driver.checkpoint()).unwrap();
        driver
            .parts()
            .iter()
            .filter(|part| part.dataset == Dataset::Episodes)
            .map(|part| part.rows)
            .sum::<u64>()
    };
    assert_eq!([now.plus(40 * day), now, now.plus(40 * day)].map(&mut rows_after_start_at), [3; 3]);
    drop(driver);
    let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
    for (after, files) in [(day / 2, 2), (day, 0)] {
        driver.apply(now.plus(40 * day + after), &[]).and_then(|()| driver.checkpoint()).unwrap();
        assert_eq!(driver.parts().len(), files, "the clock is believed after a day");
    }
}
