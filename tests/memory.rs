//! `hydralog.retention.bytes` agrees with an allocator's own count.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use hydralog::ledger::{Assignment, Details, Event, Ledger, Population, Stage, Timestamp};

thread_local!(static HELD: Cell<isize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn bytes_is_within_15_percent_of_what_is_allocated() {
    for (workers, padding) in [(8, 0), (1, 0), (2, 900)] {
        let (before, mut ledger, now) = (HELD.get(), Ledger::new(), Timestamp::from_micros(0));
        for (dataflow, worker) in
            (0..6000).flat_map(|dataflow| (0..workers).map(move |worker| (dataflow, worker)))
        {
            let stages = [Stage::Installed, Stage::Started, Stage::Hydrated, Stage::Dropped];
            // One in fifty is notable, and outlives its neighbours.
            for stage in
                stages.into_iter().filter(|stage| dataflow % 50 != 0 || *stage != Stage::Hydrated)
            {
                let mut event = Event::new(
                    &format!("t{dataflow}"),
                    dataflow,
                    worker,
                    stage,
                    Timestamp::from_micros(stage as i64 * 20_000),
                );
                let member = match stage {
                    Stage::Installed => {
                        Some(("as_of".into(), format!("{dataflow:0padding$}").into()))
                    }
                    _ => (stage == Stage::Dropped && padding > 0)
                        .then(|| ("cause".into(), "done".into())),
                };
                (event.workers, event.details) = (
                    Some(workers),
                    member.map(|member| Details::new(&[member].into_iter().collect())),
                );
                ledger.record(now, &event);
            }
        }
        for budget in ["32MB", "256kB", "64kB"] {
            ledger.set(
                now,
                Assignment::parse("compute_lifecycle_memory_budget_transient", budget).unwrap(),
            );
            let claimed = ledger.snapshot().retention(Population::Transient).bytes as f64;
            let ratio = claimed / (HELD.get() - before) as f64;
            assert!(
                (0.85..=1.15).contains(&ratio),
                "{workers} workers, padding {padding}, {budget}: {ratio}"
            );
        }
    }
}
