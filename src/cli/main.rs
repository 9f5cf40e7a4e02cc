//! The `hydralog` command. Results go to stdout, and everything else to stderr.

#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "every build has the whole grammar"))]
mod args;
#[cfg(feature = "cli")]
mod demo;
mod exit;
mod local;
mod output;
mod query;
#[cfg(feature = "cli")]
mod repair;
mod report;
mod scripts;
#[cfg(feature = "cli")]
mod serve;
mod source;
mod timeline;
mod wait;
mod why;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};
use crate::exit::{Exit, Outcome, note};

/// DataFusion allocates much and briefly, which this does faster than the system's allocator.
#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(feature = "cli")]
const STACK_BYTES: usize = hydralog::sql::STACK_BYTES;
#[cfg(not(feature = "cli"))]
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    #[cfg(feature = "cli")]
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    // The main thread's stack is too small for the deepest statement that the limits allow.
    let outcome = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command));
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
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        match command {
            #[cfg(feature = "cli")]
            Command::Demo(args) => demo::run(args).await,
            #[cfg(feature = "cli")]
            Command::Serve(args) => serve::run(args).await,
            #[cfg(feature = "cli")]
            Command::Repair { data_dir } => repair::run(&data_dir),
            #[cfg(not(feature = "cli"))]
            Command::Demo(_) | Command::Serve(_) | Command::Repair { .. } => {
                Err(exit::remote_only())
            }
            Command::Query(args) => query::query(args).await,
            Command::Report(args) => report::run(args).await,
            Command::Why(args) => why::run(args).await,
            Command::Timeline(args) => timeline::run(args).await,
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
