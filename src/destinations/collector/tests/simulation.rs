//! Processes pause, die, exit, restart, resend and are cut off, and the collector restarts.
//!
//! `HYDRALOG_SEEDS=FROM..TO` chooses the seeds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::super::conversation::{Conversation, Failure};
use super::collector::Collector;
use super::host::Host;
use super::{TIMEOUT, start};
use crate::insight::gate::Judge;
use crate::insight::records::Records;
use crate::ledger::{EndedBy, Event, Health, Input, RunId, Stage, Timestamp};

struct World {
    random: Rng,
    now: Timestamp,
    collector: Collector,
    /// Set while the collector is down.
    down_until: Option<Timestamp>,
    hosts: Vec<Host>,
    /// Requests that will arrive, or arrive again, long after their senders have moved on.
    in_the_network: Vec<(String, Truth)>,
    has_faults: bool,
    /// By host and process, the truth as of the latest request to have arrived.
    truths: BTreeMap<(usize, usize), Truth>,
    requests: u64,
    /// When the collector last started. A gate passes only on what it has heard since.
    started_at: Timestamp,
    /// How often the gate has passed.
    passes: u64,
}

/// How a process was when it made a request.
#[derive(Clone, Copy)]
struct Truth {
    sender: (usize, usize),
    request: u64,
    is_well: bool,
}

impl World {
    /// Up to four timeouts from now.
    fn later(&mut self) -> Timestamp {
        self.now.plus(TIMEOUT.mul_f32(4.0 * self.random.f32()))
    }

    fn fault(&mut self) {
        let (later, host) = (self.later(), self.hosts.len() - 1);
        let index = self.random.usize(..self.hosts[host].processes.len());
        let process = &mut self.hosts[host].processes[index];
        match self.random.u8(..100) {
            0..3 => process.paused_until = later,
            3..7 => process.cut_off_until = later,
            7 => process.is_dead |= self.random.bool(),
            8 if self.random.bool() && !process.is_dead => self.hosts[host].exit(index, self.now),
            9 => self.down_until = Some(later),
            10 => self.restart_host(),
            11..25 if !self.in_the_network.is_empty() && self.down_until.is_none() => {
                let which = self.random.usize(..self.in_the_network.len());
                let (body, truth) = self.in_the_network.swap_remove(which);
                self.collector.post(self.now, &body);
                self.note_arrival(truth);
            }
            _ => {}
        }
    }

    /// The old run's processes die, or exit, or go on beside the new run's.
    fn restart_host(&mut self) {
        let (fate, old) = (self.random.u8(..3), self.hosts.last_mut().unwrap());
        for index in 0..old.processes.len() {
            match fate {
                0 => old.processes[index].is_dead = true,
                1 if !old.processes[index].is_dead => old.exit(index, self.now),
                _ => {}
            }
        }
        self.hosts.push(Host::start(self.hosts.len() as u64, self.now, &mut self.random));
    }

    fn step(&mut self) {
        self.now = self.now.plus(Duration::from_millis(self.random.u64(20..200)));
        if self.has_faults {
            self.fault();
            crate::ledger::tests::check_indexes(&self.collector.ledger);
        }
        if self.down_until.take_if(|until| *until <= self.now).is_some() {
            self.collector.start(self.now);
            self.started_at = self.now;
        } else if self.down_until.is_none() {
            self.collector.apply(self.now, &[]);
        }
        for host in 0..self.hosts.len() {
            for index in 0..self.hosts[host].processes.len() {
                let process = &self.hosts[host].processes[index];
                if !process.is_dead && process.paused_until <= self.now {
                    let most = if self.has_faults { 1 } else { 100 };
                    self.hosts[host].work(index, self.now, || self.random.usize(..=most));
                    (0..self.random.u8(1..6)).for_each(|_| self.speak(host, index));
                }
            }
        }
    }

    fn note_arrival(&mut self, truth: Truth) {
        let known = self.truths.entry(truth.sender).or_insert(truth);
        if known.request < truth.request {
            *known = truth;
        }
        self.check_gate();
    }

    /// Never ready while broken: if the gate passes, each process was well when it last spoke.
    fn check_gate(&mut self) {
        let (snapshot, mut gate) = (self.collector.ledger.snapshot(), Judge::default());
        gate.began = Some(self.started_at);
        let look = gate.criteria.look(&Records::new(&snapshot, None), &[]);
        if gate.judge(look).missing.is_empty() {
            self.passes += 1;
            let host = snapshot.newest_run("r").unwrap().id().run as usize;
            for process in 0..self.hosts[host].processes.len() {
                assert!(
                    self.truths[&(host, process)].is_well,
                    "ready while process {process} is not"
                );
            }
        }
    }

    /// One turn of a reporter's loop.
    fn speak(&mut self, host: usize, index: usize) {
        self.requests += 1;
        let is_well = self.hosts[host].is_well(index);
        let truth = Truth { sender: (host, index), request: self.requests, is_well };
        let (now, process) = (self.now, &mut self.hosts[host].processes[index]);
        let conversation = &mut process.conversation;
        let has_news = !conversation.is_idle() && conversation.failure.is_none();
        process.is_dead |= process.has_exited && conversation.is_idle();
        if process.is_dead || !has_news && now < process.next_request {
            return;
        }
        let request = conversation.request(now);
        let (body, luck) =
            (request.body(), if self.has_faults { self.random.u8(..20) } else { 19 });
        let is_reachable = process.cut_off_until <= now && self.down_until.is_none();
        let reply = (is_reachable && luck > 1).then(|| self.collector.post(now, &body));
        self.in_the_network.extend([0, 2, 4].contains(&luck).then_some((body, truth)));
        let has_arrived = reply.is_some();
        let pause = match reply.filter(|_| luck > 3) {
            Some(reply) => {
                conversation.succeeded(&request, &reply);
                conversation.heartbeat
            }
            None => conversation.failed(&request, Failure::default()),
        };
        process.next_request = now.plus(pause);
        if has_arrived {
            self.note_arrival(truth);
        }
    }

