//! Gives each watched dataflow an id, on which workers agree without speaking.
//!
//! Workers see a dataflow end at different times, so they cannot agree on whether a name is free
//! again. A name therefore stands alone only at its first use.

use std::hash::BuildHasher;

use crate::ledger::{Population, UNNAMED_DATAFLOW};
use crate::recorder::ExportSpec;

/// What timely calls a dataflow that the host did not name.
const UNNAMED: &str = "Dataflow";
/// Bytes of a name that go into an id.
const NAME_BYTES: usize = 200;
const BITS: usize = 1 << 19;

/// The names used so far, as a Bloom filter. Its rare mistake only adds a number to an id.
#[derive(Default)]
pub(super) struct Names {
    bits: Vec<u64>,
}

impl Names {
    /// `number` counts the host's dataflows.
    pub fn spec(&mut self, name: &str, number: usize) -> ExportSpec {
        if name == UNNAMED || name.is_empty() {
            return ExportSpec::new(format!("{UNNAMED_DATAFLOW}{number}"));
        }
        let short = &name[..name.floor_char_boundary(NAME_BYTES)];
        // Such a name could be the id that another dataflow is given.
        let is_reserved = short.starts_with(UNNAMED_DATAFLOW) || short.contains('#');
        if self.is_new(short) && !is_reserved {
            return ExportSpec::new(short);
        }
        ExportSpec::new(format!("{short}#{number}")).name(short).population(Population::of(short))
    }

    fn is_new(&mut self, name: &str) -> bool {
        self.bits.resize(BITS / 64, 0);
        let hash = foldhash::quality::FixedState::default().hash_one(name);
        let was_set = [0, 20, 40].map(|shift| {
            let bit = (hash >> shift) as usize % BITS;
            let (word, mask) = (self.bits[bit / 64], 1 << (bit % 64));
            self.bits[bit / 64] |= mask;
            word & mask != 0
        });
        was_set.contains(&false)
    }
}
