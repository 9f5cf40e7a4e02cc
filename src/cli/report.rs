//! `hydralog report`: prints a ready-made report, and judges its rows if asked to.

use std::io::Write;
use std::path::Path;

use hydralog::insight::printable;
use hydralog::pg::Table;
use hydralog::reports::{Report, ReportOptions, introspection_check_sql};

use crate::args::{self, Format};
use crate::exit::{Exit, Outcome, note, unusable};
use crate::output;
use crate::source::{Refusal, SqlSource};

/// Rows of each section of the overview.
const OVERVIEW_ROWS: usize = 4;
/// Replicas that an error lists.
const REPLICAS_NAMED: usize = 10;
/// The SQLSTATEs with which a server that is not hydralog lacks the `hydralog` schema.
const NOT_HYDRALOG: [&str; 2] = ["42P01", "3F000"];
/// The SQLSTATE for a replica that has been forgotten since it was listed.
const REPLICA_GONE: &str = "42704";

pub async fn run(mut args: args::ReportArgs) -> Outcome {
    let is_name = |last: &str| {
        let is_word =
            last.chars().all(|c| c.is_alphabetic() || c == '_') && !Path::new(last).exists();
        is_word || Report::named(last).is_some()
    };
    let report = match args.name.or_else(|| args.source.stored.take_last(is_name)) {
        None => Report::ALL[0],
        Some(name) => Report::named(&name).ok_or_else(|| {
            let names: Vec<_> = Report::ALL.iter().map(|report| report.name()).collect();
            unusable(format!("{name} is no file, nor one of the reports: {}", names.join(", ")))
        })?,
    };
    if args.against.is_some() && (report.name() != "regressions" || args.against == args.replica) {
        return Err(unusable(
            "--against is for the report `regressions`, and names another replica",
        ));
    }
    let mut options = ReportOptions::default();
    (options.replica, options.against) = (args.replica, args.against);
    if args.sql {
        return Ok(writeln!(std::io::stdout(), "{};", report.sql_with(&options).trim_end())?);
    }
    let source = SqlSource::open(&args.source, true).await?;
    for replica in options.replica.iter().chain(&options.against) {
        require_replica(&source, replica).await?;
    }
    let at_last_event = !args.source.stored.events.is_empty() && args.source.stored.at.is_none();
    if at_last_event
        && args.format == Format::Table
        && ["overview", "stuck"].contains(&report.name())
    {
        note("note: `stuck_for` runs to the file's last sign of life; --at TIME moves that");
    }
    let is_check = report.name() == "check";
    let table = if is_check {
        check(&source, report, &options).await?
    } else {
        source.query(&report.sql_with(&options)).await?
    };
    warn_of_clocks(&source).await;
    let failure = match table.rows.len() {
        _ if is_check => (table.rows.iter().any(|row| row[1].as_deref() == Some("FAILED")))
            .then(|| "the check failed: a rule is violated, or events were refused".into()),
        rows => (args.fail_if_any && rows > 0).then(|| {
            format!("`{}` has {rows} row{}", report.name(), if rows == 1 { "" } else { "s" })
        }),
    };
    let printed = show(table, args.format);
    if let Some(failure) = failure {
        return Err(Exit::Failed(failure));
    }
    printed?;
    if report == Report::ALL[0] && args.format == Format::Table {
        for section in ["stuck", "durations", "dropped"].into_iter().filter_map(Report::named) {
            let sql = format!("{} LIMIT {OVERVIEW_ROWS}", section.sql_with(&options));
            let table = source.query(&sql).await?;
            writeln!(
                std::io::stdout(),
                "\n{}: {}",
                section.name(),
                if table.rows.is_empty() { "nothing" } else { section.description() }
            )?;
            if !table.rows.is_empty() {
                show(table, Format::Table)?;
            }
        }
        note(format!("\nEach section shows its first {OVERVIEW_ROWS} rows; name it to see all."));
    }
    Ok(())
}

/// A misspelt name must not read as a replica with nothing wrong.
async fn require_replica(source: &SqlSource, name: &str) -> Outcome {
    let running = source.query("SELECT replica FROM hydralog.replicas").await?;
    if running.rows.iter().flatten().flatten().any(|replica| replica == name) {
        return Ok(());
    }
    let sql = "SELECT replica FROM hydralog.replicas UNION SELECT replica FROM hydralog.history \
               ORDER BY 1";
    let known: Vec<_> = source.query(sql).await?.rows.into_iter().flatten().flatten().collect();
    if known.iter().any(|own| own == name) {
        return Ok(());
    }
    let some = known[..known.len().min(REPLICAS_NAMED)].join(", ");
    let some = printable(&some);
    let some = if some.is_empty() { "none is".into() } else { format!("these are: {some}") };
    let more = if known.len() > REPLICAS_NAMED { " and more" } else { "" };
    Err(unusable(format!("no replica \"{name}\" is recorded; {some}{more}")))
}

/// A wrong clock makes any duration doubtful, so every report says so.
async fn warn_of_clocks(source: &SqlSource) {
    let sql = "SELECT last_seen_at, example FROM hydralog.anomalies WHERE kind = 'clock_skew'";
    for row in source.query(sql).await.unwrap_or_default().rows {
        if let [Some(at), Some(example)] = &row[..] {
            let example = printable(example);
            note(format!(
                "warning: clocks disagree, so durations may be wrong; at {at:.19} UTC: {example}"
            ));
        }
    }
}

fn show(table: Table, format: Format) -> std::io::Result<()> {
    output::print(&if format == Format::Table { output::humanize(table) } else { table }, format)
}

/// Checks every replica's episodes, and the `mz_introspection` relations of each live one.
async fn check(source: &SqlSource, report: Report, options: &ReportOptions) -> Outcome<Table> {
    let mut table = match source.query(&report.sql_with(options)).await {
        Err(Refusal(code, _)) if NOT_HYDRALOG.contains(&code.as_str()) => {
            return Ok(source.query(introspection_check_sql()).await?);
        }
        other => other?,
    };
    let replicas =
        source.query("SELECT replica FROM hydralog.replicas WHERE status = 'live'").await?;
    let is_chosen = |name: &&String| options.replica.as_ref().is_none_or(|chosen| chosen == *name);
    for replica in replicas.rows.iter().filter_map(|row| row[0].as_ref()).filter(is_chosen) {
        let sql = format!(
            "SET cluster_replica = '{}'; {}",
            replica.replace('\'', "''"),
            introspection_check_sql()
        );
        match source.query(&sql).await {
            Err(Refusal(code, _)) if code == REPLICA_GONE => {}
            own => table.rows.extend(own?.rows),
        }
    }
    Ok(table)
}
