//! Rows as a script writes them: splitting a line into cells, and spelling values for one.

use crate::pg::text::split_array;
use crate::pg::{Table, Type, Value};

/// The cells of a line. The value that `variable` gives for a `${name}` stays within its cell.
pub(super) fn split(
    line: &str,
    variable: impl Fn(&str) -> Result<String, String>,
) -> Result<Vec<String>, String> {
    let (mut cells, mut cell, mut quoted) = (Vec::new(), None::<String>, false);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        let reference = chars.as_str().strip_prefix('{').filter(|_| c == '$');
        if let Some((name, after)) = reference.and_then(|rest| rest.split_once('}')) {
            cell.get_or_insert_default().push_str(&variable(name)?);
            chars = after.chars();
            continue;
        }
        match c {
            '"' => {
                quoted = !quoted;
                cell.get_or_insert_default();
            }
            '\\' if quoted => cell.get_or_insert_default().push(match chars.next() {
                Some('n') => '\n',
                Some('t') => '\t',
                Some('r') => '\r',
                Some('0') => '\0',
                other => other.unwrap_or('\\'),
            }),
            _ if c.is_whitespace() && !quoted => cells.extend(cell.take()),
            _ => cell.get_or_insert_default().push(c),
        }
    }
    cells.extend(cell);
    if quoted {
        Err("a quote is not closed; inside quotes, write a quote as \\\"".into())
    } else {
        Ok(cells)
    }
}

/// The line that [`split`] reads back as `cells`, and that nothing takes for anything else.
pub(super) fn join(cells: &[String]) -> String {
    let spell = |(index, cell): (usize, &String)| {
        let special = |c: char| c.is_whitespace() || c == '"' || c == '\0';
        let misleading = cell.starts_with(['>', '!', '?', '$', '#', '\\'])
            || is_rule(cell)
            || cells.get(1..4).is_some_and(|w| w == ["values", "hashing", "to"]);
        if !(cell.is_empty()
            || cell.contains(special)
            || cell.contains("${")
            || index == 0 && misleading)
        {
            return cell.clone();
        }
        let escapes = [
            ("\\", "\\\\"),
            ("\"", "\\\""),
            ("\n", "\\n"),
            ("\t", "\\t"),
            ("\r", "\\r"),
            ("\0", "\\0"),
            ("${", "$\\{"),
        ];
        format!(
            "\"{}\"",
            escapes.into_iter().fold(cell.clone(), |cell, (from, to)| cell.replace(from, to))
        )
    };
    cells.iter().enumerate().map(spell).collect::<Vec<_>>().join(" ")
}

/// Whether the line is the dashes under column names.
pub(super) fn is_rule(line: &str) -> bool {
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

/// A result's rows, with each value as scripts spell it.
pub(super) fn of(table: &Table) -> Vec<Vec<String>> {
    let cell = |(cell, (_, ty)): (&Option<String>, &(_, Type))| {
        cell.as_ref().map_or("<null>".into(), |text| spell(text, ty))
    };
    table.rows.iter().map(|row| row.iter().zip(&table.columns).map(cell).collect()).collect()
}

/// Respells PostgreSQL's text. What cannot be read, such as `infinity`, is left as it is.
fn spell(text: &str, ty: &Type) -> String {
    let respelled = || match (ty, Value::parse(text, ty).ok()?) {
        (_, Value::Bool(value)) => Some(value.to_string()),
        (Type::Float4, _) => Some(text.parse::<f32>().ok()?.to_string()),
        (_, Value::Float(value)) => Some(value.0.to_string()),
        (_, Value::Bytes(bytes)) => Some(bytes.escape_ascii().to_string()),
        (Type::Timestamp | Type::TimestampTz | Type::Time, Value::Int(micros)) => {
            let time = chrono::DateTime::from_timestamp_micros(micros)?;
            Some(match ty {
                Type::Time => time.time().to_string(),
                Type::Timestamp => time.naive_utc().to_string(),
                _ => time.to_string(),
            })
        }
        _ => None,
    };
    match ty {
        Type::Jsonb => compact(text),
        Type::Interval => text.replace(" mon", " month"),
        Type::Array(item) => array(text, item).unwrap_or_else(|| text.into()),
        Type::Text => text.into(),
        _ => respelled().unwrap_or_else(|| text.into()),
    }
}

/// JSON with no spaces and its keys in order. Numbers keep their digits.
fn compact(text: &str) -> String {
    use serde_json::value::RawValue;
    fn write(text: &str, depth: usize) -> Option<String> {
        let nested = |raw: &RawValue| write(raw.get(), depth.checked_sub(1)?);
        Some(match text.trim().as_bytes().first()? {
            b'{' => {
                let members: std::collections::BTreeMap<String, &RawValue> =
                    serde_json::from_str(text).ok()?;
                let member = |(key, value): (String, _)| {
                    Some(format!("{}:{}", serde_json::Value::from(key), nested(value)?))
                };
                format!(
                    "{{{}}}",
                    members.into_iter().map(member).collect::<Option<Vec<_>>>()?.join(",")
                )
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                format!(
                    "[{}]",
                    items.into_iter().map(nested).collect::<Option<Vec<_>>>()?.join(",")
                )
            }
            _ => text.trim().into(),
        })
    }
    write(text, 128).unwrap_or_else(|| text.into())
}

fn array(text: &str, item: &Type) -> Option<String> {
    let nested = text.starts_with("{{");
    let element = |cell: Option<String>| match cell {
        None => Some("NULL".into()),
        Some(inner) if nested => array(&inner, item),
        Some(cell) => Some(spell(&cell, item)),
    };
    Some(format!(
        "{{{}}}",
        split_array(text)?.into_iter().map(element).collect::<Option<Vec<_>>>()?.join(",")
    ))
}
