//! What real dataflows do and hold after hydration, in records: these tests have no `Tracking`.

use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::operators::Iterate;

use super::td::dataflow::operators::Probe;
use super::*;
use crate::insight::evidence::observations_of;
use crate::insight::findings::findings_of;
use crate::insight::usage::{Edge, Usage, channels, samples};
use crate::ledger::Facts;

type Pairs = InputSession<u64, (u64, u64), isize>;

/// Worker 0 inserts `pairs`, and all advance and step for a while.
fn give(worker: &mut Worker, input: &mut Pairs, pairs: impl Iterator<Item = (u64, u64)>) {
    for pair in pairs.filter(|_| worker.index() == 0) {
        input.insert(pair);
    }
    input.advance_to(input.time() + 1);
    input.flush();
    for _ in 0..10 {
        worker.step_or_park(Some(Duration::from_millis(1)));
    }
}

/// Each is `export kind operator`. Skew is left out: a busy machine can cause that.
fn finding_lines(_: &Snapshot, episode: &Episode) -> Vec<String> {
    let found = findings_of(episode).into_iter().filter(|it| it.kind.name() != "skewed");
    let line = |it: crate::insight::findings::Finding| {
        format!("{} {} {}", episode.export_id(), it.kind.name(), it.operator.unwrap().operator)
    };
    found.map(line).collect()
}

fn episode<'a>(snapshot: &'a Snapshot, export_id: &str) -> &'a Episode {
    snapshot.episodes().find(|episode| episode.export_id() == export_id).unwrap()
}

#[test]
fn held_records_and_each_channels_are_exact_long_after_hydration() {
    let program = watched(|worker, _| {
        let (mut input, trace) = worker.dataflow_named("orders", |scope| {
            let (input, pairs) = scope.new_collection();
            let arranged =
                scope.region(|inner| pairs.enter(inner).filter(|(n, _)| n % 2 == 0).leave(scope));
            let arranged = arranged.arrange_by_key();
            arranged.stream.probe();
            (input, arranged.trace)
        });
        for round in 0..50 {
            give(worker, &mut input, (0..200).map(|n| (n, round)));
        }
        (input, trace)
    });
    let expected = [
        "ArrangeByKey > Probe 5000",
        "Filter > Region 5000",
        "Input > Region 10000",
        "holds 5000",
        "sampled 5000",
    ];
    program.comes_to(&expected, |_, episode| {
        let facts = || observations_of(episode, Facts::USAGE);
        let mut lines = Vec::from_iter(channels(&facts()).into_iter().map(
            |Edge { channel, records, .. }| {
                format!(
                    "{} > {} {}",
                    channel.from_operator,
                    channel.to_operator,
                    records.unwrap_or(0)
                )
            },
        ));
        // The releases of timely differ in what follows a scope's edge.
        lines.retain(|line| {
            ["Arrange", "Filter", "Input"].iter().any(|from| line.starts_with(from))
        });
        lines.extend(
            Usage::of(episode)
                .recent
                .and_then(|it| it.total().records)
                .map(|n| format!("holds {n}")),
        );
        lines.extend(
            samples(&facts()).pop().and_then(|(_, it)| it.records).map(|n| format!("sampled {n}")),
        );
        lines
    });
}

#[test]
fn the_channels_on_both_sides_of_a_scopes_edge_have_the_same_port() {
    let program = watched(|worker, _| {
        let mut inputs = worker.dataflow_named("crossed", |scope| {
            let ((a, few), (b, many)) = (scope.new_collection(), scope.new_collection());
            scope.region(|inner| {
                let (few, many) = (few.enter(inner), many.enter(inner));
                many.filter(|_| true).leave(scope).probe();
                few.filter(|_| true).leave(scope).probe();
            });
            [a, b]
        });
        for (input, count) in inputs.iter_mut().zip([3, 50]) {
            give(worker, input, (0..count).map(|n| (n, n)));
        }
        inputs
    });
    let expected = [
        "inside from 0: 3",
        "inside from 1: 50",
        "inside to 0: 50",
        "inside to 1: 3",
        "outside from 0: 50",
        "outside from 1: 3",
        "outside to 0: 3",
        "outside to 1: 50",
    ];
    program.comes_to(&expected, |_, episode| {
        let line = |Edge { channel, records, .. }| {
            let (way, port, other_end) = match channel.from_port {
                Some(port) => ("from", port, channel.to_address),
                None => ("to", channel.to_port?, channel.from_address),
            };
            let side = if other_end.split(',').count() > 2 { "inside" } else { "outside" };
            Some(format!("{side} {way} {port}: {}", records?))
        };
        channels(&observations_of(episode, Facts::USAGE)).into_iter().filter_map(line).collect()
    });
}

