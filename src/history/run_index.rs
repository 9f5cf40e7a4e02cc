//! Where each run's rows are in a file, so that a question about one run reads little else.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::key_columns::KeyColumns;
use crate::insight::history::Selection;
use crate::ledger::RunId;

/// Past this many stretches of a run, the last takes in the rows of other runs.
const STRETCHES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct RunIndex {
    stretches: BTreeMap<Arc<RunId>, Vec<Range<usize>>>,
    rows: usize,
}

impl RunIndex {
    /// Takes in the file's next `count` rows.
    pub fn add(&mut self, keys: &KeyColumns, count: usize) {
        let mut first = 0;
        for end in (1..=count).filter(|row| *row == count || !keys.has_same_run(*row - 1, *row)) {
            let rows = self.rows + first..self.rows + end;
            let stretches = self.stretches.entry(keys.run(first)).or_default();
            let is_full = stretches.len() >= STRETCHES;
            match stretches.last_mut().filter(|last| is_full || last.end == rows.start) {
                Some(last) => last.end = rows.end,
                None => stretches.push(rows),
            }
            first = end;
        }
        self.rows += count;
    }

    /// Rows among which are all that `selection` lets through; in order, and each once.
    pub fn rows(&self, selection: &Selection) -> Vec<Range<usize>> {
        let chosen = self.stretches.iter().filter(|(run, _)| selection.admits_run(run));
        let mut rows = Vec::from_iter(chosen.flat_map(|(_, stretches)| stretches.clone()));
        rows.sort_by_key(|stretch| stretch.start);
        rows.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        rows
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array, StringViewArray};

    use super::*;

    #[test]
    fn a_runs_rows_are_all_found_however_they_are_interleaved() {
        let mut random = fastrand::Rng::with_seed(3);
        for stretch in [1, 7, 100] {
            let runs =
                Vec::from_iter((0..300 / stretch).flat_map(|_| vec![random.i64(0..3); stretch]));
            let mut index = RunIndex::default();
            for batch in runs.chunks(64) {
                let names: ArrayRef = Arc::new(StringViewArray::from(vec!["a"; batch.len()]));
                let numbers: ArrayRef = Arc::new(Int64Array::from(batch.to_vec()));
                index.add(
                    &KeyColumns::new(&[names.clone(), numbers.clone(), names, numbers]),
                    batch.len(),
                );
            }
            let chosen = Selection { run_numbers: Some([0, 2].into()), ..Selection::ALL };
            let found = Vec::from_iter(index.rows(&chosen).into_iter().flatten());
            let wanted = Vec::from_iter((0..runs.len()).filter(|row| runs[*row] != 1));
            assert!(
                found.is_sorted_by(|a, b| a < b) && wanted.iter().all(|row| found.contains(row))
            );
            assert!(stretch < 100 || found == wanted, "a few stretches are kept exactly");
        }
    }
}
