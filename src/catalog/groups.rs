//! Numbers the groups of a batch whose rows are in order of one of the keys.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::{SortOptions, partition};
use arrow::datatypes::Int64Type;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use hashbrown::HashTable;

/// Integers below this power of two, such as worker ids, index a table and need no hash.
const SMALL: usize = 4096;

/// Groups are numbered in the order of their first rows.
pub(super) struct Groups {
    pub of_row: Vec<usize>,
    pub first_rows: Vec<u32>,
}

/// The values of `key`, if all are [`SMALL`].
fn small_integers(key: &ArrayRef) -> Option<&[i64]> {
    let values = key.as_primitive_opt::<Int64Type>().filter(|key| key.null_count() == 0)?.values();
    (values.iter().fold(0, |bits, value| bits | *value as u64) < SMALL as u64).then_some(values)
}

impl Groups {
    /// The groups of `keys`, of which the one at `sorted` is in order.
    pub fn find(mut keys: Vec<ArrayRef>, sorted: usize) -> Result<Self> {
        let sorted = keys.swap_remove(sorted);
        let mut groups = Self { of_row: Vec::with_capacity(sorted.len()), first_rows: Vec::new() };
        let runs = partition(&[sorted])?.ranges();
        match (keys.len(), keys.first().and_then(small_integers)) {
            (0, _) => groups.by_run(runs),
            (1, Some(values)) => groups.by_index(runs, values),
            _ => groups.by_hash(runs, &keys)?,
        }
        Ok(groups)
    }

    fn by_run(&mut self, runs: Vec<Range<usize>>) {
        for rows in runs {
            self.of_row.resize(rows.end, self.first_rows.len());
            self.first_rows.push(rows.start as u32);
        }
    }

    fn by_index(&mut self, runs: Vec<Range<usize>>, values: &[i64]) {
        // For each value, how many groups there were once its latest was added.
        let mut table = [0u32; SMALL];
        for rows in runs {
            let earlier = self.first_rows.len() as u32;
            self.of_row.extend(values[rows.clone()].iter().zip(rows).map(|(value, row)| {
                let count = &mut table[*value as usize % SMALL];
                if *count <= earlier {
                    self.first_rows.push(row as u32);
                    *count = self.first_rows.len() as u32;
                }
                *count as usize - 1
            }));
        }
    }

    fn by_hash(&mut self, runs: Vec<Range<usize>>, keys: &[ArrayRef]) -> Result<()> {
        let mut hashes = vec![0; runs.last().map_or(0, |rows| rows.end)];
        create_hashes(keys, &RandomState::default(), &mut hashes)?;
        let comparators = keys.iter().map(|key| make_comparator(key, key, SortOptions::default()));
        let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
        // Each entry is a group's hash, its first row and its number.
        let mut table = HashTable::<(u64, u32, u32)>::new();
        for rows in runs {
            table.clear();
            self.of_row.extend(hashes[rows.clone()].iter().zip(rows).map(|(&hash, row)| {
                let same = |&(own, first, _): &(u64, u32, u32)| {
                    own == hash
                        && comparators.iter().all(|compare| compare(first as usize, row).is_eq())
                };
                if let Some((_, _, group)) = table.find(hash, same) {
                    return *group as usize;
                }
                let group = self.first_rows.len();
                table.insert_unique(hash, (hash, row as u32, group as u32), |entry| entry.0);
                self.first_rows.push(row as u32);
                group
            }));
        }
        Ok(())
    }
}
