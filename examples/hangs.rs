//! A loop that never ends, since its changes never cancel. `--fixed` runs it with the fix.

use std::alloc::System;

use differential_dataflow::input::Input;
use differential_dataflow::operators::Iterate;
use hydralog::{Hydralog, Tracking};

#[global_allocator]
static ALLOCATOR: Tracking<System> = Tracking::new(System);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_fixed = std::env::args().any(|arg| arg == "--fixed");
    let hydralog = Hydralog::to_stderr()?;
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let (mut input, probe) = worker.dataflow_named("odd_parts", |scope| {
            let (input, numbers) = scope.new_collection::<u64, isize>();
            let odd = numbers.iterate(|_, numbers| {
                let halved = numbers.map(|n| if n % 2 == 0 { n / 2 } else { n });
                if is_fixed { halved.consolidate() } else { halved }
            });
            (input, odd.probe().0)
        });
        for number in 1..=100 {
            input.insert(number);
        }
        input.advance_to(1u64);
        input.flush();
        worker.step_while(|| probe.less_than(&1));
    });
    Ok(())
}
