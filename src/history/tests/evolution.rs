//! What version 2 can gain without becoming version 3: columns, fields, inputs, and size.

use std::io::Write;

use arrow::array::{ArrayRef, RecordBatch};
use minicbor::{Decode, Encode};

use super::*;
use crate::history::checkpoint;
use crate::history::format::frames::{self, Frames};
use crate::history::format::v2;
use crate::ledger::Details;

#[test]
fn a_file_with_other_columns_in_another_order_is_read_and_merged_by_name() {
    let (folder, mut driver) = after_episodes(3);
    let expected = contents(folder.path()).join("\n").replace("Text(\"user\")", "Null");

    // The same rows, from a release that had no `population`, and a column that is gone.
    let (mut parts, view) = (driver.parts(), lock(&driver.store.view).clone());
    let all = Vec::from_iter(0..Dataset::Episodes.schema().fields().len());
    let rows = view
        .read(&parts[0], &all, Timestamp::MIN, &crate::insight::history::Selection::ALL)
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let named = rows.schema_ref().fields().iter().zip(rows.columns()).rev();
    let named = named.map(|(field, column)| {
        (field.name().replace("population", "gone"), ArrayRef::clone(column))
    });
    let older = RecordBatch::try_from_iter(named).unwrap();
    parts[0] = Part { columns: 1, ..Part::new(Dataset::Episodes, parts[0].day, 0, 0) };
    parts[0]
        .write(&Disk::default(), folder.path(), older.schema(), [Ok(older)].into_iter())
        .unwrap();
    lock(&driver.store.view).commit(parts, view.mark());

    for effort in [Effort::Least, Effort::Compact] {
        driver.store.checkpoint(&driver.ledger.save(), view.mark(), effort).unwrap();
        assert_eq!(driver.parts()[0].is_outdated(), effort == Effort::Least);
        assert_eq!(contents(folder.path()).join("\n"), expected);
    }
}

/// A frame of the journal, as a later release might declare it.
#[derive(Debug, PartialEq, Encode, Decode)]
struct LaterTurn<'a>(#[n(0)] i64, #[b(1)] Vec<LaterInput<'a>>, #[n(2)] Option<u64>);

#[derive(Debug, PartialEq, Encode, Decode)]
enum LaterInput<'a> {
    #[n(6)]
    Set(#[b(0)] (&'a str, u64), #[b(1)] Option<&'a str>),
    #[n(99)]
    Observation,
}

/// The ledger that a journal with one such input gives.
fn recovered_from(input: LaterInput) -> Result<Ledger, Error> {
    let (folder, mut frame) = (tempfile::tempdir().unwrap(), Vec::new());
    let turn = minicbor::to_vec(LaterTurn(0, vec![input], Some(1))).unwrap();
    frames::write(&mut frame, |body| body.write_all(&turn)).unwrap();
    Driver::open(folder.path(), Disk::default())?.store.append(&frame)?;
    Ok(recover(folder.path())?.ledger)
}

#[test]
fn a_field_can_be_added_and_each_release_reads_the_other() {
    let (setting, value) = ("compute_hydration_concurrency", 9);
    let inputs = vec![v2::Input::Set { assignment: v2::Assignment { setting, value } }];
    let ours = minicbor::to_vec(v2::Turn { now: 5, inputs }).unwrap();
    let as_read_later = LaterTurn(5, vec![LaterInput::Set((setting, value), None)], None);
    assert_eq!(minicbor::decode::<LaterTurn>(&ours).unwrap(), as_read_later);
    let ledger = recovered_from(LaterInput::Set((setting, value), Some("by whom"))).unwrap();
    assert_eq!(ledger.settings().hydration_concurrency(), 9);
}

#[test]
fn an_unknown_input_or_setting_is_called_newer_and_not_damage() {
    for input in [LaterInput::Observation, LaterInput::Set(("compute_lag_limit", 1), None)] {
        let error = recovered_from(input).unwrap_err().to_string();
        assert!(error.contains("journal-0000000000: written by a later release"), "{error}");
    }
}

#[test]
fn a_checkpoint_is_many_small_frames_and_is_whole_only_with_the_last() {
    let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::default());
    let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
    let details = Details::from_canonical(&format!("{{\"a\": \"{}\"}}", "x".repeat(16_000)));
    for n in 0..200 {
        let [installed, ..] = life(n, now);
        driver.ledger.record(now, &Event { details: Some(details.clone()), ..installed });
    }
    driver.checkpoint().unwrap();
    assert_eq!(recover(folder.path()).unwrap().ledger.snapshot().episodes().count(), 200);

    let path = folder.path().join("checkpoint-v2");
    let (mut frames, mut ends) = (Frames::open(&path).unwrap().unwrap(), Vec::new());
    while let Some(bytes) = frames.next(|body| Ok(body.len())).unwrap() {
        assert!(bytes < checkpoint::FRAME_BYTES + 17_000);
        ends.push(frames.offset);
    }
    Disk::default().open(&path, ends[ends.len() - 2]).unwrap();
    assert!(recover(folder.path()).is_err_and(|error| error.to_string().contains("cut short")));
}
