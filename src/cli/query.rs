//! The commands that read a source: `query`, `report` and `timeline`.

use std::io::{Read, Write};

use hydralog::reports::{Report, introspection_check_sql};
use hydralog::sql::Table;
use hydralog::timeline::{Filter, Timeline};

use crate::args::{self, Format};
use crate::source::{Refusal, Source};
use crate::{Exit, Outcome, note, output, unusable};

/// Rows of each section of the overview.
const OVERVIEW_ROWS: usize = 4;
/// The SQLSTATEs with which a server that is not hydralog lacks the `hydralog` schema.
const NOT_HYDRALOG: [&str; 2] = ["42P01", "3F000"];

pub async fn query(args: args::Query) -> Outcome {
    let mut sql = args.sql.unwrap_or_default();
    if let Some(path) = &args.file {
        let read = match path.to_str() {
            Some("-") => std::io::stdin().read_to_string(&mut sql),
            _ => std::fs::File::open(path).and_then(|mut file| file.read_to_string(&mut sql)),
        };
        read.map_err(|error| unusable(format!("{}: {error}", path.display())))?;
    }
    let tables =
        Source::open(&args.source, false).await?.script(sql.trim_start_matches('\u{feff}')).await?;
    Ok(tables.iter().try_for_each(|table| output::print(table, args.format))?)
}

pub async fn report(args: args::ReportArgs) -> Outcome {
    let report = args.name.as_deref().and_then(Report::named).unwrap_or(Report::ALL[0]);
    if args.sql {
        return Ok(writeln!(std::io::stdout(), "{};", report.sql().trim_end())?);
    }
    let source = Source::open(&args.source, true).await?;
    let at_last_event = args.source.stored.events.is_some() && args.source.stored.at.is_none();
    if at_last_event
        && args.format == Format::Table
        && ["overview", "stuck"].contains(&report.name())
    {
        note("note: `stuck_for` runs to the file's last event; --at TIME moves that");
    }
    let table = if report.name() == "check" {
        check(&source, report).await?
    } else {
        source.query(&report.sql()).await?
    };
    let failed = report.name() == "check"
        && table.rows.iter().any(|row| row[1].as_deref() == Some("FAILED"));
    let printed = show(table, args.format);
    if failed {
        return Err(Exit::Failed(
            "the check failed: a rule is violated, or events were refused".into(),
        ));
    }
    printed?;
    if report == Report::ALL[0] && args.format == Format::Table {
        for section in ["stuck", "durations", "dropped"].into_iter().filter_map(Report::named) {
            let table = source.query(&format!("{} LIMIT {OVERVIEW_ROWS}", section.sql())).await?;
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

fn show(table: Table, format: Format) -> std::io::Result<()> {
    output::print(&if format == Format::Table { output::humanize(table) } else { table }, format)
}

/// Checks every replica's episodes, and the `mz_introspection` relations of each live one.
async fn check(source: &Source, report: Report) -> Outcome<Table> {
    let mut table = match source.query(&report.sql()).await {
        Err(Refusal(code, _)) if NOT_HYDRALOG.contains(&code.as_str()) => {
            return Ok(source.query(introspection_check_sql()).await?);
        }
        other => other?,
    };
    let replicas =
        source.query("SELECT replica FROM hydralog.replicas WHERE status = 'live'").await?;
    for replica in replicas.rows.iter().filter_map(|row| row[0].as_ref()) {
        let sql = format!(
            "SET cluster_replica = '{}'; {}",
            replica.replace('\'', "''"),
            introspection_check_sql()
        );
        table.rows.extend(source.query(&sql).await?.rows);
    }
    Ok(table)
}

pub async fn timeline(args: args::Timeline) -> Outcome {
    let extension =
        args.output.extension().map(|extension| extension.to_string_lossy().to_lowercase());
    let render = match extension.as_deref() {
        Some("html" | "htm") => Timeline::to_html,
        Some("json") => Timeline::to_trace,
        _ => {
            return Err(unusable(format!(
                "{}: name the output FILE.html or FILE.json",
                args.output.display()
            )));
        }
    };
    let same = |input: &std::path::PathBuf| {
        input.canonicalize().is_ok_and(|input| args.output.canonicalize().is_ok_and(|o| o == input))
    };
    if args.source.stored.events.as_ref().is_some_and(same) {
        return Err(unusable("the output would overwrite the event file"));
    }
    let mut filter = Filter::default();
    (filter.replica, filter.limit) = (args.replica.unwrap_or_default(), Some(args.limit as usize));
    let timeline = Timeline::new(
        &Source::open(&args.source, true).await?.script(&Timeline::sql(&filter)).await?,
    );
    std::fs::write(&args.output, render(&timeline))
        .map_err(|error| unusable(format!("{}: {error}", args.output.display())))?;
    let (shown, all) = timeline.counts();
    let left_out = if shown < all {
        format!(" of {all}; the routine and older ones are left out (see --limit)")
    } else {
        String::new()
    };
    note(format!("wrote {} with {shown} episodes{left_out}", args.output.display()));
    Ok(())
}
