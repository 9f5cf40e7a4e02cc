//! Writes reports as JUnit XML.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;

/// The library would drop control characters, and they may be the difference that failed a script.
fn spelled_out(text: &str) -> String {
    let illegal = |c: char| c < ' ' && !"\t\n".contains(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars()
        .map(|c| if illegal(c) { c.escape_unicode().to_string() } else { c.to_string() })
        .collect()
}

/// One test suite, with a case for each script. A failure carries its place and its difference.
pub fn junit(reports: &[Report]) -> String {
    let case = |report: &Report| {
        let mut status = TestCaseStatus::success();
        if let Some(failure) = &report.failure {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(spelled_out(&failure.headline()));
            status.set_description(spelled_out(&failure.to_string()));
        }
        let mut case = TestCase::new(spelled_out(&report.path.display().to_string()), status);
        case.set_classname("testdrive").set_time(report.elapsed);
        case
    };
    let time = reports.iter().map(|report| report.elapsed).sum();
    let (mut suite, mut all) = (TestSuite::new("testdrive"), quick_junit::Report::new("testdrive"));
    suite.set_time(time).add_test_cases(reports.iter().map(case));
    // Writing to memory cannot fail.
    all.set_time(time).add_test_suite(suite).to_string().unwrap_or_default()
}
