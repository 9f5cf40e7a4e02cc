//! A collector under real reporters and harmful statements. Prints a row of a Markdown table.
//!
//! Arguments: the number of reporters, and of seconds. It stops at once if the server passes 2 GB.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use hydralog::{ExportSpec, Hydralog};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WORKERS: u32 = 8;
const EXPORTS_A_SECOND: f64 = 200.0;
const CONNECTIONS: u64 = 16;
const MOST_MEGABYTES: f64 = 2000.0;

/// A `hydralog serve` that is killed when this is dropped.
struct Server {
    process: Child,
    url: String,
    http: String,
    _folder: tempfile::TempDir,
}

impl Server {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = "{data_dir: data, query_memory: 128MB, sql_addr: '127.0.0.1:0', \
                      http_addr: '127.0.0.1:0', settings: {replica_heartbeat_timeout: 5s}}";
        std::fs::write(folder.path().join("config"), config).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_hydralog"));
        command.args(["serve", "--config"]).arg(folder.path().join("config"));
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.strip_prefix("SQL:   psql ")?.to_owned()));
        let http = lines.next().unwrap().split('/').nth(2).unwrap().to_owned();
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line:.200}")));
        Self { process, url: url.unwrap(), http, _folder: folder }
    }

    fn megabytes(&self) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        line.expect("a running server").trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1e3
    }

    fn request(&self, line: &str, body: &str) -> String {
        let (mut socket, mut reply) = (TcpStream::connect(&self.http).unwrap(), String::new());
        let request = format!(
            "{line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
             Content-Type: application/x-ndjson\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        reply
    }

    async fn connect(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn text(random: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return random.choice(["a.t", "b.t", "'xy'"]).unwrap().into();
    }
    let (left, right, size) =
        (text(random, depth - 1), text(random, depth / 2), 10u64.pow(random.u32(..7)));
    match random.u8(..8) {
        0 => format!("repeat({left}, {size})"),
        1 => format!("({left} || {right})"),
        2 => format!("replace({left}, 'x', {right})"),
        3 => format!("lpad({left}, {size}, {right})"),
        4 => format!("levenshtein({left}, {right})::text"),
        5 => format!("array_to_string(array_repeat({left}, {size}), ',')"),
        6 => format!("regexp_replace({left}, '.', {right}, 'g')"),
        _ => format!("CASE WHEN a.v % 3 = 0 THEN {left} ELSE md5({right}) END"),
    }
}

fn random_statement(random: &mut Rng) -> String {
    let [a, b] = [(); 2].map(|()| match 10u64.pow(random.u32(..8)) {
        1 => "(SELECT dataflow_id AS v, export_id AS t FROM episodes)".into(),
        rows => format!("(SELECT v, v::text AS t FROM generate_series(1, {rows}) s(v))"),
    });
    let on = ["true", "a.v = b.v", "a.v % 2 = b.v % 2", "a.v + b.v = 7", "a.t < b.t"];
    let (on, depth) = (random.choice(on).unwrap(), random.u32(..5));
    let rows =
        format!("(SELECT a.v, {} AS t FROM {a} a JOIN {b} b ON {on}) r", text(random, depth));
    match random.u8(..6) {
        0 => format!("SELECT max(length(t)) FROM {rows}"),
        1 => format!("SELECT count(DISTINCT t) FROM {rows}"),
        2 => format!("SELECT length(t) FROM {rows} ORDER BY t OFFSET 99999999"),
        3 => format!("SELECT length(string_agg(t, ',')) FROM {rows}"),
        4 => format!("SELECT max(m) FROM (SELECT max(t) OVER (ORDER BY v) m FROM {rows})"),
        _ => format!("SELECT count(*) FROM {rows} GROUP BY ROLLUP (t, v) HAVING count(*) < 0"),
    }
}

fn known_statements() -> Vec<String> {
    let list = |count, item: fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(", ");
    let (all, zeros) = (
        "generate_series(1, 1000000)",
        "(SELECT v, v / 999999 k FROM generate_series(1, 300000) t(v))",
    );
    let chain =
        list(19, |n| format!("c{} AS (SELECT CASE WHEN v > 0 THEN v END v FROM c{n})", n + 1));
    let cursors = (0..24).map(|n| {
        format!("DECLARE c{n} CURSOR FOR SELECT * FROM {all} t(v) ORDER BY -v; FETCH c{n};")
    });
    vec![
        format!("SELECT count(*) FROM {all} a(v), {all} b(v) WHERE a.v + b.v = 7"),
        format!("SELECT count(*) FROM {zeros} a JOIN {zeros} b ON a.k = b.k AND a.v + b.v = 7"),
        format!("SELECT max(m) FROM (SELECT median(v) OVER (ORDER BY v) m FROM {zeros})"),
        "SELECT levenshtein(repeat('a', 300000), repeat('b', 300000))".into(),
        format!("SELECT 1{}", "+1".repeat(490)),
        format!("SELECT 1 FROM {zeros} GROUP BY CUBE ({})", list(32, |n| format!("v + {n}"))),
        format!("WITH c0 AS {zeros}, {chain} SELECT * FROM c19 WHERE v = 3"),
        format!("SELECT {} FROM {zeros}", list(60, |n| format!("repeat(v::text, 2000 + {n})"))),
        format!("BEGIN; {}", String::from_iter(cursors)),
    ]
}

/// Runs statements with a timeout of a second, and gives how long each that met it took.
fn query(server: &Server, seed: u64, is_over: &AtomicBool) -> Vec<f64> {
    let (mut random, known, mut times) = (Rng::with_seed(seed), known_statements(), Vec::new());
    block_on(async {
        let client = server.connect().await;
        client.batch_execute("SET statement_timeout = '1s'").await.unwrap();
        while !is_over.load(Relaxed) {
            let sql = if random.bool() {
                random.choice(&known).unwrap().clone()
            } else {
                random_statement(&mut random)
            };
            let began = Instant::now();
            let result = client.batch_execute(&sql).await;
            let code =
                result.err().map(|error| error.code().expect("a live session").code().to_owned());
            if code.as_deref() == Some("57014") && !sql.starts_with("BEGIN") {
                times.push(began.elapsed().as_secs_f64());
            }
            client.batch_execute("ROLLBACK").await.ok();
        }
    });
    times
}

/// Takes exports through their stages on every worker of every reporter, and says how many.
fn report(reporters: &[Hydralog], is_over: &AtomicBool) -> u64 {
    let recorders =
        reporters.iter().flat_map(|own| (0..WORKERS).map(|at| own.recorder(at, WORKERS)));
    let (recorders, began, mut count) = (Vec::from_iter(recorders), Instant::now(), 0);
    while !is_over.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(5));
        while (count as f64) < began.elapsed().as_secs_f64() * EXPORTS_A_SECOND
            && !is_over.load(Relaxed)
        {
            count += 1;
            let spec = ExportSpec::new(format!("t{count}")).as_of(count.to_string());
            recorders.iter().for_each(|own| own.install(spec.clone(), count).hydrated());
        }
    }
    count * reporters.len() as u64
}

