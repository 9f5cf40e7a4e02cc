//! A dataflow's graph, and the records that each of its edges has carried.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::facts::{Fact, TEXT_BYTES, cut};

/// Channels are numbered below this.
const CHANNELS: usize = 4096;

/// An edge of a dataflow's graph. Where it enters or leaves a scope, that end is the scope itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Channel {
    /// Its place in [`channel_records`](crate::ledger::Observation::channel_records), below 4,096.
    pub number: usize,
    /// The address of the operator that writes it.
    pub from_address: String,
    /// That operator's name.
    pub from_operator: String,
    /// The address of the operator that reads it.
    pub to_address: String,
    /// That operator's name.
    pub to_operator: String,
    /// If a scope writes it, which of that scope's entrances or exits it comes from. Each kind counts from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_port: Option<u32>,
    /// If a scope reads it, which of that scope's entrances or exits it goes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_port: Option<u32>,
}

/// Some [`Channel`]s, packed. Each number is there once.
///
/// ```
/// use hydralog::ledger::{Channel, Channels};
///
/// let mut channel = Channel::default();
/// (channel.from_operator, channel.to_operator) = ("Scan".into(), "Join".into());
/// let channels = Channels::from(vec![channel]);
/// assert_eq!(channels.iter().next().unwrap().to_operator, "Join");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Channel>", into = "Vec<Channel>")]
pub struct Channels(
    /// A line for each, with tabs between its fields. No field has a control character. One that
    /// starts where the one before it ends leaves its start out. Any ports follow its number, after commas.
    Option<Arc<str>>,
);

impl From<Vec<Channel>> for Channels {
    fn from(channels: Vec<Channel>) -> Self {
        let mut by_number = BTreeMap::new();
        for channel in channels.into_iter().filter(|channel| channel.number < CHANNELS) {
            let (number, ports) = (channel.number, [channel.from_port, channel.to_port]);
            let Channel { from_address, from_operator, to_address, to_operator, .. } = channel;
            let mut texts = [from_address, from_operator, to_address, to_operator];
            for text in &mut texts {
                cut(text, TEXT_BYTES);
            }
            by_number.insert(number, (texts, ports));
        }
        let (mut lines, mut last_end) = (String::new(), &[][..]);
        for (number, (texts, ports)) in &by_number {
            let fields = texts.strip_prefix(last_end).unwrap_or(texts);
            let [from, to] = ports.map(|port| port.map(|n| n.to_string()).unwrap_or_default());
            let numbers = format!("{number},{from},{to}");
            lines += &format!("{}\t{}\n", numbers.trim_end_matches(','), fields.join("\t"));
            last_end = &texts[2..];
        }
        Self((!lines.is_empty()).then(|| lines.into()))
    }
}

impl From<Channels> for Vec<Channel> {
    fn from(channels: Channels) -> Self {
        channels.iter().collect()
    }
}

impl Channels {
    /// In the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = Channel> {
        let mut last_end = ["", ""];
        self.0.iter().flat_map(|lines| lines.lines()).filter_map(move |line| {
            let (numbers, [from_address, from_operator], end) =
                match Vec::from_iter(line.split('\t'))[..] {
                    [number, to_address, to_operator] => {
                        (number, last_end, [to_address, to_operator])
                    }
                    [number, a, b, c, d] => (number, [a, b], [c, d]),
                    _ => return None,
                };
            last_end = end;
            let mut numbers = numbers.split(',').map(|number| number.parse::<u32>().ok());
            Some(Channel {
                number: numbers.next()?? as usize,
                from_port: numbers.next().flatten(),
                to_port: numbers.next().flatten(),
                from_address: from_address.into(),
                from_operator: from_operator.into(),
                to_address: end[0].into(),
                to_operator: end[1].into(),
            })
        })
    }
}

impl Fact for Channels {
    fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |lines| lines.len())
    }
}

impl Fact for Option<Box<[u64]>> {
    fn bound(&mut self) {
        if let Some(counts) = self.as_mut().filter(|counts| counts.len() > CHANNELS) {
            *counts = counts[..CHANNELS].into();
        }
    }

    fn heap_bytes(&self) -> usize {
        self.as_deref().map_or(0, size_of_val)
    }
}
