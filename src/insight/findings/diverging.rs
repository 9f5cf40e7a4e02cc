//! A loop that goes on with no fall in its work.
//!
//! A loop that walks a long chain does the same until its last round. So one that could converge is
//! given far more rounds than one whose changes can never cancel.

use std::collections::BTreeMap;

use super::finding::{Finding, Kind};
use crate::insight::text::count;
use crate::insight::usage::label;
use crate::ledger::{LoopProgress, LoopWork};

const ROUNDS: u64 = 20_000;
const UNCONSOLIDATED_ROUNDS: u64 = 100;
/// Or these, if its work has also grown fourfold: it may not live to see more.
const EXPLODING_ROUNDS: u64 = 8;

const CONSOLIDATE: &str = "Nothing in it arranges its records, so changes that should cancel go \
                           round for ever. End its body with consolidate, or distinct.";
const CONVERGE: &str = "Check that it has a fixed point: a count or a distance that keeps rising \
                        round a cycle needs distinct, a minimum or a bound.";

/// `parts` are what the workers say of one loop.
fn finding(parts: &[&LoopProgress]) -> Option<Finding> {
    let per_round = |half: fn(&LoopProgress) -> LoopWork| -> f64 {
        parts.iter().map(|part| half(part).records as f64 / half(part).rounds.max(1) as f64).sum()
    };
    let (earlier, later) = (per_round(|part| part.earlier), per_round(|part| part.later));
    let latest = parts.iter().max_by_key(|part| (part.name.location.is_some(), part.round))?;
    // A look falls anywhere in a round, so each half may be off by a round or two.
    // With no arrangement the workers do not even keep in step.
    let error = match latest.lacks_consolidation {
        true => 0.5,
        false => (2.0 / latest.earlier.rounds.min(latest.later.rounds) as f64).clamp(0.005, 0.1),
    };
    let least_rounds = match latest.lacks_consolidation {
        true if later >= 4.0 * earlier => EXPLODING_ROUNDS,
        true => UNCONSOLIDATED_ROUNDS,
        false => ROUNDS,
    };
    (latest.round > least_rounds && later >= earlier * (1.0 - error)).then(|| Finding {
        kind: Kind::Diverging,
        is_of_hydration: false,
        operator: Some(latest.name.clone()),
        worker: None,
        since: parts.iter().filter_map(|part| part.since).min().unwrap_or_default(),
        explanation: format!(
            "The loop {} is in round {}, and its work does not fall: its operators read {} records a \
             round at first, and {} lately.",
            label(&latest.name),
            count(latest.round),
            count(earlier.round() as u64),
            count(later.round() as u64),
        ),
        advice: if latest.lacks_consolidation { CONSOLIDATE } else { CONVERGE }.into(),
    })
}

pub(super) fn find(loops: &[LoopProgress]) -> Vec<Finding> {
    let mut by_loop = BTreeMap::<_, Vec<_>>::new();
    for progress in loops {
        by_loop.entry(progress.name.identity()).or_default().push(progress);
    }
    by_loop.values().filter_map(|parts| finding(parts)).collect()
}
