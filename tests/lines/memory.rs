//! What holds memory and takes time after hydration is named, with its line and its bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use timely::worker::Worker;

use super::*;

/// Waits until the text that `say` gives `is_awaited`.
#[track_caller]
pub fn eventually(say: impl Fn() -> String, is_awaited: impl Fn(&str) -> bool) -> String {
    let began = Instant::now();
    loop {
        let text = say();
        if is_awaited(&text) {
            return text;
        }
        assert!(began.elapsed().as_secs() < 90, "{text}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn why(hydralog: &Hydralog, export: &str) -> String {
    hydralog.explain(&Why::default().export(export)).unwrap().unwrap_or_default().join("\n")
}

/// The place in the first brackets after `words`.
#[track_caller]
pub fn place_after<'a>(text: &'a str, words: &str) -> Option<&'a str> {
    let label = text.split_once(words).expect(text).1.split_once(" (").expect(text).1;
    label.split([')', ';']).next()
}

/// The number of the first size in megabytes after `words`.
pub fn megabytes_after(text: &str, words: &str) -> Option<f64> {
    text.split_once(words)?.1.split_once(" MB")?.0.rsplit(' ').next()?.parse().ok()
}

/// Runs `program` on two workers for as long as `check` takes.
fn beside(program: fn(&mut Worker, &dyn Fn() -> bool), check: impl FnOnce(&Hydralog)) {
    struct Stop(Arc<AtomicBool>);
    impl Drop for Stop {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let hydralog = Hydralog::builder().set("introspection_interval", "100ms").start().unwrap();
    let (is_over, theirs) = (Arc::new(AtomicBool::new(false)), hydralog.clone());
    let flag = is_over.clone();
    let _workers = timely::execute(timely::Config::process(2), move |worker| {
        theirs.watch_all::<u64>(worker);
        program(worker, &|| flag.load(Relaxed));
    });
    let _stop = Stop(is_over);
    check(&hydralog);
}

#[test]
fn the_map_that_is_dear_now_comes_before_the_one_that_was_during_hydration() {
    beside(programs::two_maps, |hydralog| {
        let text = eventually(|| why(hydralog, "maps"), |text| text.contains("In the last 1s"));
        assert_at(place_after(&text, "In the last"), "late", "two_maps");
        assert_at(place_after(&text, "During hydration"), "early", "two_maps");
        let address = |words| text.split_once(words).unwrap().1.split_once("FlatMap ").unwrap().1;
        assert_eq!(
            ["In the last", "During"].map(|words| &address(words)[..6]),
            ["[0, 3]", "[0, 2]"]
        );
    });
}

#[test]
fn a_handle_that_is_never_compacted_and_a_gain_of_keys_grow_and_their_like_and_a_window_do_not() {
    beside(programs::arrangements, |hydralog| {
        let growing = |export| {
            let text = why(hydralog, export);
            for healthy in ["compacted", "window"].map(|export| why(hydralog, export)) {
                assert!(!healthy.contains("growing"), "{healthy}");
            }
            text
        };
        let leaky = eventually(|| growing("leaky"), |text| text.contains("Finding, growing"));
        assert_at(place_after(&leaky, "Finding, growing"), "arranged", "arrangements");
        assert!(leaky.contains("set_logical_compaction"), "{leaky}");
        eventually(|| growing("gaining"), |text| text.contains("Finding, growing"));
        let window = why(hydralog, "window");
        assert!(megabytes_after(&window, "It holds") > Some(32.0), "{window}");
    });
}

/// `prepare` and then `after_merging` run on the worker.
#[track_caller]
fn assert_holds_its_merged_batches(
    prepare: fn(),
    mut after_merging: impl FnMut() + Send + Sync + 'static,
) {
    let hydralog = Hydralog::start().unwrap();
    let text = timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        prepare();
        let _kept = programs::merged_by_the_program(worker, &mut after_merging);
        hydralog.flush().unwrap();
        why(&hydralog, "merged")
    });
    // Each record has 20 bytes beside its own, for its offset, time and difference: 83 MB in all.
    let held = megabytes_after(&text, "It holds").expect(&text);
    assert!((77.0..91.0).contains(&held) && text.contains(", and 300,000 records"), "{text}");
}

#[test]
fn an_arrangement_holds_its_merged_batches_whoever_merged_them() {
    assert_holds_its_merged_batches(|| {}, || {});
}

#[test]
fn an_arrangement_holds_its_merged_batches_on_a_busy_machine() {
    assert_holds_its_merged_batches(|| pauses::IS_CROWDED.set(true), || {});
}

#[test]
fn an_arrangement_does_not_hold_what_the_program_allocates_straight_after_a_merge() {
    let mut kept = Vec::new();
    assert_holds_its_merged_batches(
        || {},
        move || kept.push(Vec::<u8>::with_capacity(100_000_000)),
    );
}

fn why_in(file: &Path) -> String {
    read(file).map(|hydralog| hydralog.why().unwrap()).unwrap_or_default()
}

#[test]
fn a_process_that_is_killed_inside_a_call_names_its_holder_within_a_tenth_of_its_bytes() {
    be_host_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("events.jsonl");
    let host = Host::start("swells-to-100-MB", &file, "unlimited");
    let of_swelling = || read(&file).map(|hydralog| why(&hydralog, "swelling")).unwrap_or_default();
    let is_whole = |text: &str| {
        megabytes_after(text, "%  FlatMap").is_some_and(|held| (90.0..110.0).contains(&held))
    };
    eventually(of_swelling, |text| is_whole(text) && text.contains("inside one long call"));
    drop(host);
    let text = why_in(&file);
    assert!(text.starts_with("swelling") && is_whole(&text), "{text}");
    assert_at(place_after(&text, "It last held"), "swell", "swelling");
    assert!(text.contains("Its process last had") && !text.contains("out_of_memory"), "{text}");
}

#[test]
fn a_failed_allocation_leaves_a_last_word_with_the_limit_and_the_largest_holder() {
    be_host_if_asked();
    for program in ["swells", "doubles"] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("events.jsonl");
        let mut host = Host::start(program, &file, "4000000");
        let _stdin = host.0.stdin.take();
        assert!(!host.0.wait().unwrap().success());
        let text = why_in(&file);
        assert!(text.starts_with("swelling") && text.contains("limit of 4.1 GB"), "{text}");
        assert_at(place_after(&text, "failed in FlatMap"), "swell", "swelling");
        assert_at(place_after(&text, "largest holder is FlatMap"), "swell", "swelling");
        let held = text.split_once("largest holder").unwrap().1.split_once(", with ").unwrap().1;
        assert!(held[3..].starts_with(" GB") || held[..3].parse::<u32>().unwrap() > 800, "{text}");
    }
}
