//! How long a live export's hydration is expected to take, going by its id's earlier ones.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DurationMicrosecondType, Int64Type};
use datafusion::error::Result;

use super::history;
use super::snapshot::StatementSnapshot;
use crate::history::Dataset;
use crate::ledger::{Episode, Population};

/// The hydrations of one id, in microseconds.
#[derive(Default)]
struct Hydrations<'a> {
    /// For each replica on which it is live: that episode, and the others there.
    by_replica: HashMap<&'a str, (&'a Episode, Vec<i64>)>,
    anywhere: Vec<i64>,
}

/// The expected time of each of the live, current `episodes`, in microseconds. A transient one has
/// none, since history keeps only the slow ones of those.
pub(super) fn hydration_times(
    snapshot: &Arc<StatementSnapshot>,
    episodes: &[&Episode],
) -> Result<Vec<Option<i64>>> {
    let mut ids = HashMap::<&str, Hydrations>::new();
    for episode in episodes.iter().filter(|own| own.population() == Population::User) {
        let id = ids.entry(episode.export_id()).or_default();
        id.by_replica.insert(&episode.run().replica, (episode, Vec::new()));
    }
    read_history(snapshot, &mut ids)?;
    ids.values_mut().for_each(|id| id.anywhere.sort_unstable());
    let expected = |episode: &&Episode| {
        let id = ids.get_mut(episode.export_id())?;
        let here = &mut id.by_replica.get_mut(&*episode.run().replica)?.1;
        here.sort_unstable();
        let own = episode.hydration_micros().and_then(|own| id.anywhere.binary_search(&own).ok());
        median(here, None).or_else(|| median(&id.anywhere, own))
    };
    Ok(episodes.iter().map(expected).collect())
}

fn read_history(
    snapshot: &Arc<StatementSnapshot>,
    ids: &mut HashMap<&str, Hydrations>,
) -> Result<()> {
    let all = Dataset::Episodes.schema();
    let names = ["replica", "run", "export_id", "dataflow_id", "hydration_time"];
    let columns = names.iter().map(|name| all.index_of(name)).collect::<Result<Vec<_>, _>>()?;
    let schema = Arc::new(all.project(&columns)?);
    for batch in
        history::partitions(Dataset::Episodes, snapshot.clone(), schema, columns, &[])(0, 1)
    {
        let batch = batch?;
        let [replica, export_id] = [0, 2].map(|at| batch.column(at).as_string_view());
        let [run, dataflow_id] = [1, 3].map(|at| batch.column(at).as_primitive::<Int64Type>());
        let times = batch.column(4).as_primitive::<DurationMicrosecondType>();
        for (row, micros) in times.iter().enumerate() {
            let Some((micros, id)) = micros.zip(ids.get_mut(export_id.value(row))) else {
                continue;
            };
            id.anywhere.push(micros);
            let key = (run.value(row) as u64, dataflow_id.value(row) as u64);
            if let Some((live, others)) = id.by_replica.get_mut(replica.value(row))
                && key != (live.run().run, live.dataflow_id())
            {
                others.push(micros);
            }
        }
    }
    Ok(())
}

/// The median of `sorted`, without the value at `skipped`.
fn median(sorted: &[i64], skipped: Option<usize>) -> Option<i64> {
    let count = sorted.len() - usize::from(skipped.is_some());
    let nth = |at: usize| sorted[at + usize::from(skipped.is_some_and(|skipped| skipped <= at))];
    (count > 0).then(|| nth((count - 1) / 2).midpoint(nth(count / 2)))
}
