//! Each script in `testdrive/` as a named test, and scripts that must fail, each for its reason.

use std::path::Path;

use hydralog::testdrive::{Options, find_scripts, junit, run_file};
use libtest_mimic::{Arguments, Trial};

const MUST_FAIL: [(&str, &str); 5] = [
    (
        "wrong_row",
        ":3:1: the rows differ (expected 1, got 1; - missing, + unexpected)\n    3 | > SELECT 1\n\
         - 2\n+ 1",
    ),
    ("extra_duplicate", "the rows differ (expected 1, got 2"),
    ("wrong_error_text", "\n+ contains:relation \"nowhere\" does not exist"),
    ("unexpected_success", "the statement succeeded, but it was expected to fail"),
    ("violated_always", ":6:1: always \"empty\" is violated"),
];

fn main() -> std::io::Result<std::process::ExitCode> {
    let passing = find_scripts(&["testdrive".into()])?.into_iter().map(|path| {
        Trial::test(path.display().to_string(), move || {
            run_file(&path, &Options::default()).failure.map_or(Ok(()), |f| Err(f.into()))
        })
    });
    let failing = MUST_FAIL.map(|(name, reason)| {
        Trial::test(format!("must_fail/{name}"), move || {
            let report = run_file(
                &Path::new("tests/fixtures/must_fail").join(name).with_extension("td"),
                &Options::default(),
            );
            let failure = report.failure.as_ref().ok_or("it passed")?.to_string();
            let in_xml = junit(&[report])
                .contains(&format!("<failure message=\"tests/fixtures/must_fail/{name}.td:"));
            if failure.contains(reason) && in_xml { Ok(()) } else { Err(failure.into()) }
        })
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), passing.chain(failing).collect()).exit_code())
}
