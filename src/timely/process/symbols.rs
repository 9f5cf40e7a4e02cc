//! Turns addresses into the program's own places, reading each address once.

use std::ffi::c_void;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use super::frames::Frame;
use super::raw::own_stack;
use crate::ledger::STACK_FRAMES;

/// How many addresses are remembered.
const ADDRESSES: usize = 1 << 16;

/// A call by the program: its file as the compiler was given it, and its stack.
static CALL: OnceLock<(&str, Vec<usize>)> = OnceLock::new();

/// Notes the call of a function that is `#[track_caller]`. Debug information has that file's whole path,
/// and what comes before the part that the compiler was given is the workspace's folder.
#[track_caller]
pub(crate) fn find_workspace() {
    let file = Location::caller().file();
    CALL.get_or_init(|| (file, own_stack::walk(&mut [0; 32]).into()));
}

/// The frames at a return address, innermost first: one, and one for each call inlined there.
fn frames_at(address: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve(std::ptr::without_provenance_mut::<c_void>(address), |symbol| {
        frames.push(Frame {
            function: symbol.name().map(|name| format!("{name:#}")),
            file: symbol.filename().map(|path| path.to_string_lossy().replace('\\', "/")),
            line: symbol.lineno().filter(|line| *line > 0),
        });
    });
    frames
}

fn workspace() -> Option<String> {
    let (given, addresses) = CALL.get()?;
    let given = format!("/{}", given.replace('\\', "/"));
    let frames = addresses.iter().flat_map(|address| frames_at(*address));
    let mut own = frames.filter(|frame| frame.own_place(None).is_some());
    own.find_map(|frame| Some(frame.file?.strip_suffix(&given)?.to_owned() + "/"))
}

#[derive(Default)]
pub(super) struct Symbols {
    workspace: Option<Option<String>>,
    places: foldhash::HashMap<usize, Vec<Arc<str>>>,
}

impl Symbols {
    /// The innermost of the program's own frames in a stack of return addresses.
    pub fn own_places(&mut self, addresses: &[usize]) -> Vec<Arc<str>> {
        let (workspace, mut all) =
            (self.workspace.get_or_insert_with(workspace).as_deref(), Vec::new());
        if self.places.len() > ADDRESSES {
            self.places.clear();
        }
        for &address in addresses {
            let places = self.places.entry(address).or_insert_with(|| {
                let frames = frames_at(address);
                frames
                    .iter()
                    .filter_map(|frame| frame.own_place(workspace))
                    .map(Arc::from)
                    .collect()
            });
            all.extend_from_slice(places);
        }
        all.dedup();
        all.truncate(STACK_FRAMES);
        all
    }
}
