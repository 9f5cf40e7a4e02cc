//! `hydralog timeline`: saves episodes and their explanations as a page or a trace.

use hydralog::timeline::{Filter, Timeline};

use crate::args;
use crate::exit::{Exit, Outcome, note, unusable};
use crate::source::Source;

/// The most replicas that an error lists.
const REPLICAS_NAMED: usize = 10;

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
    (filter.text, filter.critical_path) = (args.filter.unwrap_or_default(), true);
    let source = Source::open(&args.source).await?;
    let timeline = source.timeline(&filter).await?;
    if timeline.counts().1 == 0 {
        refuse_what_matches_nothing(&source, &filter).await?;
    }
    std::fs::write(&args.output, render(&timeline))
        .map_err(|error| unusable(format!("{}: {error}", args.output.display())))?;
    note(format!("wrote {} with {}", args.output.display(), contents(&timeline)));
    Ok(())
}

/// Fails if the user has chosen episodes, since there are none such.
async fn refuse_what_matches_nothing(source: &Source, filter: &Filter) -> Outcome {
    let mut nothing_drawn = Filter::default();
    nothing_drawn.limit = Some(0);
    let all = source.timeline(&nothing_drawn).await?;
    let (replica, known) = (&*filter.replica, Vec::from_iter(all.replicas()));
    if !replica.is_empty() && !known.contains(&replica) {
        let hint = match known.len() {
            0 => "nothing is recorded".into(),
            1..=REPLICAS_NAMED => format!("these are: {}", known.join(", ")),
            _ => "`hydralog report` shows which are".into(),
        };
        return Err(Exit::Failed(format!("no replica \"{replica}\" is recorded; {hint}")));
    }
    match &*filter.text {
        "" => Ok(()),
        text => Err(Exit::Failed(format!("no chosen export has \"{text}\" in its id or name"))),
    }
}

/// What the timeline has, and what it lacks.
fn contents(timeline: &Timeline) -> String {
    let (drawn, all) = timeline.counts();
    let episodes = if all == 1 { "episode" } else { "episodes" };
    let mut words = match timeline.counts_in_trouble() {
        _ if drawn == all => format!("{all} {episodes}"),
        (troubled_drawn, troubled) if troubled_drawn < troubled => format!(
            "{drawn} of {all} episodes; it leaves out {} of the {troubled} in trouble (see --limit)",
            troubled - troubled_drawn
        ),
        _ => format!("{drawn} of {all} episodes; it leaves out none in trouble (see --limit)"),
    };
    if let abridged @ 1.. = timeline.count_without_graph() {
        words += &format!(
            "\nthere was no room for the graphs and samples of the last {abridged}; choose fewer with \
             --replica or --filter"
        );
    }
    words
}
