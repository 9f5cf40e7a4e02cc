//! Windows and trends in virtual time, and limits from the files that Linux has.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::counters::{Counters, Held, Merging, Work};
use super::process::Limit;
use super::trend::Growth;
use super::window::{Condition, Window};
use crate::ledger::{Channels, OperatorActivity, OperatorName, Timestamp};
use crate::recorder::places::Annotator;
use crate::sync::lock;

const TICK: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_secs(10);

fn at(second: u64) -> Timestamp {
    Timestamp::from_micros(second as i64 * 1_000_000)
}

/// A dataflow of one operator.
#[derive(Debug, Default)]
struct One(Mutex<Work>);

impl Counters for One {
    fn work(&self) -> Vec<Work> {
        vec![*lock(&self.0)]
    }

    fn work_at_hydration(&self) -> Option<Vec<Work>> {
        None
    }

    fn held(&self) -> Vec<Held> {
        vec![Held { records: Some(1), ..Held::default() }]
    }

    fn name(&self, _: usize) -> (u64, OperatorName) {
        (7, OperatorName { address: Some("[0, 1]".into()), ..OperatorName::new("Join") })
    }

    fn annotator(&self) -> Arc<dyn Annotator> {
        unreachable!("a window does not annotate")
    }

    fn channels(&self) -> Channels {
        Channels::default()
    }

    fn channel_records(&self) -> Box<[u64]> {
        Box::default()
    }
}

/// An export that hydrated at second 0.
struct Run {
    counters: Arc<One>,
    window: Window,
    second: u64,
}

impl Run {
    fn new() -> Self {
        let counters = Arc::new(One::default());
        let mut run = Self { window: Window::new(counters.clone(), at(0)), counters, second: 0 };
        run.window.note_hydrated(at(0));
        run.ticks(1, [0; 3]);
        run
    }

    /// In each tick it is busy for these milliseconds, and reads and writes these records. Returns how
    /// many of the readings may have had news.
    fn ticks(&mut self, count: u64, [millis, read, written]: [u64; 3]) -> u64 {
        let mut news = 0;
        for _ in 0..count {
            let mut work = lock(&self.counters.0);
            (work.busy_micros, work.records_in) =
                (work.busy_micros + 1000 * millis, work.records_in + read);
            *work.records_out.get_or_insert(0) += written;
            drop(work);
            self.second += 1;
            news += u64::from(self.window.read(at(self.second), TICK, Condition::default()));
        }
        news
    }

    fn row(&self) -> (u64, OperatorActivity) {
        let mut activity = self.window.observation(TICK).activity.unwrap();
        (activity.period_micros / 1_000_000, activity.operators.remove(0))
    }
}

#[test]
fn a_period_is_the_last_ten_ticks_and_an_idle_export_then_has_no_news() {
    let mut run = Run::new();
    run.ticks(30, [100, 7, 2]);
    let (period, row) = run.row();
    assert_eq!(
        (period, row.busy_micros, row.records_in, row.records_out),
        (10, 1_000_000, 70, Some(20))
    );
    assert_eq!(run.ticks(500, [0; 3]), 10);
    assert_eq!((run.row().0, run.row().1.busy_micros), (10, 0));
    run.ticks(1, [300, 1, 1]);
    assert_eq!(
        (run.row().0, run.row().1.busy_micros, run.window.busy_millicores),
        (10, 300_000, Some(300))
    );
}

#[test]
fn what_an_operator_still_answers_counts_with_what_it_writes_until_it_has_rested() {
    let mut run = Run::new();
    run.ticks(20, [10, 5, 5]);
    run.ticks(1, [100, 1_000_000, 10]);
    run.ticks(25, [1000, 5, 100_000]);
    let row = run.row().1;
    assert!(row.records_in == 50 && row.stretch.unwrap().records_in > 1_000_000);
    run.ticks(12, [10, 5, 5]);
    assert_eq!(run.row().1.stretch, None);
}

#[test]
fn a_long_call_counts_as_it_goes_and_not_again_when_it_returns() {
    let mut run = Run::new();
    for second in 2..=8 {
        let long_call = (second >= 6).then_some("[0, 1]");
        let in_step_for = Duration::from_secs(second - 1);
        run.window.read(
            at(second),
            TICK,
            Condition { is_in_step: true, in_step_for, long_call, stirs: None },
        );
        assert_eq!(run.window.busy_millicores, long_call.map(|_| 1000));
    }
    assert_eq!(run.row().1.busy_micros, 7_000_000);
    run.second = 8;
    run.ticks(1, [7500, 0, 0]);
    assert_eq!(run.row().1.busy_micros, 7_500_000);

    // What earlier calls of the step have taken is not counted twice.
    let mut run = Run::new();
    lock(&run.counters.0).busy_micros = 4_000_000;
    let (in_step_for, long_call) = (Duration::from_secs(5), Some("[0, 1]"));
    run.window.read(
        at(8),
        TICK,
        Condition { is_in_step: true, in_step_for, long_call, stirs: None },
    );
    assert_eq!(run.row().1.busy_micros, 5_000_000);
}

