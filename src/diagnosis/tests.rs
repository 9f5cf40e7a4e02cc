//! Random graphs with one planted fault, which must be the one named.

use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::ledger::Cause;

const WINDOW: Duration = Duration::from_millis(500);
const OWN: Held = Held::Capability { is_own: true };
const OTHERS: Held = Held::Capability { is_own: false };

/// Sources, operators that read earlier nodes, and loops of consecutive operators.
struct World {
    kinds: Vec<Kind>,
    edges: Vec<(usize, usize)>,
    loops: Vec<std::ops::Range<usize>>,
}

impl World {
    fn new(random: &mut Rng) -> Self {
        let mut kinds: Vec<_> = (0..random.usize(1..4))
            .map(|_| [Kind::Input, Kind::Source, Kind::Import][random.usize(..3)])
            .collect();
        let (mut edges, mut loops) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..12) {
            let first = kinds.len();
            let nodes = first..first + if random.u8(..4) == 0 { random.usize(2..6) } else { 1 };
            for node in nodes.clone() {
                kinds.push(Kind::Operator);
                edges.extend((0..random.usize(1..3)).map(|_| (random.usize(..node), node)));
                edges.extend((node > first).then(|| (node - 1, node)));
            }
            if nodes.len() > 1 {
                edges.push((nodes.end - 1, first));
                loops.push(nodes);
            }
        }
        Self { kinds, edges, loops }
    }

    /// The hold of `node`, and of some of the nodes downstream that wait for it.
    fn holds(&self, random: &mut Rng, node: usize, held: Held, round: u64) -> Vec<Hold<usize>> {
        let loop_of = |node| self.loops.iter().find(|nodes| nodes.contains(&node));
        let mut reached = vec![node];
        while let Some(edge) =
            self.edges.iter().find(|(a, b)| reached.contains(a) && !reached.contains(b))
        {
            reached.push(edge.1);
        }
        let mut holds = vec![Hold {
            time: 0,
            rounds: Vec::from_iter(loop_of(node).map(|_| round)),
            node,
            held,
        }];
        for &other in &reached[1..] {
            let round = loop_of(other).map(|nodes| {
                if nodes.contains(&node) { round + u64::from(other < node) } else { 0 }
            });
            let held = [OWN, OTHERS, Held::Message { records: 1 }][random.usize(..3)];
            let hold =
                Hold { time: random.usize(..2), rounds: Vec::from_iter(round), node: other, held };
            holds.extend(random.bool().then_some(hold));
        }
        holds
    }
}

/// The verdicts of the last of several looks.
fn verdicts(
    graph: &Graph,
    looks: Vec<Vec<Hold<usize>>>,
    activity: &[Activity],
) -> Vec<(Cause, usize)> {
    let mut analysis = Analysis::default();
    let look = |holds| analysis.look(graph, holds, usize::le, activity, WINDOW);
    let last = looks.into_iter().map(look).collect::<Vec<_>>().pop().unwrap();
    last.iter().map(|verdict| (verdict.cause, verdict.hold.node)).collect()
}

#[test]
fn the_one_planted_fault_is_the_one_named_and_only_on_its_worker() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let world = World::new(random);
        let graph = Graph::new(world.kinds.clone(), world.edges.iter().copied()).unwrap();
        let node = random.usize(..world.kinds.len());
        let is_in_loop = world.loops.iter().any(|nodes| nodes.contains(&node));
        let cause = match world.kinds[node] {
            Kind::Input | Kind::Source => Cause::Input,
            Kind::Import => Cause::Dependency,
            _ if is_in_loop && random.bool() => Cause::Iterating,
            _ => [Cause::Capability, Cause::Computing][random.usize(..2)],
        };
        // Later input keeps waking every operator, the faulty one too.
        let woken = Activity {
            steps: 50,
            busy: Duration::from_micros(500),
            had_input: true,
            ..Activity::default()
        };
        let mut activity = vec![
            if random.bool() || cause == Cause::Iterating {
                woken
            } else {
                Activity::default()
            };
            world.kinds.len()
        ];
        let others = activity.clone();
        if cause == Cause::Computing {
            activity[node] = Activity { steps: 5, busy: WINDOW / 2, ..activity[node] };
        }
        let rounds = [3, if cause == Cause::Iterating { 9 } else { 3 }];
        let mut looks =
            |held| Vec::from(rounds.map(|round| world.holds(random, node, held, round)));
        assert_eq!(verdicts(&graph, looks(OWN), &activity), [(cause, node)], "seed {seed}");
        let elsewhere = Vec::from_iter((cause == Cause::Iterating).then_some((cause, node)));
        assert_eq!(verdicts(&graph, looks(OTHERS), &others), elsewhere, "seed {seed}");
        seen.insert(cause);
    }
    assert_eq!(seen.len(), 5);
}

#[test]
fn an_idle_holder_is_not_blamed_at_first_sight_or_while_its_time_moves() {
    let graph = Graph::new(vec![Kind::Input, Kind::Operator], [(0, 1)]).unwrap();
    let at = |time| vec![Hold { time, rounds: vec![], node: 1, held: OWN }];
    for looks in [vec![at(0)], vec![at(0), at(1)]] {
        assert_eq!(verdicts(&graph, looks, &[Activity::default(); 2]), []);
    }
}

