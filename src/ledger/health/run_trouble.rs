//! What is wrong with a run as a whole, which the health of its live exports does not show.

use std::sync::Arc;

use crate::ledger::runs::roster::Reason;
use crate::ledger::{Run, Snapshot};

/// This many runs in a row that end without having hydrated are a crash loop.
const CRASH_LOOP: u32 = 3;

/// One thing that is wrong with a replica's newest run; the worst first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RunTrouble {
    /// It fell silent, or exited after a panic.
    Dead,
    /// A panic dropped this export, which has not been built again.
    Panicked { id: Arc<str>, panic: Arc<str> },
    /// This many runs in a row have ended without having hydrated.
    CrashLoop(u32),
    /// Another program reports under its replica's name, and is hidden by it.
    NameClash,
    /// An export of it was refused, or could not be sent.
    Refused,
    /// Its predecessor kept this export, which it has not built.
    Missing(Arc<str>),
    /// It has discarded this many ended episodes that it could not send.
    Shed(u64),
}

impl RunTrouble {
    /// Every value of [`Self::kind`].
    #[cfg(feature = "server")]
    pub const KINDS: [&str; 7] =
        ["dead", "panicked", "crash_loop", "name_clash", "refused", "missing", "shed"];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Dead => "dead",
            Self::Panicked { .. } => "panicked",
            Self::CrashLoop(_) => "crash_loop",
            Self::NameClash => "name_clash",
            Self::Refused => "refused",
            Self::Missing(_) => "missing",
            Self::Shed(_) => "shed",
        }
    }

    /// The export that it is about, if it is about one.
    pub fn export(&self) -> Option<&Arc<str>> {
        match self {
            Self::Panicked { id, .. } | Self::Missing(id) => Some(id),
            _ => None,
        }
    }
}

impl Snapshot {
    /// Whether what befell the run still matters: it is not retired, and is its replica's newest or
    /// is at work beside that.
    pub(crate) fn is_current(&self, run: &Run) -> bool {
        !run.is_dismissed && (self.is_newest(run) || self.is_clashing(run))
    }

    fn is_newest(&self, run: &Run) -> bool {
        self.newest_run(&run.id.replica).is_some_and(|newest| newest.id == run.id)
    }

    fn is_clashing(&self, run: &Run) -> bool {
        let timeout = self.settings().heartbeat_timeout();
        run.clashed_at.is_some_and(|at| self.now() < at.plus(timeout))
    }

    /// What is wrong with the run, the worst first. Nothing is once it is retired or has a successor.
    pub(crate) fn troubles_of(&self, run: &Run) -> Vec<RunTrouble> {
        let mut all = Vec::new();
        if run.is_dismissed || !self.is_newest(run) {
            return all;
        }
        let absent = || run.roster.awaited.iter().filter(|(_, awaited)| !awaited.is_installed);
        all.extend(run.is_dead().then_some(RunTrouble::Dead));
        for (id, awaited) in absent() {
            if let Reason::Panicked(panic) = &awaited.reason {
                all.push(RunTrouble::Panicked { id: id.clone(), panic: panic.clone() });
            }
        }
        let failed_runs = run.roster.failed_runs();
        all.extend((failed_runs >= CRASH_LOOP).then_some(RunTrouble::CrashLoop(failed_runs)));
        all.extend(self.is_clashing(run).then_some(RunTrouble::NameClash));
        if run.is_running() {
            all.extend(run.notes.has_left_out.then_some(RunTrouble::Refused));
            let missing =
                absent().filter(|(_, awaited)| !matches!(awaited.reason, Reason::Panicked(_)));
            all.extend(missing.map(|(id, _)| RunTrouble::Missing(id.clone())));
            let shed = run.processes.values().map(|process| process.shed);
            let shed = shed.fold(0, u64::saturating_add);
            all.extend((shed > 0).then_some(RunTrouble::Shed(shed)));
        }
        all
    }
}