    /// Runs without faults until everything has arrived, and every timeout has passed.
    fn settle(&mut self) {
        self.has_faults = false;
        let mut quiet_since = self.now.plus(4 * TIMEOUT);
        for _ in 0..2000 {
            self.step();
            let mut processes = self.hosts.iter().flat_map(|host| &host.processes);
            if processes.any(|process| !process.is_dead && !process.conversation.is_idle()) {
                quiet_since = quiet_since.max(self.now);
            } else if quiet_since.plus(3 * TIMEOUT) < self.now {
                return;
            }
        }
        panic!("a reporter never finishes");
    }

    /// What the collector says in the end is what is so.
    fn check_outcome(&mut self) {
        let (host, snapshot) = (self.hosts.last().unwrap(), self.collector.ledger.snapshot());
        let run = snapshot.runs().find(|run| *run.id() == *host.run);
        if host.processes.iter().all(|process| !process.is_dead) {
            assert!(run.is_some_and(|run| run.is_live()), "a healthy run is {run:?}");
            let (mut statuses, current) = (self.collector.statuses(), host.lasting_exports(true));
            if host.processes.iter().any(|process| process.conversation.complaint().is_some()) {
                // An episode that is never dropped stays, if its successor was shed.
                let all = host.lasting_exports(false);
                statuses.retain(|key, _| current.contains(key) || !all.contains(key));
            }
            assert_eq!(Vec::from_iter(statuses.keys()), Vec::from_iter(&current));
            assert!(statuses.values().all(|health| *health != Health::Degraded));
        } else if let Some(run) = run.filter(|_| host.processes.iter().all(|p| p.has_exited)) {
            assert_ne!(run.ended_by(), Some(EndedBy::Successor));
            assert!(!run.is_live());
        }
        #[cfg(feature = "sql")]
        self.collector.compare_twin();
    }
}

/// Says how many episodes came back from the past, and how often the gate passed.
fn simulate(seed: u64, mut collector: Collector) -> [u64; 2] {
    struct NameSeed(u64);
    impl Drop for NameSeed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("HYDRALOG_SEEDS={}..{} repeats this", self.0, self.0 + 1);
            }
        }
    }
    let (_name, mut random, now) = (NameSeed(seed), Rng::with_seed(seed), start());
    collector.start(now);
    let (hosts, in_the_network) = (vec![Host::start(0, now, &mut random)], Vec::new());
    let mut world = World {
        random,
        now,
        collector,
        down_until: None,
        hosts,
        in_the_network,
        has_faults: true,
        truths: BTreeMap::new(),
        requests: 0,
        started_at: now,
        passes: 0,
    };
    (0..120).for_each(|_| world.step());
    world.settle();
    world.check_outcome();
    [world.collector.returns, world.passes]
}

#[test]
fn history_has_every_acknowledged_row_once_and_the_gate_never_passes_a_broken_run() {
    let seeds = std::env::var("HYDRALOG_SEEDS").unwrap_or("0..100".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds = from.parse().unwrap()..to.parse().unwrap();
    let counts = Vec::from_iter(seeds.map(|seed| simulate(seed, Collector::default())));
    let [returns, passes] =
        [0, 1].map(|which| counts.iter().map(|counts| counts[which]).sum::<u64>());
    assert!(passes > 0, "the gate never passed, so little was tested");
    assert!(returns > 0, "no episode ever came back, so little was tested");
}

#[test]
fn an_episode_shed_before_a_slow_worker_installed_it_leaves_no_ghost() {
    let (now, mut collector) = (start(), Collector::default());
    let (run, mut conversation) = (Arc::new(RunId::new("r", 0)), Conversation::new(0));
    collector.start(now);
    (0..2).for_each(|worker| conversation.outbox.attach(&run, worker, 2));
    for (worker, stages) in [
        (0, &[Stage::Installed, Stage::Dropped][..]),
        (1, &[Stage::Installed]),
        (1, &[Stage::Dropped]),
    ] {
        let event = |stage: &Stage| Event {
            run: run.clone(),
            workers: Some(2),
            ..Event::new("u1", 4, worker, *stage, now)
        };
        conversation.outbox.take(&Vec::from_iter(stages.iter().map(event).map(Input::Event)));
        while !conversation.is_idle() {
            let request = conversation.request(now);
            conversation.succeeded(&request, &collector.post(now, &request.body()));
        }
        let expected = (worker == 1 && stages[0] == Stage::Installed).then_some(Health::Degraded);
        assert_eq!(Vec::from_iter(collector.statuses().into_values()), Vec::from_iter(expected));
    }
}

#[cfg(feature = "sql")]
#[test]
fn a_data_directory_comes_through_the_same_with_the_same_history() {
    for seed in 0..6 {
        let mut collector = Collector::default();
        collector.twin = Some(crate::history::tests::Twin::new(seed));
        simulate(seed, collector);
    }
}
