//! Reads a script into commands, in one pass. Variables are left for the runner.

use std::ops::{Range, RangeInclusive};

use super::cells;
use super::failure::Fault;

#[derive(Debug)]
pub(super) struct Command {
    /// The byte where it starts.
    pub at: usize,
    /// The byte after its last line, where a first body line would go.
    pub end: usize,
    /// The values of `mz_version_num()` for which it runs.
    pub versions: Option<RangeInclusive<i64>>,
    pub kind: Kind,
    pub body: Vec<Line>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    /// `>`
    Rows(String),
    /// `!`
    Error(String),
    /// `?`
    Text(String),
    /// `$`
    Action { name: String, args: Vec<(String, String)> },
}

/// A line of a body, or a command's with any that continue it.
#[derive(Debug)]
pub(super) struct Line {
    pub text: String,
    /// Its bytes in the script, line ends included.
    pub span: Range<usize>,
}

const SIGILS: [char; 4] = ['>', '!', '?', '$'];
const BRACKETS: [char; 4] = ['[', ']', '{', '}'];

/// A command whose first line has been read.
struct Draft {
    sigil: char,
    header: Line,
    body: Vec<Line>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Command>, Fault> {
    if let Some(at) = text.trim_end().find('\r').filter(|_| !text.trim_end().contains('\n')) {
        return Err(Fault::syntax(at, "lines end in CR alone; save the script with LF or CRLF"));
    }
    let (mut commands, mut draft) = (Vec::new(), None::<Draft>);
    let mut offset = text.len() - text.trim_start_matches('\u{feff}').len();
    for raw in text[offset..].split_inclusive('\n') {
        let (span, line) = (offset..offset + raw.len(), raw.trim_end());
        offset = span.end;
        match (&mut draft, line.chars().next()) {
            (_, Some('#')) => {}
            (_, Some(sigil)) if SIGILS.contains(&sigil) => {
                let next = Draft {
                    sigil,
                    header: Line { text: line[1..].into(), span },
                    body: Vec::new(),
                };
                commands.extend(draft.replace(next).map(finish).transpose()?);
            }
            (Some(draft), _) => draft.add(line, span),
            (None, None) => {}
            (None, Some(_)) => {
                return Err(Fault::syntax(
                    span.start,
                    "expected a command, which starts with >, !, ? or $",
                ));
            }
        }
    }
    commands.extend(draft.map(finish).transpose()?);
    if commands.is_empty() {
        return Err(Fault::syntax(0, "the script has no commands"));
    }
    Ok(commands)
}

impl Draft {
    fn add(&mut self, line: &str, span: Range<usize>) {
        let verbatim = self.sigil == '?' && !self.body.is_empty();
        if let Some(rest) = line.strip_prefix("  ").filter(|_| self.body.is_empty()) {
            self.header.text.extend([if self.sigil == '$' { " " } else { "\n" }, rest]);
            self.header.span.end = span.end;
        } else if !line.is_empty() || verbatim {
            self.body.push(Line { text: line.strip_prefix('\\').unwrap_or(line).into(), span });
        }
    }
}

fn finish(Draft { sigil, header, mut body }: Draft) -> Result<Command, Fault> {
    let at = header.span.start;
    let (versions, text) = match header.text.strip_prefix('[') {
        Some(rest) => {
            let guard =
                rest.split_once(']').and_then(|(guard, rest)| Some((Some(versions(guard)?), rest)));
            let unreadable = "unreadable version guard; write it like [version>=2601] or \
                              [2500<=version<2601]";
            guard.ok_or_else(|| Fault::syntax(at + 1, unreadable))?
        }
        None => (None, &*header.text),
    };
    let text = text.trim();
    if text.is_empty() {
        return Err(Fault::syntax(at, format!("nothing follows {sigil}")));
    }
    let kind = match sigil {
        '>' => {
            for line in &body {
                cells::split(&line.text, |_| Ok(String::new()))
                    .map_err(|message| Fault::syntax(line.span.start, message))?;
            }
            Kind::Rows(text.into())
        }
        '!' => {
            check_error_body(at, &body)?;
            Kind::Error(text.into())
        }
        '?' => {
            // A line that was a lone backslash is an empty line that is meant.
            while body.pop_if(|line| line.text.is_empty() && line.span.len() <= 2).is_some() {}
            Kind::Text(text.into())
        }
        _ => action(text).map_err(|message| Fault::syntax(at, message))?,
    };
    Ok(Command { at, end: header.span.end, versions, kind, body })
}

fn check_error_body(at: usize, body: &[Line]) -> Result<(), Fault> {
    let starts = |line: &Line, prefixes: &[&str]| {
        prefixes.iter().any(|prefix| line.text.starts_with(prefix))
    };
    let first = body
        .first()
        .filter(|line| line.text == "timeout" || starts(line, &["contains:", "exact:", "regex:"]));
    let place = body.first().map_or(at, |line| line.span.start);
    first.ok_or_else(|| {
        Fault::syntax(place, "expected contains:TEXT, exact:TEXT, regex:RE or timeout")
    })?;
    match body[1..].iter().find(|line| !starts(line, &["detail:", "hint:"])) {
        Some(line) => Err(Fault::syntax(
            line.span.start,
            "expected detail:TEXT, hint:TEXT or the next command",
        )),
        None => Ok(()),
    }
}

fn versions(guard: &str) -> Option<RangeInclusive<i64>> {
    let guard = guard.replace(' ', "");
    let (before, after) = guard.split_once("version")?;
    let number = |text: &str| text.parse::<u32>().ok().map(i64::from);
    let low = match before {
        "" if after.is_empty() => return None,
        "" => i64::MIN,
        _ => before
            .strip_suffix("<=")
            .map_or_else(|| Some(number(before.strip_suffix('<')?)? + 1), number)?,
    };
    let (operator, bound) =
        after.split_at(after.find(|c| !"<=>".contains(c)).unwrap_or(after.len()));
    Some(match operator {
        "" if bound.is_empty() => low..=i64::MAX,
        "<" => low..=number(bound)? - 1,
        "<=" => low..=number(bound)?,
        "=" if before.is_empty() => number(bound)?..=number(bound)?,
        ">" if before.is_empty() => number(bound)? + 1..=i64::MAX,
        ">=" if before.is_empty() => number(bound)?..=i64::MAX,
        _ => return None,
    })
}

fn action(text: &str) -> Result<Kind, String> {
    let (name, mut rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (mut args, mut seen) = (Vec::new(), std::collections::HashSet::new());
    while let text = rest.trim_start()
        && !text.is_empty()
    {
        let (key, after) =
            text.split_at(text.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(text.len()));
        if key.is_empty()
            || !key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        {
            return Err(format!(
                "the argument name \"{key:.80}\" is not made of lower-case letters, digits and \
                 dashes"
            ));
        }
        if !seen.insert(key) {
            return Err(format!("the argument \"{key}\" is given twice"));
        }
        let (value, after) = after.strip_prefix('=').map_or(Ok((String::new(), after)), value)?;
        args.push((key.into(), value));
        rest = after;
    }
    Ok(Kind::Action { name: name.into(), args })
}

/// Reads an argument's value, and gives the text after it.
fn value(text: &str) -> Result<(String, &str), String> {
    let (mut value, mut closers, mut quoted) = (String::new(), Vec::new(), false);
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' if quoted
                && closers.is_empty()
                && chars.next_if(|next| next.1 == '"').is_some() =>
            {
                value.push('"');
                continue;
            }
            '\\' if quoted || !closers.is_empty() || text[at + 1..].starts_with(BRACKETS) => {
                value.extend([c].into_iter().chain(chars.next().map(|next| next.1)));
                continue;
            }
            '"' if quoted || closers.is_empty() || opens_json_string(&value, &text[at + 1..]) => {
                quoted = !quoted
            }
            _ if quoted => {}
            '{' => closers.push('}'),
            '[' => closers.push(']'),
            _ if closers.last() == Some(&c) => drop(closers.pop()),
            _ if c.is_whitespace() && closers.is_empty() => return Ok((value, &text[at..])),
            _ => {}
        }
        value.extend(Some(c).filter(|c| *c != '"' || !closers.is_empty()));
    }
    match closers.last() {
        _ if quoted => Err("an argument's quote is not closed".into()),
        Some(closer) => Err(format!("an argument lacks its closing {closer}")),
        None => Ok((value, "")),
    }
}

/// Whether a quote in brackets starts a string, whose own brackets do not count. The one in a
/// pattern such as `[^"]` or `["']` does not.
fn opens_json_string(before: &str, after: &str) -> bool {
    let ends_string =
        |(at, _): (usize, _)| after[at + 1..].trim_start().starts_with([',', ':', ']', '}']);
    before.trim_end().ends_with(['[', '{', ',', ':']) && after.match_indices('"').any(ends_string)
}
