//! `hydralog query` and `hydralog timeline`.

use std::io::Read;
use std::path::Path;

use hydralog::timeline::{Filter, Timeline};

use crate::exit::{Outcome, note, unusable};
use crate::source::Source;
use crate::{args, output};

pub async fn query(mut args: args::Query) -> Outcome {
    let (stored, stdin) = (&mut args.source.stored, Path::new("-"));
    let is_sql = |last: &str| last != "-" && !Path::new(last).exists();
    let mut sql = match (args.sql, &args.file) {
        (Some(sql), _) => sql,
        (None, Some(file)) if file == stdin && stored.events.contains(file) => {
            return Err(unusable("stdin can give the events or the SQL, but not both"));
        }
        (None, Some(_)) => String::new(),
        (None, None) => stored.take_last(is_sql).ok_or(unusable("give the SQL, or -f FILE"))?,
    };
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
    if args.source.stored.events.iter().any(same) {
        return Err(unusable("the output would overwrite the event file"));
    }
    let mut filter = Filter::default();
    (filter.replica, filter.limit) = (args.replica.unwrap_or_default(), Some(args.limit as usize));
    filter.critical_path = true;
    let source = &Source::open(&args.source, true).await?;
    let query = |sql: String| async move { source.query(&sql).await };
    let timeline = Timeline::load(&filter, query).await?.explain(query).await?;
    std::fs::write(&args.output, render(&timeline))
        .map_err(|error| unusable(format!("{}: {error}", args.output.display())))?;
    let (shown, all) = timeline.counts();
    let left_out = if shown < all {
        format!(" of {all}; the healthy and quick ones are left out (see --limit)")
    } else {
        String::new()
    };
    note(format!("wrote {} with {shown} episodes{left_out}", args.output.display()));
    Ok(())
}
