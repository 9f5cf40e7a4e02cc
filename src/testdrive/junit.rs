//! Writes reports as JUnit XML.

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Report;

/// XML 1.0 has no way to write most control characters, so they are spelled out.
fn legal(text: &str) -> String {
    let illegal = |c: char| c < ' ' && !"\t\n".contains(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars()
        .map(|c| if illegal(c) { c.escape_unicode().to_string() } else { c.to_string() })
        .collect()
}

/// One test suite, with a case for each script. A failure carries its place and its difference.
pub fn junit(reports: &[Report]) -> String {
    let seconds = |reports: &[Report]| {
        format!("{:.3}", reports.iter().map(|r| r.elapsed.as_secs_f64()).sum::<f64>())
    };
    let failures = reports.iter().filter(|report| report.failure.is_some()).count();
    let (tests, failures, time) =
        (reports.len().to_string(), failures.to_string(), seconds(reports));
    let totals = [
        ("name", "testdrive"),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", "0"),
        ("time", &time),
    ];
    let case = |xml: &mut Writer<Vec<u8>>, report: &Report| {
        let (name, time) =
            (legal(&report.path.display().to_string()), seconds(std::slice::from_ref(report)));
        let case = xml.create_element("testcase").with_attributes([
            ("name", &*name),
            ("classname", "testdrive"),
            ("time", &time),
        ]);
        let Some(failure) = &report.failure else { return case.write_empty().map(drop) };
        let inner = |xml: &mut Writer<_>| {
            let element = xml
                .create_element("failure")
                .with_attribute(("message", &*legal(&failure.headline())));
            element.write_text_content(BytesText::new(&legal(&failure.to_string()))).map(drop)
        };
        case.write_inner_content(inner).map(drop)
    };
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    // Writing to memory cannot fail.
    let _ = xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)));
    let _ = xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite
            .write_inner_content(|xml| reports.iter().try_for_each(|report| case(xml, report)))
            .map(drop)
    });
    String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n"
}
