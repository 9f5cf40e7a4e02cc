//! Runs testdrive (`.td`) scripts over the Postgres wire, against hydralog or any other server.
//!
//! `docs/testdrive.md` describes the format.
//!
//! ```
//! # #[cfg(feature = "testdrive")] {
//! use hydralog::testdrive::{Options, run_text};
//!
//! let report = run_text("sum.td", "> SELECT 1 + 1, 'a b'\n2 \"a b\"\n", &Options::default());
//! assert!(report.failure.is_none());
//! # }
//! ```

mod actions;
mod cells;
mod check;
mod failure;
mod junit;
mod options;
mod own_server;
mod parse;
mod report;
mod rewrite;
mod runner;
#[cfg(test)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub use self::failure::Failure;
pub use self::junit::junit;
pub use self::options::Options;
pub use self::report::Report;

/// The scripts that `paths` name, with folders searched for `*.td`, in order. None is an error.
pub fn find_scripts(paths: &[PathBuf]) -> std::io::Result<Vec<PathBuf>> {
    fn search(folder: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
        let mut entries = std::fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries {
            if entry.file_type()?.is_dir() {
                search(&entry.path(), found)?;
            } else if entry.path().extension().is_some_and(|extension| extension == "td") {
                found.push(entry.path());
            }
        }
        Ok(())
    }
    let mut found = Vec::new();
    for path in paths {
        let (before, named) = (found.len(), |cause: String| {
            std::io::Error::other(format!("{}: {cause}", path.display()))
        });
        match std::fs::metadata(path).map_err(|error| named(error.to_string()))?.is_dir() {
            true => search(path, &mut found).map_err(|error| named(error.to_string()))?,
            false => found.push(path.clone()),
        }
        if found.len() == before {
            return Err(named("no .td scripts found".into()));
        }
    }
    if found.is_empty() { Err(std::io::Error::other("no .td scripts found")) } else { Ok(found) }
}

/// Runs the script in a file, and with [`Options::rewrite`] saves its new text.
pub fn run_file(path: &Path, options: &Options) -> Report {
    let unreadable = |cause: &dyn std::fmt::Display| Failure::of_file(path, cause.to_string());
    let mut report = match std::fs::read(path).map(String::from_utf8) {
        Ok(Ok(text)) => run_text(path, &text, options),
        failed => {
            let failure = failed.map_or_else(
                |error| unreadable(&error),
                |_| unreadable(&"the script is not UTF-8"),
            );
            Report {
                path: path.into(),
                elapsed: Duration::ZERO,
                failure: Some(failure),
                rewritten: None,
            }
        }
    };
    if let Some(Err(error)) = report.rewritten.as_ref().map(|text| rewrite::save(path, text)) {
        report.failure = Some(unreadable(&format!("cannot rewrite it: {error}")));
    }
    report
}

/// Runs a script; `path` is only for messages. It runs on a thread and a runtime of its own, so
/// this may be called from any.
pub fn run_text(path: impl AsRef<Path>, text: &str, options: &Options) -> Report {
    let (path, started) = (path.as_ref(), Instant::now());
    let mut edits = Vec::new();
    let outcome = parse::parse(text).and_then(|commands| match options.parse_only {
        true => Ok(()),
        false => {
            actions::validate(&commands).and_then(|()| runner::run(&commands, options, &mut edits))
        }
    });
    Report {
        path: path.into(),
        elapsed: started.elapsed(),
        failure: outcome.err().map(|fault| fault.locate(path, text)),
        rewritten: Some(rewrite::apply(text, &edits)).filter(|new| new != text),
    }
}

/// Runs scripts `jobs` at a time, calling `finished` as each ends. The reports keep their order.
pub fn run_files(
    paths: &[PathBuf],
    options: &Options,
    jobs: usize,
    finished: &(dyn Fn(&Report) + Sync),
) -> Vec<Report> {
    let (next, reports) =
        (AtomicUsize::new(0), paths.iter().map(|_| std::sync::OnceLock::new()).collect::<Vec<_>>());
    std::thread::scope(|scope| {
        for _ in 0..jobs.clamp(1, paths.len().max(1)) {
            scope.spawn(|| {
                let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for at in mine.take_while(|at| *at < paths.len()) {
                    finished(reports[at].get_or_init(|| run_file(&paths[at], options)));
                }
            });
        }
    });
    reports.into_iter().filter_map(std::sync::OnceLock::into_inner).collect()
}