#[test]
fn a_capability_that_a_stalled_input_has_passed_is_a_second_fault() {
    let graph = Graph::new(vec![Kind::Input, Kind::Operator], [(0, 1)]).unwrap();
    let holds = [(1, 0), (0, 1)].map(|(time, node)| Hold { time, rounds: vec![], node, held: OWN });
    assert_eq!(
        verdicts(&graph, vec![holds.into(); 2], &[Activity::default(); 2]),
        [(Cause::Input, 0), (Cause::Capability, 1)]
    );
}

#[test]
fn a_node_that_the_graph_lacks_is_an_error_in_an_edge_and_is_ignored_elsewhere() {
    let error = Graph::new(vec![Kind::Input], [(0, 1)]).unwrap_err().to_string();
    assert_eq!(error, "an edge names node 1, but the graph has only 1 nodes, numbered from 0");
    let graph = Graph::new(vec![Kind::Input], []).unwrap();
    let holds = [0, 7].map(|node| Hold { time: 0, rounds: vec![], node, held: OWN });
    assert_eq!(verdicts(&graph, vec![holds.into(); 2], &[]), [(Cause::Input, 0)]);
    assert_eq!(
        (graph.loop_of(7), graph.is_source(7), graph.leading_to(&[7])),
        (vec![], false, vec![false])
    );
}

#[test]
fn an_idle_operator_whose_thread_loses_its_core_once_is_not_taken_to_be_at_work() {
    let graph = Graph::new(vec![Kind::Input, Kind::Operator], [(0, 1)]).unwrap();
    let hold = Hold { time: 3, rounds: vec![], node: 1, held: Held::Capability { is_own: true } };
    let mut analysis = Analysis::default();
    let causes = [1, 1, 80, 1, 80, 80].map(|millis| {
        let busy = Duration::from_millis(millis);
        let activity = [
            Activity::default(),
            Activity { steps: 50, busy, had_input: true, ..Activity::default() },
        ];
        let verdicts = analysis.look(
            &graph,
            vec![hold.clone()],
            u64::le,
            &activity,
            Duration::from_millis(500),
        );
        verdicts.first().map(|verdict| verdict.cause)
    });
    let (idle, working) = (Some(Cause::Capability), Some(Cause::Computing));
    assert_eq!(causes, [None, idle, idle, idle, idle, working]);
}

/// An input, and a loop of a head, an inner loop of two nodes, the way out of that, and a tail.
fn nested_loops() -> Graph {
    let kinds =
        [Kind::Input, Kind::Operator, Kind::Operator, Kind::Operator, Kind::Port, Kind::Operator];
    let edges = [(0, 1), (1, 2), (2, 3), (3, 2), (3, 4), (4, 5), (5, 1)];
    let mut graph = Graph::new(kinds.into(), edges).unwrap();
    for (node, passage) in
        [(1, Passage::Advance(1)), (2, Passage::Advance(2)), (4, Passage::Leave(1))]
    {
        graph.set_passage(node, passage);
    }
    graph
}

#[test]
fn what_waits_for_an_inner_loop_is_not_blamed_though_its_round_looks_earlier() {
    let hold = |node, rounds: &[u64], held| Hold { time: 0, rounds: rounds.into(), node, held };
    let unread = Held::Message { records: 1 };
    let holds = vec![
        hold(3, &[2, 5], OWN),
        hold(2, &[2, 5], unread),
        hold(5, &[2], OWN),
        hold(1, &[2], unread),
        hold(3, &[3, 0], OWN),
    ];
    assert_eq!(verdicts(&nested_loops(), vec![holds; 4], &[]), [(Cause::Capability, 3)]);
}

#[test]
fn a_loop_whose_round_takes_a_few_looks_is_running_all_the_while() {
    let (graph, mut analysis) = (nested_loops(), Analysis::default());
    let activity = [Activity { steps: 1, had_input: true, ..Activity::default() }; 6];
    let found = [1, 2, 2, 2, 3, 3, 3, 3].map(|round| {
        let holds = vec![Hold { time: 0, rounds: vec![7, round], node: 3, held: OWN }];
        let verdicts = analysis.look(&graph, holds, u64::le, &activity, WINDOW);
        verdicts.first().map(|verdict| (verdict.cause, verdict.loop_depth))
    });
    assert_eq!(found[1..7], [Some((Cause::Iterating, Some(2))); 6]);
    assert_eq!(found[7], Some((Cause::Capability, None)));
}

#[test]
fn input_that_is_being_read_is_not_unread() {
    let graph = Graph::new(vec![Kind::Input, Kind::Operator], [(0, 1)]).unwrap();
    let at =
        |records| vec![Hold { time: 0, rounds: vec![], node: 1, held: Held::Message { records } }];
    assert_eq!(verdicts(&graph, [9, 8, 7, 6].map(at).into(), &[]), []);
    assert_eq!(verdicts(&graph, [9, 8, 8, 9].map(at).into(), &[]), [(Cause::Unread, 1)]);
}

#[test]
fn a_source_that_takes_a_core_to_poll_is_at_work_only_if_it_sends() {
    let graph = Graph::new(vec![Kind::Source], []).unwrap();
    let holds = vec![Hold { time: 0, rounds: vec![], node: 0, held: OWN }];
    for (has_sent, cause) in [(false, Cause::Input), (true, Cause::Computing)] {
        let polling =
            Activity { steps: 100_000, busy: WINDOW / 2, has_sent, ..Activity::default() };
        assert_eq!(verdicts(&graph, vec![holds.clone(); 2], &[polling]), [(cause, 0)]);
    }
}
