//! Keeps a host's writers from making a line that a reader would refuse, and counts what that costs.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::ledger::{Details, Event, describe};

/// Escaped, this much text and the largest details still fit a line.
const TEXT_BYTES: usize = 4096;
/// How deep details may nest. The reader allows a little more.
const DEPTH: usize = 100;

/// The events that could not be written as they were.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unwritable {
    count: u64,
    first: String,
}

impl Unwritable {
    /// The event, with only the small members of its details if need be. `None` if it has no line.
    pub fn fit<'a>(&mut self, event: &'a Event) -> Option<Cow<'a, Event>> {
        let name = event.name.as_deref().unwrap_or_default();
        let (outcome, why) = if event.export_id.is_empty() {
            (None, "was left out: its export id is empty")
        } else if event.export_id.len() + name.len() + event.run.replica.len() > TEXT_BYTES {
            (None, "was left out: its id or its name is too long")
        } else if event.workers == Some(0) {
            (None, "was left out: workers is 0")
        } else if i64::try_from(event.dataflow_id.max(event.run.run)).is_err() {
            (None, "was left out: its dataflow id or its run is over 2^63 - 1")
        } else if let Some(details) = event.details.as_ref().filter(|details| !is_small(details)) {
            let event = Event { details: Some(shorten(details)), ..event.clone() };
            (Some(Cow::Owned(event)), "lost part of its details: they are too large or too deep")
        } else {
            return Some(Cow::Borrowed(event));
        };
        if self.count == 0 {
            self.first = format!("{} {why}", describe(event));
        }
        self.count += 1;
        outcome
    }

    /// What a flush says of them.
    pub fn complaint(&self) -> Option<String> {
        let Self { count, first } = self;
        (*count > 0).then(|| format!("{count} events could not be written whole; {first}"))
    }
}

fn is_small(details: &Details) -> bool {
    let text = details.as_str();
    details.is_within_limit()
        && (text.matches(['{', '[']).count() < DEPTH || serde_json::from_str::<Value>(text).is_ok())
}

/// Keeps a few short members, and first those that hydralog itself reads.
fn shorten(details: &Details) -> Details {
    let all: Map<_, _> = serde_json::from_str(details.as_str()).unwrap_or_default();
    let (own, other): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(key, _)| ["as_of", "cause", "sink"].contains(&&**key));
    let is_short = |member: &_| serde_json::to_string(member).is_ok_and(|text| text.len() <= 200);
    let kept = own.into_iter().chain(other).filter(is_short).take(32);
    Details::new(&kept.chain([("truncated".into(), true.into())]).collect())
}
