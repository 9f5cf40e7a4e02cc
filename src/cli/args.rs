//! The command line's grammar and its help.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use hydralog::client::Since;
use hydralog::events::parse_time;
use hydralog::ledger::{Assignment, Timestamp, parse_duration};
use hydralog::reports::Report;

/// Says what holds a dataflow back, what takes its memory and its time, and at which line of its source.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Examples:
  hydralog demo
  hydralog why --events run.jsonl
  hydralog timeline --events run.jsonl -o run.html
  hydralog serve --data-dir history
  hydralog report --events run.jsonl stuck

Exit codes: 0 success; 1 the query, script or wait failed; 2 wrong usage or unreadable input."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run real dataflows, ask about them in SQL, and explain a blow-up and a stall
    #[command(after_help = "Examples:\n  hydralog demo\n  hydralog demo --workers 4 --serve")]
    Demo(Demo),
    /// Serve SQL over the Postgres wire, and the collector and timeline over HTTP
    #[command(after_help = "Examples:
  hydralog serve
  hydralog serve --data-dir history --set compute_lifecycle_retraction_delay=1h
  hydralog serve --events run.jsonl --keep-all")]
    Serve(Serve),
    /// Run SQL against a server, an event file or a data directory
    #[command(after_help = "Examples:
  hydralog query --events run.jsonl 'SELECT export_id, hydration_time FROM episodes'
  hydralog query --url postgres://127.0.0.1:6875 --format csv -f slowest.sql")]
    Query(Query),
    /// Print a ready-made report
    #[command(after_help = "Examples:
  hydralog report --url postgres://127.0.0.1:6875
  hydralog report --data-dir history dropped
  hydralog report --url postgres://127.0.0.1:6875 --replica green --fail-if-any stuck
  hydralog report --data-dir history --replica green --against blue regressions
  hydralog report stuck --sql")]
    Report(ReportArgs),
    /// Say what holds an export back, or what takes its memory and its time
    #[command(after_help = "Examples:
  hydralog why --url postgres://127.0.0.1:6875
  hydralog why --events run.jsonl totals")]
    Why(WhyArgs),
    /// Save episodes with their findings, graphs and memory as a page, or as a trace for Perfetto
    #[command(after_help = "Examples:
  hydralog timeline --events run.jsonl -o run.html
  hydralog timeline --url postgres://127.0.0.1:6875 --filter orders -o report.html
  hydralog timeline --data-dir history --replica blue -o trace.json")]
    Timeline(Timeline),
    /// Wait until exports have hydrated on all workers, and are not lagging
    #[command(after_help = "Examples:
  hydralog wait --url postgres://127.0.0.1:6875 --replica green
  hydralog wait --url postgres://127.0.0.1:6875 --since now orders
  hydralog wait --url postgres://127.0.0.1:6875 --replica green --without old_index
  hydralog wait --url postgres://127.0.0.1:6875 --max-lag 5s --stable-for 30s
  hydralog wait --url postgres://127.0.0.1:6875 --stage written --timeout 1h u7 u9")]
    Wait(Wait),
    /// Make a data directory open again without its missing or damaged files, and say what is lost
    #[command(after_help = "Example:\n  hydralog repair --data-dir history")]
    Repair {
        /// The directory, which no server may be using
        #[arg(long, value_name = "DIR")]
        data_dir: PathBuf,
    },
    /// Run testdrive (.td) scripts against a fresh server, or any Postgres-compatible one
    #[command(after_help = "Examples:
  hydralog testdrive --jobs 4 testdrive/
  hydralog testdrive --url postgres://postgres@localhost/test --junit report.xml types.td")]
    Testdrive(Testdrive),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  hydralog completions bash > \
                      ~/.local/share/bash-completion/completions/hydralog")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
pub struct Demo {
    /// Timely workers to run
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    pub workers: u8,
    /// Stay open for psql and a browser afterwards
    #[arg(long)]
    pub serve: bool,
    #[command(flatten)]
    pub addresses: Addresses,
}

#[derive(Debug, Args)]
pub struct Addresses {
    /// Where the Postgres wire listens [default: 127.0.0.1:6875]
    #[arg(long, value_name = "HOST:PORT")]
    pub sql_addr: Option<String>,
    /// Where HTTP listens [default: 127.0.0.1:6876]
    #[arg(long, value_name = "HOST:PORT")]
    pub http_addr: Option<String>,
    /// A proxy in front ends TLS, so HTTP needs no certificate beyond loopback
    #[arg(long)]
    pub behind_tls_proxy: bool,
}

/// A data directory or a recording, and the settings to read it under.
#[derive(Debug, Args)]
pub struct Stored {
    /// A directory that keeps the ledger and its history
    #[arg(long, value_name = "DIR", conflicts_with = "events")]
    pub data_dir: Option<PathBuf>,
    /// JSON Lines, CSV or TSV files of events to replay together; - is stdin
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub events: Vec<PathBuf>,
    /// Stop the replay at this time [default: the last event]
    #[arg(long, value_name = "TIME", requires = "events", conflicts_with = "data_dir")]
    #[arg(value_parser = parse_time)]
    pub at: Option<Timestamp>,
    /// Turn expiry and budgets off for the replay
    #[arg(long, requires = "events", conflicts_with = "data_dir")]
    pub keep_all: bool,
    /// Give a system setting a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    pub set: Vec<(Assignment, String, String)>,
}

