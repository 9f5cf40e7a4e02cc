//! Notes the stack in which each operator is built.
//!
//! Timely takes an operator's id from a counter, and at once allocates its address, still in the
//! caller's stack. So the allocator walks the stack when it sees that the counter has moved.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::{Arc, OnceLock};

use super::raw::id_counter::IdCounter;
use super::raw::own_stack;
use super::{bytes, operator, service};
use crate::timely::td::worker::Worker;

const FRAMES: usize = 96;
/// The address of an operator that is ten scopes deep. A channel, which takes an id too, begins with a
/// larger allocation.
const ADDRESS_BYTES: usize = 10 * size_of::<usize>();
/// How many stacks a worker remembers, so as to share them.
const KNOWN: usize = 4096;
/// How many operators may wait for their dataflow to be built.
const UNCLAIMED: usize = 1 << 17;

/// A stack in which an operator was built.
#[derive(Debug)]
pub(crate) struct Site {
    addresses: Arc<[usize]>,
    places: OnceLock<Vec<Arc<str>>>,
}

impl Site {
    /// The program's own frames, innermost first. `None` until [`name_later`] has read them.
    pub fn places(&self) -> Option<&[Arc<str>]> {
        self.places.get().map(|places| &places[..])
    }
}

/// Has the places of these sites read, on another thread.
pub(crate) fn name_later<'a>(sites: impl Iterator<Item = &'a Arc<Site>>) {
    let unnamed = Vec::from_iter(sites.filter(|site| site.places().is_none()).cloned());
    if !unnamed.is_empty() {
        service::run(move |tools| {
            for site in unnamed {
                site.places.get_or_init(|| tools.symbols.own_places(&site.addresses));
            }
        });
    }
}

/// The sites of one worker's operators.
pub(crate) struct Sites {
    counter: IdCounter,
    last_seen: Cell<usize>,
    known: RefCell<foldhash::HashMap<Arc<[usize]>, Arc<Site>>>,
    /// In the order of their ids.
    unclaimed: RefCell<VecDeque<(usize, Arc<Site>)>>,
}

thread_local! {
    /// It has no destructor, so any thread may read it at any point in its life.
    static HAS_WORKERS: Cell<bool> = const { Cell::new(false) };
    static WORKERS: RefCell<Vec<Weak<Sites>>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
pub(super) fn note_allocation(size: usize, align: usize) {
    if align == align_of::<usize>() && operator::current().is_none() && HAS_WORKERS.get() {
        look_at_counters(size);
    }
}

#[inline(never)]
fn look_at_counters(size: usize) {
    let _ = WORKERS.try_with(|workers| {
        // While this is borrowed, our own allocations come no further.
        let Ok(workers) = workers.try_borrow_mut() else { return };
        for sites in workers.iter().filter_map(Weak::upgrade) {
            let next = sites.counter.next();
            if sites.last_seen.replace(next) != next && size <= ADDRESS_BYTES {
                sites.add(next.wrapping_sub(1));
            }
        }
    });
}

impl Sites {
    /// Notes the sites of the worker's operators from now on. `None` without `Tracking`.
    pub fn of(worker: &Worker) -> Option<Rc<Self>> {
        let counter = bytes::is_tracking().then(|| IdCounter::of(worker))??;
        let (last_seen, (known, unclaimed)) = (counter.next().into(), Default::default());
        let sites = Rc::new(Self { counter, last_seen, known, unclaimed });
        WORKERS.with_borrow_mut(|workers| {
            workers.retain(|sites| sites.strong_count() > 0);
            workers.push(Rc::downgrade(&sites));
        });
        HAS_WORKERS.set(true);
        Some(sites)
    }

    #[cold]
    #[inline(never)]
    fn add(&self, id: usize) -> Option<()> {
        let (mut known, mut unclaimed) =
            (self.known.try_borrow_mut().ok()?, self.unclaimed.try_borrow_mut().ok()?);
        let mut buffer = [0; FRAMES];
        let addresses = own_stack::walk(&mut buffer);
        let site = known.get(addresses).cloned().unwrap_or_else(|| {
            let site = Arc::new(Site { addresses: addresses.into(), places: OnceLock::new() });
            if known.len() == KNOWN {
                known.clear();
            }
            known.insert(site.addresses.clone(), site.clone());
            site
        });
        if unclaimed.len() == UNCLAIMED {
            unclaimed.pop_front();
        }
        unclaimed.push_back((id, site));
        Some(())
    }

    /// The site of each of a dataflow's operators. Those of lower ids are then forgotten.
    pub fn claim(&self, ids: &[usize]) -> Vec<Option<Arc<Site>>> {
        let mut unclaimed = self.unclaimed.borrow_mut();
        let find = |id| unclaimed.binary_search_by_key(id, |(id, _)| *id).ok();
        let sites = ids.iter().map(|id| Some(unclaimed[find(id)?].1.clone())).collect();
        let last = ids.iter().max();
        let claimed = unclaimed.partition_point(|(id, _)| Some(id) <= last);
        unclaimed.drain(..claimed);
        sites
    }
}
