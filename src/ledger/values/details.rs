//! JSON objects, kept as the text that PostgreSQL prints for the same `jsonb` value.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::ledger::limits::DETAILS_BYTES;

/// The `details` of an event: a JSON object in one canonical spelling, so that equal objects
/// have equal text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details(Arc<str>);

impl Details {
    /// The details that hold `object`.
    pub fn new(object: &Map<String, Value>) -> Self {
        let mut text = String::new();
        write_object(object, &mut text);
        Self(text.into())
    }

    /// The details whose [`Self::as_str`] gave `text`.
    #[cfg(feature = "sql")]
    pub(crate) fn from_canonical(text: &str) -> Self {
        Self(text.into())
    }

    /// The object as JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is short enough without the spaces that its canonical spelling adds.
    pub(crate) fn is_within_limit(&self) -> bool {
        let compact = || serde_json::from_str(&self.0).map(|value: Value| value.to_string().len());
        self.0.len() <= DETAILS_BYTES || compact().is_ok_and(|bytes| bytes <= DETAILS_BYTES)
    }

    /// `base` with this object's members added; where both have a key, `base` wins.
    pub(crate) fn added_to(&self, base: &str) -> Self {
        let parse = |text| serde_json::from_str::<Map<String, Value>>(text).unwrap_or_default();
        let mut merged = parse(&self.0);
        merged.extend(parse(base));
        Self::new(&merged)
    }
}

/// Writes `value` as PostgreSQL prints `jsonb`: spaced, with shorter keys first.
pub(crate) fn write_jsonb(value: &Value, out: &mut String) {
    match value {
        Value::Object(object) => write_object(object, out),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                write_jsonb(item, out);
            }
            out.push(']');
        }
        // PostgreSQL writes no exponent. Further out, that would take too much room.
        Value::Number(number) if number.is_f64() && number.to_string().contains('e') => {
            let _ = match number.as_f64().filter(|it| (1e-30..1e30).contains(&it.abs())) {
                Some(moderate) => write!(out, "{moderate}"),
                None => write!(out, "{number}"),
            };
        }
        scalar => {
            let _ = write!(out, "{scalar}");
        }
    }
}

fn write_object(object: &Map<String, Value>, out: &mut String) {
    let mut members: Vec<_> = object.iter().collect();
    members.sort_by_key(|(key, _)| (key.len(), *key));
    out.push('{');
    for (index, (key, value)) in members.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { ", " });
        out.push_str(&serde_json::to_string(key).unwrap_or_default());
        out.push_str(": ");
        write_jsonb(value, out);
    }
    out.push('}');
}

/// A member of canonical `details`, as SQL's `->>` gives it.
pub(crate) fn member(details: &str, key: &str) -> Option<String> {
    let mut object: Map<String, Value> =
        details.contains(key).then(|| serde_json::from_str(details).ok())??;
    match object.remove(key)? {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}
