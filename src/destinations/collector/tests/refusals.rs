//! What a reporter does when a request or an event is not taken.

use std::sync::Arc;
use std::time::Duration;

use super::super::conversation::{Conversation, Failure};
use super::start;
use crate::events::protocol::{self, Reply};
use crate::ledger::{
    Blocker, Cause, Details, EpisodeKey, Event, Input, Ledger, Observation, Observed, OperatorCost,
    Origin, Receipt, Stage,
};

fn install(id: &str, dataflow: u64, detail_bytes: usize) -> Input {
    let details = [("a".into(), "a".repeat(detail_bytes).into())].into_iter().collect();
    let event = Event::new(id, dataflow, 0, Stage::Installed, start());
    Input::Event(Event { details: Some(Details::new(&details)), workers: Some(1), ..event })
}

fn reporter(inputs: impl IntoIterator<Item = Input>) -> Conversation {
    let mut conversation = Conversation::new(1000);
    conversation.outbox.attach(&Arc::default(), 0, 1);
    conversation.outbox.take(&Vec::from_iter(inputs));
    conversation
}

/// Talks through a proxy for at most 200 requests. Gives the ledger.
fn talk(conversation: &mut Conversation, proxy: impl Fn(&str) -> Option<Failure>) -> Ledger {
    let mut ledger = Ledger::new();
    for _ in 0..200 {
        let request = conversation.request(start());
        if let Some(failure) = proxy(&request.body()) {
            conversation.failed(&request, failure);
            continue;
        }
        let mut receipt = Receipt::default();
        protocol::read(&request.body())
            .unwrap()
            .iter()
            .for_each(|i| receipt += ledger.apply(start(), i));
        conversation.succeeded(&request, &Reply::new(receipt, ledger.settings(), "default"));
    }
    ledger
}

fn limit(bytes: usize) -> impl Fn(&str) -> Option<Failure> {
    let refusal = || Failure { message: "413".into(), is_too_large: true, ..Failure::default() };
    move |body| (body.len() > bytes).then(refusal)
}

#[test]
fn requests_shrink_until_a_proxy_takes_them() {
    let hangs_up = |body: &str| (body.len() > 8000).then(Failure::default);
    for proxy in [&limit(8000) as &dyn Fn(&str) -> _, &hangs_up] {
        let mut conversation = reporter((0..200).map(|n| install(&format!("u{n}"), n, 100)));
        let ledger = talk(&mut conversation, proxy);
        assert_eq!(ledger.snapshot().statuses().count(), 200);
        assert!(conversation.is_delivered() && conversation.complaint().is_none());
    }
}

#[test]
fn an_event_that_no_request_can_carry_is_given_up_and_the_rest_go_on() {
    let mut conversation =
        reporter([install("u1", 1, 1), install("u2", 2, 9000), install("u3", 3, 1)]);
    let ledger = talk(&mut conversation, limit(8000));
    assert_eq!(Vec::from_iter(ledger.snapshot().episodes().map(|e| e.dataflow_id())), [1, 3]);
    assert!(conversation.is_delivered());
    assert_eq!(conversation.complaint().unwrap(), "the collector refused 1 events: 413");
}

#[test]
fn heartbeats_that_get_through_do_not_hasten_events_that_do_not() {
    let refuses_events = |body: &str| body.contains("export_id").then(Failure::default);
    let mut conversation = reporter([install("u1", 1, 1)]);
    let (known, mut pauses) = (Reply::new(Receipt::default(), &Default::default(), ""), Vec::new());
    for _ in 0..20 {
        let request = conversation.request(start());
        match refuses_events(&request.body()) {
            Some(failure) => pauses.push(conversation.failed(&request, failure)),
            None => conversation.succeeded(&request, &known),
        }
    }
    assert_eq!(pauses.last(), Some(&Duration::from_secs(1)));
}

#[test]
fn what_was_refused_shed_or_cut_is_never_passed_over_in_silence() {
    let dropped = |n| Input::Event(Event::new("u1", n, 0, Stage::Dropped, start()));
    let cases = [
        (vec![install(&"u".repeat(300), 1, 1)], "the collector refused 1 events"),
        (vec![install("u1", 1, 2000), dropped(1)], "1 ended episodes were shed"),
        (vec![install("", 1, 1)], "its export id is empty"),
        (vec![install("u1", 1, 100_000)], "lost part of its details"),
    ];
    for (inputs, expected) in cases {
        let mut conversation = reporter(inputs);
        talk(&mut conversation, |_| None);
        let complaint = conversation.complaint().unwrap_or_default();
        assert!(conversation.is_delivered() && complaint.contains(expected), "{complaint}");
    }
}

fn observe(id: &str, dataflow_id: u64, operators: usize) -> Input {
    let cost = |n| OperatorCost { operator: format!("{n:90}"), ..Default::default() };
    let operators = Some((0..operators).map(cost).collect());
    let observation = Observation { operators, ..Default::default() };
    let (key, origin) = (EpisodeKey::new(&Arc::default(), id, dataflow_id), Origin::Sender);
    let observed = Observed { key, worker_id: 0, at: start(), observation, origin };
    Input::Observe(Box::new(observed))
}

#[test]
fn observations_go_once_to_each_start_of_the_collector() {
    let (mut conversation, ledger) =
        (reporter([install("u1", 1, 1), observe("u1", 1, 1)]), Ledger::new());
    let mut bodies = |instance| {
        let turn = |_| {
            let request = conversation.request(start());
            let reply = Reply::new(Receipt::default(), ledger.settings(), "default");
            conversation.succeeded(&request, &Reply { instance, ..reply });
            request.body()
        };
        (String::from_iter((0..5).map(turn)), conversation.is_delivered())
    };
    for (instance, observations) in [(1, 1), (1, 0), (2, 1)] {
        let (sent, is_delivered) = bodies(instance);
        assert!(is_delivered);
        assert_eq!(sent.matches("observation").count(), observations, "{sent}");
    }
}

#[test]
fn an_observation_that_no_request_can_carry_costs_no_event() {
    let mut conversation =
        reporter([install("u1", 1, 1), observe("u1", 1, 64), install("u2", 2, 1)]);
    let ledger = talk(&mut conversation, limit(8000));
    assert_eq!(ledger.snapshot().statuses().count(), 2);
    assert!(conversation.is_delivered() && conversation.complaint().is_none());
}

#[test]
fn an_observation_that_comes_after_its_episode_has_left_is_sent() {
    let mut conversation = reporter([observe("u1", 1, 1)]);
    assert!(conversation.request(start()).body().contains("observation"));
}

#[test]
fn the_largest_observation_goes_whole_in_two_lines() {
    let Input::Observe(mut observed) = observe("u1", 1, 64) else { unreachable!() };
    let text = || Some("x".repeat(160));
    for cost in observed.observation.operators.iter_mut().flatten() {
        (cost.address, cost.location, cost.context) = (text(), text(), text());
    }
    let stack = Some(vec!["x".repeat(160); 8].join("\n"));
    let blocker =
        Blocker { stack, location: text(), context: text(), ..Blocker::new(Cause::Unread) };
    observed.observation.blockers = Some(vec![blocker; 16]);
    let body = reporter([install("u1", 1, 1), Input::Observe(observed)]).request(start()).body();
    assert_eq!(["\"operators\"", "\"blockers\""].map(|fact| body.matches(fact).count()), [1, 1]);
}
