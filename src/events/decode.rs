//! Turns a file's bytes into text with `\n` line ends, however an editor saved it.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use super::LineError;

/// The detector takes its bias from a web domain. This one favours Windows-1252.
const WESTERN: &[u8] = b"uk";

pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, LineError> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let (text, encoding, damaged) =
        detector.guess(Some(WESTERN), Utf8Detection::Allow).decode(bytes);
    if text.lines().next().is_some_and(|line| line.contains('\0')) {
        let cause = "the file is compressed, a workbook, UTF-32, or UTF-16 without a byte order \
                     mark; save it as UTF-8 text";
        return Err(LineError { line: 1, cause: cause.into() });
    }
    if damaged {
        let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
        return Err(LineError {
            line,
            cause: format!("the text is not valid {}", encoding.name()),
        });
    }
    if text.contains(['\r', '\u{feff}', '\u{1a}']) {
        let unix = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
        // Joined files carry their byte order marks along, and DOS tools end a file with Ctrl-Z.
        let unix = unix.replace("\n\u{feff}", "\n");
        return Ok(unix
            .trim_start_matches('\u{feff}')
            .trim_end_matches('\u{1a}')
            .to_owned()
            .into());
    }
    Ok(text)
}
