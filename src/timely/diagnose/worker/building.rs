//! Starts to follow a dataflow once timely has built it: finds its exports, and what it imports.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Dataflow, Pending, State, Watching};
use crate::ledger::{Dependency, Observation};
use crate::recorder::{Export, Instants};
use crate::timely::attach::OWN_DATAFLOWS;
use crate::timely::diagnose::dataflow::{Following, Upstream};
use crate::timely::diagnose::shape::Plan;
use crate::timely::diagnose::subject::Subject;
use crate::timely::diagnose::trail::Trail;
use crate::timely::frontier::Outputs;
use crate::timely::handle::Handle;
use crate::timely::td::progress::Timestamp;

impl State {
    /// Says whether `T` is diagnosed.
    pub fn add_export<T: Timestamp>(
        &mut self,
        dataflow: usize,
        handle: &Rc<Handle>,
        as_of: T,
        outputs: &Arc<Outputs<T>>,
    ) -> bool {
        let is_diagnosed = self.family::<T>().is_some() && !self.is_replaced;
        let trail = || Box::new(Trail::new(Some(outputs.clone()), outputs.wallclock.clone())) as _;
        let subject = Subject::new(handle, Rc::new(vec![as_of]), is_diagnosed.then(trail));
        if std::mem::replace(&mut self.pending.index, dataflow) != dataflow {
            self.pending.exports.clear();
        }
        self.pending.exports.push(subject);
        is_diagnosed
    }

    /// Takes a dataflow's own event, which timely logs after those of all its operators.
    pub(super) fn add_dataflow(&mut self, now: Duration) {
        self.vitals.has_stepped.store(true, Relaxed);
        let Pending { plan, index: installed_in, exports, shared_arrangements } =
            std::mem::take(&mut self.pending);
        let Some(root) = plan.operators.last() else { return };
        let (id, index) = (root.id, root.addr[0]);
        let scopes = Vec::from_iter(plan.scopes().map(|scope| scope.id));
        let last_id = plan.operators.iter().map(|operator| operator.id).max().unwrap_or(id);
        let family = self.take_family_of(&plan);
        let mut subjects = if installed_in == index { exports } else { Vec::new() };
        if let Some(family) = family
            && subjects.is_empty()
        {
            subjects.extend(self.install_watched(family, &root.name, index));
        }
        let family = family.filter(|_| !subjects.is_empty());
        for (number, each) in self.families.iter().enumerate() {
            each.counts.borrow_mut().add_dataflow(&scopes, last_id + 1, Some(number) == family);
        }
        let Some(family) = family else { return };
        let running = plan.operators.len() - 1;
        let mut following = Following::new(plan, scopes, now);
        if !following.imports.is_empty() {
            following.upstream = self.exports_of(&shared_arrangements);
        }
        if !following.upstream.is_empty() {
            for subject in &subjects {
                let depends_on =
                    following.upstream.iter().map(|upstream| upstream.on.clone()).collect();
                subject
                    .observe(Observation { depends_on, ..Default::default() }, Instants::default());
            }
        }
        self.meter.follow(id, following);
        self.dataflows
            .insert(id, Dataflow { index, last_id, family, subjects, running, has_run: false });
        self.has_new = true;
        self.next_look = Some(now);
    }

    /// Finds the family whose logger saw this dataflow's operators built, and resets every family.
    fn take_family_of(&self, plan: &Plan) -> Option<usize> {
        let child = plan.operators.iter().find(|operator| operator.addr.len() == 2);
        let mut found = None;
        for (number, family) in self.families.iter().enumerate() {
            if family.counts.borrow_mut().take_built(child.map(|operator| operator.id)) {
                found = found.or(Some(number));
            }
        }
        found
    }

    /// Makes an export of a dataflow, if `watch_all` was called for its timestamp.
    fn install_watched(&mut self, family: usize, name: &str, index: usize) -> Option<Subject> {
        let Watching { recorder, as_of, as_of_in_words, new_trail } =
            self.families[family].watching.as_ref()?;
        if recorder.has_just_installed(index as u64) {
            return None;
        }
        let spec = self.names.spec(name, index.saturating_sub(OWN_DATAFLOWS.get()));
        let handle = Handle::install(recorder, spec.as_of(as_of_in_words), index, None);
        // Its first step may be long, and nothing is heard of a step until it ends.
        handle.with(Export::started);
        Some(Subject::owning(handle, as_of.clone(), new_trail(recorder)))
    }

    /// The live exports of the dataflows with these ids.
    fn exports_of(&self, ids: &BTreeSet<usize>) -> Vec<Upstream> {
        let mut exports = Vec::new();
        for dataflow in ids.iter().filter_map(|id| self.dataflows.get(id)) {
            for handle in dataflow.subjects.iter().filter_map(|subject| subject.handle.upgrade()) {
                let dataflow_id = Some(dataflow.index as u64);
                let on = Dependency { export_id: handle.id.to_string(), dataflow_id };
                exports.push(Upstream { on, handle: Rc::downgrade(&handle) });
            }
        }
        exports
    }
}