#[test]
fn a_join_reads_the_records_of_its_batches_through_scopes_and_imports() {
    let program = watched(|worker, _| {
        let (mut left, mut trace) = worker.dataflow_named("left", |scope| {
            let (input, pairs) = scope.new_collection();
            (input, pairs.arrange_by_key().trace)
        });
        give(worker, &mut left, (0..700).map(|n| (n, n)));
        let mut right = worker.dataflow_named("joined", |scope| {
            let ((input, pairs), left) = (scope.new_collection(), trace.import(scope));
            let right = pairs.arrange_by_key();
            scope
                .iterative::<u64, _, _>(|inner| {
                    left.enter(inner)
                        .join_core(right.enter(inner), |key, _, _| Some(*key))
                        .leave(scope)
                })
                .probe();
            input
        });
        give(worker, &mut right, (0..50).map(|n| (n, n)));
        (left, right, trace)
    });
    program.comes_to(&["750 50"], |_, episode| {
        let operators = Usage::of(episode).hydration.into_iter().flat_map(|span| span.operators);
        let joins = operators.map(|it| it.total).filter(|it| it.name.operator == "Join");
        joins.map(|join| format!("{} {}", join.records_in, join.records_out.unwrap())).collect()
    });
}

#[test]
fn a_cross_join_and_a_hot_key_amplify_and_a_join_by_key_does_not() {
    let program = watched(|worker, stop| {
        let mut join = |name: &str, key: fn(u64) -> u64| {
            worker.dataflow_named(name, |scope| {
                let ((a, left), (b, right)) = (scope.new_collection(), scope.new_collection());
                let keyed = move |(n, _): (u64, u64)| (key(n), n);
                left.map(keyed).join(right.map(keyed)).filter(|(_, (a, b))| a == b).probe();
                [a, b]
            })
        };
        let (mut cross, mut keyed) = (join("cross", |_| 0), join("keyed", |n| n));
        let [mut many, mut one] = join("hot", |_| 0);
        for input in cross.iter_mut().chain(&mut keyed) {
            give(worker, input, (0..250).map(|n| (n, 0)));
        }
        give(worker, &mut many, (0..12_000).map(|n| (n, 0)));
        give(worker, &mut one, None.into_iter());
        let mut round = 0;
        while !stop.is_set() {
            give(worker, &mut one, [(round, 0)].into_iter());
            give(worker, &mut many, None.into_iter());
            round += 1;
            std::thread::sleep(Duration::from_millis(200));
        }
        (cross, keyed)
    });
    let snapshot =
        program.comes_to(&["cross amplifying Join", "hot amplifying Join"], finding_lines);
    let words = findings_of(episode(&snapshot, "cross")).remove(0).explanation;
    assert!(
        words.contains("read 500 records and wrote 62,500 during hydration. Filter"),
        "{words}"
    );
    assert!(words.ends_with("it kept 250 of 62,500."), "{words}");
}

#[test]
fn a_join_whose_other_input_has_closed_still_counts_what_it_reads() {
    let program = watched(|worker, _| {
        let (mut facts, mut fixed) = worker.dataflow_named("closed", |scope| {
            let ((a, left), (b, right)) = (scope.new_collection(), scope.new_collection());
            left.join(right).probe();
            (a, b)
        });
        give(worker, &mut fixed, [(0, 0)].into_iter());
        // The join then lets go of the other's trace, whose batches differential no longer logs.
        drop(fixed);
        for round in 0..12 {
            give(worker, &mut facts, (0..12_000).filter(|_| round == 11).map(|n| (0, n)));
        }
        facts
    });
    program.comes_to(&["12000", "12000"], |_, episode| {
        let all = channels(&observations_of(episode, Facts::USAGE)).into_iter();
        let of_join = all.filter(|edge| {
            edge.channel.from_operator == "Join" || edge.channel.to_operator == "Join"
        });
        of_join.filter_map(|edge| edge.records.filter(|n| *n > 1)).map(|n| n.to_string()).collect()
    });
    program.comes_to(&[], finding_lines);
}

