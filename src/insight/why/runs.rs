//! The sentences about a run as a whole: which program it is, how it ended, and what is wrong with it.

use std::time::Duration;

use crate::insight::text::{date, first_few, in_brackets};
use crate::ledger::{EndedBy, Program, Run, RunId, RunTrouble, Snapshot, Timestamp};

/// A process that is last heard of this soon after a panic probably died of it.
const AFTER_A_PANIC: Duration = Duration::from_secs(3);

/// ` at` and the date, or nothing.
pub(super) fn at(time: Option<Timestamp>) -> String {
    time.map(|time| format!(" at {}", date(time))).unwrap_or_default()
}

pub(super) fn died(last_heard: Option<Timestamp>) -> String {
    format!("its process died or hung{}, without saying goodbye", at(last_heard))
}

/// Whether the host gave its replica no name, which then says nothing that [`identify`] does not.
pub(super) fn is_unnamed(id: &RunId, snapshot: &Snapshot) -> bool {
    let program = snapshot.run(id).and_then(Run::program);
    let executable = program.and_then(|program| program.executable.as_deref());
    &*id.replica == "default" || executable == Some(&id.replica)
}

/// Which program and which start of it the run is, and what became of it.
pub(super) fn identify(id: &RunId, snapshot: &Snapshot) -> String {
    let RunId { replica, run: number } = id;
    let Some(run) = snapshot.run(id) else {
        return format!("This is run {number} of {replica}, which is over.");
    };
    let process = run.program().map(|Program { executable, host, pid }| {
        let parts = [
            executable.clone().filter(|executable| **executable != **replica),
            pid.map(|pid| format!("pid {pid}")),
            host.as_ref().map(|host| format!("on {host}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    });
    let process = in_brackets(process.as_deref().filter(|process| !process.is_empty()));
    let started = run.began_at().map(|at| format!(", started {}", date(at))).unwrap_or_default();
    format!("This is run {number} of {replica}{process}{started}: {}.", ending(run))
}

fn ending(run: &Run) -> String {
    let until = run.alive_until();
    let mut words = match run.ended_by() {
        _ if run.is_running() && run.gives_signs_of_life() => return "it is running".into(),
        _ if run.is_running() => return "it has not said that it ended".into(),
        _ if run.has_exited() && run.is_dismissed => return format!("it was retired{}", at(until)),
        _ if run.has_exited() => format!("it exited{}", at(until)),
        Some(EndedBy::Silence) => died(until),
        Some(_) => format!("it was last heard of{}, and a newer run has replaced it", at(until)),
        None => "it is over".into(),
    };
    if let Some((panicked_at, panic)) = &run.notes.last_panic
        && until <= Some(panicked_at.plus(AFTER_A_PANIC))
    {
        words += &format!(", just after a panic{panic}");
    }
    if run.is_dismissed { words + "; it has been retired since" } else { words }
}

/// A clause for each kind of trouble, to follow the name of the program.
pub(in crate::insight) fn troubles(all: &[RunTrouble]) -> Vec<String> {
    let kinds = all.chunk_by(|a, b| a.kind() == b.kind());
    let clause = |same: &[RunTrouble]| {
        let ids = first_few(same.iter().filter_map(RunTrouble::export), same.len());
        match &same[0] {
            RunTrouble::Dead => "has died, and has not started again".into(),
            RunTrouble::Panicked { panic, .. } => format!("has lost {ids} to a panic{panic}"),
            RunTrouble::CrashLoop(runs) => {
                format!("has ended {runs} times in a row without having hydrated")
            }
            RunTrouble::NameClash => "shares its name with another program, which it hides; give \
                                      each its own with Builder::replica"
                .into(),
            RunTrouble::Refused => "has had an export refused, so not all of it is known; \
                                    hydralog.anomalies or its own log says why"
                .into(),
            RunTrouble::Missing(_) => format!("has not built {ids}, which its previous run kept"),
            RunTrouble::Shed(count) => {
                format!("has shed {count} ended episodes that it could not send")
            }
        }
    };
    kinds.map(clause).collect()
}
