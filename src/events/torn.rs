//! Finds the lines of a JSON Lines file that a kill cut short.
//!
//! It works on bytes, since a cut can split a character.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::LINE_BYTES;
use super::json::read_run;

/// Overwrites each torn line with spaces, and gives their numbers.
///
/// A line is torn if it is the start of an object, and is the last, or another line is glued to
/// it, or a new run begins somewhere after it. Anything else is left for the reader to refuse.
pub(super) fn blank_torn_lines(bytes: &mut [u8]) -> Vec<usize> {
    let (mut torn, mut cut, mut runs) = (Vec::new(), Vec::new(), HashSet::new());
    let (mut at_end, skipped) = (0, if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
    for (number, line) in (1..).zip(bytes[skipped..].split_mut(|byte| *byte == b'\n')) {
        if line.trim_ascii().is_empty() {
            continue;
        }
        let mut run = read_run(line);
        if run.is_none() {
            if let Some(at) = glued_at(line) {
                line[..at].fill(b' ');
                torn.push(number);
                run = read_run(line);
            } else if is_cut(line) {
                cut.push((number, line));
                at_end = 1;
                continue;
            }
        }
        at_end = 0;
        if run.is_some_and(|run| runs.insert(run)) {
            torn.extend(cut.drain(..).map(blank));
        }
    }
    torn.extend(cut.drain(cut.len() - at_end..).map(blank));
    torn.sort_unstable();
    torn
}

fn blank((number, line): (usize, &mut [u8])) -> usize {
    line.fill(b' ');
    number
}

/// Whether more bytes could make a JSON object of `line`. A power cut may leave zeros for them.
fn is_cut(line: &[u8]) -> bool {
    let end = line.iter().rposition(|byte| !b"\0\r".contains(byte)).map_or(0, |last| last + 1);
    // A digit more completes a number that is cut at its sign, its point or its exponent.
    let runs_out = |tail: &[u8]| {
        let text = [&line[..end], tail].concat();
        serde_json::from_slice::<IgnoredAny>(&text).is_err_and(|error| error.is_eof())
    };
    line.starts_with(b"{") && (runs_out(b"") || runs_out(b"0"))
}

/// Where an event begins that another writer appended to a torn line.
fn glued_at(line: &[u8]) -> Option<usize> {
    let starts = (1..line.len().min(LINE_BYTES)).filter(|at| line[*at..].starts_with(b"{\""));
    let mut whole = starts.take(1000).filter(|at| read_run(&line[*at..]).is_some());
    whole.next().filter(|at| {
        let head = &line[..*at];
        is_cut(head) || read_run(head).is_some()
    })
}
