//! `hydralog why`: prints the explanation of one export.

use std::io::Write;
use std::path::Path;

use hydralog::events::is_side_file;
use hydralog::insight::{Why, printable};

use crate::args::WhyArgs;
use crate::exit::{Exit, Outcome};
use crate::source::Source;

pub async fn run(mut args: WhyArgs) -> Outcome {
    let is_export =
        |last: &str| last != "-" && !Path::new(last).is_file() && !is_side_file(Path::new(last));
    let export = args.export.or_else(|| args.source.stored.take_last(is_export));
    let why = args.replica.iter().fold(Why::default(), Why::replica);
    let why = export.iter().fold(why, Why::export);
    let lines = Source::open(&args.source).await?.explain(&why).await?;
    let lines = lines.ok_or_else(|| Exit::Failed(why.nothing_recorded()))?;
    Ok(lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(line)))?)
}
