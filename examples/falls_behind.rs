//! A map that takes longer over each order than the next takes to come. `--fixed` runs it with the fix.

use std::alloc::System;
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use differential_dataflow::input::Input;
use hydralog::{Hydralog, Tracking};

#[global_allocator]
static ALLOCATOR: Tracking<System> = Tracking::new(System);

/// Stands for a request to another service.
fn fetch_rate(currency: u64) -> u64 {
    std::thread::sleep(Duration::from_millis(20));
    100 + currency
}

fn now_in_millis() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_fixed = std::env::args().any(|arg| arg == "--fixed");
    let hydralog = Hydralog::builder().stderr().set("compute_lag_threshold", "5s").start()?;
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let mut input = worker.dataflow_named("totals", |scope| {
            let (input, orders) = scope.new_collection::<u64, isize>();
            let mut rates = HashMap::new();
            let priced = orders.map(move |order| match is_fixed {
                true => *rates.entry(order % 3).or_insert_with(|| fetch_rate(order % 3)),
                false => fetch_rate(order % 3),
            });
            priced.count().probe();
            input
        });
        // An order comes every 10 ms for 20 s, and has the time of day at which it came.
        let began = now_in_millis();
        for order in 0..2000 {
            let came_at = began + 10 * order;
            std::thread::sleep(Duration::from_millis(came_at.saturating_sub(now_in_millis())));
            input.advance_to(came_at);
            input.insert(order);
            input.flush();
            worker.step();
        }
    });
    Ok(())
}
