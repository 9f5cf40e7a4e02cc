//! Takes the notes of a run's processes.

use std::sync::Arc;

use super::run::Run;
use crate::ledger::observations::facts::cut;
use crate::ledger::values::note::PANIC_BYTES;
use crate::ledger::{Ledger, News, Note, RunId, limits};

impl Ledger {
    pub(in crate::ledger) fn take_note(&mut self, note: &Note) -> Option<()> {
        if note.news == News::LeftOut {
            return self.note_left_out(&note.run);
        }
        let now = self.state.now;
        let run = self.open_run(&note.run)?;
        let at = note.at.unwrap_or_else(|| run.own_time(now));
        let notes = Arc::make_mut(&mut run.notes);
        match &note.news {
            News::Began(program) => {
                notes.began_at = notes.began_at.into_iter().chain(note.at).min();
                notes.exited_at.take_if(|exited_at| *exited_at < at);
                if notes.program.as_ref().is_none_or(|(first, _)| note.process <= *first) {
                    let mut program = program.clone();
                    for text in program.executable.iter_mut().chain(&mut program.host) {
                        cut(text, limits::ID_BYTES);
                    }
                    notes.program = Some((note.process, program));
                }
            }
            News::Panicked(words) => {
                let mut words = words.clone();
                cut(&mut words, 3 * PANIC_BYTES);
                notes.last_panic = notes.last_panic.take().max(Some((at, words)));
            }
            News::LeftOut => {}
            News::Exited => {
                notes.exited_at = Some(at);
                run.alive_until = run.alive_until.max(Some(at));
                // With nothing open, its last rows stay in `mz_introspection` for their delay.
                let id = run.id.clone();
                if self.store.open_of_run(&id).is_empty() {
                    self.close_roster(&id);
                    self.to_prune.push(id);
                } else {
                    self.retire(&id);
                }
            }
        }
        Some(())
    }

    /// A run that is not known is only remembered, so that a refusal ends no other run.
    pub(in crate::ledger) fn note_left_out(&mut self, id: &RunId) -> Option<()> {
        if self.known_run(id).is_none() && id.replica.len() <= limits::ID_BYTES {
            self.remember_runs([Run::new(id, self.state.now)]);
        }
        let notes = &mut self.known_run(id).filter(|run| !run.notes.has_left_out)?.notes;
        Arc::make_mut(notes).has_left_out = true;
        Some(())
    }
}
