//! `hydralog query`.

use std::io::Read;
use std::path::Path;

use crate::exit::{Outcome, unusable};
use crate::source::SqlSource;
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
    let tables = SqlSource::open(&args.source, false)
        .await?
        .script(sql.trim_start_matches('\u{feff}'))
        .await?;
    Ok(tables.iter().try_for_each(|table| output::print(table, args.format))?)
}
