//! The way back for a data directory that has lost a file.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const COUNTS: &str = "SELECT (SELECT count(*) FROM history), (SELECT count(*) FROM history_events)";

/// A directory with one episode of 1 March and two of 2 March in Parquet, and one in its journal.
fn directory() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let start = || serve(&[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    let (server, later) = (start(), events("u2", 2, &LIFE, "") + &events("u3", 3, &LIFE, ""));
    server.post(&(events("u1", 1, &LIFE, "") + &later.replace("03-01", "03-02")));
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    start().post(&events("u4", 4, &["installed"], ""));
    folder
}

fn file(folder: &Path, part_of_name: &str) -> PathBuf {
    files(folder).into_iter().find(|path| path.to_str().unwrap().contains(part_of_name)).unwrap()
}

fn flip_a_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[14] ^= 0x55;
    fs::write(path, bytes).unwrap();
}

#[test]
fn each_lost_file_is_named_with_the_way_back_and_the_rest_opens() {
    let delete: fn(&Path) = |path| fs::remove_file(path).unwrap();
    for (name, harm, loss, left) in [
        ("episodes/day=2026-03-02", delete, "missing: history loses 2 rows", "2 13"),
        ("events/day=2026-03-01", delete, "missing: history_events loses 4 rows", "4 9"),
        ("episodes/day=2026-03-01", flip_a_byte, "damaged: history loses 1 row", "3 13"),
        ("journal-", delete, "missing: whatever came after", "3 12"),
        ("journal-", flip_a_byte, "damaged: the last", "3 12"),
        ("observations", flip_a_byte, "damaged: some observations", "4 13"),
    ] {
        let folder = directory();
        let stored = ["--data-dir", folder.path().to_str().unwrap()];
        assert_eq!(read(folder.path(), COUNTS).as_deref(), Ok("4 13"));
        let path = file(folder.path(), name);
        harm(&path);
        let damaged = fs::read(&path).ok();
        let error = read(folder.path(), COUNTS).unwrap_err();
        assert!(error.contains(name) && error.contains("hydralog repair --data-dir"), "{error}");

        let (code, out, err) = hydralog(&["repair", stored[0], stored[1]]);
        assert!(code == 0 && out.contains(&format!("{} is {loss}", path.display())), "{out}{err}");
        if let Some(bytes) = damaged {
            assert_eq!(fs::read(file(folder.path(), ".damaged")).unwrap(), bytes);
        }
        let server = serve(&stored);
        assert_eq!(server.rows(COUNTS), left, "{name}");
        let page = request(&server.http, "GET /timeline.json HTTP/1.1", "").unwrap().1;
        assert_eq!(page.matches("\"export_id\"").count().to_string(), left[..1], "{name}");
        assert!(hydralog(&["repair", stored[0], stored[1]]).2.contains("already in use"));
        stop(server);
        assert_eq!(
            hydralog(&["repair", stored[0], stored[1]]).1,
            "Nothing is missing or damaged.\n"
        );
        assert_eq!(read(folder.path(), COUNTS).as_deref(), Ok(left), "{name}");
    }
}

#[test]
fn a_folder_that_is_no_data_directory_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (code, _, err) = hydralog(&["repair", "--data-dir", folder.path().to_str().unwrap()]);
    assert!(code == 2 && err.contains("not a hydralog data directory"), "{err}");
    assert!(files(folder.path()).is_empty());
}