#[test]
fn a_loop_with_no_consolidate_diverges_and_one_that_takes_long_does_not() {
    let program = watched(|worker, _| {
        ["endless", "long"].map(|name| {
            let input = worker.dataflow_named(name, |scope| {
                let (input, numbers) = scope.new_collection::<u64, isize>();
                let result = numbers.iterate(|_, inner| match name {
                    "endless" => inner.map(|n| n / 2),
                    _ => inner.map(|n| (n + 1).min(10_000)).consolidate(),
                });
                result.probe();
                input
            });
            feed(input, false)
        })
    });
    let has_run_long = |snapshot: &Snapshot, episode: &Episode| {
        let is_long = Usage::of(episode).loops.iter().any(|progress| progress.round > 200);
        if is_long {
            [finding_lines(snapshot, episode), vec!["runs".into()]].concat()
        } else {
            vec![]
        }
    };
    let snapshot = program.comes_to(&["endless diverging Iterate", "runs", "runs"], has_run_long);
    assert!(findings_of(episode(&snapshot, "endless"))[0].advice.contains("consolidate"));
}

#[test]
fn work_on_one_key_is_skewed_after_hydration_until_it_stops_and_the_same_on_all_keys_is_not() {
    let is_over = Arc::new(AtomicBool::new(false));
    let theirs = is_over.clone();
    let program = watched(move |worker, stop| {
        let mut inputs = ["hot", "spread"].map(|name| {
            worker.dataflow_named(name, |scope| {
                let (input, pairs) = scope.new_collection();
                let logic = move |_: &u64, _: &[(&u64, isize)], out: &mut Vec<((), isize)>| {
                    std::thread::sleep(Duration::from_millis(if name == "hot" { 700 } else { 10 }));
                    out.push(((), 1));
                };
                pairs.reduce(logic).probe();
                input
            })
        });
        give(worker, &mut inputs[0], None.into_iter());
        give(worker, &mut inputs[1], (0..90).map(|key| (key, 0)));
        while !theirs.load(Relaxed) && !stop.is_set() {
            let round = *inputs[0].time();
            give(worker, &mut inputs[0], [(0, round)].into_iter());
            std::thread::sleep(Duration::from_millis(900));
        }
        inputs[0].advance_to(1 << 20);
        inputs[0].flush();
        inputs
    });
    let skewed = |_: &Snapshot, episode: &Episode| {
        let is_hydrated =
            episode.hydrated_at().map(|_| format!("{} hydrated", episode.export_id()));
        let kinds = findings_of(episode)
            .into_iter()
            .map(|it| format!("{} {}", episode.export_id(), it.kind.name()));
        kinds.chain(is_hydrated).collect()
    };
    program.comes_to(&["hot hydrated", "hot skewed", "spread hydrated"], skewed);
    is_over.store(true, Relaxed);
    program.comes_to(&["hot hydrated", "spread hydrated"], skewed);
}

#[test]
fn a_long_call_counts_while_it_lasts_also_for_a_second_timestamp_type() {
    let program = start_on(1, |hydralog, worker, stop| {
        hydralog.watch_all::<u32>(worker);
        hydralog.watch_all::<u64>(worker);
        let stop = stop.clone();
        let input = worker.dataflow_named("stuck", |scope| {
            let (input, numbers) = scope.new_collection();
            numbers.inspect(move |_| {
                while !stop.is_set() {
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
            input
        });
        feed(input, false)
    });
    // Timely 0.31 does not say which operator a worker is inside.
    let is_known = cfg!(all(feature = "timely", target_os = "linux"));
    program.comes_to(&[if is_known { "Inspect" } else { "uncounted" }], |_, episode| {
        let span = Usage::of(episode).recent.unwrap_or_default();
        let busy = span.named().filter(|it| it.total.busy_micros > 800_000);
        let uncounted = span.workers.iter().filter(|(_, micros)| *micros > 200_000);
        let uncounted = uncounted.map(|_| "uncounted".to_owned());
        busy.map(|it| it.total.name.operator.clone()).chain(uncounted).collect()
    });
}
