//! Servers, commands and requests for the tests. Every server listens on a free loopback port.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hydralog::Hydralog;
use hydralog::client::{Client, Target};
use hydralog::sql::{Database, Table};

pub const SAMPLE: &str = "tests/fixtures/restart.jsonl";
pub const BINARY: &str = env!("CARGO_BIN_EXE_hydralog");

/// A child process that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: &str) {
        let id = self.0.id().to_string();
        assert!(Command::new("kill").args([signal, &id]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A `hydralog serve` process.
pub struct Served {
    pub process: Process,
    pub url: String,
    pub http: String,
}

pub fn serve(args: &[&str]) -> Served {
    start(Command::new(BINARY), args)
}

/// Runs `command serve ARGS`, on free ports unless `args` name others.
pub fn start(mut command: Command, args: &[&str]) -> Served {
    command.arg("serve").args(args);
    for flag in ["--sql-addr", "--http-addr"].into_iter().filter(|flag| !args.contains(flag)) {
        command.args([flag, "127.0.0.1:0"]);
    }
    let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let (mut lines, mut said) =
        (BufReader::new(process.0.stderr.take().unwrap()).lines(), Vec::new());
    let mut after = |prefix: &str| loop {
        let line = lines.next().unwrap_or_else(|| panic!("the server stopped: {said:?}")).unwrap();
        match line.strip_prefix(prefix) {
            Some(rest) => break rest.to_owned(),
            None => said.push(line),
        }
    };
    let (url, http) =
        (after("SQL:   psql "), after("HTTP:  ").split('/').nth(2).unwrap().to_owned());
    std::thread::spawn(move || lines.count());
    Served { process, url, http }
}

impl Served {
    pub fn rows(&self, sql: &str) -> String {
        block_on(async {
            text(&connect(&self.url).await.script(sql).await.unwrap().pop().unwrap_or_default())
        })
    }

    pub fn post(&self, body: &str) -> (u16, String) {
        post(&self.http, body).unwrap()
    }

    pub fn signal(&self, signal: &str) {
        self.process.signal(signal);
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub async fn connect(url: &str) -> Client {
    url.parse::<Target>().unwrap().connect().await.unwrap()
}

/// Cells joined by spaces, and rows by `; `.
pub fn text(table: &Table) -> String {
    let row = |row: &Vec<Option<String>>| {
        row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(" ")
    };
    table.rows.iter().map(row).collect::<Vec<_>>().join("; ")
}

pub fn request(address: &str, head: &str, body: &str) -> std::io::Result<(u16, String)> {
    let (mut socket, mut reply) = (TcpStream::connect(address)?, String::new());
    let host = if head.contains("Host:") { String::new() } else { format!("Host: {address}\r\n") };
    socket.write_all(
        format!(
            "{head}\r\n{host}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .as_bytes(),
    )?;
    socket.read_to_string(&mut reply)?;
    Ok((
        reply
            .get(9..12)
            .and_then(|status| status.parse().ok())
            .ok_or(std::io::ErrorKind::UnexpectedEof)?,
        reply,
    ))
}

pub const POST: &str = "POST /v1/events HTTP/1.1\r\nContent-Type: application/x-ndjson";

pub fn post(address: &str, body: &str) -> std::io::Result<(u16, String)> {
    request(address, POST, body)
}

/// The lines for these stages of one episode on one worker. `extra` adds members.
pub fn events(id: &str, dataflow: u64, stages: &[&str], extra: &str) -> String {
    let line = |stage| {
        let key = format!(r#""export_id":"{id}","dataflow_id":{dataflow},"worker_id":0"#);
        format!(r#"{{{key},"event":"{stage}","occurred_at":"2026-03-01T09:00:00Z"{extra}}}"#) + "\n"
    };
    stages.iter().map(line).collect()
}

/// The exit code, stdout and stderr of a command.
pub fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap_or(-1),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub fn hydralog(args: &[&str]) -> (i32, String, String) {
    run(Command::new(BINARY).args(args))
}

/// Waits until `actual` gives `expected`.
#[track_caller]
pub fn eventually(expected: &str, mut actual: impl FnMut() -> String) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match actual() {
            got if got == expected || Instant::now() > deadline => {
                return assert_eq!(got, expected);
            }
            _ => std::thread::sleep(Duration::from_millis(25)),
        }
    }
}

/// A loopback address that nothing listens on, and that is kept for the caller until the tests end.
///
/// Linux gives no other socket a port that is bound, and yet lets a server listen there, since that
/// one does not.
pub fn free_address() -> String {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    if cfg!(target_os = "linux") {
        std::mem::forget(socket);
    }
    address
}

#[test]
#[cfg(target_os = "linux")]
fn a_free_address_is_given_to_nobody_else() {
    use std::net::TcpListener;
    let kept = Vec::from_iter((0..20).map(|_| free_address()));
    for _ in 0..10_000 {
        let other = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        assert!(!kept.contains(&other), "{other}");
    }
    TcpListener::bind(&kept[0]).unwrap();
}

pub const LIFE: [&str; 3] = ["installed", "hydrated", "dropped"];

/// Episodes leave the ledger almost at once, and so reach Parquet.
pub const BRIEF: [&str; 4] =
    ["--set", "compute_lifecycle_retraction_delay=0", "--set", "introspection_interval=10ms"];

/// The answer to `sql` from a data directory, as `--data-dir` reads it.
pub fn read(directory: &Path, sql: &str) -> Result<String, String> {
    let database =
        Database::new(&Hydralog::read_data_dir(directory).map_err(|error| error.to_string())?)
            .unwrap();
    block_on(database.query(sql)).map(|table| text(&table)).map_err(|error| error.message)
}

pub fn stop(mut server: Served) {
    server.signal("-TERM");
    assert!(server.process.0.wait().unwrap().success());
}

pub fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The bytes in a data directory's journal.
pub fn journal_size(directory: &Path) -> u64 {
    let is_journal = |path: &PathBuf| path.to_str().unwrap().contains("/journal-");
    let journals = files(directory).into_iter().filter(is_journal);
    journals.map(|path| path.metadata().unwrap().len()).max().unwrap()
}

/// A copy of a data directory under `tests/fixtures`.
pub fn copy_of(fixture: &str) -> tempfile::TempDir {
    let (fixture, folder) =
        (Path::new("tests/fixtures").join(fixture), tempfile::tempdir().unwrap());
    for from in files(&fixture) {
        let to = folder.path().join(from.strip_prefix(&fixture).unwrap());
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::write(to, fs::read(from).unwrap()).unwrap();
    }
    folder
}

pub fn collector_of(server: &Served) -> String {
    format!("http://{}", server.http)
}

/// The rows that `hydralog query` gives from a source, joined by `; `.
pub fn csv(source: &[&str], sql: &str) -> String {
    hydralog(&[&["query", "--format", "csv"], source, &[sql]].concat())
        .1
        .lines()
        .skip(1)
        .collect::<Vec<_>>()
        .join("; ")
}

pub const BLOCKERS: &str =
    "SELECT export_id, cause, worker_id, operator FROM blockers ORDER BY 1, 2";

/// The answer of `hydralog why`, with each duration as `D`, each address as `A` and each date as `T`,
/// and without the line that says which run it is.
pub fn why(source: &[&str], export: &[&str]) -> String {
    let (code, out, err) = hydralog(&[&["why"], source, export].concat());
    let varies = [
        (r"  This is run .*\n", ""),
        (r"[\d-]{10} [\d:]{8} UTC", "T"),
        (r"\d+m \d+s|[\d.]+ ?(µs|ms|s)\b", "D"),
        (r"\[[\d, ]+\]", "A"),
    ];
    let mask = |text: String, (pattern, mask)| {
        regex::Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned()
    };
    if code == 0 { varies.into_iter().fold(out, mask) } else { format!("exit {code}: {err}") }
}

/// An observation of dataflow `dataflow` of `id` on worker 0.
pub fn observation(id: &str, dataflow: u64, facts: serde_json::Value) -> String {
    events(
        id,
        dataflow,
        &["observation"],
        &format!(",{}", facts.to_string().strip_prefix('{').unwrap().strip_suffix('}').unwrap()),
    )
}

/// The exit code and stderr of `hydralog wait`.
pub fn wait(server: &Served, args: &[&str]) -> (i32, String) {
    let (code, _, err) = hydralog(&[&["wait", "--url", &server.url], args].concat());
    (code, err)
}

/// The lines of `/metrics` that start with `hydralog_` and then `prefix`, without those two.
pub fn metrics(server: &Served, prefix: &str) -> String {
    let (all, prefix) = (
        request(&server.http, "GET /metrics HTTP/1.1", "").unwrap().1,
        format!("hydralog_{prefix}"),
    );
    all.lines().filter_map(|line| line.strip_prefix(&prefix)).collect::<Vec<_>>().join("; ")
}

/// A connection whose errors have their SQLSTATEs.
pub async fn open(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// The SQLSTATE with which `sql` fails, or `ok`.
pub async fn state(client: &tokio_postgres::Client, sql: &str) -> String {
    client.simple_query(sql).await.map_or_else(
        |error| error.code().map_or_else(|| format!("{error:?}"), |code| code.code().into()),
        |_| "ok".into(),
    )
}

/// A bare connection to the SQL port.
pub fn sql_socket(server: &Served) -> TcpStream {
    TcpStream::connect(server.url.split(['@', '/']).nth(3).unwrap()).unwrap()
}

/// The packet that logs in as `hydralog`.
pub const STARTUP: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0hydralog\0\0";

/// Runs `hydralog timeline`, and gives its exit code, its stderr, and the file if it wrote one.
pub fn saved_page(source: &[&str], args: &[&str]) -> (i32, String, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("run.html");
    let (code, _, err) =
        hydralog(&[&["timeline", "-o", output.to_str().unwrap()], source, args].concat());
    (code, err, std::fs::read_to_string(output).ok())
}