impl Stored {
    /// `--events` takes every word after it, so the command's own argument may be the last of them.
    pub fn take_last(&mut self, is_argument: impl Fn(&str) -> bool) -> Option<String> {
        let last = self.events.get(1..)?.last()?.to_str().filter(|last| is_argument(last))?;
        let last = last.to_owned();
        self.events.pop().and(Some(last))
    }
}

#[derive(Debug, Args)]
pub struct Serve {
    /// A YAML file of addresses, credentials and settings; flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub addresses: Addresses,
    #[command(flatten)]
    pub stored: Stored,
}

#[derive(Debug, Args)]
pub struct SourceArgs {
    /// A running server, as postgres://user@host:port/database
    #[arg(long, value_name = "URL")]
    #[arg(conflicts_with_all = ["events", "data_dir", "at", "keep_all", "set"])]
    pub url: Option<String>,
    #[command(flatten)]
    pub stored: Stored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("text").args(["sql", "file"])))]
pub struct Query {
    #[command(flatten)]
    pub source: SourceArgs,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
    /// Read the SQL from a file, or from stdin if it is -
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// One or more statements
    pub sql: Option<String>,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// How to print the rows; csv and json give exact values
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
    /// Only this replica
    #[arg(long, value_name = "NAME")]
    pub replica: Option<String>,
    /// For `regressions`: compare with this replica [default: earlier hydrations]
    #[arg(long, value_name = "REPLICA")]
    pub against: Option<String>,
    /// Exit with 1 if the report has rows
    #[arg(long)]
    pub fail_if_any: bool,
    /// Print the report's query instead of running it
    #[arg(long)]
    pub sql: bool,
    /// The report [default: an overview]
    #[arg(value_parser = report_names())]
    pub name: Option<String>,
}

#[derive(Debug, Args)]
pub struct WhyArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// Only this replica
    #[arg(long, value_name = "NAME")]
    pub replica: Option<String>,
    /// An id or a name [default: the one in most trouble]
    pub export: Option<String>,
}

#[derive(Debug, Args)]
pub struct Timeline {
    #[command(flatten)]
    pub source: SourceArgs,
    /// The file to write: FILE.html for a page, FILE.json for Perfetto
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Only this replica; the file then says nothing of any other
    #[arg(long, value_name = "NAME")]
    pub replica: Option<String>,
    /// Only the exports that have this text in their id or name
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// The most episodes to draw; first those in trouble or with a finding, then the slowest
    #[arg(long, value_name = "N", default_value_t = 2000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub limit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Goal {
    Hydrated,
    Written,
}

#[derive(Debug, Args)]
pub struct Wait {
    /// The server, as postgres://user@host:port/database
    #[arg(long, value_name = "URL")]
    pub url: String,
    /// The replica to wait for, or a cluster of the built-in engine [default: all]
    #[arg(long, value_name = "NAME")]
    pub replica: Option<String>,
    /// With `written`, sinks must also have stored their output
    #[arg(long, value_enum, default_value = "hydrated")]
    pub stage: Goal,
    /// Do not wait for this export, though the previous run kept it; may be repeated
    #[arg(long, value_name = "ID")]
    pub without: Vec<String>,
    /// Judge only runs that began from TIME on, or from `now`
    #[arg(long, value_name = "TIME", value_parser = since)]
    pub since: Option<Since>,
    /// The most that an export may be behind; it must be known [default: compute_lag_threshold]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_lag: Option<Duration>,
    /// Pass only when all of it has held for this long, in one run
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub stable_for: Option<Duration>,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    pub timeout: Duration,
    /// Ids or names [default: all live user exports, and those that the previous run kept]
    #[arg(value_name = "EXPORT")]
    pub exports: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Testdrive {
    /// Drive this server, and never reset it [default: a fresh server for each script]
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
    /// Check syntax alone, and accept any action
    #[arg(long, conflicts_with = "rewrite")]
    pub parse_only: bool,
    /// Update expected results that still differ once retries run out
    #[arg(long)]
    pub rewrite: bool,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Scripts to run at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: u16,
    /// Set ${arg.K}
    #[arg(long, value_name = "K=V", value_parser = pair)]
    pub var: Vec<(String, String)>,
    /// How long a statement may take, retries included
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub default_timeout: Duration,
    /// Set ${testdrive.seed} [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u32>,
    /// Scripts, or folders to search for *.td
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
}

fn report_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        Report::ALL.iter().map(|r| PossibleValue::new(r.name()).help(r.description())),
    )
}

fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or("expected NAME=VALUE".into())
}

fn setting(text: &str) -> Result<(Assignment, String, String), String> {
    let (name, value) = pair(text)?;
    let value = value.trim_matches('\'').to_owned();
    Ok((Assignment::parse(&name, &value).map_err(|error| error.to_string())?, name, value))
}

fn since(text: &str) -> Result<Since, String> {
    if text.eq_ignore_ascii_case("now") {
        return Ok(Since::Now);
    }
    parse_time(text).map(Since::At).map_err(|error| format!("{error}, or as now"))
}

fn duration(text: &str) -> Result<Duration, String> {
    let year = Duration::from_secs(365 * 86_400);
    parse_duration(text)
        .map(|duration| duration.min(year))
        .ok_or("expected a duration such as 90s, 10m or 1h".into())
}
