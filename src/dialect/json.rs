//! Functions that make JSON of SQL values. Those named for `json` give `jsonb` too.

use datafusion::logical_expr::{ScalarUDF, Volatility};
use serde_json::Value as Json;

use super::arrays::items;
use super::computed::{self, Form, Given, as_given};
use crate::pg::{SqlError, SqlResult, Type, Value, code};

type Build = fn(&[&Value], &[Type]) -> SqlResult<Json>;
/// Whether a function takes this many arguments.
type Takes = fn(usize) -> bool;

pub(super) fn named() -> impl Iterator<Item = ScalarUDF> {
    let one: Build = |args, types| Ok(json(args[0], &types[0]));
    let array: Build =
        |args, types| Ok(args.iter().zip(types).map(|(a, ty)| json(a, ty)).collect());
    let pairs: Build = |args, types| {
        let typed = || args.iter().copied().zip(types);
        object(typed().step_by(2).zip(typed().skip(1).step_by(2)))
    };
    let merged: Build = |args, _| {
        let members =
            |one| if let Json::Object(all) = json(one, &Type::Jsonb) { Some(all) } else { None };
        Ok(Json::Object(items(args[0]).iter().filter_map(members).flatten().collect()))
    };
    let any: Takes = |_| true;
    let all: [(_, _, Takes); 7] = [
        ("to_json", one, |count| count == 1),
        ("to_jsonb", one, |count| count == 1),
        ("hydralog_merge", merged, |count| count == 1),
        ("json_build_array", array, any),
        ("jsonb_build_array", array, any),
        ("json_build_object", pairs, |count| count % 2 == 0),
        ("jsonb_build_object", pairs, |count| count % 2 == 0),
    ];
    all.into_iter().map(|(name, build, takes)| {
        computed::function(name, Volatility::Immutable, move |given: &Given| {
            let types = Some(as_given(given)).filter(|types| takes(types.len()))?;
            let form = Form::new(types.clone(), &Type::Jsonb, move |args| {
                build(args, &types).map(|json| Value::jsonb(&json))
            });
            Some(if name.contains("build") { form.with_nulls() } else { form })
        })
    })
}

fn item_type(array: &Type) -> &Type {
    if let Type::Array(item) = array { item } else { array }
}

type Typed<'a> = (&'a Value, &'a Type);

fn object<'a>(members: impl Iterator<Item = (Typed<'a>, Typed<'a>)>) -> SqlResult<Json> {
    let member = |((key, key_type), (value, ty)): (Typed, Typed)| match json(key, key_type) {
        Json::Null => Err(SqlError::new(code::INVALID_PARAMETER_VALUE, "a key must not be null")),
        Json::String(key) => Ok((key, json(value, ty))),
        other => Ok((other.to_string(), json(value, ty))),
    };
    members.map(member).collect::<SqlResult<_>>().map(Json::Object)
}

fn json(value: &Value, ty: &Type) -> Json {
    let text = || value.to_text(ty).unwrap_or_default();
    match (value, ty) {
        (Value::Null, _) => Json::Null,
        (Value::Bool(value), _) => Json::Bool(*value),
        (Value::Array(all), _) => all.iter().map(|item| json(item, item_type(ty))).collect(),
        (_, Type::Timestamp) => text().replacen(' ', "T", 1).into(),
        (_, Type::TimestampTz) => text().replacen(' ', "T", 1).replace("+00", "+00:00").into(),
        _ if ty.is_number() || *ty == Type::Jsonb => {
            serde_json::from_str(&text()).unwrap_or_else(|_| text().into())
        }
        _ => text().into(),
    }
}

/// Bytes that compare as PostgreSQL compares `jsonb`: by kind, then by size, then member by member.
pub(super) fn order(json: &Json) -> Vec<u8> {
    fn text(text: &str, out: &mut Vec<u8>) {
        out.extend(text.bytes().chain([0]));
    }
    fn write(json: &Json, out: &mut Vec<u8>) {
        match json {
            Json::Null => out.push(1),
            Json::String(string) => {
                out.push(2);
                text(string, out);
            }
            Json::Number(number) => {
                // What a float loses of a large integer follows it.
                let near = number.as_f64().unwrap_or_default() + 0.0;
                let lost = number.as_i128().map_or(0, |exact| exact - near as i128);
                let bits = if near < 0.0 { !near.to_bits() } else { near.to_bits() | 1 << 63 };
                out.push(3);
                out.extend(
                    bits.to_be_bytes().into_iter().chain(((lost + (1 << 15)) as u16).to_be_bytes()),
                );
            }
            Json::Bool(value) => out.extend([4, u8::from(*value)]),
            Json::Array(items) => {
                out.extend([5].into_iter().chain((items.len() as u32).to_be_bytes()));
                items.iter().for_each(|item| write(item, out));
            }
            Json::Object(members) => {
                out.extend([6].into_iter().chain((members.len() as u32).to_be_bytes()));
                let mut members = Vec::from_iter(members);
                members.sort_by_key(|(key, _)| (key.len(), *key));
                for (key, value) in members {
                    text(key, out);
                    write(value, out);
                }
            }
        }
    }
    let mut out = Vec::new();
    // On its own, an empty array comes before all else.
    if json.as_array().is_none_or(|items| !items.is_empty()) {
        write(json, &mut out);
    }
    out
}