fn percentile(mut all: Vec<f64>, percent: usize) -> f64 {
    all.sort_by(f64::total_cmp);
    all[(all.len() - 1) * percent / 100]
}

fn main() {
    let mut numbers = std::env::args().filter_map(|arg| arg.parse::<u64>().ok());
    let (count, seconds) = (numbers.next().unwrap_or(50), numbers.next().unwrap_or(120));
    let (server, is_over) = (&Server::start(), &AtomicBool::new(false));
    let reporter = |n| {
        Hydralog::builder().replica(format!("r{n}")).collector(format!("http://{}", server.http))
    };
    let reporters =
        Vec::from_iter((0..count).map(|n| reporter(n).keep_ledger(false).start().unwrap()));
    let (mut beats, mut sizes) = (Vec::new(), Vec::new());
    let (sent, timeouts) = std::thread::scope(|scope| {
        struct End<'a>(&'a AtomicBool);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let (end, began) = (End(is_over), Instant::now());
        let sent = scope.spawn(|| report(&reporters, is_over));
        let clients = Vec::from_iter(
            (0..CONNECTIONS).map(|n| scope.spawn(move || query(server, n, is_over))),
        );
        while began.elapsed().as_secs() < seconds {
            let asked = Instant::now();
            server.request("POST /v1/events", r#"{"event":"heartbeat","replica":"probe"}"#);
            beats.push(asked.elapsed().as_secs_f64() * 1e3);
            sizes.push(server.megabytes());
            if sizes.last() > Some(&MOST_MEGABYTES) {
                Command::new("kill")
                    .args(["-9", &server.process.id().to_string()])
                    .status()
                    .unwrap();
                panic!("the server has passed {MOST_MEGABYTES} MB");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        drop(end);
        (
            sent.join().unwrap(),
            Vec::from_iter(clients.into_iter().flat_map(|own| own.join().unwrap())),
        )
    });
    reporters
        .iter()
        .filter_map(|own| own.flush().err())
        .take(1)
        .for_each(|error| eprintln!("{error}"));
    let metrics = server.request("GET /metrics", "");
    let silences = metrics
        .lines()
        .filter(|line| line.contains(r#"ended_by="silence""#) && !line.contains("probe"));
    let lost: u64 =
        silences.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    let sql = "SELECT sum(ended - ended_unhydrated) FROM episode_summary";
    let rows = block_on(async { server.connect().await.simple_query(sql).await.unwrap() });
    let arrived = rows.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    let [medians, peaks] = [50, 100].map(|percent| {
        let thirds = sizes.chunks(sizes.len().div_ceil(3));
        Vec::from_iter(thirds.map(|third| format!("{:.0}", percentile(third.to_vec(), percent))))
            .join(", ")
    });
    println!(
        "| {count} reporters and {CONNECTIONS} harmful connections, for {seconds} s | nothing lost; \
         heartbeats under 250 ms; flat memory | {lost} runs lost; {} of {sent} exports arrived; \
         heartbeats' 99th percentile {:.0} ms; by third, medians of {medians} MB and peaks \
         of {peaks} MB; a 1 s timeout answered in {:.1} s \
         (median), at most {:.1} s |",
        arrived.unwrap_or("0"),
        percentile(beats, 99),
        percentile(timeouts.clone(), 50),
        percentile(timeouts, 100),
    );
}
