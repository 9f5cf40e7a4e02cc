//! Data directories that releases wrote. `tests/fixtures/README.md` says what each holds.

use std::fs;
use std::path::Path;

use hydralog::Hydralog;
use hydralog::testdrive::{Options, run_file};

use crate::support::*;

/// Runs the fixture's script, which names every column and value that its release gave.
#[track_caller]
fn answers_as_its_release_did(fixture: &str, url: &str) {
    let mut options = Options::default();
    options.target = Some(url.parse().unwrap());
    let script = Path::new("tests/fixtures").join(fixture).with_extension("td");
    if let Some(failure) = run_file(&script, &options).failure {
        panic!("{failure}");
    }
}

/// Each file's name, time of change and contents.
fn state(directory: &Path) -> Vec<impl PartialEq + use<>> {
    let mut paths = files(directory);
    paths.sort();
    let state =
        |path| (fs::metadata(&path).unwrap().modified().unwrap(), fs::read(&path).unwrap(), path);
    paths.into_iter().map(state).collect()
}

fn opens_whole(fixture: &str) {
    let folder = copy_of(fixture);
    let before = state(folder.path());
    let reader = Hydralog::read_data_dir(folder.path()).unwrap().serve("127.0.0.1:0").unwrap();
    answers_as_its_release_did(fixture, &format!("postgres://{}", reader.sql_addr()));
    drop(reader);
    assert!(state(folder.path()) == before, "a reader changes nothing");

    let args = ["--data-dir", folder.path().to_str().unwrap()];
    let server = serve(&args);
    let format = fs::read_to_string(folder.path().join("FORMAT")).unwrap();
    assert_eq!(format, "hydralog data directory, format 2\n");
    answers_as_its_release_did(fixture, &server.url);
    drop(server);
    let server = serve(&args);
    answers_as_its_release_did(fixture, &server.url);

    // More rows than that day has, so that they take in all its files.
    let of_the_day = || {
        let all = files(folder.path()).into_iter();
        Vec::from_iter(all.filter(|path| path.to_str().unwrap().contains("day=2026-03-01")))
    };
    let (unmerged, delay) = (of_the_day(), "compute_lifecycle_retraction_delay");
    let was = server.rows(&format!("SHOW {delay}"));
    server.rows(&format!("ALTER SYSTEM SET {delay} = 0"));
    server.post(&String::from_iter(
        (0..100).map(|n| events("u1", n, &LIFE, r#","replica":"later""#)),
    ));
    eventually("0", || server.rows("SELECT count(*) FROM episodes WHERE replica = 'later'"));
    server.rows(&format!("ALTER SYSTEM SET {delay} = '{was}'"));
    stop(server);
    let merged = of_the_day();
    assert!(merged.len() == 2 && merged.iter().all(|path| !unmerged.contains(path)), "{merged:?}");
    answers_as_its_release_did(fixture, &serve(&args).url);
}

#[test]
fn version_1_opens_whole() {
    opens_whole("data-v1");
}

#[test]
fn version_1_opens_whole_as_a_kill_left_it() {
    opens_whole("data-v1-killed");
}

#[test]
fn version_2_opens_whole_as_a_kill_left_it() {
    opens_whole("data-v2-killed");
}

/// A copy of `fixture`, with a change to each file that has `name` in its own.
fn changed(fixture: &str, name: &str, change: fn(&mut Vec<u8>)) -> tempfile::TempDir {
    let folder = copy_of(fixture);
    for path in files(folder.path()) {
        if path.file_name().unwrap().to_str().unwrap().contains(name) {
            let mut bytes = fs::read(&path).unwrap();
            change(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
    }
    folder
}

#[test]
fn a_torn_journal_of_version_1_costs_its_last_write() {
    let sql = "SELECT count(*), sum(dataflow_id), max(hydration_time), (SELECT count(*) FROM \
               history_events), \
               current_setting('hydration_history_retention_period') FROM history";
    assert_eq!(read(copy_of("data-v1").path(), sql).as_deref(), Ok("6 25 00:00:03 36 3650d"));
    let torn = changed("data-v1", "journal", |bytes| bytes.truncate(bytes.len() - 3));
    assert_eq!(
        serve(&["--data-dir", torn.path().to_str().unwrap()]).rows(sql),
        "5 16 00:00:03 35 3650d"
    );
}

#[test]
fn damage_is_named() {
    for fixture in ["data-v1", "data-v2-killed"] {
        for name in ["journal", "checkpoint", ".parquet"] {
            let damaged = changed(fixture, name, |bytes| bytes[14] ^= 1);
            let error = read(damaged.path(), "SELECT * FROM history").unwrap_err();
            assert!(error.contains(name) && error.contains("damaged"), "{error}");
        }
        let cut = changed(fixture, "checkpoint", |bytes| bytes.truncate(bytes.len() - 1));
        assert!(read(cut.path(), "SELECT 1").unwrap_err().contains("cut short"));
    }
}

#[test]
fn a_newer_directory_is_refused_untouched() {
    let newer =
        changed("data-v1", "FORMAT", |text| *text = b"hydralog data directory, format 3\n".into());
    let before = state(newer.path());
    let error = Hydralog::builder().data_dir(newer.path()).start().unwrap_err().to_string();
    assert!(error.contains("format version is 3"), "{error}");
    assert!(state(newer.path()) == before);
}
