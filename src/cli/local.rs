//! Opens a recording or a data directory in this process.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hydralog::Hydralog;
use hydralog::events::{Recording, Replay, is_side_file};
use hydralog::insight::printable;
use hydralog::ledger::{AnomalyKind, Assignment, Timestamp};

use crate::args::Stored;
use crate::exit::{Outcome, note, unusable};

/// The ledger of whichever `args` names. `keep_all` reads a recording whole.
pub fn open(args: &Stored, keep_all: bool) -> Outcome<Hydralog> {
    match (replay(args, Vec::new(), keep_all)?, &args.data_dir) {
        (Some(replayed), _) => Ok(replayed),
        #[cfg(feature = "cli")]
        (None, Some(directory)) => {
            let hydralog = Hydralog::read_data_dir(directory).map_err(unusable)?;
            for (_, name, value) in &args.set {
                hydralog.set(name, value).map_err(unusable)?;
            }
            Ok(hydralog)
        }
        #[cfg(not(feature = "cli"))]
        (None, Some(_)) => Err(crate::exit::remote_only()),
        (None, None) => Err(unusable("name a source: --url URL, --events FILE or --data-dir DIR")),
    }
}

/// The ledger that `--events` replays to, if it is given. `--set` overrides `settings`.
pub fn replay(
    args: &Stored,
    mut settings: Vec<Assignment>,
    keep_all: bool,
) -> Outcome<Option<Hydralog>> {
    if args.events.is_empty() {
        return Ok(None);
    }
    settings.extend(args.set.iter().map(|setting| setting.0));
    let replayed = Replay::default()
        .at(args.at)
        .today(Timestamp::default().plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
        .keep_all(keep_all || args.keep_all)
        .settings(settings)
        .play(read(&args.events)?);
    let counted =
        |count: u64, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    if replayed.receipt.refused > 0 {
        note(format!("warning: the rules refused {}", counted(replayed.receipt.refused, "event")));
        let refused = [AnomalyKind::Conflict, AnomalyKind::OutOfOrder, AnomalyKind::OverLimit];
        for anomaly in replayed
            .ledger
            .snapshot()
            .anomalies()
            .iter()
            .filter(|anomaly| refused.contains(&anomaly.kind))
        {
            note(format!(
                "  {} {}, such as {}",
                anomaly.count,
                anomaly.kind.name(),
                printable(&anomaly.example)
            ));
        }
    }
    if replayed.departed > 0 {
        note(format!(
            "note: {} had left by then; --keep-all turns expiry and budgets off",
            counted(replayed.departed, "episode")
        ));
    }
    #[cfg(feature = "cli")]
    let hydralog = Hydralog::of_replay(replayed);
    #[cfg(not(feature = "cli"))]
    let hydralog = Hydralog::frozen(replayed.ledger);
    hydralog.map(Some).map_err(unusable)
}

fn read(paths: &[PathBuf]) -> Outcome<Recording> {
    let mut recording = Recording::default();
    let is_read_with_another =
        |path: &Path| is_side_file(path) && paths.contains(&path.with_extension(""));
    for path in paths.iter().filter(|path| !is_read_with_another(path)) {
        let before = recording.events.len();
        if path == Path::new("-") {
            let mut bytes = Vec::new();
            std::io::stdin()
                .read_to_end(&mut bytes)
                .map_err(|e| unusable(format!("stdin: {e}")))?;
            recording.add_bytes("stdin", bytes).map_err(unusable)?;
        } else {
            recording.add_file(path).map_err(unusable)?;
        }
        if recording.events.len() == before {
            note(format!("note: {} holds no events", path.display()));
        }
    }
    for (path, line) in &recording.torn_lines {
        note(format!(
            "warning: {path}:{line}: the line is cut short, as by a kill, and is left out"
        ));
    }
    Ok(recording)
}
