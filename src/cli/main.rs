//! The `hydralog` command. Results go to stdout, and everything else to stderr.

mod args;
mod demo;
mod output;
mod query;
mod scripts;
mod serve;
mod source;
mod wait;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};

/// DataFusion allocates much and briefly, which this does faster than the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why a command did not succeed, which decides the exit code.
#[derive(Debug)]
enum Exit {
    /// 1: the query, script or wait failed.
    Failed(String),
    /// 2: wrong usage, or unreadable input.
    Unusable(String),
    /// 0: whoever read stdout has gone.
    PipeClosed,
}

type Outcome<T = ()> = Result<T, Exit>;

fn unusable(error: impl std::fmt::Display) -> Exit {
    Exit::Unusable(error.to_string())
}

impl From<std::io::Error> for Exit {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == ErrorKind::BrokenPipe {
            Self::PipeClosed
        } else {
            Self::Failed(error.to_string())
        }
    }
}

/// Writes a message to stderr, which may be closed, with its control characters escaped.
fn note(message: impl std::fmt::Display) {
    let lines: Vec<_> = message.to_string().lines().map(output::printable).collect();
    let _ = writeln!(std::io::stderr(), "{}", lines.join("\n"));
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    // The main thread's stack is too small for the deepest statement that the limits allow.
    let outcome =
        std::thread::Builder::new().stack_size(hydralog::sql::STACK_BYTES).spawn(|| run(command));
    let (message, code) = match outcome.map(std::thread::JoinHandle::join) {
        Ok(Ok(Ok(()) | Err(Exit::PipeClosed))) => return ExitCode::SUCCESS,
        Ok(Ok(Err(Exit::Failed(message)))) => (message, 1),
        Ok(Ok(Err(Exit::Unusable(message)))) => (message, 2),
        Ok(Err(_)) => ("internal error".into(), 1),
        Err(error) => (error.to_string(), 1),
    };
    note(format!("hydralog: {message}"));
    ExitCode::from(code)
}

fn run(command: Command) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(hydralog::sql::STACK_BYTES)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Serve(args) => serve::run(args).await,
            Command::Query(args) => query::query(args).await,
            Command::Report(args) => query::report(args).await,
            Command::Timeline(args) => query::timeline(args).await,
            Command::Wait(args) => wait::run(args).await,
            Command::Testdrive(args) => scripts::run(args),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "hydralog", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    })
}
