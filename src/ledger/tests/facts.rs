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
            whole.trial_series.add(at(now), readings[readings.len() - 1].1);
        }
        let points = whole.trial_series.points().to_vec();
        assert_eq!(points.len(), 240);
        let mut covered = 0;
        for point in &points {
            let within = readings.iter().filter(|(at, _)| (point.from..=point.until).contains(at));
            covered += within.clone().count();
            assert_eq!(within.map(|(_, reading)| *reading).max(), Some(point.peak), "seed {seed}");
        }
        assert_eq!(covered, readings.len());
        // No point covers more than a tenth of its age.
        let is_fine = |point: &Point<u64>| {
            10 * point.until.micros_since(point.from) <= now - point.from.micros()
        };
        assert!(points.iter().all(is_fine), "seed {seed}");
        assert_eq!(whole.merge(whole.clone()), Facts::NONE);
    }
}