/// The seconds, of ten minutes, at which `held` has been rising for 30 with a merge that showed growth.
fn seen_to_grow(mut held: impl FnMut(u64) -> Held) -> Vec<u64> {
    let mut growth = Growth::new(at(0), held(0));
    let is_seen = |second: &u64| {
        growth.add(at(*second), held(*second), PERIOD);
        let rise = growth
            .rise(at(*second), PERIOD)
            .filter(|rise| rise.since.plus(3 * PERIOD) <= at(*second));
        rise.is_some_and(|rise| rise.merges.is_none_or(|merges| merges.grew_at.is_some()))
    };
    (1..600).filter(is_seen).collect()
}

/// An arrangement that has `live` records, gains 1,000 a second, and is merged whole when it has doubled.
fn arrangement(live: impl Fn(u64) -> u64) -> impl FnMut(u64) -> Held {
    let (mut records, mut merging) = (0, Merging { left: 20_000, ..Merging::default() });
    move |second| {
        records = live(second).max(records + 1000);
        if records >= 2 * merging.left && second > 20 {
            (records, merging.left) = (live(second), live(second));
            merging.whole_merges += 1;
        }
        Held { records: Some(records), bytes: None, merging: Some(merging) }
    }
}

#[test]
fn growth_is_told_from_a_window_that_waits_for_its_merge_and_from_a_load() {
    let growing = seen_to_grow(arrangement(|second| 1000 * second));
    assert!(growing[0] <= 40 && growing.len() > 550, "{growing:?}");
    assert_eq!(seen_to_grow(arrangement(|_| 100_000)), [0; 0]);
    assert_eq!(seen_to_grow(arrangement(|second| 30_000 * second.min(3))), [0; 0]);

    let bytes = |bytes: fn(u64) -> u64| {
        seen_to_grow(move |second| Held { bytes: Some(bytes(second)), ..Held::default() })
    };
    assert_eq!(bytes(|second| (second + 1).next_power_of_two() << 20).len(), 570);
    assert_eq!(bytes(|second| second.min(50) << 20).last(), Some(&60));
    assert_eq!(bytes(|second| (1 + second % 20) << 20), [0; 0]);
}

#[test]
fn the_limit_is_the_least_of_the_machines_the_processs_and_each_cgroups() {
    let mut files = BTreeMap::new();
    let mut with = |path: &'static str, text: &'static str| {
        files.insert(path, text);
        Limit::least(|wanted| {
            let mut same = files.iter().filter(|(path, _)| wanted == std::path::Path::new(path));
            same.next().map(|(_, text)| text.to_string())
        })
    };
    assert_eq!(with("/proc/self/limits", "Max address space  unlimited  unlimited  bytes\n"), None);
    assert_eq!(
        with("/proc/meminfo", "MemTotal:    9 kB\nMemFree: 1 kB"),
        Some(Limit::Resident(9216))
    );
    with("/proc/self/cgroup", "4:cpu,memory:/docker/a1/job\n3:cpuset:/\n0::/pods/web\n");
    with(
        "/proc/self/mountinfo",
        "39 36 0:35 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
         40 36 0:36 /docker/a1 /cg/memory rw shared:9 - cgroup cgroup rw,cpu,memory\n\
         46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n",
    );
    assert_eq!(with("/cg/unified/pods/web/memory.max", "max\n"), Some(Limit::Resident(9216)));
    assert_eq!(with("/cg/unified/pods/memory.max", "8000\n"), Some(Limit::Resident(8000)));
    assert_eq!(with("/cg/memory/job/memory.limit_in_bytes", "7000\n"), Some(Limit::Resident(7000)));
    assert_eq!(with("/cg/memory/memory.limit_in_bytes", "6000\n"), Some(Limit::Resident(6000)));
    let own = "Max data size  5500  unlimited  bytes\nMax address space  5000  9999  bytes\n";
    assert_eq!(with("/proc/self/limits", own), Some(Limit::AddressSpace(5000)));
}
