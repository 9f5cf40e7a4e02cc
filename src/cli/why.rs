//! `hydralog why`: prints the explanation of one export.

use std::io::Write;
use std::path::Path;

use hydralog::client::Why;

use crate::args::WhyArgs;
use crate::exit::{Exit, Outcome};
use crate::output::printable;
use crate::source::Source;

pub async fn run(mut args: WhyArgs) -> Outcome {
    let is_export = |last: &str| last != "-" && !Path::new(last).is_file();
    let export = args.export.or_else(|| args.source.stored.take_last(is_export));
    let source = Source::open(&args.source, true).await?;
    let why = args.replica.iter().fold(Why::default(), Why::replica);
    let why = export.iter().fold(why, Why::export);
    let Some(lines) = why.answer(async |sql| source.query(sql).await).await? else {
        let place =
            args.replica.map(|name| format!(" on the replica \"{name}\"")).unwrap_or_default();
        return Err(Exit::Failed(match export {
            Some(export) => format!(
                "no export \"{export}\" is recorded{place}; `hydralog report` shows what is"
            ),
            None => format!(
                "no export is recorded{place}. If the program calls watch_all, then diagnosis is \
                 off: check its timestamp type, and that it registers no logger \"timely\" afterwards"
            ),
        }));
    };
    Ok(lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(line)))?)
}
