//! A fact that only its declaration names reaches the data directory as its kind demands.

use super::*;
use crate::Hydralog;
use crate::ledger::{Facts, Observation};

fn reading(count: u64) -> Observation {
    let mut observation = Observation { trial_latest: Some(count), ..Default::default() };
    observation.trial_series.add(Timestamp::from_micros(count as i64), count);
    observation
}

#[test]
fn changing_facts_are_journalled_only_at_the_end_and_reach_historys_files() {
    let folder = tempfile::tempdir().unwrap();
    let hydralog = Hydralog::builder().data_dir(folder.path()).start().unwrap();
    let journalled = || {
        hydralog.flush().unwrap();
        let journals = image_of(folder.path()).into_iter();
        let bytes: Vec<u8> =
            journals.filter(|(path, _)| is_journal(path)).flat_map(|(_, bytes)| bytes).collect();
        String::from_utf8_lossy(&bytes).matches("trial_latest").count()
    };
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    export.hydrated();
    for count in 1..=20 {
        export.observe(reading(count));
        assert_eq!(journalled(), 0);
    }
    drop(export);
    assert_eq!(journalled(), 1);

    let recovered = recover(folder.path()).unwrap().ledger.snapshot();
    let episode = recovered.episodes().next().unwrap();
    let (_, last) = episode.observations(Facts::ALL).next().unwrap();
    assert_eq!((last.trial_latest, last.trial_series.points().len()), (Some(20), 20));
    let in_file = DiagnosisColumn::Profile.encode(episode).unwrap();
    assert_eq!(DiagnosisColumn::decode(&in_file).unwrap(), [(Some(0), last)]);
}
