//! Servers, commands and requests for the tests. Every server listens on a free loopback port.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hydralog::client::{Client, Target};
use hydralog::sql::Table;

pub const SAMPLE: &str = "tests/fixtures/restart.jsonl";
pub const BINARY: &str = env!("CARGO_BIN_EXE_hydralog");

/// A child process that is killed when this is dropped.
pub struct Process(pub Child);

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
        assert!(
            Command::new("kill")
                .args([signal, &self.process.0.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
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

/// A loopback address that nothing listens on, for now.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
