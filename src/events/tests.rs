//! Files as people save them read as clean ones do, and what is ambiguous is named.

use super::*;
use crate::ledger::Stage;

const CSV: &str = "export_id,worker_id,dataflow_id,event,occurred_at,details\n\
                   u1,0,7,hydrated,2026-03-13T09:00:00.25Z,\"{\"\"as_of\"\":\"\"é\"\"}\"\n";

fn read(bytes: &[u8]) -> Result<Vec<Event>, LineError> {
    parse(&decode(bytes)?, None)
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_event() {
    let clean = read(CSV.as_bytes()).unwrap();
    assert_eq!(
        (clean[0].stage, clean[0].occurred_at.micros()),
        (Stage::Hydrated, 1_773_392_400_250_000)
    );
    let mut written = String::new();
    write_line(&clean[0], &mut written);
    let texts = [
        written.clone(),
        format!("[\n{written}]"),
        format!("\u{feff}{}", CSV.replace('\n', "\r\n\r\n")),
        format!("Lifecycle, March\n\n{CSV},,,,,\n"),
        "Occurred At;EVENT;Export ID;worker_id;dataflow_id;details;other\n13.03.2026 \
         09:00:00,25;Hydrated;u1;\"0\";7.0;{\"as_of\":\"é\"};x"
            .into(),
        "export_id\tworker_id\tdataflow_id\tevent\toccurred_at\treason\tdetails\n\
         u1\t0\t7\tsnapshot_complete\t3/13/2026 9:00:00.25 AM\t\\N\t{\"as_of\": \"é\"}"
            .into(),
        " export_id | worker_id | dataflow_id | event | occurred_at | details\n---+---\n u1 | 0 \
         | 7 | hydrated | 2026-03-13 10:00:00.25+01 | {\"as_of\": \"é\"}\n(1 row)\n"
            .into(),
    ];
    let utf16 = |order: fn(u16) -> [u8; 2], text: &str| {
        text.encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let encoded = [
        utf16(u16::to_le_bytes, &format!("\u{feff}{CSV}")),
        utf16(u16::to_be_bytes, CSV),
        CSV.chars().map(|c| c as u8).collect(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(read(&bytes).as_ref(), Ok(&clean), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_line() {
    let cases = [
        ("2026-03-13T09:00:00.25Z", "03/01/2026 09:00", "day or the month first"),
        ("2026-03-13T09:00:00.25Z", "46094.375", "bare number"),
        ("2026-03-13T09:00:00.25Z", "2026-03-13 09:00 CST", "time zone"),
        (",7,", ",1.000,", "not a whole number"),
        (",7,", ",7,7,", "7 fields, but the header has 6"),
        ("hydrated", "ready", "unknown event"),
    ];
    for (from, to, cause) in cases {
        let error = read(
            format!("title\n\n{}", CSV.replace(from, to).replacen('\n', "\n\n", 1)).as_bytes(),
        )
        .unwrap_err();
        assert!(error.line == 5 && error.cause.contains(cause), "{error}");
    }
    assert!(
        read(b"\n{\"export_id\":\"u1\"")
            .unwrap_err()
            .to_string()
            .starts_with("line 2: the line is cut short")
    );
}

#[test]
fn damaged_files_never_panic() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..5000 {
        let mut bytes = CSV.as_bytes().to_vec();
        for _ in 0..3 {
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"\",;:+-.\n\0\xe9\xc3 Tz9").unwrap();
        }
        refused += usize::from(read(&bytes).is_err());
    }
    assert!(refused > 2500);
}
