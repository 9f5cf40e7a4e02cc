//! The workload that two benchmarks share.

use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::operators::Iterate;
use timely::dataflow::ProbeHandle;
use timely::worker::Worker;

use crate::measure::seconds;

/// Seconds to hydrate a breadth-first search of `nodes`, and then for `rounds` of one new edge.
pub fn search(worker: &mut Worker, nodes: u32, rounds: u64) -> [f64; 2] {
    let (mut input, probe) = (InputSession::<u64, (u32, u32), isize>::new(), ProbeHandle::new());
    let mut random = fastrand::Rng::with_seed(1);
    let mut round = |worker: &mut Worker, input: &mut InputSession<_, _, _>, edges, time| {
        (0..edges).for_each(|_| input.insert((random.u32(..nodes), random.u32(..nodes))));
        input.advance_to(time);
        input.flush();
        worker.step_while(|| probe.less_than(&time));
    };
    let hydration = seconds(|| {
        worker.dataflow(|scope| {
            let (edges, roots) = (input.to_collection(scope), (0..10).map(|node| (node, 0u32)));
            let roots = scope.new_collection_from(roots).1;
            let depths = roots.clone().iterate(|inner, depths| {
                let next = depths.join_map(edges.enter(inner), |_, depth, to| (*to, depth + 1));
                next.concat(roots.enter(inner)).reduce(|_, all, out| out.push((*all[0].0, 1)))
            });
            depths.map(|(_, depth)| depth).count().probe_with(&probe);
        });
        round(worker, &mut input, 2 * nodes, 1);
    });
    [hydration, seconds(|| (2..2 + rounds).for_each(|time| round(worker, &mut input, 1, time)))]
}
