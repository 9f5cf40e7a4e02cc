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

#[test]
fn only_the_largest_holders_activity_is_among_the_observations_and_all_is_recovered() {
    let folder = tempfile::tempdir().unwrap();
    let hydralog = Hydralog::builder().data_dir(folder.path()).start().unwrap();
    let _exports =
        [("u1", "Small", "[]"), ("u2", "Large", r#"[{"resident": 9}]"#)].map(|(id, name, held)| {
            let activity = format!(r#"{{"by_operator": [{{"operator": "{name}", "bytes": 5}}]}}"#);
            let facts = format!(r#"{{"activity": {activity}, "processes": {held}}}"#);
            let mut export = hydralog.recorder(0, 1).install(id, 0);
            export.observe(serde_json::from_str(&facts).unwrap());
            export
        });
    hydralog.flush().unwrap();
    let (journal, deadline) = (hydralog.journal().unwrap(), std::time::Duration::from_secs(60));
    let deadline = std::time::Instant::now() + deadline;
    hydralog.ask(move |thread| journal.store_observations(&thread.ledger, deadline)).unwrap();

    let names = ["observations", "usage"].map(|file| {
        let bytes = std::fs::read(folder.path().join(file)).unwrap();
        ["Small", "Large"].map(|name| String::from_utf8_lossy(&bytes).contains(name))
    });
    assert_eq!(names, [[false, true], [true, true]]);
    let recovered = recover(folder.path()).unwrap().ledger.snapshot();
    let facts = recovered.episodes().flat_map(|episode| episode.observations(Facts::ACTIVITY));
    assert_eq!(facts.filter(|(_, facts)| facts.activity.is_some()).count(), 2);
}
