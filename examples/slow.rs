//! A join on too coarse a key, whose output a filter throws away. `--fixed` runs it with the fix.

use std::alloc::System;

use differential_dataflow::input::Input;
use hydralog::{Hydralog, Tracking};

#[global_allocator]
static ALLOCATOR: Tracking<System> = Tracking::new(System);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_fixed = std::env::args().any(|arg| arg == "--fixed");
    let hydralog = Hydralog::start()?;
    let why = timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let (mut input, probe) = worker.dataflow_named("same_day", |scope| {
            let (input, visits) = scope.new_collection::<(u32, u32), isize>();
            let key = move |shop, day| if is_fixed { (shop, day) } else { (shop, 0) };
            let by_key = visits.map(move |(shop, day)| (key(shop, day), day));
            let pairs = by_key.clone().join(by_key);
            let same_day = pairs.filter(|(_, (first, second))| first == second);
            (input, same_day.probe().0)
        });
        for visit in 0..2000 {
            input.insert((visit % 2, visit / 2));
        }
        input.advance_to(1u64);
        input.flush();
        worker.step_while(|| probe.less_than(&1));
        hydralog.why()
    })?;
    print!("{why}");
    Ok(())
}
