//! A run's notes and its roster, to and from version 2.

use super::v2;
use crate::ledger::saved::{Awaited, Kept, Notes, Reason, Roster};
use crate::ledger::{News, Program, Timestamp};

impl v2::Program {
    fn of(Program { executable, host, pid }: Program) -> Self {
        Self { executable, host, pid }
    }

    fn restore(self) -> Program {
        Program { executable: self.executable, host: self.host, pid: self.pid }
    }
}

impl v2::News {
    pub fn of(news: News) -> Self {
        match news {
            News::Began(program) => Self::Began(v2::Program::of(program)),
            News::Panicked(words) => Self::Panicked(words),
            News::LeftOut => Self::LeftOut,
            News::Exited => Self::Exited,
        }
    }

    pub fn restore(self) -> News {
        match self {
            Self::Began(program) => News::Began(program.restore()),
            Self::Panicked(words) => News::Panicked(words),
            Self::LeftOut => News::LeftOut,
            Self::Exited => News::Exited,
        }
    }
}

impl v2::Notes {
    pub fn of(Notes { program, began_at, last_panic, has_left_out, exited_at }: Notes) -> Self {
        Self {
            program: program.map(|(process, program)| (process, v2::Program::of(program))),
            began_at: began_at.map(Timestamp::micros),
            last_panic: last_panic.map(|(at, words)| (at.micros(), words)),
            has_left_out,
            exited_at: exited_at.map(Timestamp::micros),
        }
    }

    pub fn restore(self) -> Notes {
        Notes {
            program: self.program.map(|(process, program)| (process, program.restore())),
            began_at: self.began_at.map(Into::into),
            last_panic: self.last_panic.map(|(at, words)| (at.into(), words)),
            has_left_out: self.has_left_out,
            exited_at: self.exited_at.map(Into::into),
        }
    }
}

fn store_kept(all: &[Kept]) -> Vec<v2::Kept> {
    let store = |&Kept { ref id, installed_at, is_hydrated }| v2::Kept {
        id: id.to_string(),
        installed_at: installed_at.micros(),
        is_hydrated,
    };
    all.iter().map(store).collect()
}

fn restore_kept(all: Vec<v2::Kept>) -> Vec<Kept> {
    let restore = |v2::Kept { id, installed_at, is_hydrated }| Kept {
        id: id.into(),
        installed_at: installed_at.into(),
        is_hydrated,
    };
    all.into_iter().map(restore).collect()
}

impl v2::Roster {
    pub fn of(roster: &Roster) -> Self {
        let &Roster {
            ref awaited,
            began_at,
            has_hydrated_any,
            ref last_drops,
            last_drop_at,
            earlier_drops,
            ref kept,
            earlier_failures,
            earlier_micros,
        } = roster;
        let awaited = awaited.iter().map(|(id, Awaited { reason, is_installed })| {
            let reason = match reason {
                Reason::Kept => v2::Reason::Kept,
                Reason::KeptUnhydrated => v2::Reason::KeptUnhydrated,
                Reason::Panicked(words) => v2::Reason::Panicked(words.to_string()),
            };
            (id.to_string(), reason, *is_installed)
        });
        Self {
            awaited: awaited.collect(),
            began_at: began_at.map(Timestamp::micros),
            has_hydrated_any,
            last_drops: store_kept(last_drops),
            last_drop_at: last_drop_at.map(Timestamp::micros),
            earlier_drops,
            kept: kept.as_deref().map(store_kept),
            earlier_failures,
            earlier_micros,
        }
    }

    pub fn restore(self) -> Roster {
        let awaited = self.awaited.into_iter().map(|(id, reason, is_installed)| {
            let reason = match reason {
                v2::Reason::Kept => Reason::Kept,
                v2::Reason::KeptUnhydrated => Reason::KeptUnhydrated,
                v2::Reason::Panicked(words) => Reason::Panicked(words.into()),
            };
            (id.into(), Awaited { reason, is_installed })
        });
        Roster {
            awaited: awaited.collect(),
            began_at: self.began_at.map(Into::into),
            has_hydrated_any: self.has_hydrated_any,
            last_drops: restore_kept(self.last_drops),
            last_drop_at: self.last_drop_at.map(Into::into),
            earlier_drops: self.earlier_drops,
            kept: self.kept.map(restore_kept),
            earlier_failures: self.earlier_failures,
            earlier_micros: self.earlier_micros,
        }
    }
}
