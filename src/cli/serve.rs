//! `hydralog serve`: a server until Ctrl-C or SIGTERM, then a flush.

use hydralog::Hydralog;
use hydralog::engine::Engine;
use hydralog::server::{Config, Server};
use hydralog::sql::Database;

use crate::args::{self, Addresses};
use crate::exit::{Exit, Outcome, note, unusable};
use crate::local;

/// The limit on open files that the server asks for. The usual one is for programs that use `select`.
const OPEN_FILES: u64 = 1 << 16;

pub async fn run(args: args::Serve) -> Outcome {
    #[cfg(target_os = "linux")]
    refuse_huge_pages();
    let config =
        args.config.as_deref().map(Config::read).transpose().map_err(unusable)?.unwrap_or_default();
    let settings = config.settings().map_err(unusable)?;
    let data_dir = args.stored.data_dir.as_ref().or(config.data_dir.as_ref());
    let (hydralog, about) = match local::replay(&args.stored, settings.clone(), false)? {
        Some(replayed) => {
            (replayed, "serving a recording, with the clock stopped and no engine".into())
        }
        None => {
            let builder = Hydralog::builder()
                .assign(settings)
                .assign(args.stored.set.iter().map(|setting| setting.0));
            let history = data_dir.map_or("history is not kept (see --data-dir)".into(), |dir| {
                format!("history is kept in {}", dir.display())
            });
            let hydralog = data_dir
                .into_iter()
                .fold(builder, |builder, dir| builder.data_dir(dir))
                .start()
                .map_err(unusable)?;
            (
                hydralog,
                format!(
                    "{history}; the built-in engine is a workbench, whose tables live in memory \
                     only"
                ),
            )
        }
    };
    let mut database = Database::new(&hydralog).map_err(unusable)?;
    if args.stored.events.is_empty() {
        database = database.with_extension(Engine::start(&hydralog).map_err(unusable)?);
    }
    until_stopped(database, &args.addresses, &config, &about).await?;
    hydralog.flush().map_err(|error| Exit::Failed(error.to_string()))
}

/// A huge page stays resident while any of it is in use, so freed memory would not come back.
#[cfg(target_os = "linux")]
fn refuse_huge_pages() {
    let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    // SAFETY: this option takes no pointer. If it fails, the process only keeps more memory.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
}

/// Serves `database` until the process is told to stop.
pub async fn until_stopped(
    mut database: Database,
    addresses: &Addresses,
    config: &Config,
    about: &str,
) -> Outcome {
    let stop = stop_signal()?;
    if let Some(bytes) = config.query_memory().map_err(unusable)? {
        database = database.with_query_memory(bytes);
    }
    let mut access = config.access().map_err(unusable)?;
    access.behind_tls_proxy |= addresses.behind_tls_proxy;
    // Where the system refuses, the server keeps fewer connections open.
    let _ = rlimit::increase_nofile_limit(OPEN_FILES);
    let scheme = if access.tls.is_some() { "https" } else { "http" };
    let mut builder = Server::builder(database)
        .sql_addr(
            addresses
                .sql_addr
                .as_deref()
                .or(config.sql_addr.as_deref())
                .unwrap_or("127.0.0.1:6875"),
        )
        .http_addr(
            addresses
                .http_addr
                .as_deref()
                .or(config.http_addr.as_deref())
                .unwrap_or("127.0.0.1:6876"),
        )
        .access(access);
    if let Some(limit) = config.max_connections {
        builder = builder.max_connections(limit);
    }
    let server = builder.start().map_err(unusable)?;
    let web = server
        .http_addr()
        .map(|address| format!("\nHTTP:  {scheme}://{address}/"))
        .unwrap_or_default();
    note(format!(
        "hydralog: {about}\nSQL:   psql postgres://hydralog@{}/hydralog{web}",
        server.sql_addr()
    ));
    let mut tick = tokio::time::interval(std::time::Duration::from_secs(5));
    let mut stop = std::pin::pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop => return Ok(()),
            // SAFETY: `mi_collect` has no preconditions. Without it, an idle process would keep
            // the memory of episodes that have left.
            _ = tick.tick() => unsafe { libmimalloc_sys::mi_collect(true) },
        }
    }
}

/// Listens at once, so that a signal just after start-up is not fatal.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
