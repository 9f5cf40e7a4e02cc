//! `hydralog testdrive`.

use std::io::Write;

use hydralog::insight::printable;
use hydralog::testdrive::{Options, Report, find_scripts, junit, run_files};

use crate::args;
use crate::exit::{Exit, Outcome, unusable};

pub fn run(args: args::Testdrive) -> Outcome {
    let scripts = find_scripts(&args.paths).map_err(unusable)?;
    let mut options = Options::default();
    options.target = args.url.map(|url| url.parse()).transpose().map_err(unusable)?;
    (options.parse_only, options.rewrite, options.variables) =
        (args.parse_only, args.rewrite, args.var);
    (options.timeout, options.seed) = (args.default_timeout, args.seed.unwrap_or(options.seed));
    let reports = run_files(&scripts, &options, args.jobs.into(), &print);
    if let Some(path) = &args.junit {
        std::fs::write(path, junit(&reports))
            .map_err(|error| unusable(format!("{}: {error}", path.display())))?;
    }
    let failures: Vec<_> = reports.iter().filter_map(|report| report.failure.as_ref()).collect();
    // A closed pipe must not turn a failure into success.
    let _ = writeln!(
        std::io::stdout(),
        "{} passed, {} failed",
        reports.len() - failures.len(),
        failures.len()
    );
    let summary =
        format!("{} of {} scripts failed (--seed {})", failures.len(), reports.len(), options.seed);
    match failures[..] {
        [] => Ok(()),
        _ if failures.iter().all(|failure| failure.is_unreadable) => Err(Exit::Unusable(summary)),
        _ => Err(Exit::Failed(summary)),
    }
}

fn print(report: &Report) {
    let verdict = match (&report.failure, &report.rewritten) {
        (Some(_), _) => "FAILED",
        (None, Some(_)) => "rewrote",
        (None, None) => "ok",
    };
    let failure =
        report.failure.as_ref().map(|failure| format!("\n{failure}\n ")).unwrap_or_default();
    let text = format!(
        "{verdict:<7} {} ({:.2}s){failure}",
        report.path.display(),
        report.elapsed.as_secs_f64()
    );
    let lines: Vec<_> = text.lines().map(|line| printable(line.trim_end())).collect();
    let _ = writeln!(std::io::stdout(), "{}", lines.join("\n"));
}
