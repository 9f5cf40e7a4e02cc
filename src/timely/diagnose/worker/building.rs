//! Starts to follow a dataflow once timely has built it: finds its exports, and what it imports.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::shares::Shares;
use super::{Dataflow, State, Watching};
use crate::diagnosis::Kind;
use crate::ledger::{Dependency, Observation};
use crate::recorder::{Export, Instants};
use crate::timely::attach::{OWN_DATAFLOW, OWN_DATAFLOWS};
use crate::timely::diagnose::dataflow::{Following, Upstream};
use crate::timely::diagnose::directory::Directory;
use crate::timely::diagnose::plan::Plan;
use crate::timely::diagnose::subject::Subject;
use crate::timely::diagnose::trail::Trail;
use crate::timely::diagnose::unfollowed::{UNSEEN, Unfollowed};
use crate::timely::diagnose::usage::counters::DataflowCounters;
use crate::timely::frontier::Outputs;
use crate::timely::handle::Handle;
use crate::timely::td::progress::Timestamp;

/// The number among the host's own dataflows of the one that was just built with this index.
fn number_of(index: usize) -> usize {
    index.saturating_sub(OWN_DATAFLOWS.get())
}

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

    /// Takes in the dataflow that has been built. Timely logs its own event after those of all its
    /// operators, or not at all if the dataflow has no logger.
    pub(super) fn add_dataflow(&mut self, now: Duration) {
        self.vitals.has_stepped.store(true, Relaxed);
        let mut plan = std::mem::take(&mut self.pending.plan);
        let shares = std::mem::take(&mut self.pending.shares);
        self.pending.is_built = false;
        let Some(last) = plan.operators.last() else { return };
        let (index, has_root) = (last.addr[0], last.addr.len() == 1);
        let ids = || plan.operators.iter().map(|operator| operator.id);
        let (id, last_id) = (ids().fold(last.id, usize::min), ids().fold(last.id, usize::max));
        let running = plan.operators.len() - usize::from(has_root);
        let family = self.take_family_of(&plan, last_id);
        let mut subjects = if self.pending.index == index {
            std::mem::take(&mut self.pending.exports)
        } else {
            Vec::new()
        };
        if subjects.is_empty() && running > 0 {
            subjects.extend(self.install_watched(family, has_root.then_some(&last.name), index));
        }
        let family = family.filter(|_| has_root && !subjects.is_empty());
        // With no root, the id of the outermost scope is not known.
        let scopes = if has_root {
            Vec::from_iter(plan.scopes().map(|scope| scope.id))
        } else {
            Vec::from_iter(self.next_id..=last_id)
        };
        (self.next_index, self.next_id) = (index + 1, last_id + 1);
        let later = self.pending.summaries.split_off(&(last_id + 1));
        plan.summaries = std::mem::replace(&mut self.pending.summaries, later);
        let directory = Arc::new(Directory {
            index,
            number: number_of(index),
            export_id: subjects
                .iter()
                .find_map(|subject| Some(subject.handle.upgrade()?.id.to_string())),
            sites: self.operators.claim_sites(&plan),
            plan: Arc::new(plan),
            contexts: Default::default(),
        });
        for subject in &mut subjects {
            subject.annotator = Some(directory.clone());
        }
        let following = family.map(|_| self.new_following(id, &directory, &scopes, shares, now));
        let sources = following.iter().flat_map(|following| &following.sources);
        let sources = Vec::from_iter(sources.map(|source| source.place));
        for (number, each) in self.families.iter().enumerate() {
            let sources = (Some(number) == family).then_some(&sources[..]);
            each.counts.borrow_mut().add_dataflow(&scopes, last_id + 1, sources);
        }
        if let Some(following) = following {
            for handle in subjects.iter().filter_map(|subject| subject.handle.upgrade()) {
                handle.with(|export| {
                    export.count_with(following.counters.clone(), handle.is_transient)
                });
            }
            for subject in subjects.iter().filter(|_| !following.upstream.is_empty()) {
                let depends_on =
                    following.upstream.iter().map(|upstream| upstream.on.clone()).collect();
                subject
                    .observe(Observation { depends_on, ..Default::default() }, Instants::default());
            }
            self.meter.follow(id, following);
            (self.has_new, self.next_look) = (true, Some(now));
        } else if !subjects.iter().any(|subject| subject.is_unfollowed) {
            return;
        }
        self.operators.insert(id, directory);
        let dataflow =
            Dataflow { index, last_id, family, has_root, subjects, running, has_run: false };
        self.dataflows.insert(id, dataflow);
    }

    fn new_following(
        &self,
        id: usize,
        directory: &Arc<Directory>,
        scopes: &[usize],
        shares: Shares,
        now: Duration,
    ) -> Following {
        let (plan, sources) = (&directory.plan, directory.plan.sources());
        let imports = sources.iter().filter(|source| source.kind == Kind::Import);
        let imported =
            shares.imported(id, imports.map(|import| plan.operators[import.operator].id).collect());
        let holdings = self.operators.count_bytes(plan);
        let accounts = holdings.iter().map(|holdings| holdings.account.clone()).collect();
        let counters = DataflowCounters::new(
            id,
            directory.clone(),
            accounts,
            &self.arrangements,
            &imported.likely,
        );
        let mut following =
            Following::new(directory.clone(), Arc::new(counters), sources, scopes.into(), now);
        following.holdings = holdings;
        following.upstream = self.exports_of(&imported.likely.into_values().collect());
        following.possible_upstream = self.exports_of(&imported.possible);
        following.arrangements = imported.possible;
        following
    }

    /// The host has replaced timely's logger, so no later dataflow will be seen.
    pub(super) fn stand_in_for_unseen(&mut self) {
        let observation = Unfollowed::TimelyLoggerReplaced.announce();
        if let Some(watching) = self.families.iter().find_map(|family| family.watching.as_ref()) {
            let export =
                self.unseen.insert(watching.recorder.install(UNSEEN, self.next_index as u64));
            export.started();
            export.observe(observation);
        }
    }

    /// Finds the family whose logger saw this dataflow's operators built, and resets every family.
    fn take_family_of(&self, plan: &Plan, last_id: usize) -> Option<usize> {
        let child = plan.operators.iter().find(|operator| operator.addr.len() == 2);
        let mut found = None;
        for (number, family) in self.families.iter().enumerate() {
            if family.counts.borrow_mut().take_built(child.map(|operator| operator.id), last_id) {
                found = found.or(Some(number));
            }
        }
        found
    }

    /// Makes an export of a dataflow, unless the host has chosen to only `diagnose` its timestamp.
    /// It has a `name` if timely has logged its own event.
    fn install_watched(
        &mut self,
        family: Option<usize>,
        name: Option<&String>,
        index: usize,
    ) -> Option<Subject> {
        let watched = || self.families.iter().filter(|family| family.watching.is_some());
        let chosen = family.map(|family| &self.families[family]).or_else(|| watched().next())?;
        let Watching { recorder, as_of, as_of_in_words, is_as_of_given, new_trail } =
            chosen.watching.as_ref()?;
        if recorder.has_just_installed(index as u64)
            || name.is_some_and(|name| name == OWN_DATAFLOW)
        {
            return None;
        }
        let is_followed = family.is_some() && name.is_some();
        let spec = self.names.spec(name.map_or("", |name| name), number_of(index));
        let spec = if is_followed { spec.as_of(as_of_in_words) } else { spec };
        let handle = Handle::install(recorder, spec, index, None);
        // Its first step may be long, and nothing is heard of a step until it ends.
        handle.with(Export::started);
        let mut subject =
            Subject::owning(handle, as_of.clone(), is_followed.then(|| new_trail(recorder)));
        subject.may_infer_as_of = !is_as_of_given;
        if name.is_none() {
            subject.give_up(Unfollowed::NoRoot);
        } else if family.is_none() {
            let types = Vec::from_iter(watched().map(|family| family.type_name)).join(" or ");
            subject.give_up(Unfollowed::Timestamp(&types));
        }
        Some(subject)
    }

    /// The live exports of the dataflows that have these operators.
    fn exports_of(&self, operators: &BTreeSet<usize>) -> Vec<Upstream> {
        let mut owners =
            Vec::from_iter(operators.iter().filter_map(|operator| self.owner(*operator)));
        owners.dedup_by_key(|(id, _)| *id);
        let mut exports = Vec::new();
        for (_, dataflow) in owners {
            for handle in dataflow.subjects.iter().filter_map(|subject| subject.handle.upgrade()) {
                let dataflow_id = Some(dataflow.index as u64);
                let on = Dependency { export_id: handle.id.to_string(), dataflow_id };
                exports.push(Upstream { on, handle: Rc::downgrade(&handle) });
            }
        }
        exports
    }
}
