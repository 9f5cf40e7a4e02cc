//! Spells PostgreSQL's regular expressions for the `regex` crate, or refuses them.

use datafusion::logical_expr::{ScalarUDF, Volatility};

use super::computed::{self, Form};
use super::guards::allowance::checkpoint;
use crate::pg::{SqlError, SqlResult, Type, Value};

/// The function that takes a pattern, its flags, and whether it matters what exactly matches.
pub(super) const PATTERN: &str = "hydralog_pattern";
/// The function that takes the replacement of `regexp_replace`.
pub(super) const REPLACEMENT: &str = "hydralog_replacement";

/// A longer pattern could take too long to parse, and is left to the guard of the match.
const CHECKED_BYTES: usize = 2048;

pub(super) fn named() -> [ScalarUDF; 2] {
    let evaluate = |args: &[&Value]| match args {
        [Value::Text(text), Value::Text(flags), Value::Bool(needs_extent)] => {
            Ok(Value::Text(pattern(text, flags, *needs_extent)?.into()))
        }
        [Value::Text(text)] => Ok(Value::Text(replacement(text).into())),
        _ => Ok(Value::Null),
    };
    [(PATTERN, &[Type::Text, Type::Text, Type::Bool][..]), (REPLACEMENT, &[Type::Text])].map(
        |(name, takes)| {
            let takes = takes.to_vec();
            let form = move |_: &_| Some(Form::new(takes.clone(), &Type::Text, evaluate));
            computed::function(name, Volatility::Immutable, form)
        },
    )
}

fn refuse<T>(what: impl std::fmt::Display) -> SqlResult<T> {
    Err(SqlError::unsupported(format!("{what} in a regular expression")))
}

/// PostgreSQL takes the longest match, and the crate the first that it finds. So where the extent of
/// a match is needed, what could make those differ is refused.
fn pattern(text: &str, flags: &str, needs_extent: bool) -> SqlResult<String> {
    if let Some(flag) = flags.chars().find(|flag| !"gics".contains(*flag)) {
        return refuse(format!("the flag {flag:?}"));
    }
    let embedded = text.strip_prefix("(?i)");
    let ignores_case = embedded.is_some() || flags.rfind('i') > flags.rfind('c');
    let mut out = String::from(if ignores_case { "(?si)" } else { "(?s)" });
    let (mut rest, mut previous) = (embedded.unwrap_or(text), '(');
    while let Some(letter) = next(&mut rest) {
        let is_count = letter == '{' && rest.starts_with(|c: char| c.is_ascii_digit());
        let repeats = is_count || "*+?".contains(letter);
        match letter {
            '\\' => out += &escape(&mut rest)?,
            '[' => out += &class(&mut rest)?,
            '(' if rest.starts_with("?:") => (out, rest) = (out + "(?:", &rest[2..]),
            _ if repeats && previous == '(' => {
                return refuse(format!("{letter} with nothing before it"));
            }
            '|' if needs_extent => return refuse("|, where the text that matches is needed,"),
            _ if repeats && needs_extent && "*+?})".contains(previous) => {
                return refuse(
                    "a repeated group or a lazy repetition, where the text that matches is needed,",
                );
            }
            '{' if !is_count => out += r"\{",
            _ => out.push(letter),
        }
        previous = letter;
    }
    checkpoint()?;
    if text.len() > CHECKED_BYTES {
        return if needs_extent { refuse("so much text") } else { Ok(out) };
    }
    let parsed = regex_syntax::parse(&out)
        .map_err(|_| SqlError::unsupported(format!("the regular expression \"{text:.200}\"")))?;
    // The crate skips an empty match that follows another match.
    let lengths = [parsed.properties().minimum_len(), parsed.properties().maximum_len()];
    if flags.contains('g') && lengths[0] == Some(0) && lengths[1] != Some(0) {
        return refuse("finding every match of what may be empty");
    }
    Ok(out)
}

fn next(rest: &mut &str) -> Option<char> {
    let letter = rest.chars().next()?;
    *rest = &rest[letter.len_utf8()..];
    Some(letter)
}

/// What follows a backslash.
fn escape(rest: &mut &str) -> SqlResult<String> {
    Ok(match next(rest) {
        Some('d') => "[0-9]".into(),
        Some('D') => "[^0-9]".into(),
        Some('y') => r"\b".into(),
        Some('Y') => r"\B".into(),
        Some('m') => r"\<".into(),
        Some('M') => r"\>".into(),
        Some('Z') => r"\z".into(),
        Some(same) if "AsSwWfnrtv".contains(same) => format!("\\{same}"),
        Some(other) if !other.is_alphanumeric() => regex_syntax::escape(&other.to_string()),
        other => return refuse(format!("\\{}", String::from_iter(other))),
    })
}

/// What follows a bracket, up to the one that closes it.
fn class(rest: &mut &str) -> SqlResult<String> {
    const NAMED: [(&str, &str); 8] = [
        (":alpha:]", r"\p{Alphabetic}"),
        (":alnum:]", r"\p{Alphabetic}\d"),
        (":upper:]", r"\p{Uppercase}"),
        (":lower:]", r"\p{Lowercase}"),
        (":digit:]", "0-9"),
        (":xdigit:]", "0-9a-fA-F"),
        (":space:]", r"\s"),
        (":blank:]", r" \t"),
    ];
    let mut out = String::from("[");
    loop {
        match next(rest) {
            None => return refuse("a [ with no ]"),
            Some(']') if out != "[" && out != "[^" => return Ok(out + "]"),
            Some('\\') => out += &escape(rest)?,
            Some('[') if rest.starts_with([':', '.', '=']) => {
                let Some((name, members)) = NAMED.iter().find(|named| rest.starts_with(named.0))
                else {
                    return refuse(format!("[{rest:.8}"));
                };
                (out, *rest) = (out + members, &rest[name.len()..]);
            }
            Some('-') if rest.starts_with('-') => return refuse("-- between brackets"),
            Some(special @ ('[' | ']' | '&' | '~')) => out.extend(['\\', special]),
            Some(letter) => out.push(letter),
        }
    }
}

fn replacement(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(letter) = next(&mut rest) {
        let escaped = rest.chars().next().filter(|_| letter == '\\');
        match (letter, escaped) {
            (_, Some(group @ '1'..='9')) => out += &format!("${{{group}}}"),
            (_, Some('&')) => out += "${0}",
            // DataFusion would take a digit after it for a group. No group has this name.
            ('\\', _) => out += "\\${none}",
            ('$', _) => out += "$$",
            _ => out.push(letter),
        }
        if matches!(escaped, Some('1'..='9' | '&' | '\\')) {
            next(&mut rest);
        }
    }
    out
}
