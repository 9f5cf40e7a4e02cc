//! Turns a file's bytes into text with `\n` line ends, however an editor saved it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::LineError;

pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, LineError> {
    let refuse = |cause: &str| Err(LineError { line: 1, cause: cause.into() });
    let (encoding, skip) = match bytes {
        [0x1f, 0x8b, ..] => return refuse("the file is compressed; unpack it first"),
        [b'P', b'K', 3, 4, ..] => {
            return refuse("the file is a workbook or archive; save it as CSV");
        }
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return refuse("the file is UTF-32; save it as UTF-8");
        }
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => Encoding::for_bom(bytes).unwrap_or((UTF_8, 0)),
    };
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[skip..]);
    let text = match damaged {
        false => text,
        // Spreadsheets on Windows save "CSV" in this code page. Text that is otherwise UTF-8
        // is damaged instead, and guessing would garble it.
        true if encoding == UTF_8
            && skip == 0
            && text.chars().all(|c| c.is_ascii() || c == '\u{fffd}') =>
        {
            WINDOWS_1252.decode_without_bom_handling(bytes).0
        }
        true => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            return Err(LineError {
                line,
                cause: format!("the text is not valid {}", encoding.name()),
            });
        }
    };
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
