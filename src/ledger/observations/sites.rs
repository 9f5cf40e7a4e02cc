//! Where each of a dataflow's operators was built.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::facts::{Fact, TEXT_BYTES, cut};
use super::places::bound_stack;

/// The most operators, and the most bytes that they take when packed. The rest are left out.
const OPERATORS: usize = 4096;
const BYTES: usize = 512 << 10;

/// The calls that built one operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Site {
    /// The operator's address, as in a [`Channel`](crate::ledger::Channel).
    pub address: String,
    /// Up to 8 places, innermost first and one to a line. Each is `file:line`, or else a function's name.
    pub stack: String,
}

/// Some [`Site`]s, packed. Each address is there once.
///
/// ```
/// use hydralog::ledger::{Site, Sites};
///
/// let mut site = Site::default();
/// (site.address, site.stack) = ("[0, 4]".into(), "src/plan.rs:88\nsrc/main.rs:12".into());
/// assert_eq!(Sites::from(vec![site.clone()]).iter().next(), Some(site));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Site>", into = "Vec<Site>")]
pub struct Sites(
    /// A line for each, with tabs between its fields: its address, how many outer places it shares
    /// with the one before it, and its other places from the outside in.
    Option<Arc<str>>,
);

impl From<Vec<Site>> for Sites {
    fn from(sites: Vec<Site>) -> Self {
        let mut by_address = BTreeMap::new();
        for Site { mut address, stack } in sites {
            let mut stack = Some(stack);
            cut(&mut address, TEXT_BYTES);
            bound_stack(&mut stack);
            by_address.extend(stack.map(|stack| (address, stack)));
        }
        let (mut lines, mut previous) = (String::new(), Vec::new());
        for (address, stack) in by_address.iter().take(OPERATORS) {
            let places = Vec::from_iter(stack.lines().rev());
            let shared = places.iter().zip(&previous).take_while(|(a, b)| a == b).count();
            let rest = String::from_iter(places[shared..].iter().map(|place| format!("\t{place}")));
            let line = format!("{address}\t{shared}{rest}\n");
            if lines.len() + line.len() > BYTES {
                break;
            }
            lines += &line;
            previous = places;
        }
        Self((!lines.is_empty()).then(|| lines.into()))
    }
}

impl From<Sites> for Vec<Site> {
    fn from(sites: Sites) -> Self {
        sites.iter().collect()
    }
}

impl Sites {
    /// By address, as text.
    pub fn iter(&self) -> impl Iterator<Item = Site> {
        let mut places = Vec::new();
        self.0.iter().flat_map(|lines| lines.lines()).filter_map(move |line| {
            let mut fields = line.split('\t');
            let address = fields.next()?.into();
            places.truncate(fields.next()?.parse().ok()?);
            places.extend(fields);
            Some(Site { address, stack: Vec::from_iter(places.iter().rev().copied()).join("\n") })
        })
    }
}

impl Fact for Sites {
    fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |lines| lines.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::observations::facts::extend;

    #[test]
    fn packing_keeps_every_stack_whatever_it_shares_with_its_neighbour() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut site = |number| {
            let depth = random.usize(1..=8);
            let places = Vec::from_iter((0..depth).map(|_| format!("a.rs:{}", random.u8(..2))));
            Site { address: format!("[0, {number:04}]"), stack: places.join("\n") }
        };
        let all = Vec::from_iter((0..2000).map(&mut site));
        let mut sites = Sites::from(all[700..].to_vec());
        assert!(extend(&mut sites, all[..900].to_vec().into()));
        assert!(!extend(&mut sites, all[..10].to_vec().into()));
        assert_eq!(Vec::from(sites), all);
    }

    #[test]
    fn odd_text_stays_in_its_field_and_the_whole_is_bounded() {
        let site =
            |address: &str, stack: &str| Site { address: address.into(), stack: stack.into() };
        let sites = Sites::from(vec![site("a\tb\n", "x\t1\r\n\ny"), site("none", " \n")]);
        assert_eq!(Vec::from(sites), [site("a b ", "x 1\ny")]);
        let long = |n: usize| site(&n.to_string(), &format!("{n:0150}\n").repeat(20));
        let bytes = Sites::from(Vec::from_iter((0..5000).map(long))).heap_bytes();
        assert!((BYTES - 2000..=BYTES).contains(&bytes), "{bytes}");
    }
}
