//! A dataflow as timely logged it.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::SourcePlace;
use super::source::Source;
use super::summary::Summary;
use crate::diagnosis::Kind;
use crate::timely::td::logging::{ChannelsEvent, OperatesEvent};

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Each scope comes after the operators inside it, so the dataflow itself is last.
    pub operators: Vec<OperatesEvent>,
    pub channels: Vec<ChannelsEvent>,
    /// By operator id, for those in the scopes whose summaries are logged.
    pub summaries: BTreeMap<usize, Summary>,
}

impl Plan {
    /// The operators that have others inside them, and the dataflow.
    pub fn scopes(&self) -> impl Iterator<Item = &OperatesEvent> {
        let inner = self.operators.iter().map(|operator| parent(&operator.addr));
        let parents: BTreeSet<_> =
            inner.chain(self.channels.iter().map(|channel| &channel.scope_addr[..])).collect();
        self.operators.iter().filter(move |operator| {
            operator.addr.len() == 1 || parents.contains(&operator.addr[..])
        })
    }

    /// The operators that nothing feeds, in the order of their places.
    pub fn sources(&self) -> Vec<Source> {
        let scopes = BTreeMap::from_iter(self.scopes().map(|scope| (&scope.addr[..], scope.id)));
        let fed =
            BTreeSet::from_iter(self.channels.iter().map(|c| (&c.scope_addr[..], c.target.0)));
        let mut sources = Vec::new();
        for (index, operator) in self.operators.iter().enumerate() {
            let Some((&child, parent)) = operator.addr.split_last() else { continue };
            let Some(&scope) = scopes.get(parent) else { continue };
            if scopes.contains_key(&operator.addr[..]) || fed.contains(&(parent, child)) {
                continue;
            }
            let is_from_it = |c: &&ChannelsEvent| c.source.0 == child && c.scope_addr == parent;
            let channels = || self.channels.iter().filter(is_from_it);
            let kind = if ["Input", "UnorderedInput"].contains(&&*operator.name) {
                Kind::Input
            } else if operator.name == "ArrangedSource" || channels().any(carries_batches) {
                Kind::Import
            } else {
                Kind::Source
            };
            let channels = channels().map(|channel| channel.id).collect();
            sources.push(Source::new(SourcePlace { scope, child }, index, kind, channels));
        }
        sources.sort_by_key(|source| source.place);
        sources
    }

    /// Whether any of its records may point to the heap.
    pub fn may_have_pointers(&self) -> bool {
        self.channels.iter().any(|channel| !has_only_numbers(&channel.typ))
    }
}

/// Whether messages of this type have records that are surely made of numbers alone.
fn has_only_numbers(message: &str) -> bool {
    const OF_NUMBERS: [&str; 4] = [
        "core::option::Option",
        "timely::order::",
        "differential_dataflow::difference::",
        "differential_dataflow::trace::",
    ];
    let records = message.strip_prefix("alloc::vec::Vec<").unwrap_or(message);
    let records =
        records.replace("alloc::rc::Rc<differential_dataflow::", "differential_dataflow::");
    let names = records.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    let mut paths = names.filter(|name| name.contains("::"));
    paths.all(|path| OF_NUMBERS.iter().any(|known| path.starts_with(known)))
}

/// Whether its messages are an arrangement's batches.
pub(super) fn carries_batches(channel: &ChannelsEvent) -> bool {
    channel.typ.contains("differential_dataflow::trace")
}

/// The address of the scope that holds the operator at `address`.
pub(super) fn parent(address: &[usize]) -> &[usize] {
    &address[..address.len() - 1]
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use differential_dataflow::ExchangeData;
    use differential_dataflow::input::Input;

    use super::*;
    use crate::timely::td::logging::{TimelyEvent, TimelyEventBuilder};

    /// For a real channel of records with such values, and for one of their batches.
    fn are_numbers<V: ExchangeData>() -> Vec<bool> {
        let (sender, types) = mpsc::channel();
        crate::timely::td::execute_directly(move |worker| {
            let mut registry = worker.log_register().unwrap();
            registry.insert::<TimelyEventBuilder, _>("timely", move |_, events| {
                for (_, event) in events.iter().flatten() {
                    if let TimelyEvent::Channels(channel) = event {
                        sender.send(channel.typ.clone()).unwrap();
                    }
                }
            });
            drop(registry);
            worker.dataflow::<u64, _, _>(|scope| {
                let records = scope.new_collection::<(u32, V), isize>().1;
                records.arrange_by_key().as_collection(|key, _| *key);
            });
        });
        types.iter().map(|typ| has_only_numbers(&typ)).collect()
    }

    #[test]
    fn only_records_of_numbers_are_taken_to_point_to_nothing() {
        assert_eq!(are_numbers::<(Option<u8>, [i64; 4])>(), [true; 2]);
        for each in [are_numbers::<String>, are_numbers::<Vec<u8>>, are_numbers::<Box<u8>>] {
            assert_eq!(each(), [false; 2]);
        }
        assert!(!has_only_numbers(std::any::type_name::<Vec<Vec<u8>>>()));
    }
}
