//! A fact reaches the data directory as its kind demands.

use super::*;
use crate::Hydralog;
use crate::ledger::{Facts, Observation, Sample};

fn reading(count: u64) -> Observation {
    let mut observation =
        Observation { channel_records: Some([count].into()), ..Default::default() };
    let sample = Sample { records: Some(count), ..Default::default() };
    observation.samples.add(Timestamp::from_micros(count as i64), sample);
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
        String::from_utf8_lossy(&bytes).matches("samples").count()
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
    assert_eq!(
        (last.channel_records.as_deref(), last.samples.points().len()),
        (Some(&[20][..]), 20)
    );
    let in_file = DiagnosisColumn::Usage.encode(episode).unwrap();
    assert_eq!(DiagnosisColumn::decode(&in_file).unwrap(), [(Some(0), last)]);
}
