//! Files as people save them read as clean ones do, and what is ambiguous is named.

use super::*;
use crate::ledger::{Event, Stage};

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
        utf16(u16::to_be_bytes, &format!("\u{feff}{CSV}")),
        CSV.chars().map(|c| c as u8).collect(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(read(&bytes).as_ref(), Ok(&clean), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn western_names_in_windows_1252_are_not_taken_for_another_code_page() {
    for name in ["naïve", "£5", "Größe", "año", "µs", "Ærø", "São João", "½", "très", "ì", "þú"]
    {
        let text = CSV.replace('é', name);
        let bytes: Vec<_> = text.chars().map(|c| c as u8).collect();
        assert_eq!(decode(&bytes).as_deref(), Ok(&*text));
    }
}

#[test]
fn bytes_that_are_not_text_are_named() {
    let unmarked_utf16: Vec<_> = CSV.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [b"\x1f\x8b\x08\0", &b"PK\x03\x04\x14\0"[..], b"\xff\xfe\0\0", &unmarked_utf16] {
        assert!(read(bytes).unwrap_err().cause.ends_with("save it as UTF-8 text"), "{bytes:?}");
    }
    let error = read(b"\xef\xbb\xbfa\nb\xe9").unwrap_err();
    assert_eq!(error.to_string(), "line 2: the text is not valid UTF-8");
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

fn recording(bytes: &[u8]) -> Result<(usize, Vec<usize>), String> {
    let mut recording = Recording::default();
    recording.add_bytes("f", bytes.to_vec()).map_err(|error| error.to_string())?;
    Ok((recording.events.len(), recording.torn_lines.iter().map(|torn| torn.1).collect()))
}

fn line_of_run(run: u64) -> String {
    let details = r#"{"a": [-1.5e-7, true, {"é": "\"😀\u0001"}]}"#;
    let key = r#""export_id":"ü1","worker_id":0,"dataflow_id":1,"event":"installed""#;
    format!(r#"{{{key},"occurred_at":"2026-03-01T09:00:00Z","run":{run},"details":{details}}}"#)
        + "\n"
}

#[test]
fn a_line_torn_at_any_byte_costs_only_itself() {
    let [first, second] = [1, 2].map(|run| line_of_run(run).into_bytes());
    for cut in 1..first.len() - 1 {
        let torn = [&first, &first[..cut]].concat();
        let after: [(&[u8], _); 5] = [
            (b"", 1),
            (b"\n", 1),
            (b"\0\0\0\0", 1),
            (&[b"\n", &second[..]].concat(), 2),
            (&first, 2),
        ];
        for (rest, events) in after {
            assert_eq!(recording(&[&torn, rest].concat()), Ok((events, vec![2])), "cut at {cut}");
        }
    }
}

#[test]
fn a_bad_line_that_no_kill_explains_is_still_an_error() {
    let [first, second] = [1, 2].map(line_of_run);
    let cases = [
        format!("{first}{}\n{first}", &first[..30]),
        format!("{first}{{\"export_id\" 1\n{second}"),
        format!("{first}{{\"export_id\":\"u1\"}}"),
        format!("{first}oops\n{}", &first[..30]),
    ];
    for text in cases {
        assert!(
            recording(text.as_bytes()).is_err_and(|error| error.starts_with("f:2: ")),
            "{text}"
        );
    }
}

#[test]
fn an_event_from_the_future_does_not_take_a_replays_clock_with_it() {
    let mut events = parse(&line_of_run(1), None).unwrap();
    let today = events[0].occurred_at;
    let next_year = today.plus(std::time::Duration::from_secs(365 * 86_400));
    events.push(Event::new("u2", 2, 0, Stage::Installed, next_year));
    for events in [&events[..], &events[1..]] {
        let recording = Recording { events: events.to_vec(), ..Default::default() };
        let snapshot = Replay::default().today(today).play(recording).ledger.snapshot();
        assert_eq!(
            (snapshot.episodes().count(), snapshot.now()),
            (events.len(), events[0].occurred_at)
        );
        assert_eq!(
            Vec::from_iter(snapshot.anomalies().iter().map(|a| (a.kind.name(), a.count))),
            [("clock_skew", 1)]
        );
    }
}

#[test]
fn observations_read_the_same_in_an_array_and_with_any_spelling_of_a_zone() {
    let line = |since: &str| {
        let key = r#""export_id":"u1","dataflow_id":1,"worker_id":0,"event":"observation""#;
        let blocker = format!(r#"{{"cause":"input","since":"{since}"}}"#);
        format!(r#"{{{key},"occurred_at":"2026-03-01T09:00:00Z","blockers":[{blocker}]}}"#)
    };
    let read = |text: &str| {
        let mut reader = record::Reader::new(None);
        super::parse::parse_with(text, &mut reader).map(|_| reader.observations)
    };
    let plain = read(&line("2026-03-01T08:00:00Z")).unwrap();
    assert_eq!(plain.len(), 1);
    assert_eq!(read(&format!("[\n{}\n]", line("2026-03-01 09:00:00+0100"))).unwrap(), plain);
    assert!(read(&line("soon")).unwrap_err().cause.contains(r#""soon" is not a date and time"#));
}

#[test]
fn every_time_in_an_observation_is_read_as_occurred_at_is() {
    let read = |at: &str| {
        let line = serde_json::json!({
            "event": "observation", "export_id": "u1", "dataflow_id": 1, "worker_id": 0,
            "occurred_at": "2026-03-01T09:00:00Z", "blockers": [{"cause": "input", "since": at}],
            "frontier": {"time": "3", "advanced_at": at, "wallclock": at, "inputs_passed_at": at},
        });
        let mut reader = record::Reader::new(None);
        super::parse::parse_with(&line.to_string(), &mut reader).map(|_| reader.observations)
    };
    let plain = read("2026-03-01T08:00:00.5Z").unwrap();
    // As psql, Python's naive `isoformat` and a spreadsheet print it.
    for at in ["2026-03-01 09:00:00.5+01", "2026-03-01T08:00:00.500000", "2026/03/01 8:00:00.5 AM"]
    {
        assert_eq!(read(at).as_ref(), Ok(&plain), "{at}");
    }
    let error = read("2026-03-01 08:00:00 CST").unwrap_err().to_string();
    assert!(error.contains("names a time zone"), "{error}");
}

#[test]
fn an_observation_that_is_too_long_for_a_line_is_written_whole_on_several() {
    use crate::ledger::{Channel, EpisodeKey, Input, Observation, Observed, Origin, Sample, Site};

    let channel = |number| Channel { number, to_operator: "x".repeat(90), ..Default::default() };
    let channels = Vec::from_iter((0..3000).map(channel)).into();
    let site = |n| Site { address: format!("[0, {n}]"), stack: format!("{n:0100}\nsrc/main.rs:7") };
    let sites = Vec::from_iter((0..3000).map(site)).into();
    let mut observation =
        Observation { channels, sites, peak_memory: Some(7), ..Default::default() };
    let (large, longest) = (Some(u64::MAX), Some(u32::MAX));
    let sample = Sample {
        busy_millicores: longest,
        records: large,
        bytes: large,
        lag_millis: longest,
        process_memory: large,
        memory_limit: large,
    };
    for micros in 0..240 {
        observation.samples.add(micros.into(), sample);
    }
    let (key, mut text) = (EpisodeKey::new(&Default::default(), "u1", 1), String::new());
    let (at, origin) = (0.into(), Origin::Sender);
    let observed = Observed { key, worker_id: 0, at, observation: observation.clone(), origin };
    write_observation(&Input::Observe(Box::new(observed)), &mut text);
    let (mut reader, mut read) = (record::Reader::new(None), Observation::default());
    super::parse::parse_with(&text, &mut reader).unwrap();
    for (_, input) in reader.observations {
        let Input::Observe(observed) = input else { panic!("{input:?}") };
        read.merge(observed.observation);
    }
    assert!(read == observation);
}
