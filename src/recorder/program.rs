//! Which program this process is.

use crate::ledger::Program;

/// The name of a replica that the host has not named, and whose executable is not known.
const UNNAMED: &str = "default";

pub(super) fn this_program() -> Program {
    let host = hostname::get().ok().map(|name| name.to_string_lossy().into());
    Program { executable: executable(), host, pid: Some(std::process::id()) }
}

pub(super) fn default_replica() -> String {
    executable().unwrap_or(UNNAMED.into())
}

fn executable() -> Option<String> {
    let path = std::env::current_exe().ok()?;
    let name = path.file_name()?.to_string_lossy();
    // Linux marks the path of an executable that a deploy has replaced since it started.
    Some(name.trim_end_matches(" (deleted)").into())
}
