//! `hydralog timeline`: saves episodes and their explanations as a page or a trace.

use hydralog::timeline::{Filter, Timeline};

use crate::args;
use crate::exit::{Outcome, note, unusable};
use crate::source::Source;

pub async fn run(args: args::Timeline) -> Outcome {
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
    let timeline = Source::open(&args.source).await?.timeline(&filter).await?;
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
