//! How observations merge, and what each kind of fact keeps.

use super::*;

fn reads(id: &str, dataflow_id: Option<u64>) -> Observation {
    let depends_on = vec![Dependency { dataflow_id, ..Dependency::on(id) }];
    Observation { depends_on, ..Default::default() }
}

#[test]
fn a_dependency_is_listed_once_whichever_store_merges_it() {
    let said =
        [reads("u1", None), reads("u2", Some(2)), reads("u1", Some(7)), reads("u2", Some(9))];
    let (mut pending, mut diagnosis) = (Observation::default(), Diagnosis::default());
    for (worker, observation) in (0..).zip(said) {
        pending.merge(observation.clone());
        diagnosis.update(worker % 2, at(0), observation);
    }
    let expected = [reads("u1", Some(7)).depends_on, reads("u2", Some(2)).depends_on].concat();
    assert_eq!(pending.depends_on, expected);
    assert_eq!(diagnosis.depends_on(), expected);
}

#[test]
fn a_fact_that_is_left_out_stays_and_only_a_change_is_sent_on() {
    let mut diagnosis = Diagnosis::default();
    let sizes =
        |peak_records, peak_memory| Observation { peak_records, peak_memory, ..Default::default() };
    diagnosis.update(0, at(0), sizes(Some(5), Some(900)));
    assert_eq!(diagnosis.take_changes(Facts::ALL), [(0, sizes(Some(5), Some(900)))]);
    diagnosis.update(0, at(1), sizes(Some(5), Some(800)));
    assert_eq!(diagnosis.take_changes(Facts::ALL), []);
    diagnosis.update(0, at(2), sizes(Some(3), None));
    assert_eq!(diagnosis.take_changes(Facts::ALL), [(0, sizes(Some(3), None))]);
    assert_eq!(
        Vec::from_iter(diagnosis.observations(Facts::ALL)),
        [(0, sizes(Some(3), Some(900)))]
    );
}

#[test]
fn a_series_keeps_every_peak_in_bounded_memory_and_a_resend_changes_nothing() {
    for seed in 0..4 {
        let (mut random, mut readings) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (mut whole, mut now) = (Observation::default(), 0);
        for _ in 0..1500 {
            now += random.i64(1..3 * SECOND);
            readings.push((at(now), random.u64(..1 << 40)));
            whole.samples.add(at(now), holding(readings[readings.len() - 1].1));
        }
        let points = whole.samples.points().to_vec();
        assert_eq!(points.len(), 240);
        let mut covered = 0;
        for point in &points {
            let within = readings.iter().filter(|(at, _)| (point.from..=point.until).contains(at));
            covered += within.clone().count();
            assert_eq!(
                within.map(|(_, reading)| *reading).max(),
                point.peak.records,
                "seed {seed}"
            );
        }
        assert_eq!(covered, readings.len());
        // No point covers more than a tenth of its age.
        let is_fine = |point: &Point<Sample>| {
            10 * point.until.micros_since(point.from) <= now - point.from.micros()
        };
        assert!(points.iter().all(is_fine), "seed {seed}");
        assert_eq!(whole.merge(whole.clone()), Facts::NONE);
    }
}

fn holding(records: u64) -> Sample {
    Sample { records: Some(records), ..Default::default() }
}

#[test]
fn only_new_samples_are_sent_on_and_a_resend_of_all_keeps_the_readers_detail() {
    let (mut sender, mut reader) = (Diagnosis::default(), Diagnosis::default());
    let points = |diagnosis: &Diagnosis| {
        diagnosis.observations(Facts::SAMPLES).next().unwrap().1.samples.points().len()
    };
    for second in 0..3000 {
        let mut observation = Observation::default();
        observation.samples.add(at(second * SECOND), holding(second as u64));
        sender.update(0, at(0), observation);
        if second % 7 == 0 {
            let (_, change) = sender.take_changes(Facts::ALL).remove(0);
            assert!(change.samples.points().len() <= 7);
            reader.update(0, at(0), change);
        }
    }
    sender.set_changed(Facts::ALL);
    let (_, all) = sender.take_changes(Facts::ALL).remove(0);
    assert_eq!(all.samples.points().len(), 240);
    reader.update(0, at(0), all);
    assert!(points(&reader) > 200, "{}", points(&reader));
}

#[test]
fn the_operators_that_matter_by_any_measure_are_kept_and_the_parts_add_up() {
    let operator = |id: u64| OperatorActivity {
        operator_id: Some(id),
        busy_micros: if id < 90 { 1000 + id } else { 0 },
        bytes: Some(if id == 95 { 1 << 30 } else { 10 }),
        ..Default::default()
    };
    let all = Vec::from_iter((0..100).map(operator));
    let activity = Activity { operators: all.clone(), ..Default::default() };
    let mut observation = Observation { activity: Some(activity), ..Default::default() };
    observation.bound();
    let kept = observation.activity.clone().unwrap().operators;
    assert_eq!(OperatorActivity::sum(&kept), OperatorActivity::sum(&all));
    let ids = [0, 15, 16].map(|at| kept[at].operator_id);
    assert_eq!((kept.len(), ids), (17, [Some(89), Some(95), None]));
    observation.bound();
    assert_eq!(observation.activity.unwrap().operators, kept);
}
