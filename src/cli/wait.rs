//! `hydralog wait`: runs the gate, and says what it waits for.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use hydralog::client::{Gate, GateError, Goal, Readiness};
use hydralog::insight::{human_duration, printable};

use crate::args::{self, Wait};
use crate::exit::{Exit, Outcome, note, unusable};

/// Lines of what is missing that are shown.
const SHOWN: usize = 20;
/// A line in which only numbers have changed is repeated this often.
const REPEAT: Duration = Duration::from_secs(10);
const CLEAR_LINE: &str = "\r\x1b[K";

pub async fn run(args: Wait) -> Outcome {
    let (goal, reached) = match args.stage {
        args::Goal::Hydrated => (Goal::Hydrated, "hydrated"),
        args::Goal::Written => (Goal::Written, "written"),
    };
    let gate = Gate::new(args.url.parse().map_err(unusable)?);
    let gate = args.replica.into_iter().fold(gate, Gate::replica);
    let gate = args.since.into_iter().fold(gate, Gate::since);
    let gate = args.max_lag.into_iter().fold(gate, Gate::max_lag);
    let gate = args.stable_for.into_iter().fold(gate, Gate::stable_for);
    let gate = gate.exports(args.exports).without(args.without).goal(goal).timeout(args.timeout);
    if args.stable_for.is_some_and(|period| period > args.timeout) {
        note("warning: this cannot pass, since --stable-for is longer than --timeout");
    }
    let (started, terminal) = (Instant::now(), std::io::stderr().is_terminal());
    let (mut last, mut last_at) = (None, started);
    let show = |Readiness { ready, missing, .. }: &Readiness| {
        if terminal {
            let _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        }
        let gist = Some((*ready, missing.len(), without_numbers(&missing[0])));
        if gist != last || last_at.elapsed() >= REPEAT {
            let more = (missing.len() > 1).then(|| format!("; and {} more", missing.len() - 1));
            let first = printable(&missing[0]);
            note(format!("waiting: {ready} ready; {first}{}", more.unwrap_or_default()));
            (last, last_at) = (gist, Instant::now());
        }
        if terminal {
            let _ = write!(std::io::stderr(), "[{}s]", started.elapsed().as_secs());
        }
    };
    let outcome = gate.wait(show).await;
    if terminal {
        let _ = write!(std::io::stderr(), "{CLEAR_LINE}");
    }
    let elapsed = human_duration(started.elapsed().as_millis() as i128 * 1000);
    let (why, missing) = match outcome {
        Ok(Readiness { ready, .. }) => {
            let line = format!("ready: {ready} of {ready} exports {reached}, after {elapsed}");
            let _ = writeln!(std::io::stdout(), "{line}");
            return Ok(());
        }
        Err(GateError::TimedOut(readiness)) => ("timed out", readiness.missing),
        Err(GateError::GaveUp(readiness)) => ("gave up", readiness.missing),
        Err(error) => return Err(Exit::Failed(error.to_string())),
    };
    let mut lines: Vec<_> = missing.iter().take(SHOWN).map(|line| printable(line)).collect();
    lines.extend((missing.len() > SHOWN).then(|| format!("and {} more", missing.len() - SHOWN)));
    Err(Exit::Failed(format!("{why} after {elapsed}; not ready:\n  {}", lines.join("\n  "))))
}

fn without_numbers(line: &str) -> String {
    line.split(' ').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect()
}
