//! A handle to a trace that is never told to forget. `--fixed` runs it with the fix.

use std::alloc::System;
use std::time::Duration;

use differential_dataflow::input::Input;
use differential_dataflow::trace::TraceReader;
use hydralog::{Hydralog, Tracking};
use timely::progress::frontier::AntichainRef;

#[global_allocator]
static ALLOCATOR: Tracking<System> = Tracking::new(System);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_fixed = std::env::args().any(|arg| arg == "--fixed");
    let hydralog = Hydralog::to_stderr()?;
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let (mut input, mut trace) = worker.dataflow_named("prices", |scope| {
            let (input, prices) = scope.new_collection::<(u64, u64), isize>();
            (input, prices.arrange_by_key().trace)
        });
        // There are only ever 2,000 prices. Each changes ten times a second.
        for round in 1..=400u64 {
            for product in 0..2000 {
                input.insert((product, round));
                input.update((product, round - 1), -isize::from(round > 1));
            }
            input.advance_to(round);
            input.flush();
            if is_fixed {
                trace.set_logical_compaction(AntichainRef::new(&[round]));
                trace.set_physical_compaction(AntichainRef::new(&[round]));
            }
            worker.step();
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    Ok(())
}
