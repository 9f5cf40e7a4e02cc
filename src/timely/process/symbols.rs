//! Turns addresses into the program's own places, reading each address once.

use std::ffi::c_void;
use std::panic::Location;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::frames::Frame;
use super::raw::own_stack;
use crate::ledger::STACK_FRAMES;

/// How many addresses are remembered.
const ADDRESSES: usize = 1 << 16;

/// The program's first call of ours.
struct FirstCall {
    /// As the compiler was given it.
    file: &'static str,
    addresses: Vec<usize>,
    executable_written_at: Option<SystemTime>,
}

static FIRST_CALL: OnceLock<FirstCall> = OnceLock::new();

/// Notes the call of a function that is `#[track_caller]`. Debug information has that file's whole path,
/// and what comes before the part that the compiler was given is the workspace's folder.
#[track_caller]
pub(crate) fn find_workspace() {
    let file = Location::caller().file();
    FIRST_CALL.get_or_init(|| FirstCall {
        file,
        addresses: own_stack::walk(&mut [0; 32]).into(),
        executable_written_at: executable_written_at(),
    });
}

fn executable_written_at() -> Option<SystemTime> {
    std::env::current_exe().ok()?.metadata().ok()?.modified().ok()
}

/// Symbols are read by the executable's path, where a build or a deploy may have put another.
fn is_executable_unchanged() -> bool {
    let at_first = FIRST_CALL.get().and_then(|call| call.executable_written_at);
    at_first.is_some() && at_first == executable_written_at()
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
    let FirstCall { file, addresses, .. } = FIRST_CALL.get()?;
    let given = format!("/{}", file.replace('\\', "/"));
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
    /// The innermost of the program's own frames in a stack of return addresses; none if that would
    /// take symbols that are gone.
    pub fn own_places(&mut self, addresses: &[usize]) -> Vec<Arc<str>> {
        let (workspace, mut all) =
            (self.workspace.get_or_insert_with(workspace).as_deref(), Vec::new());
        if self.places.len() > ADDRESSES {
            self.places.clear();
        }
        for address in addresses {
            if !self.places.contains_key(address) {
                let frames = frames_at(*address);
                if !is_executable_unchanged() {
                    return Vec::new();
                }
                let places = frames.iter().filter_map(|frame| frame.own_place(workspace));
                self.places.insert(*address, places.map(Arc::from).collect());
            }
            all.extend_from_slice(&self.places[address]);
        }
        all.dedup();
        all.truncate(STACK_FRAMES);
        all
    }
}
